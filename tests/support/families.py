"""A tokenizer of every family: small ones that need no download, and real ones."""

import functools
import random
import tempfile
from pathlib import Path

import huozi
from support import pipelines, real, tiny

SMALL = {
    "bytes": lambda: tiny.tokenizer_json("bytes"),
    "wordpiece": lambda: tiny.tokenizer_json("wordpiece"),
    "unigram": lambda: tiny.tokenizer_json("unigram"),
    "wordlevel": lambda: tiny.tokenizer_json("wordlevel"),
    "ranks": lambda: tiny.rank_file(tiny.ranks()),
    "spm-bpe": lambda: tiny.sentencepiece_model("bpe", byte_fallback=True),
    "spm-unigram": lambda: tiny.sentencepiece_model("unigram", normalization_rule_name="nfkc"),
}
STRATEGIES = ["longest", "fewest"]
REAL = ["gpt2", "modernbert", "o200k", "deepseek", "bert", "t5", "xlmr-spm", "mistral"]
ALL = [*SMALL, *STRATEGIES, *REAL]


def load(content, **options):
    """The tokenizer in a file that holds `content`."""
    with tempfile.TemporaryDirectory() as folder:
        return huozi.load(tiny.write(Path(folder, "tokenizer"), content), **options)


@functools.cache
def tokenizer(name):
    if name in STRATEGIES:
        words = {word: id for id, word in enumerate([*tiny.WORDS, " ", "e t", "海世"])}
        return huozi.longest_match(words | {"UNK": -1}, strategy=name)
    if name not in SMALL:
        return real.tokenizer(name)
    return load(SMALL[name](), **({"split": tiny.SPLIT} if name == "ranks" else {}))


@functools.cache
def text(size, seed=0):
    """`size` characters of words, awkward fragments, runs and special tokens' names."""
    rng, parts, length = random.Random(seed), [], 0
    names = ["<|endoftext|>", "[SEP]", "[MASK]", "</s>"]
    while length < size:
        kind = rng.random()
        if kind < 0.45:
            parts.append(pipelines.text(rng))
        elif kind < 0.9:
            parts.append(rng.choice([" ", ""]).join(rng.choices(tiny.WORDS, k=12)))
        elif kind < 0.95:
            parts.append(rng.choice(pipelines.FRAGMENTS) * rng.choice([3, 17, 70]))
        else:
            parts.append(rng.choice(names))
        length += len(parts[-1])
    return "".join(parts)[:size]
