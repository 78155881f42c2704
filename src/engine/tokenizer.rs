//! The compiled tokenizer: a [`Spec`] turned into the tables that encoding and decoding run on.

use std::borrow::Cow;
use std::sync::Mutex;

use super::added::AddedTokens;
use super::encoder::Workspace;
use super::letters::ModelLetters;
use super::pipeline::Pipeline;
use super::safe_cut::UncuttablePairs;
use super::superwords::Superwords;
use crate::base::lazy::Once;
use crate::base::parallel::cores;
use crate::pipeline::decode::Decoder;
use crate::pipeline::normalize::Normalizers;
use crate::spec::{AddedToken, ModelSpec, Spec, TemplateSlot};
use crate::vocab::dictionary::Dictionary;
use crate::{Error, Result};

/// How many workspaces are kept beyond one for each core, for callers with threads of their own.
const SPARE_WORKSPACES: usize = 8;

/// A compiled tokenizer. It is immutable, and shared by any number of threads.
pub struct Tokenizer {
    pub(super) spec: Spec,
    pub(super) method: Method,
    pub(super) added: AddedTokens,
    decoder: Decoder,
    /// The ids that the template puts before and after a single text.
    pub(super) frame: [Vec<u32>; 2],
    pub(super) uncuttable: UncuttablePairs,
    /// Present if the vocabulary may be one for sequences.
    pub(super) letters: Option<ModelLetters>,
    /// Built when many long spans have missed the cache, if the vocabulary has superwords.
    pub(super) superwords: Once<Option<Box<Superwords>>>,
    /// What encoders borrow, so that a cache outlives the call that filled it.
    pub(super) workspaces: Box<[Mutex<Option<Box<Workspace>>>]>,
}

/// How a tokenizer turns a window of text into tokens.
#[allow(clippy::large_enum_variant, reason = "one per tokenizer, and a box would cost a load")]
pub(super) enum Method {
    /// Added tokens, normalizers and pre-tokenizers, then the cache and a model.
    Pipeline(Pipeline),
    /// Words matched in the raw text, with none of those steps.
    Dictionary(Dictionary),
}

impl Tokenizer {
    /// Compiles `spec`.
    pub fn new(spec: Spec) -> Result<Self> {
        spec.validate()?;
        let (method, added) = match &spec.model {
            ModelSpec::Dictionary(dictionary) => {
                let added = AddedTokens::new(&spec, &Normalizers::new(&[])?)?;
                (Method::Dictionary(dictionary.clone()), added)
            }
            _ => {
                let pipeline = Pipeline::new(&spec)?;
                let added = AddedTokens::new(&spec, &pipeline.normalizers)?;
                (Method::Pipeline(pipeline), added)
            }
        };
        Ok(Self {
            method,
            added,
            decoder: Decoder::new(&spec)?,
            frame: frame(&spec.template.single)?,
            uncuttable: UncuttablePairs::default(),
            letters: ModelLetters::new(&spec),
            superwords: Once::new(),
            workspaces: (0..cores() + SPARE_WORKSPACES).map(|_| Mutex::default()).collect(),
            spec,
        })
    }

    /// The dictionary, if this tokenizer is one.
    pub fn dictionary(&self) -> Option<&Dictionary> {
        match &self.method {
            Method::Dictionary(dictionary) => Some(dictionary),
            Method::Pipeline(_) => None,
        }
    }

    /// The compiled steps, unless this tokenizer is a dictionary.
    #[inline(always)]
    pub(super) fn pipeline(&self) -> Option<&Pipeline> {
        match &self.method {
            Method::Pipeline(pipeline) => Some(pipeline),
            Method::Dictionary(_) => None,
        }
    }

    /// The description that this tokenizer was compiled from.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The compiled decoding steps.
    pub fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    /// The id that stands for unknown text, if the model has one.
    pub fn unk(&self) -> Option<u32> {
        match &self.method {
            Method::Dictionary(dictionary) => Some(dictionary.unk()),
            Method::Pipeline(_) => self.spec.model.unk(),
        }
    }

    /// The added token with this id. Of two with one id, the first.
    pub fn added_token(&self, id: u32) -> Option<&AddedToken> {
        Some(&self.spec.added[*self.added.by_id.get(&id)?])
    }

    /// The added token that is written `content`.
    pub fn added_by_content(&self, content: &str) -> Option<&AddedToken> {
        let tokens = self.spec.added.iter().enumerate().rev();
        let places = || tokens.map(|(place, token)| (token.content.clone(), place)).collect();
        Some(&self.spec.added[*self.added.by_content.get_or_init(places).get(content)?])
    }

    /// The token as the vocabulary's file spells it.
    pub fn token(&self, id: u32) -> Option<Cow<'_, str>> {
        match (&self.method, self.added_token(id)) {
            (_, Some(added)) => Some(added.content.as_str().into()),
            (Method::Dictionary(dictionary), None) => dictionary.word(id),
            (Method::Pipeline(_), None) => self.spec.vocab.spelled(id),
        }
    }

    /// The id of a token, spelled as the vocabulary's file spells it.
    pub fn id(&self, token: &str) -> Option<u32> {
        self.added_by_content(token).map(|added| added.id).or_else(|| match &self.method {
            Method::Dictionary(dictionary) => dictionary.id(token),
            Method::Pipeline(_) => self.spec.vocab.id_of_spelled(token),
        })
    }

    /// One past the highest id; for a dictionary, whose ids need not be dense, its size.
    pub fn vocab_size(&self) -> usize {
        match &self.method {
            Method::Dictionary(dictionary) => dictionary.size(),
            Method::Pipeline(_) => self.spec.id_bound() as usize,
        }
    }
}

/// The ids before and after the text in the template for a single text.
fn frame(template: &[TemplateSlot]) -> Result<[Vec<u32>; 2]> {
    let sides = template.split(|slot| slot.id().is_none());
    let sides = sides.map(|side| side.iter().filter_map(TemplateSlot::id).collect());
    sides.collect::<Vec<_>>().try_into().map_err(|_| {
        Error::Unsupported("the template for a single text must hold that text exactly once".into())
    })
}
