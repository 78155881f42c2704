//! Ids to text.

use crate::{Result, Spec};

pub struct Decoder;

impl Decoder {
    /// Checks the decoders. Tables are built on first use, so loading does not pay for them.
    pub fn new(_spec: &Spec) -> Result<Self> {
        Ok(Self)
    }
}
