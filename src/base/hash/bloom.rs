//! A blocked Bloom filter: each key sets two bits of one 64-bit word, so a lookup is one load.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::base::bit_set::boxed_words;

/// 2^64 divided by the golden ratio, the usual multiplier of Fibonacci hashing.
const MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;
const KEYS_PER_WORD: usize = 8;

/// A set of `u64` keys that may answer "present" for an absent key, but never the reverse.
/// `Words` may be owned or part of a mapped file. With no words, the filter contains nothing.
#[derive(Clone, Debug, Default)]
pub struct BloomFilter<Words = Vec<u64>, Hash = Folded> {
    words: Words,
    hash: PhantomData<Hash>,
}

/// A filter of `WORDS` words, a power of two. A lookup is one multiplication and no bounds check.
pub type FixedBloomFilter<const WORDS: usize> = BloomFilter<Box<[u64; WORDS]>, TopBits>;

/// How a key chooses its bits.
pub trait BloomHash {
    /// The index of the key's word among `words`, and a mask of its two bits there.
    fn place(key: u64, words: usize) -> (usize, u64);
}

/// For a filter of any size. Saved dictionaries depend on this hash, so it must never change.
#[derive(Clone, Debug, Default)]
pub struct Folded;

impl BloomHash for Folded {
    #[inline(always)]
    fn place(key: u64, words: usize) -> (usize, u64) {
        let product = key as u128 * MULTIPLIER as u128;
        let hash = product as u64 ^ (product >> 64) as u64;
        let word = ((hash >> 32) * words as u64) >> 32;
        (word as usize, two_bits(hash, hash >> 6))
    }
}

/// A cheaper hash, for a size that is a power of two above 1. It reads only the top of the product,
/// which is where a multiplication mixes well.
#[derive(Clone, Debug)]
pub struct TopBits;

impl BloomHash for TopBits {
    #[inline(always)]
    fn place(key: u64, words: usize) -> (usize, u64) {
        let hash = key.wrapping_mul(MULTIPLIER);
        let shift = 64 - words.ilog2();
        ((hash >> shift) as usize, two_bits(hash >> (shift - 6), hash >> (shift - 12)))
    }
}

#[inline(always)]
fn two_bits(first: u64, second: u64) -> u64 {
    1 << (first % 64) | 1 << (second % 64)
}

/// The key for an ordered pair of numbers.
#[inline(always)]
pub fn pair_key(first: u32, second: u32) -> u64 {
    (first as u64) << 32 | second as u64
}

impl BloomFilter {
    /// An empty filter. Once it has this many keys, about one absent key in twenty seems present.
    pub fn with_capacity(keys: usize) -> Self {
        Self::from_words(vec![0; keys / KEYS_PER_WORD + 1])
    }

    pub fn into_words(self) -> Vec<u64> {
        self.words
    }
}

impl<const WORDS: usize> FixedBloomFilter<WORDS> {
    pub fn empty() -> Self {
        const { assert!(WORDS > 1 && WORDS.is_power_of_two()) };
        Self::from_words(boxed_words(0))
    }
}

impl<Words: Deref<Target: AsRef<[u64]>>, Hash: BloomHash> BloomFilter<Words, Hash> {
    /// The filter whose [`words`](Self::words) these are.
    pub fn from_words(words: Words) -> Self {
        Self { words, hash: PhantomData }
    }

    #[inline(always)]
    pub fn words(&self) -> &[u64] {
        (*self.words).as_ref()
    }

    #[inline(always)]
    pub fn may_contain(&self, key: u64) -> bool {
        let words = self.words();
        let (index, bits) = Hash::place(key, words.len());
        words.get(index).is_some_and(|word| word & bits == bits)
    }

    /// Panics if the filter has no words.
    #[inline(always)]
    pub fn insert(&mut self, key: u64)
    where
        Words: DerefMut<Target: AsMut<[u64]>>,
    {
        let words = (*self.words).as_mut();
        let (index, bits) = Hash::place(key, words.len());
        words[index] |= bits;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: usize = 8192;

    fn random_keys(seed: u64) -> impl Iterator<Item = u64> {
        let mut rng = fastrand::Rng::with_seed(seed);
        (0..KEYS).map(move |_| pair_key(rng.u32(..50_000), rng.u32(..50_000)))
    }

    #[test]
    fn inserted_keys_are_found_and_few_others() {
        let mut sized = BloomFilter::with_capacity(KEYS);
        let mut fixed = FixedBloomFilter::<{ KEYS / KEYS_PER_WORD }>::empty();
        for key in random_keys(1) {
            sized.insert(key);
            fixed.insert(key);
        }
        assert!(random_keys(1).all(|key| sized.may_contain(key) && fixed.may_contain(key)));
        assert!(random_keys(2).filter(|&key| sized.may_contain(key)).count() < KEYS / 14);
        assert!(random_keys(2).filter(|&key| fixed.may_contain(key)).count() < KEYS / 14);
    }

    #[test]
    fn a_filter_without_words_contains_nothing() {
        let filter: BloomFilter = BloomFilter::default();
        assert!(!random_keys(1).any(|key| filter.may_contain(key)));
    }

    /// Users' files hold these bits.
    #[test]
    fn the_saved_hash_is_fixed() {
        let mut filter = BloomFilter::with_capacity(16);
        (1..=6).for_each(|n| filter.insert(pair_key(n, 1000 * n * n)));
        assert_eq!(filter.words(), [0x800_0006_0010_0000, 0x114_0800_0000_0040, 0x4000_0000_0004]);
    }
}
