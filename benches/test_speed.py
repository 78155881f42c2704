"""`pytest benches`: huozi against its own earlier self. `compare.py` measures it against peers.

Each round has a newly loaded tokenizer, so that no cache has met its text.
"""

import functools
import random
import sysconfig
from pathlib import Path
from pydoc_data.topics import topics

import pytest

import huozi

MODELS = {
    "bpe": "openai-community/gpt2",
    "wordpiece": "google-bert/bert-base-uncased",
    "unigram": "FacebookAI/xlm-roberta-base",
}
ROUNDS = 5


@functools.cache
def chinese_words():
    """The Chinese pieces of a multilingual vocabulary, the most frequent first."""
    tokenizer = huozi.load(MODELS["unigram"])
    pieces = (tokenizer.decode([id]) for id in range(tokenizer.vocab_size))
    return list(dict.fromkeys(p for p in pieces if p and all("一" <= c <= "鿿" for c in p)))


@functools.cache
def documents(kind):
    """Python's manual, Python's library, or Chinese words drawn at random by Zipf's law."""
    if kind == "english":
        return list(topics.values())
    if kind == "code":
        files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        return [file.read_text("utf-8") for file in files[:60]]
    rng, words = random.Random(0), ["，", "。", *chinese_words()]
    weights = [1 / rank for rank in range(10, len(words) + 10)]
    return ["".join(rng.choices(words, weights, k=2000)) for _ in range(150)]


def measure(benchmark, make, work, texts):
    def setup():
        tokenizer = make()
        tokenizer.decode(tokenizer.encode("Build what is built on first use. 活字"))
        return (tokenizer,), {}

    benchmark.extra_info["megabytes"] = sum(len(text.encode()) for text in texts) / 1e6
    return benchmark.pedantic(work, setup=setup, rounds=ROUNDS)


@pytest.fixture(params=MODELS)
def load(request):
    return functools.partial(huozi.load, MODELS[request.param])


@pytest.fixture(params=["english", "code", "chinese"])
def texts(request):
    return documents(request.param)


def test_batch(benchmark, load, texts):
    batch = measure(benchmark, load, lambda tokenizer: tokenizer.encode_batch(texts), texts)
    assert batch[0].tolist() == load().encode(texts[0])


def test_lines(benchmark, load, texts):
    lines = [line for text in texts for line in text.replace("。", "\n").splitlines() if line]
    rows = measure(benchmark, load, lambda tokenizer: list(map(tokenizer.encode, lines)), lines)
    assert rows[-1] == load().encode(lines[-1])


def test_decode(benchmark, load, texts):
    rows = list(map(load().encode, texts))
    decoded = measure(benchmark, load, lambda tokenizer: list(map(tokenizer.decode, rows)), texts)
    assert decoded[-1] == load().decode(rows[-1])


def test_load(benchmark, load):
    expected = load().encode("Hello, 世界")
    assert benchmark.pedantic(lambda: load().encode("Hello, 世界"), rounds=ROUNDS) == expected


def test_longest_match(benchmark):
    texts, make = documents("chinese"), lambda: huozi.longest_match(chinese_words())
    batch = measure(benchmark, make, lambda tokenizer: tokenizer.encode_batch(texts), texts)
    assert batch[0].tolist() == make().encode(texts[0])
