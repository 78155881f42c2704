//! The pipeline that llama.cpp runs for each kind of vocabulary, as a [`Spec`].

use std::collections::BTreeMap;

use foldhash::{HashSet, HashSetExt};

use super::header::GgufHeader;
use super::splits::{self, Alphabet, NamedSplit};
use super::tokens::GgufTokens;
use super::{MODEL_KEY, required};
use crate::base::memory::check_room;
use crate::formats::checks::missing_bytes;
use crate::formats::sentencepiece::{ESCAPE_SPACES, escaping_normalizer};
use crate::spec::{
    Behavior, BpeSpec, DecoderSpec, Merges, ModelSpec, NormalizerSpec, PreTokenizerSpec, Prepend,
    SentencePieceNormalizer, Spec, Template, TemplateSlot, UnigramSpec,
};
use crate::text::byte_spelling;
use crate::text::regex::Pattern;
use crate::text::regex::known::GPT2;
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

const MERGES_KEY: &str = "tokenizer.ggml.merges";
const SPACE_PREFIX_KEY: &str = "tokenizer.ggml.add_space_prefix";
const PREPEND_KEY: &str = "tokenizer.ggml.metaspace.prepend_scheme";

/// The tokenizer of a file whose kind of vocabulary is `model`.
pub fn assemble(header: &GgufHeader, model: &str) -> Result<Spec> {
    let build = match model {
        "llama" => sentencepiece_bpe,
        "gpt2" | "gemma4" => listed_bpe,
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
    let mut spec = Spec::new(tokens.vocab(false)?, ModelSpec::Bpe(model));
    let has_prefix = header.flag(SPACE_PREFIX_KEY)?.unwrap_or(true);
    spec.normalizers.extend(has_prefix.then(|| NormalizerSpec::Prepend { prepend: "▁".into() }));
    spec.normalizers.push(escaping_normalizer());
    spec.decoders = Some(unescaping(has_prefix));
    spec.template = Frame { bos: true, ..Frame::default() }.stated(header)?.template(&roles)?;
    spec.metadata.roles = roles;
    Ok(spec)
}

/// llama.cpp's "BPE": listed merges, after a pre-tokenizer that the file only names.
fn listed_bpe(header: &GgufHeader, tokens: &GgufTokens) -> Result<Spec> {
    let name = match header.text(MODEL_KEY)? {
        Some("gemma4") => "gemma4",
        _ => header.text(splits::KEY)?.filter(|name| !name.is_empty()).unwrap_or("default"),
    };
    let split = splits::named(name)?;
    let byte_level = split.alphabet == Alphabet::Bytes;
    let vocab = tokens.vocab(byte_level)?;
    let model = BpeSpec {
        merges: Merges::Listed(merges(header, &vocab)?),
        byte_fallback: !byte_level,
        ignore_merges: split.ignore_merges,
        ..BpeSpec::default()
    };
    let mut spec = Spec::new(vocab, ModelSpec::Bpe(model));
    let prepend = match header.text(PREPEND_KEY)? {
        None | Some("never") => Prepend::Never,
        Some("first") if !byte_level => Prepend::First,
        Some(other) => refuse!("{PREPEND_KEY}: {other:?} is not supported with {name:?}"),
    };
    if byte_level {
        spec.pre_tokenizers = byte_level_steps(split, &spec.vocab);
        spec.decoders = Some(vec![DecoderSpec::ByteLevel]);
    } else {
        let escape = PreTokenizerSpec::Metaspace { replacement: '▁', prepend, split: false };
        spec.pre_tokenizers = [escape].into_iter().chain(split.steps()).collect();
        spec.decoders = Some(unescaping(prepend == Prepend::First));
    }

    let mut frame = Frame { bos: split.add_bos, eos: false, sep: split.add_sep }.stated(header)?;
    frame.bos |= split.forces_bos;
    // llama.cpp's last resort is the id that Falcon has for both.
    let wanted = [("bos", frame.bos), ("eos", frame.eos)].into_iter().filter(|&(_, added)| added);
    spec.metadata.roles = tokens.roles(&Vec::from_iter(wanted.map(|(role, _)| (role, 11))))?;
    spec.template = frame.template(&spec.metadata.roles)?;
    Ok(spec)
}

fn byte_level_steps(split: &NamedSplit, vocab: &Vocab) -> Vec<PreTokenizerSpec> {
    let mut steps: Vec<_> = split.steps().collect();
    // A byte without a token is dropped. llama.cpp does that last, so its neighbours never merge.
    let missing = missing_bytes(vocab, false).unwrap_or_default();
    let missing = missing.iter().filter(|byte| byte.is_ascii());
    let class: String = missing.map(|byte| format!(r"\x{byte:02X}")).collect();
    if !class.is_empty() {
        steps.push(splits::step(&format!("[{class}]"), Behavior::Isolated));
    }
    // The scanner knows these two steps in the form that `tokenizer.json` gives them.
    let use_regex = steps.pop_if(|last| *last == splits::step(GPT2, Behavior::Isolated)).is_some();
    if use_regex && steps == [splits::step(splits::DIGIT, Behavior::Isolated)] {
        steps = vec![PreTokenizerSpec::Digits { individual: true }];
    }
    steps.push(PreTokenizerSpec::ByteLevel { add_prefix_space: false, use_regex });
    steps
}

/// The merges that can happen. Of two for one pair, the first counts.
fn merges(header: &GgufHeader, vocab: &Vocab) -> Result<Vec<[u32; 3]>> {
    /// A merge, and its slots in the tables that are made of it.
    const BYTES_PER_MERGE: usize = 64;
    let listed = required(MERGES_KEY, header.strings(MERGES_KEY)?)?.iter();
    check_room(listed.len() * BYTES_PER_MERGE)?;
    let mut merges = Vec::with_capacity(listed.len());
    let mut pairs = HashSet::with_capacity(listed.len());
    let mut finder = SpelledLookup { vocab, bytes: Vec::new() };
    for (rank, line) in listed.enumerate() {
        // The left side may itself start with a space.
        let sides = str::from_utf8(line).ok().and_then(|line| {
            let (space, _) = line.match_indices(' ').find(|&(at, _)| at > 0)?;
            Some([&line[..space], &line[space + 1..]])
        });
        let Some([left, right]) = sides else {
            continue;
        };
        let (Some(left_id), Some(right_id)) = (finder.id(&[left]), finder.id(&[right])) else {
            continue;
        };
        let Some(merged) = finder.id(&[left, right]) else {
            let problem = format!("{left:?} and {right:?} make no token");
            return Err(Error::format(format!("{MERGES_KEY}[{rank}]"), problem));
        };
        if pairs.insert((left_id, right_id)) {
            merges.push([left_id, right_id, merged]);
        }
    }
    Ok(merges)
}

/// Finds the tokens that a model can yield by their spelling, with one buffer for all lookups.
struct SpelledLookup<'a> {
    vocab: &'a Vocab,
    bytes: Vec<u8>,
}

impl SpelledLookup<'_> {
    /// The token that `parts` spell together.
    fn id(&mut self, parts: &[&str]) -> Option<u32> {
        self.bytes.clear();
        for part in parts {
            if self.vocab.is_byte_level() {
                byte_spelling::unspell(part, &mut self.bytes).then_some(())?;
            } else {
                self.bytes.extend_from_slice(part.as_bytes());
            }
        }
        self.vocab.id(&self.bytes)
    }
}

/// llama.cpp's "UGM": SentencePiece's Unigram, but with sums in 64 bits.
fn unigram(header: &GgufHeader, tokens: &GgufTokens) -> Result<Spec> {
    let roles = tokens.roles(&[("pad", 0), ("eos", 1), ("unk", 2)])?;
    // The lowest score sets that of an unknown character, so only real scores may count.
    let score = |((_, kind), score): ((&str, TokenKind), f32)| match kind {
        TokenKind::Normal | TokenKind::Unused => f64::from(score),
        _ => 0.0,
    };
    let model = UnigramSpec {
        scores: tokens.iter().zip(tokens.scores()?).map(score).collect(),
        unk: roles.get("unk").copied(),
        byte_fallback: false,
        sentencepiece: false,
    };
    let mut spec = Spec::new(tokens.vocab(false)?, ModelSpec::Unigram(model));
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

fn unescape() -> DecoderSpec {
    DecoderSpec::Replace { pattern: Pattern::Literal("▁".into()), content: " ".into() }
}

/// The decoders for tokens that spell a space as `▁` and a byte as `<0xNN>`.
fn unescaping(has_prefix: bool) -> Vec<DecoderSpec> {
    let strip = has_prefix.then_some(DecoderSpec::Strip { content: ' ', start: 1, stop: 0 });
    [unescape(), DecoderSpec::ByteFallback, DecoderSpec::Fuse].into_iter().chain(strip).collect()
}

fn role(roles: &BTreeMap<String, u32>, name: &str) -> Result<u32> {
    let problem = || format!("each text is to get a {name} token, but the file names none");
    roles.get(name).copied().ok_or_else(|| Error::format("tokenizer.ggml", problem()))
}

/// Which tokens go around a text, and between the two of a pair.
#[derive(Clone, Copy, Default)]
struct Frame {
    bos: bool,
    eos: bool,
    sep: bool,
}

impl Frame {
    /// What the file states, with `self` for what it does not.
    fn stated(self, header: &GgufHeader) -> Result<Self> {
        Ok(Self {
            bos: header.flag("tokenizer.ggml.add_bos_token")?.unwrap_or(self.bos),
            eos: header.flag("tokenizer.ggml.add_eos_token")?.unwrap_or(self.eos),
            sep: header.flag("tokenizer.ggml.add_sep_token")?.unwrap_or(self.sep),
        })
    }

    /// A pair is laid out as llama.cpp does for reranking: `BOS A EOS SEP B EOS`.
    fn template(self, roles: &BTreeMap<String, u32>) -> Result<Template> {
        let token = |id| TemplateSlot::Token { id, type_id: 0 };
        let text = |index| Some(TemplateSlot::Text { index, type_id: 0 });
        let bos = self.bos.then(|| role(roles, "bos")).transpose()?.map(token);
        let eos = self.eos.then(|| role(roles, "eos")).transpose()?.map(token);
        let sep = roles.get("sep").copied().filter(|_| self.sep).map(token);
        if [bos, eos, sep] == [None; 3] {
            return Ok(Template::default());
        }
        Ok(Template {
            single: [bos, text(0), eos].into_iter().flatten().collect(),
            pair: [bos, text(0), eos, sep, text(1), eos].into_iter().flatten().collect(),
            trims: Vec::new(),
        })
    }
}
