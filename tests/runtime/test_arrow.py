import gc

import pytest

import huozi
from support import families
from support.corpora import random_texts

pa = pytest.importorskip("pyarrow")

TEXTS = random_texts(0, 200, 30)


@pytest.fixture(scope="module")
def tok():
    characters = sorted(set("".join(TEXTS)))
    return huozi.longest_match({"UNK": -1} | {c: i for i, c in enumerate(characters)})


@pytest.mark.parametrize(
    "kind", ["string", "large_string", "string_view", "binary", "large_binary", "binary_view"]
)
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


@pytest.mark.parametrize("key", ["int8", "uint16", "int32", "uint64"])
@pytest.mark.parametrize("kind", ["string", "large_binary", "string_view"])
def test_dictionary_columns(tok, key, kind):
    values = pa.array([*TEXTS[:9], None], getattr(pa, kind)())
    keys = [8, 0, 3, 3, 8, 1]
    texts = [TEXTS[key] for key in keys]
    column = pa.DictionaryArray.from_arrays(pa.array([None, 9, *keys], key), values)
    assert tok.encode_batch(column[2:]).tolist() == tok.encode_batch(texts).tolist()
    chunks = pa.chunked_array([column[2:4], column[4:]])
    assert tok.count_batch(chunks).tolist() == tok.count_batch(texts).tolist()
    assert tok.chunk_batch(chunks, 5) == tok.chunk_batch(texts, 5)
    assert tok(chunks, padding=None) == tok(texts, padding=None)
    # A row is null if its key is, or if its value is.
    for nulls in (column[:1], column[1:]):
        with pytest.raises(huozi.InvalidValueError, match="row 0 .* null"):
            tok.encode_batch(nulls)


def test_binary_cells_are_bytes():
    tok = families.tokenizer("bytes")
    cells = [b"a\xff", b"\x00b"]
    for kind in (pa.binary(), pa.binary(2)):
        assert tok.encode_batch(pa.array(cells, kind)).tolist() == list(map(tok.encode, cells))
    with pytest.raises(huozi.InvalidValueError, match="row 0 .* not UTF-8"):
        tok.chunk_batch(pa.array(cells), 5)


@pytest.mark.parametrize("kind", ["String", "Categorical", "Binary"])
def test_polars_columns(tok, kind):
    pl = pytest.importorskip("polars")
    batch = tok.encode_batch(pl.Series(TEXTS).cast(getattr(pl, kind)))
    assert pl.Series(batch).to_list() == tok.encode_batch(TEXTS).tolist()
    assert tok.decode_batch(pl.Series(batch)) == TEXTS


@pytest.mark.parametrize("dtype", ["object", "string[pyarrow]", "category"])
def test_pandas_columns(tok, dtype):
    pd = pytest.importorskip("pandas")
    # pandas 2 takes texts that agree up to a NUL for one category.
    texts = [text for text in TEXTS if dtype != "category" or "\0" not in text]
    batch = tok.encode_batch(pd.Series(texts, dtype=dtype))
    assert batch.tolist() == tok.encode_batch(texts).tolist()
    assert tok.decode_batch(pd.Series(list(batch))) == texts
    with pytest.raises(huozi.InvalidTypeError, match="row 1"):
        tok.encode_batch(pd.Series(["a", None], dtype=dtype))


@pytest.mark.parametrize("coded", [False, True])
@pytest.mark.parametrize("kind", ["string", "binary", "large_binary"])
def test_parquet_columns(kind, coded, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    column = pa.array(TEXTS, kind)
    table = pa.table({"text": column.dictionary_encode() if coded else column})
    parquet.write_table(table, tmp_path / "a.parquet")
    assert list(huozi.corpus.documents(tmp_path / "a.parquet")) == TEXTS


def test_training_takes_columns():
    texts = ["the sea", "the tide", "the sea"] * 3
    expected = huozi.train(texts, 260).vocab
    coded = pa.array(texts).dictionary_encode()
    for column in (pa.chunked_array([texts]), pa.array(texts, pa.binary()), coded):
        assert huozi.train(column, 260).vocab == expected
    with pytest.raises(huozi.InvalidTypeError, match="text 1 is a NoneType"):
        huozi.train(pa.array(["a", None]), 260)


def test_other_arrays_are_refused(tok):
    for other in [pa.array([1]), pa.chunked_array([[1.5]]), pa.array([1]).dictionary_encode()]:
        with pytest.raises(huozi.InvalidTypeError, match="array of strings"):
            tok.encode_batch(other)
    with pytest.raises(huozi.InvalidTypeError, match="one column"):
        tok.encode_batch(pa.table({"text": ["a"]}))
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
