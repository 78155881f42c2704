//! The ranks of pairs of ids, eight to a cache line. As in [`crate::base::hash::table`], a lookup reads one line
//! that the key alone tells, and has no branch on whether the key is there.

use bytemuck::{Pod, Zeroable};

use crate::base::hash::key::{Hasher, TableKey};
use crate::base::hash::table::Query;
use crate::base::memory::Zeroed;
use crate::base::simd::Vector;

/// For an id, and for a rank plus one.
const BITS: u32 = 21;
/// The most merges, and the most tokens, of a model that lists its merges.
pub const MAX_LISTED: u32 = (1 << BITS) - 1;
/// On a bucket's first entry: some key that belongs here is in a later bucket.
const OVERFLOWED: u64 = 1 << BITS;
const KEY_BITS: u64 = u64::MAX << (BITS + 1);

/// From the top of each entry: two ids, the flag, and the rank plus one.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Bucket([u64; 8]);

pub struct Pairs {
    seed: u64,
    /// The first stays empty, for queries that are not wanted.
    buckets: Zeroed<Bucket>,
}

/// The table's fields, for a loop to keep in registers.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    seed: u64,
    buckets: &'a [Bucket],
}

impl Pairs {
    /// Of two ranks for one pair, the later stands. At this load, one bucket in fifty overflows.
    pub fn new(mut entries: impl ExactSizeIterator<Item = ([u32; 2], u32)>) -> Self {
        let seed = Hasher::default().seeds.0[0] | 1;
        let (mut table, mut group) =
            (Self { seed, buckets: Zeroed::new(entries.len() / 4 + 2) }, Vec::new());
        loop {
            let ask = |([left, right], rank): ([u32; 2], u32)| {
                (table.reader().ask(left, right, true), rank)
            };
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
    pub fn reader(&self) -> Reader<'_> {
        Reader { seed: self.seed, buckets: &self.buckets }
    }
}

impl Reader<'_> {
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

    /// The rank, or `u32::MAX`.
    #[inline(always)]
    pub fn answer<B: Vector>(self, query: &Query) -> u32 {
        let Bucket(entries) = &self.buckets[query.bucket as usize];
        let entry = if entries[0] & OVERFLOWED == 0 {
            B::find(entries, KEY_BITS, query.key.0[0])
        } else {
            let (bucket, slot) = self.place(query);
            self.buckets[bucket].0[slot]
        };
        (entry as u32 & MAX_LISTED).wrapping_sub(1)
    }

    /// Where the key is, or else the first vacancy from its bucket on. Half of the table is vacant.
    #[inline(always)]
    fn place(self, query: &Query) -> (usize, usize) {
        let (key, mut bucket) = (query.key.0[0], query.bucket as usize);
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

    fn after(self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() { 1 } else { bucket + 1 }
    }
}
