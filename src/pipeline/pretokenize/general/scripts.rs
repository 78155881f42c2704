//! Scripts as the `UnicodeScripts` pre-tokenizer sees them: those of Unicode 9.

use std::hint::select_unpredictable;

use unicode_script::{Script, UnicodeScript};

use crate::base::lazy::Lazy;
use crate::base::simd::{Backend, Kernel, Vector, ones};
use crate::base::unicode::{CharMemo, CharSet};
use crate::pipeline::pretokenize::masks::Carry;

/// `None` for a character that goes with any script.
pub fn of(c: char) -> Option<Script> {
    static ASSIGNED: Lazy<CharSet> = Lazy::new(|| CharSet::new(r"\p{Age=9.0}"));
    match (c, c.script()) {
        (' ', _) | (_, Script::Unknown) => None,
        _ if !ASSIGNED.contains(c) => None,
        ('ー', _) | (_, Script::Hiragana | Script::Katakana) => Some(Script::Han),
        // Later versions of Unicode give these characters other scripts.
        ('\u{589}' | '\u{61C}', _) => Some(Script::Common),
        ('\u{953}' | '\u{954}', _) => Some(Script::Devanagari),
        (_, script) => Some(script),
    }
}

/// Stands for any script. No character is left with this one, since it counts as Han.
const ANY: u8 = code(Script::Hiragana);
const LATIN: u8 = code(Script::Latin);
const COMMON: u8 = code(Script::Common);

/// No character is left with `Unknown`, so no code is 0.
const fn code(script: Script) -> u8 {
    (script as u8).wrapping_sub(Script::Unknown as u8)
}

/// Where each run of one script starts. Text before the first is dropped, as tokenizers drops it.
pub fn starts(text: &str) -> impl Iterator<Item = usize> {
    let backend = Backend::chosen();
    let mut current = ANY;
    // The starts in 64 bytes are gathered as bits, since a branch on each would be mispredicted.
    (0..text.len()).step_by(64).flat_map(move |block| {
        let starts = match text.as_bytes()[block..].first_chunk() {
            Some(bytes) if bytes.is_ascii() => {
                backend.run(AsciiStarts { bytes, current: &mut current })
            }
            _ => starts_by_character(text, block, &mut current),
        };
        ones(starts).map(move |at| block + at)
    })
}

/// The starts in the 64 bytes from `block`. `current` is the script of the run that is going on.
#[inline]
fn starts_by_character(text: &str, block: usize, current: &mut u8) -> u64 {
    static CODES: Lazy<CharMemo> = Lazy::new(CharMemo::default);
    let codes = &*CODES;
    let Some(first) = (block..text.len()).find(|&at| text.is_char_boundary(at)) else {
        return 0;
    };
    let lead = first - block;
    let mut chars = text[first..].char_indices();
    let mut last = *current;
    let mut starts = 0;
    while chars.offset() < 64 - lead
        && let Some((at, c)) = chars.next()
    {
        let own = codes.get(c.into(), |c| of(c).map_or(ANY, code));
        let script = select_unpredictable(own == ANY, last, own);
        starts |= u64::from(script != last) << at;
        last = script;
    }
    *current = last;
    starts << lead
}

/// As [`starts_by_character`], for ASCII: letters are Latin, and all else but the space is Common.
struct AsciiStarts<'a> {
    bytes: &'a [u8; 64],
    current: &'a mut u8,
}

impl Kernel for AsciiStarts<'_> {
    type Output = u64;

    #[inline(always)]
    fn run<B: Vector>(self) -> u64 {
        let block = B::load(self.bytes);
        let spaces = block.equal(b' ');
        let letters = block.within(b'A', b'Z') | block.within(b'a', b'z');
        let before = *self.current;
        let mut starts = 0;
        for (script, own) in [(LATIN, letters), (COMMON, !(letters | spaces))] {
            let carry = u64::from(before == script);
            // A run takes in the spaces after it.
            let runs = Carry::default().spread(own | carry, own | spaces);
            starts |= own & !(runs << 1 | carry);
            *self.current = select_unpredictable(runs >> 63 != 0, script, *self.current);
        }
        starts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_start_where_the_script_changes() {
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..500 {
            let mut text = String::new();
            for _ in 0..rng.usize(..60) {
                let (c, most) = match rng.usize(..20) {
                    0 => (rng.choice(['é', '活', 'か', '。', '😀', '\u{378}']).unwrap(), 30),
                    1 => (' ', 200),
                    2..8 => (' ', 3),
                    _ => (rng.char(..'\u{80}'), 5),
                };
                text.extend(std::iter::repeat_n(c, rng.usize(1..most)));
            }
            let mut scripts: Vec<_> =
                text.char_indices().filter_map(|(at, c)| Some((at, of(c)?))).collect();
            scripts.dedup_by_key(|(_, script)| *script);
            assert!(starts(&text).eq(scripts.iter().map(|&(at, _)| at)), "{text:?}");
        }
    }
}
