//! Scripts as the `UnicodeScripts` pre-tokenizer sees them: those of Unicode 9.

use std::hint::select_unpredictable;

use unicode_script::{Script, UnicodeScript};

use crate::base::lazy::Lazy;
use crate::base::simd::ones;
use crate::base::unicode::{CharMemo, CharSet};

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

/// Where each run of one script starts. Text before the first is dropped, as tokenizers drops it.
pub fn starts(text: &str) -> impl Iterator<Item = usize> {
    static CODES: Lazy<CharMemo> = Lazy::new(CharMemo::default);
    /// Stands for any script. No character is left with this one, since it counts as Han.
    const ANY: Script = Script::Hiragana;
    // Nor is any left with `Unknown`, so no code is 0.
    let code = |script| (script as u8).wrapping_sub(Script::Unknown as u8);
    let codes = &*CODES;
    let mut current = code(ANY);
    let mut chars = text.char_indices();
    // The starts in 64 bytes are gathered as bits, since a branch on each would be mispredicted.
    (0..text.len()).step_by(64).flat_map(move |block| {
        let mut starts = 0;
        while chars.offset() < block + 64
            && let Some((at, c)) = chars.next()
        {
            let own = codes.get(c.into(), |c| code(of(c).unwrap_or(ANY)));
            let script = select_unpredictable(own == code(ANY), current, own);
            starts |= u64::from(script != current) << (at - block);
            current = script;
        }
        ones(starts).map(move |at| block + at)
    })
}
