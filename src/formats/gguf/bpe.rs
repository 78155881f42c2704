//! llama.cpp's "BPE": listed merges, after a pre-tokenizer that the file only names.

use foldhash::{HashSet, HashSetExt};

use super::frame::Frame;
use super::header::{GgufHeader, StringList};
use super::splits::{self, GgufSpelling, GgufSplit};
use super::tokens::{GgufTokens, is_added};
use super::{MODEL_KEY, required, unescaping};
use crate::base::memory::check_room;
use crate::formats::checks::missing_bytes;
use crate::spec::{
    Behavior, BpeSpec, DecoderSpec, Merges, ModelSpec, PreTokenizerSpec, Prepend, Spec,
};
use crate::text::byte_spelling;
use crate::text::regex::known::GPT2;
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

const MERGES_KEY: &str = "tokenizer.ggml.merges";
const PREPEND_KEY: &str = "tokenizer.ggml.metaspace.prepend_scheme";

pub fn assemble(header: &GgufHeader, tokens: &GgufTokens) -> Result<Spec> {
    let name = match header.text(MODEL_KEY)? {
        Some("gemma4") => "gemma4",
        _ => header.text(splits::KEY)?.filter(|name| !name.is_empty()).unwrap_or("default"),
    };
    let split = splits::named(name)?;
    let byte_level = split.alphabet == GgufSpelling::Bytes;
    let lines = required(MERGES_KEY, header.strings(MERGES_KEY)?)?;
    let vocab =
        if byte_level { byte_level_vocab(tokens, lines)? } else { tokens.untyped_vocab()? };
    let model = BpeSpec {
        merges: Merges::Listed(merges(lines, &vocab)?),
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
        // llama.cpp would drop what it cannot spell, and keep the neighbours from merging.
        let missing = missing_bytes(&spec.vocab, true).unwrap_or_default();
        if missing.iter().any(|byte| (0x80..=0xBF).contains(byte)) {
            refuse!("{name:?} with a vocabulary that lacks tokens for bytes is not supported");
        }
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

/// An added token is written as its text, and not in the byte alphabet. Where its text could be
/// read either way, as `é` can, it counts as bytes only if the model can yield it.
fn byte_level_vocab(tokens: &GgufTokens, merges: &StringList) -> Result<Vocab> {
    let is_doubtful = |text: &str| {
        let mut bytes = Vec::new();
        let is_spelled = !text.is_ascii() && byte_spelling::unspell(text, &mut bytes);
        // The model starts from each byte that UTF-8 has a use for.
        is_spelled && !matches!(bytes[..], [..=0xBF | 0xC2..=0xF4])
    };
    let doubtful = tokens.iter().filter(|&(text, kind)| is_added(kind) && is_doubtful(text));
    let mut literals: HashSet<&str> = doubtful.map(|(text, _)| text).collect();
    if !literals.is_empty() {
        for sides in merges.iter().filter_map(sides) {
            literals.remove(&*sides.concat());
        }
    }
    let kind = |text: &str, _| {
        if literals.contains(text) { TokenKind::Literal } else { TokenKind::Normal }
    };
    tokens.vocab(true, kind)
}

fn byte_level_steps(split: &GgufSplit, vocab: &Vocab) -> Vec<PreTokenizerSpec> {
    let mut steps: Vec<_> = split.steps().collect();
    // A byte without a token is dropped. llama.cpp does that last, so its neighbours never merge.
    let missing = missing_bytes(vocab, false).unwrap_or_default();
    let missing = missing.iter().filter(|byte| byte.is_ascii());
    let class: String = missing.map(|byte| format!(r"\x{{{byte:X}}}")).collect();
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
fn merges(lines: &StringList, vocab: &Vocab) -> Result<Vec<[u32; 3]>> {
    /// A merge, and its slots in the tables that are made of it.
    const BYTES_PER_MERGE: usize = 64;
    let listed = lines.iter();
    check_room(listed.len() * BYTES_PER_MERGE)?;
    let mut merges = Vec::with_capacity(listed.len());
    let mut pairs = HashSet::with_capacity(listed.len());
    let mut finder = SpelledLookup { vocab, bytes: Vec::new() };
    for (rank, line) in listed.enumerate() {
        let Some([left, right]) = sides(line) else {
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

/// The two tokens of a merge. The first may itself start with a space.
fn sides(line: &[u8]) -> Option<[&str; 2]> {
    let line = str::from_utf8(line).ok()?;
    let (space, _) = line.match_indices(' ').find(|&(at, _)| at > 0)?;
    Some([&line[..space], &line[space + 1..]])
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
