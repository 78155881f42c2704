//! A fixed hash table whose lookups can overlap: one cache line each, known from the key alone,
//! and no branch on whether the key is there. It is how a vocabulary finds a token.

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
struct Bucket {
    /// The two words of each of four entries, apart so that vector instructions can take them.
    lows: [u64; 4],
    highs: [u64; 4],
}

/// What a table holds for a key: the second word of its entry, or 0.
#[derive(Clone, Copy)]
pub struct TableValue(u64);

impl TableValue {
    /// The value plus one, or 0. It stands in the three bytes after the longest key.
    #[inline(always)]
    pub fn successor(self) -> u32 {
        (self.0 >> 32) as u32 & 0xFF_FFFF
    }

    #[inline(always)]
    pub fn value(self) -> Option<u32> {
        self.successor().checked_sub(1)
    }
}

#[derive(Debug)]
pub struct BucketTable {
    pub hasher: Hasher,
    /// The first stays empty, for queries that are not wanted.
    buckets: Zeroed<Bucket>,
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
    /// Starts to fetch the key's bucket, which is the first only if the query is not `wanted`.
    #[inline(always)]
    pub fn new<T>(key: TableKey, hash: u64, buckets: &[T], wanted: bool) -> Self {
        let place = ((hash >> 32) * (buckets.len() as u64 - 1)) >> 32;
        let bucket = std::hint::select_unpredictable(wanted, place as u32 + 1, 0);
        simd::prefetch(buckets.as_ptr().wrapping_add(bucket as usize));
        Self { key, bucket, start: 0 }
    }
}

impl BucketTable {
    #[inline(always)]
    fn held(bucket: &Bucket, slot: usize, key: TableKey) -> u64 {
        let differs = (bucket.lows[slot] ^ key.0[0]) | (bucket.highs[slot] ^ key.0[1]) & KEY_BITS;
        std::hint::select_unpredictable(differs == 0, bucket.highs[slot], 0)
    }

    /// Room for `count` keys. At this load, one bucket in thirty overflows.
    pub fn new(count: usize) -> Self {
        Self { hasher: Hasher::default(), buckets: Zeroed::new(count * 4 / 7 + 2) }
    }

    #[inline(always)]
    pub fn ask(&self, key: TableKey, wanted: bool) -> Query {
        Query::new(key, self.hasher.seeds.hash(key), &self.buckets, wanted)
    }

    /// `None` in the rare case that it takes a [`BucketTable::search`].
    #[inline(always)]
    pub fn answer(&self, query: Query) -> Option<TableValue> {
        let entries = &self.buckets[query.bucket as usize];
        let is_plain = entries.highs[0] & OVERFLOWED == 0 && !query.key.is_hash();
        is_plain.then(|| {
            TableValue((0..4).fold(0, |found, slot| found | Self::held(entries, slot, query.key)))
        })
    }

    /// A key that is a hash counts only if `is_same` says so of a value.
    #[inline(always)]
    pub fn search(&self, query: Query, is_same: impl Fn(u32) -> bool) -> TableValue {
        TableValue(
            self.place(query, is_same).map_or(0, |(bucket, slot)| self.buckets[bucket].highs[slot]),
        )
    }

    #[inline(always)]
    fn place(&self, query: Query, is_same: impl Fn(u32) -> bool) -> Option<(usize, usize)> {
        let (key, mut bucket) = (query.key, query.bucket as usize);
        loop {
            let entries = &self.buckets[bucket];
            let matches = |&slot: &usize| {
                TableValue(Self::held(entries, slot, key))
                    .value()
                    .is_some_and(|value| !key.is_hash() || is_same(value))
            };
            if let Some(slot) = (0..4).find(matches) {
                return Some((bucket, slot));
            } else if entries.highs[0] & OVERFLOWED == 0 {
                return None;
            }
            bucket = self.after(bucket);
        }
    }

    fn after(&self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() { 1 } else { bucket + 1 }
    }

    /// Inserts keys with their values, no more than there is room for. A later value replaces an
    /// earlier one with the same key; the first such pair of values is returned.
    #[inline(always)]
    pub fn fill(
        &mut self,
        mut entries: impl Iterator<Item = (TableKey, u32)>,
        is_same: impl Fn(u32, u32) -> bool,
    ) -> Option<[u32; 2]> {
        let (mut group, mut replaced) = (Vec::new(), None);
        loop {
            group
                .extend(entries.by_ref().take(32).map(|(key, value)| (self.ask(key, true), value)));
            if group.is_empty() {
                return replaced;
            }
            for (query, value) in group.drain(..) {
                let is_same = |other| is_same(other, value);
                let (bucket, slot) =
                    match self.answer(query).unwrap_or_else(|| self.search(query, is_same)).value()
                    {
                        None => self.vacancy(query.bucket as usize),
                        Some(old) => {
                            replaced = replaced.or(Some([old, value]));
                            self.place(query, is_same).expect("it was just found")
                        }
                    };
                let Bucket { lows, highs } = &mut self.buckets[bucket];
                lows[slot] = query.key.0[0];
                highs[slot] = query.key.0[1] | (value as u64 + 1) << 32 | highs[slot] & OVERFLOWED;
            }
        }
    }

    #[inline(always)]
    fn vacancy(&mut self, mut bucket: usize) -> (usize, usize) {
        loop {
            let entries = &mut self.buckets[bucket].highs;
            let used = entries.iter().filter(|&&high| high != 0).count();
            if used < entries.len() {
                return (bucket, used);
            }
            entries[0] |= OVERFLOWED;
            bucket = self.after(bucket);
        }
    }
}
