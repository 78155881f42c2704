//! The compiled tokenizer and its one encode loop.
//!
//! A `encode_loop` cuts a text into windows (`cut`). `front` turns a window into added tokens and spans; `probe`
//! finds each span in the `cache` or hands it to the model (`miss`); a `sink` takes what comes out.

mod added;

mod cache;
mod editing;
mod encode_loop;
mod encoder;
mod long_tokens;
mod lookup;
mod marked;
mod miss;
mod options;
mod packed;
mod prepare;
mod safe_cut;
mod sink;
mod symbols;

use std::borrow::Cow;
use std::sync::Mutex;

pub use added::Special;
pub use encode_loop::CarryOver;
pub use encoder::Encoder;
pub use marked::Mark;
pub use options::{Options, Sampling};
pub use safe_cut::{Cut, Order, Part};
pub use sink::Encoding;

use crate::base::lazy::Once;
use crate::pipeline::decode::Decoder;
use crate::pipeline::model;
use crate::pipeline::normalize::Normalizers;
use crate::pipeline::pretokenize::PreTokenizers;
use crate::pipeline::pretokenize::fast::Scanner;
use crate::spec::{
    AddedToken, ModelSpec, NormalizerSpec, PreTokenizerSpec, Prepend, Spec, TemplateSlot,
};
use crate::{Error, Result};

/// Immutable, and shared by any number of threads.
pub struct Tokenizer {
    spec: Spec,
    added: added::Added,
    normalizers: Normalizers,
    scanner: Option<Scanner>,
    pre_tokenizers: PreTokenizers,
    model: model::Model,
    decoder: Decoder,
    /// The ids that the template puts before and after a single text.
    frame: [Vec<u32>; 2],
    /// A step asks whether a piece starts at the caller's first character, and only origins tell.
    asks_for_first: bool,
    hopeless: safe_cut::Hopeless,
    widths: Once<sink::Widths>,

    workers: Box<[Mutex<Option<Box<encoder::Worker>>>]>,
}

impl Tokenizer {
    pub fn new(spec: Spec) -> Result<Self> {
        spec.validate()?;
        let raw_bytes = spec.vocab.is_byte_level();
        let mut scanner = Scanner::new(&spec.pre_tokenizers, raw_bytes);
        let mut steps = Cow::from(&spec.normalizers[..]);
        // The scanner can set ideographs apart without the copy that padding them with spaces takes.
        if let ([NormalizerSpec::Bert { handle_chinese_chars: true, .. }], ModelSpec::WordPiece(_)) =
            (&*steps, &spec.model)
            && !spec.added.iter().any(|token| token.normalized)
            && scanner.as_mut().is_some_and(Scanner::isolate_ideographs)
            && let [NormalizerSpec::Bert { handle_chinese_chars, .. }] = &mut steps.to_mut()[..]
        {
            *handle_chinese_chars = false;
        }
        let mut normalizers = Normalizers::new(&steps)?;
        let prepends_first =
            |step: &_| matches!(step, PreTokenizerSpec::Metaspace { prepend: Prepend::First, .. });
        let prepends_first = spec.pre_tokenizers.iter().any(prepends_first);
        if prepends_first {
            normalizers = normalizers.before_first_metaspace();
        }
        Ok(Self {
            added: added::Added::new(&spec, &normalizers)?,
            normalizers,
            scanner,
            pre_tokenizers: PreTokenizers::new(&spec.pre_tokenizers, raw_bytes)?,
            model: model::Model::new(&spec)?,
            decoder: Decoder::new(&spec)?,
            frame: frame(&spec.template.single)?,
            asks_for_first: prepends_first && (scanner.is_none() || !spec.normalizers.is_empty()),
            hopeless: Default::default(),
            widths: Once::new(),

            workers: (0..crate::base::parallel::cores() + 8).map(|_| Mutex::default()).collect(),
            spec,
        })
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    pub fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    /// The id that stands for unknown text, if the model has one.
    pub fn unk(&self) -> Option<u32> {
        match &self.spec.model {
            ModelSpec::Dictionary(dictionary) => Some(dictionary.unk()),
            model => model.unk(),
        }
    }

    pub fn added_token(&self, id: u32) -> Option<&AddedToken> {
        Some(&self.spec.added[*self.added.by_id.get(&id)?])
    }

    pub fn added_by_content(&self, content: &str) -> Option<&AddedToken> {
        let tokens = self.spec.added.iter().enumerate().rev();
        let places = || tokens.map(|(place, token)| (token.content.clone(), place)).collect();
        Some(&self.spec.added[*self.added.by_content.get_or_init(places).get(content)?])
    }

    /// The token as the vocabulary's file spells it.
    pub fn token(&self, id: u32) -> Option<Cow<'_, str>> {
        match (&self.spec.model, self.added_token(id)) {
            (_, Some(added)) => Some(added.content.as_str().into()),
            (ModelSpec::Dictionary(dictionary), None) => dictionary.word(id),
            _ => self.spec.vocab.spelled(id),
        }
    }

    pub fn id(&self, token: &str) -> Option<u32> {
        self.added_by_content(token).map(|added| added.id).or_else(|| match &self.spec.model {
            ModelSpec::Dictionary(dictionary) => dictionary.id(token),
            _ => self.spec.vocab.id_of_spelled(token),
        })
    }

    /// One past the highest id; for a dictionary, whose ids need not be dense, its size.
    pub fn vocab_size(&self) -> usize {
        match &self.spec.model {
            ModelSpec::Dictionary(dictionary) => dictionary.size(),
            _ => self.spec.id_bound() as usize,
        }
    }
}

fn frame(template: &[TemplateSlot]) -> Result<[Vec<u32>; 2]> {
    let id = |slot: &TemplateSlot| match slot {
        TemplateSlot::Token { id, .. } => Some(*id),
        TemplateSlot::Text { .. } => None,
    };
    let sides =
        template.split(|slot| id(slot).is_none()).map(|side| side.iter().filter_map(id).collect());
    sides.collect::<Vec<_>>().try_into().map_err(|_| {
        Error::Unsupported("the template for a single text must hold that text exactly once".into())
    })
}
