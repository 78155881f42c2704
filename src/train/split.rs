//! What a word is: the pre-tokenizers that a trainer's `split` option stands for.

use super::TrainAlgorithm;
use crate::Result;
use crate::spec::{Behavior, PreTokenizerSpec, SplitChoice};
use crate::text::regex::{Pattern, known};

/// Hands the model bytes, and cuts nothing.
pub const BYTES_ONLY: PreTokenizerSpec =
    PreTokenizerSpec::ByteLevel { add_prefix_space: false, use_regex: false };

pub fn split_step(regex: &str, behavior: Behavior) -> PreTokenizerSpec {
    PreTokenizerSpec::Split { pattern: Pattern::Oniguruma(regex.into()), behavior, invert: false }
}

/// The steps for a name or a regex. Without either, each text is one word.
///
/// Byte-level BPE and Unigram keep whitespace. The others drop it, and their decoders put spaces
/// back.
pub fn pre_tokenizers(
    algorithm: &TrainAlgorithm,
    split: Option<&str>,
) -> Result<Vec<PreTokenizerSpec>> {
    let keeps_whitespace =
        matches!(algorithm, TrainAlgorithm::Bpe | TrainAlgorithm::Unigram { .. });
    let Some(split) = split else {
        return Ok(Vec::from_iter(keeps_whitespace.then_some(BYTES_ONLY)));
    };
    let regex = match SplitChoice::parse(split)? {
        SplitChoice::Default => match algorithm {
            TrainAlgorithm::Bpe => SplitChoice::BYTE_LEVEL_DEFAULT,
            TrainAlgorithm::Unigram { .. } => known::LLAMA3,
            TrainAlgorithm::WordPiece(_) => return Ok(vec![PreTokenizerSpec::Bert]),
            _ => return Ok(vec![PreTokenizerSpec::WhitespaceSplit]),
        },
        // These two have steps of their own, which other libraries recognise.
        SplitChoice::Named(named) if named.name == "whitespace" && !keeps_whitespace => {
            return Ok(vec![PreTokenizerSpec::WhitespaceSplit]);
        }
        SplitChoice::Named(named) if named.oniguruma == known::GPT2 && keeps_whitespace => {
            let step = PreTokenizerSpec::ByteLevel { add_prefix_space: false, use_regex: true };
            return Ok(vec![step]);
        }
        SplitChoice::Named(named) => named.oniguruma,
        SplitChoice::Regex(regex) => regex,
    };
    let split = split_step(regex, Behavior::Isolated);
    if keeps_whitespace {
        Ok(vec![split, BYTES_ONLY])
    } else {
        Ok(vec![PreTokenizerSpec::WhitespaceSplit, split])
    }
}
