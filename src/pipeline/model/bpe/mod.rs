//! BPE over bytes or characters, as tokenizers, tiktoken and sentencepiece each define it.

mod alphabet;
mod lanes;
mod long;
mod pairs;
mod ranks;
mod shortcuts;
mod symbols;
mod tree;

use std::ops::Range;

pub use alphabet::Alphabet;
use lanes::{LANE, LANES, Lanes};
pub use pairs::MAX_LISTED;
use ranks::{ByText, Ranks, Rules};
use shortcuts::Shortcuts;

use super::{ModelOutput, Policy, Sampler, SpanInput, Token};
use crate::base::hash::table::Query;
use crate::base::memory::reserve;
use crate::base::simd::{self, Backend, Vector};
use crate::spec::{self, Merges};
use crate::vocab::adjacency::{Adjacency, is_dense};
use crate::vocab::trie::Trie;
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

/// The id of a symbol that has no token.
const NONE: u32 = u32::MAX;
/// The longest word, in bytes. Merging needs about 50 bytes of memory for each.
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
    options: spec::BpeSpec,
}

#[derive(Default)]
pub struct Scratch {
    /// Those of several words, one after another.
    symbols: Vec<Token>,
    lanes: Lanes,
    /// The words that are too long for a lane, or have a policy.
    long: Vec<Range<usize>>,
    merging: Vec<long::Word>,
    queries: Vec<Query>,
    words: Vec<Word>,
}

struct Word {
    symbols: Symbols,
    /// The token that it is as a whole, if that is looked up.
    whole: Option<u32>,
}

enum Symbols {
    InLane(usize),
    Long(usize),
    /// Too few to merge.
    Few(Range<usize>),
}

impl Bpe {
    pub fn new(vocab: &Vocab, spec: &spec::BpeSpec, alphabet: Alphabet) -> Result<Self> {
        let (mut frozen, mut has_irregular_kinds) = (Vec::new(), false);
        for (id, token, kind) in vocab.iter() {
            match kind {
                TokenKind::UserDefined => {
                    frozen.extend(str::from_utf8(token).map(|token| (token, id)))
                }
                TokenKind::Unused => has_irregular_kinds = true,
                TokenKind::Control | TokenKind::Unknown => has_irregular_kinds |= !token.is_ascii(),
                _ => {}
            }
        }
        let ranks = Ranks::new(vocab, &spec.merges)?;
        // Shortcuts go by bytes, so every symbol must be the bytes that it covers.
        let plain = spec.prefix.is_empty() && spec.suffix.is_empty() && spec.end_of_word.is_none();
        let has_stand_ins =
            vocab.is_byte_level() && spec.unk.is_some() && alphabet.singles.contains(&NONE);
        Ok(Self {
            shortcuts: (plain && frozen.is_empty() && !has_stand_ins && !vocab.is_empty())
                .then(|| Shortcuts::new(vocab, &spec.merges, &ranks)),
            ranks,
            alphabet,
            frozen: (!frozen.is_empty()).then(|| Trie::new(frozen.into_iter())).transpose()?,
            has_irregular_kinds,
            options: spec::BpeSpec {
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
        adjacency: Option<&'a Adjacency>,
        padded: &'a [u8],
    ) -> Job<'a> {
        Job { bpe: self, vocab, adjacency, padded, banned: None, interrupted: None }
    }
}

/// The model at work on one text.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    bpe: &'a Bpe,
    vocab: &'a Vocab,
    adjacency: Option<&'a Adjacency>,
    padded: &'a [u8],
    banned: Option<&'a dyn Fn(u32) -> bool>,
    interrupted: Option<&'a (dyn Fn() -> bool + Sync)>,
}

impl<'a> Job<'a> {
    /// Appends the tokens of each input, and its [`ModelOutput`].
    pub fn encode<'p: 'a>(
        mut self,
        inputs: &[SpanInput],
        policy: &mut Policy<'p>,
        scratch: &mut Scratch,
        out: &mut ModelOutput,
    ) -> Result<()> {
        (self.banned, self.interrupted) = (policy.banned, policy.interrupted);
        if inputs.iter().any(|input| input.range().len() > MAX_WORD) {
            return Err(Error::limit("a word that BPE cannot cut", "32 MiB"));
        }
        let (job, sampler, backend) = (self, policy.sampler.as_deref_mut(), Backend::chosen());
        match self.bpe.ranks.by_pair() {
            Some(rules) => backend.run(Encode { job, rules, inputs, sampler, scratch, out }),
            None => {
                backend.run(Encode { job, rules: self.by_text(), inputs, sampler, scratch, out })
            }
        }
    }

    #[inline(always)]
    fn by_text(&self) -> ByText<'a> {
        self.bpe.ranks.by_text(self.vocab, self.padded, self.bpe.frozen.is_some())
    }

    #[inline(never)]
    fn merge_long(
        &self,
        symbols: &mut [Token],
        words: &mut [Range<usize>],
        rules: impl Rules,
        sampler: Option<&mut Sampler>,
        scratch: &mut Vec<long::Word>,
    ) -> Result<()> {
        let (Self { banned, interrupted, .. }, retries) = (*self, self.bpe.ranks.retries());
        Backend::chosen().run(long::Long {
            symbols,
            words,
            scratch,
            rules,
            banned,
            interrupted,
            sampler,
            retries,
        })
    }

    /// Fragments are cut between dense characters, so anything else is a piece wherever it stands.
    #[inline(always)]
    fn may_be_fragment(&self, input: &SpanInput) -> bool {
        let bytes = &self.padded[input.range()];
        self.adjacency.is_some()
            && bytes.len() >= 3
            && (is_dense(bytes[0]) || is_dense(bytes[bytes.len() - 3]))
    }

    /// The most tokens that an input's `merged` symbols can become. Some are taken apart again.
    #[inline(always)]
    fn most_tokens(&self, input: &SpanInput, merged: usize) -> usize {
        let are_final = self.vocab.is_byte_level() && !self.bpe.has_irregular_kinds;
        1 + if are_final { merged } else { merged.max(input.range().len()) }
    }

    /// Emits the merged symbols, or `whole`: the token that the input is, if that is looked up.
    #[inline(always)]
    fn conclude<'s>(
        &self,
        input: &SpanInput,
        symbols: impl Iterator<Item = &'s Token>,
        whole: Option<u32>,
        out: &mut ModelOutput,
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
}

struct Encode<'a, 'b, R> {
    job: Job<'a>,
    rules: R,
    inputs: &'b [SpanInput],
    sampler: Option<&'b mut Sampler>,
    scratch: &'b mut Scratch,
    out: &'b mut ModelOutput,
}

impl<R: Rules> simd::Kernel for Encode<'_, '_, R> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<B: Vector>(self) -> Result<()> {
        let Self { job, rules, inputs, mut sampler, scratch, out } = self;
        let Scratch { symbols, lanes, long, merging, queries, words } = scratch;
        let index = (job.bpe.options.ignore_merges && sampler.is_none()).then(|| job.vocab.index());
        let is_usual = job.banned.is_none() && sampler.is_none();
        let shortcuts = job.bpe.shortcuts.as_ref().filter(|_| is_usual);
        for inputs in inputs.chunks(LANES) {
            symbols.clear();
            lanes.clear();
            long.clear();
            queries.clear();
            words.clear();
            if let Some(index) = index {
                queries
                    .extend(inputs.iter().map(|input| index.ask(job.padded, input.range(), true)));
            }
            for (i, input) in inputs.iter().enumerate() {
                let whole = index.and_then(|index| index.answer(&queries[i], job.padded).value());
                let (whole, first) = (whole.filter(|&id| !job.bans(id)), symbols.len());
                let mut bytes = None;
                if whole.is_none() || job.may_be_fragment(input) {
                    // A symbol for each byte, one that ends the word, and the lanes' padding.
                    reserve(symbols, input.range().len() + 1 + LANE)?;
                    bytes = job.start::<B>(rules, input.range(), shortcuts, symbols)?;
                }
                let known = |left: &Token, right: &Token| {
                    let shortcuts = bytes.filter(|_| right.end - left.start == 2)?;
                    Some(shortcuts.pair(*job.padded[left.start as usize..].first_chunk()?))
                };
                let symbols = match symbols.len() - first {
                    count @ (0 | 1) => Symbols::Few(first..first + count),
                    2..=LANE if is_usual => {
                        Symbols::InLane(lanes.add(symbols, first..symbols.len(), rules, known))
                    }
                    _ => {
                        long.push(first..symbols.len());
                        Symbols::Long(long.len() - 1)
                    }
                };
                words.push(Word { symbols, whole });
            }
            symbols.extend([Token::default(); LANE]);
            lanes.merge::<B>(symbols, rules);
            if !long.is_empty() {
                job.merge_long(symbols, long, rules, sampler.as_deref_mut(), merging)?;
            }
            for (input, word) in inputs.iter().zip(&*words) {
                let range = match &word.symbols {
                    Symbols::InLane(lane) => {
                        reserve(&mut out.tokens, job.most_tokens(input, LANE))?;
                        job.conclude(
                            input,
                            lanes.left(*lane).map(|at| &symbols[at]),
                            word.whole,
                            out,
                        )?;
                        continue;
                    }
                    Symbols::Long(nth) => &long[*nth],
                    Symbols::Few(range) => range,
                };
                reserve(&mut out.tokens, job.most_tokens(input, range.len()))?;
                job.conclude(input, symbols[range.clone()].iter(), word.whole, out)?;
            }
        }
        Ok(())
    }
}
