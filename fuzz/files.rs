//! Every tokenizer file format. A file is refused, or it makes a tokenizer that runs without a
//! panic and that gives the same ids in a stream, and once saved in any format and opened again.
#![no_main]

use std::sync::LazyLock;

use huozi::Result;
use huozi::internals::base::parallel::Control;
use huozi::internals::engine::{Options, Special, Tokenizer};
use huozi::internals::formats::{self, LoadOptions};
use huozi::internals::jobs::stream::EncodeStream;
use huozi::internals::pipeline::decode::DecodeOptions;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use serde_json::{Value, json};

/// An input is the content of the first of these files, or of several with `NEXT_FILE` between.
const FILES: [&str; 6] = [
    "vocab.txt",
    "merges.txt",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "config.json",
];
/// A seventh part may rename the first two files, to the names that some families need.
const RENAMINGS: [[&str; 2]; 7] = [
    ["tokenizer.model", "merges.txt"],
    ["spiece.model", "merges.txt"],
    ["sentencepiece.bpe.model", "vocab.json"],
    ["source.spm", "vocab.json"],
    ["tiktoken.model", "merges.txt"],
    ["qwen.tiktoken", "merges.txt"],
    ["vocab.json", "merges.txt"],
];
const NEXT_FILE: &[u8] = b"\n==next==\n";
const TEXT: &str = "The tide's  añejo 世界灯台 2045,\n\t<s>[CLS] ▁ſﬁ e\u{301}🦊 seasthen\0 ";

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

fn parts(mut data: &[u8]) -> Vec<Vec<u8>> {
    let mut parts = Vec::new();
    while let Some(at) = memchr::memmem::find(data, NEXT_FILE) {
        parts.push(data[..at].to_vec());
        data = &data[at + NEXT_FILE.len()..];
    }
    parts.push(data.to_vec());
    parts
}

fn write_folder(parts: &[Vec<u8>]) {
    for entry in std::fs::read_dir(FOLDER.path()).unwrap() {
        std::fs::remove_file(entry.unwrap().path()).unwrap();
    }
    let mut names = FILES;
    let wanted = parts.get(FILES.len());
    if let Some(renaming) =
        RENAMINGS.iter().find(|names| wanted.is_some_and(|name| name == names[0].as_bytes()))
    {
        names[..2].copy_from_slice(renaming);
    }
    for (name, part) in names.iter().zip(parts).filter(|(_, part)| !part.is_empty()) {
        std::fs::write(FOLDER.path().join(name), part).unwrap();
    }
}

/// The ids of `text` from one call, with offsets, and from a stream.
fn run(tokenizer: &Tokenizer, text: &str) -> Result<[Vec<u32>; 3]> {
    let options = Options { special: Special::Parse, ..Options::default() };
    let (control, mut ids, mut streamed) = (Control::default(), Vec::new(), Vec::new());
    tokenizer.encoder().encode(text.into(), &options, &mut ids)?;
    let lenient = DecodeOptions { skip_unknown: true, ..Default::default() };
    for ids in [&ids, &Vec::from_iter(0..64)] {
        let _ = tokenizer.decoder().decode(tokenizer.spec(), ids, lenient);
    }
    let placed = tokenizer.encoder().tokenize(text.into(), &options)?.ids;
    let mut stream = EncodeStream::new(options);
    for part in text.split_inclusive([' ', 'e']) {
        stream.feed(tokenizer, part.into(), control, &mut streamed)?;
    }
    stream.rest(tokenizer, control, &mut streamed)?;
    Ok([ids, placed, streamed])
}

fuzz_target!(|data: &[u8]| {
    let mut parts = parts(data);
    // What lies behind the checksum of huozi's format is reached only if the checksum is right.
    if parts[0].starts_with(b"\x89HUOZI") && parts[0].len() >= 16 {
        let checksum = crc32fast::hash(&parts[0][16..]);
        parts[0][12..16].copy_from_slice(&checksum.to_le_bytes());
    }
    write_folder(&parts);
    let Ok((_, found)) = formats::locate(FOLDER.path()) else {
        return;
    };
    let options = LoadOptions {
        split: (found == formats::Format::Ranks && parts.len() == 1).then(|| "gpt2".into()),
        ..LoadOptions::default()
    };
    // Codes find their vocabulary by their own name, so they are given a name that has one.
    let mut source = FOLDER.path().to_owned();
    if let (formats::Format::Codes, [codes, vocabulary, ..]) = (found, &parts[..]) {
        source.push("codes");
        std::fs::write(&source, codes).unwrap();
        std::fs::write(source.with_file_name("vocab"), vocabulary).unwrap();
    }
    let Ok(tokenizer) = formats::load(&source, &options).and_then(Tokenizer::new) else {
        return;
    };
    let text = (0..64).filter_map(|id| tokenizer.token(id)).collect::<String>() + TEXT;
    let ids = run(&tokenizer, &text).ok();
    // The tables in a forged dictionary may contradict each other.
    if let Some([whole, placed, streamed]) = &ids
        && found != formats::Format::Huozi
    {
        assert_eq!([placed, streamed], [whole; 2]);
    }
    formats::summary(tokenizer.spec());
    let name = ["huozi", "huggingface", "sentencepiece", "tiktoken", "subword-nmt"][data.len() % 5];
    let saved = FOLDER.path().join("saved");
    match formats::save(tokenizer.spec(), &saved, name.parse().unwrap()) {
        // A rank file holds neither the split nor the special tokens, and codes hold no ids.
        Ok(()) if name == "tiktoken" || name == "subword-nmt" => {}
        Ok(()) => {
            let spec = formats::load(&saved, &LoadOptions::default());
            let reopened = spec.and_then(Tokenizer::new).expect(name);
            assert_eq!(run(&reopened, &text).ok(), ids, "saved for {name}");
        }
        Err(error) => assert_ne!(name, "huozi", "{error}"),
    }
});

/// A value within `value`, most often a deep one.
fn somewhere<'a>(value: &'a mut Value, rng: &mut fastrand::Rng) -> &'a mut Value {
    let len = match value {
        Value::Array(items) => items.len(),
        Value::Object(fields) => fields.len(),
        _ => 0,
    };
    if len == 0 || rng.u8(..8) == 0 {
        return value;
    }
    let child = match value {
        Value::Object(fields) => fields.values_mut().nth(rng.usize(..len)).unwrap(),
        items => &mut items[rng.usize(..len)],
    };
    somewhere(child, rng)
}

// Few changes of bytes leave JSON readable, so most changes to a JSON file are made to a value.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut rng = fastrand::Rng::with_seed(seed.into());
    let mut parts = parts(&data[..size]);
    let chosen = rng.usize(..parts.len());
    let root = serde_json::from_slice::<Value>(&parts[chosen]).ok();
    let Some(mut root) = root.filter(|_| rng.u8(..4) > 0) else {
        return fuzzer_mutate(data, size, max_size);
    };
    let other = somewhere(&mut root, &mut rng).clone();
    let place = somewhere(&mut root, &mut rng);
    let numbers = json!([0, 1, 2, -1, 255, 300, 65_536, u32::MAX, u64::MAX, 0.5, -1e300]);
    let strings = json!(["", " ", "a", "▁", "活", "##", "<0x41>", "[UNK]", "</w>", "\0"]);
    match place {
        Value::Bool(flag) => *flag ^= true,
        Value::Number(_) => *place = rng.choice(numbers.as_array().unwrap()).unwrap().clone(),
        Value::String(_) if rng.bool() => {
            *place = rng.choice(strings.as_array().unwrap()).unwrap().clone()
        }
        Value::Array(items) if !items.is_empty() => match rng.usize(..items.len()) {
            at if rng.bool() => items.push(items[at].clone()),
            at => items.truncate(at),
        },
        _ => *place = other,
    }
    parts[chosen] = root.to_string().into_bytes();
    let text = parts.join(NEXT_FILE);
    let len = text.len().min(max_size);
    data[..len].copy_from_slice(&text[..len]);
    len
});
