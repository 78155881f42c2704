"""Tokenizers made of a list of words."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from huozi import _core
from huozi._arguments import choose, string
from huozi._habits import explains_keywords
from huozi.dictionary import _entries
from huozi.errors import InvalidValueError
from huozi.tokenizer import Tokenizer

_STRATEGIES = ("longest", "fewest", "likeliest")


@explains_keywords
def longest_match(
    vocab: Mapping[str, int] | Iterable[str] | str | os.PathLike[str],
    *,
    unk: str = "UNK",
    fold_unk: bool = True,
    strategy: Literal["longest", "fewest", "likeliest"] = "longest",
    frequencies: Mapping[str, float] | None = None,
    columns: Sequence[str] | None = None,
) -> Tokenizer:
    """A tokenizer that cuts text into the words of a dictionary.

    Args:
        vocab: A mapping from each word to its id, a collection of words, or the path of a word
            list. Where no ids are given, words are numbered from 0 and UNK is -1.
        unk: The key in `vocab` of the UNK id, which stands for characters that start no word.
        fold_unk: Adjacent unknown characters give one UNK, and not one each.
        strategy: "longest" takes the longest word at each position, "fewest" the fewest tokens over
            the whole text, and "likeliest" the highest product of relative frequencies.
        frequencies: For "likeliest", a positive count or probability for every word.
        columns: What a file's columns hold, if the file leaves that open: "word", "id",
            "frequency", or any other name to skip one.

    Example:
        >>> tok = huozi.longest_match({"tea": 1, "teapot": 2, "s": 3, "UNK": 0})
        >>> tok.encode("teapots!")
        [2, 3, 0]
    """
    choose("strategy", strategy, _STRATEGIES)
    string("unk, the key of the UNK id,", unk)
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
