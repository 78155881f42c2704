"""BPE against huozi.reference, on random vocabularies that break what trained ones respect.

The engine cuts pieces where no token joins two characters, starts from whole characters, and packs
short spans and narrow ids. Each shortcut has a condition, and these vocabularies sit on its edges.
"""

import json
import random
import re

import pytest
import tokenizers

from huozi import reference
from support import families, pipelines, real, tiny
from support.pipelines import step

# Characters that share their first or their last bytes, so that part of one is part of another.
ALPHABETS = [
    "活洺洗字孺",
    "活字，aか",
    "абпрѐ ",
    "活пé a",
    "कि्त ",
    "ab ",
    "한핝字𠀀🦊",
    "活\u2026\u3000▁",
]
SPLIT = " ?[^ ]+| "
ROUNDS = 400 if real.FULL else 20


def byte_spellings():
    """GPT-2's character for each byte."""
    kept = [*range(33, 127), *range(161, 173), *range(174, 256)]
    moved = [byte for byte in range(256) if byte not in kept]
    return {byte: chr(byte) for byte in kept} | {b: chr(256 + i) for i, b in enumerate(moved)}


SPELLINGS = byte_spellings()


def spelled(data):
    return data.decode("latin-1").translate(SPELLINGS)


def sentences(rng):
    """Texts over a few characters and words, so that tokens recur and grow long."""
    letters = rng.sample(alphabet := rng.choice(ALPHABETS), rng.randint(2, len(alphabet)))
    words = ["".join(rng.choices(letters, k=rng.randint(1, 7))) for _ in range(5)]
    lengths = [1, 1, 1, 2, 2, 3, 3, 5, 8, 12] * 2 + [30]
    return ["".join(rng.choices(words + letters, k=length)) for length in lengths]


def random_merges(rng, rows):
    """Merges that each join neighbours in `rows`, often in an order that no trainer gives."""
    merges, tidy = {}, rng.choice([0, 0.9, 1])

    def join(row, at):
        merges[row[at], row[at + 1]] = None
        row[at : at + 2] = [row[at] + row[at + 1]]

    # Most real vocabularies complete a character before they use it.
    for row in rows:
        for at in reversed(range(1, len(row))):
            if isinstance(row[at], bytes) and row[at][0] & 0xC0 == 0x80 and rng.random() < tidy:
                join(row, at - 1)
    for row in rng.choices(rows, k=rng.choice([5, 30, 150])):
        if len(row) > 1:
            join(row, rng.randrange(len(row) - 1))
    merges = list(merges)
    for _ in range(rng.choice([0, 2, 100]) * bool(merges)):
        merges.insert(rng.randrange(len(merges)), merges.pop(rng.randrange(len(merges))))
    return merges


def strays(rng, texts):
    """Tokens that no merge need reach: whole texts, and stretches cut anywhere."""
    starts = [(text, rng.randrange(len(text))) for text in rng.choices(texts, k=rng.choice([0, 9]))]
    return [text[at : at + rng.randint(2, 19)] for text, at in starts] + rng.sample(texts[:9], 2)


def byte_vocabulary(rng, texts):
    texts = [text.encode() for text in texts]
    merges = random_merges(rng, [[bytes([byte]) for byte in text] for text in texts[::2]])
    singles = [bytes([byte]) for byte in range(256)]
    return singles + [left + right for left, right in merges] + strays(rng, texts), merges


def numbered(rng, tokens):
    """Ids in order, sometimes with a gap that takes the later ones past 16 bits."""
    tokens = list(dict.fromkeys(tokens))
    gap_at, gap = rng.randrange(len(tokens)), rng.choice([0, 0, 65_536 - len(tokens), 70_000])
    return {token: id + gap * (id >= gap_at) for id, token in enumerate(tokens)}


def assert_same(tok, texts, encode_piece, seed):
    expected = [[id for p in re.findall(SPLIT, text) for id in encode_piece(p)] for text in texts]
    # The second pass is answered from the cache.
    for _ in range(2):
        assert [tok.encode(text) for text in texts] == expected, seed
    assert tok.encode_batch(texts).tolist() == expected, seed
    assert [tok.tokenize(text).ids for text in texts] == expected, seed


def seeds(first):
    return range(first * ROUNDS, (first + 1) * ROUNDS)


@pytest.mark.parametrize("first", range(4))
def test_ranks(first):
    for seed in seeds(first):
        rng = random.Random(seed)
        texts = sentences(rng)
        ranks = numbered(rng, byte_vocabulary(rng, texts)[0])
        tok = families.load(tiny.rank_file(ranks), split=SPLIT)
        assert_same(tok, texts, lambda p, r=ranks: reference.byte_bpe(p.encode(), r), seed)
        oracle = tiny.encoding(ranks, SPLIT)
        assert [tok.encode(text) for text in texts] == list(map(oracle.encode, texts)), seed


def test_spans_at_the_edge_of_a_key():
    # The cache pads a span of up to 16 bytes, and hashes a longer one.
    ranks = {bytes([byte]): byte for byte in range(256)} | {b"\0\0": 256, b"!\0": 257, b"!!": 258}
    tok, oracle = (
        families.load(tiny.rank_file(ranks), split=r"[^ ]+| "),
        tiny.encoding(ranks, r"[^ ]+| "),
    )
    words = ["!" * marks + "\0" * zeros for marks in range(19) for zeros in range(19)]
    for text in [" ".join(words), " ".join(reversed(words)), *words]:
        assert tok.encode(text) == oracle.encode(text)


@pytest.mark.parametrize("listed", [False, True])
def test_long_words_merge_together_as_they_do_alone(listed):
    rng = random.Random(0)
    tok = families.tokenizer("bytes" if listed else "ranks")
    lengths = [31, 32, 33, 64, 65, 300, 1024, 1025, 3000] * 3
    words = [" " + "".join(rng.choices(rng.choice(["thesa", "e", "th"]), k=k - 1)) for k in lengths]
    if listed:
        expected = (
            tokenizers.Tokenizer.from_str(json.dumps(tiny.document("bytes")))
            .encode("".join(words), add_special_tokens=False)
            .ids
        )
    else:
        expected = tiny.encoding(tiny.ranks()).encode("".join(words))
    assert tok.encode("".join(words), add_special_tokens=False) == expected


@pytest.mark.parametrize("first", range(4))
def test_very_long_words_merge_in_sections_as_they_do_whole(first):
    for seed in seeds(first):
        rng = random.Random(seed)
        texts = [text.replace(" ", "_") for text in sentences(rng)]
        tokens, merges = byte_vocabulary(rng, texts)
        # Runs of one character and long tokens make sections that have no token in common.
        parts = [*texts[:12], *texts[-1], *rng.choice([[], [texts[0][0] * 50], texts])]
        words = ["".join(rng.choices(parts, k=count)) for count in (60, 90, 200, 2500)]
        ranks = numbered(rng, tokens)
        tok, oracle = families.load(tiny.rank_file(ranks), split=SPLIT), tiny.encoding(ranks, SPLIT)
        assert tok.encode_batch(words).tolist() == list(map(oracle.encode, words)), seed
        listed = [(spelled(left), spelled(right)) for left, right in merges]
        model = step("BPE", vocab=numbered(rng, map(spelled, tokens)), merges=listed)
        oracle = pipelines.assemble(pre_tokenizers=[pipelines.byte_level(regex=False)], model=model)
        tok = families.load(json.loads(oracle.to_str()))
        for word in words:
            found, expected = tok.tokenize(word), oracle.encode(word)
            assert tok.encode(word) == found.ids == expected.ids, seed
            assert list(map(tuple, found.offsets.tolist())) == expected.offsets, seed


def check_listed(seed, texts, vocab, merges, options, byte_level):
    steps = [pipelines.split({"Regex": SPLIT}), *[pipelines.byte_level(regex=False)] * byte_level]
    named = {"unk_token" if key == "unk" else key: value for key, value in options.items()}
    document = {
        "version": "1.0",
        "pre_tokenizer": step("Sequence", pretokenizers=steps),
        "model": step("BPE", vocab=vocab, merges=merges, **named),
    }
    tok = families.load(document)

    def encode_piece(piece):
        return reference.bpe(
            spelled(piece.encode()) if byte_level else piece, vocab, merges, **options
        )

    assert_same(tok, texts, encode_piece, seed)
    oracle = tokenizers.Tokenizer.from_str(json.dumps(document))
    assert [tok.encode(text) for text in texts] == [oracle.encode(text).ids for text in texts], seed


def without(symbol, tokens, merges):
    return [t for t in tokens if t != symbol], [merge for merge in merges if symbol not in merge]


@pytest.mark.parametrize("first", range(4))
def test_listed_merges_of_bytes(first):
    for seed in seeds(first):
        rng = random.Random(seed)
        texts = sentences(rng)
        tokens, merges = byte_vocabulary(rng, texts)
        if rng.random() < 0.3:
            tokens, merges = without(bytes([rng.choice(texts[-1].encode())]), tokens, merges)
        vocab = numbered(rng, ["<unk>", *map(spelled, tokens)])
        options = {"ignore_merges": rng.random() < 0.5, "unk": rng.choice([None, "<unk>"])}
        merges = [(spelled(left), spelled(right)) for left, right in merges]
        check_listed(seed, texts, vocab, merges, options, byte_level=True)


@pytest.mark.parametrize("first", range(4))
def test_listed_merges_of_characters(first):
    for seed in seeds(first):
        rng = random.Random(seed)
        texts = sentences(rng)
        merges = random_merges(rng, [list(text) for text in texts[::2]])
        tokens = [*"".join(texts), *map("".join, merges), *strays(rng, texts)]
        for missing in rng.choices(texts[-1], k=rng.randrange(3)):
            tokens, merges = without(missing, tokens, merges)
        options = {
            name: rng.random() < 0.4 for name in ["fuse_unk", "byte_fallback", "ignore_merges"]
        }
        options["unk"] = rng.choice([None, "<unk>", "<unk>"])
        vocab = numbered(rng, ["<unk>", *pipelines.BYTE_TOKENS * options["byte_fallback"], *tokens])
        check_listed(seed, texts, vocab, merges, options, byte_level=False)


def test_a_merge_with_an_empty_side_never_happens():
    vocab = {"": 0, "a": 1, "b": 2, "ab": 3}
    for byte_level in (False, True):
        check_listed(0, ["ab", "abab"], vocab, [("", "ab"), ("ab", "")], {}, byte_level)
