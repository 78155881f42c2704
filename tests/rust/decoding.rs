//! Ids to text, and looking tokens up.

use huozi::{Error, Options};

use crate::fixtures::{self, END, SPACE_TEA, TEA};

#[test]
fn a_byte_level_vocabulary_gives_the_text_back() {
    let tokenizer = fixtures::byte_level();
    for text in fixtures::texts(100, 30) {
        let ids = tokenizer.encode(&text, &Options::default()).unwrap();
        assert_eq!(tokenizer.decode(&ids).unwrap(), text);
    }
}

#[test]
fn half_a_character_is_replaced_in_text_and_kept_in_bytes() {
    let tokenizer = fixtures::byte_level();
    assert_eq!(tokenizer.decode(&[TEA, 0xE6]).unwrap(), "tea\u{FFFD}");
    assert_eq!(tokenizer.decoder().decode_bytes(&[TEA, 0xE6]).unwrap(), b"tea\xE6");
}

#[test]
fn special_and_unknown_ids_are_skipped_only_on_request() {
    let tokenizer = fixtures::byte_level();
    let decoder = tokenizer.decoder();
    assert_eq!(decoder.decode(&[TEA, END]).unwrap(), "tea<|end|>");
    assert_eq!(decoder.skip_special_tokens(true).decode(&[TEA, END]).unwrap(), "tea");
    for id in [299, 9999, u32::MAX] {
        let refused = decoder.decode(&[TEA, id]);
        assert!(matches!(refused, Err(Error::UnknownId(named)) if named == i64::from(id)));
        assert_eq!(decoder.skip_unknown(true).decode(&[TEA, id]).unwrap(), "tea");
    }
}

#[test]
fn tokens_are_spelled_as_in_their_file() {
    let tokenizer = fixtures::byte_level();
    assert_eq!(tokenizer.id("Ġtea"), Some(SPACE_TEA));
    assert_eq!(tokenizer.token(SPACE_TEA).as_deref(), Some("Ġtea"));
    assert_eq!(tokenizer.id("coffee"), None);
    assert_eq!(tokenizer.token(299), None);
    assert_eq!(tokenizer.vocab_size(), 302);
    assert!(tokenizer.is_special(END) && !tokenizer.is_special(TEA));
    assert_eq!(tokenizer.unk_id(), None);
    assert_eq!(fixtures::wordpiece().unk_id(), Some(0));
}
