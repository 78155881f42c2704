//! Training: a corpus is reduced to counted [`WordCounts`], and a [`Trainer`] makes a [`Spec`] of them.

mod cells;
mod em;
mod extend;
mod likelihood;
mod merger;
mod merges;
mod queue;
mod seeds;
mod unigram;
mod words;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use foldhash::HashSet;

pub use extend::old_ids;
pub use likelihood::Measure;
pub use words::WordCounts;

use crate::base::memory::check_room;
use crate::base::parallel::Control;
use crate::spec::{
    AddedToken, Behavior, BpeSpec, DecoderSpec, Merges, ModelSpec, PreTokenizerSpec,
};
use crate::text::byte_spelling;
use crate::text::regex::{Pattern, known};
use crate::vocab::{MAX_IDS, TokenKind, Vocab};
use crate::{Error, Result, Spec, Tokenizer};

/// The most characters in a token of classic BPE, WordPiece or Unigram. It bounds Unigram's search.
/// The others, left with pairs that occur once, add to one token a character at a time, and without
/// a bound their vocabulary would grow as the square of the longest word.
const MAX_LENGTH: usize = 256;

pub enum Algorithm {
    /// Byte-level.
    Bpe,
    ClassicBpe,
    WordPiece(Measure),
    Unigram {
        byte_fallback: bool,
    },
    /// More merges for an existing BPE tokenizer.
    Extend(Arc<Tokenizer>),
}

impl Algorithm {
    fn is_byte_level(&self) -> bool {
        match self {
            Self::Extend(base) => base.spec().vocab.is_byte_level(),
            algorithm => matches!(algorithm, Self::Bpe),
        }
    }
}

pub struct TrainOptions {
    pub algorithm: Algorithm,
    /// All the tokens, special ones included; for `Extend`, the new ones.
    pub vocab_size: usize,
    /// A name or a regex. `None` makes each text one word.
    pub split: Option<String>,
    /// Distinct tokens, in the order of their ids, each with the roles that it has.
    pub specials: Vec<(String, Vec<String>)>,
    /// What one occurrence in a source of weight 1 adds to a word's count.
    pub unit: u64,
    /// The lowest count of a pair or seed. By default any for a pair, and two occurrences for a seed.
    pub min_count: Option<u64>,
    /// In bytes for a byte-level vocabulary, and otherwise in characters.
    pub max_token_length: Option<usize>,
}

/// How a step runs, and where it reports how far it is.
#[derive(Clone, Copy)]
pub struct TrainControl<'a> {
    pub control: Control<'a>,
    pub done: &'a AtomicU64,
    pub total: &'a AtomicU64,
}

pub struct Trainer {
    options: TrainOptions,
    pre_tokenizers: Vec<PreTokenizerSpec>,
    /// What no learned token may be, lest text yield a special token.
    reserved: HashSet<Vec<u8>>,
}

const BYTES_ONLY: PreTokenizerSpec =
    PreTokenizerSpec::ByteLevel { add_prefix_space: false, use_regex: false };

impl Trainer {
    /// Refuses at once what it can, rather than after the corpus has been read.
    pub fn new(mut options: TrainOptions) -> Result<Self> {
        let default_length = match options.algorithm {
            Algorithm::Bpe | Algorithm::Extend(_) => None,
            Algorithm::ClassicBpe | Algorithm::WordPiece(_) => Some(MAX_LENGTH),
            Algorithm::Unigram { .. } => Some(unigram::DEFAULT_LENGTH),
        };
        options.max_token_length = options.max_token_length.or(default_length);
        if default_length.is_some() && options.max_token_length > Some(MAX_LENGTH) {
            return Err(Error::limit("max_token_length", MAX_LENGTH));
        }
        let mut reserved: Vec<&str> = options.specials.iter().map(|special| &*special.0).collect();
        let mut taken = 0;
        let pre_tokenizers = match &options.algorithm {
            Algorithm::Extend(base) => {
                reserved.extend(base.spec().added.iter().map(|token| &*token.content));
                taken = base.vocab_size();
                extend::pre_tokenizers(base.spec())?
            }
            algorithm => pre_tokenizers(algorithm, options.split.as_deref())?,
        };
        let most = match options.algorithm {
            Algorithm::WordPiece(_) | Algorithm::Unigram { .. } => MAX_IDS - 1,
            _ => crate::pipeline::model::MAX_LISTED,
        };
        if options.vocab_size.saturating_add(taken) > most as usize {
            return Err(Error::limit("the size of the vocabulary", most));
        }
        // In `tokenizer.json`, a special token would also clash with the bytes that it spells.
        let unspelled = reserved.iter().filter_map(|token| {
            let mut bytes = Vec::new();
            (options.algorithm.is_byte_level() && byte_spelling::unspell(token, &mut bytes))
                .then_some(bytes)
        });
        let reserved = reserved.iter().map(|&token| token.into()).chain(unspelled).collect();
        let trainer = Self { options, pre_tokenizers, reserved };
        let (control, unused) = (Control::default(), &AtomicU64::new(0));
        trainer.learn_from(
            WordCounts::default(),
            TrainControl { control, done: unused, total: unused },
        )?;
        Ok(trainer)
    }

    /// A tokenizer without tokens, whose pieces are the words to count.
    pub fn splitter(&self) -> Result<Tokenizer> {
        // A model that looks pieces up whole is never given half of one.
        let model = BpeSpec {
            merges: Merges::Listed(Vec::new()),
            ignore_merges: true,
            ..BpeSpec::default()
        };
        let algorithm = &self.options.algorithm;
        let raw_bytes = algorithm.is_byte_level() || matches!(algorithm, Algorithm::Unigram { .. });
        let mut spec = Spec::new(Vocab::new(raw_bytes), ModelSpec::Bpe(model));
        if let Algorithm::Extend(base) = algorithm {
            spec.normalizers = base.spec().normalizers.clone();
            spec.added = base.spec().added.clone();
        }
        spec.pre_tokenizers = self.pre_tokenizers.clone();
        Tokenizer::new(spec)
    }

    /// The result has fewer tokens than were asked for if the corpus cannot supply them.
    pub fn train(&self, words: WordCounts, job: TrainControl) -> Result<Spec> {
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
        self.learn_from(words, job)
    }

    /// About the bytes that learning from `words` takes. The trainers allocate unchecked.
    fn working_memory(&self, words: &WordCounts) -> usize {
        let places = words.bytes() + 2 * words.iter().len();
        match self.options.algorithm {
            // A cell, a suffix and a longest seed for each place, and the runs of suffixes.
            Algorithm::Unigram { .. } => 40 * places,
            // A cell for each place, its entry in a pair's list, and those that a merge makes.
            _ => 14 * places,
        }
    }

    fn learn_from(&self, words: WordCounts, job: TrainControl) -> Result<Spec> {
        match &self.options.algorithm {
            Algorithm::Bpe => self.byte_level(words, job),
            Algorithm::ClassicBpe => self.classic(words, job),
            Algorithm::WordPiece(measure) => self.wordpiece(words, *measure, job),
            Algorithm::Unigram { byte_fallback } => self.unigram(words, *byte_fallback, job),
            Algorithm::Extend(base) => self.extend(base, words, job),
        }
    }

    /// How many tokens are left to learn after the `fixed` ones.
    fn room(&self, fixed: usize) -> Result<usize> {
        let size = self.options.vocab_size;
        size.checked_sub(fixed).ok_or_else(|| {
            Error::Invalid(format!(
                "vocab_size={size} is too small: the alphabet and special tokens take at least {fixed}"
            ))
        })
    }

    fn allows(&self, token: &[u8], length: usize) -> bool {
        !self.reserved.contains(token)
            && self.options.max_token_length.is_none_or(|max| length <= max)
    }

    /// The position among the special tokens of the one with this role.
    fn role(&self, role: &str) -> Option<u32> {
        let mut specials = self.options.specials.iter();
        Some(specials.position(|(_, roles)| roles.iter().any(|held| held == role))? as u32)
    }

    fn specials_vocab(&self, kind: impl Fn(u32) -> TokenKind) -> Result<Vocab> {
        let mut vocab = Vocab::new(false);
        for (id, (token, _)) in (0..).zip(&self.options.specials) {
            vocab.insert(id, token.as_bytes(), kind(id))?;
        }
        Ok(vocab)
    }

    /// Adds a token that the vocabulary cannot do without.
    fn push_symbol(&self, vocab: &mut Vocab, token: &[u8], kind: TokenKind) -> Result<u32> {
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

    fn spec(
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
            spec.added.push(AddedToken {
                content: content.clone(),
                id,
                special: true,
                ..AddedToken::default()
            });
        }
        spec
    }
}

fn split_step(regex: &str, behavior: Behavior) -> PreTokenizerSpec {
    PreTokenizerSpec::Split { pattern: Pattern::Oniguruma(regex.into()), behavior, invert: false }
}

/// BPE and Unigram keep whitespace. The others drop it, and their decoders put spaces back.
fn pre_tokenizers(algorithm: &Algorithm, split: Option<&str>) -> Result<Vec<PreTokenizerSpec>> {
    let lossless = matches!(algorithm, Algorithm::Bpe | Algorithm::Unigram { .. });
    let Some(split) = split else {
        return Ok(Vec::from_iter(lossless.then_some(BYTES_ONLY)));
    };
    let regex = match (split, algorithm) {
        ("default", Algorithm::Bpe) => known::QWEN,
        ("default", Algorithm::Unigram { .. }) => known::LLAMA3,
        ("default", Algorithm::WordPiece(_)) => return Ok(vec![PreTokenizerSpec::Bert]),
        ("default" | "whitespace", _) if !lossless => {
            return Ok(vec![PreTokenizerSpec::WhitespaceSplit]);
        }
        ("whitespace", _) => r" ?\S+|\s+(?!\S)|\s+",
        ("gpt2", _) if lossless => {
            return Ok(vec![PreTokenizerSpec::ByteLevel {
                add_prefix_space: false,
                use_regex: true,
            }]);
        }
        ("gpt2", _) => known::GPT2,
        ("cl100k", _) => known::CL100K_PORTABLE,
        ("o200k", _) => known::O200K,
        _ if split.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) => {
            return Err(Error::Invalid(format!(
                "split must be default, gpt2, cl100k, o200k, whitespace, None or a regex, not {split:?}"
            )));
        }
        _ => split,
    };
    let split = split_step(regex, Behavior::Isolated);
    Ok(match lossless {
        true => vec![split, BYTES_ONLY],
        false => vec![PreTokenizerSpec::WhitespaceSplit, split],
    })
}

/// The characters of a word; none if it is not UTF-8.
fn chars(word: &[u8]) -> std::str::Chars<'_> {
    simdutf8::basic::from_utf8(word).unwrap_or_default().chars()
}
