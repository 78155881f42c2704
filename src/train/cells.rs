//! The distinct words laid end to end, four bytes a symbol, with their counts folded in.

use super::WordCounts;
use crate::Result;
use crate::base::memory;
use crate::base::parallel::Control;
use crate::base::simd;
use crate::vocab::MAX_IDS;

/// The symbol before and after each word, and the mask of a cell's symbol.
pub const BOUNDARY: u32 = MAX_IDS - 1;
/// Set in each cell of a merged token but its first.
const INSIDE: u32 = MAX_IDS;
/// The remaining bits say which of the lowest counts the word has. Nearly every word has one of
/// those, so reading a weight costs no further cache miss.
const RANK_SHIFT: u32 = INSIDE.trailing_zeros() + 1;
const HEAVY: u32 = u32::MAX >> RANK_SHIFT;

/// A token's symbol stands in its first cell and in its last, so both neighbours are one step away.
pub struct Cells {
    cells: Vec<u32>,
    lowest_counts: Vec<u64>,
    /// The start and count of each other word.
    heavy: Vec<(u32, u64)>,
}

impl Cells {
    /// `spell` appends a word's symbols: at most one for each byte, and one more.
    pub fn new(
        words: WordCounts,
        control: Control,
        mut spell: impl FnMut(&[u8], &mut Vec<u32>) -> Result<()>,
    ) -> Result<Self> {
        let mut lowest_counts: Vec<u64> = words.iter().map(|(_, count)| count).collect();
        lowest_counts.sort_unstable();
        lowest_counts.dedup();
        lowest_counts.truncate(HEAVY as usize);
        lowest_counts.shrink_to_fit();
        let (mut cells, mut heavy) = (Vec::new(), Vec::new());
        memory::reserve_large(&mut cells, 1 + words.bytes() + 2 * words.iter().len());
        cells.push(BOUNDARY);
        for (number, (word, count)) in words.iter().enumerate() {
            if number % 1024 == 0 {
                control.check()?;
            }
            let start = cells.len();
            spell(word, &mut cells)?;
            let rank = lowest_counts.partition_point(|&lower| lower < count) as u32;
            if rank == HEAVY {
                heavy.push((start as u32, count));
            }
            cells[start..].iter_mut().for_each(|cell| *cell |= rank << RANK_SHIFT);
            cells.push(BOUNDARY);
        }
        Ok(Self { cells, lowest_counts, heavy })
    }

    /// One past the last place.
    pub fn end(&self) -> u32 {
        self.cells.len() as u32
    }

    #[inline(always)]
    pub fn symbol(&self, place: u32) -> u32 {
        self.cells[place as usize] & BOUNDARY
    }

    #[inline(always)]
    pub fn starts(&self, place: u32, symbol: u32) -> bool {
        self.cells[place as usize] & (INSIDE | BOUNDARY) == symbol
    }

    /// The count of the word in which a token starts at `place`.
    #[inline(always)]
    pub fn weight(&self, place: u32) -> u64 {
        match self.cells[place as usize] >> RANK_SHIFT {
            HEAVY => self.heavy[self.heavy.partition_point(|word| word.0 <= place) - 1].1,
            rank => self.lowest_counts[rank as usize],
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, place: u32) {
        simd::prefetch(&self.cells[place as usize]);
    }

    /// Makes one token of those at `start..middle` and `middle..end`.
    #[inline(always)]
    pub fn join(&mut self, [start, middle, end]: [u32; 3], symbol: u32) {
        self.cells[middle as usize] = INSIDE;
        self.cells[end as usize - 1] = INSIDE | symbol;
        let first = &mut self.cells[start as usize];
        *first = *first & !BOUNDARY | symbol;
    }
}
