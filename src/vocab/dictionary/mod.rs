//! Word lists with UNK folding. Ids are `i32` bit patterns held as `u32`.
//!
//! A dictionary is a trie that never changes and may be mapped from a file, under a small patch of
//! the words added and removed since it was built.

mod best;
mod block;
mod growing;
mod image;
mod links;
mod longest;
mod patch;
mod words;

use std::borrow::Cow;
use std::sync::Arc;

pub use self::growing::{SHORT, Scan, Tally};
use self::links::Links;
use self::patch::{Patch, Patched};
use self::words::Words;
use crate::Result;
use crate::base::hash::bloom::{BloomFilter, pair_key};
use crate::base::lazy::Once;
use crate::vocab::trie::{Array, NONE, Trie, Walk};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    Longest,
    Fewest,
    Likeliest,
}

#[derive(Clone, Debug)]
pub struct DictionaryOptions {
    pub strategy: Strategy,
    /// The key of the UNK id. It is not a word.
    pub unk: Arc<str>,
    pub unk_id: u32,
    pub fold_unk: bool,
}

impl DictionaryOptions {
    /// Turns an id into a value in the trie, and back. UNK, which is no word's id, becomes `NONE`.
    #[inline(always)]
    fn flip(&self, id: u32) -> u32 {
        id ^ !self.unk_id
    }
}

/// A word that is not empty and not the UNK key. With the UNK id, it is absent.
#[derive(Clone, Copy, Debug)]
pub struct WordEntry<'a> {
    pub word: &'a str,
    pub id: u32,
    /// Positive. Only `Strategy::Likeliest` keeps it.
    pub frequency: f64,
}

#[derive(Clone, Debug)]
pub struct Dictionary {
    rules: DictionaryOptions,
    totals: Totals,
    base: Arc<Base>,
    patch: Arc<Patch>,
    /// Built when a text first needs them, which ordinary text never does.
    links: Arc<Once<Links>>,
}

#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Totals {
    words: u64,
    frequency: f64,
    /// Above every id that a word has had, and not negative.
    next_id: i64,
}

impl Totals {
    fn add(&mut self, entry: &WordEntry) {
        self.words = self.words.wrapping_add(1);
        self.frequency += entry.frequency;
        self.next_id = self.next_id.max(entry.id as i32 as i64 + 1);
    }
}

#[derive(Debug)]
struct Base {
    trie: Trie,
    /// By slot, for `Strategy::Likeliest` only.
    frequencies: Array<f64>,
    /// The symbols of neighbours in any word.
    pairs: BloomFilter<Array<u64>>,
    words: Once<Words>,
}

impl Dictionary {
    /// The words of `entries` must differ, and none may have the UNK id.
    pub fn new<'a>(
        rules: DictionaryOptions,
        entries: impl Iterator<Item = WordEntry<'a>> + Clone,
    ) -> Result<Self> {
        let mut totals = Totals::default();
        let counted = entries.clone().inspect(|entry| totals.add(entry));
        let trie = Trie::new(counted.map(|entry| (entry.word, rules.flip(entry.id))))?;
        let walker = trie.walker();
        let mut pairs = BloomFilter::with_capacity(trie.nodes().len());
        for entry in entries.clone() {
            let symbols = entry.word.chars().map(|c| walker.symbol(c));
            symbols.reduce(|a, b| {
                pairs.insert(pair_key(a, b));
                b
            });
        }
        let mut frequencies = Vec::new();
        if rules.strategy == Strategy::Likeliest {
            frequencies.resize(trie.nodes().len(), 0.0);
            for entry in entries.filter(|entry| !entry.word.is_empty()) {
                let node = walker.descend(entry.word).expect("just inserted");
                frequencies[node.slot as usize] = entry.frequency;
            }
        }
        let frequencies = Array::Owned(frequencies);
        let pairs = BloomFilter::from_words(Array::Owned(pairs.into_words()));
        Ok(Self::of(rules, totals, Base { trie, frequencies, pairs, words: Once::new() }))
    }

    fn of(rules: DictionaryOptions, totals: Totals, base: Base) -> Self {
        Self { rules, totals, base: Arc::new(base), patch: Arc::default(), links: Arc::default() }
    }

    pub fn rules(&self) -> &DictionaryOptions {
        &self.rules
    }

    #[inline(always)]
    fn trie(&self) -> Patched<'_> {
        self.patch.over(&self.base)
    }

    /// Calls `emit(id, start, end)`, in bytes, for each token of `text`, which is under 4 GiB.
    pub fn encode(
        &self,
        text: &str,
        interrupted: &dyn Fn() -> bool,
        emit: impl FnMut(u32, usize, usize),
    ) -> Result<()> {
        let mut tokens =
            Tokens { mask: self.rules.flip(0), fold: self.rules.fold_unk, start: 0, end: 0, emit };
        match self.rules.strategy {
            Strategy::Longest => self.encode_longest(text, &mut tokens),
            _ => self.encode_best(text, &mut tokens, interrupted)?,
        }
        tokens.close_unknown();
        Ok(())
    }

    /// Whether a word may hold `a` and then `b`. If not, any text may be cut between them, though
    /// an UNK on each side is then still to be folded.
    pub fn may_join(&self, a: char, b: char) -> bool {
        let trie = self.base.trie.walker();
        let pair = pair_key(trie.symbol(a), trie.symbol(b));
        self.base.pairs.may_contain(pair) || self.patch.has_pair(a, b)
    }

    /// Whether any text may be cut between `a` and `b`, UNK folding included.
    pub fn is_safe_cut(&self, a: char, b: char) -> bool {
        let trie = self.trie();
        let known = |c| trie.first(trie.symbol(c)).value != NONE;
        !self.may_join(a, b) && (!self.rules.fold_unk || known(a) || known(b))
    }

    pub fn unk(&self) -> u32 {
        self.rules.unk_id
    }

    /// The UNK id, if adjacent unknown characters fold into one.
    pub fn folded_unk(&self) -> Option<u32> {
        self.rules.fold_unk.then_some(self.rules.unk_id)
    }

    pub fn id(&self, word: &str) -> Option<u32> {
        if word == &*self.rules.unk {
            return Some(self.rules.unk_id);
        }
        Some(self.rules.flip(self.trie().get(word)?))
    }

    /// Of words that share an id, the first in code point order.
    pub fn word(&self, id: u32) -> Option<Cow<'_, str>> {
        if id == self.rules.unk_id {
            return Some(Cow::Borrowed(&self.rules.unk));
        }
        let mut built = self.built_words().with_id(id);
        if self.patch.is_empty() {
            return built.next().map(Cow::Borrowed);
        }
        let current = |word: &&str| self.id(word) == Some(id);
        let added = self.patch.added.with_id(id).find(current);
        built.find(current).into_iter().chain(added).min().map(Cow::Borrowed)
    }

    fn built_words(&self) -> &Words {
        let unpatched = || self.words(Patch::default().over(&self.base));
        self.base.words.get_or_init(unpatched)
    }

    /// Every word with its id, by rising id, and then the UNK key.
    pub fn entries(&self) -> Vec<(String, u32)> {
        let words = self.words(self.trie());
        let all = words.iter().chain([(&*self.rules.unk, self.rules.unk_id)]);
        all.map(|(word, id)| (word.to_owned(), id)).collect()
    }

    fn words(&self, trie: Patched) -> Words {
        let mut words = Words::default();
        trie.visit(|word, _, node| {
            if node.value != NONE {
                words.push(word, self.rules.flip(node.value));
            }
        });
        words.sort();
        words
    }

    /// The number of entries, UNK included.
    pub fn size(&self) -> usize {
        (self.totals.words as usize).saturating_add(1)
    }

    /// An id that no word has had: the next above them all, which may be past `i32::MAX` or UNK's.
    pub fn next_id(&self) -> i64 {
        self.totals.next_id
    }

    /// A dictionary with `changes` made in order. This one stays as it is.
    pub fn changed(&self, changes: &[WordEntry]) -> Result<Self> {
        let (mut patch, mut totals) = (Patch::clone(&self.patch), self.totals);
        let weighted = self.rules.strategy == Strategy::Likeliest;
        for entry in changes {
            let trie = patch.over(&self.base);
            let old = trie.descend(entry.word).filter(|node| node.value != NONE);
            if let Some(old) = old {
                totals.words = totals.words.wrapping_sub(1);
                totals.frequency -= trie.frequency(old.slot);
            }
            let value = self.rules.flip(entry.id);
            if value != NONE {
                totals.add(entry);
                patch.added.push(entry.word, entry.id);
            }
            if value != NONE || old.is_some() {
                let frequency = weighted.then_some(entry.frequency);
                patch.set(&self.base, entry.word, value, frequency);
            }
        }
        patch.added.sort();
        let changed =
            Self { totals, patch: Arc::new(patch), links: Arc::default(), ..self.clone() };
        if changed.patch.is_full() {
            return changed.rebuilt();
        }
        Ok(changed)
    }

    /// The same dictionary without a patch.
    fn rebuilt(&self) -> Result<Self> {
        let (trie, mut words, mut frequencies) = (self.trie(), Words::default(), Vec::new());
        trie.visit(|word, _, node| {
            if node.value != NONE {
                words.push(word, self.rules.flip(node.value));
                frequencies.push(trie.frequency(node.slot));
            }
        });
        let entries = words.iter().zip(&frequencies);
        let entries = entries.map(|((word, id), &frequency)| WordEntry { word, id, frequency });
        Ok(Self { totals: self.totals, ..Self::new(self.rules.clone(), entries)? })
    }
}

/// Takes a token's id, start and end.
trait Emit: FnMut(u32, usize, usize) {}
impl<F: FnMut(u32, usize, usize)> Emit for F {}

/// Takes each token's value and end, folds unknown characters, and passes on ids and spans.
struct Tokens<F> {
    mask: u32,
    fold: bool,
    /// Unknown characters not yet passed on.
    start: usize,
    end: usize,
    emit: F,
}

impl<F: Emit> Tokens<F> {
    #[inline(always)]
    fn push(&mut self, value: u32, end: usize) {
        if value != NONE || !self.fold {
            self.close_unknown();
            (self.emit)(value ^ self.mask, self.end, end);
            self.start = end;
        }
        self.end = end;
    }

    #[inline(always)]
    fn close_unknown(&mut self) {
        if self.start < self.end {
            (self.emit)(NONE ^ self.mask, self.start, self.end);
        }
    }
}
