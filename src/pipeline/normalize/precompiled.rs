//! The `Precompiled` normalizer: SentencePiece's character map, as tokenizers applies it.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::charsmap::CharsMap;
use super::local::{LocalRule, Reach, Role};
use crate::Result;
use crate::base::lazy::Once;
use crate::text::origins::{TrackedStr, TrackedString};

/// The longest grapheme, in bytes, that tokenizers looks up whole.
const MAX_GRAPHEME: usize = 5;

/// tokenizers looks up each short grapheme. If any keys start it, the shortest key's replacement
/// takes the place of the whole grapheme. In other graphemes, each character is looked up alone.
pub struct Precompiled {
    map: CharsMap,
    maps_prepended: Once<bool>,
}

impl Precompiled {
    pub fn new(blob: &[u8]) -> Result<Self> {
        Ok(Self { map: CharsMap::new(blob)?, maps_prepended: Once::new() })
    }

    /// Whether a key starts with a sign that makes one grapheme with the character after it, such
    /// as the Arabic number sign.
    fn maps_prepended(&self) -> bool {
        let mut signs = ('\u{600}'..='\u{D4E}').chain('\u{110BD}'..='\u{11F02}');
        let mapped = |c| self.map.starts_key(c) && one_grapheme(c, 'a');
        *self.maps_prepended.get_or_init(|| signs.any(mapped))
    }
}

/// Whether `a` and `b`, as a text of their own, are one grapheme.
fn one_grapheme(a: char, b: char) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return (a, b) == ('\r', '\n');
    }
    String::from_iter([a, b]).graphemes(true).nth(1).is_none()
}

impl LocalRule for Precompiled {
    fn rewrite(&self, view: TrackedStr, range: Range<usize>, out: &mut TrackedString) -> usize {
        let replacement = |text| self.map.prefixes(text).next().map(|(_, found)| found);
        for (at, grapheme) in view.text[range.clone()].grapheme_indices(true) {
            let at = range.start + at;
            if grapheme.len() <= MAX_GRAPHEME
                && let Some(found) = replacement(grapheme)
            {
                // Characters pair off with their sources; the last of either side takes the rest.
                let mut sources = grapheme.char_indices().map(|(inner, _)| at + inner);
                let mut start = at;
                for (written, c) in found.char_indices() {
                    start = sources.next().unwrap_or(start);
                    let is_last = written + c.len_utf8() == found.len();
                    let end = if is_last { at + grapheme.len() } else { start + 1 };
                    out.push_char(c, view.origin(start..end));
                }
                continue;
            }
            for (inner, c) in grapheme.match_indices(|_| true) {
                let origin = view.origin(at + inner..at + inner + 1);
                out.push_str(replacement(c).unwrap_or(c), origin);
            }
        }
        range.end
    }

    fn role(&self, c: char) -> Role {
        if c == '\r' || one_grapheme(c, 'a') {
            Role::Contextual
        } else if !one_grapheme('a', c) {
            // It may join a Hangul syllable, a conjunct or an emoji, but never in under six bytes.
            Role::Free
        } else if c.len_utf8() >= 3 {
            Role::AfterWide
        } else {
            Role::Contextual
        }
    }

    fn is_safe_cut(&self, a: char, b: char) -> bool {
        // What a joiner or a virama joins depends on the text before it.
        !one_grapheme(a, b) && (b.is_ascii() || !one_grapheme('a', a))
    }

    fn may_write(&self, ascii: &dyn Fn(u8) -> bool) -> bool {
        self.map.replacements().bytes().any(ascii)
    }

    fn is_stable(&self, c: char) -> bool {
        c != '\n' && self.role(c) == Role::Free && !self.maps_prepended()
    }

    fn reach(&self) -> Reach {
        Reach::Composes
    }
}
