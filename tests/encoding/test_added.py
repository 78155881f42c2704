"""An added token matches its word or is refused, and marking one special loses no text."""

import random

import pytest
import sentencepiece
import tokenizers
from sentencepiece import sentencepiece_model_pb2

import huozi
from support import families, pipelines, real, tiny
from support.entry_points import BARE, every_way
from support.pipelines import step


def exported(tok, tmp_path):
    tok.save(tmp_path / "exported.json")
    return tokenizers.Tokenizer.from_file(str(tmp_path / "exported.json"))


@pytest.mark.parametrize("name", ["mbert", "bert", "t5"])
@pytest.mark.parametrize("token", ["灯塔", "T恤", "\n", "\t\t", "\u200b", "sea\nside"])
def test_a_token_that_normalizers_would_break_is_matched_as_written(name, token, tmp_path):
    base = real.tokenizer(name)
    tok, text = base.with_tokens([token]), f"the {token} is low"
    assert tok.tokenize(token, **BARE).tokens == [token]
    assert tok.decode([tok.token_to_id(token)]) == token
    assert every_way(tok, text).count(tok.token_to_id(token)) == 1
    assert tok.encode("the tide is low") == base.encode("the tide is low")
    assert exported(tok, tmp_path).encode(text).ids == tok.encode(text)


def test_other_tokens_are_still_matched_in_any_case():
    tok = real.tokenizer("bert").with_tokens(["TidePool"])
    assert tok.encode("TIDEPOOL tidepool", **BARE) == [tok.token_to_id("TidePool")] * 2


@pytest.mark.parametrize("name", ["spm-bpe", "spm-unigram", "mistral", "t5-spm"])
def test_a_piece_with_a_word_mark_joins_a_sentencepiece_model(name, tmp_path):
    base = families.tokenizer(name)
    tok = base.with_tokens(["▁tidepool"])
    tok.save(tmp_path / "more.model")
    reference = sentencepiece.SentencePieceProcessor(str(tmp_path / "more.model"))
    for text in ["tidepool", "the tidepool is", "the tidepools"]:
        ids = every_way(tok, text)
        assert base.vocab_size in ids and tok.decode(ids) == text
        assert ids == reference.encode(text)
        assert tok.without_tokens(["▁tidepool"]).encode(text) == base.encode(text)
    mixed = base.with_tokens(["<one>", "▁tidepool", "<two>"])
    mixed.save(tmp_path / "mixed.huozi")
    ids = huozi.load(tmp_path / "mixed.huozi").encode("the<one> tidepool<two>")
    assert ids[-3:] == [base.vocab_size + nth for nth in range(3)]


@pytest.mark.parametrize(
    ("name", "tokens", "options", "cause"),
    [
        ("bytes", ["Ġtidepool"], {}, "'Ġtidepool'.*' tidepool'"),
        ("bytes", ["ĊĊĊĊĊĊ"], {}, "word marks"),
        ("wordpiece", ["##pool"], {}, "'##pool'.*word marks"),
        ("spm-bpe", ["▁tidepool"], {"single_word": True}, "'▁tidepool'"),
        ("bert", ["Tidepool", "tidepool"], {}, "'Tidepool'.*same as 'tidepool'"),
        ("bert", ["\u200b"], {"normalized": True}, "leaves nothing"),
    ],
)
def test_a_token_that_cannot_match_is_refused(name, tokens, options, cause):
    with pytest.raises(huozi.InvalidValueError, match=cause.replace("'", '"')):
        families.tokenizer(name).with_tokens(tokens, **options)


def test_marks_of_other_pipelines_are_refused(tmp_path):
    vocab = pipelines.numbered(["▁", "a", "a</w>"])
    spaces = step("Metaspace", replacement="▁", prepend_scheme="first", split=False)
    model = step("BPE", vocab=vocab, merges=[], end_of_word_suffix="</w>")
    tok = pipelines.ours(pipelines.assemble([], [spaces], model), tmp_path)
    for token in ["▁aa", "aa</w>"]:
        with pytest.raises(huozi.InvalidValueError, match=token):
            tok.with_tokens([token])
        assert tok.with_tokens([token], normalized=False).encode(token) == [3]


def test_neither_an_old_nor_a_new_token_is_hidden():
    tok = families.tokenizer("bytes")
    with pytest.raises(huozi.InvalidValueError, match='"<a>b".*"<a>"'):
        tok.with_tokens(["<a>"], normalized=False).with_tokens(["<a>b"])
    with pytest.raises(huozi.InvalidValueError, match='"<a>b".*"<a>"'):
        tok.with_tokens(["<a>b"]).with_tokens(["<a>"], normalized=False)


def test_a_marked_piece_that_the_model_has_keeps_its_id():
    tok = real.tokenizer("gpt2")
    more = tok.with_tokens(["Ġworld"])
    assert more.vocab_size == tok.vocab_size
    assert more.encode(" world") == [more.token_to_id("Ġworld")]


@pytest.mark.parametrize("name", ["bytes", "ranks", "wordpiece", "unigram", "spm-unigram", "t5"])
def test_the_only_spelling_of_a_character_is_never_withheld(name):
    base, text = families.tokenizer(name), "the sea e, ee see"
    tok = base.with_tokens(["e"], special=True)
    assert every_way(tok, text) == base.encode(text)
    plain = base.with_tokens(["e"])
    assert plain.decode(plain.encode_parts([huozi.Special("e"), "eqe"])).count("e") == 3


def test_a_character_that_is_only_a_control_token_stays_one(tmp_path):
    model = step("Unigram", vocab=[[token, -1.0] for token in ["<unk>", "§", "a"]], unk_id=0)
    tok = pipelines.ours(pipelines.assemble([], [], model), tmp_path)
    assert every_way(tok.with_tokens(["§"], special=True), "a§§?a") == [2, 0, 2]


@pytest.mark.parametrize("name", [*families.SMALL, "mistral", "t5", "xlmr-spm", "gpt2", "bert"])
def test_every_way_agrees_when_the_models_own_tokens_are_special(name):
    base, rng = families.tokenizer(name), random.Random(2)
    words = [*tiny.WORDS, " ", " ", "!", "!!", "e", "海", "世界", "🦊", "\ue000"]
    for _ in range(4):
        texts = ["".join(rng.choices(words, k=12)) for _ in range(30)]
        tokens = [token for text in texts for token in base.tokenize(text, **BARE).tokens]
        chosen = [*rng.sample(tokens, 3), *rng.sample(["!", "e", "海", "界", "▁", "t"], 2)]
        tok = base.with_tokens(chosen, special=True)
        for text in texts:
            ids = every_way(tok, text)
            if base.decode(base.encode(text)) == text:
                assert tok.unk_id in ids or tok.decode(ids) == text, (chosen, text)


def test_long_tokens_match_as_in_tokenizers(tmp_path):
    rng = random.Random(3)
    model = step("BPE", vocab=pipelines.numbered("aé"), merges=[])
    runs = ["a" * 60, "a" * 70, "a", "é"]
    for _ in range(20):
        reference = pipelines.assemble([], [], model)
        tokens = ["".join(rng.choices(runs, k=rng.randrange(2, 6))) for _ in range(6)]
        reference.add_tokens([tokenizers.AddedToken(token, normalized=False) for token in tokens])
        tok = pipelines.ours(reference, tmp_path)
        text = "".join(rng.choices(runs + tokens, k=30))
        assert tok.encode(text) == reference.encode(text).ids


def test_a_long_special_token_does_not_hide_a_shorter_one():
    tok = families.tokenizer("bytes").with_tokens(["z" * 200])
    tok = tok.with_tokens(["z" * 400], special=True)
    assert tok.tokenize("z" * 400).tokens == ["z" * 200] * 2
    assert tok.tokenize("z" * 400, special="parse").tokens == ["z" * 400]


@pytest.mark.parametrize("name", ["xlmr-spm", "t5-spm"])
def test_ties_beside_an_added_token_break_as_in_sentencepiece(name):
    proto = sentencepiece_model_pb2.ModelProto.FromString(real.path(name).read_bytes())
    proto.pieces.add(piece="<sep>", type=proto.SentencePiece.USER_DEFINED)
    reference = sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString())
    tok, rng = real.tokenizer(name).with_tokens(["<sep>"]), random.Random(4)
    # A run has the same tokens in several orders, between which only rounding decides.
    runs = [character * length for character in "0.-a" for length in range(3, 12)]
    for _ in range(300):
        parts = rng.choices([*runs, *[" sea", huozi.Special("<sep>")] * 12], k=12)
        text = "".join(getattr(part, "token", part) for part in parts)
        assert every_way(tok, text) == tok.encode_parts(parts) == reference.encode(text), text
