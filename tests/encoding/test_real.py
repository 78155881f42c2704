"""Real vocabularies against the libraries that define them.

HUOZI_TEST_FULL=1 takes the whole of each corpus, and every code point in every context.
"""

import functools
import random

import pytest

from support import families, oracles, real

CONTEXTS = ["a{0}b", " {0}{0} ", "A{0}a1{0}2", "!{0}'s", "\n{0}\n", "活{0}字", "e{0}\u0316"]
JSON = [name for name in real.VOCABS if real.file_name(name).endswith(".json")]
CHARACTER_MAPPED = ["t5", "xlmr"]


def check(name, texts, decode=True):
    tok, oracle = real.tokenizer(name), oracles.real(name)
    for first in range(0, len(texts), 500):
        some = texts[first : first + 500]
        expected = oracle.encode_batch(some)
        batch = tok.encode_batch(some, add_special_tokens=False, special=oracle.special)
        for text, found, ids in zip(some, batch.tolist(), expected, strict=True):
            assert found == ids, ascii(text[:200])
        if decode:
            for found, text in zip(
                tok.decode_batch(batch), oracle.decode_batch(expected), strict=True
            ):
                assert found == text


@functools.cache
def sample(corpus):
    return [text[:1500] for text in real.corpus(corpus, 1)[:30]]


@pytest.mark.parametrize("corpus", real.CORPORA)
@pytest.mark.parametrize("name", real.VOCABS)
def test_corpora(name, corpus):
    check(name, real.corpus(corpus) if real.FULL else sample(corpus))


@pytest.mark.parametrize("name", real.VOCABS)
def test_awkward_text(name):
    texts = [families.text(seed % 40 * 5, seed) for seed in range(200)]
    check(name, texts)


def in_contexts(codes, contexts):
    """Texts that each put 64 code points in every context."""
    characters = [chr(code) for code in codes if not 0xD800 <= code < 0xE000]
    form = "".join(contexts).format
    return ["".join(map(form, characters[at : at + 64])) for at in range(0, len(characters), 64)]


@pytest.mark.parametrize("name", real.VOCABS)
def test_code_points(name):
    rng = random.Random(name)
    codes = [*range(0x180), *range(0x2000, 0x2070), *range(0x3000, 0x3010), 0xFEFF, 0x10FFFF]
    codes += rng.sample(range(0x3400), 300) + rng.sample(range(0x20000), 300)
    codes += rng.sample(range(0x110000), 100)
    check(name, in_contexts(range(0x110000) if real.FULL else codes, CONTEXTS), decode=False)


def same_span(token, span, expected):
    """A marker that was put in covers no text; in the reference it shares the next character."""
    return span == expected or (token == "▁" and span == (expected[0], expected[0]))


def covers(token, span, expected):
    """A character that NFC composed covers all of its source, and not only the first."""
    return span[0] <= expected[0] <= expected[1] <= span[1]


def same_or_covers(token, span, expected):
    return same_span(token, span, expected) or covers(token, span, expected)


def check_offsets(name, texts, agree=same_span):
    tok, reference = real.tokenizer(name), oracles.real(name).inner
    for text in texts:
        found, expected = tok.tokenize(text, special="parse"), reference.encode(text)
        assert (found.ids, found.tokens) == (expected.ids, expected.tokens), ascii(text)
        assert found.word_ids == expected.word_ids, ascii(text)
        spans = [tuple(span) for span in found.offsets.tolist()]
        rows = zip(found.tokens, spans, expected.offsets, strict=True)
        assert [row for row in rows if not agree(*row)] == [], ascii(text[:200])


@pytest.mark.parametrize("name", JSON)
def test_offsets_of_awkward_text(name):
    agree = {"modernbert": covers, "t5": same_or_covers, "xlmr": same_or_covers}
    texts = [families.text(seed % 21 * 5, seed) for seed in range(200)]
    if name in CHARACTER_MAPPED:
        # The reference's spans drift after a deleted character, which the next test covers.
        normalize = oracles.real(name).inner.normalizer.normalize_str
        texts = ["".join(c for c in text if normalize(f"a{c}b") != "ab") for text in texts]
    check_offsets(name, texts, agree.get(name, same_span))


@pytest.mark.parametrize("name", CHARACTER_MAPPED)
def test_offsets_after_a_character_that_the_map_deletes(name):
    reference = oracles.real(name).inner
    plain = "Low tide at six, high at noon"
    expected = reference.encode(plain, add_special_tokens=False)
    for at in range(len(plain) + 1):
        text = plain[:at] + "\x01\x02" + plain[at:]
        found = real.tokenizer(name).tokenize(text, add_special_tokens=False)
        assert found.ids == expected.ids
        sources = [text[start:end].replace("\x01\x02", "") for start, end in found.offsets]
        assert [s.strip() for s in sources] == [token.lstrip("▁") for token in expected.tokens]


@pytest.mark.parametrize("name", JSON)
def test_offsets_in_corpora(name):
    texts = [text for corpus in real.CORPORA for text in sample(corpus)[:8]]
    # Joined, they are longer than one of the engine's windows.
    check_offsets(name, ["\n".join(texts)])
