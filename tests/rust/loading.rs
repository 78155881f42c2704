//! Files, folders and bytes, good and bad.

use std::fs;

use huozi::format::{self, LoadOptions, Split};
use huozi::{Error, Options, Tokenizer};
use serde_json::json;

use crate::fixtures::{self, SPACE_TEA, TEA, VOCAB_TXT};

/// The example in the manual of release 0.1.0, to the letter.
fn first_example() -> huozi::Result<Vec<u32>> {
    use huozi::{Options, Text, Tokenizer, format};

    let spec = format::load("model.huozi".as_ref(), &Default::default())?;
    let tokenizer = Tokenizer::new(spec)?;
    let mut ids = Vec::new();
    tokenizer.encoder().encode(Text::Utf8("活字印刷"), &Options::default(), &mut ids)?;
    Ok(ids)
}

/// The example reads from the working directory, on which no other test depends.
#[test]
fn the_example_of_the_first_release_runs() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("model.huozi"), fixtures::wordpiece().to_bytes().unwrap())
        .unwrap();
    let home = std::env::current_dir().unwrap();
    std::env::set_current_dir(&folder).unwrap();
    let ids = first_example();
    std::env::set_current_dir(home).unwrap();
    assert_eq!(ids.unwrap(), [1, 5, 6, 0, 0, 2]);
}

#[test]
fn huozis_format_keeps_the_ids() {
    let texts = fixtures::texts(50, 30);
    let ids = |tokenizer: &Tokenizer| tokenizer.encode_batch(&texts, &Options::default()).unwrap();
    for tokenizer in fixtures::all() {
        let spec = format::from_bytes(tokenizer.to_bytes().unwrap()).unwrap();
        assert_eq!(ids(&Tokenizer::new(spec).unwrap()), ids(&tokenizer));
    }
}

#[test]
fn a_folder_declares_roles() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("tokenizer.json"), fixtures::unigram_json(json!(null))).unwrap();
    let config = json!({"bos_token": "a", "eos_token": "b", "pad_token": "<unk>"});
    fs::write(folder.path().join("tokenizer_config.json"), config.to_string()).unwrap();
    let tokenizer = Tokenizer::from_file(&folder).unwrap();
    let roles = [tokenizer.bos_id(), tokenizer.eos_id(), tokenizer.pad_id()];
    assert_eq!(roles, [Some(5), Some(6), Some(0)]);
    assert_eq!(fixtures::unigram().eos_id(), None);
}

#[test]
fn options_say_what_a_file_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let encode = |content: &str, options: LoadOptions, text: &str| {
        let path = folder.path().join("file");
        fs::write(&path, content).unwrap();
        Tokenizer::new(format::load(&path, &options)?)?.encode(text, &Options::default())
    };
    let ranks = &fixtures::rank_file();
    let split = |split| LoadOptions::default().split(split);
    for named in [Split::Gpt2, Split::Cl100k, Split::O200k, Split::Llama3, Split::Qwen] {
        assert_eq!(encode(ranks, split(named), "tea tea").unwrap(), [TEA, SPACE_TEA]);
    }
    let words = Split::Regex(r"\S+|\s".into());
    assert_eq!(encode(ranks, split(words), "tea tea").unwrap(), [TEA, b' '.into(), TEA]);
    assert!(matches!(encode(ranks, LoadOptions::default(), ""), Err(Error::Invalid(_))));
    assert!(matches!(encode(VOCAB_TXT, split(Split::Gpt2), ""), Err(Error::Invalid(_))));
    let cased = LoadOptions::default().lowercase(false);
    assert_eq!(encode(VOCAB_TXT, cased, "Tea tea").unwrap(), [1, 0, 3, 2]);
}

#[test]
fn a_bad_file_is_an_error_of_its_kind() {
    let folder = tempfile::tempdir().unwrap();
    let missing = folder.path().join("missing.json");
    assert!(
        matches!(Tokenizer::from_file(&missing), Err(Error::Io { path, .. }) if path == missing)
    );

    let saved = fixtures::wordpiece().to_bytes().unwrap();
    let stray_unk = fixtures::unigram_json(json!(null)).replace("\"unk_id\":0", "\"unk_id\":99");
    for data in [&b""[..], b"{", &saved[..saved.len() - 1], stray_unk.as_bytes()] {
        assert!(matches!(format::from_bytes(data.into()), Err(Error::Format { .. })), "{data:?}");
    }
}

fn splitting_by(regex: &str) -> huozi::Result<Tokenizer> {
    let split = json!({
        "type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": false,
    });
    Tokenizer::from_bytes(fixtures::unigram_json(split))
}

#[test]
fn a_regex_that_both_dialects_read_alike_needs_no_c_library() {
    // The first runs on an automaton, and the second needs backtracking.
    for (regex, expected) in [("b", &[5, 6, 5, 6][..]), ("(?<=ba)b", &[7, 5, 6])] {
        let ids = splitting_by(regex).unwrap().encode("abab", &Options::default()).unwrap();
        assert_eq!(ids, expected, "{regex}");
    }
}

#[test]
fn a_regex_that_only_oniguruma_reads_needs_its_feature() {
    // `\h` is a hexadecimal digit.
    let tokenizer = splitting_by(r"\h");
    if cfg!(feature = "oniguruma") {
        assert_eq!(tokenizer.unwrap().encode("ab", &Options::default()).unwrap(), [5, 6]);
    } else {
        let Err(Error::Unsupported(message)) = tokenizer else { panic!("{tokenizer:?}") };
        assert!(message.contains(r"\h") && message.contains("oniguruma"), "{message}");
    }
}
