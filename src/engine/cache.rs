//! Spans that a worker has met, with their ids.
//!
//! Two entries share a cache line, and a key has only that line: text chosen to collide evicts
//! itself, and costs one miss a span. The table grows to [`MAX_SETS`] and the arena to
//! [`MAX_ARENA`], 48 MiB together.

use crate::key::{Hasher, INLINE, Key};
use crate::memory::reserve_large;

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

#[derive(Clone, Copy, Default)]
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

    /// Eight ids, and how many of them count. `NARROW` ids take 16 bits, so that eight fit.
    #[inline(always)]
    fn unpack<const NARROW: bool>(&self) -> ([u32; 8], usize) {
        let mut ids = [0; 8];
        if NARROW {
            let narrow: &[u16; 8] = bytemuck::cast_ref(&self.ids);
            for i in 0..8 {
                ids[i] = narrow[i] as u32;
            }
        } else {
            ids[..4].copy_from_slice(&self.ids);
        }
        (ids, self.count())
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Set([Entry; 2]);

impl Set {
    /// The ids of `key` if they are in the first entry, whole: the case that must be fast.
    #[inline(always)]
    pub fn quick<const NARROW: bool>(&self, key: Key) -> Option<([u32; 8], usize)> {
        let entry = &self.0[0];
        (entry.has(key) && entry.count() != SPILLED).then(|| entry.unpack::<NARROW>())
    }
}

pub struct Cache {
    pub hasher: Hasher,
    /// A power of two of them.
    pub sets: Vec<Set>,
    arena: Vec<u32>,
    inserted: usize,
    unpacked: [u32; 8],
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            hasher: Hasher::default(),
            sets: vec![Set::default(); FIRST_SETS],
            arena: Vec::new(),
            inserted: 0,
            unpacked: [0; 8],
        }
    }
}

impl Cache {
    /// The ids of the span `bytes`, whose key is `key`. Its entry moves to the front of its set.
    #[inline(always)]
    pub fn get<const NARROW: bool>(
        &mut self,
        set: usize,
        key: Key,
        bytes: &[u8],
    ) -> Option<&[u32]> {
        let Set(entries) = &mut self.sets[set];
        if entries[1].has(key) {
            entries.swap(0, 1);
        }
        let entry = Some(&entries[0]).filter(|entry| entry.has(key))?;
        if entry.count() != SPILLED {
            self.unpacked = entry.unpack::<NARROW>().0;
            return Some(&self.unpacked[..entry.count()]);
        }
        let [at, count, len, _] = entry.ids.map(|field| field as usize);
        let (ids, rest) = self.arena[at..].split_at(count);
        (len <= INLINE || &bytemuck::cast_slice::<_, u8>(rest)[..len] == bytes).then_some(ids)
    }

    #[inline(always)]
    pub fn insert<const NARROW: bool>(
        &mut self,
        set: usize,
        key: Key,
        bytes: &[u8],
        ids: impl ExactSizeIterator<Item = u32>,
    ) {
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
            self.arena.extend(ids);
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
                .for_each(|(slot, id)| *slot = id as u16);
        } else {
            entry
                .ids
                .iter_mut()
                .zip(ids)
                .for_each(|(slot, id)| *slot = id);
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
        if 2 * self.inserted > self.sets.len() && self.sets.len() < MAX_SETS {
            self.grow();
        }
    }

    #[cold]
    fn grow(&mut self) {
        // Small tables are cheap to outgrow; from 2 MiB on they get huge pages.
        let size = self.sets.len() * if self.sets.len() < 1 << 16 { 16 } else { 2 };
        let mut sets = Vec::new();
        reserve_large(&mut sets, size);
        sets.resize(size, Set::default());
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
