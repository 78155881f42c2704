//! The hash table in which a vocabulary finds its tokens.
//!
//! A lookup has two steps, so that the cache misses of many lookups overlap: [`BucketTable::ask`]
//! prefetches the key's bucket, which is one cache line, and [`BucketTable::answer`] reads it
//! without a branch on whether the key is there.
//!
//! An entry is a [`TableKey`] whose unused bytes 12 to 14 hold the value plus one.

use bytemuck::{Pod, Zeroable};

use crate::base::hash::key::{Hasher, TableKey};
use crate::base::memory::Zeroed;
use crate::base::simd;

/// The longest string that a vocabulary's entry holds in full.
pub const INLINE: usize = 12;
/// The bits of an entry's second word that belong to its key: four bytes, and the length.
const KEY_BITS: u64 = 0xF << 56 | u32::MAX as u64;

/// On a bucket's first entry: some key that belongs here is in a later bucket.
const OVERFLOWED: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
struct KeyBucket {
    /// The two words of each of four entries, apart so that vector instructions can take them.
    lows: [u64; 4],
    highs: [u64; 4],
}

/// What a table holds for a key: the second word of its entry, or 0.
#[derive(Clone, Copy)]
pub struct TableValue(u64);

impl TableValue {
    /// The value plus one, or 0 if the key is absent.
    #[inline(always)]
    pub fn successor(self) -> u32 {
        (self.0 >> 32) as u32 & 0xFF_FFFF
    }

    #[inline(always)]
    pub fn value(self) -> Option<u32> {
        self.successor().checked_sub(1)
    }
}

/// Maps keys to values below 2^24 - 1. Its size is fixed, and a full bucket spills into the next.
#[derive(Debug)]
pub struct BucketTable {
    pub hasher: Hasher,
    /// The first stays empty, for queries that are not wanted.
    buckets: Zeroed<KeyBucket>,
}

/// A lookup that has been started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Query {
    pub key: TableKey,
    pub bucket: u32,
    /// Where the key's string starts in the caller's text.
    pub start: u32,
}

impl Query {
    /// Starts to fetch the key's bucket. A query that is not `wanted` gets the empty first bucket,
    /// and so finds nothing, without a branch in the caller.
    #[inline(always)]
    pub fn new<T>(key: TableKey, hash: u64, buckets: &[T], wanted: bool) -> Self {
        let place = ((hash >> 32) * (buckets.len() as u64 - 1)) >> 32;
        let bucket = std::hint::select_unpredictable(wanted, place as u32 + 1, 0);
        simd::prefetch(buckets.as_ptr().wrapping_add(bucket as usize));
        Self { key, bucket, start: 0 }
    }
}

impl BucketTable {
    /// The second word of the entry in `slot` if it has this key, or else 0.
    #[inline(always)]
    fn entry_if_equal(bucket: &KeyBucket, slot: usize, key: TableKey) -> u64 {
        let differs = (bucket.lows[slot] ^ key.0[0]) | (bucket.highs[slot] ^ key.0[1]) & KEY_BITS;
        std::hint::select_unpredictable(differs == 0, bucket.highs[slot], 0)
    }

    /// Room for `count` keys. At this load, one bucket in thirty overflows.
    pub fn new(count: usize) -> Self {
        Self { hasher: Hasher::default(), buckets: Zeroed::new(count * 4 / 7 + 2) }
    }

    /// Starts a lookup.
    #[inline(always)]
    pub fn ask(&self, key: TableKey, wanted: bool) -> Query {
        Query::new(key, self.hasher.seeds.hash(key), &self.buckets, wanted)
    }

    /// Finishes a lookup. `None` means that it needs a [`BucketTable::search`], which is rare: the
    /// bucket has overflowed, or the key is a hash.
    #[inline(always)]
    pub fn answer(&self, query: Query) -> Option<TableValue> {
        let entries = &self.buckets[query.bucket as usize];
        let is_plain = entries.highs[0] & OVERFLOWED == 0 && !query.key.is_hash();
        is_plain.then(|| {
            TableValue(
                (0..4)
                    .fold(0, |found, slot| found | Self::entry_if_equal(entries, slot, query.key)),
            )
        })
    }

    /// Finishes any lookup. A key that is a hash matches only if `is_same` confirms the entry's
    /// value.
    #[inline(always)]
    pub fn search(&self, query: Query, is_same: impl Fn(u32) -> bool) -> TableValue {
        let place = self.place(query, is_same);
        TableValue(place.map_or(0, |(bucket, slot)| self.buckets[bucket].highs[slot]))
    }

    /// The bucket and slot that hold the key.
    #[inline(always)]
    fn place(&self, query: Query, is_same: impl Fn(u32) -> bool) -> Option<(usize, usize)> {
        let key = query.key;
        let mut bucket = query.bucket as usize;
        loop {
            let entries = &self.buckets[bucket];
            let matches = |&slot: &usize| {
                TableValue(Self::entry_if_equal(entries, slot, key))
                    .value()
                    .is_some_and(|value| !key.is_hash() || is_same(value))
            };
            if let Some(slot) = (0..4).find(matches) {
                return Some((bucket, slot));
            } else if entries.highs[0] & OVERFLOWED == 0 {
                return None;
            }
            bucket = self.next_bucket(bucket);
        }
    }

    fn next_bucket(&self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() { 1 } else { bucket + 1 }
    }

    /// Inserts keys with their values, no more than there is room for. A later value replaces an
    /// earlier one with the same key, and the first such `[earlier, later]` is returned. `is_same`
    /// says whether two values, whose keys are equal hashes, stand for the same string.
    #[inline(always)]
    pub fn fill(
        &mut self,
        mut entries: impl Iterator<Item = (TableKey, u32)>,
        is_same: impl Fn(u32, u32) -> bool,
    ) -> Option<[u32; 2]> {
        /// How many buckets are fetched at a time.
        const GROUP: usize = 32;
        let mut group = Vec::new();
        let mut replaced = None;
        loop {
            let next = entries.by_ref().take(GROUP);
            group.extend(next.map(|(key, value)| (self.ask(key, true), value)));
            if group.is_empty() {
                return replaced;
            }
            for (query, value) in group.drain(..) {
                let is_same = |other| is_same(other, value);
                let found = self.answer(query).unwrap_or_else(|| self.search(query, is_same));
                let (bucket, slot) = match found.value() {
                    None => self.first_vacancy(query.bucket as usize),
                    Some(old) => {
                        replaced = replaced.or(Some([old, value]));
                        self.place(query, is_same).expect("it was just found")
                    }
                };
                let KeyBucket { lows, highs } = &mut self.buckets[bucket];
                lows[slot] = query.key.0[0];
                highs[slot] = query.key.0[1] | (value as u64 + 1) << 32 | highs[slot] & OVERFLOWED;
            }
        }
    }

    /// The first free bucket and slot from `bucket` on. Marks the full buckets on the way.
    #[inline(always)]
    fn first_vacancy(&mut self, mut bucket: usize) -> (usize, usize) {
        loop {
            let entries = &mut self.buckets[bucket].highs;
            let used = entries.iter().filter(|&&high| high != 0).count();
            if used < entries.len() {
                return (bucket, used);
            }
            entries[0] |= OVERFLOWED;
            bucket = self.next_bucket(bucket);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn lookups_agree_with_a_hash_map() {
        let mut rng = fastrand::Rng::with_seed(1);
        // Zeros, since keys are padded with them.
        let mut string = || (0..rng.usize(..20)).map(|_| rng.u8(..2)).collect::<Vec<_>>();
        for count in [0, 1, 5, 3000] {
            let strings: Vec<_> = (0..count).map(|_| string()).collect();
            let mut model = HashMap::new();
            let mut first_repeat = None;
            for (string, value) in strings.iter().zip(0..) {
                first_repeat = first_repeat.or(model.insert(string, value).map(|old| [old, value]));
            }

            let mut table = BucketTable::new(count);
            let hasher = table.hasher.clone();
            let key = |string: &Vec<u8>| hasher.key_within(string, 0..string.len(), INLINE);
            let is_same = |a: u32, b: u32| strings[a as usize] == strings[b as usize];
            assert_eq!(table.fill(strings.iter().map(key).zip(0..), is_same), first_repeat);

            for wanted in strings.iter().cloned().chain((0..1000).map(|_| string())) {
                let expected = model.get(&wanted).copied();
                let is_same = |value: u32| strings[value as usize] == wanted;
                let query = table.ask(key(&wanted), true);
                assert_eq!(table.search(query, is_same).value(), expected);
                assert!(table.answer(query).is_none_or(|found| found.value() == expected));
                assert_eq!(table.search(table.ask(key(&wanted), false), is_same).value(), None);
            }
        }
    }
}
