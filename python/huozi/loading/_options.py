"""Checks the options of `huozi.load`."""

from __future__ import annotations

from collections.abc import Mapping

from huozi._arguments import boolean, has_surrogate, integer, string
from huozi.errors import InvalidTypeError, InvalidValueError


def checked(
    split: object, special_tokens: object, lowercase: object, mmap: object
) -> tuple[str | None, list[tuple[str, int]] | None, bool | None, bool]:
    """The same options, as native code takes them."""
    return (
        None if split is None else _text("split", split),
        None if special_tokens is None else _special_tokens(special_tokens),
        None if lowercase is None else boolean("lowercase", lowercase),
        boolean("mmap", mmap),
    )


def _special_tokens(given: object) -> list[tuple[str, int]]:
    if not isinstance(given, Mapping):
        raise InvalidTypeError(f"special_tokens must map tokens to ids, not {given!r:.60}")
    pairs = []
    for token, value in given.items():
        id = integer(f"special_tokens[{token!r}]", value)
        if not 0 <= id < 2**32:
            raise InvalidValueError(f"the id of the special token {token!r} is out of range: {id}")
        pairs.append((_text("a key of special_tokens", token), id))
    return pairs


def _text(name: str, value: object) -> str:
    text = string(name, value)
    if has_surrogate(text):
        raise InvalidValueError(f"{name} holds a lone surrogate")
    return text
