//! Spans that a worker has met, with their ids.
//!
//! Two entries share a cache line, and a key has only that line: text chosen to collide evicts
//! itself, and costs one miss a span. The table grows to [`MAX_SETS`] and the arena to
//! [`MAX_ARENA`], 48 MiB together.

use bytemuck::{Pod, Zeroable};

use super::packed::{Packed, Reference};
use crate::base::hash::key::Hasher;
use crate::base::memory::{Zeroed, check_room, reserve_large};
use crate::base::simd::{self, GROUP, Lane, Vector};

const FIRST_SETS: usize = 1 << 12;
const MAX_SETS: usize = 1 << 19;
/// In ids, each of which also holds four bytes of a long span.
const MAX_ARENA: usize = 1 << 22;
/// A longer span is unlikely to come again.
pub const MAX_SPAN: usize = 255;

/// A span of up to 16 bytes, as [`Vector::cut`] makes it: no byte of UTF-8 has a complement of zero,
/// so the padding tells the length. A longer span is its hash, and then [`HASHED`].
pub type Key = Lane;
/// It has a zero before a byte that is not zero, as no span has.
const HASHED: u64 = 1 << 8;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(32))]
struct Entry {
    key: Key,
    ids: Packed,
}

impl Entry {
    fn is_empty(&self) -> bool {
        self.key == Key::default()
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Set([Entry; 2]);

impl Set {
    /// A newcomer goes second: most spans are never met again.
    #[inline(always)]
    fn admit(&mut self, entry: Entry) {
        self.0[!self.0[0].is_empty() as usize] = entry;
    }
}

pub struct Cache {
    hasher: Hasher,
    /// What a hash of 32 bits is shifted by, to give a set.
    shift: u32,
    /// A power of two of them.
    sets: Zeroed<Set>,
    /// Only `insert` changes it.
    pub arena: Vec<u32>,
    inserted: usize,
}

impl Default for Cache {
    fn default() -> Self {
        let mut cache = Self {
            hasher: Hasher::default(),
            shift: 32 - FIRST_SETS.ilog2(),
            sets: Zeroed::new(FIRST_SETS),
            arena: Vec::new(),
            inserted: 0,
        };
        cache.seal();
        cache
    }
}

impl Cache {
    /// A span that is too long is first fetched under a key of zeros, as an empty entry has. This
    /// keeps one from the front of that set.
    fn seal(&mut self) {
        let set = self.set(Key::default());
        self.sets[set as usize].admit(Entry { key: [0, HASHED], ..Entry::default() });
    }

    /// The key of a span that is too long to be held.
    #[inline(always)]
    pub fn hashed(&self, span: &[u8]) -> Key {
        [self.hasher.hash_bytes(span), HASHED]
    }

    #[inline(always)]
    pub fn set(&self, key: Key) -> u32 {
        simd::hash(key, self.hasher.seeds.0, self.shift)
    }

    #[inline(always)]
    pub fn sets<B: Vector>(&self, keys: &[Key; GROUP], out: &mut [u32; GROUP]) {
        B::hash(keys, self.hasher.seeds.0, self.shift, out);
    }

    #[inline(always)]
    pub fn prefetch(&self, set: u32) {
        simd::prefetch(self.sets.as_ptr().wrapping_add(set as usize));
    }

    /// Copies the ids of each set's first entry, and returns a bit for each that is not its key's.
    /// It is all that most spans need, and has no branch.
    #[inline(always)]
    pub fn fetch<B: Vector>(
        &self,
        sets: &[u32; GROUP],
        keys: &[Key; GROUP],
        out: &mut [Packed; GROUP],
    ) -> u16 {
        B::fetch(bytemuck::cast_slice(&self.sets), sets, keys, bytemuck::cast_mut(out))
    }

    /// The ids under `key`, whose entry moves to the front of its set.
    #[inline(always)]
    pub fn recall(&mut self, set: u32, key: Key) -> Option<Packed> {
        let Set(entries) = &mut self.sets[set as usize];
        if entries[1].key == key {
            entries.swap(0, 1);
        }
        (entries[0].key == key).then_some(entries[0].ids)
    }

    /// Starts to fetch the place in the arena that `ids` refers to.
    #[inline(always)]
    pub fn prefetch_arena(&self, ids: Packed) {
        if let Some(Reference::InArena(range, _)) = ids.reference() {
            simd::prefetch(self.arena.as_ptr().wrapping_add(range.start));
        }
    }

    /// Whether `ids`, found under a hash, are those of the span `bytes`.
    #[inline(always)]
    pub fn confirms(&self, ids: Packed, bytes: &[u8]) -> bool {
        matches!(ids.reference(), Some(Reference::InArena(range, len))
            if &bytemuck::cast_slice::<_, u8>(&self.arena[range.end..])[..len] == bytes)
    }

    /// `long` is the span if its key is a hash, and else empty. `packed` holds `ids`, or refers to them.
    #[inline(always)]
    pub fn insert(&mut self, key: Key, long: &[u8], ids: &[u32], mut packed: Packed) {
        if long.len() > MAX_SPAN {
            return;
        } else if !long.is_empty() || packed.reference().is_some() {
            packed = self.spill(ids, long);
        }
        let set = self.set(key);
        self.sets[set as usize].admit(Entry { key, ids: packed });
        self.inserted += 1;
    }

    fn spill(&mut self, ids: &[u32], bytes: &[u8]) -> Packed {
        let words = ids.len() + bytes.len().div_ceil(4);
        if self.arena.len() + words > self.arena.capacity() {
            self.make_room(words);
        }
        let at = self.arena.len();
        self.arena.extend_from_slice(ids);
        self.arena.resize(at + words, 0);
        bytemuck::cast_slice_mut(&mut self.arena[at + ids.len()..])[..bytes.len()]
            .copy_from_slice(bytes);
        Reference::InArena(at..at + ids.len(), bytes.len()).into()
    }

    #[cold]
    fn make_room(&mut self, words: usize) {
        if self.arena.capacity() < MAX_ARENA {
            // From small straight to the most, since pages that are not used cost nothing.
            let size = if self.arena.capacity() == 0 { 1 << 14 } else { MAX_ARENA };
            let more = (size - self.arena.len()).max(words);
            reserve_large(&mut self.arena, more);
            if self.arena.len() + words <= self.arena.capacity() {
                return;
            }
        }
        self.arena.clear();
        let entries = self.sets.iter_mut().flat_map(|set| &mut set.0);
        entries
            .filter(|entry| entry.ids.reference().is_some())
            .for_each(|entry| *entry = Entry::default());
        self.seal();
    }

    /// Grows the table if it is getting full. That changes which set a key has.
    #[inline(always)]
    pub fn maintain(&mut self) {
        if self.inserted > 2 * self.sets.len() && self.sets.len() < MAX_SETS {
            self.grow();
        }
    }

    #[cold]
    fn grow(&mut self) {
        // Each step zeroes a table and moves every entry, so there are few: to 4, 16 and 32 MiB.
        let size = (self.sets.len() * if self.sets.len() < 1 << 16 { 16 } else { 4 }).min(MAX_SETS);
        if check_room(size * size_of::<Set>()).is_err() {
            // A small table is only slower. The next try comes when it has filled again.
            self.inserted = 0;
            return;
        }
        let old = std::mem::replace(&mut self.sets, Zeroed::new(size));
        self.shift = 32 - size.ilog2();
        // A set's number is the top of its hash, so the new table is written in order.
        for entry in old.iter().flat_map(|set| &set.0).filter(|entry| !entry.is_empty()) {
            let set = self.set(entry.key);
            self.sets[set as usize].admit(*entry);
        }
        self.seal();
    }
}
