//! One thread's hold on a tokenizer's cache.

use std::fmt;

use super::options::Options;
use super::results::Encoding;
use super::text::Text;
use crate::{Error, Result, engine};

/// Encodes into the caller's buffer, with one cache for all its calls.
///
/// The methods of [`Tokenizer`](crate::Tokenizer) borrow a cache from its pool for each call. An
/// encoder, from [`Tokenizer::encoder`](crate::Tokenizer::encoder), keeps one until it is dropped,
/// which suits a loop over short texts. It stays on its thread, so do not hold it across an `await`.
pub struct Encoder<'t> {
    tokenizer: &'t engine::Tokenizer,
    inner: engine::Encoder<'t>,
}

impl<'t> Encoder<'t> {
    #[inline]
    pub(super) fn new(tokenizer: &'t engine::Tokenizer) -> Self {
        Self { tokenizer, inner: tokenizer.encoder() }
    }

    /// Appends the ids of `text` to `ids`. After an error, `ids` is as it was.
    pub fn encode<'a>(
        &mut self,
        text: impl Into<Text<'a>>,
        options: &Options,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        let options = options.resolve(self.tokenizer)?;
        let len = ids.len();
        self.inner.encode(text.into().inner(), &options, ids).inspect_err(|_| ids.truncate(len))
    }

    /// The number of ids that [`encode`](Self::encode) gives.
    pub fn count<'a>(&mut self, text: impl Into<Text<'a>>, options: &Options) -> Result<usize> {
        self.inner.count(text.into().inner(), &options.resolve(self.tokenizer)?)
    }

    /// The ids of `text`, which must be UTF-8, with their offsets and word numbers.
    pub fn tokenize<'a>(
        &mut self,
        text: impl Into<Text<'a>>,
        options: &Options,
    ) -> Result<Encoding> {
        let text = match text.into() {
            Text::Utf8(text) => text,
            Text::Bytes(bytes) => str::from_utf8(bytes)
                .map_err(|error| Error::Invalid(format!("offsets need UTF-8 text: {error}")))?,
        };
        let encoding = self.inner.tokenize(text.into(), &options.resolve(self.tokenizer)?)?;
        Ok(Encoding::new(encoding, text))
    }
}

impl fmt::Debug for Encoder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Encoder").finish_non_exhaustive()
    }
}
