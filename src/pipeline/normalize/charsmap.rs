//! SentencePiece's compiled character map, and the way that tokenizers applies it.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::local::{Reach, Role, Rule};
use crate::base::lazy::Once;
use crate::text::origins::{TrackedStr, TrackedString};
use crate::{Error, Result};

/// The longest replacement, in bytes. The longest in Unicode has 33.
const MAX_REPLACEMENT: usize = 1024;

/// A double-array trie whose values are the offsets of replacements, each ended by a NUL. Nothing
/// in it is trusted: a step or a value that leads outside matches nothing.
#[derive(Default)]
pub struct CharsMap {
    units: Vec<Unit>,
    replacements: String,
    /// By label, the units that a key can reach after its first byte.
    inner: Once<Vec<Vec<u32>>>,
}

#[derive(Clone, Copy)]
struct Unit(u32);

impl Unit {
    /// Over 255 in a unit that holds a value.
    fn label(self) -> usize {
        (self.0 & 0x8000_00FF) as usize
    }

    fn ends_key(self) -> bool {
        self.0 & 0x100 != 0
    }

    fn offset(self) -> usize {
        ((self.0 >> 10) << ((self.0 & 0x200) >> 6)) as usize
    }
}

impl CharsMap {
    pub fn new(blob: &[u8]) -> Result<Self> {
        let damaged = |problem| Error::format("precompiled_charsmap", problem);
        let (trie, replacements) = blob
            .split_first_chunk()
            .and_then(|(size, rest)| rest.split_at_checked(u32::from_le_bytes(*size) as usize & !3))
            .filter(|(trie, _)| !trie.is_empty())
            .ok_or_else(|| damaged("its trie is cut short"))?;
        let replacements = simdutf8::basic::from_utf8(replacements)
            .map_err(|_| damaged("its replacements are not UTF-8"))?;
        if (replacements.as_bytes().split(|&byte| byte == 0)).any(|r| r.len() > MAX_REPLACEMENT) {
            let what = "a replacement in precompiled_charsmap";
            return Err(Error::limit(what, format!("{MAX_REPLACEMENT} bytes")));
        }
        let units = trie.as_chunks().0.iter();
        Ok(Self {
            units: units.map(|&unit| Unit(u32::from_le_bytes(unit))).collect(),
            replacements: replacements.to_owned(),
            inner: Once::new(),
        })
    }

    /// All replacements, with a NUL after each.
    pub fn replacements(&self) -> &str {
        &self.replacements
    }

    /// Where the children of a unit lie.
    fn base(&self, node: usize) -> Option<usize> {
        Some(node ^ self.units.get(node)?.offset())
    }

    fn child(&self, node: usize, byte: u8) -> Option<usize> {
        let child = self.base(node)? ^ byte as usize;
        (byte != 0 && self.units.get(child)?.label() == byte as usize).then_some(child)
    }

    fn walk(&self, node: usize, bytes: &[u8]) -> Option<usize> {
        (bytes.iter()).try_fold(node, |node, &byte| self.child(node, byte))
    }

    /// The length and replacement of each key that starts `text`, shortest first.
    pub fn prefixes<'a>(&'a self, text: &str) -> impl Iterator<Item = (usize, &'a str)> {
        let path = text.bytes().scan(0, |node, byte| {
            *node = self.child(*node, byte)?;
            Some(*node)
        });
        (1..).zip(path).filter_map(move |(len, node)| {
            (self.units[node].ends_key() && text.is_char_boundary(len)).then_some(())?;
            let value = self.units.get(self.base(node)?)?.0 & 0x7FFF_FFFF;
            Some((len, self.replacements.get(value as usize..)?.split('\0').next()?))
        })
    }

    fn starts_key(&self, c: char) -> bool {
        self.walk(0, c.encode_utf8(&mut [0; 4]).as_bytes()).is_some()
    }

    /// Whether some key has `c` after another character.
    pub fn continues_key(&self, c: char) -> bool {
        let mut buffer = [0; 4];
        let bytes = c.encode_utf8(&mut buffer).as_bytes();
        let entries = &self.inner.get_or_init(|| self.inner_units())[bytes[0] as usize];
        (entries.iter()).any(|&node| self.walk(node as usize, &bytes[1..]).is_some())
    }

    /// Unused units carry labels too, so only a search from the root tells which ones count.
    fn inner_units(&self) -> Vec<Vec<u32>> {
        // The children of each base, as linked lists that end at 0.
        let mut first = vec![0; self.units.len().next_multiple_of(256)];
        let mut sibling = vec![0; self.units.len()];
        for (node, unit) in self.units.iter().enumerate().skip(1) {
            if let label @ 1..256 = unit.label() {
                sibling[node] = std::mem::replace(&mut first[node ^ label], node as u32);
            }
        }
        let mut inner = vec![Vec::new(); 256];
        let mut pending: Vec<_> = (1..=255).filter_map(|byte| self.child(0, byte)).collect();
        while let Some(parent) = pending.pop() {
            let list = self.base(parent).and_then(|base| first.get_mut(base));
            let mut node = list.map_or(0, std::mem::take) as usize;
            while node != 0 {
                inner[self.units[node].label()].push(node as u32);
                pending.push(node);
                node = sibling[node] as usize;
            }
        }
        inner
    }
}

/// tokenizers looks up each grapheme of under six bytes, and replaces all of it if any key starts
/// it, by the shortest. The characters of other graphemes are looked up one by one.
pub struct Precompiled {
    map: CharsMap,
    maps_prepended: Once<bool>,
}

impl Precompiled {
    pub fn new(blob: &[u8]) -> Result<Self> {
        Ok(Self { map: CharsMap::new(blob)?, maps_prepended: Once::new() })
    }

    /// Whether a key starts with one of the signs that join the character after them.
    fn maps_prepended(&self) -> bool {
        let mut signs = ('\u{600}'..='\u{D4E}').chain('\u{110BD}'..='\u{11F02}');
        let mapped = |c| self.map.starts_key(c) && one_grapheme(c, 'a');
        *self.maps_prepended.get_or_init(|| signs.any(mapped))
    }
}

fn one_grapheme(a: char, b: char) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return (a, b) == ('\r', '\n');
    }
    String::from_iter([a, b]).graphemes(true).nth(1).is_none()
}

impl Rule for Precompiled {
    fn rewrite(&self, view: TrackedStr, range: Range<usize>, out: &mut TrackedString) -> usize {
        let replacement = |text| self.map.prefixes(text).next().map(|(_, found)| found);
        for (at, grapheme) in view.text[range.clone()].grapheme_indices(true) {
            let at = range.start + at;
            if grapheme.len() < 6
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
            Role::Tangled
        } else if !one_grapheme('a', c) {
            // It may join a Hangul syllable, a conjunct or an emoji, but never in under six bytes.
            Role::Free
        } else if c.len_utf8() >= 3 {
            Role::AfterWide
        } else {
            Role::Tangled
        }
    }

    fn is_safe_cut(&self, a: char, b: char) -> bool {
        // What a joiner or a virama joins depends on the text before it.
        !one_grapheme(a, b) && (b.is_ascii() || !one_grapheme('a', a))
    }

    fn may_write(&self, ascii: &dyn Fn(u8) -> bool) -> bool {
        self.map.replacements().bytes().any(ascii)
    }

    fn settled(&self, c: char) -> bool {
        c != '\n' && self.role(c) == Role::Free && !self.maps_prepended()
    }

    fn reach(&self) -> Reach {
        Reach::Composes
    }
}
