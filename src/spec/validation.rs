//! The checks that let the engine index by whatever a [`Spec`] holds.
//!
//! These are the rules that tie its fields to one another. A step that is wrong in itself, such as
//! a bad regex or character map, is refused when that step is compiled.

#[cfg(test)]
mod tests;

use std::collections::HashSet;

use super::{BpeSpec, Merges, ModelSpec, PreTokenizerSpec, Spec, TemplateSlot, ends_in_byte_level};
use crate::vocab::{MAX_IDS, TokenKind};
use crate::{Error, Result};

/// The longest token of longest match over bytes, eight times that of RWKV's vocabulary. At worst,
/// each byte of a text is read this many times.
const MAX_LONGEST_BYTES: usize = 1024;

impl Spec {
    /// Refuses a spec whose fields contradict one another, and names the field.
    ///
    /// `Tokenizer::new` calls this, so a spec that was made or changed by hand is safe to pass it.
    pub fn validate(&self) -> Result<()> {
        self.validate_added_tokens()?;
        self.validate_template()?;
        self.validate_vocab()?;
        self.validate_model()
    }

    fn validate_added_tokens(&self) -> Result<()> {
        match self.added.iter().find(|token| token.id >= MAX_IDS) {
            Some(token) => Err(Error::limit(format!("the id of {:?}", token.content), MAX_IDS - 1)),
            None => Ok(()),
        }
    }

    fn validate_template(&self) -> Result<()> {
        const FIELD: &str = "post_processor";
        let added: HashSet<u32> = self.added.iter().map(|token| token.id).collect();
        self.require_tokens(FIELD, self.template.ids().filter(|id| !added.contains(id)))?;
        for (slots, texts) in [(&self.template.single, 1), (&self.template.pair, 2)] {
            for slot in slots {
                if let TemplateSlot::Text { index, .. } = *slot
                    && index >= texts
                {
                    return Err(Error::format(
                        FIELD,
                        format!("there is no text with index {index}"),
                    ));
                }
            }
        }
        Ok(())
    }

    /// Tokens are UTF-8, unless every step is ready for raw bytes.
    fn validate_vocab(&self) -> Result<()> {
        if !self.vocab.is_byte_level() {
            if self.vocab.is_utf8() {
                return Ok(());
            }
            return match self.vocab.iter().find(|(_, token, _)| str::from_utf8(token).is_err()) {
                Some((id, ..)) => {
                    Err(Error::format(format!("token {id}"), "its text is not UTF-8"))
                }
                None => Ok(()),
            };
        }
        let has_user_defined = self.vocab.iter().any(|(.., kind)| kind == TokenKind::UserDefined);
        let problem = match &self.model {
            _ if has_user_defined => {
                "it cannot go with user-defined pieces, which match characters"
            }
            ModelSpec::Bpe(bpe) if !bpe.can_take_raw_bytes() => {
                "it cannot go with a prefix, a suffix or byte fallback"
            }
            ModelSpec::Bpe(_) if ends_in_byte_level(&self.pre_tokenizers) => return Ok(()),
            ModelSpec::LongestBytes => match self.pre_tokenizers[..] {
                [PreTokenizerSpec::ByteLevel { use_regex: false, .. }] => return Ok(()),
                _ => "longest match needs a ByteLevel step without a regex, and no other step",
            },
            _ => "it needs BPE after a ByteLevel step",
        };
        Err(Error::format("model.byte_level", problem))
    }

    fn validate_model(&self) -> Result<()> {
        self.require_tokens("model.unk_id", self.model.unk())?;
        match &self.model {
            ModelSpec::Bpe(bpe) => self.validate_bpe(bpe),
            ModelSpec::Unigram(unigram) => self.require_score_for_each_id(unigram.scores.len()),
            ModelSpec::LongestBytes => self.validate_longest_bytes(),
            ModelSpec::Dictionary(_) if !self.vocab.is_empty() => {
                Err(Error::format("vocabulary", "it must be empty, since a dictionary has its own"))
            }
            _ => Ok(()),
        }
    }

    fn validate_bpe(&self, bpe: &BpeSpec) -> Result<()> {
        if bpe.dropout.is_some_and(|chance| !(0.0..=1.0).contains(&chance)) {
            return Err(Error::format("model.dropout", "it must be from 0 to 1"));
        }
        self.require_tokens("model.end_of_word", bpe.end_of_word)?;
        // It covers no text, so it could not be taken apart or spelled as other kinds are.
        if bpe.end_of_word.is_some_and(|id| self.vocab.kind(id) != Some(TokenKind::Normal)) {
            return Err(Error::format("model.end_of_word", "it must be an ordinary token"));
        }
        match &bpe.merges {
            Merges::Listed(merges) => {
                let ids = merges.as_flattened().iter().copied();
                // Without gaps between ids the highest decides, which spares a lookup for each.
                if self.vocab.len() == self.vocab.id_bound() as usize {
                    self.require_tokens("model.merges", ids.max())
                } else {
                    self.require_tokens("model.merges", ids)
                }
            }
            Merges::ByScore(scores) => self.require_score_for_each_id(scores.len()),
            Merges::ById => Ok(()),
        }
    }

    /// Longest match has no UNK, so each byte needs a token.
    fn validate_longest_bytes(&self) -> Result<()> {
        if !self.vocab.is_byte_level() {
            return Err(Error::format("model.byte_level", "longest match needs it"));
        }
        let mut has_token = [false; 256];
        for (id, token, kind) in self.vocab.iter() {
            if token.len() > MAX_LONGEST_BYTES {
                let limit = format!("{MAX_LONGEST_BYTES} bytes");
                return Err(Error::limit(format!("the length of token {id}"), limit));
            } else if let (&[byte], TokenKind::Normal) = (token, kind) {
                has_token[byte as usize] = true;
            }
        }
        has_token.iter().position(|&has| !has).map_or(Ok(()), |byte| {
            Err(Error::format("vocabulary", format!("the byte 0x{byte:02X} has no token")))
        })
    }

    /// Refuses any of `ids` that is not in the model's vocabulary.
    fn require_tokens(&self, field: &str, ids: impl IntoIterator<Item = u32>) -> Result<()> {
        match ids.into_iter().find(|&id| self.vocab.kind(id).is_none()) {
            Some(id) => Err(Error::format(field, format!("no token has id {id}"))),
            None => Ok(()),
        }
    }

    fn require_score_for_each_id(&self, scores: usize) -> Result<()> {
        if scores != self.vocab.id_bound() as usize {
            return Err(Error::format("model", "there must be one score for each id"));
        }
        Ok(())
    }
}
