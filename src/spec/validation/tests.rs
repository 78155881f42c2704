//! What validation refuses, and that the engine can run whatever it accepts.

use fastrand::Rng;

use crate::engine::{Options, Special, Tokenizer};
use crate::pipeline::decode::DecodeOptions;
use crate::spec::*;
use crate::text::Text;
use crate::vocab::{MAX_IDS, TokenKind, Vocab};

const BYTES: PreTokenizerSpec =
    PreTokenizerSpec::ByteLevel { add_prefix_space: false, use_regex: true };

/// BPE over "a", "b" and "ab", with a gap at id 2.
fn sound(byte_level: bool) -> Spec {
    let mut vocab = Vocab::new(byte_level);
    for (id, token) in [(0, "a"), (1, "b"), (3, "ab")] {
        vocab.insert(id, token.as_bytes(), TokenKind::Normal).unwrap();
    }
    let bpe = BpeSpec { merges: Merges::Listed(vec![[0, 1, 3]]), ..BpeSpec::default() };
    Spec { pre_tokenizers: vec![BYTES], ..Spec::new(vocab, ModelSpec::Bpe(bpe)) }
}

fn bpe(spec: &mut Spec) -> &mut BpeSpec {
    let ModelSpec::Bpe(bpe) = &mut spec.model else { panic!("not BPE") };
    bpe
}

#[track_caller]
fn assert_refused(byte_level: bool, message: &str, damage: impl FnOnce(&mut Spec)) {
    let mut spec = sound(byte_level);
    spec.validate().unwrap();
    damage(&mut spec);
    let error = Tokenizer::new(spec).err().expect("it was accepted");
    assert!(error.to_string().contains(message), "{error}");
}

#[test]
fn ids_that_lead_nowhere_are_refused() {
    for id in [2, 4, u32::MAX] {
        assert_refused(false, "unk_id", |spec| bpe(spec).unk = Some(id));
        assert_refused(false, "end_of_word", |spec| bpe(spec).end_of_word = Some(id));
        assert_refused(false, "merges", |spec| bpe(spec).merges = Merges::Listed(vec![[0, id, 3]]));
        assert_refused(false, "post_processor", |spec| spec.template = Template::bert(0, id));
    }
    assert_refused(false, "merges", |spec| {
        spec.vocab.insert(2, b"c", TokenKind::Normal).unwrap();
        bpe(spec).merges = Merges::Listed(vec![[0, 1, 4]]);
    });
    assert_refused(false, "<s>", |spec| spec.added.push(AddedToken::special("<s>", MAX_IDS)));
}

#[test]
fn fields_that_do_not_fit_are_refused() {
    let text = |index| TemplateSlot::Text { index, type_id: 0 };
    assert_refused(false, "index 1", |spec| spec.template.single = vec![text(1)]);
    assert_refused(false, "index 2", |spec| spec.template.pair.push(text(2)));
    assert_refused(false, "one score", |spec| bpe(spec).merges = Merges::ByScore(vec![0.0; 3]));
    assert_refused(false, "dropout", |spec| bpe(spec).dropout = Some(f32::NAN));
    assert_refused(false, "token 2", |spec| {
        spec.vocab.insert(2, b"\xFF", TokenKind::Normal).unwrap()
    });
    assert_refused(false, "ordinary", |spec| {
        spec.vocab.insert(2, b"</w>", TokenKind::Unused).unwrap();
        bpe(spec).end_of_word = Some(2);
    });
    assert_refused(true, "user-defined", |spec| {
        spec.vocab.insert(2, b"c", TokenKind::UserDefined).unwrap()
    });
    assert_refused(true, "ByteLevel", |spec| spec.pre_tokenizers.clear());
    assert_refused(true, "ByteLevel", |spec| spec.model = ModelSpec::WordLevel { unk: None });
    assert_refused(true, "byte fallback", |spec| bpe(spec).byte_fallback = true);
}

fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

fn random_text(rng: &mut Rng, most: usize) -> String {
    (0..rng.usize(..=most))
        .map(|_| pick(rng, &["a", "b", "é", " ", "▁", "灯", "##", "<0x61>"]))
        .collect()
}

/// Its ids are in range, and nothing else about it need make sense.
fn random_model(rng: &mut Rng, ids: u32) -> ModelSpec {
    let unk = rng.bool().then(|| rng.u32(..ids));
    let scores: Vec<f32> =
        (0..ids).map(|_| pick(rng, &[0.0, -1.0, -2.5, 3.0, f32::MIN, f32::MAX])).collect();
    let affix = |rng: &mut Rng| pick(rng, &["", "", "", "##", "é"]).to_owned();
    match rng.u8(..6) {
        0 => ModelSpec::WordLevel { unk },
        1 => ModelSpec::WordPiece(WordPieceSpec {
            unk,
            prefix: affix(rng),
            max_chars: pick(rng, &[0, 3, usize::MAX]),
        }),
        2 => ModelSpec::Unigram(UnigramSpec {
            scores: scores.into_iter().map(f64::from).collect(),
            unk,
            byte_fallback: rng.bool(),
            sentencepiece: rng.bool(),
        }),
        _ => {
            let listed = (0..rng.u8(..8)).map(|_| [(); 3].map(|()| rng.u32(..ids))).collect();
            ModelSpec::Bpe(BpeSpec {
                merges: pick(rng, &[Merges::ById, Merges::ByScore(scores), Merges::Listed(listed)]),
                unk,
                unk_shows_text: false,
                fuse_unk: rng.bool(),
                byte_fallback: rng.u8(..4) == 0,
                prefix: affix(rng),
                suffix: affix(rng),
                end_of_word: (rng.u8(..4) == 0).then(|| rng.u32(..ids)),
                ignore_merges: rng.bool(),
                dropout: None,
            })
        }
    }
}

fn random_spec(rng: &mut Rng) -> Spec {
    use TokenKind::*;
    let ids = rng.u32(1..12);
    let mut vocab = Vocab::new(rng.u8(..4) == 0);
    for id in 0..ids {
        let odd_kind = pick(rng, &[Literal, Unknown, Control, UserDefined, Unused, Byte]);
        let kind = pick(rng, &[Normal, Normal, odd_kind]);
        vocab.insert(id, random_text(rng, 2).as_bytes(), kind).unwrap();
    }
    let mut spec = Spec::new(vocab, random_model(rng, ids));
    for _ in 0..rng.u8(..3) {
        spec.added.push(AddedToken {
            content: random_text(rng, 2),
            id: rng.u32(..ids + 3),
            special: rng.bool(),
            normalized: rng.bool(),
            lstrip: rng.bool(),
            rstrip: rng.bool(),
            single_word: rng.bool(),
            inline: rng.bool(),
        });
    }
    let metaspace = PreTokenizerSpec::Metaspace {
        replacement: '▁',
        prepend: Prepend::First,
        split: rng.bool(),
    };
    spec.pre_tokenizers =
        pick(rng, &[vec![], vec![PreTokenizerSpec::Bert], vec![metaspace], vec![BYTES]]);
    let sentencepiece = DecoderSpec::SentencePiece(SentencePieceDecoder {
        unk_surface: "?".into(),
        add_dummy_prefix: true,
        remove_extra_whitespaces: true,
        denormalizer: None,
    });
    let decoders = [
        DecoderSpec::ByteLevel,
        DecoderSpec::ByteFallback,
        DecoderSpec::EndOfWord(vec![true]),
        sentencepiece,
    ];
    spec.decoders = rng.bool().then(|| vec![pick(rng, &decoders)]);
    spec
}

#[test]
fn the_engine_runs_any_spec_that_is_accepted() {
    let mut encoded = 0;
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let Ok(tokenizer) = Tokenizer::new(random_spec(rng)) else { continue };
        for special in [Special::Text, Special::Parse] {
            let text = random_text(rng, 30);
            let options = Options { special, ..Options::default() };
            let mut ids = Vec::new();
            // Errors are allowed: a model without UNK refuses text that it cannot spell.
            if tokenizer.encoder().encode(Text::from(&*text), &options, &mut ids).is_err() {
                continue;
            }
            assert!(ids.iter().all(|&id| tokenizer.token(id).is_some()), "seed {seed}");
            tokenizer.encoder().tokenize(Text::from(&*text), &options).unwrap();
            tokenizer.decoder().decode(tokenizer.spec(), &ids, DecodeOptions::default()).unwrap();
            encoded += 1;
        }
    }
    assert!(encoded > 200, "{encoded}");
}
