//! The distinct words of a corpus and their counts: all that a trainer sees of it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashTable;

use super::Job;
use crate::corpus::{Block, Corpus, Kind};
use crate::engine::{Cut, Order};
use crate::key::{Hasher, INLINE, Key};
use crate::{Encoder, Error, Part, Result, Special, Text, Tokenizer, parallel};

/// The text that one task counts, in a table of its own that stays in the core's cache. It does not
/// depend on the number of threads, so neither does what a cap drops.
const TASK: usize = 256 << 10;

/// Words in order of first appearance.
#[derive(Default)]
pub struct Words {
    hasher: Hasher,
    index: HashTable<u32>,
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
    key: Key,
    count: u64,
    start: usize,
    len: usize,
}

impl Entry {
    fn word<'a>(&self, arena: &'a [u8]) -> &'a [u8] {
        &arena[self.start..][..self.len]
    }
}

impl Words {
    /// Whenever there are more than `cap` words, the rarer ones are forgotten.
    pub fn new(cap: Option<usize>) -> Self {
        Self {
            cap,
            ..Self::default()
        }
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
        job: Job,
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
        let count = |encoder: &mut Encoder, task: Vec<(Part, u64)>, local: &mut Self| {
            local.clear();
            task.into_iter().try_for_each(|(part, times)| {
                encoder.pieces(part, &Special::Text, |word| local.add(word, times))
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
        job: Job,
    ) -> Result<()> {
        let cut = |text: &str| match text.rfind('\n').filter(|_| by_line) {
            Some(at) => Some(Cut {
                at: at + 1,
                continues: 0,
            }),
            None => splitter.last_cut(text.into(), 0, Order::Any),
        };
        let count = |(encoder, scratch): &mut (Encoder, _), block: Block, local: &mut Self| {
            local.clear();
            let mut add =
                |part: Part| encoder.pieces(part, &Special::Text, |word| local.add(word, 1));
            block.documents(scratch, |text| match block.span().kind {
                Kind::Text if by_line => text
                    .split_inclusive('\n')
                    .try_for_each(|line| add(Part::whole(line.into()))),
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
        words.for_each(|(word, count)| local.add(word, count));
        self.absorb(&local, weight)
    }

    fn clear(&mut self) {
        self.index.clear();
        self.entries.clear();
        self.arena.clear();
    }

    #[inline(always)]
    fn add(&mut self, word: &[u8], count: u64) {
        let key = self.hasher.key(word, word.len());
        let hash = self.hasher.seeds.hash(key);
        let same = |&at: &u32| {
            let entry = &self.entries[at as usize];
            entry.key == key && (word.len() <= INLINE || entry.word(&self.arena) == word)
        };
        match self.index.find(hash, same) {
            // A count that saturates is refused by `absorb`.
            Some(&at) => {
                let entry = &mut self.entries[at as usize];
                entry.count = entry.count.saturating_add(count);
            }
            None => self.insert(key, word, count),
        }
    }

    fn insert(&mut self, key: Key, word: &[u8], count: u64) {
        let (start, len) = (self.arena.len(), word.len());
        self.arena.extend_from_slice(word);
        self.entries.push(Entry {
            key,
            count,
            start,
            len,
        });
        let hash = |&at: &u32| self.hasher.seeds.hash(self.entries[at as usize].key);
        let at = self.entries.len() as u32 - 1;
        self.index.insert_unique(hash(&at), at, hash);
    }

    fn absorb(&mut self, other: &Self, weight: u64) -> Result<()> {
        for (word, count) in other.iter().filter(|(word, _)| !word.is_empty()) {
            let count = count.saturating_mul(weight);
            self.volume += count as u128 * (word.len() as u128 + 1);
            if self.volume > u64::MAX as u128 {
                return Err(Error::limit(
                    "the weighted size of the corpus",
                    "2**64 bytes",
                ));
            }
            self.add(word, count);
        }
        if let Some(cap) = self.cap.filter(|&cap| self.entries.len() > cap) {
            self.cull(cap - cap / 4);
        }
        // Trainers number each byte, and the two places after each word, with 32 bits.
        if self.arena.len() + 2 * self.entries.len() > 4_000_000_000 {
            return Err(Error::limit(
                "the size of the distinct words (see max_words)",
                "4 GB",
            ));
        }
        Ok(())
    }

    /// Keeps the words that can have been met most often. Crediting a newcomer with what it may have
    /// missed, as in lossy counting, gives the end of a corpus the same chance as its start.
    fn cull(&mut self, keep: usize) {
        self.missed.resize(self.entries.len(), self.culled);
        let at_most = |at: usize| self.entries[at].count.saturating_add(self.missed[at]);
        let mut order: Vec<usize> = (0..self.entries.len()).collect();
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
            kept.insert(entry.key, entry.word(&self.arena), entry.count);
            kept.missed.push(self.missed[at]);
        }
        *self = kept;
    }
}
