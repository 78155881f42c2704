//! The trainer: it checks the options, picks the algorithm, and holds what the algorithms share.

use std::sync::atomic::AtomicU64;

use foldhash::HashSet;

use super::{TrainAlgorithm, TrainControl, TrainOptions, WordCounts, extend, split, unigram};
use crate::base::memory::check_room;
use crate::base::parallel::Control;
use crate::base::unicode::is_continuation;
use crate::engine::Tokenizer;
use crate::spec::{AddedToken, BpeSpec, DecoderSpec, Merges, ModelSpec, PreTokenizerSpec, Spec};
use crate::text::byte_spelling;
use crate::vocab::{MAX_IDS, TokenKind, Vocab};
use crate::{Error, Result};

/// The most characters in a token of classic BPE, WordPiece or Unigram. It bounds Unigram's search.
/// The other two need it once only pairs that occur once are left: they then lengthen one token a
/// character at a time, and the vocabulary's size would be quadratic in the longest word.
const MAX_LENGTH: usize = 256;

/// Options that have been checked, ready to learn from words.
pub struct Trainer {
    pub(super) options: TrainOptions,
    /// The steps that cut texts into words.
    pre_tokenizers: Vec<PreTokenizerSpec>,
    /// The bytes of the special tokens. No learned token may equal one, or plain text would yield
    /// it.
    pub(super) reserved: HashSet<Vec<u8>>,
}

impl Trainer {
    /// Checks the options. What can be refused is refused here, before the corpus is read.
    pub fn new(mut options: TrainOptions) -> Result<Self> {
        let default_length = match options.algorithm {
            TrainAlgorithm::Bpe | TrainAlgorithm::Extend(_) => None,
            TrainAlgorithm::ClassicBpe | TrainAlgorithm::WordPiece(_) => Some(MAX_LENGTH),
            TrainAlgorithm::Unigram { .. } => Some(unigram::DEFAULT_LENGTH),
        };
        options.max_token_length = options.max_token_length.or(default_length);
        if default_length.is_some() && options.max_token_length > Some(MAX_LENGTH) {
            return Err(Error::limit("max_token_length", MAX_LENGTH));
        }
        let mut reserved: Vec<&str> = options.specials.iter().map(|(token, _)| &**token).collect();
        let mut base_size = 0;
        let pre_tokenizers = match &options.algorithm {
            TrainAlgorithm::Extend(base) => {
                reserved.extend(base.spec().added.iter().map(|token| &*token.content));
                base_size = base.vocab_size();
                extend::pre_tokenizers(base.spec())?
            }
            algorithm => split::pre_tokenizers(algorithm, options.split.as_deref())?,
        };
        let max_size = match options.algorithm {
            TrainAlgorithm::WordPiece(_) | TrainAlgorithm::Unigram { .. } => MAX_IDS - 1,
            _ => crate::pipeline::model::MAX_LISTED,
        };
        if options.vocab_size.saturating_add(base_size) > max_size as usize {
            return Err(Error::limit("the size of the vocabulary", max_size));
        }
        // In `tokenizer.json`, a special token would also clash with the bytes that it spells.
        let unspelled = reserved.iter().filter_map(|token| {
            let mut bytes = Vec::new();
            (options.algorithm.is_byte_level() && byte_spelling::unspell(token, &mut bytes))
                .then_some(bytes)
        });
        let reserved = reserved.iter().map(|&token| token.into()).chain(unspelled).collect();
        let trainer = Self { options, pre_tokenizers, reserved };
        // A run on no words meets every error that does not depend on the corpus.
        let control = Control::default();
        let unused = &AtomicU64::new(0);
        trainer.learn_from(
            WordCounts::default(),
            TrainControl { control, done: unused, total: unused },
        )?;
        Ok(trainer)
    }

    /// A tokenizer without tokens, whose pieces are the words to count.
    pub fn splitter(&self) -> Result<Tokenizer> {
        // With `ignore_merges` the engine hands over whole pieces, never fragments of one.
        let model = BpeSpec {
            merges: Merges::Listed(Vec::new()),
            ignore_merges: true,
            ..BpeSpec::default()
        };
        let algorithm = &self.options.algorithm;
        let raw_bytes =
            algorithm.is_byte_level() || matches!(algorithm, TrainAlgorithm::Unigram { .. });
        let mut spec = Spec::new(Vocab::new(raw_bytes), ModelSpec::Bpe(model));
        if let TrainAlgorithm::Extend(base) = algorithm {
            spec.normalizers = base.spec().normalizers.clone();
            spec.added = base.spec().added.clone();
        }
        spec.pre_tokenizers = self.pre_tokenizers.clone();
        Tokenizer::new(spec)
    }

    /// Learns a tokenizer. It has fewer tokens than were asked for if the corpus cannot supply
    /// them.
    pub fn train(&self, words: WordCounts, run: TrainControl) -> Result<Spec> {
        if words.bytes() == 0 {
            return Err(Error::Invalid("the corpus holds no words to train on".into()));
        }
        if !self.options.algorithm.is_byte_level()
            && words.iter().any(|(word, _)| chars(word).next().is_none())
        {
            return Err(Error::Invalid(
                "only byte-level BPE trains on bytes that are not UTF-8".into(),
            ));
        }
        check_room(self.working_memory(&words))?;
        self.learn_from(words, run)
    }

    /// About how many bytes learning from `words` takes. The algorithms abort when memory runs out,
    /// so it is asked for first.
    fn working_memory(&self, words: &WordCounts) -> usize {
        let places = words.cell_bound();
        match self.options.algorithm {
            // A cell, a suffix and a longest seed for each place, and the runs of suffixes.
            TrainAlgorithm::Unigram { .. } => 40 * places,
            // A cell for each place, its entry in a pair's list, and those that a merge makes.
            _ => 14 * places,
        }
    }

    fn learn_from(&self, words: WordCounts, run: TrainControl) -> Result<Spec> {
        match &self.options.algorithm {
            TrainAlgorithm::Bpe => self.byte_level_bpe(words, run),
            TrainAlgorithm::ClassicBpe => self.classic_bpe(words, run),
            TrainAlgorithm::WordPiece(measure) => self.wordpiece(words, *measure, run),
            TrainAlgorithm::Unigram { byte_fallback } => self.unigram(words, *byte_fallback, run),
            TrainAlgorithm::Extend(base) => self.extend(base, words, run),
        }
    }

    /// How many tokens are left to learn after the `fixed` ones.
    pub(super) fn tokens_left(&self, fixed: usize) -> Result<usize> {
        let size = self.options.vocab_size;
        size.checked_sub(fixed).ok_or_else(|| {
            Error::Invalid(format!(
                "vocab_size={size} is too small: the alphabet and special tokens take at least {fixed}"
            ))
        })
    }

    /// Whether `token` may be learned. `length` is in the unit of `max_token_length`.
    pub(super) fn allows(&self, token: &[u8], length: usize) -> bool {
        !self.reserved.contains(token)
            && self.options.max_token_length.is_none_or(|max| length <= max)
    }

    /// The position among the special tokens of the one with this role.
    pub(super) fn role(&self, role: &str) -> Option<u32> {
        let mut specials = self.options.specials.iter();
        Some(specials.position(|(_, roles)| roles.iter().any(|held| held == role))? as u32)
    }

    /// A vocabulary of text that starts with the special tokens. `kind` gives the kind of each id.
    pub(super) fn vocab_of_specials(&self, kind: impl Fn(u32) -> TokenKind) -> Result<Vocab> {
        let mut vocab = Vocab::new(false);
        for (id, (token, _)) in (0..).zip(&self.options.specials) {
            vocab.insert(id, token.as_bytes(), kind(id))?;
        }
        Ok(vocab)
    }

    /// Adds a token that the vocabulary cannot do without, and returns its id.
    pub(super) fn push_symbol(
        &self,
        vocab: &mut Vocab,
        token: &[u8],
        kind: TokenKind,
    ) -> Result<u32> {
        let id = vocab.id_bound();
        vocab.insert(id, token, kind)?;
        if self.reserved.contains(token) {
            let token = vocab.spelled(id).unwrap_or_default();
            return Err(Error::Invalid(format!(
                "{token:?} is in the alphabet, so it cannot be a special token"
            )));
        }
        Ok(id)
    }

    /// Adds a token for each distinct character, in order of code point and with `prefix` before it.
    /// Returns their ids, indexed by code point.
    pub(super) fn push_chars(
        &self,
        vocab: &mut Vocab,
        prefix: &str,
        chars: impl Iterator<Item = char>,
    ) -> Result<Vec<u32>> {
        let mut ids = vec![0; char::MAX as usize + 1];
        // Until the ids are known, 1 marks the characters that have been seen.
        let mut distinct: Vec<char> =
            chars.filter(|&c| std::mem::replace(&mut ids[c as usize], 1) == 0).collect();
        distinct.sort_unstable();
        for c in distinct {
            ids[c as usize] =
                self.push_symbol(vocab, format!("{prefix}{c}").as_bytes(), TokenKind::Normal)?;
        }
        Ok(ids)
    }

    /// The spec of a learned model, with the split and the special tokens, whose ids count from
    /// `first_special`.
    pub(super) fn finish(
        &self,
        vocab: Vocab,
        model: ModelSpec,
        decoders: Vec<DecoderSpec>,
        first_special: u32,
    ) -> Spec {
        let mut spec = Spec::new(vocab, model);
        spec.pre_tokenizers = self.pre_tokenizers.clone();
        spec.decoders = Some(decoders);
        for (id, (content, roles)) in (first_special..).zip(&self.options.specials) {
            spec.metadata.roles.extend(roles.iter().map(|role| (role.clone(), id)));
            spec.added.push(AddedToken::special(content, id));
        }
        spec
    }
}

/// The characters of a word; none if it is not UTF-8.
pub fn chars(word: &[u8]) -> std::str::Chars<'_> {
    simdutf8::basic::from_utf8(word).unwrap_or_default().chars()
}

/// The number of characters in UTF-8 text.
pub fn char_count(utf8: &[u8]) -> usize {
    utf8.iter().filter(|&&byte| !is_continuation(byte)).count()
}
