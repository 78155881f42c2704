//! The distinct words of a corpus and their counts: all that a trainer sees of it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::TrainControl;
use crate::base::hash::key::{Hasher, INLINE, TableKey};
use crate::base::memory::{self, check_room, reserve};
use crate::base::parallel;
use crate::base::simd;
use crate::engine::{Cut, Order};
use crate::jobs::corpus::{Corpus, FileKind, RecordBlock};
use crate::spec::PreTokenizerSpec;
use crate::text::edges::Start;
use crate::{Encoder, Error, Part, Result, Special, Text, Tokenizer};

/// The text that one task counts, in a table of its own that stays in the core's cache. It does not
/// depend on the number of threads, so neither does what a cap drops.
const TASK: usize = 256 << 10;
const MIN_INDEX: usize = 1 << 8;

/// Words in order of first appearance.
#[derive(Default)]
pub struct WordCounts {
    hasher: Hasher,
    /// Open addressing: an entry's number plus one, or 0. Kept sparse, so that few probes collide.
    index: Vec<u32>,
    entries: Vec<Entry>,
    arena: Vec<u8>,
    /// Bytes and words counted. It bounds every sum that a trainer makes, so those need no check.
    volume: u128,
    cap: Option<usize>,
    /// For each word that outlived a cull, how often it may have been met before it was last let in.
    missed: Vec<u64>,
    /// The same for any word let in since.
    culled: u64,
}

#[derive(Clone, Copy)]
struct Entry {
    key: TableKey,
    count: u64,
    start: u32,
    len: u32,
}

impl Entry {
    fn word<'a>(&self, arena: &'a [u8]) -> &'a [u8] {
        &arena[self.start as usize..][..self.len as usize]
    }
}

impl WordCounts {
    /// Whenever there are more than `cap` words, the rarer ones are forgotten.
    pub fn new(cap: Option<usize>) -> Self {
        Self { cap, ..Self::default() }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], u64)> + Clone {
        (self.entries.iter()).map(|entry| (entry.word(&self.arena), entry.count))
    }

    /// The length of all the distinct words together.
    pub fn bytes(&self) -> usize {
        self.arena.len()
    }

    /// Counts the words of each text as many times as the number beside it says.
    pub fn add_texts(
        &mut self,
        splitter: &Tokenizer,
        texts: &[(Text, u64)],
        weight: u64,
        job: TrainControl,
    ) -> Result<()> {
        let texts = texts.iter().filter(|(_, times)| *times > 0);
        let mut parts = texts.flat_map(|&(text, times)| {
            let parts = splitter.parts(Part::whole(text), TASK, Order::Any);
            parts.map(move |part| (part, times))
        });
        let tasks = std::iter::from_fn(|| {
            let (mut task, mut size) = (Vec::new(), 0);
            while size < TASK
                && let Some(part) = parts.next()
            {
                size += part.0.text.len() + 1;
                task.push(part);
            }
            (size > 0).then_some(Ok(task))
        });
        let hasher = self.hasher.clone();
        let count = |encoder: &mut Encoder, task: Vec<(Part, u64)>, local: &mut Self| {
            local.reset(&hasher);
            task.into_iter().try_for_each(|(part, times)| {
                encoder.pieces(part, &Special::Text, |bytes, len| local.add(bytes, len, times))
            })
        };
        let absorb = |local: &mut Self| self.absorb(local, weight);
        parallel::ordered(job.control, tasks, || splitter.encoder(), count, absorb)
    }

    /// With `by_line`, each line of a plain text file is a text, its ending included.
    pub fn add_corpus(
        &mut self,
        splitter: &Tokenizer,
        corpus: &Arc<Corpus>,
        by_line: bool,
        weight: u64,
        job: TrainControl,
    ) -> Result<()> {
        // Lines are slower, and give the same words if whitespace is dropped anyway.
        let steps = &splitter.spec().pre_tokenizers[..];
        let singly = by_line
            && !matches!(steps, [PreTokenizerSpec::Bert | PreTokenizerSpec::WhitespaceSplit]);
        let cut = |text: &str| match text.rfind('\n').filter(|_| by_line) {
            Some(at) => Some(Cut { at: at + 1, start: Start::Segment }),
            None => splitter.last_cut(text.into(), 0, Order::Any),
        };
        let hasher = self.hasher.clone();
        let count =
            |(encoder, scratch): &mut (Encoder, _), block: RecordBlock, local: &mut Self| {
                local.reset(&hasher);
                let mut add = |part: Part| {
                    encoder.pieces(part, &Special::Text, |bytes, len| local.add(bytes, len, 1))
                };
                block.documents(scratch, |text| match block.span().kind {
                    FileKind::Text if singly => {
                        lines(text).try_for_each(|line| add(Part::whole(line.into())))
                    }
                    _ => add(block.part(text)),
                })?;
                job.done.fetch_add(block.consumed, Relaxed);
                Ok(())
            };
        let state = || (splitter.encoder(), Vec::new());
        let absorb = |local: &mut Self| self.absorb(local, weight);
        parallel::ordered(job.control, corpus.blocks(Some(&cut)), state, count, absorb)
    }

    /// Adds what another process counted.
    pub fn add_counted<'a>(
        &mut self,
        words: impl Iterator<Item = (&'a [u8], u64)>,
        weight: u64,
    ) -> Result<()> {
        let mut local = Self::default();
        for (word, count) in words {
            local.add(word, word.len(), count)?;
        }
        self.absorb(&local, weight)
    }

    /// Empties a task's table, which shares the hasher of the table that it feeds.
    fn reset(&mut self, hasher: &Hasher) {
        self.hasher.clone_from(hasher);
        self.index.fill(0);
        self.entries.clear();
        self.arena.clear();
    }

    /// Counts `bytes[..len]`. Bytes to spare after it make this quicker.
    #[inline(always)]
    fn add(&mut self, bytes: &[u8], len: usize, count: u64) -> Result<()> {
        let key = self.hasher.key(bytes, len);
        let mut slot = self.home(key);
        while let Some(&number @ 1..) = self.index.get(slot) {
            let entry = &mut self.entries[number as usize - 1];
            if entry.key.0[0] == key.0[0]
                && entry.key.0[1] == key.0[1]
                && (len <= INLINE || entry.word(&self.arena) == &bytes[..len])
            {
                // A count that saturates is refused by `absorb`.
                entry.count = entry.count.saturating_add(count);
                return Ok(());
            }
            slot = (slot + 1) & (self.index.len() - 1);
        }
        self.insert(key, &bytes[..len], count)
    }

    #[inline(always)]
    fn home(&self, key: TableKey) -> usize {
        self.hasher.seeds.hash(key) as usize & self.index.len().wrapping_sub(1)
    }

    fn insert(&mut self, key: TableKey, word: &[u8], count: u64) -> Result<()> {
        let (start, len) = (self.arena.len() as u32, word.len() as u32);
        reserve(&mut self.arena, word.len())?;
        reserve(&mut self.entries, 1)?;
        let mut first_unindexed = self.entries.len();
        if self.index.len() < 3 * (self.entries.len() + 1) {
            let slots = (2 * self.index.len()).max(MIN_INDEX);
            check_room(slots * size_of::<u32>())?;
            self.index = vec![0; slots];
            first_unindexed = 0;
        }
        self.arena.extend_from_slice(word);
        self.entries.push(Entry { key, count, start, len });
        for number in first_unindexed..self.entries.len() {
            let mut slot = self.home(self.entries[number].key);
            while self.index[slot] != 0 {
                slot = (slot + 1) & (self.index.len() - 1);
            }
            self.index[slot] = number as u32 + 1;
        }
        Ok(())
    }

    fn absorb(&mut self, other: &Self, weight: u64) -> Result<()> {
        // Trainers number each byte, and the two places after each word, with 32 bits.
        let places = |words: &Self| words.arena.len() + 2 * words.entries.len();
        if places(self) + places(other) > 4_000_000_000 {
            let what = "the size of the distinct words (see max_words)";
            return Err(Error::limit(what, "4 GB"));
        }
        for (number, entry) in other.entries.iter().enumerate() {
            // Two steps ahead of each lookup, since this table may be far larger than the cache.
            let slot =
                |ahead: usize| self.index.get(self.home(other.entries.get(number + ahead)?.key));
            slot(16).inspect(|slot| simd::prefetch(*slot));
            let held = slot(8).and_then(|&held| self.entries.get((held as usize).wrapping_sub(1)));
            held.inspect(|held| simd::prefetch(*held));
            let count = entry.count.saturating_mul(weight);
            self.volume += count as u128 * (entry.len as u128 + 1);
            if self.volume > u64::MAX as u128 {
                return Err(Error::limit("the weighted size of the corpus", "2**64 bytes"));
            }
            self.add(&other.arena[entry.start as usize..], entry.len as usize, count)?;
        }
        if let Some(cap) = self.cap.filter(|&cap| self.entries.len() > cap) {
            self.cull(cap - cap / 4)?;
        }
        Ok(())
    }

    /// Keeps the words that can have been met most often. Crediting a newcomer with what it may have
    /// missed, as in lossy counting, gives the end of a corpus the same chance as its start.
    fn cull(&mut self, keep: usize) -> Result<()> {
        let newcomers = self.entries.len() - self.missed.len();
        reserve(&mut self.missed, newcomers)?;
        self.missed.resize(self.entries.len(), self.culled);
        let at_most = |at: usize| self.entries[at].count.saturating_add(self.missed[at]);
        let mut order = Vec::new();
        memory::extend(&mut order, 0..self.entries.len())?;
        order.select_nth_unstable_by_key(keep, |&at| (Reverse(at_most(at)), at));
        let mut kept = Self {
            hasher: self.hasher.clone(),
            volume: self.volume,
            culled: at_most(order[keep]).max(self.culled),
            ..Self::new(self.cap)
        };
        order[..keep].sort_unstable();
        for &at in &order[..keep] {
            let entry = &self.entries[at];
            kept.insert(entry.key, entry.word(&self.arena), entry.count)?;
            memory::push(&mut kept.missed, self.missed[at])?;
        }
        *self = kept;
        Ok(())
    }
}

/// As `split_inclusive`, but quicker on short lines.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1);
    let mut start = 0;
    (ends.chain([text.len()])).map(move |end| &text[std::mem::replace(&mut start, end)..end])
}
