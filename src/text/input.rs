//! Input in the form that the caller has it. Each thread turns its own share into UTF-8.

use std::ops::Range;

use crate::base::memory;
use crate::base::simd::{Backend, Kernel, Vector};
use crate::text::origins::Origin;

/// Positions in a text count its units.
#[derive(Clone, Copy, Debug)]
pub enum Text<'a> {
    Utf8(&'a str),
    /// Need not be UTF-8, if the model is byte-level.
    Bytes(&'a [u8]),
    // Python's three widths of string. As in tiktoken, a pair of surrogates is one character and a
    // lone one is U+FFFD.
    Latin1(&'a [u8]),
    Ucs2(&'a [u16]),
    Ucs4(&'a [u32]),
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self::Utf8(text)
    }
}

const SURROGATES: Range<u32> = 0xD800..0xE000;

impl<'a> Text<'a> {
    pub fn len(self) -> usize {
        match self {
            Self::Utf8(text) => text.len(),
            Self::Bytes(units) | Self::Latin1(units) => units.len(),
            Self::Ucs2(units) => units.len(),
            Self::Ucs4(units) => units.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Where the text is in memory.
    pub fn addresses(self) -> Range<usize> {
        let bytes: &[u8] = match self {
            Self::Utf8(text) => text.as_bytes(),
            Self::Bytes(units) | Self::Latin1(units) => units,
            Self::Ucs2(units) => bytemuck::cast_slice(units),
            Self::Ucs4(units) => bytemuck::cast_slice(units),
        };
        bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()
    }

    pub fn slice(self, range: Range<usize>) -> Self {
        match self {
            Self::Utf8(text) => Self::Utf8(&text[range]),
            Self::Bytes(units) => Self::Bytes(&units[range]),
            Self::Latin1(units) => Self::Latin1(&units[range]),
            Self::Ucs2(units) => Self::Ucs2(&units[range]),
            Self::Ucs4(units) => Self::Ucs4(&units[range]),
        }
    }

    /// The character that starts at `at`, if a valid one does, and the position after it.
    #[inline]
    pub fn char_at(self, at: usize) -> Option<(char, usize)> {
        let utf8 = |c: char| (c, at + c.len_utf8());
        let code = match self {
            Self::Utf8(text) => return text.get(at..)?.chars().next().map(utf8),
            Self::Bytes(bytes) => {
                let head = bytes.get(at..bytes.len().min(at + 4))?;
                return head.utf8_chunks().next()?.valid().chars().next().map(utf8);
            }
            Self::Latin1(units) => *units.get(at)? as u32,
            Self::Ucs2(units) => *units.get(at)? as u32,
            Self::Ucs4(units) => *units.get(at)?,
        };
        Some((char::from_u32(code)?, at + 1))
    }

    /// Makes room in `buffer` for [`Text::to_str`], which allocates unchecked.
    pub fn reserve_utf8(self, buffer: &mut Vec<u8>) -> crate::Result<()> {
        fn reserve<U: Copy + Into<u32>>(units: &[U], buffer: &mut Vec<u8>) -> crate::Result<()> {
            memory::reserve(buffer, utf8_room(units).saturating_sub(buffer.len()))?;
            let has_surrogates = units.iter().any(|&unit| SURROGATES.contains(&unit.into()));
            // `with_surrogates` makes two more copies, and each may double as it grows.
            memory::check_room(if has_surrogates { 3 * utf8_room(units) } else { 0 })
        }
        match self {
            Self::Latin1(units) if !units.is_ascii() => reserve(units, buffer),
            Self::Ucs2(units) => reserve(units, buffer),
            Self::Ucs4(units) => reserve(units, buffer),
            _ => Ok(()),
        }
    }

    /// The text as UTF-8, in `buffer` if it has to be converted. Invalid bytes are the error.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn to_str<'b>(self, buffer: &'b mut Vec<u8>) -> Result<&'b str, &'a [u8]>
    where
        'a: 'b,
    {
        let utf8 = match self {
            Self::Utf8(text) => return Ok(text),
            Self::Bytes(bytes) => return simdutf8::basic::from_utf8(bytes).or(Err(bytes)),
            Self::Latin1(units) if units.is_ascii() => units,
            Self::Latin1(units) => Backend::chosen().run(Transcode(units, buffer)),
            Self::Ucs2(units) => Backend::chosen().run(Transcode(units, buffer)),
            Self::Ucs4(units) => Backend::chosen().run(Transcode(units, buffer)),
        };
        // SAFETY: ASCII is UTF-8, and `Transcode` writes only whole, valid characters.
        Ok(unsafe { std::str::from_utf8_unchecked(utf8) })
    }

    /// Sets the origin of each byte of `utf8`, which is this text converted, counting characters
    /// from `position`. Returns the position after the text.
    pub fn origins(self, utf8: &str, mut position: u32, out: &mut Vec<Origin>) -> u32 {
        out.clear();
        let first = position;
        let is_python = matches!(self, Self::Ucs2(_) | Self::Ucs4(_));
        out.extend(utf8.bytes().map(|byte| {
            position += !crate::base::unicode::is_continuation(byte) as u32;
            [position - 1, position]
        }));
        if is_python && (position - first) as usize != self.len() {
            // A pair of surrogates is one character here, and two to the caller.
            position = first;
            for (at, c) in utf8.char_indices() {
                let paired =
                    c.len_utf16() == 2 && self.char_at((position - first) as usize).is_none();
                let end = position + 1 + paired as u32;
                out[at..at + c.len_utf8()].fill([position, end]);
                position = end;
            }
        }
        position
    }
}

/// The most bytes that [`Transcode`] writes.
#[inline(always)]
fn utf8_room<U>(units: &[U]) -> usize {
    units.len() * (size_of::<U>() + 1).min(4) + 128
}

struct Transcode<'a, 'b, U>(&'a [U], &'b mut Vec<u8>);

impl<'b, U: Copy + Default + Into<u32>> Kernel for Transcode<'_, 'b, U> {
    type Output = &'b [u8];

    #[inline(always)]
    fn run<B: Vector>(self) -> &'b [u8] {
        let Self(units, out) = self;
        let room = utf8_room(units);
        if out.len() < room {
            out.resize(room, 0);
        }
        let (groups, rest) = units.as_chunks::<16>();
        let (mut len, mut irregular) = (0, false);
        for group in groups {
            len += transcode_group::<B, U>(group, &mut out[len..], &mut irregular);
        }
        let mut last = [U::default(); 16];
        last[..rest.len()].copy_from_slice(rest);
        len += transcode_group::<B, U>(&last, &mut out[len..], &mut irregular);
        len -= 16 - rest.len();
        if irregular {
            *out = with_surrogates(units).into_bytes();
            len = out.len();
        }
        &out[..len]
    }
}

/// Written without branches on single units, so that the compiler makes vector code of it.
#[inline(always)]
fn transcode_group<B: Vector, U: Copy + Into<u32>>(
    units: &[U; 16],
    out: &mut [u8],
    irregular: &mut bool,
) -> usize {
    let out = out.first_chunk_mut::<68>().expect("there is room to spare");
    if units.iter().fold(0, |all, &unit| all | unit.into()) < 0x80 {
        for (byte, &unit) in out.iter_mut().zip(units) {
            *byte = unit.into() as u8;
        }
        return 16;
    }
    let mut words = [0; 16];
    for (word, &unit) in words.iter_mut().zip(units) {
        let code: u32 = unit.into();
        *irregular |= SURROGATES.contains(&code) | (code > char::MAX as u32);
        // The four groups of six bits, highest first, each marked as a continuation.
        let spread =
            code >> 18 | (code >> 4) & 0x3F00 | (code << 10) & 0x3F_0000 | (code & 0x3F) << 24;
        let marked = spread | 0x8080_8080;
        *word = if code < 0x1_0000 { marked >> 8 | 0xE0 } else { marked | 0xF0 };
        *word = if code < 0x800 { marked >> 16 | 0xC0 } else { *word };
        *word = if code < 0x80 { code } else { *word };
    }
    B::pack(&words, out)
}

#[cold]
fn with_surrogates<U: Copy + Into<u32>>(units: &[U]) -> String {
    let mut utf16 = Vec::with_capacity(units.len());
    for code in units.iter().map(|&unit| unit.into()) {
        match char::from_u32(code) {
            Some(c) => utf16.extend_from_slice(c.encode_utf16(&mut [0; 2])),
            None => utf16.push(u16::try_from(code).unwrap_or(0xFFFD)),
        }
    }
    String::from_utf16_lossy(&utf16)
}
