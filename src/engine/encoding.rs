//! The result of `tokenize`: ids with their offsets and word numbers.

use std::borrow::Cow;

use super::Tokenizer;
use crate::Result;
use crate::base::memory::{self, check_room, reserve};
use crate::text::origins::Origin;

/// The tokens of one text, with where each came from.
#[derive(Clone, Debug, Default)]
pub struct Encoding {
    pub ids: Vec<u32>,
    /// Where each token starts and ends, in characters of the caller's text.
    pub offsets: Vec<Origin>,
    /// The number of each token's piece; [`Encoding::NO_WORD`] for the template's tokens.
    pub words: Vec<u32>,
    /// By rising index, the tokens that stand for other text than their own spelling.
    surfaces: Vec<Surface>,
}

/// The text that a token stands for, where that is not its spelling.
#[derive(Clone, Debug)]
struct Surface {
    index: usize,
    text: String,
}

impl Encoding {
    /// The word number of a token that belongs to no word.
    pub const NO_WORD: u32 = u32::MAX;

    /// The token at `index`, as the tokenizers library gives it: an added token with the spaces
    /// that it took, and Unigram's UNK as the text that it stands for.
    pub fn token<'a>(&'a self, tokenizer: &'a Tokenizer, index: usize) -> Cow<'a, str> {
        match self.surfaces.binary_search_by_key(&index, |surface| surface.index) {
            Ok(found) => self.surfaces[found].text.as_str().into(),
            Err(_) => tokenizer.token(self.ids[index]).unwrap_or_default(),
        }
    }

    /// The offsets at `index` less the token's spaces, if the post-processor trims them.
    /// `is_first` says that the token is the first that is kept.
    pub fn trimmed(&self, tokenizer: &Tokenizer, index: usize, is_first: bool) -> Origin {
        let mut origin = self.offsets[index];
        let trims = &tokenizer.spec.template.trims;
        if trims.is_empty() {
            return origin;
        }
        let vocab = &tokenizer.spec.vocab;
        let id = self.ids[index];
        let (leading, trailing) = match vocab.get(id) {
            Some(bytes) if vocab.is_byte_level() && tokenizer.added_token(id).is_none() => {
                blanks(bytes.iter(), |&&byte| byte == b' ')
            }
            _ => blanks(self.token(tokenizer, index).chars(), |&c| c == 'Ġ' || c.is_whitespace()),
        };
        for &add_prefix_space in trims {
            let [start, end] = &mut origin;
            // One space at the very start is taken to be the one that was added.
            if !(add_prefix_space && leading == 1 && (is_first || *start == 0)) {
                *start = (*start + leading).min(*end);
            }
            *end = end.checked_sub(trailing).map_or(*end, |end| end.max(*start));
        }
        origin
    }

    #[inline(always)]
    pub(super) fn reserve(&mut self, tokens: usize) -> Result<()> {
        reserve(&mut self.ids, tokens)?;
        reserve(&mut self.offsets, tokens)?;
        reserve(&mut self.words, tokens)
    }

    /// Notes the text of the next token, with `space` for each space.
    pub(super) fn push_surface(&mut self, text: &str, space: &str) -> Result<()> {
        // The string may double as it grows, and the allocator takes some bytes for itself.
        check_room(2 * text.len() * space.len() + 32)?;
        memory::push(
            &mut self.surfaces,
            Surface { index: self.ids.len(), text: text.replace(' ', space) },
        )
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.ids.truncate(len);
        self.offsets.truncate(len);
        self.words.truncate(len);
        self.surfaces.truncate(self.surfaces.partition_point(|surface| surface.index < len));
    }

    /// Trims the offsets, and puts the template's tokens around the text's.
    pub(super) fn finish(
        &mut self,
        tokenizer: &Tokenizer,
        [before, after]: [&[u32]; 2],
    ) -> Result<()> {
        fn surround<T: Copy>(
            items: &mut Vec<T>,
            before: &[u32],
            after: &[u32],
            item: impl Fn(&u32) -> T,
        ) {
            items.splice(0..0, before.iter().map(&item));
            items.extend(after.iter().map(item));
        }
        if !tokenizer.spec.template.trims.is_empty() {
            for index in 0..self.ids.len() {
                self.offsets[index] = self.trimmed(tokenizer, index, index == 0);
            }
        }
        self.reserve(before.len() + after.len())?;
        surround(&mut self.ids, before, after, |&id| id);
        surround(&mut self.offsets, before, after, |_| [0, 0]);
        surround(&mut self.words, before, after, |_| Self::NO_WORD);
        self.surfaces.iter_mut().for_each(|surface| surface.index += before.len());
        Ok(())
    }
}

/// How many items at the start, and at the end, are blank.
fn blanks<T>(
    items: impl DoubleEndedIterator<Item = T> + Clone,
    is_blank: impl Fn(&T) -> bool,
) -> (u32, u32) {
    let leading = items.clone().take_while(&is_blank).count();
    (leading as u32, items.rev().take_while(is_blank).count() as u32)
}
