//! Runs a model whose pieces are looked up in a separate list of ids. See [`SeparateIds`].

use super::{Model, ModelCall, ModelOutput, ModelScratch, Policy, SpanInput};
use crate::spec::{BpeSpec, Merges, ModelSpec, SeparateIds, Spec};
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

pub struct LookedUp {
    /// Knows the pieces without an id too.
    pub model: Model,
    /// The tokenizer's vocabulary, and from `first_without_id` on the pieces that it lacks.
    vocab: Vocab,
    first_without_id: u32,
    unk: u32,
}

impl LookedUp {
    pub fn new(spec: &Spec, ids: &SeparateIds) -> Result<Self> {
        let unfit = || Error::format("separate_ids", "they need a model with scores and an UNK");
        let unk = spec.model.unk().ok_or_else(unfit)?;
        let first_without_id = spec.id_bound();
        let mut widened = Spec { separate_ids: None, ..spec.clone() };
        for ((piece, score), id) in ids.pieces_without_id.iter().zip(first_without_id..) {
            widened.vocab.insert(id, piece.as_bytes(), TokenKind::Normal)?;
            match &mut widened.model {
                ModelSpec::Unigram(model) => {
                    model.scores.resize(id as usize + 1, f64::from(*score))
                }
                ModelSpec::Bpe(BpeSpec { merges: Merges::ByScore(scores), .. }) => {
                    scores.resize(id as usize + 1, *score)
                }
                _ => return Err(unfit()),
            }
        }
        Ok(Self { model: Model::new(&widened)?, vocab: widened.vocab, first_without_id, unk })
    }

    /// As [`Model::encode`].
    pub fn encode(
        &self,
        call: ModelCall,
        inputs: &[SpanInput],
        scratch: &mut ModelScratch,
        out: &mut ModelOutput,
    ) -> Result<()> {
        let ModelCall { vocab, text, score, policy } = call;
        let bans = Policy { banned: policy.banned, ..Policy::default() };
        let call = ModelCall { vocab: &self.vocab, text, score, policy };
        self.model.encode(call, inputs, scratch, out)?;
        let mut first = 0;
        for (end, is_reusable) in &mut out.ends {
            for token in &mut out.tokens[first..*end] {
                let id = match token.id {
                    id if id >= self.first_without_id => self.unk,
                    id if id == self.unk => {
                        let known = vocab.id(&text[token.start as usize..token.end as usize]);
                        known.filter(|&id| !bans.bans(id, None)).unwrap_or(id)
                    }
                    id => id,
                };
                // Unigram's running score is carried over a cached span by the scores of its ids.
                *is_reusable &= id == token.id;
                token.id = id;
            }
            first = *end;
        }
        Ok(())
    }
}
