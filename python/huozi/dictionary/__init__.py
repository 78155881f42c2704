"""Tokenizers made of a list of words."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from huozi import _core
from huozi._arguments import choose
from huozi.dictionary import _entries
from huozi.errors import InvalidTypeError, InvalidValueError
from huozi.tokenizer import Tokenizer

_STRATEGIES = ("longest", "fewest", "likeliest")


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
        from huozi.dictionary._word_list import read_word_list

        counted = strategy == "likeliest" and frequencies is None
        vocab, counts = read_word_list(vocab, unk, columns, counted)
        frequencies = counts if counted else frequencies
    elif columns is not None:
        raise InvalidValueError("columns= describes a file, and vocab is not a path")
    if not isinstance(vocab, Mapping):
        vocab = dict(zip(_entries.distinct(vocab), itertools.count()))
        vocab.setdefault(unk, -1)
    if unk not in vocab:
        raise InvalidValueError(f"the vocabulary has no {unk!r} key for the UNK id")
    with _entries.naming_the_fault(vocab):
        table = _entries.table(vocab, unk, vocab[unk], strategy, frequencies)
        return Tokenizer(_core.build_dictionary(table, strategy, unk, vocab[unk], bool(fold_unk)))
