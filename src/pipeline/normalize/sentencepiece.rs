//! Normalization as sentencepiece does it: longest matches in a character map, then spaces.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashSet;

use super::around_cut::AroundCut;
use super::charsmap::CharsMap;
use super::local::{BLOCK, Local, LocalRule, Reach, Role, load};
use crate::Result;
use crate::base::simd::{Backend, Kernel, Vector, ones};
use crate::spec::SentencePieceNormalizer;
use crate::text::edges::Edges;
use crate::text::origins::{TrackedStr, TrackedString};

/// sentencepiece's normalizer.
pub struct SentencePiece {
    map: Option<Local>,
    /// Some replacement holds a run of spaces, which must stay. So the map itself squeezes the
    /// text's spaces as it goes, in place of a later pass.
    map_squeezes: bool,
    /// Make each run of spaces one, and drop those at the ends.
    squeeze: bool,
    /// Put a space before the text.
    prefix: bool,
    /// Put a space after the text.
    suffix: bool,
}

/// What counts as a space at the end of a text.
const SPACES: [char; 2] = [' ', '▁'];

impl SentencePiece {
    pub fn new(options: &SentencePieceNormalizer) -> Result<Self> {
        let map = match options.charsmap.as_slice() {
            [] => CharsMap::default(),
            blob => CharsMap::new(blob)?,
        };
        let verbatim = || options.verbatim.iter().filter(|piece| !piece.is_empty());
        let squeeze = options.remove_extra_whitespaces;
        let map_squeezes =
            squeeze && (map.replacements().contains("  ") || verbatim().any(|v| v.contains("  ")));
        let map = (map_squeezes || !options.charsmap.is_empty()).then(|| {
            let pairs = verbatim().flat_map(|v| v.chars().zip(v.chars().skip(1)));
            Local::new(Box::new(LongestKey {
                map,
                squeeze: map_squeezes,
                verbatim: verbatim().cloned().collect(),
                lengths: verbatim().map(String::len).collect(),
                first_chars: verbatim().filter_map(|v| v.chars().next()).collect(),
                all_chars: verbatim().flat_map(|v| v.chars()).collect(),
                pairs: pairs.collect(),
            }))
        });
        Ok(Self {
            map,
            map_squeezes,
            squeeze,
            prefix: options.add_dummy_prefix && !options.whitespace_as_suffix,
            suffix: options.add_dummy_prefix && options.whitespace_as_suffix,
        })
    }

    /// Writes to `out`, which is empty, unless it returns false: then nothing changes.
    pub fn apply(
        &self,
        source: TrackedStr,
        edges: Edges,
        spare: &mut TrackedString,
        out: &mut TrackedString,
    ) -> bool {
        let at_start = edges.start.starts_segment();
        spare.clear();
        let mut view = match &self.map {
            Some(map) if self.map_squeezes => {
                map.rule().rewrite(source, 0..source.text.len(), spare);
                spare.view()
            }
            Some(map) if map.apply(source, spare) => spare.view(),
            _ if self.squeeze || self.suffix || self.prefix && at_start => source,
            _ => return false,
        };
        if self.squeeze && at_start {
            let len = view.text.len();
            view = view.slice(len - view.text.trim_start_matches(' ').len()..len);
        }
        if self.prefix && at_start {
            out.push_char(' ', view.origin_before().or(source.origin_before()));
        }
        if self.squeeze && !self.map_squeezes {
            Backend::chosen().run(Squeeze { view, out });
        } else {
            out.push(view);
        }
        if self.squeeze && !edges.open_end {
            out.truncate(out.text.trim_end_matches(SPACES).len());
        }
        if self.suffix && !edges.open_end && !(self.squeeze && at_start && self.is_blank(source)) {
            out.push_char(' ', source.origins.last().map(|&[_, end]| [end, end]));
        }
        true
    }

    /// Whether every character maps to a space. Such text gets no suffix; text that vanishes does.
    fn is_blank(&self, source: TrackedStr) -> bool {
        source.text.chars().all(|c| match &self.map {
            Some(map) => map.alone(c) == " ",
            None => c == ' ',
        })
    }

    /// The characters at the cut after this step, or `None` if the cut is unsafe.
    pub fn judge_cut(&self, around: AroundCut) -> Option<AroundCut> {
        let around = match &self.map {
            Some(map) => map.judge_cut(around)?,
            None => around,
        };
        // A space before the cut may be squeezed with what follows. Spaces after it are safe: if
        // they are all of the right half, it vanishes as it would in the whole text.
        (!self.squeeze || !SPACES.contains(&around.a)).then_some(AroundCut { c: None, ..around })
    }
}

/// Appends `view` without the spaces that follow a space.
struct Squeeze<'a> {
    view: TrackedStr<'a>,
    out: &'a mut TrackedString,
}

impl Kernel for Squeeze<'_> {
    type Output = ();

    #[inline(always)]
    fn run<B: Vector>(self) {
        let Self { view, out } = self;
        let mut kept_from = 0;
        let mut last_spaces = 0;
        let mut last_extra = 0;
        // Going one past the end closes a run that reaches it.
        for base in (0..view.text.len() + 1).step_by(BLOCK) {
            let spaces = load::<B>(&view.text.as_bytes()[base..]).equal(b' ');
            let extra = spaces & (spaces << 1 | last_spaces >> 63);
            let after_extra = extra << 1 | last_extra >> 63;
            // Visits the first byte of each run of extra spaces, and the first byte after it.
            for at in ones(extra ^ after_extra) {
                match extra >> at & 1 {
                    1 => out.push(view.slice(kept_from..base + at)),
                    _ => kept_from = base + at,
                }
            }
            last_spaces = spaces;
            last_extra = extra;
        }
        out.push(view.slice(kept_from..view.text.len()));
    }
}

/// At each place, takes the longest verbatim token, or else the map's longest key, or else one
/// character.
struct LongestKey {
    map: CharsMap,
    squeeze: bool,
    /// User-defined tokens, which normalization leaves as they are.
    verbatim: HashSet<String>,
    // The rest describes `verbatim`, for quick checks.
    lengths: BTreeSet<usize>,
    first_chars: HashSet<char>,
    all_chars: HashSet<char>,
    pairs: HashSet<(char, char)>,
}

impl LongestKey {
    /// The number of bytes to consume, and what they become.
    fn next<'a>(&'a self, text: &'a str, first: char) -> (usize, &'a str) {
        let mut pieces = self.lengths.iter().rev().filter_map(|&len| text.get(..len));
        if self.first_chars.contains(&first)
            && let Some(piece) = pieces.find(|&piece| self.verbatim.contains(piece))
        {
            return (piece.len(), piece);
        }
        let unchanged = (first.len_utf8(), &text[..first.len_utf8()]);
        self.map.prefixes(text).last().unwrap_or(unchanged)
    }
}

impl LocalRule for LongestKey {
    fn rewrite(&self, view: TrackedStr, range: Range<usize>, out: &mut TrackedString) -> usize {
        let mut at = range.start;
        while at < range.end
            && let Some(first) = view.text[at..].chars().next()
        {
            let (len, mut written) = self.next(&view.text[at..], first);
            if self.squeeze && out.text.ends_with(' ') {
                written = written.trim_start_matches(' ');
            }
            out.push_str(written, view.origin(at..at + len));
            at += len;
        }
        at
    }

    fn role(&self, c: char) -> Role {
        match self.first_chars.contains(&c) || self.map.continues_key(c) {
            true => Role::Contextual,
            false => Role::Free,
        }
    }

    fn is_safe_cut(&self, a: char, b: char) -> bool {
        !self.map.continues_key(b) && !self.pairs.contains(&(a, b))
    }

    fn may_write(&self, ascii: &dyn Fn(u8) -> bool) -> bool {
        let verbatim = self.verbatim.iter().flat_map(|piece| piece.bytes());
        self.map.replacements().bytes().chain(verbatim).any(ascii)
    }

    fn is_stable(&self, c: char) -> bool {
        let is_key = || self.map.prefixes(&c.to_string()).next().is_some();
        !(self.map.continues_key(c) || self.all_chars.contains(&c) && is_key())
    }

    fn reach(&self) -> Reach {
        Reach::Composes
    }
}
