//! BPE over bytes or characters, as tokenizers, tiktoken and sentencepiece each define it.

mod alphabet;
mod merge;
mod shortcuts;
mod symbols;

use std::ops::Range;

pub use alphabet::Alphabet;
use merge::{Merge, Rules, Symbol, Words};
use shortcuts::Shortcuts;

use super::{Input, Output, Policy, Sampler, Token};
use crate::joints::{Joints, is_dense};
use crate::key::Key;
use crate::simd::{self, Backend, Block};
use crate::spec::{self, Merges};
use crate::table::{MAX_VALUE, Query, Table};
use crate::trie::Trie;
use crate::vocab::{Index, Kind, Vocab};
use crate::{Error, Result};

/// The id of a symbol that has no token.
const NONE: u32 = u32::MAX;
/// In bytes, each of which takes some 50 to merge.
const MAX_WORD: usize = 32 << 20;

pub struct Bpe {
    ranks: Ranks,
    alphabet: Alphabet,
    /// SentencePiece's user-defined pieces, which are matched whole and never merge.
    frozen: Option<Trie>,
    /// A symbol may be an unused piece, or a control piece that is one wide character.
    has_irregular_kinds: bool,
    shortcuts: Option<Shortcuts>,
    /// All but the merges.
    options: spec::Bpe,
}

enum Ranks {
    /// A pair of ids gives a rank and an id. The list has the ids by rank.
    Listed(Table<8>, Vec<u32>),
    /// The vocabulary gives an id, which is the rank.
    ById,
    /// The vocabulary gives an id. The list has the ranks by id plus one, after that of no id.
    ByScore(Vec<u32>),
}

#[derive(Default)]
pub struct Scratch {
    words: Words,
    queries: Vec<Query>,
    /// For each input, its symbols, and the token that it is as a whole.
    started: Vec<(Range<usize>, Option<u32>)>,
}

impl Ranks {
    fn new(vocab: &Vocab, merges: &Merges) -> Result<Self> {
        Ok(match merges {
            Merges::Listed(merges) if merges.len() > MAX_VALUE as usize => {
                return Err(Error::limit("the number of merges", MAX_VALUE));
            }
            Merges::Listed(merges) => {
                let mut table = Table::new(merges.len());
                let entries = merges
                    .iter()
                    .zip(0..)
                    .map(|(&[left, right, id], rank)| (Key::pair(left, right), rank, id));
                table.fill(entries, |_, _| true);
                Self::Listed(table, merges.iter().map(|merge| merge[2]).collect())
            }
            Merges::ById => Self::ById,
            Merges::ByScore(scores) => {
                let mergeable = vocab.iter().filter(|entry| {
                    matches!(entry.2, Kind::Normal | Kind::UserDefined | Kind::Unused)
                });
                let mut order: Vec<_> =
                    mergeable.map(|(id, ..)| (scores[id as usize], id)).collect();
                order.sort_by(|a, b| b.0.total_cmp(&a.0));
                let mut list = vec![Merge::NEVER.rank; vocab.id_bound() as usize + 1];
                for (equals, rank) in order.chunk_by(|a, b| a.0.total_cmp(&b.0).is_eq()).zip(0..) {
                    equals.iter().for_each(|&(_, id)| list[id as usize + 1] = rank);
                }
                Self::ByScore(list)
            }
        })
    }
}

impl Bpe {
    pub fn new(vocab: &Vocab, spec: &spec::Bpe, alphabet: Alphabet) -> Result<Self> {
        let (mut frozen, mut has_irregular_kinds) = (Vec::new(), false);
        for (id, token, kind) in vocab.iter() {
            match kind {
                Kind::UserDefined => frozen.extend(str::from_utf8(token).map(|token| (token, id))),
                Kind::Unused => has_irregular_kinds = true,
                Kind::Control | Kind::Unknown => has_irregular_kinds |= !token.is_ascii(),
                _ => {}
            }
        }
        let ranks = Ranks::new(vocab, &spec.merges)?;
        // Shortcuts go by bytes, so every symbol must be the bytes that it covers.
        let has_stand_ins =
            spec.end_of_word.is_some() || spec.unk.is_some() && alphabet.singles.contains(&NONE);
        Ok(Self {
            shortcuts: (vocab.is_byte_level() && !has_stand_ins && !vocab.is_empty())
                .then(|| Shortcuts::new(vocab, &ranks)),
            ranks,
            alphabet,
            frozen: (!frozen.is_empty()).then(|| Trie::new(frozen.into_iter())).transpose()?,
            has_irregular_kinds,
            options: spec::Bpe {
                merges: Merges::ById,
                prefix: spec.prefix.clone(),
                suffix: spec.suffix.clone(),
                ..*spec
            },
        })
    }

    pub fn job<'a>(
        &'a self,
        vocab: &'a Vocab,
        joints: Option<&'a Joints>,
        padded: &'a [u8],
    ) -> Job<'a> {
        let by_text = !matches!(self.ranks, Ranks::Listed(..));
        let index = (by_text || self.options.ignore_merges).then(|| vocab.index());
        Job {
            bpe: self,
            vocab,
            index,
            joints,
            padded,
            banned: None,
            interrupted: None,
            shortcuts: None,
        }
    }
}

/// The model at work on one text.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    bpe: &'a Bpe,
    vocab: &'a Vocab,
    /// Present if tokens are looked up by their text.
    index: Option<Index<'a>>,
    joints: Option<&'a Joints>,
    padded: &'a [u8],
    banned: Option<&'a dyn Fn(u32) -> bool>,
    interrupted: Option<&'a (dyn Fn() -> bool + Sync)>,
    shortcuts: Option<&'a Shortcuts>,
}

impl Rules for Job<'_> {
    #[inline(always)]
    fn ask(&self, left: &Symbol, right: &Symbol) -> Query {
        match (&self.bpe.ranks, self.index) {
            (Ranks::Listed(table, _), _) => table.ask(Key::pair(left.id, right.id)),
            (_, Some(index)) => index.ask(self.padded, left.start as usize..right.end as usize),
            (_, None) => unreachable!("the job has an index"),
        }
    }

    #[inline(always)]
    fn answer(&self, query: Query, left: &Symbol, right: &Symbol) -> Merge {
        let found = |index: Index| {
            index.answer(query, self.padded, left.start as usize..right.end as usize)
        };
        let merge = match (&self.bpe.ranks, self.index) {
            (Ranks::Listed(table, _), _) => {
                let found = table.answer(query, |_| true);
                Merge {
                    rank: found.successor().wrapping_sub(1).min(Merge::NEVER.rank),
                    id: found.extra(),
                }
            }
            (Ranks::ById, Some(index)) => {
                let id = found(index).successor().wrapping_sub(1);
                Merge { rank: id.min(Merge::NEVER.rank), id }
            }
            (Ranks::ByScore(_), _) if self.is_frozen(left) || self.is_frozen(right) => Merge::NEVER,
            (Ranks::ByScore(ranks), Some(index)) => {
                let successor = found(index).successor();
                Merge { rank: ranks[successor as usize], id: successor.wrapping_sub(1) }
            }
            (_, None) => unreachable!("the job has an index"),
        };
        if self.bans(merge.id) { Merge::NEVER } else { merge }
    }

    fn interrupted(&self) -> bool {
        self.interrupted.is_some_and(|interrupted| interrupted())
    }

    fn retries(&self) -> bool {
        !matches!(self.bpe.ranks, Ranks::ByScore(_))
    }

    #[inline(always)]
    fn known(&self, left: &Symbol, right: &Symbol) -> Option<Merge> {
        let shortcuts = self.shortcuts.filter(|_| right.end - left.start == 2)?;
        Some(shortcuts.pair(self.padded[left.start as usize], self.padded[right.start as usize]))
    }
}

impl<'a> Job<'a> {
    /// Appends the tokens of each input, and its [`Output`].
    pub fn encode<'p: 'a>(
        mut self,
        inputs: &[Input],
        policy: &mut Policy<'p>,
        scratch: &mut Scratch,
        out: &mut Output,
    ) -> Result<()> {
        (self.banned, self.interrupted) = (policy.banned, policy.interrupted);
        if inputs.iter().any(|input| input.range().len() > MAX_WORD) {
            return Err(Error::limit("a word that BPE cannot cut", "32 MiB"));
        }
        if policy.banned.is_none() && policy.sampler.is_none() {
            self.shortcuts = self.bpe.shortcuts.as_ref();
        }
        let sampler = policy.sampler.as_deref_mut();
        Backend::chosen().run(Encode { job: self, inputs, sampler, scratch, out })
    }

    /// Fragments are cut between dense characters, so anything else is a piece wherever it stands.
    #[inline(always)]
    fn may_be_fragment(&self, input: &Input) -> bool {
        let bytes = &self.padded[input.range()];
        self.joints.is_some()
            && bytes.len() >= 3
            && (is_dense(bytes[0]) || is_dense(bytes[bytes.len() - 3]))
    }

    /// Emits the merged symbols, or `whole`: the token that the input is, if that is looked up.
    #[inline(always)]
    fn conclude<'s>(
        &self,
        input: &Input,
        symbols: impl Iterator<Item = &'s Symbol>,
        whole: Option<u32>,
        out: &mut Output,
    ) -> Result<()> {
        let first = out.tokens.len();
        self.emit(symbols, &mut out.tokens)?;
        let mut firm = true;
        if let Some(id) = whole {
            // Some vocabularies hold tokens that their merges never reach, and that a fragment
            // therefore is not.
            let merged = out.tokens.len() - first;
            firm = merged == 0 || merged == 1 && out.tokens[first].id == id;
            if merged == 0 || input.is_whole_piece {
                out.tokens.truncate(first);
                out.tokens.push(Token { id, start: input.start, end: input.end });
            }
        }
        out.close(firm);
        Ok(())
    }

    #[inline(always)]
    fn bans(&self, id: u32) -> bool {
        self.banned.is_some_and(|banned| banned(id))
    }

    #[inline(always)]
    fn is_frozen(&self, symbol: &Symbol) -> bool {
        self.bpe.frozen.is_some() && self.vocab.kind(symbol.id) == Some(Kind::UserDefined)
    }
}

struct Encode<'a, 'b> {
    job: Job<'a>,
    inputs: &'b [Input],
    sampler: Option<&'b mut Sampler>,
    scratch: &'b mut Scratch,
    out: &'b mut Output,
}

impl simd::Job for Encode<'_, '_> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<B: Block>(self) -> Result<()> {
        let Self { job, inputs, mut sampler, scratch: Scratch { words, queries, started }, out } =
            self;
        let whole = job.index.filter(|_| job.bpe.options.ignore_merges && sampler.is_none());
        for inputs in inputs.chunks(merge::LANES) {
            words.clear();
            started.clear();
            queries.clear();
            if let Some(index) = whole {
                queries.extend(inputs.iter().map(|input| index.ask(job.padded, input.range())));
            }
            for (i, input) in inputs.iter().enumerate() {
                let id = whole
                    .and_then(|index| index.answer(queries[i], job.padded, input.range()).value());
                let (id, first) = (id.filter(|&id| !job.bans(id)), words.len());
                if id.is_none() || job.may_be_fragment(input) {
                    job.start(input.range(), words)?;
                    words.merge(first..words.len(), &job, sampler.as_deref_mut())?;
                }
                started.push((first..words.len(), id));
            }
            words.finish::<B>(&job);
            for (input, (word, id)) in inputs.iter().zip(started.iter().cloned()) {
                job.conclude(input, words.symbols(word), id, out)?;
            }
        }
        Ok(())
    }
}
