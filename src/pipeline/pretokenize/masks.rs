//! Masks: the splitters' way to look at 64 bytes of text at once.
//!
//! A mask is a `u64` whose bit `i` says something of byte `i` of a block. The examples here and
//! in `fast` write masks under the text, so the lowest bit is on the left, and `<< 1` moves a mask
//! one byte to the right. Nearly every rule compares a class with that of the byte before:
//!
//! ```text
//! text                      to be, or
//! letter                    11.11..11
//! after(letter)             .11.11..1
//! letter & !after(letter)   1..1...1.    the first letter of each word
//! ```
//!
//! What a shift pushes out of one block must enter the next, and a [`Carry`] keeps it meanwhile.

use crate::base::simd::Vector;

/// Zero bytes after a text, so that whole blocks and keys can be read near its end.
pub const PADDING: usize = 128;

/// 64 bytes of a padded text.
pub struct TextBlock<'a, B> {
    pub block: B,
    /// From the block's start, and a little past its end.
    pub bytes: &'a [u8; 72],
    /// The bytes that belong to the text.
    pub valid: u64,
    /// How many bytes of the text there are from the block's start on.
    left: usize,
}

/// A mask of the first `count` bytes of a block.
#[inline(always)]
fn lowest(count: usize) -> u64 {
    1u64.unbounded_shl(count.min(64) as u32).wrapping_sub(1)
}

impl<'a, B: Vector> TextBlock<'a, B> {
    /// The block that starts at byte `64 * index`.
    #[inline(always)]
    pub fn new(padded: &'a [u8], index: usize) -> Self {
        let rest = &padded[index * 64..];
        let bytes: &[u8; 72] = rest.first_chunk().expect("padded");
        Self {
            block: B::load(bytes.first_chunk().expect("64 of 72")),
            bytes,
            valid: lowest(rest.len() - PADDING),
            left: rest.len() - PADDING,
        }
    }

    /// The bytes that another byte of the text follows.
    #[inline(always)]
    pub fn next_is_valid(&self) -> u64 {
        lowest(self.left.saturating_sub(1))
    }

    /// The block that starts `distance` bytes later.
    #[inline(always)]
    pub fn ahead(&self, distance: usize) -> B {
        B::load(self.bytes[distance..].first_chunk().expect("a short distance"))
    }

    /// The bytes of UTF-8 characters other than their first.
    #[inline(always)]
    pub fn continuation(&self) -> u64 {
        self.block.within(0x80, 0xBF)
    }

    #[inline(always)]
    pub fn non_ascii(&self) -> u64 {
        self.block.within(0x80, 0xFF)
    }

    #[inline(always)]
    pub fn ascii_space(&self) -> u64 {
        self.block.equal(b' ') | self.block.within(b'\t', b'\r')
    }

    #[inline(always)]
    pub fn ascii_letter(&self) -> u64 {
        self.block.within(b'A', b'Z') | self.block.within(b'a', b'z')
    }
}

/// What one operation on masks carries from a block to the next. Each operation needs a carry of
/// its own, and must run exactly once for each block.
#[derive(Clone, Copy, Default)]
pub struct Carry(u64);

impl Carry {
    /// The bytes that follow a byte of `mask`.
    #[inline(always)]
    pub fn after(&mut self, mask: u64) -> u64 {
        self.shifted(mask, 1)
    }

    /// The bytes that come `by` bytes after a byte of `mask`.
    #[inline(always)]
    pub fn shifted(&mut self, mask: u64, by: u32) -> u64 {
        mask << by | std::mem::replace(&mut self.0, mask >> (64 - by))
    }

    /// Extends each seed to the end of the run of ones in `runs` that it is in.
    ///
    /// Adding a seed to its run carries through the rest of the run, and so clears those bits:
    ///
    /// ```text
    /// runs           .1111..111.
    /// seeds          ..1........
    /// runs + seeds   .1...1.111.
    /// spread         ..111......    the bits of `runs` that changed
    /// ```
    ///
    /// A second seed in the same run is left set by the addition, so the seeds are put back in.
    #[inline(always)]
    pub fn spread(&mut self, seeds: u64, runs: u64) -> u64 {
        let seeds = (seeds | self.0) & runs;
        let spread = (runs.wrapping_add(seeds) ^ runs) & runs | seeds;
        self.0 = spread >> 63;
        spread
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bit(words: &[u64], at: usize) -> bool {
        words[at / 64] >> (at % 64) & 1 != 0
    }

    #[test]
    fn a_shift_crosses_blocks() {
        let mut rng = fastrand::Rng::with_seed(1);
        for by in 1..=3 {
            let masks: Vec<u64> = (0..50).map(|_| rng.u64(..)).collect();
            let mut carry = Carry::default();
            let shifted: Vec<u64> = masks.iter().map(|&m| carry.shifted(m, by as u32)).collect();
            for at in 0..64 * masks.len() {
                assert_eq!(bit(&shifted, at), at >= by && bit(&masks, at - by));
            }
        }
    }

    #[test]
    fn a_seed_spreads_to_the_end_of_its_run() {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut sparse = || (0..rng.usize(1..8)).fold(u64::MAX, |mask, _| mask & rng.u64(..));
        let seeds: Vec<u64> = (0..500).map(|_| sparse()).collect();
        let runs: Vec<u64> = (0..500).map(|_| !sparse()).collect();
        let mut carry = Carry::default();
        let spread: Vec<u64> = seeds.iter().zip(&runs).map(|(&s, &r)| carry.spread(s, r)).collect();
        let mut reached = false;
        for at in 0..64 * runs.len() {
            reached = bit(&runs, at) && (reached || bit(&seeds, at));
            assert_eq!(bit(&spread, at), reached, "at {at}");
        }
    }
}
