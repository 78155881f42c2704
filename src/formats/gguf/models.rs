//! The pipeline that llama.cpp runs for each kind of vocabulary, as a [`Spec`].

use super::frame::{Frame, role};
use super::header::GgufHeader;
use super::tokens::GgufTokens;
use super::{MODEL_KEY, bpe, unescape, unescaping};
use crate::Result;
use crate::formats::sentencepiece::{ESCAPE_SPACES, escaping_normalizer};
use crate::spec::{
    Behavior, BpeSpec, DecoderSpec, Merges, ModelSpec, NormalizerSpec, PreTokenizerSpec,
    SentencePieceNormalizer, Spec, Template, UnigramSpec, WordPieceSpec,
};
use crate::text::regex::Pattern;
use crate::vocab::TokenKind;

const SPACE_PREFIX_KEY: &str = "tokenizer.ggml.add_space_prefix";

/// The tokenizer of a file whose kind of vocabulary is `model`.
pub fn assemble(header: &GgufHeader, model: &str) -> Result<Spec> {
    let build = match model {
        "llama" => sentencepiece_bpe,
        "gpt2" | "gemma4" => bpe::assemble,
        "bert" => wordpiece,
        "t5" => unigram,
        "rwkv" => longest_match,
        _ => refuse!("{MODEL_KEY}: the vocabulary type {model:?} is not supported"),
    };
    let tokens = GgufTokens::read(header)?;
    let mut spec = build(header, &tokens)?;
    spec.added = tokens.added(&spec.vocab)?;
    Ok(spec)
}

/// llama.cpp's "SPM": neighbours merge by score, and each text between added tokens gets a space.
fn sentencepiece_bpe(header: &GgufHeader, tokens: &GgufTokens) -> Result<Spec> {
    let roles = tokens.roles(&[("unk", 0), ("bos", 1), ("eos", 2)])?;
    let model = BpeSpec {
        merges: Merges::ByScore(tokens.scores()?),
        unk: roles.get("unk").copied(),
        byte_fallback: true,
        ..BpeSpec::default()
    };
    let mut spec = Spec::new(tokens.untyped_vocab()?, ModelSpec::Bpe(model));
    let has_prefix = header.flag(SPACE_PREFIX_KEY)?.unwrap_or(true);
    spec.normalizers.extend(has_prefix.then(|| NormalizerSpec::Prepend { prepend: "▁".into() }));
    spec.normalizers.push(escaping_normalizer());
    spec.decoders = Some(unescaping(has_prefix));
    spec.template = Frame { bos: true, ..Frame::default() }.stated(header)?.template(&roles)?;
    spec.metadata.roles = roles;
    Ok(spec)
}

/// llama.cpp's "WPM": WordPiece in which `▁` starts a word, in place of `##` continuing one.
fn wordpiece(header: &GgufHeader, tokens: &GgufTokens) -> Result<Spec> {
    let defaults = [("pad", 0), ("unk", 100), ("bos", 101), ("sep", 102), ("mask", 103)];
    let mut roles = tokens.roles(&defaults)?;
    let model = WordPieceSpec {
        unk: roles.get("unk").copied(),
        prefix: String::new(),
        max_chars: u32::MAX as usize,
    };
    let mut spec = Spec::new(tokens.untyped_vocab()?, ModelSpec::WordPiece(model));
    let lowercase = header.flag("tokenizer.ggml.normalizer.lowercase")?.unwrap_or(true);
    let strip_accents =
        header.flag("tokenizer.ggml.normalizer.strip_accents")?.unwrap_or(lowercase);
    // Each word takes the space before it, so that it gains a `▁` even if it starts with one.
    spec.normalizers = vec![
        NormalizerSpec::GgufBert { lowercase, strip_accents },
        NormalizerSpec::Prepend { prepend: " ".into() },
    ];
    let pattern = Pattern::Oniguruma(" [^ ]+".into());
    let words = PreTokenizerSpec::Split { pattern, behavior: Behavior::Removed, invert: true };
    spec.pre_tokenizers = vec![words, ESCAPE_SPACES];
    // The normalizer put spaces around punctuation, and llama.cpp takes some of them out again.
    let tidying = [(" (?=[?!.,])", ""), (" ' ", "'"), (" (?='(?:s|m|re|ve))", "")];
    let tidying = tidying.map(|(regex, content)| DecoderSpec::Replace {
        pattern: Pattern::Oniguruma(regex.into()),
        content: content.into(),
    });
    spec.decoders = Some([unescape(), DecoderSpec::Fuse].into_iter().chain(tidying).collect());
    let cls = role(&roles, "bos")?;
    spec.template = Template::bert(cls, role(&roles, "sep")?);
    roles.entry("cls".into()).or_insert(cls);
    spec.metadata.roles = roles;
    Ok(spec)
}

/// llama.cpp's "UGM": SentencePiece's Unigram, but with sums in 64 bits.
fn unigram(header: &GgufHeader, tokens: &GgufTokens) -> Result<Spec> {
    let roles = tokens.roles(&[("pad", 0), ("eos", 1), ("unk", 2)])?;
    let score = |((_, kind), score): ((&str, TokenKind), f32)| match kind {
        TokenKind::UserDefined => 0.0,
        _ => f64::from(score),
    };
    // Unlike sentencepiece, llama.cpp matches unused tokens too.
    let kind = |_: &str, stated| match stated {
        TokenKind::UserDefined | TokenKind::Unused => TokenKind::Normal,
        other => other,
    };
    let model = UnigramSpec {
        scores: tokens.iter().zip(tokens.scores()?).map(score).collect(),
        unk: roles.get("unk").copied(),
        byte_fallback: false,
        sentencepiece: false,
    };
    let mut spec = Spec::new(tokens.vocab(false, kind)?, ModelSpec::Unigram(model));
    let has_prefix = header.flag(SPACE_PREFIX_KEY)?.unwrap_or(false);
    let squeezes = header.flag("tokenizer.ggml.remove_extra_whitespaces")?.unwrap_or(false);
    let charsmap = header.bytes("tokenizer.ggml.precompiled_charsmap")?.unwrap_or_default();
    let composes = header.flag("tokenizer.ggml.normalizer.nfc")?.unwrap_or(false);
    spec.normalizers.extend(composes.then_some(NormalizerSpec::Nfc));
    // Where spaces are squeezed, every word gets one, whatever the file says of the first.
    spec.normalizers.push(NormalizerSpec::SentencePiece(SentencePieceNormalizer {
        charsmap: charsmap.to_vec(),
        add_dummy_prefix: squeezes,
        remove_extra_whitespaces: squeezes,
        ..SentencePieceNormalizer::default()
    }));
    if has_prefix && !squeezes {
        // A text of nothing but spaces gets no prefix.
        let pattern = Pattern::Oniguruma(r"\A(?= *[^ ])".into());
        spec.normalizers.push(NormalizerSpec::Replace { pattern, content: " ".into() });
    }
    spec.pre_tokenizers = vec![ESCAPE_SPACES];
    spec.decoders = Some(unescaping(has_prefix));
    spec.template = Frame { eos: true, ..Frame::default() }.stated(header)?.template(&roles)?;
    spec.metadata.roles = roles;
    Ok(spec)
}

/// llama.cpp's "RWKV": longest match over bytes. It adds no token to a text, whatever the file says.
fn longest_match(_: &GgufHeader, tokens: &GgufTokens) -> Result<Spec> {
    let mut spec = Spec::new(tokens.unescaped_vocab()?, ModelSpec::LongestBytes);
    let bytes = PreTokenizerSpec::ByteLevel { add_prefix_space: false, use_regex: false };
    spec.pre_tokenizers = vec![bytes];
    spec.decoders = Some(vec![DecoderSpec::ByteLevel]);
    spec.metadata.roles = tokens.roles(&[])?;
    Ok(spec)
}
