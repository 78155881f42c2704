//! The general splitter, which runs any chain of pre-tokenizers.
//!
//! Each pre-tokenizer is compiled to stages of two kinds: those that rewrite a piece, and those
//! that divide it. `ByteLevel`, for example, prepends a space, divides by GPT-2's regex, and spells
//! the bytes. Dividing stages that follow one another run as one table, if they can be made into
//! one, and otherwise in turn.

mod divide;
mod divisions;
mod pieces;
mod rewrite;
mod scripts;
#[cfg(test)]
mod tests;

use std::mem;

use divide::{Divide, PatternSplit};
use divisions::Divisions;
pub use pieces::Pieces;
use pieces::ranges;
use rewrite::Rewrite;

use crate::base::unicode::{CharMemo, is_bert_punctuation};
use crate::spec::{Behavior, PreTokenizerSpec, Prepend};
use crate::text::byte_spelling;
use crate::text::edges::{Edges, Start};
use crate::text::origins::{TrackedStr, check_growth};
use crate::text::regex::table::{Obstacle, Outcomes, SplitTable};
use crate::text::regex::{CharTest, Matcher, Pattern, WORDS, known};
use crate::{Error, Result};

/// A compiled chain of pre-tokenizers.
pub struct PreTokenizers {
    stages: Vec<SplitStage>,
    raw_bytes: bool,
    tables: TableUse,
}

/// What a chain uses its tables for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableUse {
    Always,
    /// Not to judge cuts, so that none is built for a chain that the vector scanner runs.
    ForSplitting,
    /// Each stage runs by itself, as the tests' oracle.
    Never,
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
    Divide(Divisions),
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
        let mut is_divided = false;
        for (index, spec) in (0..).zip(steps) {
            for stage in compile(spec, index)? {
                match (stage, stages.last_mut()) {
                    (SplitStage::Divide(next), Some(SplitStage::Divide(last)))
                        if !next.is_by_script() && !last.is_by_script() =>
                    {
                        last.stages.extend(next.stages);
                    }
                    (SplitStage::Divide(mut next), _) => {
                        next.takes_pieces = mem::replace(&mut is_divided, true);
                        stages.push(SplitStage::Divide(next));
                    }
                    (rewrite, _) => stages.push(rewrite),
                }
            }
        }
        if raw_bytes {
            stages.pop_if(|last| matches!(last, SplitStage::Rewrite(Rewrite::Spell)));
        }
        Ok(Self { stages, raw_bytes, tables: TableUse::Always })
    }

    pub fn with_tables(self, tables: TableUse) -> Self {
        Self { tables, ..self }
    }

    /// Whether the model takes the pieces as bytes, and not as characters.
    pub fn gives_bytes(&self) -> bool {
        self.raw_bytes
    }

    /// Whether the pieces are spelled in the byte-level alphabet, with nothing put in since.
    pub fn gives_spelled_bytes(&self) -> bool {
        let last_rewrite =
            self.stages.iter().rfind(|stage| matches!(stage, SplitStage::Rewrite(_)));
        matches!(last_rewrite, Some(SplitStage::Rewrite(Rewrite::Spell)))
    }

    /// Why some stage has no table, and so runs a regex engine on each piece.
    pub fn obstacle(&self) -> Option<Obstacle> {
        self.stages.iter().find_map(|stage| match stage {
            SplitStage::Divide(divisions) if !divisions.is_by_script() => divisions.table().err(),
            _ => None,
        })
    }

    #[inline]
    fn table<'a>(&self, divisions: &'a Divisions) -> Option<&'a SplitTable> {
        (self.tables != TableUse::Never).then(|| divisions.table().ok())?
    }

    /// Replaces the text and the positions in `out` with the pieces of `view`.
    pub fn split(&self, view: TrackedStr, edges: Edges, out: &mut Pieces) -> Result<()> {
        self.run(&self.stages, view, edges, out)
    }

    /// Replaces the text and the marks in `out` with the pieces of `view`.
    pub fn mark(&self, view: TrackedStr, edges: Edges, out: &mut Pieces) -> Result<()> {
        if let [earlier @ .., SplitStage::Divide(last)] = &self.stages[..]
            && let Some(table) = self.table(last)
        {
            self.run(earlier, view, edges, out)?;
            return out.mark(table, last.takes_pieces);
        }
        self.split(view, edges, out)?;
        out.marks.set(out.text.text.len(), ranges(&out.starts, &out.ends))
    }

    fn run(
        &self,
        stages: &[SplitStage],
        view: TrackedStr,
        edges: Edges,
        out: &mut Pieces,
    ) -> Result<()> {
        out.start_with(view)?;
        for stage in stages {
            match stage {
                SplitStage::Rewrite(rewrite) => {
                    out.rewrite(rewrite, edges.start)?;
                    check_growth(view.text.len(), out.text.text.len())?;
                }
                SplitStage::Divide(divisions) => match self.table(divisions) {
                    Some(table) => {
                        out.mark(table, divisions.takes_pieces)?;
                        out.list_marked()?;
                    }
                    None => divisions.stages.iter().try_for_each(|stage| out.divide(stage))?,
                },
            }
        }
        Ok(())
    }

    /// Judges a cut between two normalized characters, whatever stands around them.
    pub fn judge_cut(&self, a: char, b: char) -> CutVerdict {
        match self.judge_cut_by(a, b, false) {
            CutVerdict::Unsafe if self.tables == TableUse::Always => self.judge_cut_by(a, b, true),
            verdict => verdict,
        }
    }

    /// Asks the tables if `by_tables`, and otherwise each stage alone. Either can prove a cut that
    /// the other cannot.
    fn judge_cut_by(&self, mut a: char, mut b: char, by_tables: bool) -> CutVerdict {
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
                SplitStage::Divide(divisions) => match divisions.outcomes(a, b, by_tables) {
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

/// The stages of the pre-tokenizer that has the index `step` in its chain.
fn compile(spec: &PreTokenizerSpec, step: u8) -> Result<Vec<SplitStage>> {
    use Behavior::*;
    const SPACE: CharTest = CharTest { name: "space", holds: char::is_whitespace };
    const DIGIT: CharTest = CharTest { name: "digit", holds: char::is_numeric };
    const PUNCTUATION: CharTest = CharTest { name: "punctuation", holds: is_bert_punctuation };
    let divide = |stage| SplitStage::Divide(Divisions::new(vec![stage], false));
    let split = |matcher, behavior, invert| {
        divide(Divide::Split(PatternSplit { matcher, behavior, invert }))
    };
    let class = |test, behavior| split(Matcher::Class(test, CharMemo::default()), behavior, false);
    let literal = |c: char, behavior| split(Matcher::literal(&c.to_string()), behavior, false);
    let regex = |source: &str| Matcher::new(&Pattern::Tiktoken(source.to_owned()));
    let spaces = |space, prepend| SplitStage::Rewrite(Rewrite::Spaces { space, prepend, step });
    Ok(match *spec {
        PreTokenizerSpec::Bert => {
            vec![class(SPACE, Removed), class(PUNCTUATION, Isolated)]
        }
        PreTokenizerSpec::ByteLevel { add_prefix_space, use_regex } => {
            let prefix = add_prefix_space.then(|| spaces(' ', Prepend::Always));
            let words = use_regex.then_some(split(regex(known::GPT2)?, Isolated, false));
            prefix.into_iter().chain(words).chain([SplitStage::Rewrite(Rewrite::Spell)]).collect()
        }
        PreTokenizerSpec::CharDelimiterSplit { delimiter } => vec![literal(delimiter, Removed)],
        PreTokenizerSpec::Digits { individual: true } => vec![class(DIGIT, Isolated)],
        PreTokenizerSpec::Digits { .. } => vec![class(DIGIT, Contiguous)],
        PreTokenizerSpec::FixedLength { length } => {
            vec![divide(Divide::Every(length.get()))]
        }
        PreTokenizerSpec::Metaspace { replacement, prepend, split } => {
            let words = split.then(|| literal(replacement, MergedWithNext));
            [spaces(replacement, prepend)].into_iter().chain(words).collect()
        }
        PreTokenizerSpec::Punctuation { behavior } => vec![class(PUNCTUATION, behavior)],
        PreTokenizerSpec::Split { ref pattern, behavior, invert } => {
            vec![split(Matcher::new(pattern)?, behavior, invert)]
        }
        PreTokenizerSpec::UnicodeScripts => vec![divide(Divide::Scripts)],
        PreTokenizerSpec::Whitespace => vec![split(regex(WORDS)?, Removed, true)],
        PreTokenizerSpec::WhitespaceSplit => vec![class(SPACE, Removed)],
    })
}
