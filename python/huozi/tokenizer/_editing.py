"""`with_tokens` and `without_tokens` for every model but a dictionary."""

from __future__ import annotations

from collections.abc import Iterable

from huozi import _core
from huozi._arguments import has_surrogate
from huozi.errors import InvalidTypeError, InvalidValueError


def with_tokens(
    tokenizer: _core.Tokenizer,
    tokens: Iterable[str],
    *,
    special: bool = False,
    lstrip: bool = False,
    rstrip: bool = False,
    single_word: bool = False,
    normalized: bool | None = None,
) -> _core.Tokenizer:
    """A tokenizer that matches `tokens` before its model runs. New ones take the next ids."""
    options = [bool(option) for option in (special, lstrip, rstrip, single_word)]
    normalized = None if normalized is None else bool(normalized)
    return _core.with_tokens(tokenizer, _strings(tokens), options, normalized)


def without_tokens(tokenizer: _core.Tokenizer, tokens: Iterable[str]) -> _core.Tokenizer:
    """A tokenizer that lacks `tokens`. Every other token keeps its id."""
    return _core.without_tokens(tokenizer, _strings(tokens))


def _strings(tokens: Iterable[str]) -> list[str]:
    # A mapping's values would be ids that nothing here honours.
    if isinstance(tokens, (str, dict)) or not isinstance(tokens, Iterable):
        raise InvalidTypeError(f"tokens must be a list of str, not {type(tokens).__name__}")
    listed = list(tokens)
    for token in listed:
        if not isinstance(token, str):
            raise InvalidTypeError(f"a token must be a str, not {token!r}")
        if has_surrogate(token):
            raise InvalidValueError(f"the token {token!r} holds a lone surrogate")
    # A set has no order, and ids must not change from run to run.
    return sorted(listed) if isinstance(tokens, (set, frozenset)) else listed
