//! The general splitter, which runs any chain of pre-tokenizers.
//!
//! Each pre-tokenizer is compiled to stages of two kinds: those that rewrite a piece, and those
//! that divide it. `ByteLevel`, for example, prepends a space, divides by GPT-2's regex, and spells
//! the bytes.

mod divide;
mod rewrite;
mod scripts;

use std::mem;

use divide::{Divide, Outcomes, PatternSplit};
use rewrite::Rewrite;

use crate::base::memory;
use crate::base::unicode::{CharMemo, is_bert_punctuation};
use crate::spec::{Behavior, PreTokenizerSpec, Prepend};
use crate::text::byte_spelling;
use crate::text::edges::{Edges, Start};
use crate::text::origins::{TrackedStr, TrackedString, check_growth};
use crate::text::regex::{Matcher, Pattern, WORDS, known};
use crate::{Error, Result};

/// A compiled chain of pre-tokenizers.
pub struct PreTokenizers {
    stages: Vec<SplitStage>,
}

/// Piece `i` is `text[starts[i]..ends[i]]`. Pieces are not empty, and stand in order.
#[derive(Default)]
pub struct Pieces {
    pub text: TrackedString,
    pub starts: Vec<u32>,
    pub ends: Vec<u32>,
    /// The output of the previous stage, which the current one reads.
    previous: PreviousPieces,
}

#[derive(Default)]
struct PreviousPieces {
    text: TrackedString,
    starts: Vec<u32>,
    ends: Vec<u32>,
}

/// What the pre-tokenizers make of a cut between two characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CutVerdict {
    /// The halves may split differently apart than together.
    Unsafe,
    /// A piece always ends here, and this is how the right half starts.
    Between(Start),
    /// The cut is always inside a piece, between these characters as the model sees them.
    Inside([char; 2]),
}

/// Each stage works on every piece that the one before it made.
enum SplitStage {
    Rewrite(Rewrite),
    Divide(Divide),
}

/// [`Start::Piece`] counts steps in a byte.
const MAX_STEPS: usize = 250;

impl PreTokenizers {
    /// With `raw_bytes`, the final `ByteLevel` step leaves the bytes unspelled.
    pub fn new(steps: &[PreTokenizerSpec], raw_bytes: bool) -> Result<Self> {
        if steps.len() > MAX_STEPS {
            return Err(Error::limit("the number of pre-tokenizers", MAX_STEPS));
        }
        let mut stages = Vec::new();
        for (index, spec) in (0..).zip(steps) {
            stages.extend(compile(spec, index)?);
        }
        if raw_bytes {
            stages.pop_if(|last| matches!(last, SplitStage::Rewrite(Rewrite::Spell)));
        }
        Ok(Self { stages })
    }

    /// Replaces the content of `out` with the pieces of `view`.
    pub fn split(&self, view: TrackedStr, edges: Edges, out: &mut Pieces) -> Result<()> {
        let Pieces { text, starts, ends, previous } = out;
        let PreviousPieces { text: old_text, starts: old_starts, ends: old_ends } = previous;
        text.clear();
        starts.clear();
        ends.clear();
        if view.text.is_empty() {
            return Ok(());
        }
        text.reserve(view.text.len(), view)?;
        text.push(view);
        starts.push(0);
        ends.push(length(text)?);
        for stage in &self.stages {
            mem::swap(starts, old_starts);
            mem::swap(ends, old_ends);
            starts.clear();
            ends.clear();
            let pieces = old_starts.iter().zip(&*old_ends);
            let pieces = pieces.map(|(&start, &end)| start as usize..end as usize);
            match stage {
                SplitStage::Rewrite(rewrite) => {
                    mem::swap(text, old_text);
                    text.clear();
                    memory::reserve(starts, old_starts.len())?;
                    memory::reserve(ends, old_starts.len())?;
                    for piece in pieces {
                        let start = if piece.start == 0 { edges.start } else { Start::Segment };
                        starts.push(length(text)?);
                        let piece = old_text.view().slice(piece);
                        text.reserve(rewrite.most_bytes(piece.text), piece)?;
                        rewrite.apply(piece, start, text);
                        ends.push(length(text)?);
                    }
                    check_growth(view.text.len(), text.text.len())?;
                }
                SplitStage::Divide(divide) => {
                    for piece in pieces {
                        let base = piece.start;
                        let mut stored = Ok(());
                        divide.apply(&text.text[piece], |part| {
                            if !part.is_empty() && stored.is_ok() {
                                stored = memory::push(starts, (base + part.start) as u32)
                                    .and_then(|()| memory::push(ends, (base + part.end) as u32));
                            }
                        })?;
                        stored?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Judges a cut between two normalized characters, whatever stands around them.
    pub fn judge_cut(&self, mut a: char, mut b: char) -> CutVerdict {
        // `in_doubt`: a piece may or may not have ended here. That is harmless if a later stage
        // surely ends one, and none prepends before it.
        let mut in_doubt = false;
        let mut start = Start::NEW_PIECE;
        for stage in &self.stages {
            match stage {
                &SplitStage::Rewrite(Rewrite::Spaces { space, prepend, step }) => {
                    [a, b] = [a, b].map(|c| if c == ' ' { space } else { c });
                    if prepend != Prepend::Never && b != space {
                        if in_doubt {
                            return CutVerdict::Unsafe;
                        }
                        start = Start::Piece { steps_passed: step + 1 };
                    }
                }
                SplitStage::Rewrite(Rewrite::Spell) => {
                    let last = a.encode_utf8(&mut [0; 4]).as_bytes()[a.len_utf8() - 1];
                    let first = b.encode_utf8(&mut [0; 4]).as_bytes()[0];
                    [a, b] = [last, first].map(|byte| byte_spelling::CHARS[byte as usize]);
                }
                SplitStage::Divide(divide) => match divide.outcomes(a, b) {
                    None => return CutVerdict::Unsafe,
                    Some(Outcomes { joined: false, .. }) => return CutVerdict::Between(start),
                    Some(Outcomes { parted, .. }) => in_doubt |= parted,
                },
            }
        }
        if in_doubt {
            return CutVerdict::Unsafe;
        }
        CutVerdict::Inside([a, b])
    }
}

/// The length of `text`, as a position in [`Pieces`].
fn length(text: &TrackedString) -> Result<u32> {
    u32::try_from(text.text.len()).map_err(|_| Error::limit("text with no safe cut", "4 GiB"))
}

/// The stages of the pre-tokenizer that has the index `step` in its chain.
fn compile(spec: &PreTokenizerSpec, step: u8) -> Result<Vec<SplitStage>> {
    use Behavior::*;
    let split = |matcher, behavior, invert| {
        SplitStage::Divide(Divide::Split(PatternSplit { matcher, behavior, invert }))
    };
    let class =
        |holds, behavior| split(Matcher::Class(holds, CharMemo::default()), behavior, false);
    let literal = |c: char, behavior| split(Matcher::literal(&c.to_string()), behavior, false);
    let regex = |source: &str| Matcher::new(&Pattern::Tiktoken(source.to_owned()));
    let spaces = |space, prepend| SplitStage::Rewrite(Rewrite::Spaces { space, prepend, step });
    Ok(match *spec {
        PreTokenizerSpec::Bert => {
            vec![class(char::is_whitespace, Removed), class(is_bert_punctuation, Isolated)]
        }
        PreTokenizerSpec::ByteLevel { add_prefix_space, use_regex } => {
            let prefix = add_prefix_space.then(|| spaces(' ', Prepend::Always));
            let words = use_regex.then_some(split(regex(known::GPT2)?, Isolated, false));
            prefix.into_iter().chain(words).chain([SplitStage::Rewrite(Rewrite::Spell)]).collect()
        }
        PreTokenizerSpec::CharDelimiterSplit { delimiter } => vec![literal(delimiter, Removed)],
        PreTokenizerSpec::Digits { individual: true } => vec![class(char::is_numeric, Isolated)],
        PreTokenizerSpec::Digits { .. } => vec![class(char::is_numeric, Contiguous)],
        PreTokenizerSpec::FixedLength { length } => {
            vec![SplitStage::Divide(Divide::Every(length.get()))]
        }
        PreTokenizerSpec::Metaspace { replacement, prepend, split } => {
            let words = split.then(|| literal(replacement, MergedWithNext));
            [spaces(replacement, prepend)].into_iter().chain(words).collect()
        }
        PreTokenizerSpec::Punctuation { behavior } => vec![class(is_bert_punctuation, behavior)],
        PreTokenizerSpec::Split { ref pattern, behavior, invert } => {
            vec![split(Matcher::new(pattern)?, behavior, invert)]
        }
        PreTokenizerSpec::UnicodeScripts => vec![SplitStage::Divide(Divide::Scripts)],
        PreTokenizerSpec::Whitespace => vec![split(regex(WORDS)?, Removed, true)],
        PreTokenizerSpec::WhitespaceSplit => vec![class(char::is_whitespace, Removed)],
    })
}
