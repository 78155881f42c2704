//! Adding tokens to a tokenizer. A token that no text could yield is refused.

use crate::engine::{Options, Special, Tokenizer};
use crate::pipeline::normalize::{NormalizeScratch, Normalizers};
use crate::spec::{AddedToken, ModelSpec, NormalizerSpec, PreTokenizerSpec};
use crate::text::byte_spelling;
use crate::text::edges::{Edges, Start};
use crate::text::origins::TrackedStr;
use crate::{Error, Result};

impl Tokenizer {
    /// A tokenizer that also has `tokens`. Their own `normalized` is ignored: it is the one given
    /// here, or else the one that suits each token.
    pub fn with_tokens(&self, tokens: Vec<AddedToken>, normalized: Option<bool>) -> Result<Self> {
        // Compiled afresh, since the pipeline's may leave the padding of ideographs to its scanner.
        let normalizers = Normalizers::new(&self.spec.normalizers)?;
        let mut kept = Vec::new();
        // Tokens that are written with a word mark such as `##` or `▁`, each with the text that it
        // means.
        let mut marked = Vec::new();
        // A class looks for its tokens before sentencepiece normalizes, though after any lowercasing.
        let matches_as_written = self.spec.is_built_by_class()
            && !self.spec.normalizers.contains(&NormalizerSpec::Lowercase);
        for mut token in tokens {
            let is_literal = token.special || normalized == Some(false);
            if let Some(word) = self.marked_word(&token.content).filter(|_| !is_literal) {
                // The model itself gives such a piece, wherever its word stands.
                if self.spec.vocab.id_of_spelled(&token.content).is_some() {
                    continue;
                }
                marked.push((token.content.clone(), word));
            }
            token.normalized = match normalized {
                Some(normalized) => normalized,
                None if matches_as_written && self.marked_word(&token.content).is_none() => false,
                None => !token.special && self.survives(&normalizers, &token)?,
            };
            kept.push(token);
        }
        let asked: foldhash::HashSet<_> = kept.iter().map(|token| token.content.clone()).collect();
        let new = Self::new(self.spec.with_tokens(kept)?)?;

        let mut encoder = new.encoder();
        for (content, word) in marked {
            let id = new.id(&content).expect("it was added");
            let text = format!("a{word}");
            let ids = encoder.ids(text.as_str().into(), &Options::default());
            if !ids.is_ok_and(|ids| ids.contains(&id)) {
                return Err(Error::Invalid(format!(
                    "the token {content:?} would never match {word:?}: added tokens are found in \
                     the text, which has no word marks. Add it as the text spells it, or pass \
                     normalized=False to match the mark itself"
                )));
            }
        }
        // Each new token must match, and none may hide an old one that did.
        for token in &new.spec.added {
            if !new.is_matched(token)?
                && (asked.contains(&token.content) || self.is_matched(token)?)
            {
                return Err(new.unmatched(token));
            }
        }
        drop(encoder);
        Ok(new)
    }

    /// The text that `piece` stands for, if it has one of this vocabulary's word marks.
    fn marked_word(&self, piece: &str) -> Option<String> {
        let (prefix, suffix) = match &self.spec.model {
            ModelSpec::Bpe(model) => (&*model.prefix, &*model.suffix),
            ModelSpec::WordPiece(model) => (&*model.prefix, ""),
            _ => ("", ""),
        };
        let bare = piece.strip_prefix(prefix).unwrap_or(piece);
        let bare = bare.strip_suffix(suffix).unwrap_or(bare);
        if bare != piece && !bare.is_empty() {
            return Some(bare.into());
        }
        if self.spec.vocab.is_byte_level() {
            let mut bytes = Vec::new();
            let is_marked = byte_spelling::unspell(piece, &mut bytes)
                && bytes.first().is_some_and(u8::is_ascii_whitespace);
            return is_marked.then(|| String::from_utf8_lossy(&bytes).into());
        }
        let mark = self.space_mark().filter(|&mark| piece.starts_with(mark))?;
        Some(piece.replace(mark, " "))
    }

    /// The character, such as `▁`, that the model sees in place of a space.
    fn space_mark(&self) -> Option<char> {
        let by_splitter = self.spec.pre_tokenizers.iter().find_map(|step| match step {
            PreTokenizerSpec::Metaspace { replacement, .. } => Some(*replacement),
            _ => None,
        });
        let replaces =
            |step: &_| matches!(step, NormalizerSpec::Replace { content, .. } if content == "▁");
        by_splitter.or(self.spec.normalizers.iter().any(replaces).then_some('▁'))
    }

    /// False if normalizers erase the token or change its whitespace. BERT's would turn `灯塔` into
    /// two words, and a newline into a token that matches every space.
    fn survives(&self, normalizers: &Normalizers, token: &AddedToken) -> Result<bool> {
        let mark = self.space_mark();
        let spaces = |text: &str| -> String {
            let unmarked = text.chars().map(|c| if Some(c) == mark { ' ' } else { c });
            unmarked.filter(|c| c.is_whitespace()).collect()
        };
        let content = TrackedStr::untracked(&token.content);
        let scratch = &mut NormalizeScratch::default();
        let inside = Edges { start: Start::NEW_PIECE, open_end: true };
        let normalized = normalizers.apply(content, inside, scratch)?.text;
        if normalized.is_empty() || spaces(normalized) != spaces(content.text) {
            return Ok(false);
        }
        let is_stripped = |step: &_| matches!(step, NormalizerSpec::Strip { .. });
        Ok(content.text.trim() == content.text || !self.spec.normalizers.iter().any(is_stripped))
    }

    /// Whether the text of `token` yields that token.
    fn is_matched(&self, token: &AddedToken) -> Result<bool> {
        Ok(self.found_in_own_text(token)?.is_some_and(|found| found.id == token.id))
    }

    /// The first added token that is found in the text of `token`, by a call that allows `token`.
    fn found_in_own_text(&self, token: &AddedToken) -> Result<Option<&AddedToken>> {
        let special = Special::Only(vec![(token.id, token.content.clone())]);
        let raw = self.added.raw.first(&token.content, &special)?;
        if raw.is_some() || !token.normalized {
            return Ok(raw);
        }
        let spelling = match self.pipeline() {
            Some(pipeline) => pipeline.normalizers.spelling(token)?,
            None => token.content.clone(),
        };
        self.added.normalized.first(&spelling, &special)
    }

    /// The error for a token that its own text does not yield.
    #[cold]
    fn unmatched(&self, token: &AddedToken) -> Error {
        let cause = match self.found_in_own_text(token) {
            Ok(Some(other)) if other.normalized => {
                format!("the normalizer makes it the same as {:?}", other.content)
            }
            Ok(Some(other)) => format!("{:?} is found in it before normalizing", other.content),
            _ => "the normalizer leaves nothing of it".into(),
        };
        Error::Invalid(format!(
            "the token {:?} would never match: {cause}. With normalized=False, a token is matched \
             as it is written",
            token.content
        ))
    }
}
