//! The compiled tokenizer.

use crate::decode::Decoder;
use crate::{Result, Spec};

pub struct Tokenizer {
    spec: Spec,
    decoder: Decoder,
}

impl Tokenizer {
    pub fn new(spec: Spec) -> Result<Self> {
        let decoder = Decoder::new(&spec)?;
        Ok(Self { spec, decoder })
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    pub fn decoder(&self) -> &Decoder {
        &self.decoder
    }
}
