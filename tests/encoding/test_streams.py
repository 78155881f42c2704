"""Streams on input that is held back for long, and special tokens as stops."""

import random

import pytest
import tokenizers

import huozi
from support import tiny


@pytest.mark.parametrize("strategy", ["longest", "fewest", "likeliest"])
@pytest.mark.parametrize("fold_unk", [True, False])
def test_a_dictionary_stream_agrees_with_one_call_while_it_holds_much(strategy, fold_unk):
    rng, most = random.Random(3), 0
    for _ in range(40):
        runs = ["哈" * n for n in rng.sample(range(1, 7), 2)]
        words = [*runs, "哈a哈", "哈" * 120 + "b", "a" * 300 + "b"]
        counts = {word: rng.randint(1, 30) for word in words} if strategy == "likeliest" else None
        tok = huozi.longest_match(words, strategy=strategy, fold_unk=fold_unk, frequencies=counts)
        if strategy != "likeliest" and rng.random() < 0.3:
            tok = tok.with_tokens(["aa哈"])
        text = "".join(rng.choice("哈哈aab?") * rng.choice([1, 2, 130, 400]) for _ in range(8))
        data, stream, ids, at = text.encode(), tok.encode_stream(), [], 0
        while at < len(data):
            end = at + rng.choice([1, 3, 6, 50])
            ids += stream.feed(data[at:end])
            at, most = end, max(most, stream.pending)
            if at >= len(data) or data[at] >> 6 != 2:
                assert stream.count() == tok.count(data[:at]), (words, text, at)
                stream = stream.copy()
        assert ids + stream.finish() == tok.encode(text)
    assert most > 300


def test_a_dictionary_stream_goes_on_after_bytes_that_are_not_utf8():
    tok = huozi.longest_match(["哈", "哈哈"], strategy="fewest")
    stream = tok.encode_stream()
    ids = stream.feed(("哈" * 201).encode()[:-1])
    with pytest.raises(huozi.InvalidValueError):
        stream.feed(b"\xff")
    assert ids + stream.feed("哈".encode()[-1:]) + stream.finish() == tok.encode("哈" * 201)


def test_a_million_characters_with_no_cut_are_fed_and_counted():
    # Reading what is held back again at each feed would take hours.
    stream = huozi.longest_match(["哈", "哈哈", "哈哈哈"], strategy="fewest").encode_stream()
    for fed in range(10, 1_000_001, 10):
        assert (stream.feed("哈" * 10), stream.count()) == ([], -(-fed // 3))
    stream = huozi.longest_match(["a", "a" * 100_000 + "b"]).encode_stream()
    assert sum(len(stream.feed("a")) for _ in range(300_000)) == 200_000


@pytest.fixture(scope="module")
def tok():
    return huozi.Tokenizer(huozi._core.from_json(tiny.tokenizer_json("bytes"))).with_tokens(
        ["<s>", "<t>"], special=True
    )


def test_long_stops_and_many_stops(tok):
    stream, (a,) = tok.decode_stream(stop="a" * 100_000 + "b"), tok.encode("a")
    assert "".join(stream.feed(a) for _ in range(300_000)) == "a" * 200_000
    assert (stream.feed(tok.encode("b")), stream.stopped) == ("", True)
    stream = tok.decode_stream(stop=[f"a{n}." for n in range(50_000)])
    assert "".join(map(stream.feed, [a] * 50_000 + tok.encode("49999.b"))) == "a" * 49_999


@pytest.mark.parametrize(
    ("stop", "text", "expected"),
    [
        ("<s>", "a<t>b<s>c", "ab"),
        (["<s>", "abc"], "ab<s>c", "ab"),
        ("<s>\n", "a<s>b<s>\nc", "ab"),
        ("\n<s>", "a\n<t>b\n<s>c", "a\nb"),
        ("<s><t>", "a<s>b<t>c<s><t>d", "abc"),
        ("ab", "xa<s>bc", "x"),
        (["s", ">", "<s>!"], "a<s>b", None),
    ],
)
def test_skipped_special_tokens_stop_a_stream(tok, stop, text, expected):
    ids = tok.encode(text, special="parse")
    for feeds in (ids, [ids]):
        stream = tok.decode_stream(stop=stop, skip_special_tokens=True)
        shown = "".join(map(stream.feed, feeds)) + stream.finish()
        assert shown == (expected or tok.decode(ids, skip_special_tokens=True))
        assert stream.stopped == bool(expected)


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize("stop", ["</s>", "<unk>"])
def test_sentencepieces_own_pieces_stop_a_stream(tmp_path, skip, stop):
    (tmp_path / "m.model").write_bytes(tiny.sentencepiece_model(byte_fallback=True))
    tok = huozi.load(tmp_path / "m.model")
    before = [tok.token_to_id("<s>"), *tok.encode("a 🦊")]
    stream = tok.decode_stream(stop=stop, skip_special_tokens=skip)
    assert stream.feed([*before, tok.token_to_id(stop), *tok.encode("b"), 10**6]) == "a 🦊"
    assert (stream.stopped, stream.finish()) == (True, "")


def test_what_the_decoder_holds_comes_before_a_stop_token():
    vocab = {"a": 0, "<0x0A>": 1, "<0xE6>": 2}
    made = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, [], byte_fallback=True))
    made.decoder = tokenizers.decoders.ByteFallback()
    made.add_special_tokens(["<s>"])
    tok = huozi._core.from_json(made.to_str())
    for stop, ids, expected in [
        ("<s>", [0, 1, 3, 0], "a\n"),
        ("<s>", [0, 2, 3, 0], "a\ufffd"),
        ("\n<s>", [0, 1, 3, 0], "a"),
        ("<s>!", [0, 1, 3, 1, 3, 0], "a\n\na"),
    ]:
        stream = tok.decode_stream(stop=stop, skip_special_tokens=True)
        assert "".join(map(stream.feed, ids)) + stream.finish() == expected
