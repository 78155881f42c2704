//! Unigram's seed vocabulary: the substrings that recur, found by sorting the words' suffixes.
//!
//! The sort also tells which seeds start at each place, so EM never has to look a piece up.

use std::cmp::Reverse;

use super::cells::{BOUNDARY, Cells};
use crate::Result;
use crate::base::parallel::{self, Control};

pub const NO_PIECE: u32 = u32::MAX;

/// A substring of the cells.
#[derive(Clone, Copy)]
pub struct Piece {
    pub place: u32,
    pub len: u32,
    /// The longest piece that is a proper prefix of this one.
    pub shorter: u32,
    pub score: f32,
}

impl Piece {
    pub fn chars(self, cells: &Cells) -> impl Iterator<Item = char> {
        (self.place..self.place + self.len).filter_map(|place| char::from_u32(cells.symbol(place)))
    }
}

pub struct Seeds {
    /// In the order of their text.
    pub pieces: Vec<Piece>,
    /// Each one's count times its length.
    pub coverage: Vec<u64>,
    /// The longest piece that starts at each place. `shorter` leads from it to all the others.
    pub longest: Vec<u32>,
}

/// A substring, as the sorted suffixes that start with it.
#[derive(Clone, Copy)]
struct Run {
    first: u32,
    suffixes: u32,
    len: u32,
    coverage: u64,
}

/// A place in the low half, and the symbol that it is being sorted by in the high.
type Suffix = u64;

pub struct Search<'a> {
    pub cells: &'a Cells,
    pub min_count: u64,
    pub max_len: u32,
}

impl Search<'_> {
    /// Every character, and the `limit` substrings that cover the most text, less those that are not
    /// `allowed`. One that is always followed by the same character is left to its extension.
    pub fn seeds(
        &self,
        limit: usize,
        allowed: impl Fn(Piece) -> bool,
        control: Control,
    ) -> Result<Seeds> {
        let places = (0..self.cells.end()).filter(|&place| self.cells.symbol(place) != BOUNDARY);
        let mut suffixes: Vec<Suffix> = places.map(u64::from).collect();
        self.sort(&mut suffixes, 0);
        let mut runs = Vec::new();
        parallel::ordered(
            control,
            groups(&mut suffixes, 0).map(Ok),
            || (),
            |(), (group, first), found: &mut Vec<Run>| {
                found.clear();
                self.descend(group, first, 1, found);
                Ok(())
            },
            |found| {
                runs.append(found);
                Ok(())
            },
        )?;

        let text_order = |run: &Run| (run.first, run.len);
        let keep = limit + runs.iter().filter(|run| run.len == 1).count();
        if runs.len() > keep {
            runs.select_nth_unstable_by_key(keep, |run| {
                (run.len > 1, Reverse(run.coverage), text_order(run))
            });
            runs.truncate(keep);
            runs.sort_unstable_by_key(text_order);
        }
        let (mut pieces, mut coverage) = (Vec::new(), Vec::new());
        let mut longest = vec![NO_PIECE; self.cells.end() as usize];
        for run in runs {
            let starts = &suffixes[run.first as usize..][..run.suffixes as usize];
            let place = starts[0] as u32;
            let piece = Piece { place, len: run.len, shorter: longest[place as usize], score: 0.0 };
            if allowed(piece) {
                starts
                    .iter()
                    .for_each(|&start| longest[start as u32 as usize] = pieces.len() as u32);
                pieces.push(piece);
                coverage.push(run.coverage);
            }
        }
        Ok(Seeds { pieces, coverage, longest })
    }

    /// Sorts by the symbol `offset` cells on.
    fn sort(&self, suffixes: &mut [Suffix], offset: u32) {
        for suffix in suffixes.iter_mut() {
            let place = *suffix as u32;
            *suffix = (self.cells.symbol(place + offset) as u64) << 32 | place as u64;
        }
        suffixes.sort_unstable_by_key(|suffix| suffix >> 32);
    }

    /// `group` is all the suffixes that share their first `len` symbols.
    fn descend(&self, group: &mut [Suffix], first: u32, len: u32, found: &mut Vec<Run>) {
        let count: u64 = group.iter().map(|&suffix| self.cells.weight(suffix as u32)).sum();
        if len > 1 && count < self.min_count {
            return;
        }
        let coverage = count.saturating_mul(len.into());
        let run = Run { first, suffixes: group.len() as u32, len, coverage };
        if len == self.max_len {
            return found.push(run);
        }
        self.sort(group, len);
        let (lowest, highest) = (group[0] >> 32, group[group.len() - 1] >> 32);
        if len == 1 || lowest != highest || lowest == BOUNDARY as u64 {
            found.push(run);
        }
        for (group, first) in groups(group, first) {
            self.descend(group, first, len + 1, found);
        }
    }
}

/// The runs of sorted suffixes that go on with the same character, each with its index from `first`.
fn groups(suffixes: &mut [Suffix], mut first: u32) -> impl Iterator<Item = (&mut [Suffix], u32)> {
    let runs = suffixes.chunk_by_mut(|one, next| one >> 32 == next >> 32);
    runs.filter(|run| run[0] >> 32 != BOUNDARY as u64).map(move |run| {
        let len = run.len() as u32;
        first += len;
        (run, first - len)
    })
}
