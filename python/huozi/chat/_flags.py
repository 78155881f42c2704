"""Flags the added tokens that a chat template or an assistant wrote, inside ordinary strings.

A token is flagged by swapping its first character for a surrogate, which stands for that character
and the token's length. No text holds a surrogate, so any spelling without one is known to be text,
however it came about. A flag keeps a string's length, so whatever searches a flagged string can
search its plain form, and use the positions that it finds.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from huozi.errors import LimitError

Mark = tuple[int, int, int]  # A token's start, end and id.

_SURROGATES = range(0xD800, 0xE000)
_FLAG = re.compile("([\ud800-\udfff])")

_SEARCHES = ("startswith", "endswith", "find", "rfind", "index", "rindex", "count")
_CUTS = ("split", "rsplit", "partition", "rpartition")
_TRIMS = ("strip", "lstrip", "rstrip", "removeprefix", "removesuffix")
STR_METHODS = (*_SEARCHES, *_CUTS, *_TRIMS, "replace")


def without_surrogates(text: str) -> str:
    """`text` as `encode` reads it: a pair of surrogates is its character, and one alone U+FFFD."""
    if text.isascii() or not _FLAG.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def spellings(tokens: Iterable[str]) -> re.Pattern[str]:
    """Finds the leftmost of the tokens, and there the longest, as a tokenizer does."""
    longest_first = sorted(tokens, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")


class Flags:
    """Sets and reads the flags of these tokens."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        shapes = {(token[0], len(token)) for token in ids}
        if len(shapes) > len(_SURROGATES):
            raise LimitError(
                f"a chat's control tokens may have {len(_SURROGATES)} combinations of first "
                f"character and length, and this tokenizer's have {len(shapes)}"
            )
        self._ids = ids
        self._shapes = dict(zip(map(chr, _SURROGATES), shapes, strict=False))
        self._flags = {shape: flag for flag, shape in self._shapes.items()}

    def flagged(self, token: str) -> str:
        return self._flags[token[0], len(token)] + token[1:]

    def set(self, text: str, tokens: re.Pattern[str]) -> str:
        """`text` with a flag on each of `tokens`."""
        return tokens.sub(lambda match: self.flagged(match[0]), text)

    def plain(self, value: Any) -> Any:
        """A string, or a list or tuple of them, without flags. Anything else is left as it is."""
        if isinstance(value, str):
            if value.isascii() or not _FLAG.search(value):
                return value
            return _FLAG.sub(lambda match: self._shapes[match[0]][0], value)
        if type(value) in (list, tuple):
            return type(value)(map(self.plain, value))
        return value

    def read(self, flagged: str) -> tuple[str, list[Mark]]:
        """The plain text, and each flagged token that is still whole."""
        text: str = self.plain(flagged)
        marks = []
        end = 0
        for match in _FLAG.finditer(flagged):
            start = match.start()
            token = text[start : start + self._shapes[match[0]][1]]
            if start >= end and token in self._ids:
                end = start + len(token)
                marks.append((start, end, self._ids[token]))
        return text, marks

    def call(self, text: str, method: str, *args: Any, **kwargs: Any) -> Any:
        """One of `STR_METHODS`. It acts as on the plain text, and its result keeps its flags."""
        plain = self.plain(text)
        if method == "replace" and args and args[0]:
            old, new, *count = args
            pieces = self.call(text, "split", old, *count, *kwargs.values())
            return new.join(pieces)
        args = self.plain(args)
        kwargs = {name: self.plain(value) for name, value in kwargs.items()}
        result = getattr(plain, method)(*args, **kwargs)
        if plain is text or method not in (*_CUTS, *_TRIMS):
            return result
        if method in ("rstrip", "removesuffix"):
            return text[: len(result)]
        if method in _TRIMS:
            rest = plain.lstrip(*args) if method == "strip" else result
            return text[len(text) - len(rest) :][: len(result)]
        separator = args[0] if args else kwargs.get("sep")
        gap = len(separator) if separator and "split" in method else 0
        pieces = []
        start = 0
        for piece in result:
            start = plain.index(piece, start)  # Skips the whitespace that a bare `split` drops.
            pieces.append(text[start : start + len(piece)])
            start += len(piece) + gap
        return type(result)(pieces)

    def escape_non_ascii(self, json_text: str) -> str:
        """What `ensure_ascii` does to JSON. A token that this leaves whole keeps its flag."""

        def escaped(match: re.Match[str]) -> str:
            character: str = self.plain(match[0])
            if character < "\x7f":
                return match[0]
            return "\\u" + character.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")

        return re.sub("[^\0-\x7e]", escaped, json_text)
