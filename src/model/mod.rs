//! Models: a piece in, tokens out. They run only when the cache misses.

mod bpe;
mod merge;
pub mod unigram;
pub mod wordpiece;

use bpe::Bpe;
use unigram::Unigram;
use wordpiece::WordPiece;

use crate::joints::Joints;
use crate::spec::{self, Spec};
use crate::vocab::{Kind, Vocab};
use crate::{Error, Result};

/// A token and the bytes of its piece that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    pub joints: Option<Joints>,
}

enum Algorithm {
    Bpe(Bpe),
    WordPiece(WordPiece),
    Unigram(Unigram),
    WordLevel { unk: Option<u32> },
}

#[derive(Default)]
pub struct Scratch {
    merge: merge::Scratch,
    unigram: unigram::Scratch,
}

/// A piece, or a fragment of one.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// Starts with the input. Bytes to spare after it make lookups quicker.
    pub padded: &'a str,
    pub len: usize,
    pub is_whole_piece: bool,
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
            Kind::Normal | Kind::UserDefined => !controls.contains(&id),
            Kind::Unused => !is_one_char(token),
            _ => false,
        });
        let tokens = matchable.map(|entry| entry.1);
        let spelling = |unk: Option<u32>| unk.and_then(|id| vocab.get(id)).unwrap_or_default();
        let (kind, joints) = match &spec.model {
            spec::Model::Bpe(spec) => {
                let bpe = Bpe::new(vocab, spec)?;
                let joints = bpe
                    .can_be_cut(vocab, spec)
                    .then(|| match vocab.is_byte_level() {
                        true => Joints::of_bytes(vocab.iter().map(|entry| entry.1)),
                        false => Joints::of_chars(tokens, bpe.may_fuse().then_some(b"")),
                    });
                (Algorithm::Bpe(bpe), joints)
            }
            spec::Model::Unigram(spec) => {
                let joints = Joints::of_chars(tokens, Some(spelling(spec.unk)));
                (Algorithm::Unigram(Unigram::new(vocab, spec)?), Some(joints))
            }
            spec::Model::WordPiece(spec) => {
                (Algorithm::WordPiece(WordPiece::new(vocab, spec)?), None)
            }
            spec::Model::WordLevel { unk } => (Algorithm::WordLevel { unk: *unk }, None),
            // A dictionary has no pieces, so the encoder calls it directly.
            spec::Model::Dictionary(_) => (Algorithm::WordLevel { unk: None }, None),
        };
        Ok(Self { kind, joints })
    }

    /// Appends the tokens of `input`. True if they hold wherever the same bytes are met.
    ///
    /// `score` is Unigram's running sum, before the input on entry and after it on return.
    pub fn encode(
        &self,
        vocab: &Vocab,
        input: Input,
        score: &mut f64,
        (policy, scratch): (&mut Policy, &mut Scratch),
        out: &mut Vec<Token>,
    ) -> Result<bool> {
        let text = &input.padded[..input.len];
        match &self.kind {
            Algorithm::Bpe(bpe) => {
                let job = bpe.job(
                    vocab,
                    self.joints.as_ref(),
                    input.padded.as_bytes(),
                    input.len,
                );
                job.encode(input.is_whole_piece, policy, &mut scratch.merge, out)
            }
            Algorithm::Unigram(unigram) => {
                unigram.encode(text, score, policy, &mut scratch.unigram, out)
            }
            Algorithm::WordPiece(wordpiece) => wordpiece.encode(text, policy, out).map(|()| true),
            Algorithm::WordLevel { unk } => {
                let known = vocab
                    .id(text.as_bytes())
                    .filter(|&id| !policy.bans(id, *unk));
                let id = known.or(*unk).ok_or_else(|| Error::missing_unk(text))?;
                out.push(Token {
                    id,
                    start: 0,
                    end: text.len() as u32,
                });
                Ok(true)
            }
        }
    }

    /// Appends the tokens of bytes that are not UTF-8, which only a byte-level model has.
    pub fn encode_invalid(
        &self,
        vocab: &Vocab,
        bytes: &[u8],
        policy: &mut Policy,
        out: &mut Vec<Token>,
    ) -> Result<()> {
        match &self.kind {
            Algorithm::Bpe(bpe) if vocab.is_byte_level() => {
                let job = bpe.job(vocab, None, bytes, bytes.len());
                job.encode(true, policy, &mut Default::default(), out)
                    .map(drop)
            }
            _ => Err(Error::Invalid(format!(
                "the bytes {bytes:02x?} are not UTF-8, and this tokenizer is not byte-level"
            ))),
        }
    }
}
