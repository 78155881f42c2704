//! The cache: spans that one thread has met, with their ids.
//!
//! It is two-way set-associative. A set is one cache line with two entries, and a key has only that
//! set, so text chosen to collide evicts itself and costs one miss a span. Ids that do not fit in
//! an entry, and the bytes of long spans, go in an arena. The table grows to [`MAX_SETS`] and the
//! arena to [`MAX_ARENA`], 48 MiB together.

use bytemuck::{Pod, Zeroable};

use super::packed::{Packed, Reference};
use crate::base::hash::key::Hasher;
use crate::base::memory::{Zeroed, check_room, reserve_large};
use crate::base::simd::{self, GROUP, Lane, Vector, ones};

const FIRST_SETS: usize = 1 << 12;
const MAX_SETS: usize = 1 << 19;
/// The arena's first length, in words.
const FIRST_ARENA: usize = 1 << 14;
/// The arena's greatest length, in 32-bit words. A word holds an id, or four bytes of a long span.
const MAX_ARENA: usize = 1 << 22;
/// The longest span that is cached, in bytes. A longer one is unlikely to come again.
pub const MAX_SPAN: usize = 255;

/// A span of up to 16 bytes is its own key, as [`Vector::cut`] makes it: each byte complemented,
/// and then zeros. UTF-8 has no byte 0xFF, so the zeros tell the length. The key of a longer span
/// is its hash, and then [`HASHED`].
pub type Key = Lane;
/// Marks a key as a hash. It has a zero byte before one that is not zero, which no short span's key
/// has.
const HASHED: u64 = 1 << 8;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(32))]
struct CacheEntry {
    key: Key,
    ids: Packed,
}

impl CacheEntry {
    fn is_empty(&self) -> bool {
        self.key == Key::default()
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheSet([CacheEntry; 2]);

impl CacheSet {
    /// Stores an entry. It takes the second place unless the set is empty: most spans are never met
    /// again, and must not evict one that has been.
    #[inline(always)]
    fn admit(&mut self, entry: CacheEntry) {
        self.0[!self.0[0].is_empty() as usize] = entry;
    }
}

/// A table from spans to their ids, of bounded size. What it holds never changes a result.
pub struct Cache {
    hasher: Hasher,
    /// What a hash of 32 bits is shifted by, to give a set.
    shift: u32,
    /// A power of two of them.
    sets: Zeroed<CacheSet>,
    /// The ids that fit in no entry, each list followed by the bytes of its span if that is long.
    /// Only [`Cache::insert`] changes it.
    pub arena: Vec<u32>,
    /// How many entries have been stored, which decides when the table grows.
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
        cache.occupy_zero_set();
        cache
    }
}

impl Cache {
    /// Puts an entry that matches no span at the front of the set for the key of zeros.
    ///
    /// The vector pass gives a long span that key, which is also the key of an empty entry. Without
    /// this, the span would seem to be found there.
    fn occupy_zero_set(&mut self) {
        let set = self.set(Key::default());
        self.sets[set as usize].admit(CacheEntry { key: [0, HASHED], ..CacheEntry::default() });
    }

    /// The key of a span of more than 16 bytes.
    #[inline(always)]
    pub fn hashed(&self, span: &[u8]) -> Key {
        [self.hasher.hash_bytes(span), HASHED]
    }

    /// The number of the set for `key`.
    #[inline(always)]
    pub fn set(&self, key: Key) -> u32 {
        simd::hash(key, self.hasher.seeds.0, self.shift)
    }

    /// [`Cache::set`] for a group of keys.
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
        let CacheSet(entries) = &mut self.sets[set as usize];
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

    /// Stores the ids of a span. `long` is the span's bytes if its key is a hash, and else empty.
    /// `packed` holds `ids` if they fit in a slot, and is a reference otherwise.
    #[inline(always)]
    pub fn insert(&mut self, key: Key, long: &[u8], ids: &[u32], mut packed: Packed) {
        if long.len() > MAX_SPAN {
            return;
        } else if !long.is_empty() || packed.reference().is_some() {
            packed = self.spill(ids, long);
        }
        let set = self.set(key);
        self.sets[set as usize].admit(CacheEntry { key, ids: packed });
        self.inserted += 1;
    }

    /// Appends ids and a span's bytes to the arena, and returns the reference to them.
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

    /// Grows the arena or, if it cannot grow, empties it and drops the entries that refer to it.
    #[cold]
    fn make_room(&mut self, words: usize) {
        if self.arena.capacity() < MAX_ARENA {
            // From small straight to the most, since pages that are not used cost nothing.
            let size = if self.arena.capacity() == 0 { FIRST_ARENA } else { MAX_ARENA };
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
            .for_each(|entry| *entry = CacheEntry::default());
        self.occupy_zero_set();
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
        // Each step zeroes a table and moves every entry, so there are few: to 2, 16 and 32 MiB.
        let size = (self.sets.len() * 8).min(MAX_SETS);
        if check_room(size * size_of::<CacheSet>()).is_err() {
            // A small table is only slower. The next try comes when it has filled again.
            self.inserted = 0;
            return;
        }
        let old = std::mem::replace(&mut self.sets, Zeroed::new(size));
        self.shift = 32 - size.ilog2();
        // A mask of the used entries spares a branch on each, and lets their sets be prefetched.
        let entries: &[CacheEntry] = bytemuck::cast_slice(&old);
        for group in entries.as_chunks::<64>().0 {
            let used =
                group.iter().rev().fold(0, |used, entry| used << 1 | !entry.is_empty() as u64);
            let mut sets = [0; 64];
            for at in ones(used) {
                sets[at % 64] = self.set(group[at % 64].key);
                self.prefetch(sets[at % 64]);
            }
            for at in ones(used) {
                self.sets[sets[at % 64] as usize].admit(group[at % 64]);
            }
        }
        self.occupy_zero_set();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::packed::{BLOCK, Width};

    /// A key for each number, none of them the key of zeros or of a hash.
    fn key(number: u32) -> Key {
        [u64::from(number) + 1, 0]
    }

    fn slot(id: u32) -> Packed {
        Packed::new(Width::Wide, &[id; BLOCK], 1).unwrap()
    }

    fn insert(cache: &mut Cache, number: u32) {
        cache.insert(key(number), &[], &[number], slot(number));
    }

    fn holds(cache: &mut Cache, number: u32) -> bool {
        let found = cache.recall(cache.set(key(number)), key(number));
        found.is_some_and(|found| bytemuck::bytes_of(&found) == bytemuck::bytes_of(&slot(number)))
    }

    fn insert_long(cache: &mut Cache, span: &[u8], ids: &[u32]) {
        cache.insert(cache.hashed(span), span, ids, Reference::Aside(0..ids.len()).into());
    }

    fn long_ids(cache: &mut Cache, span: &[u8]) -> Option<Vec<u32>> {
        let key = cache.hashed(span);
        let found =
            cache.recall(cache.set(key), key).filter(|&found| cache.confirms(found, span))?;
        let Reference::InArena(ids, _) = found.reference()? else { return None };
        Some(cache.arena[ids].to_vec())
    }

    #[test]
    fn newcomers_do_not_evict_a_span_that_was_met_again() {
        let mut cache = Cache::default();
        let set = (cache.set(Key::default()) + 1) % FIRST_SETS as u32;
        let colliding: Vec<_> = (0..).filter(|&n| cache.set(key(n)) == set).take(4).collect();
        insert(&mut cache, colliding[0]);
        insert(&mut cache, colliding[1]);
        assert!(holds(&mut cache, colliding[1]));
        insert(&mut cache, colliding[2]);
        insert(&mut cache, colliding[3]);
        let held: Vec<_> = colliding.iter().map(|&n| holds(&mut cache, n)).collect();
        assert_eq!(held, [false, true, false, true]);
    }

    #[test]
    fn a_long_span_is_confirmed_by_its_bytes() {
        let mut cache = Cache::default();
        let span = b"a span of more than sixteen bytes";
        insert_long(&mut cache, span, &[1, 2, 3]);
        assert_eq!(long_ids(&mut cache, span), Some(vec![1, 2, 3]));
        let key = cache.hashed(span);
        let found = cache.recall(cache.set(key), key).unwrap();
        assert!(!cache.confirms(found, b"a span of more than sixteen byteS"));
    }

    #[test]
    fn a_span_past_the_limit_is_not_kept() {
        let mut cache = Cache::default();
        for (len, kept) in [(MAX_SPAN, true), (MAX_SPAN + 1, false)] {
            let span = vec![b'x'; len];
            insert_long(&mut cache, &span, &[4]);
            assert_eq!(long_ids(&mut cache, &span).is_some(), kept);
        }
    }

    #[test]
    fn growing_keeps_the_entries() {
        let mut cache = Cache::default();
        let numbers = 0..3 * FIRST_SETS as u32;
        numbers.clone().for_each(|n| insert(&mut cache, n));
        let before: Vec<_> = numbers.filter(|&n| holds(&mut cache, n)).collect();
        assert!(before.len() > FIRST_SETS);
        cache.maintain();
        assert!(cache.sets.len() > FIRST_SETS);
        // The entry that occupies the set of the zero key may take the place of one.
        assert!(before.into_iter().filter(|&n| !holds(&mut cache, n)).count() <= 1);
    }

    #[test]
    fn a_full_arena_starts_again_and_leaves_no_stale_entry() {
        let mut cache = Cache::default();
        let first = b"the first span of more than sixteen bytes";
        let other = b"another span of more than sixteen bytes";
        insert_long(&mut cache, first, &[1]);
        let many = vec![2; 1 << 12];
        for _ in 0..=MAX_ARENA / many.len() {
            insert_long(&mut cache, other, &many);
        }
        assert!(cache.arena.len() < MAX_ARENA / 2);
        let key = cache.hashed(first);
        assert!(cache.recall(cache.set(key), key).is_none());
        assert_eq!(long_ids(&mut cache, other), Some(many));
    }
}
