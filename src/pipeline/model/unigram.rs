//! Unigram: the tokens whose scores have the highest sum.
//!
//! tokenizers and sentencepiece round that sum differently, and so break near ties differently.
//! A path that wins by more than rounding could change holds wherever its text stands.

use super::{Policy, Sampler, Token};
use crate::base::memory::{self, reserve};
use crate::base::unicode::is_continuation;
use crate::text::byte_spelling::byte_token;
use crate::vocab::trie::lattice::{Cell, Judge, Lattice};
use crate::vocab::trie::{NONE, Trie, TrieState, TrieView, Walk};
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result, spec};

/// An unknown character scores this much less than the worst token.
const UNK_PENALTY: f64 = 10.0;

/// What sentencepiece scores a user-defined piece of this many bytes.
fn user_defined_score(len: usize) -> f64 {
    0.1 * (len as f64 - 1.0)
}

/// sentencepiece's sum after a user-defined piece that spells `text`.
pub fn past_user_defined(score: f64, text: &str) -> f64 {
    let len = text.len() + text.matches(' ').count() * ('▁'.len_utf8() - 1);
    let before = if score.abs() > RESTART { 0.0 } else { score as f32 };
    (before + user_defined_score(len) as f32).into()
}

pub struct Unigram {
    trie: Trie,
    /// By id, then the score of no token at all, then that of an unknown character.
    scores: Vec<f64>,
    unk: Option<u32>,
    /// With byte fallback, the token of each byte or `NONE`.
    bytes: Option<Vec<u32>>,
    pub(super) sentencepiece: bool,
    /// No character adds more than this to a sum, either way.
    largest: f64,
}

#[derive(Default)]
pub struct Scratch {
    best: Lattice<Lead>,
    sampled: Lattice<f64>,
    run: Vec<Token>,
}

impl Unigram {
    pub fn new(vocab: &Vocab, spec: &spec::UnigramSpec) -> Result<Self> {
        let mut scores = Vec::with_capacity(vocab.id_bound() as usize + 2);
        scores.resize(vocab.id_bound() as usize, 0.0);
        let (mut lowest, mut largest) = (f32::MAX as f64, 0f64);
        for (id, token, kind) in vocab.iter() {
            let score = spec.scores.get(id as usize).filter(|s| s.is_finite());
            let Some(&score) = score else {
                return Err(Error::format(format!("token {id}"), "no finite score"));
            };
            largest = largest.max(score.abs());
            if kind == TokenKind::Normal || !spec.sentencepiece {
                lowest = lowest.min(score);
            }
            scores[id as usize] = match kind {
                TokenKind::UserDefined if spec.sentencepiece => user_defined_score(token.len()),
                // No path has these, so `advance` must not count them.
                TokenKind::Unknown | TokenKind::Byte if spec.sentencepiece => f64::NAN,
                _ => score,
            };
        }
        scores.extend([f64::NEG_INFINITY, lowest - UNK_PENALTY]);
        if spec.sentencepiece {
            scores.iter_mut().for_each(|score| *score = *score as f32 as f64);
        }
        let matched = |kind| {
            !spec.sentencepiece || matches!(kind, TokenKind::Normal | TokenKind::UserDefined)
        };
        let tokens = vocab.iter().filter(|entry| matched(entry.2));
        let tokens = tokens.filter_map(|(id, token, _)| Some((str::from_utf8(token).ok()?, id)));
        let byte = |byte| vocab.id(byte_token(byte).as_bytes());
        let bytes = (0..=u8::MAX).map(|b| byte(b).unwrap_or(NONE));
        Ok(Self {
            trie: Trie::new(tokens)?,
            scores,
            unk: spec.unk,
            bytes: spec.byte_fallback.then(|| bytes.collect()),
            sentencepiece: spec.sentencepiece,
            largest: largest + UNK_PENALTY,
        })
    }

    /// Appends the tokens of `text`, which is a piece or a stretch of one that no token crosses.
    ///
    /// `score` is the reference's running sum: at the start of `text` on entry, and at its end on
    /// return. True if the answer is the same for any such sum, so that it may be cached.
    pub fn encode(
        &self,
        text: &str,
        score: &mut f64,
        policy: &mut Policy,
        scratch: &mut Scratch,
        out: &mut Vec<Token>,
    ) -> Result<bool> {
        let first = out.len();
        let rules = Policy { sampler: None, ..*policy };
        let scores = Scores(&self.scores);
        let mut safe = false;
        if let Some(sampler) = &mut policy.sampler {
            let (lattice, judge) = (&mut scratch.sampled, &mut Draw(scores, sampler));
            self.search(text, &rules, lattice, judge, 0.0)?;
            self.trace(text, lattice, out, |_| {})?;
        } else {
            let (lattice, initial) =
                (&mut scratch.best, Lead { best: *score, ..Sum::<true>::UNREACHED });
            let end = match self.sentencepiece {
                true => self.search(text, &rules, lattice, &mut Sum::<true>(scores), initial),
                false => self.search(text, &rules, lattice, &mut Sum::<false>(scores), initial),
            };
            let margin = self.margin(lattice.cells().len() as f64);
            (*score, safe) = (end?.best, true);
            self.trace(text, lattice, out, |lead| safe &= lead.best - lead.second > margin)?;
        }
        if let Some(unknown) = out[first..].iter().position(|t| self.is_unknown(t)) {
            scratch.run.clear();
            memory::extend(&mut scratch.run, out.drain(first + unknown..))?;
            let fused = |a: &Token, b: &Token| self.is_unknown(a) && self.is_unknown(b);
            for run in scratch.run.chunk_by(fused) {
                self.resolve(text, run, &rules, out)?;
            }
        }
        Ok(safe)
    }

    /// More than rounding can move two paths over this many characters apart by, whatever the sum
    /// before them.
    fn margin(&self, characters: f64) -> f64 {
        match self.sentencepiece {
            false => 5e-8 * self.largest,
            // Below 2^17, an addition in 32 bits is off by at most 2^-8.
            true if RESTART + characters * self.largest < (1 << 17) as f64 => {
                (characters + 2.0) / 127.0
            }
            true => f64::INFINITY,
        }
    }

    /// sentencepiece's sum after the best path `ids` over `text`, unless only a search can tell.
    #[inline(always)]
    pub fn advance(&self, score: f64, ids: &[u32], text: &[u8]) -> Option<f64> {
        let add = |sum: f32, id: usize| sum + self.scores[id] as f32;
        let sum = match ids {
            &[id] if Some(id) == self.unk => {
                let characters = text.iter().filter(|&&byte| !is_continuation(byte));
                characters.fold(score as f32, |sum, _| add(sum, self.scores.len() - 1))
            }
            _ => ids.iter().fold(score as f32, |sum, &id| add(sum, id as usize)),
        };
        (!sum.is_nan() && score.abs() + text.len() as f64 * self.largest < RESTART)
            .then_some(sum as f64)
    }

    #[inline(always)]
    fn search<J: Judge>(
        &self,
        text: &str,
        policy: &Policy,
        lattice: &mut Lattice<J::Score>,
        judge: &mut J,
        initial: J::Score,
    ) -> Result<J::Score> {
        let (trie, interrupted) = (self.trie.walker(), policy.interrupted.unwrap_or(&|| false));
        if policy.banned.is_none() {
            return lattice.search(trie, text, judge, initial, interrupted);
        }
        let unk = self.unk;
        lattice.search(Allowed { trie, policy, unk }, text, judge, initial, interrupted)
    }

    /// Appends the best path, with `NONE` for each unknown character, and shows `see` its scores.
    #[inline(always)]
    fn trace<S: Copy>(
        &self,
        text: &str,
        lattice: &Lattice<S>,
        out: &mut Vec<Token>,
        mut see: impl FnMut(S),
    ) -> Result<()> {
        // tokenizers wants an UNK as soon as one leads anywhere, even if bytes will replace it.
        let unknown = |cell: &Cell<S>| cell.value == NONE;
        if self.unk.is_none() && !self.sentencepiece && lattice.cells().iter().any(unknown) {
            return Err(Error::missing_unk(text));
        }
        let first = out.len();
        for (bytes, cell) in lattice.backwards() {
            see(cell.score);
            memory::push(out, Token { id: cell.value, start: bytes.start, end: bytes.end })?;
        }
        out[first..].reverse();
        Ok(())
    }

    /// In tokenizers the UNK token's own spelling matches, and fuses with unknown neighbours.
    #[inline(always)]
    fn is_unknown(&self, token: &Token) -> bool {
        token.id == NONE || Some(token.id) == self.unk
    }

    /// Appends what becomes of one known token, or of a run of unknown ones.
    fn resolve(
        &self,
        text: &str,
        run: &[Token],
        policy: &Policy,
        out: &mut Vec<Token>,
    ) -> Result<()> {
        if !self.is_unknown(&run[0]) {
            return memory::push(out, run[0]);
        }
        let (start, end) = (run[0].start, run[run.len() - 1].end);
        let source = &text[start as usize..end as usize];
        let usable = |id: &u32| *id != NONE && !policy.bans(*id, self.unk);
        // tokenizers looks the whole run up before it gives up on it.
        let whole = self.trie.walker().get(source).filter(usable);
        let whole = whole.filter(|_| !self.sentencepiece);
        if let (None, Some(bytes)) = (whole, &self.bytes)
            && source.bytes().all(|byte| usable(&bytes[byte as usize]))
        {
            reserve(out, source.len())?;
            let mut character = start;
            for (after, byte) in (start + 1..).zip(source.bytes()) {
                let id = bytes[byte as usize];
                let mut token = Token { id, start, end };
                // In sentencepiece the last byte covers its character, and the others nothing.
                if self.sentencepiece {
                    token.start = character;
                    if text.is_char_boundary(after as usize) {
                        character = after;
                    }
                    token.end = character;
                }
                out.push(token);
            }
        } else {
            let id = whole.or(self.unk);
            let id = id.ok_or_else(|| Error::missing_unk(source))?;
            memory::push(out, Token { id, start, end })?;
        }
        Ok(())
    }
}

/// The trie without the banned tokens.
#[derive(Clone, Copy)]
struct Allowed<'a, 'p> {
    trie: TrieView<'a>,
    policy: &'a Policy<'p>,
    unk: Option<u32>,
}

impl Walk for Allowed<'_, '_> {
    #[inline(always)]
    fn symbol(self, c: char) -> u32 {
        self.trie.symbol(c)
    }

    #[inline(always)]
    fn step(self, from: TrieState, symbol: u32) -> Option<TrieState> {
        let mut state = self.trie.step(from, symbol)?;
        if state.value != NONE && self.policy.bans(state.value, self.unk) {
            state.value = NONE;
        }
        Some(state)
    }
}

#[derive(Clone, Copy)]
struct Scores<'a>(&'a [f64]);

impl Scores<'_> {
    /// Whether a node is a token is as good as random, so this does not branch on it.
    #[inline(always)]
    fn of(self, key: TrieState, single: bool) -> f64 {
        self.0[(key.value as usize).min(self.0.len() - 2 + single as usize)]
    }
}

/// sentencepiece's sums, in 32 bits, if `NARROW`; else tokenizers', in 64.
struct Sum<'a, const NARROW: bool>(Scores<'a>);

/// sentencepiece starts again from zero past this, before the sum loses too much precision.
const RESTART: f64 = 100_000.0;

impl<const NARROW: bool> Sum<'_, NARROW> {
    /// A sum of two 32-bit numbers rounds to the same whether or not it is first rounded to 64.
    #[inline(always)]
    fn rounded(sum: f64) -> f64 {
        if NARROW { sum as f32 as f64 } else { sum }
    }
}

#[derive(Clone, Copy)]
struct Lead {
    best: f64,
    second: f64,
}

impl<const NARROW: bool> Judge for Sum<'_, NARROW> {
    type Score = Lead;
    const UNREACHED: Lead = Lead { best: f64::NEG_INFINITY, second: f64::NEG_INFINITY };

    #[inline(always)]
    fn offer(&mut self, held: &mut Lead, before: Lead, key: TrieState, single: bool) -> bool {
        let (score, best) = (Self::rounded(before.best + self.0.of(key, single)), held.best);
        // Written so that each becomes one instruction, which `f64::max` does not.
        let beaten = if score < best { score } else { best };
        held.second = if beaten > held.second { beaten } else { held.second };
        held.best = if score > best { score } else { best };
        held.best.to_bits() != best.to_bits()
    }

    #[inline(always)]
    fn rebase(cells: &mut [Cell<Lead>]) {
        let offset = cells[0].score.best;
        if NARROW && offset.abs() > RESTART {
            cells
                .iter_mut()
                .for_each(|cell| cell.score.best = Self::rounded(cell.score.best - offset));
        }
    }
}

/// Sampling. A score is the log of the total weight of all paths to a place, and each path takes
/// the lead by its share of the total so far. Following the leaders back from the end then draws
/// a whole path in proportion to its weight.
struct Draw<'a>(Scores<'a>, &'a mut Sampler);

impl Judge for Draw<'_> {
    type Score = f64;
    const UNREACHED: f64 = f64::NEG_INFINITY;

    fn offer(&mut self, held: &mut f64, before: f64, key: TrieState, single: bool) -> bool {
        if key.value == NONE && !single {
            return false;
        }
        let (score, first) =
            (before + self.1.alpha * self.0.of(key, single), *held == Self::UNREACHED);
        *held = held.max(score) + (-(*held - score).abs()).exp().ln_1p();
        first || self.1.rng.f64() < (score - *held).exp()
    }
}
