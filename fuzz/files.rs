//! Every tokenizer file format. A file is refused, or it makes a tokenizer that runs without a
//! panic and that gives the same ids once saved and opened again.
#![no_main]

use std::sync::LazyLock;

use huozi::format::{self, LoadOptions};
use huozi::parallel::Control;
use huozi::stream::EncodeStream;
use huozi::{Options, Result, Special, Tokenizer, decode};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use serde_json::{Value, json};

/// An input may go on, after this, with the content of a `merges.txt` and a `tokenizer_config.json`.
const NEXT_FILE: &[u8] = b"\n==next==\n";
const TEXT: &str = "The tide's  añejo 世界灯台 2045,\n\t<s>[CLS] ▁ſﬁ e\u{301}🦊 seasthen\0 ";

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

fn run(tokenizer: &Tokenizer) -> Result<Vec<u32>> {
    let options = Options { special: Special::Parse, ..Options::default() };
    let first: Vec<_> = (0..64).collect();
    let lenient = decode::Options { skip_unknown: true, ..Default::default() };
    let _ = tokenizer.decoder().decode(tokenizer.spec(), &first, lenient);
    let spelled: String = first.iter().filter_map(|&id: &u32| tokenizer.token(id)).collect();
    let (text, mut ids) = (spelled + TEXT, Vec::new());
    tokenizer.encoder().encode((*text).into(), &options, &mut ids)?;
    let _ = tokenizer.decoder().decode(tokenizer.spec(), &ids, lenient);
    tokenizer.encoder().tokenize((*text).into(), &options)?;
    let mut stream = EncodeStream::new(options);
    stream.feed(tokenizer, (*text).into(), Control::default(), &mut Vec::new())?;
    Ok(ids)
}

fuzz_target!(|data: &[u8]| {
    let mut data = data.to_vec();
    // What lies behind the checksum of huozi's format is reached only if the checksum is right.
    if data.starts_with(b"\x89HUOZI") && data.len() >= 16 {
        let checksum = crc32fast::hash(&data[16..]);
        data[12..16].copy_from_slice(&checksum.to_le_bytes());
    }
    let (mut rest, mut parts) = (&data[..], Vec::new());
    while let Some(at) = memchr::memmem::find(rest, NEXT_FILE) {
        parts.push(&rest[..at]);
        rest = &rest[at + NEXT_FILE.len()..];
    }
    parts.push(rest);
    let paths =
        ["vocab.txt", "merges.txt", "tokenizer_config.json"].map(|name| FOLDER.path().join(name));
    for (index, path) in paths.iter().enumerate() {
        let _ = std::fs::remove_file(path);
        if let Some(part) = parts.get(index) {
            std::fs::write(path, part).unwrap();
        }
    }
    let Ok((_, found)) = format::locate(&paths[0]) else {
        return;
    };
    let options = LoadOptions {
        split: (found == format::Format::Ranks).then(|| "gpt2".into()),
        ..LoadOptions::default()
    };
    let Ok(tokenizer) = format::load(&paths[0], &options).and_then(Tokenizer::new) else {
        return;
    };
    let ids = run(&tokenizer);
    format::summary(tokenizer.spec());
    let saved = format::to_bytes(tokenizer.spec()).unwrap();
    let reopened = format::from_bytes(saved).and_then(Tokenizer::new).unwrap();
    assert_eq!(run(&reopened).ok(), ids.ok());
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
    let root = serde_json::from_slice::<Value>(&data[..size]).ok();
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
    let text = root.to_string();
    let len = text.len().min(max_size);
    data[..len].copy_from_slice(&text.as_bytes()[..len]);
    len
});
