//! Every pre-tokenizer, in its general form. The vector scanner in `split` does the common ones.

pub(crate) mod fast;
mod scripts;

use std::mem;
use std::ops::Range;

use crate::base::memory;
use crate::base::unicode::{CharMemo, is_bert_punctuation};
use crate::spec::{Behavior, PreTokenizerSpec, Prepend};
use crate::text::byte_spelling;
use crate::text::edges::{Edges, Start};
use crate::text::origins::{TrackedStr, TrackedString, check_growth};
use crate::text::regex::{Matcher, Pattern, WORDS, known};
use crate::{Error, Result};

pub struct PreTokenizers {
    stages: Vec<Stage>,
}

/// Piece `i` is `text[starts[i]..ends[i]]`. Pieces are not empty, and stand in order.
#[derive(Default)]
pub struct Pieces {
    pub text: TrackedString,
    pub starts: Vec<u32>,
    pub ends: Vec<u32>,
    /// What the stage at work reads.
    earlier: (TrackedString, Vec<u32>, Vec<u32>),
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
enum Stage {
    Rewrite(Rewrite),
    Cut(Cut),
}

enum Rewrite {
    /// Writes spaces as `space`, and puts one before a piece that starts without. The first piece gets
    /// one only if the pre-tokenizer with the index `step` sees a start there.
    Spaces {
        space: char,
        prepend: Prepend,
        step: u8,
    },
    Spell,
}

enum Cut {
    Split(Split),
    Every(usize),
    Scripts,
}

struct Split {
    matcher: Matcher,
    behavior: Behavior,
    invert: bool,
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
            stages.extend(lower(spec, index)?);
        }
        if raw_bytes {
            stages.pop_if(|last| matches!(last, Stage::Rewrite(Rewrite::Spell)));
        }
        Ok(Self { stages })
    }

    /// Replaces the content of `out` with the pieces of `view`.
    pub fn split(&self, view: TrackedStr, edges: Edges, out: &mut Pieces) -> Result<()> {
        let Pieces { text, starts, ends, earlier: (old_text, old_starts, old_ends) } = out;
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
                Stage::Rewrite(rewrite) => {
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
                Stage::Cut(cut) => {
                    for piece in pieces {
                        let base = piece.start;
                        let mut stored = Ok(());
                        cut.apply(&text.text[piece], |part| {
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
                &Stage::Rewrite(Rewrite::Spaces { space, prepend, step }) => {
                    [a, b] = [a, b].map(|c| if c == ' ' { space } else { c });
                    if prepend != Prepend::Never && b != space {
                        if in_doubt {
                            return CutVerdict::Unsafe;
                        }
                        start = Start::Piece { steps_passed: step + 1 };
                    }
                }
                Stage::Rewrite(Rewrite::Spell) => {
                    let last = a.encode_utf8(&mut [0; 4]).as_bytes()[a.len_utf8() - 1];
                    let first = b.encode_utf8(&mut [0; 4]).as_bytes()[0];
                    [a, b] = [last, first].map(|byte| byte_spelling::CHARS[byte as usize]);
                }
                Stage::Cut(cut) => match cut.outcomes(a, b) {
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

fn length(text: &TrackedString) -> Result<u32> {
    u32::try_from(text.text.len()).map_err(|_| Error::limit("text with no safe cut", "4 GiB"))
}

fn lower(spec: &PreTokenizerSpec, step: u8) -> Result<Vec<Stage>> {
    use Behavior::*;
    let split =
        |matcher, behavior, invert| Stage::Cut(Cut::Split(Split { matcher, behavior, invert }));
    let class =
        |holds, behavior| split(Matcher::Class(holds, CharMemo::default()), behavior, false);
    let literal = |c: char, behavior| split(Matcher::literal(&c.to_string()), behavior, false);
    let regex = |source: &str| Matcher::new(&Pattern::Tiktoken(source.to_owned()));
    let spaces = |space, prepend| Stage::Rewrite(Rewrite::Spaces { space, prepend, step });
    Ok(match *spec {
        PreTokenizerSpec::Bert => {
            vec![class(char::is_whitespace, Removed), class(is_bert_punctuation, Isolated)]
        }
        PreTokenizerSpec::ByteLevel { add_prefix_space, use_regex } => {
            let prefix = add_prefix_space.then(|| spaces(' ', Prepend::Always));
            let words = use_regex.then_some(split(regex(known::GPT2)?, Isolated, false));
            prefix.into_iter().chain(words).chain([Stage::Rewrite(Rewrite::Spell)]).collect()
        }
        PreTokenizerSpec::CharDelimiterSplit { delimiter } => vec![literal(delimiter, Removed)],
        PreTokenizerSpec::Digits { individual: true } => vec![class(char::is_numeric, Isolated)],
        PreTokenizerSpec::Digits { .. } => vec![class(char::is_numeric, Contiguous)],
        PreTokenizerSpec::FixedLength { length } => vec![Stage::Cut(Cut::Every(length.get()))],
        PreTokenizerSpec::Metaspace { replacement, prepend, split } => {
            let words = split.then(|| literal(replacement, MergedWithNext));
            [spaces(replacement, prepend)].into_iter().chain(words).collect()
        }
        PreTokenizerSpec::Punctuation { behavior } => vec![class(is_bert_punctuation, behavior)],
        PreTokenizerSpec::Split { ref pattern, behavior, invert } => {
            vec![split(Matcher::new(pattern)?, behavior, invert)]
        }
        PreTokenizerSpec::UnicodeScripts => vec![Stage::Cut(Cut::Scripts)],
        PreTokenizerSpec::Whitespace => vec![split(regex(WORDS)?, Removed, true)],
        PreTokenizerSpec::WhitespaceSplit => vec![class(char::is_whitespace, Removed)],
    })
}

impl Rewrite {
    /// The most bytes that `piece` can become.
    fn most_bytes(&self, piece: &str) -> usize {
        match self {
            Self::Spell => 2 * piece.len(),
            Self::Spaces { space, .. } => {
                let spaces = piece.bytes().filter(|&byte| byte == b' ').count();
                piece.len() + (spaces + 1) * space.len_utf8()
            }
        }
    }

    fn apply(&self, piece: TrackedStr, start: Start, out: &mut TrackedString) {
        let Self::Spaces { space, prepend, step } = *self else {
            return out.push_spelled(piece);
        };
        let wanted = match prepend {
            Prepend::Always => true,
            Prepend::First => piece.origin_before() == Some([0, 0]),
            Prepend::Never => false,
        };
        if wanted && start.starts_for_pre_tokenizer(step) && !piece.text.starts_with([' ', space]) {
            // `ByteLevel` trims offsets later, and counts on its space having a width.
            let origin = if space == ' ' { piece.origin(0..1) } else { piece.origin_before() };
            out.push_char(space, origin);
        }
        if space != ' ' && piece.text.bytes().any(|byte| byte == b' ') {
            out.push_with_spaces_as(piece, space);
        } else {
            out.push(piece);
        }
    }
}

/// What can become of two neighbouring characters.
#[derive(Default)]
struct Outcomes {
    joined: bool,
    parted: bool,
}

impl Cut {
    fn apply(&self, text: &str, mut emit: impl FnMut(Range<usize>)) -> Result<()> {
        let mut from_each = |starts: &mut dyn Iterator<Item = usize>| {
            starts.chain([text.len()]).reduce(|start, end| {
                emit(start..end);
                end
            })
        };
        match self {
            Self::Split(split) => return split.apply(text, emit),
            Self::Every(length) => {
                from_each(&mut text.char_indices().step_by(*length).map(|c| c.0))
            }
            Self::Scripts => from_each(&mut scripts::starts(text)),
        };
        Ok(())
    }

    /// `None` if a cut between them may change the pieces elsewhere.
    fn outcomes(&self, a: char, b: char) -> Option<Outcomes> {
        let mut outcomes = Outcomes::default();
        let mut note = |joined: bool| {
            outcomes.joined |= joined;
            outcomes.parted |= !joined;
        };
        match self {
            Self::Split(split) if split.matcher.is_safe_cut(a, b) => {
                let covers_b = split.matcher.covers(b);
                for &left in split.matcher.covers(a) {
                    for &right in covers_b {
                        // Unmatched neighbours are in one span.
                        note(match (left, right) {
                            (false, false) => !split.removes(false),
                            _ => split.joins(left, right),
                        });
                    }
                }
            }
            Self::Scripts => note(scripts::of(a)? == scripts::of(b)?),
            _ => return None,
        }
        Some(outcomes)
    }
}

impl Split {
    /// Whether two spans in a row make one piece, given which of them are matches.
    #[inline]
    fn joins(&self, left: bool, right: bool) -> bool {
        let (left, right) = (left != self.invert, right != self.invert);
        match self.behavior {
            Behavior::Removed | Behavior::Isolated => false,
            Behavior::MergedWithPrevious => right && !left,
            Behavior::MergedWithNext => left && !right,
            Behavior::Contiguous => left == right,
        }
    }

    #[inline]
    fn removes(&self, matched: bool) -> bool {
        self.behavior == Behavior::Removed && matched != self.invert
    }

    fn apply(&self, text: &str, mut emit: impl FnMut(Range<usize>)) -> Result<()> {
        let (mut piece, mut last_matched) = (0..0, false);
        let mut span = |range: Range<usize>, matched| {
            if !self.joins(last_matched, matched) {
                emit(piece.clone());
                piece.start = [range.start, range.end][self.removes(matched) as usize];
            }
            (piece.end, last_matched) = (range.end, matched);
        };
        let mut done = 0;
        self.matcher.each(text, |found| {
            if done < found.start {
                span(done..found.start, false);
            }
            done = found.end;
            span(found, true);
            Ok(())
        })?;
        if done < text.len() {
            span(done..text.len(), false);
        }
        emit(piece);
        Ok(())
    }
}
