//! Spans that a worker has met, with their ids.
//!
//! Two entries share a cache line, and a key has only that line: text chosen to collide evicts
//! itself, and costs one miss a span. The table grows to [`MAX_SETS`] and the arena to
//! [`MAX_ARENA`], 48 MiB together.

use std::hint::select_unpredictable;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::key::{Hasher, Key, Seeds};
use crate::memory::{Zeroed, reserve_large};
use crate::simd;

const FIRST_SETS: usize = 1 << 8;
const MAX_SETS: usize = 1 << 19;
/// In ids, each of which also holds four bytes of a long span.
const MAX_ARENA: usize = 1 << 22;
/// A longer span is unlikely to come again.
const MAX_SPAN: usize = 255;
/// The most ids that an entry holds itself.
pub const WIDEST: usize = 8;

// A key leaves its top four bits free. The highest three hold the number of ids, less one.
const COUNT_SHIFT: u32 = 61;
/// The fourth says that `ids` holds a place in the arena, the number of ids there, and the span's
/// length. The bytes of a hashed span follow its ids.
const SPILLED: u64 = 1 << 60;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(32))]
struct Entry {
    key: Key,
    ids: [u32; 4],
}

impl Entry {
    #[inline(always)]
    fn bare_key(&self) -> Key {
        Key([self.key.0[0], self.key.0[1] % SPILLED])
    }

    #[inline(always)]
    fn is_spilled(&self) -> bool {
        self.key.0[1] & SPILLED != 0
    }

    fn is_empty(&self) -> bool {
        self.key.0[1] == 0
    }

    /// Writes all the ids that an entry has room for, and returns how many count. `NARROW` ids
    /// take 16 bits, so eight fit.
    #[inline(always)]
    fn unpack<const NARROW: bool>(&self, out: &mut [u32]) -> usize {
        if NARROW {
            let [a, b, c, d, e, f, g, h]: [u16; WIDEST] = bytemuck::cast(self.ids);
            let wide =
                [a.into(), b.into(), c.into(), d.into(), e.into(), f.into(), g.into(), h.into()];
            *out.first_chunk_mut().expect("room for an entry") = wide;
        } else {
            *out.first_chunk_mut().expect("room for an entry") = self.ids;
        }
        (self.key.0[1] >> COUNT_SHIFT) as usize + 1
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Set([Entry; 2]);

impl Set {
    /// Copies the first entry's ids, and says how many they are if they are those of `key`, else 0.
    /// It is all that most spans need, and has no branch.
    #[inline(always)]
    pub fn copy<const NARROW: bool>(&self, key: Key, out: &mut [u32]) -> usize {
        let entry = &self.0[0];
        let differs =
            (entry.key.0[0] ^ key.0[0]) | (entry.key.0[1] ^ key.0[1]) << (64 - COUNT_SHIFT);
        select_unpredictable(differs == 0, entry.unpack::<NARROW>(out), 0)
    }

    /// A newcomer goes second: most spans are never met again.
    #[inline(always)]
    fn admit(&mut self, entry: Entry) {
        self.0[!self.0[0].is_empty() as usize] = entry;
    }
}

/// Finds a key's set, by operations that vector instructions have.
#[derive(Clone, Copy)]
pub struct Locator {
    seeds: Seeds,
    shift: u32,
}

impl Locator {
    #[inline(always)]
    pub fn set(self, key: Key) -> u32 {
        (self.seeds.high_hash(key) >> self.shift) as u32
    }
}

pub enum Recalled {
    /// This many ids were written.
    Inline(usize),
    InArena(Range<usize>),
    Absent,
}

pub struct Cache {
    pub hasher: Hasher,
    /// A power of two of them.
    pub sets: Zeroed<Set>,
    /// Only `insert` changes it.
    pub arena: Vec<u32>,
    inserted: usize,
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            hasher: Hasher::default(),
            sets: Zeroed::new(FIRST_SETS),
            arena: Vec::new(),
            inserted: 0,
        }
    }
}

impl Cache {
    #[inline(always)]
    pub fn locator(&self) -> Locator {
        Locator { seeds: self.hasher.seeds, shift: 64 - self.sets.len().trailing_zeros() }
    }

    #[inline(always)]
    pub fn prefetch(&self, set: u32) {
        simd::prefetch(self.sets.as_ptr().wrapping_add(set as usize));
    }

    /// Moves the entry of `key`, if there is one, to the front of its set, and starts to fetch its
    /// place in the arena.
    #[inline(always)]
    pub fn promote(&mut self, set: u32, key: Key) {
        let Set(entries) = &mut self.sets[set as usize];
        let way = (entries[1].bare_key() == key) as usize;
        let front = entries[way];
        *entries = [front, entries[1 - way]];
        let at = select_unpredictable(front.is_spilled(), front.ids[0], 0);
        simd::prefetch(self.arena.as_ptr().wrapping_add(at as usize));
    }

    /// The ids of the span `bytes`, whose key is `key`.
    #[inline(always)]
    pub fn recall<const NARROW: bool>(
        &self,
        set: u32,
        key: Key,
        bytes: &[u8],
        out: &mut [u32],
    ) -> Recalled {
        let Set(entries) = &self.sets[set as usize];
        let entry = &entries[(entries[1].bare_key() == key) as usize];
        if entry.bare_key() != key {
            return Recalled::Absent;
        } else if !entry.is_spilled() {
            return Recalled::Inline(entry.unpack::<NARROW>(out));
        }
        let (at, count, len) =
            (entry.ids[0] as usize, entry.ids[1] as usize, entry.ids[2] as usize);
        if key.is_hash()
            && &bytemuck::cast_slice::<_, u8>(&self.arena[at + count..])[..len] != bytes
        {
            return Recalled::Absent;
        }
        Recalled::InArena(at..at + count)
    }

    #[inline(always)]
    pub fn insert<const NARROW: bool>(&mut self, key: Key, bytes: &[u8], ids: &[u32]) {
        let mut entry = Entry { key, ids: [0; 4] };
        if bytes.len() > MAX_SPAN {
            return;
        } else if key.is_hash() || !(1..=if NARROW { WIDEST } else { 4 }).contains(&ids.len()) {
            entry.key.0[1] |= SPILLED;
            entry.ids = self.spill(ids, if key.is_hash() { bytes } else { &[] });
        } else {
            entry.key.0[1] |= (ids.len() as u64 - 1) << COUNT_SHIFT;
            let narrow: [u16; WIDEST] =
                std::array::from_fn(|i| ids.get(i).map_or(0, |&id| id as u16));
            entry.ids = if NARROW {
                bytemuck::cast(narrow)
            } else {
                std::array::from_fn(|i| ids.get(i).map_or(0, |&id| id))
            };
        }
        let set = self.locator().set(key);
        self.sets[set as usize].admit(entry);
        self.inserted += 1;
    }

    fn spill(&mut self, ids: &[u32], bytes: &[u8]) -> [u32; 4] {
        let words = ids.len() + bytes.len().div_ceil(4);
        if self.arena.len() + words > self.arena.capacity() {
            self.make_room(words);
        }
        let at = self.arena.len();
        self.arena.extend_from_slice(ids);
        self.arena.resize(at + words, 0);
        bytemuck::cast_slice_mut(&mut self.arena[at + ids.len()..])[..bytes.len()]
            .copy_from_slice(bytes);
        [at as u32, ids.len() as u32, bytes.len() as u32, 0]
    }

    #[cold]
    fn make_room(&mut self, words: usize) {
        if self.arena.capacity() < MAX_ARENA {
            // From small straight to the most, since pages that are not used cost nothing.
            let size = if self.arena.capacity() == 0 { 1 << 14 } else { MAX_ARENA };
            let more = (size - self.arena.len()).max(words);
            return reserve_large(&mut self.arena, more);
        }
        self.arena.clear();
        let entries = self.sets.iter_mut().flat_map(|set| &mut set.0);
        entries.filter(|entry| entry.is_spilled()).for_each(|entry| *entry = Entry::default());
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
        let old = std::mem::replace(&mut self.sets, Zeroed::new(size));
        let locator = self.locator();
        // A set's number is the top of its hash, so the new table is written in order.
        for entry in old.iter().flat_map(|set| &set.0).filter(|entry| !entry.is_empty()) {
            self.sets[locator.set(entry.bare_key()) as usize].admit(*entry);
        }
    }
}
