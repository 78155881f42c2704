import gc

import pytest

import huozi
from support.corpora import random_texts

pa = pytest.importorskip("pyarrow")

TEXTS = random_texts(0, 200, 30)


@pytest.fixture(scope="module")
def tok():
    characters = sorted(set("".join(TEXTS)))
    return huozi.longest_match({"UNK": -1} | {c: i for i, c in enumerate(characters)})


@pytest.mark.parametrize("kind", ["string", "large_string", "string_view"])
def test_arrays_slices_and_chunks(tok, kind):
    kind, expected = getattr(pa, kind)(), [tok.encode(text) for text in TEXTS]
    array = pa.array([None] * 11 + TEXTS, kind)
    assert tok.encode_batch(array[11:]).tolist() == expected
    chunks = pa.chunked_array([array[11:50], array[50:50], array[50:]])
    assert tok.encode_batch(chunks).tolist() == expected
    assert tok.encode_batch(pa.array([""], kind)).tolist() == [[]]
    assert tok.encode_batch(pa.chunked_array([], kind)).tolist() == []
    with pytest.raises(huozi.InvalidValueError, match="row 3 .* null"):
        tok.encode_batch(pa.chunked_array([array[11:14], array[10:]]))


def test_other_arrays_are_refused(tok):
    for other in [pa.array([1]), pa.table({"text": ["a"]}), pa.array(["a"]).dictionary_encode()]:
        with pytest.raises(huozi.InvalidTypeError, match="array of strings"):
            tok.encode_batch(other)
    with pytest.raises(huozi.InvalidValueError, match="row 0 .* not UTF-8"):
        tok.encode_batch(pa.array([b"\xff"]).view(pa.string()))


def test_input_is_released(tok):
    before = pa.total_allocated_bytes()
    tok.encode_batch(pa.array(TEXTS))
    tok.encode_batch(pa.chunked_array([TEXTS]))
    assert pa.total_allocated_bytes() <= before


@pytest.mark.parametrize("texts", [TEXTS, [""], []])
def test_an_exported_batch_shares_its_ids_and_outlives_it(tok, texts):
    batch = tok.encode_batch(texts)
    expected, array = batch.tolist(), pa.array(batch)
    assert array.type == pa.large_list(pa.int32())
    assert not len(batch.ids) or array.values.buffers()[1].address == batch.ids.ctypes.data
    del batch
    gc.collect()
    tok.encode_batch(texts[::-1])
    array.validate(full=True)
    assert array.to_pylist() == expected
