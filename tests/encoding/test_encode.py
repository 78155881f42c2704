"""Every way into the engine gives the same ids, for every family of model."""

import copy
import pickle
import random

import pytest
import sentencepiece
import tokenizers

import huozi
from support import families, oracles, tiny

families_of_model = pytest.mark.parametrize("name", families.ALL)
special_modes = pytest.mark.parametrize("special", ["text", "parse"])
BYTE_LEVEL = ["bytes", "ranks", "gpt2", "o200k", "deepseek"]
# Long enough to be shared between threads.
LONG = 120_000


def cut(rng, text, sizes):
    at = 0
    while at < len(text):
        size = rng.choice(sizes)
        yield text[at : at + size]
        at += size


def streamed(tok, feeds, **options):
    stream = tok.encode_stream(**options)
    return [id for feed in feeds for id in stream.feed(feed)] + stream.finish()


def as_surrogates(text):
    """`text` with a pair of surrogates for each character past the BMP."""
    return "".join(map(chr, memoryview(text.encode("utf-16")[2:]).cast("H")))


@families_of_model
@special_modes
def test_one_long_text(name, special):
    tok, text, rng = families.tokenizer(name), families.text(LONG), random.Random(0)
    ids = tok.encode(text, special=special)
    assert len(ids) > LONG / 20
    assert tok.encode(text.encode(), special=special) == ids
    assert tok.tokenize(text, special=special).ids == ids
    assert tok.count(text, special=special) == len(ids)
    for threads in [1, 2, 5]:
        batch = tok.encode_batch(["tide", text, "", text], threads=threads, special=special)
        assert batch.tolist() == [tok.encode("tide"), ids, tok.encode(""), ids]
    assert streamed(tok, cut(rng, text, [0, 1, 50, 700, 40_000]), special=special) == ids


@pytest.mark.parametrize("byte_fallback", [False, True])
def test_cached_words_keep_sentencepieces_running_sum(byte_fallback):
    # Runs of one letter tie, so their tokens show the sum's rounding, through several restarts.
    model = tiny.sentencepiece_model("unigram", byte_fallback=byte_fallback)
    tok, oracle = families.load(model), sentencepiece.SentencePieceProcessor(model_proto=model)
    rng, words = random.Random(0), tiny.WORDS
    odd = [
        "🦊",
        "🦊🦊a",
        *(word * 3 for word in words[:40]),
        *(c * n for c in "eta" for n in (3, 5)),
    ]
    text = " ".join(rng.choice(rng.choice([words, words, odd])) for _ in range(60_000))
    assert tok.encode(text, add_special_tokens=False) == oracle.encode(text)
    assert tok.tokenize(text, add_special_tokens=False).ids == oracle.encode(text)


@pytest.mark.parametrize("name", families.REAL)
def test_one_long_text_equals_the_reference(name):
    oracle, text = oracles.real(name), families.text(LONG)
    ids = families.tokenizer(name).encode(text, add_special_tokens=False, special=oracle.special)
    assert [ids] == oracle.encode_batch([text])


@families_of_model
def test_batches_of_short_texts(name):
    tok = families.tokenizer(name)
    texts = list(cut(random.Random(1), families.text(LONG), [0, 1, 5, 40, 300]))
    rows = [tok.encode(text) for text in texts]
    for threads in [1, 3]:
        assert tok.encode_batch(iter(texts), threads=threads).tolist() == rows
        assert tok.count_batch(texts, threads=threads).tolist() == list(map(len, rows))


@families_of_model
@special_modes
def test_streams_under_any_cuts(name, special):
    tok, rng = families.tokenizer(name), random.Random(2)
    for seed in range(25):
        text = families.text(seed * 12, seed)
        ids = tok.encode(text, special=special)
        for form in [text, text.encode(), as_surrogates(text)]:
            assert tok.encode(form, special=special) == ids, ascii(form)
            for sizes in [[1], [0, 1, 2, 3, 11]]:
                assert streamed(tok, cut(rng, form, sizes), special=special) == ids, ascii(form)


@families_of_model
def test_a_streams_copy_count_and_reuse(name):
    tok, text = families.tokenizer(name), families.text(400, 3)
    stream, ids, seen = tok.encode_stream(), [], ""
    for feed in cut(random.Random(3), text, [1, 4, 9]):
        ids += stream.feed(feed)
        seen += feed
        assert stream.count() == tok.count(seen)
        for other in [stream.copy(), copy.copy(stream), copy.deepcopy(stream)]:
            assert ids + other.feed("s tide") + other.finish() == tok.encode(seen + "s tide")
    assert ids + stream.finish() == tok.encode(text)
    assert stream.feed("sea") + stream.finish() == tok.encode("sea")


@families_of_model
def test_a_stream_of_prose_holds_little_back(name):
    stream = families.tokenizer(name).encode_stream()
    for character in "Boats left the harbour, then the tide left. " * 5:
        stream.feed(character)
        assert stream.pending <= (40 if name == "modernbert" else 15)


@families_of_model
def test_lone_surrogates_are_replacement_characters(name):
    tok = families.tokenizer(name)
    for text in ["\ud83e", "a\udd8a\ud83e b", "🦊\ud83e", "\ud83e\ud83e"]:
        ids = tok.encode(text.replace("\ud83e", "\ufffd").replace("\udd8a", "\ufffd"))
        assert tok.encode(text) == tok.tokenize(text).ids == streamed(tok, text) == ids


@pytest.mark.parametrize("name", BYTE_LEVEL)
def test_any_bytes_come_back(name):
    tok, rng = families.tokenizer(name), random.Random(4)
    parts = [b"\xff", b"\x80", b"\xe6\xb4", b"\xf0\x9f", b"\xed\xa0\x80", b"\xc0\xaf", b"\0"]
    parts += [b" ", b"  ", b"\n", b"tide", b"'s", b"12", "活字".encode()]
    samples = [b"".join(rng.choices(parts, k=rng.randrange(25))) for _ in range(150)]
    for data in [*samples, rng.randbytes(LONG)]:
        ids = tok.encode(data)
        assert tok.decode_bytes(ids) == data
        assert tok.count(data) == len(ids)
        assert streamed(tok, cut(rng, data, [1, 2, len(data) // 9 + 1])) == ids, data[:99]


@pytest.mark.parametrize("name", ["wordpiece", "unigram", "spm-bpe", "longest"])
def test_other_models_refuse_bytes_that_are_not_text(name):
    tok = families.tokenizer(name)
    with pytest.raises(huozi.InvalidValueError, match="UTF-8"):
        tok.encode(b"the \xff sea")
    with pytest.raises(huozi.InvalidValueError, match="UTF-8"):
        streamed(tok, [b"the \xe6", b" sea"])


@families_of_model
def test_max_length_and_limit(name):
    tok, frame = families.tokenizer(name), families.tokenizer(name).encode("")
    for text in [families.text(300, 5), families.text(LONG)]:
        ids, bare = tok.encode(text), tok.encode(text, add_special_tokens=False)
        after = len(frame) - next(i for i in range(3) if ids[i : i + len(bare)] == bare)
        offsets = tok.tokenize(text, add_special_tokens=False).offsets
        for most in [len(frame), 3, 13, 64, len(ids) // 2, len(ids) - 1, len(ids), len(ids) + 1]:
            expected = ids[: min(most, len(ids)) - after] + ids[len(ids) - after :]
            assert tok.encode(text, max_length=most) == expected
            assert tok.encode_batch([text], max_length=most).tolist() == [expected]
            assert tok.count(text, max_length=most) == len(expected)
            kept = tok.tokenize(text, max_length=most, add_special_tokens=False)
            assert kept.ids == bare[:most] and (kept.offsets == offsets[:most]).all()
        for limit in [0, 1, 50, len(ids) - 1, len(ids), 2**63 - 1]:
            assert tok.count(text, limit=limit) == min(len(ids), limit + 1)
            assert tok.count_batch([text], limit=limit).tolist() == [min(len(ids), limit + 1)]


def test_max_length_must_hold_the_template():
    with pytest.raises(huozi.InvalidValueError, match="max_length=1 .* 2 special tokens"):
        families.tokenizer("wordpiece").encode("sea", max_length=1)


def test_max_length_and_limit_do_not_read_the_rest():
    tok, data = families.tokenizer("wordpiece"), b"the sea " * 10_000 + b"\xff"
    assert (len(tok.encode(data, max_length=8)), tok.count(data, limit=8)) == (8, 9)


@pytest.mark.parametrize(
    "name", ["bytes", "ranks", "unigram", "spm-bpe", "spm-unigram", "o200k", "t5", "mistral"]
)
def test_sampling(name):
    tok, text = families.tokenizer(name), " ".join(["Boats left the harbour then the tide"] * 4)
    options = {"sample": 0.2, "add_special_tokens": False}
    samples = [tok.encode(text, seed=seed, **options) for seed in range(30)]
    assert len(set(map(tuple, samples))) > 5
    assert {tok.decode(ids) for ids in samples} == {text}
    assert samples == [tok.tokenize(text, seed=seed, **options).ids for seed in range(30)]
    assert len({tuple(tok.encode(text, **options)) for _ in range(30)}) > 5

    texts = [text] * 600 + [" ".join([text] * 700)]
    rows = tok.encode_batch(texts, seed=7, threads=1, **options).tolist()
    assert rows == tok.encode_batch(texts, seed=7, threads=4, **options).tolist()
    assert rows[0] == samples[7] and len(set(map(tuple, rows))) > 5
    assert tok.decode(rows[-1]) == texts[-1]
    # No sample may have been left in the cache.
    assert tok.encode(text) == pickle.loads(pickle.dumps(tok)).encode(text)


@pytest.mark.parametrize("name", ["bytes", "spm-bpe"])
def test_bpe_dropout_is_as_strong_as_the_references(name):
    """tokenizers offers a dropped merge again, and sentencepiece does not."""
    tok, texts = families.tokenizer(name), ["Boats left the harbour then the tide"] * 3000
    if name == "bytes":
        reference = tokenizers.Tokenizer.from_str(families.SMALL[name]())
        reference.model.dropout = 0.3
        rows = reference.encode_batch_fast(texts)
    else:
        reference = sentencepiece.SentencePieceProcessor(model_proto=families.SMALL[name]())
        rows = reference.encode(texts, enable_sampling=True, alpha=0.3)
    found = tok.encode_batch(texts, sample=0.3, seed=0, add_special_tokens=False)
    assert len(found.ids) == pytest.approx(sum(map(len, rows)), rel=0.03)


def test_the_ends_of_bpe_dropout():
    tok, text = families.tokenizer("bytes"), families.text(500)
    assert tok.encode(text, sample=0.0) == tok.encode(text)
    assert len(tok.encode(text, sample=1.0)) == len(text.encode())


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("bytes", 1.5),
        ("bytes", -0.1),
        ("unigram", float("nan")),
        ("wordpiece", 0.1),
        ("longest", 0),
    ],
)
def test_sampling_that_means_nothing_is_refused(name, sample):
    with pytest.raises(huozi.InvalidValueError, match="sample="):
        families.tokenizer(name).encode("sea", sample=sample)
