//! Ids, counts, batches and offsets.

use std::num::NonZeroUsize;

use huozi::{Error, Options, Special};

use crate::fixtures::{self, END, SPACE_TEA, TE, TEA, TOOL};

fn byte_ids(text: &str) -> Vec<u32> {
    text.bytes().map(u32::from).collect()
}

#[test]
fn each_model_gives_its_ids() {
    let options = Options::default();
    assert_eq!(fixtures::wordpiece().encode("Teapot 活?", &options).unwrap(), [1, 3, 4, 5, 0, 2]);
    assert_eq!(fixtures::byte_level().encode("tetea tea", &options).unwrap(), [TE, TEA, SPACE_TEA]);
    assert_eq!(fixtures::unigram().encode("teapot 活", &options).unwrap(), [2, 3, 1, 4]);
}

#[test]
fn the_template_counts_towards_max_length() {
    let tokenizer = fixtures::wordpiece();
    let short = Options::default().max_length(3);
    assert_eq!(tokenizer.encode("teapot tea", &short).unwrap(), [1, 3, 2]);
    assert_eq!(tokenizer.count("teapot tea", &short).unwrap(), 3);
    let bare = short.add_special_tokens(false);
    assert_eq!(tokenizer.encode("teapot tea tea", &bare).unwrap(), [3, 4, 3]);
    let too_short = tokenizer.encode("tea", &Options::default().max_length(1));
    assert!(matches!(too_short, Err(Error::Invalid(_))));
}

#[test]
fn text_spells_only_the_special_tokens_that_it_may() {
    let tokenizer = fixtures::byte_level();
    let text = "<|end|><|tool|>";
    let encode = |special| tokenizer.encode(text, &Options::default().special(special));
    assert_eq!(tokenizer.encode(text, &Options::default()).unwrap(), byte_ids(text));
    assert_eq!(encode(Special::Parse).unwrap(), [END, TOOL]);
    let only = |names: &[&str]| Special::Only(names.iter().map(|&name| name.into()).collect());
    assert_eq!(encode(only(&["<|tool|>", "<|end|>"])).unwrap(), [END, TOOL]);
    assert_eq!(encode(only(&["<|tool|>"])).unwrap(), [byte_ids("<|end|>"), vec![TOOL]].concat());
    assert!(matches!(encode(only(&["tea"])), Err(Error::Invalid(_))));
    assert!(matches!(encode(Special::Raise), Err(Error::SpecialToken(name)) if name == "<|end|>"));
}

#[test]
fn an_encoder_appends_and_an_error_appends_nothing() {
    let tokenizer = fixtures::byte_level();
    let options = Options::default().special(Special::Raise);
    let mut encoder = tokenizer.encoder();
    let mut ids = vec![7];
    encoder.encode("tea", &options, &mut ids).unwrap();
    encoder.encode(&("tea ".repeat(20_000) + "<|end|>"), &options, &mut ids).unwrap_err();
    assert_eq!(ids, [7, TEA]);
}

#[test]
fn only_a_byte_level_vocabulary_takes_bytes_that_are_not_utf8() {
    let bytes = &b"tea\xFF"[..];
    let options = Options::default();
    assert_eq!(fixtures::byte_level().encode(bytes, &options).unwrap(), [TEA, 0xFF]);
    assert!(fixtures::byte_level().encoder().tokenize(bytes, &options).is_err());
    assert!(fixtures::wordpiece().encode(bytes, &options).is_err());
}

#[test]
fn batches_counts_and_offsets_agree_with_encode() {
    let mut texts = fixtures::texts(200, 30);
    // Long enough to be shared between threads.
    texts.push(texts.concat().repeat(12));
    let options = Options::default().threads(NonZeroUsize::new(3).unwrap());
    for tokenizer in fixtures::all() {
        let batch = tokenizer.encode_batch(&texts, &options).unwrap();
        assert_eq!(batch.len(), texts.len());
        assert_eq!(batch.get(texts.len()), None);
        assert_eq!(batch.iter().collect::<Vec<_>>().concat(), batch.ids());
        for (text, row) in texts.iter().zip(batch.iter()) {
            assert_eq!(tokenizer.encode(text, &options).unwrap(), row);
            assert_eq!(tokenizer.count(text, &options).unwrap(), row.len());
            assert_eq!(tokenizer.tokenize(text, &options).unwrap().ids, row);
        }
        assert!(tokenizer.encode_batch(&texts[..0], &options).unwrap().is_empty());
    }
}

#[test]
fn offsets_are_bytes_of_the_text_before_normalization() {
    let encoding = fixtures::wordpiece().tokenize("活 TÉApot 🦊", &Options::default()).unwrap();
    assert_eq!(encoding.offsets, [0..0, 0..3, 4..8, 8..11, 12..16, 0..0]);
    assert_eq!(encoding.words, [None, Some(0), Some(1), Some(1), Some(2), None]);

    let encoding = fixtures::byte_level().tokenize("é活 tea", &Options::default()).unwrap();
    assert_eq!(encoding.offsets, [0..2, 0..2, 2..5, 2..5, 2..5, 5..9]);
}

#[test]
fn each_offset_holds_the_bytes_of_its_token() {
    let tokenizer = fixtures::byte_level();
    // The last text spans several windows.
    let long = fixtures::texts(1000, 30).concat();
    for text in fixtures::texts(50, 30).iter().chain([&long]) {
        let encoding = tokenizer.tokenize(text, &Options::default()).unwrap();
        let mut start = 0;
        for (&id, range) in encoding.ids.iter().zip(encoding.offsets) {
            let end = start + tokenizer.decoder().decode_bytes(&[id]).unwrap().len();
            let first = (0..=start).rfind(|&at| text.is_char_boundary(at)).unwrap();
            let last = (end..).find(|&at| text.is_char_boundary(at)).unwrap();
            assert_eq!(range, first..last);
            start = end;
        }
        assert_eq!(start, text.len());
    }
}

#[test]
fn sampling_follows_its_seed() {
    let tokenizer = fixtures::byte_level();
    let text = "tea ".repeat(50);
    let sample = |alpha, seed| tokenizer.encode(&text, &Options::default().sample(alpha, seed));
    assert_eq!(sample(0.5, 1).unwrap(), sample(0.5, 1).unwrap());
    assert_ne!(sample(0.5, 1).unwrap(), sample(0.5, 2).unwrap());
    assert_eq!(sample(1.0, 1).unwrap(), byte_ids(&text));
    assert!(matches!(sample(2.0, 1), Err(Error::Invalid(_))));
}
