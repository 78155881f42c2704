"""Checks the words of a dictionary, and adds and removes them."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from huozi import _core
from huozi._arguments import has_surrogate
from huozi.errors import InvalidTypeError, InvalidValueError

_IDS = range(-(2**31), 2**31)


def with_tokens(
    tokenizer: _core.Tokenizer,
    tokens: Mapping[str, int] | Iterable[str],
    frequencies: Mapping[str, float] | None = None,
) -> _core.Tokenizer:
    """A dictionary with more words.

    Where no ids are given, an old word keeps its id, and a new one takes the next unused id.
    """
    strategy, unk, unk_id, next_id = _core.dictionary_rules(tokenizer)
    if not isinstance(tokens, Mapping):
        tokens = dict.fromkeys(distinct(tokens), 0)
        with naming_the_fault(tokens):
            for word in tokens:
                id = tokenizer.token_to_id(word)
                if id is None:
                    id = next_id + (next_id == unk_id)
                    next_id = id + 1
                tokens[word] = id
    if unk in tokens:
        raise InvalidValueError(f"{unk!r} is the key of the UNK id, and cannot be a word")
    with naming_the_fault(tokens):
        return _core.change_dictionary(tokenizer, table(tokens, unk, unk_id, strategy, frequencies))


def without_tokens(tokenizer: _core.Tokenizer, tokens: Iterable[str]) -> _core.Tokenizer:
    """A dictionary that lacks these words, whether or not this one has them."""
    _, unk, unk_id, _ = _core.dictionary_rules(tokenizer)
    words = distinct(tokens)
    if unk in words:
        raise InvalidValueError(f"{unk!r} is the key of the UNK id, and cannot be removed")
    with naming_the_fault(dict.fromkeys(words, 0)):
        return _core.change_dictionary(tokenizer, (words, [unk_id] * len(words), []))


def distinct(words: Iterable[str]) -> list[str]:
    if isinstance(words, str | bytes):
        raise InvalidTypeError(f"expected a collection of words, not the one string {words!r}")
    try:
        # A set's order differs from run to run, and ids must not.
        return sorted(words) if isinstance(words, set | frozenset) else list(dict.fromkeys(words))
    except TypeError as error:
        raise InvalidTypeError(f"expected a collection of words: {error}") from None


def table(
    vocab: Mapping[str, int],
    unk: str,
    unk_id: int,
    strategy: str,
    frequencies: Mapping[str, float] | None,
) -> tuple[list[str], list[int], list[float]]:
    """The words of `vocab` but `unk`, their ids and their frequencies."""
    words = list(vocab)
    ids = list(vocab.values())
    if unk in vocab:
        place = words.index(unk)
        del words[place], ids[place]
    if "" in vocab:
        raise InvalidValueError("the vocabulary has an empty word")
    if unk_id in ids:
        word = next(word for word, id in vocab.items() if id == unk_id and word != unk)
        raise InvalidValueError(f"the UNK id {unk_id} is also the id of the word {word!r}")
    return words, ids, _weights(words, strategy, frequencies)


def _weights(
    words: list[str], strategy: str, frequencies: Mapping[str, float] | None
) -> list[float]:
    if strategy != "likeliest":
        if frequencies is not None:
            raise InvalidValueError('frequencies are used only by strategy="likeliest"')
        return []
    if not isinstance(frequencies, Mapping):
        raise InvalidValueError('strategy="likeliest" needs frequencies={word: count, ...}')
    weights = [frequencies.get(word, math.nan) for word in words]
    for word, weight in zip(words, weights, strict=True):
        # The bound keeps any sum finite.
        if not (hasattr(weight, "__float__") and 0 < weight < 1e200):
            given = frequencies.get(word)
            raise InvalidValueError(f"the word {word!r} needs a frequency above 0, not {given!r}")
    return weights


@contextmanager
def naming_the_fault(vocab: Mapping[str, int]) -> Iterator[None]:
    """Turns a failed conversion in native code into an error that names the entry at fault.

    The entries are searched only after a failure, since there may be millions.
    """
    try:
        yield
    except (TypeError, OverflowError, UnicodeEncodeError):
        for word, id in vocab.items():
            if not isinstance(word, str):
                raise InvalidTypeError(f"the word {word!r} is not a str") from None
            if has_surrogate(word):
                raise InvalidValueError(f"the word {word!r} has a lone surrogate") from None
            if not hasattr(id, "__index__"):
                raise InvalidTypeError(f"the id of {word!r} is not an integer: {id!r}") from None
            if operator.index(id) not in _IDS:
                problem = f"the id of {word!r} is not a 32-bit signed integer: {id}"
                raise InvalidValueError(problem) from None
        raise
