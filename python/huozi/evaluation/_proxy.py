"""Bits per byte: the length of a code from which the held-out text can be restored exactly.

The code for a passage holds its tokens, under a trigram model; whether they decode to the passage;
and, if not, an edit for each token that turns it into its stretch of the passage. Each part is a
probability distribution, so what a tokenizer leaves out is paid for in edits.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from huozi import _core
from huozi.evaluation._sample import spans, utf8

_Ints: TypeAlias = NDArray[np.int64]
_Floats: TypeAlias = NDArray[np.float64]

_HELD_OUT_EVERY = 10
_DISCOUNT = 0.75
# An edit keeps its token in one of these forms, or not at all.
_FORMS: tuple[Callable[[str], str], ...] = (str, str.capitalize, str.upper)


def bits_per_byte(
    tokenizer: _core.Tokenizer, passages: list[str], batch: _core.Batch, vocabulary_ids: int
) -> float | None:
    """`batch` holds the ids of `passages`. None if there are too few to hold one out."""
    held_out = np.arange(1, len(passages) + 1) % _HELD_OUT_EVERY == 0
    if not held_out.any():
        return None
    # Ids may be negative or sparse, so tokens are renumbered from 1. Symbol 0 ends a passage.
    ids, _ = np.unique(batch.ids, return_counts=True)  # NumPy is faster with counts.
    symbols = np.insert(np.searchsorted(ids, batch.ids) + 1, batch.offsets[1:], 0)
    tested = np.repeat(held_out, batch.lengths + 1)
    bits = _token_bits(symbols, ~tested, tested, vocabulary_ids + 1)

    exact = np.array(list(map(operator.eq, tokenizer.decode_batch(batch), passages)))
    chance = (exact[~held_out].sum() + 1) / ((~held_out).sum() + 2)
    bits -= np.log2(np.where(exact[held_out], chance, 1 - chance)).sum()
    if not exact[held_out].all():
        stretches = _stretches(tokenizer, passages, batch)
        texts = ["", *(_bare(tokenizer, id) for id in ids.tolist())]
        edited = np.repeat(held_out & ~exact, batch.lengths + 1)
        bits += _edit_bits(symbols, stretches, texts, ~tested, edited)
    return float(bits / len(utf8("".join(itertools.compress(passages, held_out)))))


def _token_bits(
    symbols: _Ints, learned: NDArray[np.bool_], tested: NDArray[np.bool_], alphabet: int
) -> float:
    radix = int(symbols.max()) + 1
    # The last symbol is 0, and a context stops at a 0: each passage starts afresh.
    previous = np.roll(symbols, 1)
    trigrams = (np.roll(previous, 1) * (previous > 0) * radix + previous) * radix + symbols
    uniform = np.full(np.count_nonzero(tested), -math.log2(alphabet))
    return -float(_kneser_ney(trigrams[learned], trigrams[tested], radix, 3, uniform).sum())


def _edit_bits(
    symbols: _Ints,
    stretches: list[str],
    texts: list[str],
    learned: NDArray[np.bool_],
    tested: NDArray[np.bool_],
) -> float:
    """An edit is predicted from its token. One never seen is spelled out, a byte at a time."""
    pairs = list(zip(symbols.tolist(), stretches, strict=True))
    numbers: dict[tuple[int, str, str], int] = {}
    number_of = {
        pair: numbers.setdefault(_edit(texts[pair[0]], pair[1]), len(numbers))
        for pair in dict.fromkeys(pairs)
    }
    edits = np.fromiter(map(number_of.__getitem__, pairs), np.int64, len(pairs))
    # Each of the two strings ends with a 257th symbol.
    lengths = np.array([len(utf8(before + after)) + 2 for _, before, after in numbers])
    spelled = -math.log2(len(_FORMS) + 1) - math.log2(257) * lengths[edits[tested]]
    bigrams = symbols * len(numbers) + edits
    return -float(_kneser_ney(bigrams[learned], bigrams[tested], len(numbers), 2, spelled).sum())


def _kneser_ney(seen: _Ints, asked: _Ints, radix: int, order: int, base: _Floats) -> _Floats:
    """The log2 probability of the last symbol of each `asked` n-gram, interpolated down to `base`.

    An n-gram is a number whose digits in `radix` are its symbols. Probabilities stay logarithms
    because that of a long edit would underflow.
    """
    grams, counts = np.unique(seen, return_counts=True)
    if order > 1:
        shorter = radix ** (order - 1)
        base = _kneser_ney(grams % shorter, asked % shorter, radix, order - 1, base)
    context = asked - asked % radix
    first, last, gram, after = np.searchsorted(grams, [context, context + radix, asked, asked + 1])
    running = np.concatenate([[0], np.cumsum(counts)])
    total = running[last] - running[first]
    count = running[after] - running[gram]
    with np.errstate(divide="ignore", invalid="ignore"):
        own = np.log2(np.maximum(count - _DISCOUNT, 0) / total)
        mixed = np.logaddexp2(own, np.log2(_DISCOUNT * (last - first) / total) + base)
    return np.where(total > 0, mixed, base)


def _stretches(tokenizer: _core.Tokenizer, passages: list[str], batch: _core.Batch) -> list[str]:
    """For each symbol, the text from the previous one's end to its own. They join to the whole."""
    passage_ends = np.cumsum([len(passage) for passage in passages])
    ends = np.insert(spans(tokenizer, passages)[:, 1], batch.offsets[1:], passage_ends)
    bounds = [0, *np.maximum.accumulate(ends).tolist()]
    text = "".join(passages)
    return [text[start:end] for start, end in itertools.pairwise(bounds)]


def _bare(tokenizer: _core.Tokenizer, id: int) -> str:
    """A token's text without spaces. It is decoded after another, so that `##` goes too."""
    return tokenizer.decode([id, id])[len(tokenizer.decode([id])) :].strip()


def _edit(token: str, stretch: str) -> tuple[int, str, str]:
    """The form that `token` has in `stretch`, and the text before and after it."""
    for number, form in enumerate(_FORMS):
        if token and form(token) in stretch:
            before, _, after = stretch.partition(form(token))
            return number, before, after
    return len(_FORMS), stretch, ""
