//! A hash table from a pair of ids to the rank of their merge.
//!
//! A bucket is one cache line of eight entries. As in [`crate::base::hash::table`], the key alone
//! tells which line to prefetch, and reading it has no branch on whether the key is there.

use bytemuck::{Pod, Zeroable};

use crate::base::hash::key::{Hasher, TableKey};
use crate::base::hash::table::Query;
use crate::base::memory::Zeroed;
use crate::base::simd::Vector;

/// The width of an id, and of a rank plus one.
const BITS: u32 = 21;
/// The most merges, and the most tokens, of a model that lists its merges.
pub const MAX_LISTED: u32 = (1 << BITS) - 1;
/// Set in a bucket's first entry if some key that belongs here is in a later bucket.
const OVERFLOWED: u64 = 1 << BITS;
/// The bits of an entry that hold the two ids.
const KEY_BITS: u64 = u64::MAX << (BITS + 1);

/// From its highest bit down, an entry holds the left id, the right id, the [`OVERFLOWED`] flag,
/// and the rank plus one. A vacant entry is 0.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct PairBucket([u64; 8]);

pub struct PairTable {
    seed: u64,
    /// The first stays empty, for queries that are not wanted.
    buckets: Zeroed<PairBucket>,
}

/// The table's fields, for a loop to keep in registers.
#[derive(Clone, Copy)]
pub struct PairReader<'a> {
    seed: u64,
    buckets: &'a [PairBucket],
}

impl PairTable {
    /// If a pair comes twice, its later rank counts. Buckets are half full on average, so about one
    /// in fifty overflows.
    pub fn new(mut entries: impl ExactSizeIterator<Item = ([u32; 2], u32)>) -> Self {
        let seed = Hasher::default().seeds.0[0] | 1;
        let mut table = Self { seed, buckets: Zeroed::new(entries.len() / 4 + 2) };
        let mut group = Vec::new();
        loop {
            let ask = |([left, right], rank): ([u32; 2], u32)| {
                (table.reader().ask(left, right, true), rank)
            };
            // A group's buckets are all prefetched before the first is written.
            group.extend(entries.by_ref().take(32).map(ask));
            if group.is_empty() {
                return table;
            }
            for (query, rank) in group.drain(..) {
                let (bucket, slot) = table.reader().place(&query);
                let mut passed = query.bucket as usize;
                while passed != bucket {
                    table.buckets[passed].0[0] |= OVERFLOWED;
                    passed = table.reader().after(passed);
                }
                let entry = &mut table.buckets[bucket].0[slot];
                *entry = query.key.0[0] | *entry & OVERFLOWED | (rank as u64 + 1);
            }
        }
    }

    #[inline(always)]
    pub fn reader(&self) -> PairReader<'_> {
        PairReader { seed: self.seed, buckets: &self.buckets }
    }
}

impl PairReader<'_> {
    /// Starts a lookup, by prefetching its bucket. One that is not `wanted` finds nothing.
    #[inline(always)]
    pub fn ask(self, left: u32, right: u32, wanted: bool) -> Query {
        let pair = (left as u64) << BITS | right as u64;
        Query::new(
            TableKey([pair << (BITS + 1), 0]),
            pair.wrapping_mul(self.seed),
            self.buckets,
            wanted,
        )
    }

    /// Finishes a lookup. Returns the rank, or `u32::MAX` if the pair does not merge.
    #[inline(always)]
    pub fn answer<B: Vector>(self, query: &Query) -> u32 {
        let PairBucket(entries) = &self.buckets[query.bucket as usize];
        let entry = if entries[0] & OVERFLOWED == 0 {
            B::find(entries, KEY_BITS, query.key.0[0])
        } else {
            let (bucket, slot) = self.place(query);
            self.buckets[bucket].0[slot]
        };
        (entry as u32 & MAX_LISTED).wrapping_sub(1)
    }

    /// The bucket and the slot that hold the key, or else the first vacancy from its bucket on.
    /// There always is one, since half of the table is vacant.
    #[inline(always)]
    fn place(self, query: &Query) -> (usize, usize) {
        let key = query.key.0[0];
        let mut bucket = query.bucket as usize;
        loop {
            let ends = self.buckets[bucket]
                .0
                .map(|entry| ((entry == 0) | (entry & KEY_BITS == key)) as u8);
            if let Some(ends) = std::num::NonZero::new(u64::from_le_bytes(ends)) {
                return (bucket, ends.trailing_zeros() as usize / 8);
            }
            bucket = self.after(bucket);
        }
    }

    /// The bucket that `bucket` overflows into.
    fn after(self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() { 1 } else { bucket + 1 }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::base::simd::{Backend, Kernel};

    struct Answer<'a>(PairReader<'a>, Query);

    impl Kernel for Answer<'_> {
        type Output = u32;

        fn run<B: Vector>(self) -> u32 {
            let Self(reader, query) = self;
            reader.answer::<B>(&query)
        }
    }

    #[test]
    fn answers_as_a_map_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        // The smallest and the largest ids, and few enough that some pairs come twice.
        let ids: Vec<u32> = (0..100).chain(MAX_LISTED - 100..MAX_LISTED).collect();
        for len in [0, 1, 7, 100, 20_000] {
            let mut id = || ids[rng.usize(..ids.len())];
            let entries: Vec<_> = (0..len).map(|_| ([id(), id()], id())).collect();
            let expected: HashMap<_, _> = entries.iter().copied().collect();
            let table = PairTable::new(entries.into_iter());
            let reader = table.reader();
            for backend in Backend::available() {
                for pair in ids.iter().flat_map(|&left| ids.iter().map(move |&right| [left, right]))
                {
                    let rank =
                        |wanted| backend.run(Answer(reader, reader.ask(pair[0], pair[1], wanted)));
                    assert_eq!(rank(true), expected.get(&pair).copied().unwrap_or(u32::MAX));
                    assert_eq!(rank(false), u32::MAX);
                }
            }
        }
    }
}
