"""Habits from other libraries, tried on the native methods: each works or says what to write."""

from types import SimpleNamespace

import numpy as np
import pytest

from huozi import InvalidTypeError, InvalidValueError
from support import families


@pytest.fixture
def tok():
    return families.tokenizer("wordpiece")


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        (lambda tok: tok.encode("a", truncation=True, max_length=8), "truncation.*max_length"),
        (lambda tok: tok.encode("a", return_tensors="pt"), r"tok\(texts"),
        (lambda tok: tok.encode("a", allowed_special="all"), 'special="parse"'),
        (lambda tok: tok.encode("a", "b"), "pairs"),
        (lambda tok: tok.encode(["a", "b"]), "encode_batch"),
        (lambda tok: tok.count(["a", "b"]), "count_batch"),
        (lambda tok: tok.encode_batch("a"), r"\[text\]"),
        (lambda tok: tok.encode_batch(["a"], padding=True), r"tok\(texts"),
        (lambda tok: tok.encode_batch(["a", float("nan")]), "row 1.*missing"),
        (lambda tok: tok.encode_batch(["a"])["input_ids"], r"tok\(texts\)"),
        (lambda tok: tok.tokenize("a", return_offsets_mapping=True), "offsets"),
        (lambda tok: tok.decode([[1, 2]]), "decode_batch"),
        (lambda tok: tok.decode(np.array([[1], [2]])), "decode_batch"),
        (lambda tok: tok.decode(tok.encode_batch(["a"])), "decode_batch"),
        (lambda tok: tok.decode({"input_ids": [1]}), "input_ids"),
        (lambda tok: tok.decode([1], clean_up_tokenization_spaces=True), "clean_up"),
        (lambda tok: tok.decode_batch([1, 2]), r"decode\(ids\)"),
        (lambda tok: tok.chunk("a", 9, overlaps=1), "overlaps"),
    ],
)
def test_a_mistake_says_what_to_write(tok, call, hint):
    with pytest.raises(InvalidTypeError, match=hint):
        call(tok)


def test_an_encoding_says_where_a_models_inputs_are(tok):
    found = tok.tokenize("a")
    with pytest.raises(AttributeError, match=r'tok\(\[text\]\)\["attention_mask"\]'):
        _ = found.attention_mask
    assert not hasattr(found, "anything")


def test_decode_takes_one_id_and_a_positional_flag(tok):
    ids = tok.encode("the sea")
    for one in (ids[1], np.int32(ids[1]), np.array(ids[1])):
        assert tok.decode(one) == tok.decode([ids[1]])
    assert tok.decode(ids, True) == tok.decode_batch([ids], True)[0] == "the sea" != tok.decode(ids)


def test_decode_reads_a_tensor_through_its_tolist(tok):
    def tensor(values):
        return SimpleNamespace(tolist=lambda: values)

    ids = tok.encode("the sea")
    assert tok.decode(tensor(ids), True) == "the sea"
    with pytest.raises(InvalidTypeError, match="decode_batch"):
        tok.decode(tensor([[id] for id in ids]))


def test_decode_takes_tensors(tok):
    torch = pytest.importorskip("torch")
    ids = torch.tensor(tok.encode("the sea"))
    assert tok.decode(ids, True) == tok.decode_batch(ids[None], True)[0] == "the sea"
    assert tok.decode(ids[0]) == "[CLS]"
    with pytest.raises(InvalidTypeError, match="decode_batch"):
        tok.decode(ids[:, None])


@pytest.mark.parametrize(
    ("keyword", "value", "error"),
    [
        ("skip_special_tokens", "yes", InvalidTypeError),
        ("errors", None, InvalidTypeError),
        ("errors", "nonsense", InvalidValueError),
        ("errors", "a\0", InvalidValueError),
        ("unknown", 1, InvalidTypeError),
        ("unknown", "\ud800", InvalidValueError),
    ],
    ids=ascii,
)
def test_a_bad_keyword_of_decode_is_named(tok, keyword, value, error):
    with pytest.raises(error, match=keyword):
        tok.decode([1], **{keyword: value})
    with pytest.raises(error, match=keyword):
        tok.decode_batch([[1]], **{keyword: value})
