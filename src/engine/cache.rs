//! Spans that a worker has met, with their ids.
//!
//! Two entries share a cache line, and a key has only that line: text chosen to collide evicts
//! itself, and costs one miss a span. The table grows to [`MAX_SETS`] and the arena to
//! [`MAX_ARENA`], 48 MiB together.

use bytemuck::{Pod, Zeroable};

use super::probe::append;
use crate::key::{Hasher, INLINE, Key};
use crate::memory::{Zeroed, reserve_large};
use crate::simd;

const FIRST_SETS: usize = 1 << 8;
const MAX_SETS: usize = 1 << 19;
/// In ids, each of which holds four bytes of a long span.
const MAX_ARENA: usize = 1 << 22;
/// A longer span is unlikely to come again.
pub const MAX_SPAN: usize = 255;

/// The count of ids stands in the top bits of the key, which `Key` leaves free.
const COUNT_SHIFT: u32 = 60;
/// As a count: `ids` holds a place in the arena, the number of ids there, and the span's length.
/// The bytes of a long span follow its ids.
const SPILLED: usize = 15;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(32))]
pub struct Entry {
    key: Key,
    ids: [u32; 4],
}

impl Entry {
    #[inline(always)]
    fn has(&self, key: Key) -> bool {
        (self.key.0[0] ^ key.0[0]) | (self.key.0[1] ^ key.0[1]) << (64 - COUNT_SHIFT) == 0
    }

    #[inline(always)]
    fn count(&self) -> usize {
        (self.key.0[1] >> COUNT_SHIFT) as usize
    }

    fn bare_key(&self) -> Key {
        Key([self.key.0[0], self.key.0[1] & ((1 << COUNT_SHIFT) - 1)])
    }

    fn is_empty(&self) -> bool {
        self.key.0[1] == 0
    }

    /// Writes all the ids that an entry has room for. `NARROW` ids take 16 bits, so eight fit.
    #[inline(always)]
    fn unpack<const NARROW: bool>(&self, out: &mut [u32]) {
        if NARROW {
            let narrow: [u16; 8] = bytemuck::cast(self.ids);
            out[..8].iter_mut().zip(narrow).for_each(|(id, narrow)| *id = narrow as u32);
        } else {
            out[..4].copy_from_slice(&self.ids);
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Set([Entry; 2]);

impl Set {
    /// Copies the first entry's ids, and says how many of them are those of `key`, and whether any
    /// answer was found. It is all that most spans need, and has no branch.
    #[inline(always)]
    pub fn copy<const NARROW: bool>(&self, key: Key, out: &mut [u32]) -> (usize, bool) {
        let entry = &self.0[0];
        entry.unpack::<NARROW>(out);
        let is_hit = entry.has(key) & (entry.count() != SPILLED);
        (std::hint::select_unpredictable(is_hit, entry.count(), 0), is_hit)
    }
}

pub struct Cache {
    pub hasher: Hasher,
    /// A power of two of them.
    pub sets: Zeroed<Set>,
    arena: Vec<u32>,
    inserted: usize,
}

impl Default for Cache {
    fn default() -> Self {
        Self { hasher: Hasher::default(), sets: Zeroed::new(FIRST_SETS), arena: Vec::new(), inserted: 0 }
    }
}

impl Cache {
    /// Starts to fetch what `recall` may need from the arena.
    #[inline(always)]
    pub fn prefetch_spill(&self, set: usize, key: Key) {
        let Set(entries) = &self.sets[set];
        let entry = &entries[entries[1].has(key) as usize];
        let at = std::hint::select_unpredictable(entry.count() == SPILLED, entry.ids[0], 0);
        simd::prefetch(self.arena.as_ptr().wrapping_add(at as usize));
    }

    /// Appends the ids of the span `bytes`, whose key is `key`, if they are here. Its entry moves to
    /// the front of its set.
    #[inline(always)]
    pub fn recall<const NARROW: bool>(&mut self, set: usize, key: Key, bytes: &[u8], out: &mut Vec<u32>) -> bool {
        let Set(entries) = &mut self.sets[set];
        let way = entries[1].has(key) as usize;
        let (entry, other) = (entries[way], entries[1 - way]);
        if !entry.has(key) {
            return false;
        }
        *entries = [entry, other];
        if entry.count() != SPILLED {
            let mut ids = [0; 16];
            entry.unpack::<NARROW>(&mut ids);
            append(out, &ids, 0..entry.count());
            return true;
        }
        let (at, count, len) = (entry.ids[0] as usize, entry.ids[1] as usize, entry.ids[2] as usize);
        let same = len <= INLINE || &bytemuck::cast_slice::<_, u8>(&self.arena[at + count..])[..len] == bytes;
        if same {
            append(out, &self.arena, at..at + count);
        }
        same
    }

    #[inline(always)]
    pub fn insert<const NARROW: bool>(&mut self, set: usize, key: Key, bytes: &[u8], ids: &[u32]) {
        let mut entry = Entry { key, ids: [0; 4] };
        let mut count = ids.len();
        if bytes.len() > INLINE || count > if NARROW { 8 } else { 4 } {
            let words = if bytes.len() > INLINE {
                bytes.len().div_ceil(4)
            } else {
                0
            };
            if self.arena.len() + count + words > self.arena.capacity() {
                self.make_room(count + words);
            }
            entry.ids = [self.arena.len() as u32, count as u32, bytes.len() as u32, 0];
            self.arena.extend_from_slice(ids);
            if words > 0 {
                let at = self.arena.len();
                self.arena.resize(at + words, 0);
                bytemuck::cast_slice_mut(&mut self.arena[at..])[..bytes.len()]
                    .copy_from_slice(bytes);
            }
            count = SPILLED;
        } else if NARROW {
            let slots: &mut [u16; 8] = bytemuck::cast_mut(&mut entry.ids);
            slots
                .iter_mut()
                .zip(ids)
                .for_each(|(slot, &id)| *slot = id as u16);
        } else {
            entry
                .ids
                .iter_mut()
                .zip(ids)
                .for_each(|(slot, &id)| *slot = id);
        }
        entry.key.0[1] |= (count as u64) << COUNT_SHIFT;
        // A newcomer goes second: most spans are never met again.
        let Set(entries) = &mut self.sets[set];
        entries[!entries[0].is_empty() as usize] = entry;
        self.inserted += 1;
    }

    #[cold]
    fn make_room(&mut self, words: usize) {
        if self.arena.capacity() < MAX_ARENA {
            let size = (8 * self.arena.capacity())
                .clamp(1 << 10, MAX_ARENA)
                .max(self.arena.len() + words);
            let more = size - self.arena.len();
            return reserve_large(&mut self.arena, more);
        }
        self.arena.clear();
        let entries = self.sets.iter_mut().flat_map(|set| &mut set.0);
        entries
            .filter(|entry| entry.count() == SPILLED)
            .for_each(|entry| *entry = Entry::default());
    }

    /// Grows the table if it is getting full. That changes which set a key has.
    #[inline(always)]
    pub fn maintain(&mut self) {
        if self.inserted > self.sets.len() && self.sets.len() < MAX_SETS {
            self.grow();
        }
    }

    #[cold]
    fn grow(&mut self) {
        // Each step zeroes a table and moves every entry, so there are few: to 4, 16 and 32 MiB.
        let size = (self.sets.len() * if self.sets.len() < 1 << 16 { 16 } else { 4 }).min(MAX_SETS);
        let mut sets = Zeroed::<Set>::new(size);
        for entry in self
            .sets
            .iter()
            .flat_map(|set| &set.0)
            .filter(|entry| !entry.is_empty())
        {
            let Set(entries) =
                &mut sets[self.hasher.seeds.hash(entry.bare_key()) as usize & (size - 1)];
            entries[!entries[0].is_empty() as usize] = *entry;
        }
        self.sets = sets;
    }
}
