//! `add_prefix_space` and `legacy`: whether a text starts with a space that it does not have, and
//! whether it does so again after each added token.

use super::options::FolderOptions;
use crate::Result;
use crate::formats::Format;
use crate::formats::sentencepiece::escaping_normalizer;
use crate::spec::{DecoderSpec, ModelSpec, NormalizerSpec, PreTokenizerSpec, Prepend, Spec};
use crate::text::regex::Pattern;

const MARK: char = '▁';
/// Puts a space before a text that does not start with one.
const ONE_SPACE: PreTokenizerSpec =
    PreTokenizerSpec::Metaspace { replacement: ' ', prepend: Prepend::Always, split: false };
/// The last decoder of Llama's files, which takes the space away again.
const STRIP_PREFIX: DecoderSpec = DecoderSpec::Strip { content: ' ', start: 1, stop: 0 };

/// Applies both options to a SentencePiece model, once all its added tokens are known.
pub fn set_in_sentencepiece(spec: &mut Spec, options: FolderOptions) -> Result<()> {
    let folds_case = spec.normalizers.contains(&NormalizerSpec::Lowercase)
        && spec.added.iter().any(|token| token.normalized && !token.special);
    let Some(NormalizerSpec::SentencePiece(step)) = spec.normalizers.last_mut() else {
        return Ok(());
    };
    let legacy = options.stated("legacy")?;
    let wanted = match legacy {
        // The class then adds the space itself, whatever the model says.
        Some(false) => options.stated_or_default("add_prefix_space")?,
        _ => options.stated("add_prefix_space")?,
    };
    if let Some(wanted) = wanted {
        step.add_dummy_prefix = wanted;
        if let Some([DecoderSpec::SentencePiece(decoder), ..]) = spec.decoders.as_deref_mut() {
            decoder.add_dummy_prefix = wanted;
        }
    }
    // Tokens that are found in any case must stay normalized, so the prefix comes after them.
    if folds_case
        && step.add_dummy_prefix
        && let [.., PreTokenizerSpec::Metaspace { prepend, .. }] = &mut spec.pre_tokenizers[..]
    {
        step.add_dummy_prefix = false;
        *prepend = Prepend::Always;
        spec.added.iter_mut().for_each(|token| token.inline = false);
        return Ok(());
    }
    let edits_ends = step.edits_ends();
    for token in &mut spec.added {
        token.inline = edits_ends && legacy.map_or(token.inline, |legacy| !legacy);
        // A class finds its tokens in the text as it is written. Normalized, they would have the
        // prefix in their spelling, and be missed inside a word.
        token.normalized &= !(edits_ends && (options.class.is_some() || legacy.is_some()));
    }
    Ok(())
}

/// Applies both options to the steps of a `tokenizer.json`.
pub fn set_in_tokenizer_json(spec: &mut Spec, options: FolderOptions) -> Result<()> {
    let format = options.class.map(|class| class.family.format);
    let is_for_pieces = format.map(|format| format == Format::SentencePiece);
    match &mut spec.pre_tokenizers[..] {
        // transformers 4 sets this step whatever the class.
        [PreTokenizerSpec::ByteLevel { add_prefix_space, .. }] => {
            let stated: Option<bool> = options.folder.node().get("add_prefix_space")?;
            let class = options.class.filter(|_| is_for_pieces == Some(false));
            let default = class.and_then(|class| class.family.default_of("add_prefix_space"));
            *add_prefix_space = stated.or(default).unwrap_or(*add_prefix_space);
        }
        [.., PreTokenizerSpec::ByteLevel { add_prefix_space, use_regex }] => {
            let stated = options.stated("add_prefix_space")?;
            let is_like_gpt2 = *use_regex && format == Some(Format::VocabJson);
            match stated.filter(|_| is_for_pieces != Some(true)) {
                // The last step would put a space before each piece, and GPT-2's class adds one.
                Some(true) if is_like_gpt2 && !*add_prefix_space => {
                    spec.pre_tokenizers.retain(|step| *step != ONE_SPACE);
                    spec.pre_tokenizers.insert(0, ONE_SPACE);
                }
                stated => *add_prefix_space = stated.unwrap_or(*add_prefix_space),
            }
        }
        _ if is_for_pieces != Some(false) => set_marks(spec, options)?,
        _ => {}
    }
    Ok(())
}

/// For a file that was converted from a SentencePiece model, and so writes spaces as marks.
fn set_marks(spec: &mut Spec, options: FolderOptions) -> Result<()> {
    let wanted = match options.folder.node().get_or("from_slow", false)? {
        true => options.stated_or_default("add_prefix_space")?,
        false => options.stated("add_prefix_space")?,
    };
    let legacy = options.stated("legacy")?;
    let scheme = |old| match (wanted, legacy, old) {
        (Some(false), ..) | (None, _, Prepend::Never) => Prepend::Never,
        (_, Some(false), _) => Prepend::First,
        (_, Some(true), _) | (_, None, Prepend::Never) => Prepend::Always,
        (_, None, old) => old,
    };
    let has_own_prefix = spec.normalizers.contains(&prefix());
    let splits_first = spec.pre_tokenizers.first() == Some(&PreTokenizerSpec::WhitespaceSplit);
    // transformers 4 builds the pipeline anew only given `add_prefix_space` or `from_slow`. Otherwise
    // `legacy` counts in version 5, for Llama itself. The older forms of the file have no place for
    // it, and their models were trained with them as they are.
    let is_llama = options.folder.model["model_type"].as_str().is_none_or(|kind| kind == "llama");
    if wanted.is_none() && (has_own_prefix || splits_first || !is_llama) {
        return Ok(());
    }
    let converts_anew = wanted.is_some()
        && options.class.is_some_and(|class| class.family.default_of("legacy").is_some());
    match &mut spec.pre_tokenizers[..] {
        [.., PreTokenizerSpec::Metaspace { prepend, .. }] => {
            *prepend = scheme(*prepend);
            let keeps_words_apart = splits_first && *prepend == Prepend::Always;
            if converts_anew && let ModelSpec::Unigram(model) = &mut spec.model {
                model.scores.iter_mut().for_each(restore_score);
                if !keeps_words_apart {
                    squeeze_spaces(spec);
                }
            }
        }
        [] if spec.normalizers.contains(&escaping_normalizer()) => {
            let old = if has_own_prefix { Prepend::Always } else { Prepend::Never };
            let prepend = scheme(old);
            if prepend == old {
                return Ok(());
            }
            spec.normalizers.retain(|step| *step != escaping_normalizer());
            let step = PreTokenizerSpec::Metaspace { replacement: MARK, prepend, split: false };
            spec.pre_tokenizers.push(step);
        }
        _ => return Ok(()),
    }
    if let Some(wanted) = wanted {
        spec.normalizers.retain(|step| *step != prefix());
        spec.decoders.iter_mut().for_each(|steps| set_in_decoders(steps, wanted));
    }
    Ok(())
}

/// The normalizer with which Llama's older files add the space.
fn prefix() -> NormalizerSpec {
    NormalizerSpec::Prepend { prepend: MARK.into() }
}

/// Undoes the error in the last place with which tokenizers parses a score, which can break a tie
/// the other way. A SentencePiece model holds its scores as `f32`.
fn restore_score(score: &mut f64) {
    let original = f64::from(*score as f32);
    if original.to_bits().abs_diff(score.to_bits()) <= 2 {
        *score = original;
    }
}

/// Treats spaces as T5's class does when it converts a model: they stay in the text, one for each
/// run, except at the end.
fn squeeze_spaces(spec: &mut Spec) {
    let runs = Pattern::Oniguruma(" {2,}".into());
    let steps = [
        NormalizerSpec::Strip { strip_left: false, strip_right: true },
        NormalizerSpec::Replace { pattern: runs, content: MARK.into() },
    ];
    spec.normalizers.retain(|step| !steps.contains(step));
    spec.normalizers.extend(steps);
    spec.pre_tokenizers.retain(|step| *step != PreTokenizerSpec::WhitespaceSplit);
}

/// Makes decoding drop a space from the start only if encoding adds one.
fn set_in_decoders(steps: &mut Vec<DecoderSpec>, has_prefix: bool) {
    match &mut steps[..] {
        [.., DecoderSpec::Fuse] if has_prefix => steps.push(STRIP_PREFIX),
        [.., DecoderSpec::Fuse, last] if !has_prefix && *last == STRIP_PREFIX => drop(steps.pop()),
        [.., DecoderSpec::Metaspace { prepend, .. }]
            if (*prepend == Prepend::Never) == has_prefix =>
        {
            *prepend = if has_prefix { Prepend::Always } else { Prepend::Never };
        }
        _ => {}
    }
}
