"""Tokenizers made of a list of words."""

from __future__ import annotations

import itertools
import math
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal

from huozi import _core
from huozi.arguments import choose, has_surrogate
from huozi.errors import InvalidTypeError, InvalidValueError
from huozi.tokenizer import Tokenizer

_STRATEGIES = ("longest", "fewest", "likeliest")
_IDS = range(-(2**31), 2**31)


def longest_match(
    vocab: Mapping[str, int] | Iterable[str] | str | os.PathLike[str],
    *,
    unk: str = "UNK",
    fold_unk: bool = True,
    strategy: Literal["longest", "fewest", "likeliest"] = "longest",
    frequencies: Mapping[str, float] | None = None,
    columns: Sequence[str] | None = None,
) -> Tokenizer:
    """A tokenizer that cuts text into the words of `vocab`.

    `vocab` maps each word to its id, and `unk` to the id for characters that start no word. It may
    also be a collection of words or the path of a word list; where those give no ids, words are
    numbered from 0 and UNK is -1. `columns` says what a file's columns hold ("word", "id",
    "frequency", or any other name to skip one), for when the file leaves that open.

    "longest" takes the longest word at the cursor, "fewest" the fewest tokens over the whole text,
    and "likeliest" the highest product of relative `frequencies`.
    """
    choose("strategy", strategy, _STRATEGIES)
    if not isinstance(unk, str):
        raise InvalidTypeError(f"unk must be the key of the UNK id, not {unk!r}")
    if isinstance(vocab, str | os.PathLike):
        from huozi.wordlist import read_word_list

        counted = strategy == "likeliest" and frequencies is None
        vocab, counts = read_word_list(vocab, unk, columns, counted)
        frequencies = counts if counted else frequencies
    elif columns is not None:
        raise InvalidValueError("columns= describes a file, and vocab is not a path")
    if not isinstance(vocab, Mapping):
        vocab = dict(zip(_distinct(vocab), itertools.count()))
        vocab.setdefault(unk, -1)
    if unk not in vocab:
        raise InvalidValueError(f"the vocabulary has no {unk!r} key for the UNK id")
    words, ids = list(vocab), list(vocab.values())
    place = words.index(unk)
    del words[place], ids[place]
    with _naming_the_fault(vocab):
        _check_words(vocab, ids, unk, vocab[unk])
        table = words, ids, _weights(words, strategy, frequencies)
        return Tokenizer(_core.build_dictionary(table, strategy, unk, vocab[unk], bool(fold_unk)))


def with_tokens(
    tokenizer: Tokenizer,
    tokens: Mapping[str, int] | Iterable[str],
    frequencies: Mapping[str, float] | None = None,
) -> Tokenizer:
    """A dictionary with more words. Without an id, an old word keeps its own and a new one takes
    the next above all so far."""
    strategy, unk, unk_id, next_id = _core.dictionary_rules(tokenizer)
    if not isinstance(tokens, Mapping):
        tokens = dict.fromkeys(_distinct(tokens), 0)
        with _naming_the_fault(tokens):
            for word in tokens:
                id = tokenizer.token_to_id(word)
                if id is None:
                    id = next_id + (next_id == unk_id)
                    next_id = id + 1
                tokens[word] = id
    if unk in tokens:
        raise InvalidValueError(f"{unk!r} is the key of the UNK id, and cannot be a word")
    words, ids = list(tokens), list(tokens.values())
    with _naming_the_fault(tokens):
        _check_words(tokens, ids, unk, unk_id)
        table = words, ids, _weights(words, strategy, frequencies)
        return Tokenizer(_core.change_dictionary(tokenizer, table))


def without_tokens(tokenizer: Tokenizer, tokens: Iterable[str]) -> Tokenizer:
    """A dictionary that lacks these words, whether or not this one has them."""
    _, unk, unk_id, _ = _core.dictionary_rules(tokenizer)
    words = _distinct(tokens)
    if unk in words:
        raise InvalidValueError(f"{unk!r} is the key of the UNK id, and cannot be removed")
    with _naming_the_fault(dict.fromkeys(words, 0)):
        return Tokenizer(_core.change_dictionary(tokenizer, (words, [unk_id] * len(words), [])))


def _distinct(words: Iterable[str]) -> list[str]:
    if isinstance(words, str | bytes):
        raise InvalidTypeError(f"expected a collection of words, not the one string {words!r}")
    try:
        # A set's order differs from run to run, and ids must not.
        return sorted(words) if isinstance(words, set | frozenset) else list(dict.fromkeys(words))
    except TypeError as error:
        raise InvalidTypeError(f"expected a collection of words: {error}") from None


def _check_words(vocab: Mapping[str, int], ids: list[int], unk: str, unk_id: int) -> None:
    if "" in vocab:
        raise InvalidValueError("the vocabulary has an empty word")
    if unk_id in ids:
        word = next(word for word, id in vocab.items() if id == unk_id and word != unk)
        raise InvalidValueError(f"the UNK id {unk_id} is also the id of the word {word!r}")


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
def _naming_the_fault(vocab: Mapping[str, int]) -> Iterator[None]:
    """Looks through the entries only once one has failed to convert: there may be millions."""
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
