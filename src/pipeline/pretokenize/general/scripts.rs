//! Scripts as the `UnicodeScripts` pre-tokenizer sees them: those of Unicode 9.

use unicode_script::{Script, UnicodeScript};

use crate::base::lazy::Lazy;
use crate::base::unicode::CharSet;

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
    let mut current = None;
    text.char_indices().filter_map(move |(at, c)| {
        let script = of(c)?;
        (current.replace(script) != Some(script)).then_some(at)
    })
}
