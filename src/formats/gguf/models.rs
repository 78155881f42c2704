//! The pipeline that llama.cpp runs for each kind of vocabulary, as a [`Spec`].

use super::frame::Frame;
use super::header::GgufHeader;
use super::tokens::GgufTokens;
use super::{MODEL_KEY, bpe, unescaping};
use crate::Result;
use crate::formats::sentencepiece::{ESCAPE_SPACES, escaping_normalizer};
use crate::spec::{
    BpeSpec, DecoderSpec, Merges, ModelSpec, NormalizerSpec, PreTokenizerSpec,
    SentencePieceNormalizer, Spec, UnigramSpec,
};
use crate::text::regex::Pattern;
use crate::vocab::TokenKind;

const SPACE_PREFIX_KEY: &str = "tokenizer.ggml.add_space_prefix";

/// The tokenizer of a file whose kind of vocabulary is `model`.
pub fn assemble(header: &GgufHeader, model: &str) -> Result<Spec> {
    let build = match model {
        "llama" => sentencepiece_bpe,
        "gpt2" | "gemma4" => bpe::assemble,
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
