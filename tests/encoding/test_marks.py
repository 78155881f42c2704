"""A `Special` part always gives its token, and the text around it is as if it had been parsed."""

import gc
import itertools
import random

import pytest
import tokenizers

import huozi
from huozi import Special
from support import families, pipelines
from support.pipelines import step

BARE = {"add_special_tokens": False}
SPACES = step("Replace", pattern={"String": " "}, content="▁")
PIPELINES = {
    "prepend": ([step("Prepend", prepend="▁"), SPACES], []),
    "strip": ([step("Strip", strip_left=True, strip_right=True), step("Lowercase")], []),
    "first": ([], [step("Metaspace", replacement="▁", prepend_scheme="first", split=False)]),
    "nfkc-first": (
        [step("NFKC")],
        [step("Metaspace", replacement="▁", prepend_scheme="first", split=True)],
    ),
    "always": ([], [step("Metaspace", replacement="▁", prepend_scheme="always", split=True)]),
}


def reference_of(pipeline, **options):
    vocab = pipelines.numbered(["<unk>", *"▁ ab<>xy", "▁a", "ab"])
    model = step("BPE", vocab=vocab, merges=[["▁", "a"], ["a", "b"]], unk_token="<unk>")
    reference = pipelines.assemble(*PIPELINES[pipeline], model)
    reference.add_tokens([tokenizers.AddedToken("<x>", **options), "<y>"])
    return reference


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_the_text_around_is_as_in_tokenizers(pipeline, tmp_path):
    rng, compared = random.Random(0), 0
    names = ["normalized", "lstrip", "rstrip", "single_word", "special"]
    for values in itertools.product([False, True], repeat=len(names)):
        reference = reference_of(pipeline, **dict(zip(names, values, strict=True)))
        tok, mark = pipelines.ours(reference, tmp_path), Special("<x>")
        for _ in range(40):
            parts = rng.choices([mark, mark, " ", " ", "a", "ab", "<y>"], k=rng.randrange(7))
            ids, marked = tok.encode_parts(parts), tok.token_to_id("<x>")
            assert ids.count(marked) == parts.count(mark)
            expected = reference.encode("".join(getattr(p, "token", p) for p in parts)).ids
            if expected.count(marked) == parts.count(mark):
                assert ids == expected, (values, parts)
                compared += mark in parts
    assert compared > 100


@pytest.mark.parametrize("name", ["spm-bpe", "unigram", "bytes", "wordpiece", *families.REAL])
def test_an_ordinary_added_token_as_a_part(name):
    tok, rng = families.tokenizer(name).with_tokens(["zqx"]), random.Random(1)
    for _ in range(100):
        parts = rng.choices([Special("zqx"), " ", "  ", "the", " sea"], k=rng.randrange(6))
        expected = tok.encode("".join(getattr(part, "token", part) for part in parts))
        marks = sum(isinstance(part, Special) for part in parts)
        if expected.count(tok.token_to_id("zqx")) == marks:
            assert tok.encode_parts(parts) == expected, parts


def test_nothing_beside_a_part_hides_it(tmp_path):
    reference = pipelines.assemble([step("NFC")], [], reference_model())
    reference.add_tokens(["<x>", "<x>a", "a<"])
    tok = pipelines.ours(reference, tmp_path)
    for before, after in [("", "a"), ("a", ""), ("", "\u0338")]:
        ids = tok.encode_parts([before, Special("<x>"), after])
        assert ids == [*tok.encode(before), tok.token_to_id("<x>"), *tok.encode(after)]


def reference_model(kind="BPE"):
    tokens = ["<unk>", "<s>", "<", "s", ">", "<s", "##s", "##>", "a"]
    options = {"vocab": pipelines.numbered(tokens), "unk_token": "<unk>"}
    models = {
        "Unigram": {"vocab": [[token, -1.0] for token in tokens], "unk_id": 0},
        "BPE": options | {"merges": [["<", "s"], ["<s", ">"]]},
        "WordPiece": options | {"continuing_subword_prefix": "##", "max_input_chars_per_word": 9},
        "WordLevel": options,
    }
    return step(kind, **models[kind])


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("kind", ["Unigram", "BPE", "WordPiece", "WordLevel"])
def test_text_cannot_forge_the_token_of_a_part(kind, normalized, tmp_path):
    reference = pipelines.assemble([step("NFKC")], [step("WhitespaceSplit")], reference_model(kind))
    reference.add_tokens([tokenizers.AddedToken("<s>", normalized=normalized)])
    tok = pipelines.ours(reference, tmp_path)
    as_text = tok.with_tokens(["<s>"], special=True)
    for text in ["<s>", "＜ｓ＞", "s <ｓ> <s>"] * 2:
        # Each call finds the cache as the other left it.
        assert tok.encode(text) == reference.encode(text).ids
        assert tok.encode_parts([Special("<s>"), text]) == [1, *as_text.encode(text)]


@pytest.mark.parametrize("marks", [[(2, 3), (0, 1)], [(0, 2), (1, 3)], [(2, 9)], [(2, 1)]])
def test_marks_out_of_order_are_refused(marks):
    tok = families.tokenizer("bytes").with_tokens(["<x>"])
    marked = tok.token_to_id("<x>")
    flat = [number for mark in marks for number in (*mark, marked)]
    with pytest.raises(huozi.InvalidValueError, match="in order"):
        tok._encode_marked("abcd", flat, [], **BARE)


def test_many_special_parts_do_not_set_off_the_garbage_collector():
    tok = families.tokenizer("bytes").with_tokens(["<x>"])
    parts = [Special("<x>")] * 50_000
    gc.collect()
    before = gc.get_stats()
    ids = tok.encode_parts(parts, **BARE)
    assert gc.get_stats() == before
    assert ids == [tok.token_to_id("<x>")] * len(parts)
