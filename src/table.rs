//! A fixed hash table whose lookups can overlap: one cache line each, known from the key alone,
//! and no branch on whether the key is there. Vocabularies and merge rules are such tables.

use bytemuck::{Pod, Zeroable};

use crate::key::{Hasher, Key};
use crate::memory::Zeroed;
use crate::simd;

/// The longest string that a vocabulary's entry holds in full.
pub const INLINE: usize = 12;
pub const MAX_VALUE: u32 = (1 << 24) - 2;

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
pub struct Found(u64);

impl Found {
    /// The value plus one, or 0. It stands in the three bytes after the longest key.
    #[inline(always)]
    pub fn successor(self) -> u32 {
        (self.0 >> 32) as u32 & 0xFF_FFFF
    }

    #[inline(always)]
    pub fn value(self) -> Option<u32> {
        self.successor().checked_sub(1)
    }

    /// Where keys have only eight bytes: the four after them.
    #[inline(always)]
    pub fn extra(self) -> u32 {
        self.0 as u32
    }
}

/// A key is compared in its first `BYTES` bytes and its length.
#[derive(Debug)]
pub struct Table<const BYTES: usize> {
    pub hasher: Hasher,
    buckets: Zeroed<Bucket>,
}

/// A lookup that has been started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Query {
    key: Key,
    bucket: usize,
}

impl<const BYTES: usize> Table<BYTES> {
    const KEY_BITS: u64 = 0xF << 56 | ((1 << (8 * (BYTES - 8))) - 1);

    #[inline(always)]
    fn held(bucket: &Bucket, slot: usize, key: Key) -> u64 {
        let differs =
            (bucket.lows[slot] ^ key.0[0]) | (bucket.highs[slot] ^ key.0[1]) & Self::KEY_BITS;
        std::hint::select_unpredictable(differs == 0, bucket.highs[slot], 0)
    }

    /// Room for `count` keys. At this load, one bucket in thirty overflows.
    pub fn new(count: usize) -> Self {
        Self { hasher: Hasher::default(), buckets: Zeroed::new(count * 4 / 7 + 1) }
    }

    #[inline(always)]
    pub fn ask(&self, key: Key) -> Query {
        let bucket =
            ((self.hasher.seeds.hash(key) as u128 * self.buckets.len() as u128) >> 64) as usize;
        simd::prefetch(self.buckets.as_ptr().wrapping_add(bucket));
        Query { key, bucket }
    }

    /// A key that is a hash counts only if `is_same` says so of a value.
    #[inline(always)]
    pub fn answer(&self, query: Query, is_same: impl Fn(u32) -> bool) -> Found {
        let entries = &self.buckets[query.bucket];
        if entries.highs[0] & OVERFLOWED != 0 || query.key.is_hash() {
            let place = self.search(query, &is_same);
            return Found(place.map_or(0, |(bucket, slot)| self.buckets[bucket].highs[slot]));
        }
        Found((0..4).fold(0, |found, slot| found | Self::held(entries, slot, query.key)))
    }

    #[inline(never)]
    fn search(
        &self,
        Query { key, mut bucket }: Query,
        is_same: &impl Fn(u32) -> bool,
    ) -> Option<(usize, usize)> {
        loop {
            let entries = &self.buckets[bucket];
            let matches = |&slot: &usize| {
                Found(Self::held(entries, slot, key))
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
        if bucket + 1 == self.buckets.len() { 0 } else { bucket + 1 }
    }

    /// Inserts keys with their value and extra, no more than there is room for.
    /// A later value replaces an earlier one
    /// with the same key; the first such pair of values is returned.
    #[inline(always)]
    pub fn fill(
        &mut self,
        mut entries: impl Iterator<Item = (Key, u32, u32)>,
        is_same: impl Fn(u32, u32) -> bool,
    ) -> Option<[u32; 2]> {
        let (mut group, mut replaced) = (Vec::new(), None);
        loop {
            group.extend(
                entries.by_ref().take(32).map(|(key, value, extra)| (self.ask(key), value, extra)),
            );
            if group.is_empty() {
                return replaced;
            }
            for (query, value, extra) in group.drain(..) {
                let is_same = |other| is_same(other, value);
                let (bucket, slot) = match self.answer(query, is_same).value() {
                    None => self.vacancy(query.bucket),
                    Some(old) => {
                        replaced = replaced.or(Some([old, value]));
                        self.search(query, &is_same).expect("it was just found")
                    }
                };
                let Bucket { lows, highs } = &mut self.buckets[bucket];
                lows[slot] = query.key.0[0];
                highs[slot] = query.key.0[1]
                    | extra as u64
                    | (value as u64 + 1) << 32
                    | highs[slot] & OVERFLOWED;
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
