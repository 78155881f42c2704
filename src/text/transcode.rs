//! Converts Python's fixed-width strings to UTF-8, sixteen code units at a time.

use std::ops::Range;

use crate::base::simd::{Kernel, Vector};

pub const SURROGATES: Range<u32> = 0xD800..0xE000;

/// The most bytes that [`Transcode`] writes.
#[inline(always)]
pub fn utf8_room<U>(units: &[U]) -> usize {
    units.len() * (size_of::<U>() + 1).min(4) + 128
}

/// Converts `units` into the start of `out`, which keeps its length from call to call.
pub struct Transcode<'a, 'b, U> {
    pub units: &'a [U],
    pub out: &'b mut Vec<u8>,
}

impl<'b, U: Copy + Default + Into<u32>> Kernel for Transcode<'_, 'b, U> {
    type Output = &'b [u8];

    #[inline(always)]
    fn run<B: Vector>(self) -> &'b [u8] {
        let Self { units, out } = self;
        let room = utf8_room(units);
        if out.len() < room {
            out.resize(room, 0);
        }
        let (groups, rest) = units.as_chunks::<16>();
        let mut len = 0;
        let mut irregular = false;
        for group in groups {
            len += transcode_group::<B, U>(group, &mut out[len..], &mut irregular);
        }
        let mut last = [U::default(); 16];
        last[..rest.len()].copy_from_slice(rest);
        len += transcode_group::<B, U>(&last, &mut out[len..], &mut irregular);
        // Each zero that padded the last group became one byte.
        len -= 16 - rest.len();
        if irregular {
            *out = with_surrogates(units).into_bytes();
            len = out.len();
        }
        &out[..len]
    }
}

/// Returns the number of bytes written. Sets `irregular` if a unit is no character, and then those
/// bytes are not UTF-8.
///
/// It has no branch on a single unit, so that the compiler vectorizes it.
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

/// The slow path: joins pairs of surrogates, and replaces lone ones by U+FFFD.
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
