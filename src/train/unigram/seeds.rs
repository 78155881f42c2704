//! Unigram's seed vocabulary: the substrings that recur, found by sorting the words' suffixes.
//!
//! The sort also tells which seeds start at each place, so EM never has to look a piece up.

use std::cmp::Reverse;

use crate::Result;
use crate::base::parallel::{self, Control};
use crate::train::cells::{BOUNDARY, Cells};

pub const NO_PIECE: u32 = u32::MAX;

/// A piece that may end up in the vocabulary: the `len` cells from `place`.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub place: u32,
    pub len: u32,
    /// The longest piece that is a proper prefix of this one.
    pub shorter: u32,
    /// Its log probability.
    pub score: f32,
}

impl Candidate {
    pub fn chars(self, cells: &Cells) -> impl Iterator<Item = char> {
        (self.place..self.place + self.len).filter_map(|place| char::from_u32(cells.symbol(place)))
    }
}

/// The candidates that training starts from.
pub struct Seeds {
    /// In the order of their text.
    pub pieces: Vec<Candidate>,
    /// Each one's count times its length.
    pub coverage: Vec<u64>,
    /// The longest piece that starts at each place. `shorter` leads from it to all the others.
    pub longest: Vec<u32>,
}

/// A substring, as the range of the sorted suffixes that start with it.
#[derive(Clone, Copy)]
struct SuffixRange {
    /// The index of the first such suffix.
    first: u32,
    /// How many there are.
    suffixes: u32,
    /// The substring's length, in characters.
    len: u32,
    /// Its count times its length.
    coverage: u64,
}

/// A place in the low half, and the symbol that it is being sorted by in the high.
type Suffix = u64;

/// The words, and the limits on a seed of several characters.
pub struct SeedSearch<'a> {
    pub cells: &'a Cells,
    pub min_count: u64,
    pub max_len: u32,
}

impl SeedSearch<'_> {
    /// Every character, and the `limit` substrings that cover the most text, less those that are
    /// not `allowed`. A substring that is always followed by the same character is skipped, since
    /// the longer one covers more.
    pub fn seeds(
        &self,
        limit: usize,
        allowed: impl Fn(Candidate) -> bool,
        control: Control,
    ) -> Result<Seeds> {
        let places = (0..self.cells.end()).filter(|&place| self.cells.symbol(place) != BOUNDARY);
        let mut suffixes: Vec<Suffix> = places.map(u64::from).collect();
        self.sort(&mut suffixes, 0);
        let mut ranges = Vec::new();
        parallel::ordered(
            control,
            groups(&mut suffixes, 0).map(Ok),
            || (),
            |(), (group, first), found: &mut Vec<SuffixRange>| {
                found.clear();
                self.descend(group, first, 1, found);
                Ok(())
            },
            |found| {
                ranges.append(found);
                Ok(())
            },
        )?;

        let text_order = |range: &SuffixRange| (range.first, range.len);
        let keep = limit + ranges.iter().filter(|range| range.len == 1).count();
        if ranges.len() > keep {
            ranges.select_nth_unstable_by_key(keep, |range| {
                (range.len > 1, Reverse(range.coverage), text_order(range))
            });
            ranges.truncate(keep);
            ranges.sort_unstable_by_key(text_order);
        }
        let mut pieces = Vec::new();
        let mut coverage = Vec::new();
        let mut longest = vec![NO_PIECE; self.cells.end() as usize];
        for range in ranges {
            let starts = &suffixes[range.first as usize..][..range.suffixes as usize];
            let place = starts[0] as u32;
            let piece =
                Candidate { place, len: range.len, shorter: longest[place as usize], score: 0.0 };
            if allowed(piece) {
                starts
                    .iter()
                    .for_each(|&start| longest[start as u32 as usize] = pieces.len() as u32);
                pieces.push(piece);
                coverage.push(range.coverage);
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

    /// Appends to `found` a substring of `len` symbols and those that extend it. `group` is all the
    /// suffixes that start with it, and `first` is the index of the first.
    fn descend(&self, group: &mut [Suffix], first: u32, len: u32, found: &mut Vec<SuffixRange>) {
        let count: u64 = group.iter().map(|&suffix| self.cells.weight(suffix as u32)).sum();
        if len > 1 && count < self.min_count {
            return;
        }
        let coverage = count.saturating_mul(len.into());
        let range = SuffixRange { first, suffixes: group.len() as u32, len, coverage };
        if len == self.max_len {
            return found.push(range);
        }
        self.sort(group, len);
        let lowest = group[0] >> 32;
        let highest = group[group.len() - 1] >> 32;
        if len == 1 || lowest != highest || lowest == BOUNDARY as u64 {
            found.push(range);
        }
        for (group, first) in groups(group, first) {
            self.descend(group, first, len + 1, found);
        }
    }
}

/// The groups of sorted suffixes that go on with the same character, each with the index at which
/// it starts, counted from `first`.
fn groups(suffixes: &mut [Suffix], mut first: u32) -> impl Iterator<Item = (&mut [Suffix], u32)> {
    let ranges = suffixes.chunk_by_mut(|one, next| one >> 32 == next >> 32);
    ranges.filter(|range| range[0] >> 32 != BOUNDARY as u64).map(move |range| {
        let len = range.len() as u32;
        first += len;
        (range, first - len)
    })
}
