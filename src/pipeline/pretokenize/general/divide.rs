//! The stages that divide each piece into smaller ones.

use std::ops::Range;

use super::scripts;
use crate::Result;
use crate::spec::Behavior;
use crate::text::regex::Matcher;
use crate::text::regex::table::{Obstacle, Outcomes, SplitBy, Tree};

pub(super) enum Divide {
    Split(PatternSplit),
    /// Into pieces of this many characters.
    Every(usize),
    /// Where the script changes.
    Scripts,
}

/// Divides a piece at the matches of a pattern. `behavior` says what becomes of each match, or with
/// `invert`, of each stretch between matches.
pub(super) struct PatternSplit {
    pub(super) matcher: Matcher,
    pub(super) behavior: Behavior,
    pub(super) invert: bool,
}

impl Divide {
    /// Calls `emit` with each smaller piece of `text`, in order. Some may be empty.
    pub(super) fn apply(&self, text: &str, emit: impl FnMut(Range<usize>)) -> Result<()> {
        match self {
            Self::Split(split) => return split.apply(text, emit),
            Self::Every(length) => {
                let starts = text.char_indices().step_by(*length).map(|(at, _)| at);
                from_each(starts, text.len(), emit);
            }
            Self::Scripts => from_each(scripts::starts(text), text.len(), emit),
        }
        Ok(())
    }

    /// This stage in the form that a table is made from.
    pub(super) fn for_table(&self) -> Result<SplitBy, Obstacle> {
        const BOTH: [bool; 2] = [false, true];
        match self {
            Self::Split(split) => Ok(SplitBy {
                tree: split.matcher.tree()?,
                joins: BOTH.map(|left| BOTH.map(|right| split.joins(left, right))),
                drops: BOTH.map(|matched| split.removes(matched)),
            }),
            Self::Every(length) => Ok(SplitBy::matches_of(Tree::of_length(*length))),
            Self::Scripts => Err("a UnicodeScripts step"),
        }
    }

    /// What this stage can do to the neighbours `a` and `b`, in any text. `None` if a cut between
    /// them may change the pieces elsewhere.
    pub(super) fn outcomes(&self, a: char, b: char) -> Option<Outcomes> {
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
                        // Two unmatched neighbours are in the same stretch between matches.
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

/// Calls `emit` with the range from each of `starts` to the next, and from the last to `len`.
fn from_each(starts: impl Iterator<Item = usize>, len: usize, mut emit: impl FnMut(Range<usize>)) {
    starts.chain([len]).reduce(|start, end| {
        emit(start..end);
        end
    });
}

impl PatternSplit {
    /// Whether two stretches in a row make one piece, given which of them are matches.
    #[inline]
    fn joins(&self, left: bool, right: bool) -> bool {
        let left = left != self.invert;
        let right = right != self.invert;
        match self.behavior {
            Behavior::Removed | Behavior::Isolated => false,
            Behavior::MergedWithPrevious => right && !left,
            Behavior::MergedWithNext => left && !right,
            Behavior::Contiguous => left == right,
        }
    }

    /// Whether a stretch is dropped, given whether it is a match.
    #[inline]
    fn removes(&self, matched: bool) -> bool {
        self.behavior == Behavior::Removed && matched != self.invert
    }

    fn apply(&self, text: &str, mut emit: impl FnMut(Range<usize>)) -> Result<()> {
        let mut piece = 0..0;
        let mut last_matched = false;
        let mut take = |range: Range<usize>, matched| {
            if !self.joins(last_matched, matched) {
                emit(piece.clone());
                piece.start = if self.removes(matched) { range.end } else { range.start };
            }
            piece.end = range.end;
            last_matched = matched;
        };
        let mut done = 0;
        self.matcher.each(text, |found| {
            if done < found.start {
                take(done..found.start, false);
            }
            done = found.end;
            take(found, true);
            Ok(())
        })?;
        if done < text.len() {
            take(done..text.len(), false);
        }
        emit(piece);
        Ok(())
    }
}
