"""`tok(texts, pairs)` against tokenizers."""

import functools
import random

import numpy as np
import pytest
import tokenizers

import huozi
from support import real

EXTRAS = ["special_tokens_mask", "sequence_ids", "word_ids", "offsets"]
THEIRS = {"input_ids": "ids", "token_type_ids": "type_ids"}
WORDS = "a tea green harpsichord naïve 東京 灯台の光 🦊 it's 12345 , ! [SEP] </s> <mask>".split()  # noqa: SIM905


@functools.cache
def reference(name):
    return tokenizers.Tokenizer.from_file(str(real.path(name)))


def expected(theirs, texts, pairs, fields, **call):
    """What tokenizers gives for the keywords of a call, as lists."""
    theirs.no_truncation()
    theirs.no_padding()
    if call.get("max_length") is not None:
        theirs.enable_truncation(
            call["max_length"],
            stride=call.get("stride") or 0,
            strategy=call.get("truncation", "longest_first"),
            direction=call.get("truncation_side", "right"),
        )
    if padding := call.get("padding", "longest"):
        theirs.enable_padding(
            direction=call.get("side", "right"),
            pad_id=call["pad_id"],
            length=None if padding == "longest" else call["max_length"],
            pad_to_multiple_of=call.get("pad_to_multiple_of"),
        )
    encodings = theirs.encode_batch(
        texts if pairs is None else list(zip(texts, pairs, strict=True)),
        is_pretokenized=call.get("split_words", False),
        add_special_tokens=call.get("add_special_tokens", True),
    )
    windows = [
        (row, window)
        for row, first in enumerate(encodings)
        for window in [first, *(first.overflowing if call.get("stride") is not None else [])]
    ]
    return {
        field: [
            row if field == "rows" else getattr(w, THEIRS.get(field, field)) for row, w in windows
        ]
        for field in fields
    }


def as_lists(out):
    lists = {}
    for field, value in out.items():
        if isinstance(value, np.ndarray):
            assert value.dtype == np.int64
            value = value.tolist()
            if field == "offsets":
                value = [[tuple(span) for span in row] for row in value]
            elif field in ("word_ids", "sequence_ids"):
                value = [[None if i == -1 else i for i in row] for row in value]
        lists[field] = value
    return lists


def random_call(rng):
    split_words, count = rng.random() < 0.3, rng.randint(1, 4)

    def rows():
        words = [rng.choices(WORDS, k=rng.choice([0, 1, 3, 8, 25])) for _ in range(count)]
        return words if split_words else [rng.choice(["", " "]) + " ".join(w) for w in words]

    call = {
        "split_words": split_words,
        "add_special_tokens": rng.random() < 0.8,
        "side": rng.choice(["left", "right"]),
        "padding": rng.choice(["longest", None]),
        "pad_id": 7,
    }
    if rng.random() < 0.85:
        call |= {
            "max_length": rng.randint(10, 40),
            "truncation": rng.choice(["longest_first"] * 3 + ["only_first", "only_second"]),
            "truncation_side": rng.choice(["left", "right"]),
            "stride": rng.choice([None, None, 0, 2]),
            "padding": rng.choice(["longest", "max_length", None]),
        }
    if call["padding"] and rng.random() < 0.3:
        call["pad_to_multiple_of"] = 8
    return rows(), rows() if rng.random() < 0.6 else None, call


@pytest.mark.parametrize("name", ["bert", "gpt2", "roberta", "modernbert", "xlmr"])
def test_random_calls_equal_tokenizers(name):
    tok, rng, compared = real.tokenizer(name), random.Random(name), 0
    for _ in range(400):
        texts, pairs, call = random_call(rng)
        # tokenizers' offsets for a lone "▁" do not cover its source.
        extras = rng.choice([[], EXTRAS[:3] if name == "xlmr" else EXTRAS])
        extras = [*extras, "token_type_ids"]
        try:
            ours = as_lists(tok(texts, pairs, extras=extras, special="parse", **call))
        except huozi.InvalidValueError as error:
            # tokenizers panics on a stride that is too long, which is a BaseException.
            with pytest.raises(BaseException, match="Truncation error|`stride` must"):
                expected(reference(name), texts, pairs, [], **call)
            assert "row " in str(error)
            continue
        if name in ("roberta", "modernbert", "xlmr") and call.get("stride") is not None:
            assert not np.any(sum(ours.pop("token_type_ids"), []))
        assert ours == expected(reference(name), texts, pairs, ours, **call), (texts, pairs, call)
        compared += 1
    assert compared > 250


def test_a_template_that_starts_with_the_second_text(tmp_path):
    theirs = tokenizers.Tokenizer.from_str(reference("bert").to_str())
    theirs.post_processor = tokenizers.processors.TemplateProcessing(
        single="$A [SEP]:2", pair="$B:1 [SEP]:2 $A:0", special_tokens=[("[SEP]", 102)]
    )
    theirs.save(str(tmp_path / "tokenizer.json"))
    texts, pairs, call = (
        ["a b c d e f g"],
        ["h i j k l"],
        {"max_length": 6, "stride": 1, "pad_id": 0},
    )
    ours = as_lists(huozi.load(tmp_path / "tokenizer.json")(texts, pairs, extras=EXTRAS, **call))
    assert len(ours["rows"]) == 12
    assert ours == expected(theirs, texts, pairs, ours, **call)


@pytest.mark.parametrize("name", ["bert", "roberta", "t5"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_long_documents_on_several_threads(name, side):
    docs = [doc[:2500] for corpus in real.CORPORA for doc in real.corpus(corpus, 0.3)[:12]]
    # tokenizers takes quadratic time to cut pairs, so theirs are shorter.
    short = [doc[:350] for doc in docs] * 2
    for texts, pairs, max_length in (docs, None, 9), (docs, None, 300), (short, short[::-1], 65):
        call = {"max_length": max_length, "truncation_side": side, "pad_id": 0}
        ours = as_lists(real.tokenizer(name)(texts, pairs, special="parse", threads=3, **call))
        assert ours == expected(reference(name), texts, pairs, ours, **call)


def test_a_long_pair_gives_one_window():
    tok = real.tokenizer("bert")
    tea, pot = tok.token_to_id("tea"), tok.token_to_id("pot")
    for teas, kept in (4000, 14), (4001, 15), (2_000_000, 15):
        ids = tok(["tea " * teas], ["pot " * 4000], max_length=32)["input_ids"]
        assert ids.tolist() == [[101, *[tea] * kept, 102, *[pot] * (29 - kept), 102]]


def test_truncating_does_not_read_what_is_cut():
    tok, text, end = real.tokenizer("gpt2"), "green tea " * 200_000, "<|endoftext|>"
    ids = tok([text + end], max_length=8, special="raise")["input_ids"]
    assert ids.tolist() == [[14809, 8887, 4077, 8887, 4077, 8887, 4077, 8887]]
    ids = tok([end + text], max_length=3, special="raise", truncation_side="left")["input_ids"]
    assert ids.tolist() == [[4077, 8887, 220]]
    with pytest.raises(huozi.SpecialTokenError):
        tok([text + end], special="raise")


def test_stored_truncation_is_not_applied_but_its_pad_id_is_known():
    ids = real.tokenizer("minilm")(["tea " * 300, "tea"])["input_ids"]
    assert ids.shape == (2, 302)
    assert ids[1, :4].tolist() == [101, 5572, 102, 0]


def test_a_declared_pad_token(tmp_path):
    (tmp_path / "tokenizer.json").write_bytes(real.path("roberta").read_bytes())
    (tmp_path / "tokenizer_config.json").write_text('{"pad_token": "<pad>"}')
    assert huozi.load(tmp_path)([""], padding=4)["input_ids"].tolist() == [[0, 2, 1, 1]]


def test_a_pad_id_is_never_guessed():
    tok = real.tokenizer("gpt2")
    assert tok(["a b", "c d"])["input_ids"].shape == (2, 2)
    with pytest.raises(huozi.InvalidValueError, match="row 1 .* give pad_id"):
        tok(["a b", "c"])
    assert tok(["a b", "c"], pad_id=-100)["input_ids"].tolist() == [[64, 275], [66, -100]]
    assert tok(["a b", "c"], padding=None)["input_ids"] == [[64, 275], [66]]


def test_special_tokens_in_the_text_stay_text():
    assert real.tokenizer("bert")(["[SEP]"], ["[SEP]"])["input_ids"].tolist()[0].count(102) == 2


def test_a_dictionary_with_negative_ids_and_empty_batches():
    tok = huozi.longest_match({"app": 1, "apple": 2, "UNK": -1})
    out = tok(["appbbapple", ""], pad_id=0, extras=["offsets"])
    assert out["input_ids"].tolist() == [[1, -1, 2], [0, 0, 0]]
    assert out["offsets"][0].tolist() == [[0, 3], [3, 5], [5, 10]]
    assert tok([])["input_ids"].shape == (0, 0)
    assert tok([""])["attention_mask"].shape == (1, 0)


def test_arrow_columns():
    pyarrow = pytest.importorskip("pyarrow")
    tok, texts = real.tokenizer("bert"), ["灯台の光が海を照らす " * 99, "tea"]
    call = {"max_length": 9, "truncation_side": "left", "pad_id": 0}
    assert as_lists(tok(pyarrow.array(texts), **call)) == as_lists(tok(texts, **call))


@pytest.mark.parametrize(
    ("texts", "call", "error", "message"),
    [
        (7, {}, TypeError, "list of texts"),
        (["tea", None], {}, TypeError, "row 1"),
        (["tea"], {"split_words": True}, TypeError, "not str"),
        (["tea"], {"pairs": []}, ValueError, "1 texts, but 0 pairs"),
        (["tea"], {"max_length": 1}, ValueError, "template's 2"),
        (["tea"], {"max_length": -1}, ValueError, "negative"),
        (["tea"], {"max_length": "8"}, TypeError, "str"),
        (["tea"], {"stride": 0}, ValueError, "needs a max_length"),
        (["a b c d"], {"max_length": 4, "stride": 2}, ValueError, "stride=2 .* row 0"),
        (["a b c d"], {"max_length": 2, "stride": 0}, ValueError, "stride=0"),
        (["a b c d"], {"max_length": 4, "truncation": "only_second"}, ValueError, "second"),
        (["tea"], {"padding": "yes"}, ValueError, "padding must be"),
        (["tea"], {"padding": "max_length"}, ValueError, "needs a max_length"),
        (["tea"], {"padding": 2}, ValueError, "give max_length"),
        (["tea"], {"padding": 2**40, "pad_id": 0}, huozi.LimitError, "positions"),
        (["tea"], {"pad_id": 2**40}, ValueError, "range|large"),
        (["tea"], {"side": "up"}, ValueError, "side must be"),
        (["tea"], {"extras": ["tokens"]}, ValueError, "tokens"),
        (
            ["a " * 10**5],
            {"pairs": ["b " * 10**5], "max_length": 9, "stride": 0},
            huozi.LimitError,
            "positions",
        ),
    ],
)
def test_bad_arguments(texts, call, error, message):
    with pytest.raises(error, match=message) as raised:
        real.tokenizer("bert")(texts, **call)
    assert isinstance(raised.value, huozi.HuoziError)
