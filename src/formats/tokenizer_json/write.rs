//! Writing `tokenizer.json`, if tokenizers 0.23 and later would give the same ids with it.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::lowering::{lower_patterns, lower_sentencepiece};
use super::write_steps;
use crate::Result;
use crate::formats::checks::{check_room_for_export, refuse_separate_ids};
use crate::formats::merges;
use crate::spec::{AddedToken, Merges, ModelSpec, NormalizerSpec, Spec, TokenFinder};

#[derive(Serialize)]
struct WrittenFile {
    version: &'static str,
    #[serde(flatten)]
    steps: Value,
    model: WrittenModel,
}

#[derive(Serialize)]
struct WrittenModel {
    #[serde(flatten)]
    options: Value,
    vocab: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    merges: Option<Box<RawValue>>,
}

pub fn write(spec: &Spec) -> Result<Vec<u8>> {
    refuse_separate_ids(spec)?;
    let options = model_options(spec)?;
    check_room_for_export(spec)?;
    let mut spec = spec.clone();
    lower_sentencepiece(&mut spec)?;
    if spec.normalizers.iter().any(|step| matches!(step, NormalizerSpec::SentencePiece(_))) {
        refuse!("SentencePiece's normalizer among other normalizers");
    }
    lower_patterns(&mut spec)?;
    spec.normalizers.iter().try_for_each(refuse_own_normalizer)?;
    let quoted = |id| json!(spec.vocab.spelled(id));
    let merges = merges::listed(&spec)?;
    if let ModelSpec::Bpe(model) = &spec.model
        && let Merges::ByScore(scores) = &model.merges
    {
        merges::refuse_ties(&spec.vocab, &merges, scores)?;
    }
    let merges =
        merges.iter().map(|&[left, right, _]| format!("[{}, {}]", quoted(left), quoted(right)));
    let merges = matches!(spec.model, ModelSpec::Bpe(_)).then(|| table('[', merges, ']'));
    spec.added.sort_by_key(|token| token.id);
    let model = WrittenModel { options, vocab: vocab(&spec)?, merges };
    let file = WrittenFile { version: "1.0", steps: write_steps(&spec), model };
    Ok(serde_json::to_vec_pretty(&file).expect("all keys are strings"))
}

/// Refuses a normalizer that tokenizers lacks, and that lowering has left.
fn refuse_own_normalizer(step: &NormalizerSpec) -> Result<()> {
    match step {
        NormalizerSpec::SentencePiece(_) => refuse!("sentencepiece's normalizer among others"),
        NormalizerSpec::GgufBert { .. } => refuse!("llama.cpp's version of BERT's normalizer"),
        _ => Ok(()),
    }
}

/// The model's fields other than its tables.
fn model_options(spec: &Spec) -> Result<Value> {
    let unk = spec.model.unk().and_then(|id| spec.vocab.spelled(id));
    // These models must name an UNK token, even one that they lack.
    let named_unk = unk.as_deref().unwrap_or("");
    let null_if_empty = |text: &str| json!((!text.is_empty()).then_some(text));
    Ok(match &spec.model {
        ModelSpec::Bpe(model) if model.end_of_word.is_some() => {
            refuse!("classic BPE's separate end-of-word symbol")
        }
        ModelSpec::Bpe(model) => json!({
            "type": "BPE",
            "dropout": model.dropout,
            "unk_token": unk,
            "continuing_subword_prefix": null_if_empty(&model.prefix),
            "end_of_word_suffix": null_if_empty(&model.suffix),
            "fuse_unk": model.fuse_unk,
            "byte_fallback": model.byte_fallback,
            "ignore_merges": model.ignore_merges,
        }),
        ModelSpec::WordPiece(model) => json!({
            "type": "WordPiece",
            "unk_token": named_unk,
            "continuing_subword_prefix": model.prefix,
            "max_input_chars_per_word": model.max_chars,
        }),
        ModelSpec::WordLevel { .. } => json!({"type": "WordLevel", "unk_token": named_unk}),
        ModelSpec::Unigram(model) => {
            json!({"type": "Unigram", "unk_id": model.unk, "byte_fallback": model.byte_fallback})
        }
        ModelSpec::LongestBytes => refuse!("longest match over bytes"),
        ModelSpec::Dictionary(_) => refuse!("a dictionary"),
    })
}

/// A JSON list or object with one entry on each line.
fn table(open: char, entries: impl Iterator<Item = String>, close: char) -> Box<RawValue> {
    let entries = entries.collect::<Vec<_>>().join(",\n      ");
    RawValue::from_string(format!("{open}\n      {entries}\n    {close}"))
        .expect("entries are JSON")
}

/// The model's tokens. `spec.added` must be sorted by id. tokenizers ignores the ids of added
/// tokens and numbers them straight after the vocabulary, so if they have other ids, they are
/// written into the vocabulary too.
fn vocab(spec: &Spec) -> Result<Box<RawValue>> {
    if let Some([a, b]) = spec.added.windows(2).find(|pair| pair[0].id == pair[1].id) {
        refuse!("two tokens with id {}: {:?} and {:?}", a.id, a.content, b.content);
    }
    let mut finder = TokenFinder::new(&spec.vocab);
    // The added tokens that the model lacks.
    let mut outside = Vec::new();
    for AddedToken { content, id, .. } in &spec.added {
        match finder.id(content, None) {
            None if spec.vocab.get(*id).is_none() => outside.push((*id, json!(content))),
            Some(known) if known == *id => {}
            _ => refuse!("the added token {content:?}, which it would give another id than {id}"),
        }
    }
    let ids_follow_on =
        (spec.vocab.len() as u32..).zip(&outside).all(|(next, (id, _))| next == *id);
    let tokens = spec.vocab.iter().map(|(id, ..)| (id, json!(spec.vocab.spelled(id))));
    if let ModelSpec::Unigram(model) = &spec.model {
        if !ids_follow_on || spec.vocab.len() != model.scores.len() {
            refuse!("a gap between the ids of a Unigram model");
        }
        let entry = |(id, token)| Ok(format!("[{token}, {}]", decimal(model.scores[id as usize])?));
        return Ok(table('[', tokens.map(entry).collect::<Result<Vec<_>>>()?.into_iter(), ']'));
    }
    if let Some([id, _]) = spec.vocab.repeated() {
        refuse!("two ids for the token {}", json!(spec.vocab.spelled(id)));
    }
    let tokens = tokens.chain(outside.into_iter().filter(|_| !ids_follow_on));
    Ok(table('{', tokens.map(|(id, token)| format!("{token}: {id}")), '}'))
}

/// Digits that tokenizers reads as `score`. Its parser may be off in the last place, so they are
/// sometimes those of a neighbouring number.
fn decimal(score: f64) -> Result<String> {
    let near =
        [0, 1, -1, 2, -2].map(|step| f64::from_bits(score.to_bits().wrapping_add_signed(step)));
    let shortest = near.iter().map(|value| json!(value).to_string());
    let longer = (15..19).flat_map(|digits| near.map(|value| format!("{value:.digits$e}")));
    let exact = shortest.chain(longer).find(|text| serde_json::from_str(text).ok() == Some(score));
    exact.map_or_else(|| refuse!("the score {score}"), Ok)
}
