//! The type that every use of the crate starts from.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::decoder::Decoder;
use super::encoder::Encoder;
use super::loading::{self, LoadOptions, Spec};
use super::options::Options;
use super::results::{Batch, Encoding};
use super::streams::{DecodeStream, EncodeStream};
use super::text::Text;
use crate::{Result, engine, formats};

/// Turns text into ids and back.
///
/// It is immutable, and any number of threads may use it at once. A clone costs a reference count,
/// and shares the vocabulary and the caches.
///
/// Ids are `u32`. A dictionary's ids may be negative, as its default UNK of -1 is: those are given
/// and taken as `id as u32`.
#[derive(Clone)]
pub struct Tokenizer {
    pub(super) inner: Arc<engine::Tokenizer>,
}

/// Loading and saving.
impl Tokenizer {
    /// Opens a model's folder, or a file in any format, which is told by its content.
    /// [`format::load`](crate::format::load) takes options as well.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(loading::load(path.as_ref(), &LoadOptions::default())?)
    }

    /// Opens the content of a file, in any format that needs no second file.
    pub fn from_bytes(data: impl Into<Vec<u8>>) -> Result<Self> {
        Self::new(loading::from_bytes(data.into())?)
    }

    /// Compiles a description that [`format`](mod@crate::format) has read.
    pub fn new(spec: Spec) -> Result<Self> {
        Ok(Self { inner: Arc::new(engine::Tokenizer::new(spec.0)?) })
    }

    /// The whole tokenizer in huozi's format, the content of a `.huozi` file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        formats::to_bytes(self.inner.spec())
    }
}

/// Encoding.
impl Tokenizer {
    /// The ids of `text`, computed on the calling thread.
    pub fn encode<'a>(&self, text: impl Into<Text<'a>>, options: &Options) -> Result<Vec<u32>> {
        let mut ids = Vec::new();
        self.encoder().encode(text, options, &mut ids)?;
        Ok(ids)
    }

    /// The ids of each text. Enough work, even in one long text, is spread over threads that last
    /// for the call; [`Options::threads`] limits them.
    pub fn encode_batch<'a>(
        &self,
        texts: impl IntoIterator<Item: Into<Text<'a>>>,
        options: &Options,
    ) -> Result<Batch> {
        let texts: Vec<_> = texts.into_iter().map(|text| text.into().inner()).collect();
        let resolved = options.resolve(&self.inner)?;
        self.inner.encode_batch(&texts, &resolved, options.control()?).map(Batch)
    }

    /// The number of ids that [`encode`](Self::encode) gives, without keeping them.
    pub fn count<'a>(&self, text: impl Into<Text<'a>>, options: &Options) -> Result<usize> {
        self.encoder().count(text, options)
    }

    /// The ids of `text`, with the bytes and the word that each came from.
    ///
    /// ```
    /// # let tokenizer = huozi::Tokenizer::from_bytes("[UNK]\n[CLS]\n[SEP]\ntea\n##pot")?;
    /// let text = "Téapot";
    /// let encoding = tokenizer.tokenize(text, &Default::default())?;
    /// assert_eq!(encoding.offsets, [0..0, 0..4, 4..7, 0..0]);
    /// assert_eq!(&text[encoding.offsets[1].clone()], "Téa");
    /// # Ok::<(), huozi::Error>(())
    /// ```
    pub fn tokenize(&self, text: &str, options: &Options) -> Result<Encoding> {
        self.encoder().tokenize(text, options)
    }

    /// An encoder for many calls on one thread. It never waits for another thread.
    #[inline]
    pub fn encoder(&self) -> Encoder<'_> {
        Encoder::new(&self.inner)
    }

    /// A stream for a text that arrives in parts. It refuses `max_length` and `sample`.
    pub fn encode_stream(&self, options: &Options) -> Result<EncodeStream> {
        EncodeStream::new(self, options)
    }
}

/// Decoding.
impl Tokenizer {
    /// The text of `ids`, special tokens included. [`decoder`](Self::decoder) has options.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.decoder().decode(ids)
    }

    /// A stream for ids that arrive a few at a time. [`Decoder::stream`] adds a prompt and stops.
    pub fn decode_stream(&self) -> Result<DecodeStream> {
        self.decoder().stream().start()
    }

    /// A decoder with the default options, which its methods change.
    pub fn decoder(&self) -> Decoder<'_> {
        Decoder { tokenizer: self, options: Default::default() }
    }

    /// Whether a `u32` id stands for an `i32`.
    pub(super) fn has_signed_ids(&self) -> bool {
        self.inner.dictionary().is_some()
    }

    /// The numbers that `ids` stand for.
    pub(super) fn widen(&self, ids: &[u32]) -> impl Iterator<Item = i64> {
        let signed = self.has_signed_ids();
        ids.iter().map(move |&id| if signed { (id as i32).into() } else { id.into() })
    }
}

/// The vocabulary.
impl Tokenizer {
    /// One past the highest id. For a dictionary, whose ids need not be dense, its size.
    pub fn vocab_size(&self) -> usize {
        self.inner.vocab_size()
    }

    /// The id of a token, spelled as in the vocabulary's file: `Ġworld`, `▁world` or `##ld`.
    pub fn id(&self, token: &str) -> Option<u32> {
        self.inner.id(token)
    }

    /// The token with this id, spelled as in the vocabulary's file.
    pub fn token(&self, id: u32) -> Option<Cow<'_, str>> {
        self.inner.token(id)
    }

    /// Whether `id` is a special token.
    pub fn is_special(&self, id: u32) -> bool {
        self.inner.added_token(id).is_some_and(|token| token.special)
    }

    /// The id that stands for unknown text, if the model has one.
    pub fn unk_id(&self) -> Option<u32> {
        self.inner.unk()
    }

    /// The id that begins a text, if the files declare one.
    pub fn bos_id(&self) -> Option<u32> {
        self.role("bos")
    }

    /// The id that ends a text, if the files declare one. A `tokenizer.json` alone does not: open
    /// its folder.
    pub fn eos_id(&self) -> Option<u32> {
        self.role("eos")
    }

    /// The id that pads a row, if the files declare one.
    pub fn pad_id(&self) -> Option<u32> {
        self.role("pad")
    }

    fn role(&self, role: &str) -> Option<u32> {
        self.inner.spec().metadata.roles.get(role).copied()
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Tokenizer")
            .field("model", &self.inner.spec().model.name())
            .field("vocab_size", &self.vocab_size())
            .finish_non_exhaustive()
    }
}
