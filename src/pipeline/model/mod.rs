//! Models: a piece in, tokens out. They run only when the cache misses.

mod bpe;

pub mod unigram;
pub mod wordpiece;

use std::ops::Range;

use bpe::Bpe;
pub use bpe::MAX_LISTED;
use unigram::Unigram;
use wordpiece::WordPiece;

use crate::base::memory;
use crate::base::parallel::both;
use crate::spec::{self, Spec};
use crate::vocab::adjacency::Adjacency;
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

/// A token and the bytes of its piece that it covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Token {
    pub id: u32,
    pub start: u32,
    pub end: u32,
}

/// What a call asks of the model beyond its usual answer.
#[derive(Default)]
pub struct Policy<'a> {
    /// Tokens to treat as if the vocabulary lacked them.
    pub banned: Option<&'a dyn Fn(u32) -> bool>,
    pub sampler: Option<&'a mut Sampler>,
    /// Asked now and then, during a very long word, whether to give up.
    pub interrupted: Option<&'a (dyn Fn() -> bool + Sync)>,
}

/// Random segmentation.
#[derive(Clone, Debug)]
pub struct Sampler {
    /// BPE: the chance of dropping a merge. Unigram: the power that probabilities are raised to.
    pub alpha: f64,
    pub rng: fastrand::Rng,
}

pub struct Model {
    kind: Algorithm,
    /// Present if pieces can be cut into fragments that are encoded apart.
    pub adjacency: Option<Adjacency>,
}

enum Algorithm {
    Bpe(Bpe),
    WordPiece(WordPiece),
    Unigram(Unigram),
    WordLevel { unk: Option<u32> },
}

#[derive(Default)]
pub struct ModelScratch {
    bpe: bpe::Scratch,
    unigram: unigram::Scratch,
    /// The longest text so far, in bytes. Every buffer here, and the output, follows it.
    pub longest: usize,
}

/// A piece, or a fragment of one, as bytes of a text.
#[derive(Clone, Copy)]
pub struct SpanInput {
    pub start: u32,
    pub end: u32,
    pub is_whole_piece: bool,
}

impl SpanInput {
    #[inline(always)]
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Default)]
pub struct ModelOutput {
    /// Their positions are in the whole text.
    pub tokens: Vec<Token>,
    /// For each input: where its tokens end, and whether they hold wherever its bytes are met.
    pub ends: Vec<(usize, bool)>,
}

impl ModelOutput {
    #[inline(always)]
    fn close(&mut self, firm: bool) {
        self.ends.push((self.tokens.len(), firm));
    }
}

pub struct ModelCall<'a> {
    pub vocab: &'a Vocab,
    /// Bytes to spare after the inputs make lookups quicker.
    pub text: &'a [u8],
    /// Unigram's running score: before each input on entry, and after the last on return.
    pub score: &'a mut f64,
    pub policy: Policy<'a>,
}

impl Model {
    pub fn new(spec: &Spec) -> Result<Self> {
        let vocab = &spec.vocab;
        // A control token of one character is unknown to a call that does not parse it.
        let is_one_char =
            |token: &[u8]| str::from_utf8(token).is_ok_and(|token| token.chars().count() == 1);
        let controls = spec
            .added
            .iter()
            .filter(|token| token.special && is_one_char(token.content.as_bytes()));
        let controls: Vec<_> = controls.map(|token| token.id).collect();
        let matchable = vocab.iter().filter(|&(id, token, kind)| match kind {
            TokenKind::Normal | TokenKind::UserDefined => !controls.contains(&id),
            TokenKind::Unused => !is_one_char(token),
            _ => false,
        });
        let tokens = matchable.map(|entry| entry.1);
        let is_large = vocab.len() > 10_000;
        let (adjacency, kind) = match &spec.model {
            spec::ModelSpec::Bpe(spec) => {
                let alphabet = bpe::Alphabet::new(vocab, spec);
                let adjacency = || {
                    alphabet.can_be_cut(vocab, spec).then(|| match vocab.is_byte_level() {
                        true => Adjacency::of_bytes(vocab.iter().map(|entry| entry.1)),
                        false => Adjacency::of_chars(
                            tokens.clone(),
                            alphabet.may_fuse(spec).then_some(b""),
                        ),
                    })
                };
                both(is_large, adjacency, || {
                    Bpe::new(vocab, spec, alphabet.clone()).map(Algorithm::Bpe)
                })
            }
            spec::ModelSpec::Unigram(spec) => {
                let unk = spec.unk.and_then(|id| vocab.get(id)).unwrap_or_default();
                let adjacency = || Some(Adjacency::of_chars(tokens.clone(), Some(unk)));
                both(is_large, adjacency, || Unigram::new(vocab, spec).map(Algorithm::Unigram))
            }
            spec::ModelSpec::WordPiece(spec) => {
                (None, WordPiece::new(vocab, spec).map(Algorithm::WordPiece))
            }
            spec::ModelSpec::WordLevel { unk } => (None, Ok(Algorithm::WordLevel { unk: *unk })),
            // A dictionary has no pieces, so the encoder calls it directly.
            spec::ModelSpec::Dictionary(_) => (None, Ok(Algorithm::WordLevel { unk: None })),
        };
        Ok(Self { kind: kind?, adjacency })
    }

    /// The model, if any piece's tokens may depend on a sum over all the text before it.
    #[inline(always)]
    pub fn summing(&self) -> Option<&Unigram> {
        match &self.kind {
            Algorithm::Unigram(unigram) if unigram.sentencepiece => Some(unigram),
            _ => None,
        }
    }

    /// Replaces the content of `out` with the tokens of each input.
    pub fn encode(
        &self,
        call: ModelCall,
        inputs: &[SpanInput],
        scratch: &mut ModelScratch,
        out: &mut ModelOutput,
    ) -> Result<()> {
        let ModelCall { vocab, text, score, mut policy } = call;
        out.tokens.clear();
        out.ends.clear();
        scratch.longest = scratch.longest.max(text.len());
        if let Algorithm::Bpe(bpe) = &self.kind {
            let job = bpe.job(vocab, self.adjacency.as_ref(), text);
            return job.encode(inputs, &mut policy, &mut scratch.bpe, out);
        }
        let (text, first_score) =
            (simdutf8::basic::from_utf8(text).expect("spans are UTF-8"), *score);
        for input in inputs {
            let (piece, first, mut firm) = (&text[input.range()], out.tokens.len(), true);
            match &self.kind {
                Algorithm::Bpe(_) => unreachable!("BPE takes its inputs together"),
                Algorithm::Unigram(unigram) => {
                    *score = first_score;
                    firm = unigram.encode(
                        piece,
                        score,
                        &mut policy,
                        &mut scratch.unigram,
                        &mut out.tokens,
                    )?;
                }
                Algorithm::WordPiece(wordpiece) => {
                    wordpiece.encode(piece, &policy, &mut out.tokens)?
                }
                Algorithm::WordLevel { unk } => {
                    let known = vocab.id(piece.as_bytes()).filter(|&id| !policy.bans(id, *unk));
                    let id = known.or(*unk).ok_or_else(|| Error::missing_unk(piece))?;
                    memory::push(&mut out.tokens, Token { id, start: 0, end: piece.len() as u32 })?;
                }
            }
            for token in &mut out.tokens[first..] {
                (token.start, token.end) = (token.start + input.start, token.end + input.start);
            }
            out.close(firm);
        }
        Ok(())
    }

    /// The tokens of bytes that are not UTF-8, which only a byte-level model has.
    pub fn encode_invalid(
        &self,
        vocab: &Vocab,
        bytes: &[u8],
        policy: &mut Policy,
    ) -> Result<Vec<Token>> {
        match &self.kind {
            Algorithm::Bpe(bpe) if vocab.is_byte_level() => {
                let (input, mut out) = (
                    SpanInput { start: 0, end: bytes.len() as u32, is_whole_piece: true },
                    ModelOutput::default(),
                );
                bpe.job(vocab, None, bytes).encode(
                    &[input],
                    policy,
                    &mut Default::default(),
                    &mut out,
                )?;
                Ok(out.tokens)
            }
            _ => Err(Error::Invalid(format!(
                "the bytes {bytes:02x?} are not UTF-8, and this tokenizer is not byte-level"
            ))),
        }
    }
}
