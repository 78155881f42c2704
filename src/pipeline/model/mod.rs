//! Models: a span in, tokens out. They run only when the cache misses.
//!
//! [`Model`] chooses among BPE, Unigram, WordPiece, longest match over bytes and a plain lookup of
//! whole words. It takes many spans in one call, so that BPE can merge them side by side.

mod bpe;
mod call;
mod longest;
mod separate_ids;
pub mod unigram;
pub mod wordpiece;

use std::ops::Range;

use bpe::{Bpe, ByteAlphabet};
pub use bpe::{LateMerges, LateScratch, MAX_LISTED};
pub use call::{ModelCall, ModelOutput, ModelScratch, Policy, Sampler, SpanInput, Token};
use longest::LongestBytes;
use separate_ids::LookedUp;
use unigram::Unigram;
use wordpiece::WordPiece;

use crate::base::memory;
use crate::base::parallel::both;
use crate::spec::{self, Spec};
use crate::vocab::adjacency::Adjacency;
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

/// A model's tables, compiled from its description.
pub struct Model {
    kind: ModelKind,
    /// Which neighbouring characters some token joins. Present if pieces can be cut into fragments
    /// that are encoded apart.
    pub adjacency: Option<Adjacency>,
}

enum ModelKind {
    Bpe(Box<Bpe>),
    WordPiece(WordPiece),
    Unigram(Unigram),
    LongestBytes(LongestBytes),
    WordLevel { unk: Option<u32> },
    LookedUp(Box<LookedUp>),
}

impl Model {
    /// Compiles the model of `spec`, which is not a dictionary.
    pub fn new(spec: &Spec) -> Result<Self> {
        if let Some(ids) = &spec.separate_ids {
            let mut inner = LookedUp::new(spec, ids)?;
            let adjacency = inner.model.adjacency.take();
            return Ok(Self { kind: ModelKind::LookedUp(Box::new(inner)), adjacency });
        }
        let vocab = &spec.vocab;
        // A special token of one character counts as unknown in a call that does not match it.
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
        let tokens = matchable.map(|(_, token, _)| token);
        // Adjacency takes a space for `▁`, so a lone `▁` would hide that real spaces may be unknown.
        let meets_spaces = !replaces_spaces(&spec.pre_tokenizers);
        let tokens = tokens.filter(|&token| !meets_spaces || token != "▁".as_bytes());
        let every_token = vocab.iter().map(|(_, token, _)| token);
        // A large vocabulary repays building the two tables on two threads.
        let is_large = vocab.len() > 10_000;
        let is_unsplit = matches!(
            spec.pre_tokenizers[..],
            [spec::PreTokenizerSpec::ByteLevel { use_regex: false, .. }]
        );
        let (adjacency, kind) = match &spec.model {
            spec::ModelSpec::Bpe(spec) => {
                let alphabet = ByteAlphabet::new(vocab, spec);
                let adjacency = || {
                    alphabet.can_be_cut(vocab, spec).then(|| match vocab.is_byte_level() {
                        true if is_unsplit && alphabet.can_be_cut_anywhere(spec) => {
                            Adjacency::of_unsplit_bytes(every_token.clone())
                        }
                        true => Adjacency::of_bytes(every_token.clone()),
                        false => Adjacency::of_chars(
                            tokens.clone(),
                            alphabet.may_fuse(spec).then_some(b""),
                        ),
                    })
                };
                both(is_large, adjacency, || {
                    Bpe::new(vocab, spec, alphabet.clone()).map(Box::new).map(ModelKind::Bpe)
                })
            }
            spec::ModelSpec::Unigram(spec) => {
                let unk = spec.unk.and_then(|id| vocab.get(id)).unwrap_or_default();
                let adjacency = || Some(Adjacency::of_chars(tokens.clone(), Some(unk)));
                both(is_large, adjacency, || Unigram::new(vocab, spec).map(ModelKind::Unigram))
            }
            spec::ModelSpec::WordPiece(spec) => {
                (None, WordPiece::new(vocab, spec).map(ModelKind::WordPiece))
            }
            spec::ModelSpec::LongestBytes => {
                let adjacency = || Some(Adjacency::of_unsplit_bytes(every_token.clone()));
                both(is_large, adjacency, || LongestBytes::new(vocab).map(ModelKind::LongestBytes))
            }
            spec::ModelSpec::WordLevel { unk } => (None, Ok(ModelKind::WordLevel { unk: *unk })),
            spec::ModelSpec::Dictionary(_) => unreachable!("a dictionary bypasses the pipeline"),
        };
        Ok(Self { kind: kind?, adjacency })
    }

    /// The model, if it is sentencepiece's Unigram. There a piece's tokens can depend on the score
    /// summed over all the text before it.
    #[inline(always)]
    pub fn summing(&self) -> Option<&Unigram> {
        let kind = match &self.kind {
            ModelKind::LookedUp(inner) => &inner.model.kind,
            kind => kind,
        };
        match kind {
            ModelKind::Unigram(unigram) if unigram.sentencepiece => Some(unigram),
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
        if let ModelKind::LookedUp(inner) = &self.kind {
            return inner.encode(call, inputs, scratch, out);
        }
        let ModelCall { vocab, text, score, mut policy } = call;
        out.tokens.clear();
        out.ends.clear();
        scratch.longest = scratch.longest.max(text.len());
        if let ModelKind::Bpe(bpe) = &self.kind {
            let job = bpe.job(vocab, self.adjacency.as_ref(), text);
            return job.encode(inputs, &mut policy, &mut scratch.bpe, out);
        }
        if let ModelKind::LongestBytes(model) = &self.kind {
            for Range { start, end } in inputs.iter().map(SpanInput::range) {
                model.encode(&text[..end], start, &policy, &mut out.tokens)?;
                out.close(true);
            }
            return Ok(());
        }
        let text = simdutf8::basic::from_utf8(text).expect("spans are UTF-8");
        let first_score = *score;
        for input in inputs {
            let piece = &text[input.range()];
            let first = out.tokens.len();
            let mut is_reusable = true;
            match &self.kind {
                ModelKind::Bpe(_) | ModelKind::LongestBytes(_) => unreachable!("they take bytes"),
                ModelKind::LookedUp(_) => unreachable!("it has a model of its own"),
                ModelKind::Unigram(unigram) => {
                    *score = first_score;
                    is_reusable = unigram.encode(
                        piece,
                        score,
                        &mut policy,
                        &mut scratch.unigram,
                        &mut out.tokens,
                    )?;
                }
                ModelKind::WordPiece(wordpiece) => {
                    wordpiece.encode(piece, &policy, &mut out.tokens)?
                }
                ModelKind::WordLevel { unk } => {
                    let known = vocab.id(piece.as_bytes()).filter(|&id| !policy.bans(id, *unk));
                    let id = known.or(*unk).ok_or_else(|| Error::missing_unk(piece))?;
                    memory::push(&mut out.tokens, Token { id, start: 0, end: piece.len() as u32 })?;
                }
            }
            for token in &mut out.tokens[first..] {
                token.start += input.start;
                token.end += input.start;
            }
            out.close(is_reusable);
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
            ModelKind::Bpe(bpe) if vocab.is_byte_level() => {
                let input = SpanInput { start: 0, end: bytes.len() as u32, is_whole_piece: true };
                let mut out = ModelOutput::default();
                bpe.job(vocab, None, bytes).encode(
                    &[input],
                    policy,
                    &mut Default::default(),
                    &mut out,
                )?;
                Ok(out.tokens)
            }
            ModelKind::LongestBytes(model) => {
                let mut tokens = Vec::new();
                model.encode(bytes, 0, policy, &mut tokens).map(|()| tokens)
            }
            _ => Err(Error::Invalid(format!(
                "the bytes {bytes:02x?} are not UTF-8, and this tokenizer is not byte-level"
            ))),
        }
    }
}

/// Whether these steps leave no space for the model to meet.
fn replaces_spaces(steps: &[spec::PreTokenizerSpec]) -> bool {
    let mut replacements = steps.iter().filter_map(|step| match step {
        spec::PreTokenizerSpec::Metaspace { replacement, .. } => Some(*replacement),
        _ => None,
    });
    replacements.next_back().is_some_and(|replacement| replacement != ' ')
}
