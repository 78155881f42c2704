//! Tiny tokenizers, and seeded texts for them.

use base64::prelude::{BASE64_STANDARD, Engine};
use huozi::Tokenizer;
use huozi::format::{self, LoadOptions, Split};
use serde_json::{Value, json};

/// A `vocab.txt`, with ids from 0.
pub const VOCAB_TXT: &str = "[UNK]\n[CLS]\n[SEP]\ntea\n##pot\n活\n字\n";

/// The ids in [`byte_level`] beyond the bytes, each of which is its own id.
pub const TE: u32 = 256;
pub const TEA: u32 = 257;
pub const SPACE_TEA: u32 = 258;
pub const END: u32 = 300;
pub const TOOL: u32 = 301;

pub fn wordpiece() -> Tokenizer {
    Tokenizer::from_bytes(VOCAB_TXT).unwrap()
}

pub fn rank_file() -> String {
    let bytes = (0..=u8::MAX).map(|byte| vec![byte]);
    let tokens = bytes.chain(["te", "tea", " tea"].map(Vec::from));
    let line = |(rank, token)| format!("{} {rank}\n", BASE64_STANDARD.encode(token));
    tokens.enumerate().map(line).collect()
}

pub fn byte_level() -> Tokenizer {
    let options = LoadOptions::default()
        .split(Split::Gpt2)
        .special_token("<|end|>", END)
        .special_token("<|tool|>", TOOL);
    Tokenizer::new(format::from_bytes_with(rank_file().into(), &options).unwrap()).unwrap()
}

/// A `tokenizer.json` with a Unigram model.
pub fn unigram_json(pre_tokenizer: Value) -> String {
    let pieces = ["<unk>", "▁", "▁tea", "pot", "活", "a", "b", "ab"];
    let vocab = pieces.map(|piece| json!([piece, -1.0]));
    json!({
        "normalizer": {"type": "NFKC"},
        "pre_tokenizer": pre_tokenizer,
        "decoder": metaspace(),
        "model": {"type": "Unigram", "unk_id": 0, "vocab": vocab},
    })
    .to_string()
}

fn metaspace() -> Value {
    json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true})
}

pub fn unigram() -> Tokenizer {
    Tokenizer::from_bytes(unigram_json(metaspace())).unwrap()
}

pub fn all() -> [Tokenizer; 3] {
    [wordpiece(), byte_level(), unigram()]
}

/// Texts of up to `most` fragments, with characters of every length in UTF-8.
pub fn texts(count: usize, most: usize) -> Vec<String> {
    let fragments = ["tea", "pot", " ", " ", "\n", "ab", "é", "活", "字", "🦊", "ﬁ", "<|end|>"];
    let mut rng = fastrand::Rng::with_seed(13);
    let mut text = |_| (0..rng.usize(..=most)).map(|_| rng.choice(fragments).unwrap()).collect();
    (0..count).map(&mut text).collect()
}
