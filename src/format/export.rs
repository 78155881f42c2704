//! Writing `tokenizer.json`, for tokenizers 0.23 and later.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::sentencepiece::{self, ESCAPE_SPACES};
use super::tables::Names;
use super::{describe, merges};
use crate::spec::{
    AddedToken, Behavior, DecoderSpec, Merges, ModelSpec, NormalizerSpec, PreTokenizerSpec,
};
use crate::text::regex::{Pattern, is_portable, known};
use crate::vocab::TokenKind;
use crate::{Result, Spec};

#[derive(Serialize)]
struct File {
    version: &'static str,
    #[serde(flatten)]
    around: Value,
    model: ModelFile,
}

#[derive(Serialize)]
struct ModelFile {
    #[serde(flatten)]
    options: Value,
    vocab: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    merges: Option<Box<RawValue>>,
}

pub fn write(spec: &Spec) -> Result<Vec<u8>> {
    let mut spec = spec.clone();
    let options = model_options(&spec)?;
    lower_sentencepiece(&mut spec)?;
    lower_patterns(&mut spec)?;
    let quoted = |id| json!(spec.vocab.spelled(id));
    let merges = merges::listed(&spec)?;
    if let ModelSpec::Bpe(model) = &spec.model
        && let Merges::ByScore(scores) = &model.merges
    {
        merges::refuse_ties(&spec.vocab, &merges, scores)?;
    }
    let merges = merges.iter().map(|merge| format!("[{}, {}]", quoted(merge[0]), quoted(merge[1])));
    let merges = matches!(spec.model, ModelSpec::Bpe(_)).then(|| table('[', merges, ']'));
    spec.added.sort_by_key(|token| token.id);
    let model = ModelFile { options, vocab: vocab(&spec)?, merges };
    let file = File { version: "1.0", around: describe::around(&spec), model };
    Ok(serde_json::to_vec_pretty(&file).expect("all keys are strings"))
}

fn model_options(spec: &Spec) -> Result<Value> {
    let unk = spec.model.unk().and_then(|id| spec.vocab.spelled(id));
    // These models must name an UNK token, even one that they lack.
    let named_unk = unk.as_deref().unwrap_or("");
    let text = |text: &str| json!((!text.is_empty()).then_some(text));
    Ok(match &spec.model {
        ModelSpec::Bpe(model) if model.end_of_word.is_some() => {
            refuse!("classic BPE's separate end-of-word symbol")
        }
        ModelSpec::Bpe(model) => json!({
            "type": "BPE",
            "dropout": model.dropout,
            "unk_token": unk,
            "continuing_subword_prefix": text(&model.prefix),
            "end_of_word_suffix": text(&model.suffix),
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
        ModelSpec::Dictionary(_) => refuse!("a dictionary"),
    })
}

/// A JSON list or object with one entry on each line.
fn table(open: char, entries: impl Iterator<Item = String>, close: char) -> Box<RawValue> {
    let entries = entries.collect::<Vec<_>>().join(",\n      ");
    RawValue::from_string(format!("{open}\n      {entries}\n    {close}"))
        .expect("entries are JSON")
}

/// The model's tokens. tokenizers numbers added tokens itself, straight after these, so any others
/// keep their ids only by joining them. `spec.added` is sorted.
fn vocab(spec: &Spec) -> Result<Box<RawValue>> {
    if let Some([a, b]) = spec.added.windows(2).find(|pair| pair[0].id == pair[1].id) {
        refuse!("two tokens with id {}: {:?} and {:?}", a.id, a.content, b.content);
    }
    let mut names = Names::new(&spec.vocab);
    let mut outside = Vec::new();
    for AddedToken { content, id, .. } in &spec.added {
        match names.id(content, None) {
            None if spec.vocab.get(*id).is_none() => outside.push((*id, json!(content))),
            Some(known) if known == *id => {}
            _ => refuse!("the added token {content:?}, which it would give another id than {id}"),
        }
    }
    let in_turn = (spec.vocab.len() as u32..).zip(&outside).all(|(next, token)| next == token.0);
    let tokens = spec.vocab.iter().map(|(id, ..)| (id, json!(spec.vocab.spelled(id))));
    if let ModelSpec::Unigram(model) = &spec.model {
        if !in_turn || spec.vocab.len() != model.scores.len() {
            refuse!("a gap between the ids of a Unigram model");
        }
        let entry = |(id, token)| Ok(format!("[{token}, {}]", decimal(model.scores[id as usize])?));
        return Ok(table('[', tokens.map(entry).collect::<Result<Vec<_>>>()?.into_iter(), ']'));
    }
    if let Some([id, _]) = spec.vocab.repeated() {
        refuse!("two ids for the token {}", json!(spec.vocab.spelled(id)));
    }
    let tokens = tokens.chain(outside.into_iter().filter(|_| !in_turn));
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

/// Rewrites sentencepiece's steps as those of tokenizers.
fn lower_sentencepiece(spec: &mut Spec) -> Result<()> {
    let regex = |regex: &str| NormalizerSpec::Replace {
        pattern: Pattern::Oniguruma(regex.into()),
        content: String::new(),
    };
    let escaped = spec.pre_tokenizers == [ESCAPE_SPACES];
    let space = if escaped { "▁" } else { " " };
    // tokenizers matches added tokens before it normalizes, and normalizes each side apart.
    let mut may_add_tokens = matches!(spec.model, ModelSpec::Bpe(_));
    if let [NormalizerSpec::SentencePiece(step)] = &spec.normalizers[..] {
        if !step.charsmap.is_empty() {
            refuse!("a SentencePiece character map, which tokenizers applies differently");
        }
        if step.whitespace_as_suffix {
            refuse!("treat_whitespace_as_suffix");
        }
        let (prefix, squeeze) = (step.add_dummy_prefix, step.remove_extra_whitespaces);
        may_add_tokens &= !step.edits_ends();
        if let Some(AddedToken { content, .. }) = spec.added.iter().find(|token| token.inline) {
            refuse!(
                "the token {content:?} added to this SentencePiece model, since tokenizers would \
                 change the spaces beside it; convert the model first, and add tokens to the result"
            );
        }
        let steps = [
            squeeze.then(|| regex(r"\A +|(?<= ) +")),
            prefix.then(|| NormalizerSpec::Prepend { prepend: space.into() }),
            escaped.then(sentencepiece::escape_spaces),
            squeeze.then(|| regex(&format!(r"(?<!{space}){space}+\z"))),
        ];
        spec.normalizers = steps.into_iter().flatten().collect();
        spec.pre_tokenizers.retain(|_| !escaped);
    }
    let added: HashSet<u32> = spec.added.iter().map(|token| token.id).collect();
    for (id, piece, kind) in spec.vocab.iter() {
        let content = String::from_utf8_lossy(piece);
        match kind {
            TokenKind::UserDefined if added.contains(&id) => {}
            TokenKind::UserDefined if may_add_tokens => {
                let plain = AddedToken { content: content.into(), id, ..AddedToken::default() };
                spec.added.push(AddedToken { normalized: true, ..plain });
            }
            TokenKind::UserDefined => refuse!("the user-defined piece {content:?} in this model"),
            TokenKind::Unused => refuse!("the unused piece {content:?}"),
            _ => {}
        }
    }
    if let ModelSpec::Unigram(model) = &spec.model
        && model.sentencepiece
    {
        sentencepiece::refuse_other_search(&spec.vocab, &model.scores, |id| {
            spec.vocab.kind(id) == Some(TokenKind::Normal)
        })?;
    }
    if let Some([DecoderSpec::SentencePiece(step)]) = spec.decoders.as_deref() {
        if step.denormalizer.is_some() {
            refuse!("a denormalizer");
        }
        let unescape =
            DecoderSpec::Replace { pattern: Pattern::Literal("▁".into()), content: " ".into() };
        let strip =
            step.add_dummy_prefix.then_some(DecoderSpec::Strip { content: ' ', start: 1, stop: 0 });
        spec.decoders = Some(
            [unescape, DecoderSpec::ByteFallback, DecoderSpec::Fuse]
                .into_iter()
                .chain(strip)
                .collect(),
        );
    }
    Ok(())
}

/// Rewrites tiktoken's regexes for Oniguruma.
fn lower_patterns(spec: &mut Spec) -> Result<()> {
    let lower = |pattern: &mut Pattern| {
        if let Pattern::Tiktoken(regex) = pattern {
            let regex = known::plain(regex);
            if !is_portable(regex) {
                refuse!("the regex {regex}, which it may read differently");
            }
            *pattern = Pattern::Oniguruma(regex.into());
        }
        Ok(())
    };
    for step in &mut spec.pre_tokenizers {
        if let PreTokenizerSpec::Split { pattern, behavior, invert } = step {
            lower(pattern)?;
            // The usual form, which other libraries recognise.
            let keeps_all = matches!(pattern, Pattern::Oniguruma(regex) if known::MATCHING_ALL.contains(&&**regex));
            if keeps_all && *behavior == Behavior::Removed && *invert {
                (*behavior, *invert) = (Behavior::Isolated, false);
            }
        }
    }
    for step in &mut spec.normalizers {
        if let NormalizerSpec::Replace { pattern, .. } = step {
            lower(pattern)?;
        }
    }
    for step in spec.decoders.iter_mut().flatten() {
        if let DecoderSpec::Replace { pattern, .. } = step {
            lower(pattern)?;
        }
    }
    Ok(())
}
