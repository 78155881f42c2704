"""Cutting text into the words of a dictionary, and bytes into the longest tokens."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import AnyStr

from huozi.errors import InvalidValueError


def tokenize(
    text: str,
    vocab: Mapping[str, int],
    *,
    unk: str = "UNK",
    fold_unk: bool = True,
    strategy: str = "longest",
    frequencies: Mapping[str, float] | None = None,
) -> list[int]:
    """The ids that `huozi.longest_match` gives for `text`, with the same arguments.

    Args:
        text: The text to cut.
        vocab: Each word and its id, and the UNK id.
        unk: The key of the UNK id.
        fold_unk: Adjacent unknown characters give one UNK.
        strategy: "longest", "fewest" or "likeliest".
        frequencies: For "likeliest", the count of each word.
    """
    words = _words(vocab, unk)
    text = "".join("\ufffd" if "\ud800" <= c <= "\udfff" else c for c in text)
    if strategy == "longest":
        pieces = _longest(text, words)
    elif strategy == "fewest":
        pieces = _best(text, dict.fromkeys(words, -1))
    elif strategy == "likeliest" and frequencies is not None:
        total = sum(frequencies[word] for word in words)
        pieces = _best(text, {word: _log(frequencies[word]) - _log(total) for word in words})
    else:
        raise InvalidValueError('strategy is "longest", "fewest", or "likeliest" with frequencies')
    ids: list[int] = []
    for piece in pieces:
        if piece in words:
            ids.append(words[piece])
        elif not (fold_unk and ids[-1:] == [vocab[unk]]):
            ids.append(vocab[unk])
    return ids


def longest_bytes(data: bytes, vocab: Mapping[bytes, int]) -> list[int]:
    """RWKV's algorithm: at each place, the longest token that the bytes start with.

    Args:
        data: A whole text, as UTF-8 or any other bytes.
        vocab: The bytes of each token, and its id. Every single byte must be a token.
    """
    return [vocab[piece] for piece in _longest(data, vocab)]


def _words(vocab: Mapping[str, int], unk: str) -> dict[str, int]:
    if unk not in vocab:
        raise InvalidValueError(f"the vocabulary has no {unk!r} key for the UNK id")
    words = {word: id for word, id in vocab.items() if word != unk}
    for word, id in words.items():
        if not word:
            raise InvalidValueError("the vocabulary has an empty word")
        if id == vocab[unk]:
            raise InvalidValueError(f"the UNK id {id} is also the id of the word {word!r}")
    return words


def _longest(text: AnyStr, words: Mapping[AnyStr, int]) -> list[AnyStr]:
    """At each place the longest word, or else one character or byte."""
    longest = max(map(len, words), default=1)
    pieces = []
    start = 0
    while start < len(text):
        piece = text[start : start + longest]
        while len(piece) > 1 and piece not in words:
            piece = piece[:-1]
        pieces.append(piece)
        start += len(piece)
    return pieces


def _best(text: str, scores: Mapping[str, int]) -> list[str]:
    """The fewest unknown characters, then the highest score, then the longest last piece."""
    longest = max(map(len, scores), default=1)
    # For each end, the best (known characters, score, length of the last piece).
    best = [(0, 0, 0)]
    for end in range(1, len(text) + 1):
        known, score, _ = best[-1]
        ways = [(known, score, 1)]
        for start in range(max(0, end - longest), end):
            if (word := text[start:end]) in scores:
                known, score, _ = best[start]
                ways.append((known + len(word), score + scores[word], len(word)))
        best.append(max(ways))
    pieces = []
    end = len(text)
    while end:
        start = end - best[end][2]
        pieces.append(text[start:end])
        end = start
    return pieces[::-1]


def _log(x: float) -> int:
    """In units of 2**-32, so that sums are exact."""
    return int(math.log(x) * 2**32)
