"""Superword vocabularies, whose clauses are merged in two stages, against tokenizers."""

import random

import pytest
import tokenizers

import huozi
from support import pipelines as make
from support import real
from support.pipelines import step
from support.texts import streamed

BYTES = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
SPELLER = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
ALPHABETS = ["ab", "abc,", "abé活字", "a\n.b▁", "ab活洺，🦊"]
ROUNDS = 150 if real.FULL else 8
# More bytes of clauses than a tokenizer must miss before it uses the two stages.
ENOUGH = 40_000


def spelled(text):
    return SPELLER.pre_tokenize_str(text)[0][0]


def merges_within(rng, rows, count):
    """Up to `count` merges of neighbours in `rows`, which are merged in place."""
    merges = []
    for row in rng.choices(rows, k=count):
        if len(row) > 1:
            at = rng.randrange(len(row) - 1)
            merges.append((row[at], row[at + 1]))
            row[at : at + 2] = [row[at] + row[at + 1]]
    return merges


def superwords(rng, words):
    """Merges inside words and then across them, with repeats and some out of order."""
    rows = [list(spelled(" " + word)) for word in words]
    early = merges_within(rng, rows, rng.choice([20, 60, 200]))
    phrases = [[token for row in rng.choices(rows, k=4) for token in row] for _ in range(12)]
    late = [("a", "Ġ"), *merges_within(rng, phrases, rng.choice([3, 40, 150]))]
    late.insert(rng.choice([0, 0, len(late) - 1]), late.pop(0))
    merges = early + late
    for _ in range(rng.choice([0, 0, 3, 20])):
        merges.insert(rng.randrange(len(merges)), merges.pop(rng.randrange(len(merges))))
    merges += rng.choices(merges, k=rng.choice([0, 3]))
    tokens = list(dict.fromkeys(BYTES + [left + right for left, right in merges]))
    if rng.random() < 0.3:
        rng.shuffle(tokens)
    return step("BPE", vocab=make.numbered(tokens), merges=merges)


@pytest.mark.parametrize("first", range(3))
def test_random_vocabularies(first, tmp_path):
    for seed in range(first * ROUNDS, (first + 1) * ROUNDS):
        rng = random.Random(seed)
        letters = rng.choice(ALPHABETS)
        words = ["".join(rng.choices(letters, k=rng.randint(1, 5))) for _ in range(10)]
        splits = rng.choice([[], [make.split({"Regex": r"\d+"})], [make.split({"String": "7"})]])
        steps = [*splits, make.byte_level(prefix=rng.random() < 0.2, regex=False)]
        model = superwords(rng, words)
        reference = make.assemble(pre_tokenizers=steps, model=model)
        # A special token that the merges make, and that only some calls may yield.
        reference.add_special_tokens(["ab"] if "ab" in model["vocab"] and seed % 4 == 0 else [])
        tok = make.ours(reference, tmp_path)
        texts = []
        while sum(map(len, texts)) < 2 * ENOUGH:
            pool = rng.choice([[*words * 9, "7", "", "x"], words[:1]])
            texts.append(" ".join(rng.choices(pool, k=rng.choice([0, 1, 9, 40, 300]))) + "x" * 30)
        expected = [row.ids for row in reference.encode_batch_fast(texts)]
        few = texts[:12]
        # Too little text for the two stages, so this is the model's own answer.
        guarded = [tok.encode(text) for text in few]
        tok = make.ours(reference, tmp_path)
        assert tok.encode_batch(texts[::-1], special="parse", threads=1).tolist() == expected[::-1]
        assert [tok.encode(text) for text in few] == guarded, seed
        for text in (f"{text} {seed}"[1:] for text in few):
            found, wanted = tok.tokenize(text, special="parse"), reference.encode(text)
            assert found.ids == wanted.ids == streamed(tok, text, rng), seed
            assert found.word_ids == wanted.word_ids, seed
            assert list(map(tuple, found.offsets.tolist())) == wanted.offsets, seed


@pytest.mark.parametrize("corpus", real.CORPORA)
def test_a_trained_vocabulary(corpus):
    path = real.path("superword.json")
    texts = real.corpus(corpus, 5 if real.FULL else 0.3)
    rows = tokenizers.Tokenizer.from_file(str(path)).encode_batch_fast(texts)
    assert huozi.load(path).encode_batch(texts).tolist() == [row.ids for row in rows]
