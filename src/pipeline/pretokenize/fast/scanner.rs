//! Recognizes a chain of pre-tokenizers, and runs the passes that split a text as it does.

use super::fragments::mark_cuts;
use super::regex::{self, SplitRule};
use super::spans::Spans;
use super::words::{self, Isolate};
use crate::base::simd::{Backend, Kernel, Vector};
use crate::base::unicode::is_bert_ideograph;
use crate::pipeline::pretokenize::masks::PADDING;
use crate::spec::{Behavior, PreTokenizerSpec, Prepend};
use crate::text::edges::Edges;
use crate::text::origins::TrackedStr;
use crate::text::regex::{Pattern, known};
use crate::vocab::adjacency::Adjacency;

/// How a chain of pre-tokenizers splits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ScanStrategy {
    /// By one of the GPT family's regexes.
    Regex(SplitRule),
    /// At white space, which is dropped, as BERT does.
    Words(Isolate),
    /// The whole text is one piece.
    Nowhere,
    /// Before each space or `▁`, as `Metaspace` does.
    AtMarkers,
    /// `WhitespaceSplit`, then `Metaspace`: each word gets one `▁`, and white space is dropped.
    SpacedWords,
}

/// The fast equivalent of a chain of pre-tokenizers.
#[derive(Clone, Copy, Debug)]
pub struct Scanner {
    strategy: ScanStrategy,
    /// When a space is put before a text that starts with none.
    prefix: Prepend,
    /// Spaces are left in the spans, and stand for `▁`.
    pub spaces_are_markers: bool,
}

impl Scanner {
    /// The scanner for these pre-tokenizers, if it knows the chain. `raw_bytes` says that the model
    /// takes bytes as they are, and not spelled in the byte-level alphabet.
    pub fn new(steps: &[PreTokenizerSpec], raw_bytes: bool) -> Option<Self> {
        use PreTokenizerSpec::{Bert, ByteLevel, Digits, Metaspace, WhitespaceSplit};
        const GPT2: PreTokenizerSpec = ByteLevel { add_prefix_space: false, use_regex: true };
        const BYTES: PreTokenizerSpec = ByteLevel { add_prefix_space: false, use_regex: false };
        let words = |punctuation| ScanStrategy::Words(Isolate { punctuation, ideographs: false });
        let (strategy, prefix) = match (steps, raw_bytes) {
            ([ByteLevel { add_prefix_space, use_regex }], true) => (
                if *use_regex {
                    ScanStrategy::Regex(SplitRule::GPT2)
                } else {
                    ScanStrategy::Nowhere
                },
                if *add_prefix_space { Prepend::Always } else { Prepend::Never },
            ),
            ([Digits { individual: true }, last], true) if *last == GPT2 => {
                (ScanStrategy::Regex(SplitRule::GPT2_AFTER_DIGITS), Prepend::Never)
            }
            ([splits @ .., last], true) if *last == BYTES => {
                (ScanStrategy::Regex(rule_of(splits)?), Prepend::Never)
            }
            ([Bert], false) => (words(true), Prepend::Never),
            ([WhitespaceSplit], false) => (words(false), Prepend::Never),
            ([], false) => (ScanStrategy::Nowhere, Prepend::Never),
            ([Metaspace { replacement: '▁', prepend, split }], false) => {
                (if *split { ScanStrategy::AtMarkers } else { ScanStrategy::Nowhere }, *prepend)
            }
            (
                [WhitespaceSplit, Metaspace { replacement: '▁', prepend: Prepend::Always, .. }],
                false,
            ) => (ScanStrategy::SpacedWords, Prepend::Always),
            _ => return None,
        };
        let spaces_are_markers = matches!(steps.last(), Some(Metaspace { .. }));
        Some(Self { strategy, prefix, spaces_are_markers })
    }

    /// Makes each ideograph a piece, so that BERT's normalizer need not put spaces around it. False
    /// if this scanner cannot.
    pub fn isolate_ideographs(&mut self) -> bool {
        let ScanStrategy::Words(isolate) = &mut self.strategy else {
            return false;
        };
        isolate.ideographs = true;
        true
    }

    /// Whether `c` is an ideograph that this scanner, and no other step, sets apart.
    pub fn isolates(&self, c: char) -> bool {
        matches!(self.strategy, ScanStrategy::Words(isolate) if isolate.ideographs)
            && is_bert_ideograph(c)
    }

    /// Whether each span that starts with a space starts a piece.
    pub fn splits_at_spaces(&self) -> bool {
        matches!(self.strategy, ScanStrategy::AtMarkers | ScanStrategy::SpacedWords)
    }

    /// Finds the spans of `view`, which is not empty. Returns false if the text needs the general
    /// splitter, or if memory runs out, which that splitter then reports. `is_first` says that
    /// `view` starts at the very first character of the caller's text.
    #[inline(always)]
    pub fn scan(
        &self,
        view: TrackedStr,
        edges: Edges,
        is_first: bool,
        adjacency: Option<&Adjacency>,
        out: &mut Spans,
    ) -> bool {
        self.scan_on(Backend::chosen(), view, edges, is_first, adjacency, out)
    }

    #[inline(always)]
    pub(super) fn scan_on(
        &self,
        backend: Backend,
        view: TrackedStr,
        edges: Edges,
        is_first: bool,
        adjacency: Option<&Adjacency>,
        out: &mut Spans,
    ) -> bool {
        out.padded.clear();
        out.origins.clear();
        let spaced_words = self.strategy == ScanStrategy::SpacedWords;
        // With spaced words, `Metaspace` comes second and sees every piece as a start.
        let may_prepend =
            edges.start.starts_for_pre_tokenizer(0) || spaced_words && edges.start.starts_piece();
        let wanted = self.prefix == Prepend::Always || self.prefix == Prepend::First && is_first;
        let marked =
            || view.text.starts_with(' ') || self.spaces_are_markers && view.text.starts_with('▁');
        if wanted && may_prepend && !marked() {
            out.padded.push(' ');
            // An added `▁` covers nothing. `ByteLevel` gives its space the first character's range.
            if let Some(&[start, end]) = view.origins.first() {
                out.origins.push([start, if self.spaces_are_markers { start } else { end }]);
            }
        }
        out.padded.push_str(view.text);
        out.origins.extend_from_slice(view.origins);
        if spaced_words {
            // The general splitter drops the space and adds a `▁`, which covers no text.
            for at in (1..out.origins.len()).filter(|&at| out.padded.as_bytes()[at - 1] == b' ') {
                out.origins[at - 1] = [out.origins[at][0]; 2];
            }
        }
        out.finish_text(edges, spaced_words || matches!(self.strategy, ScanStrategy::Words(_)));
        backend.run(ScanKernel { strategy: &self.strategy, adjacency, out })
    }
}

/// The rule for a chain of `Split` steps, if it is a known one in which each match is a piece.
fn rule_of(splits: &[PreTokenizerSpec]) -> Option<SplitRule> {
    // The step's regex, and whether it is in Oniguruma's dialect. Dropping unmatched text is
    // harmless for a regex that matches everything.
    fn regex(step: &PreTokenizerSpec, matches_everything: bool) -> Option<(&str, bool)> {
        let PreTokenizerSpec::Split { pattern, behavior, invert } = step else {
            return None;
        };
        let drops_the_rest = (*behavior, *invert) == (Behavior::Removed, true);
        match pattern {
            _ if *behavior != Behavior::Isolated && !(drops_the_rest && matches_everything) => None,
            Pattern::Oniguruma(source) => Some((source, true)),
            Pattern::Tiktoken(source) => Some((source, false)),
            Pattern::Literal(_) => None,
        }
    }
    if let [only] = splits {
        let (source, oniguruma) = regex(only, true)?;
        return SplitRule::of(source, oniguruma);
    }
    let sources = splits.iter().map(|step| regex(step, false).map(|(source, _)| source));
    sources.eq(known::DEEPSEEK.map(Some)).then_some(SplitRule::DEEPSEEK)
}

/// All passes over one text, compiled for each vector back end.
struct ScanKernel<'a> {
    strategy: &'a ScanStrategy,
    adjacency: Option<&'a Adjacency>,
    out: &'a mut Spans,
}

impl Kernel for ScanKernel<'_> {
    type Output = bool;

    #[inline(always)]
    fn run<B: Vector>(self) -> bool {
        let out = self.out;
        let padded = out.padded.as_bytes();
        let len = out.padded.len() - PADDING;
        let starts = &mut out.piece_starts;
        let ends = &mut out.piece_ends;
        starts.reset(len);
        if out.has_gaps {
            ends.reset(len);
        }
        let mut adjacency = self.adjacency;
        match *self.strategy {
            ScanStrategy::Regex(rule) => {
                let text = &out.padded[..len];
                let fixes = &mut out.fixes;
                let is_regular = if is_ascii::<B>(padded) {
                    // A regex's pieces are cut only between dense characters, and ASCII has none.
                    adjacency = None;
                    regex::scan::<B, true>(rule, text, padded, starts, fixes)
                } else {
                    regex::scan::<B, false>(rule, text, padded, starts, fixes)
                };
                if !is_regular {
                    return false;
                }
            }
            ScanStrategy::Words(isolate) => words::words::<B>(isolate, padded, starts, ends),
            ScanStrategy::Nowhere => {}
            ScanStrategy::AtMarkers => words::at_markers::<B>(padded, starts),
            ScanStrategy::SpacedWords => {
                if !words::spaced_words::<B>(padded, starts, ends) {
                    return false;
                }
                if padded[0] != b' ' {
                    starts.insert(0);
                }
            }
        }
        if !out.has_gaps {
            starts.insert(0);
            starts.insert(len);
        }
        // Words with gaps between them are short, and mostly WordPiece's, which cannot be cut.
        if let Some(adjacency) =
            adjacency.filter(|_| !matches!(self.strategy, ScanStrategy::Words(_)))
        {
            let at_words = !matches!(self.strategy, ScanStrategy::Regex(_));
            mark_cuts::<B>(adjacency, padded, starts, at_words, out.has_gaps, &mut out.cuts);
        }
        out.starts.flatten::<B>(starts, &out.cuts).is_ok()
            && (!out.has_gaps || out.ends.flatten::<B>(ends, &out.cuts).is_ok())
    }
}

#[inline(always)]
fn is_ascii<B: Vector>(padded: &[u8]) -> bool {
    for block in padded[..padded.len() - 64].as_chunks().0 {
        if B::load(block).within(0x80, 0xFF) != 0 {
            return false;
        }
    }
    true
}
