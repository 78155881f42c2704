"""Dictionaries, against the pure-Python reference and against brute force."""

import math
import random
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

import huozi
from huozi import reference
from support import real

APPLE = {"app": 1, "apple": 2, "UNK": -1}
STRATEGIES = ["longest", "fewest", "likeliest"]
LETTERS = "ab\0é中文🦊"
# With this many characters, longest match looks text up in blocks.
FILLER = [chr(0x5000 + i) + chr(0x5000 + i * 7 % 1100) for i in range(1100)]


def random_text(rng, letters, longest):
    return "".join(rng.choices(letters, k=rng.randint(1, longest)))


def random_case(rng, strategy):
    letters = rng.sample(LETTERS, rng.randint(2, 5))
    words = [random_text(rng, letters, rng.choice([2, 4, 9])) for _ in range(rng.randint(0, 14))]
    words += FILLER * (rng.random() < 0.3)
    keys = list(dict.fromkeys([*words, "UNK"]))
    ids = rng.sample(range(-(2**31), 2**31) if rng.random() < 0.5 else range(-3, 1200), len(keys))
    options = {"strategy": strategy, "fold_unk": rng.random() < 0.7}
    if strategy == "likeliest":
        options["frequencies"] = {word: rng.choice([1, 2, 3, 50, 999]) for word in words}
    parts = [*words[:14], *(word[:-1] for word in words[:14]), *letters, "?"]
    return dict(zip(keys, ids, strict=True)), options, parts


def streamed(tok, text, rng):
    stream, ids, at = tok.encode_stream(), [], 0
    while at < len(text):
        size = rng.choice([1, 1, 3, 40, 700])
        ids += stream.feed(text[at : at + size])
        at += size
    return ids + stream.finish()


@pytest.mark.parametrize(
    ("vocab", "text", "ids"),
    [
        (APPLE, "apple", [2]),
        (APPLE, "appbbbapp", [1, -1, 1]),
        (APPLE, "", []),
        (APPLE, "UNKApple", [-1]),
        (APPLE, "aapp", [-1, 1]),
        ({"UNK": -1}, "any 文字", [-1]),
        ({"ab": 1, "abc": 2, "cd": 3, "UNK": 0}, "abcd", [2, 0]),
        ({"a": -(2**31), "b": 2**31 - 1, "c": -1, "d": 0, "UNK": 7}, "cd?", [-1, 0, 7]),
        ({"a": -(2**31), "b": 2**31 - 1, "UNK": 7}, "ab", [-(2**31), 2**31 - 1]),
        ({"\ufffd": 1, "UNK": -1}, "\ud800", [1]),
    ],
)
def test_examples(vocab, text, ids):
    tok = huozi.longest_match(vocab)
    assert tok.encode(text) == reference.tokenize(text, vocab) == ids
    assert tok.encode_batch([text]).tolist() == [ids]


@pytest.mark.parametrize("build", [huozi.longest_match, lambda v: reference.tokenize("", v)])
@pytest.mark.parametrize(
    ("vocab", "cause"),
    [
        ({"a": 1}, "no 'UNK' key"),
        ({"": 1, "UNK": -1}, "empty word"),
        ({"a": 1, "b": 5, "UNK": 5}, "UNK id 5 is also the id of the word 'b'"),
    ],
)
def test_broken_rules_are_named(build, vocab, cause):
    with pytest.raises(ValueError, match=cause):
        build(vocab)


@pytest.mark.parametrize(
    ("vocab", "options", "error", "cause"),
    [
        ({"a": 2**31, "UNK": -1}, {}, ValueError, "id of 'a' is not a 32-bit"),
        ({"a": 1, "UNK": -(2**70)}, {}, ValueError, "id of 'UNK' is not a 32-bit"),
        ({"a": 1.5, "UNK": -1}, {}, TypeError, "id of 'a' is not an integer"),
        ({b"a": 1, "UNK": -1}, {}, TypeError, "b'a' is not a str"),
        ({"\ud800": 1, "UNK": -1}, {}, ValueError, "lone surrogate"),
        (None, {}, TypeError, "collection of words"),
        (APPLE, {"strategy": "best"}, ValueError, "not 'best'"),
        (APPLE, {"strategy": "likeliest"}, ValueError, "needs frequencies"),
        (APPLE, {"frequencies": {"app": 1}}, ValueError, "only by"),
        (APPLE, {"strategy": "likeliest", "frequencies": {"app": 1}}, ValueError, "'apple'"),
        (["a"], {"strategy": "likeliest", "frequencies": {"a": 0}}, ValueError, "above 0"),
        (["a"], {"strategy": "likeliest", "frequencies": {"a": "3"}}, ValueError, "not '3'"),
    ],
)
def test_bad_arguments_are_named(vocab, options, error, cause):
    with pytest.raises(error, match=cause) as raised:
        huozi.longest_match(vocab, **options)
    assert isinstance(raised.value, huozi.HuoziError)


def test_words_offsets_and_lookups():
    vocab = {"北京": 7, "大学": -4, "京城": 7, "<unk>": 0}
    tok = huozi.longest_match(vocab, unk="<unk>")
    found = tok.tokenize("北京🦊的大学")
    assert found.tokens == ["北京", "<unk>", "大学"]
    assert found.offsets.tolist() == [[0, 2], [2, 4], [4, 6]]
    assert (tok.vocab, tok.vocab_size) == (vocab, 4)
    assert [tok.token_to_id(word) for word in ["大学", "大", "", "<unk>"]] == [-4, None, None, 0]
    assert [tok.id_to_token(id) for id in [7, -4, 1]] == ["京城", "大学", None]
    assert huozi.longest_match(["b", "a", "b"]).vocab == {"b": 0, "a": 1, "UNK": -1}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_engine_and_streams_equal_the_reference(strategy):
    rng = random.Random(1)
    for _ in range(250):
        vocab, options, parts = random_case(rng, strategy)
        tok = huozi.longest_match(vocab, **options)
        for length in (3, 30, 400):
            text = random_text(rng, parts, length)
            ids = reference.tokenize(text, vocab, **options)
            assert tok.encode(text) == ids, (text, vocab)
            assert streamed(tok, text, rng) == ids, (text, vocab)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_long_texts_are_cut_safely(strategy):
    rng = random.Random(2)
    for _ in range(4):
        vocab, options, parts = random_case(rng, strategy)
        text = "".join(rng.choices(parts, k=40_000))
        ids = huozi.longest_match(vocab, **options).encode(text)
        assert ids == reference.tokenize(text, vocab, **options)


def cuts(text, words):
    """Every way to cut `text` into words and single characters."""
    if not text:
        yield []
    for end in range(1, len(text) + 1):
        if end == 1 or text[:end] in words:
            yield from ([text[:end], *rest] for rest in cuts(text[end:], words))


@pytest.mark.parametrize("strategy", ["fewest", "likeliest"])
def test_best_strategies_equal_brute_force(strategy):
    rng = random.Random(3)
    for _ in range(600):
        # With distinct primes, products tie only where the words are the same.
        words = dict.fromkeys(random_text(rng, "ab文", 3) for _ in range(8))
        counts = dict(zip(words, rng.sample([2, 3, 5, 7, 11, 101, 103, 997], 8), strict=False))
        total, text = sum(counts.values()), random_text(rng, "ab文", 10)

        def merit(pieces, counts=counts, total=total):
            known = [piece for piece in pieces if piece in counts]
            likelihood = math.prod(Fraction(counts[word], total) for word in known)
            score = -len(pieces) if strategy == "fewest" else likelihood
            return len(known) - len(pieces), score, [len(piece) for piece in reversed(pieces)]

        frequencies = counts if strategy == "likeliest" else None
        tok = huozi.longest_match(
            list(words), strategy=strategy, frequencies=frequencies, fold_unk=False
        )
        pieces = [text[start:end] for start, end in tok.tokenize(text).offsets]
        assert pieces == max(cuts(text, counts), key=merit), (text, counts)


def test_failure_links_equal_the_reference():
    rng = random.Random(4)
    for _ in range(150):
        vocab, options, parts = random_case(rng, "longest")
        # Many near misses of a long word, with which plain walking would be quadratic.
        stem = random_text(rng, parts, 2) * 30
        long = [stem + "!", stem[1:] + random_text(rng, parts, 6) + "!"]
        tok = huozi.longest_match(vocab, **options)
        vocab |= {word: id for id, word in enumerate(long, 5000)}
        text = stem * 4 + random_text(rng, [*parts, stem, "!", long[1][:-1]], 20)
        ids = reference.tokenize(text, vocab, **options)
        patched = tok.with_tokens({word: vocab[word] for word in long})
        for tok in (huozi.longest_match(vocab, **options), patched):
            assert tok.encode(text) == ids, (text, vocab)
            assert streamed(tok, text, rng) == ids, (text, vocab)


def test_a_run_that_nearly_matches_a_huge_word():
    """Without failure links this takes 10**11 steps."""
    tok = huozi.longest_match({"a": 1, "a" * 200_000 + "b": 2, "UNK": -1})
    assert tok.encode("a" * 700_000 + "b") == [1] * 500_000 + [2]


def test_a_stream_holds_back_only_the_start_of_a_word():
    rng = random.Random(5)
    for _ in range(200):
        vocab, _, parts = random_case(rng, "longest")
        tok, text = huozi.longest_match(vocab, fold_unk=False), random_text(rng, parts, 20)
        starts = {word[:end] for word in vocab.keys() - {"UNK"} for end in range(len(word))}
        stream, given = tok.encode_stream(), 0
        for end, character in enumerate(text, 1):
            given += len(stream.feed(character))
            bounds = [0, *tok.tokenize(text[:end]).offsets[:, 1]]
            undecided = (n for n, at in enumerate(bounds) if text[at:end] in starts | {""})
            assert given == next(undecided), (text, vocab)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_changes_equal_a_fresh_build_and_leave_old_versions_alone(strategy):
    rng = random.Random(6)
    for _ in range(60):
        vocab, options, parts = random_case(rng, strategy)
        tok, versions = huozi.longest_match(vocab, **options), []
        for id in range(2000, 2012):
            word = random_text(rng, [part for part in parts if part] + ["新"], 2)
            if rng.random() < 0.4:
                tok = tok.without_tokens([word])
                vocab = {key: value for key, value in vocab.items() if key != word}
            else:
                counts = {word: rng.randint(1, 99)} if strategy == "likeliest" else None
                tok, vocab = tok.with_tokens({word: id}, frequencies=counts), vocab | {word: id}
                if counts:
                    options = options | {"frequencies": options["frequencies"] | counts}
            parts.append(word)
            versions.append((tok, vocab, options))
        for tok, vocab, options in versions:
            text = random_text(rng, parts, 60)
            ids = reference.tokenize(text, vocab, **options)
            assert tok.encode(text) == streamed(tok, text, rng) == ids, (text, vocab)
            assert (tok.vocab, tok.vocab_size) == (vocab, len(vocab))
            words = {id: word for word, id in vocab.items()}
            for id in [*range(2000, 2012), *range(-3, 20)]:
                assert tok.id_to_token(id) == words.get(id)


def test_new_words_take_ids_that_no_word_has_had():
    tok = huozi.longest_match({"a": 0, "b": 4, "UNK": 6}).without_tokens(["b", "absent"])
    assert tok.with_tokens(["c", "a", "d"]).vocab == {"a": 0, "c": 5, "d": 7, "UNK": 6}
    for change, cause in [
        (lambda: tok.with_tokens({"c": 6}), "also the id of the word 'c'"),
        (lambda: tok.with_tokens([""]), "empty word"),
        (lambda: tok.with_tokens(["UNK"]), "cannot be a word"),
        (lambda: tok.without_tokens(["UNK"]), "cannot be removed"),
        (lambda: tok.with_tokens("word"), "not the one string"),
        (lambda: tok.with_tokens({"c": 2**31 - 1}).with_tokens(["d"]), "'d' is not a 32-bit"),
    ]:
        with pytest.raises(huozi.HuoziError, match=cause):
            change()


def test_many_single_changes_while_a_stream_and_threads_use_the_old_dictionary():
    rng = random.Random(7)
    words = list(dict.fromkeys(random_text(rng, "甲乙丙丁戊己庚辛壬癸", 6) for _ in range(16_000)))
    tok = old = huozi.longest_match(words[:100], strategy="fewest")
    text = "".join(rng.choices(words, k=2000))
    expected, stream = old.encode(text), old.encode_stream()
    head = stream.feed(text[:999])
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(old.encode, [text] * 50)
        for word in words[100:]:
            tok = tok.with_tokens([word])
        assert all(ids == expected for ids in results)
    assert head + stream.feed(text[999:]) + stream.finish() == expected
    fresh = huozi.longest_match(words, strategy="fewest")
    assert len(words) > 7100
    assert (tok.vocab, tok.encode(text)) == (fresh.vocab, fresh.encode(text))


def test_jieba():
    path, docs = real.path("jieba-words.txt"), real.corpus("zh", 0.3)
    vocab = {word: id for id, word in enumerate(path.read_text("utf-8").split())} | {"UNK": -1}
    tok, text = huozi.longest_match(path), "\n".join(docs)
    assert tok.vocab == vocab
    assert tok.encode(text) == reference.tokenize(text, vocab)
