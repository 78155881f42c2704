//! A Bloom filter of pairs of numbers, read with one load.

use std::ops::Deref;

/// It holds every key put in, and a few others. With no words, it holds nothing.
#[derive(Clone, Debug, Default)]
pub struct Filter<Words = Vec<u64>>(pub Words);

impl Filter {
    /// At this many keys, about one absent key in twenty is held.
    pub fn new(keys: usize) -> Self {
        Self(vec![0; keys / 8 + 1])
    }

    #[inline(always)]
    pub fn pair(a: u32, b: u32) -> u64 {
        (a as u64) << 32 | b as u64
    }

    /// A key's word and its two bits there. Saved dictionaries depend on this hash.
    #[inline(always)]
    fn place(key: u64, words: usize) -> (usize, u64) {
        let product = key as u128 * 0x9E37_79B9_7F4A_7C15;
        let hash = product as u64 ^ (product >> 64) as u64;
        let word = ((hash >> 32) * words as u64) >> 32;
        (word as usize, 1 << (hash & 63) | 1 << (hash >> 6 & 63))
    }

    #[inline(always)]
    pub fn insert(&mut self, key: u64) {
        let (word, bits) = Self::place(key, self.0.len());
        self.0[word] |= bits;
    }
}

impl<Words: Deref<Target = [u64]>> Filter<Words> {
    #[inline(always)]
    pub fn holds(&self, key: u64) -> bool {
        let words = &*self.0;
        let (word, bits) = Filter::place(key, words.len());
        words.get(word).is_some_and(|word| word & bits == bits)
    }
}
