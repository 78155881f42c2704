//! A set of small numbers, held as one bit each.

/// A set of indices. [`Storage`] decides what an index past the end means: the default grows, and
/// [`FixedBitSet`] wraps round.
#[derive(Clone, Debug, Default)]
pub struct BitSet<Words = Vec<u64>>(Words);

/// A set of `64 * WORDS` bits, in which indices count modulo that size. So a lookup needs no bounds
/// check, and a hash can serve as an index.
pub type FixedBitSet<const WORDS: usize> = BitSet<Box<[u64; WORDS]>>;

/// The 64-bit words behind a [`BitSet`].
pub trait Storage {
    fn word(&self, index: usize) -> u64;
    fn word_mut(&mut self, index: usize) -> &mut u64;
}

impl Storage for Vec<u64> {
    #[inline(always)]
    fn word(&self, index: usize) -> u64 {
        self.get(index).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn word_mut(&mut self, index: usize) -> &mut u64 {
        if index >= self.len() {
            grow(self, index + 1);
        }
        &mut self[index]
    }
}

#[cold]
#[inline(never)]
fn grow(words: &mut Vec<u64>, len: usize) {
    words.resize(len, 0);
}

impl<const WORDS: usize> Storage for Box<[u64; WORDS]> {
    #[inline(always)]
    fn word(&self, index: usize) -> u64 {
        self[index % WORDS]
    }

    #[inline(always)]
    fn word_mut(&mut self, index: usize) -> &mut u64 {
        &mut self[index % WORDS]
    }
}

impl<Words: Storage> BitSet<Words> {
    #[inline(always)]
    pub fn contains(&self, index: usize) -> bool {
        self.0.word(index / 64) >> (index % 64) & 1 != 0
    }

    #[inline(always)]
    pub fn insert(&mut self, index: usize) {
        *self.0.word_mut(index / 64) |= 1 << (index % 64);
    }

    #[inline(always)]
    pub fn remove(&mut self, index: usize) {
        *self.0.word_mut(index / 64) &= !(1 << (index % 64));
    }

    /// The 64 bits from `start` on: bit `i` says whether the set contains `start + i`.
    #[inline(always)]
    pub fn bits_from(&self, start: usize) -> u64 {
        let low = self.0.word(start / 64) as u128;
        let high = self.0.word(start / 64 + 1) as u128;
        ((low | high << 64) >> (start % 64)) as u64
    }
}

impl BitSet {
    /// Empties the set, and gives it just enough words for the indices up to `last`, inclusive.
    #[inline(always)]
    pub fn reset(&mut self, last: usize) {
        self.0.clear();
        // A store of fixed size covers a small set, so `resize` need not call `memset` for it.
        self.0.extend([0; 8]);
        self.0.resize(last / 64 + 1, 0);
    }

    /// Bit `i` of word `w` stands for the index `64 * w + i`.
    #[inline(always)]
    pub fn words(&self) -> &[u64] {
        &self.0
    }

    #[inline(always)]
    pub fn words_mut(&mut self) -> &mut [u64] {
        &mut self.0
    }
}

impl<const WORDS: usize> FixedBitSet<WORDS> {
    /// A set that contains every index or none.
    pub fn filled(value: bool) -> Self {
        Self(boxed_words(if value { !0 } else { 0 }))
    }

    pub fn empty() -> Self {
        Self::filled(false)
    }
}

impl<Words: Storage> Extend<usize> for BitSet<Words> {
    fn extend<I: IntoIterator<Item = usize>>(&mut self, indices: I) {
        indices.into_iter().for_each(|index| self.insert(index));
    }
}

impl FromIterator<usize> for BitSet {
    fn from_iter<I: IntoIterator<Item = usize>>(indices: I) -> Self {
        let mut set = Self::default();
        set.extend(indices);
        set
    }
}

/// `Box::new([word; WORDS])`, without building the array on the stack first.
pub(super) fn boxed_words<const WORDS: usize>(word: u64) -> Box<[u64; WORDS]> {
    vec![word; WORDS].try_into().expect("the right length")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Makes random changes to `set` and to a `BTreeSet` of indices modulo `period`.
    fn compare_with_model(mut set: BitSet<impl Storage>, period: usize) {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut model = BTreeSet::new();
        for _ in 0..2000 {
            let index = rng.usize(..700);
            if rng.bool() {
                set.insert(index);
                model.insert(index % period);
            } else {
                set.remove(index);
                model.remove(&(index % period));
            }
            let start = rng.usize(..900);
            for i in 0..64 {
                let expected = model.contains(&((start + i) % period));
                assert_eq!(set.contains(start + i), expected);
                assert_eq!(set.bits_from(start) >> i & 1 != 0, expected);
            }
        }
    }

    #[test]
    fn the_default_set_grows() {
        compare_with_model(BitSet::<Vec<u64>>::default(), usize::MAX);
    }

    #[test]
    fn a_fixed_set_wraps_round() {
        compare_with_model(FixedBitSet::<4>::empty(), 256);
    }

    #[test]
    fn a_reset_set_is_empty_and_sized_for_its_last_index() {
        let mut set: BitSet = (0..1000).collect();
        set.reset(64);
        assert_eq!(set.words(), [0, 0]);
        set.words_mut()[1] = 1;
        assert!(set.contains(64));
    }

    #[test]
    fn a_filled_set_contains_everything() {
        let set = FixedBitSet::<2>::filled(true);
        assert!((0..300).all(|index| set.contains(index)));
    }
}
