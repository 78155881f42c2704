//! Text that remembers where in the caller's string each of its bytes came from.

use std::ops::Range;

use crate::base::memory;
use crate::base::simd::{Backend, Kernel, Vector};
use crate::text::byte_spelling;
use crate::{Error, Result};

/// A range of characters in the caller's string.
pub type Origin = [u32; 2];

/// `origins` has one entry for each byte of `text`, or none when no offsets are wanted.
#[derive(Clone, Copy, Debug, Default)]
pub struct TrackedStr<'a> {
    pub text: &'a str,
    pub origins: &'a [Origin],
}

impl<'a> TrackedStr<'a> {
    pub fn untracked(text: &'a str) -> Self {
        Self { text, origins: &[] }
    }

    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        Self {
            text: &self.text[range.clone()],
            origins: self.origins.get(range).unwrap_or_default(),
        }
    }

    /// Where the bytes of a range that is not empty came from, if that is tracked.
    #[inline]
    pub fn origin(self, range: Range<usize>) -> Option<Origin> {
        let first = self.origins.get(range.start)?;
        Some([first[0], self.origins[range.end - 1][1]])
    }

    /// The origin of text that is put in front: it has no source, so it is empty.
    pub fn origin_before(self) -> Option<Origin> {
        self.origins.first().map(|&[start, _]| [start, start])
    }
}

/// The owned form of a [`TrackedStr`].
#[derive(Clone, Debug, Default)]
pub struct TrackedString {
    pub text: String,
    pub origins: Vec<Origin>,
}

impl TrackedString {
    #[inline]
    pub fn view(&self) -> TrackedStr<'_> {
        TrackedStr { text: &self.text, origins: &self.origins }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.text.truncate(len);
        self.origins.truncate(len);
    }

    /// Makes room for `bytes` more that come from `source`, with origins if that has them.
    #[inline(always)]
    pub fn reserve(&mut self, bytes: usize, source: TrackedStr) -> Result<()> {
        // Some writers store a whole block before they cut it to length.
        const BLOCK: usize = 128;
        memory::reserve_text(&mut self.text, bytes + BLOCK)?;
        memory::reserve(
            &mut self.origins,
            if source.origins.is_empty() { 0 } else { bytes + BLOCK },
        )
    }

    #[inline(always)]
    pub fn push(&mut self, view: TrackedStr) {
        self.text.push_str(view.text);
        if !view.origins.is_empty() {
            self.origins.extend_from_slice(view.origins);
        }
    }

    #[inline(always)]
    pub fn push_str(&mut self, text: &str, origin: Option<Origin>) {
        self.text.push_str(text);
        self.attribute(origin);
    }

    #[inline]
    pub fn push_char(&mut self, c: char, origin: Option<Origin>) {
        self.text.push(c);
        self.attribute(origin);
    }

    /// Gives `origin` to the bytes that have none yet.
    #[inline]
    fn attribute(&mut self, origin: Option<Origin>) {
        if let Some(origin) = origin {
            self.origins.resize(self.text.len(), origin);
        }
    }

    /// Appends `view` with each byte written in the byte-level alphabet.
    pub fn push_spelled(&mut self, view: TrackedStr) {
        for (at, byte) in view.text.bytes().enumerate() {
            self.push_char(byte_spelling::CHARS[byte as usize], view.origin(at..at + 1));
        }
    }

    /// Appends `view` with the character `to` in place of each space.
    pub fn push_with_spaces_as(&mut self, view: TrackedStr, to: char) {
        let mut word = [0; 4];
        to.encode_utf8(&mut word);
        let (bytes, space) = (view.text.as_bytes(), u32::from_le_bytes(word));
        #[allow(unsafe_code)]
        // SAFETY: the job appends UTF-8 with each space replaced by another whole character.
        let out = unsafe { self.text.as_mut_vec() };
        Backend::chosen().run(Respace { bytes, space, out });
        for (&byte, &origin) in bytes.iter().zip(view.origins) {
            let len = if byte == b' ' { to.len_utf8() } else { 1 };
            self.origins.extend(std::iter::repeat_n(origin, len));
        }
    }
}

struct Respace<'a> {
    bytes: &'a [u8],
    space: u32,
    out: &'a mut Vec<u8>,
}

impl Kernel for Respace<'_> {
    type Output = ();

    #[inline(always)]
    fn run<B: Vector>(self) {
        let (mut words, mut packed) = ([0; 16], [0; 68]);
        let (groups, rest) = self.bytes.as_chunks::<16>();
        let mut last = [b'.'; 16];
        last[..rest.len()].copy_from_slice(rest);
        for group in groups.iter().chain([&last]) {
            for (word, &byte) in words.iter_mut().zip(group) {
                *word = if byte == b' ' { self.space } else { byte.into() };
            }
            let end = self.out.len() + B::pack(&words, &mut packed);
            self.out.extend_from_slice(&packed[..64]);
            self.out.truncate(end);
        }
        self.out.truncate(self.out.len() - (last.len() - rest.len()));
    }
}

/// Refuses text that steps have blown up from `before` bytes to `after`. A chain of replacements
/// can double it at each step; the most that any Unicode form does is 11 times.
#[inline]
pub fn check_growth(before: usize, after: usize) -> Result<()> {
    if after > before.saturating_mul(64).saturating_add(1 << 16) {
        let what = "the text that the tokenizer's steps make";
        return Err(Error::limit(what, "64 times its source, plus 64 KiB"));
    }
    Ok(())
}
