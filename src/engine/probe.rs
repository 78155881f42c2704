//! The hot loop: each span's ids, from the cache or else from the model.
//!
//! Spans go in batches, through passes that have no branch on the text. One makes their keys and
//! starts to fetch their cache lines. The next copies the ids of plain hits, and lists the rest.
//! Those are then settled together, so that the model can overlap their lookups too.

use std::ops::Range;

use super::cache::{Cache, MAX_SPAN};
use super::miss::{Misses, Run};
use super::sink::Sink;
use crate::key::{INLINE, Key};
use crate::{Result, simd};

const BATCH: usize = 512;
/// The most ids that a plain hit has.
const WIDEST: usize = 8;

pub struct Back {
    cache: Cache,
    keys: [Key; BATCH],
    sets: [u32; BATCH],
    /// The ids of the plain hits.
    staged: [u32; (BATCH + 1) * WIDEST],
    /// Each other span, and how many staged ids come before it.
    listed: [[u16; 2]; BATCH],
    /// For each listed span, where its ids are.
    places: Vec<Place>,
    recalled: Vec<u32>,
    /// The spans that the model must encode, each once, and by hash the last of them.
    missed: Vec<usize>,
    last_missed: [u16; 256],
    pub misses: Misses,
}

enum Place {
    Recalled(Range<usize>),
    Missed(usize),
}

impl Default for Back {
    fn default() -> Self {
        Self {
            cache: Cache::default(),
            keys: [Key::default(); BATCH],
            sets: [0; BATCH],
            staged: [0; _],
            listed: [[0; 2]; BATCH],
            places: Vec::new(),
            recalled: Vec::new(),
            missed: Vec::new(),
            last_missed: [0; _],
            misses: Misses::default(),
        }
    }
}

impl Back {
    /// Sends the tokens of every span to `sink`.
    #[inline(always)]
    pub fn run(&mut self, run: &mut Run, sink: &mut impl Sink) -> Result<()> {
        if !run.tokenizer.is_cached(run.sampler.is_some()) {
            for index in 0..run.spans.bounds().0.len() {
                sink.tokens(run.spans, index, self.misses.in_context(run, index)?);
            }
            Ok(())
        } else if run.tokenizer.spec.vocab.id_bound() <= 1 << 16 {
            simd::widened(#[inline(always)] || self.probe::<true, _>(run, sink))
        } else {
            simd::widened(#[inline(always)] || self.probe::<false, _>(run, sink))
        }
    }

    #[inline(always)]
    fn probe<const NARROW: bool, S: Sink>(&mut self, run: &mut Run, sink: &mut S) -> Result<()> {
        let spans = run.spans;
        let (starts, ends) = spans.bounds();
        for (batch, (starts, ends)) in starts.chunks(BATCH).zip(ends.chunks(BATCH)).enumerate() {
            let first = batch * BATCH;
            self.cache.maintain();
            self.make_keys(spans.padded().as_bytes(), starts, ends);
            let (staged, listed) = self.stage::<NARROW, S>(starts.len());
            if listed > 0 {
                self.settle::<NARROW>(run, first, listed)?;
            }
            let mut done = 0;
            for (&[span, before], place) in self.listed[..listed].iter().zip(&self.places) {
                let index = first + span as usize;
                append(sink.ids(), &self.staged, done..before as usize);
                done = before as usize;
                let (ids, range) = match place {
                    Place::Recalled(range) => (&self.recalled[..], range.clone()),
                    Place::Missed(nth) => self.misses.ids(*nth),
                };
                if !S::OFFSETS {
                    append(sink.ids(), ids, range);
                } else if !sink.place(spans, index, &ids[range]) {
                    sink.tokens(spans, index, self.misses.in_context(run, index)?);
                }
            }
            append(sink.ids(), &self.staged, done..staged);
        }
        Ok(())
    }

    #[inline(always)]
    fn make_keys(&mut self, padded: &[u8], starts: &[u32], ends: &[u32]) {
        let (seeds, table) = (self.cache.hasher.seeds, &self.cache.sets[..]);
        let locate = |key| {
            let set = seeds.hash(key) as usize & (table.len() - 1);
            simd::prefetch(table.as_ptr().wrapping_add(set));
            set as u32
        };
        let mut long = 0;
        for (i, (&start, &end)) in (0..BATCH).zip(starts.iter().zip(ends)) {
            let (start, len) = (start as usize, (end - start) as usize);
            let key = Key::masked(padded[start..start + 16].try_into().expect("16 bytes"), len);
            (self.keys[i], self.sets[i]) = (key, locate(key));
            self.listed[long % BATCH][0] = i as u16;
            long += (len > INLINE) as usize;
        }
        for i in self.listed[..long].iter().map(|entry| entry[0] as usize) {
            let key = self.cache.hasher.hashed(&padded[starts[i] as usize..ends[i] as usize]);
            (self.keys[i], self.sets[i]) = (key, locate(key));
        }
    }

    /// Returns how many ids were staged, and how many spans were listed. Every span's ids are
    /// stored, and only a plain hit's are counted.
    #[inline(always)]
    fn stage<const NARROW: bool, S: Sink>(&mut self, count: usize) -> (usize, usize) {
        let table = &self.cache.sets[..];
        let (mut staged, mut listed) = (0, 0);
        for i in 0..count.min(BATCH) {
            self.listed[listed % BATCH] = [i as u16, staged as u16];
            let set = &table[self.sets[i] as usize];
            let (count, is_hit) = if S::OFFSETS { (0, false) } else { set.copy::<NARROW>(self.keys[i], &mut self.staged[staged % (BATCH * WIDEST)..]) };
            staged += count;
            listed += !is_hit as usize;
        }
        (staged, listed)
    }

    /// Finds the ids of the listed spans. The batch starts at the span `first`.
    #[inline(always)]
    fn settle<const NARROW: bool>(&mut self, run: &mut Run, first: usize, listed: usize) -> Result<()> {
        let spans = run.spans;
        self.places.clear();
        self.recalled.clear();
        self.missed.clear();
        let listed = self.listed[..listed].iter().map(|entry| entry[0] as usize % BATCH);
        listed.clone().for_each(|i| self.cache.prefetch_spill(self.sets[i] as usize, self.keys[i]));
        for i in listed {
            let (key, set, from) = (self.keys[i], self.sets[i] as usize, self.recalled.len());
            if self.cache.recall::<NARROW>(set, key, spans.bytes(first + i), &mut self.recalled) {
                self.places.push(Place::Recalled(from..self.recalled.len()));
                continue;
            }
            // A new word tends to come again at once.
            let last = &mut self.last_missed[set % 256];
            let twin = self.missed.get(*last as usize).filter(|&&other| self.keys[(other - first) % BATCH] == key);
            if !twin.is_some_and(|&other| !key.is_hash() || spans.bytes(other) == spans.bytes(first + i)) {
                *last = self.missed.len() as u16;
                self.missed.push(first + i);
            }
            self.places.push(Place::Missed(*last as usize));
        }
        if self.missed.is_empty() {
            return Ok(());
        }
        let all_reusable = self.misses.encode(run, &self.missed)?;
        for (nth, &index) in self.missed.iter().enumerate() {
            let (i, bytes, (ids, range)) = ((index - first) % BATCH, spans.bytes(index), self.misses.ids(nth));
            if self.misses.is_reusable(nth) && bytes.len() <= MAX_SPAN {
                self.cache.insert::<NARROW>(self.sets[i] as usize, self.keys[i], bytes, &ids[range]);
            }
        }
        if !all_reusable {
            for (entry, place) in self.listed.iter().zip(&mut self.places) {
                if matches!(*place, Place::Missed(nth) if !self.misses.is_reusable(nth)) {
                    let (tokens, from) = (self.misses.in_context(run, first + entry[0] as usize)?, self.recalled.len());
                    self.recalled.extend(tokens.iter().map(|token| token.id));
                    *place = Place::Recalled(from..self.recalled.len());
                }
            }
        }
        Ok(())
    }
}

/// Appends `ids[range]`. A short range is copied as a whole block, so that its length is no branch.
#[inline(always)]
pub fn append(out: &mut Vec<u32>, ids: &[u32], range: Range<usize>) {
    match ids[range.start..].first_chunk::<16>() {
        Some(block) if range.len() <= block.len() => {
            let len = out.len() + range.len();
            out.extend_from_slice(block);
            out.truncate(len);
        }
        _ => out.extend_from_slice(&ids[range]),
    }
}
