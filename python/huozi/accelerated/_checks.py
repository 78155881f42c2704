"""Checks of what `accelerate` assumes about transformers and tokenizers.

They run on each call, since a method can be replaced at any time: on an object, on a subclass, or
on the class itself.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from types import BuiltinMethodType
from typing import Any

import tokenizers

from huozi.errors import UnsupportedError

#: The backend's methods that transformers may encode and decode with.
ENCODING = ("encode", "encode_batch", "encode_batch_fast")
DECODING = ("decode", "decode_batch")
_READING = ("get_added_tokens_decoder", "get_vocab_size", "id_to_token", "to_str")
_HOMES = ("transformers.tokenization_utils_base", "transformers.tokenization_utils_tokenizers")


def are_built_in(backend: Any, names: tuple[str, ...]) -> bool:
    """Whether these methods of `backend` are those that tokenizers compiled."""
    for name in names:
        method = getattr(backend, name, None)
        is_own = type(method) is BuiltinMethodType and method.__self__ is backend
        if not (is_own and method.__name__ == name):  # type: ignore[union-attr]
            return False
    return True


def are_stock(tokenizer: Any, *methods: Any) -> bool:
    """Whether each of `methods` is one that transformers gives every tokenizer, bound to this."""
    try:
        for method in methods:
            # A wrapper can copy a function's name and module, but not its globals.
            if (
                method.__self__ is not tokenizer
                or method.__func__.__globals__["__name__"] not in _HOMES
            ):
                return False
    except (AttributeError, KeyError):
        return False
    return True


def require_readable(backend: Any) -> None:
    """Raise `UnsupportedError` unless `backend` is sure to report its true state."""
    if type(backend) is not tokenizers.Tokenizer or not are_built_in(backend, _READING):
        raise UnsupportedError("its backend is not a plain tokenizers.Tokenizer")


def address(model: Any) -> int:
    """Where the model behind this wrapper is. Only for a type that `has_address`.

    Each read of `backend.model` makes a new wrapper, whose first field points to the shared model.
    Short of serializing the vocabulary, nothing else shows that the model was replaced. The
    pointer is compared, and never followed.
    """
    return ctypes.c_size_t.from_address(id(model) + object.__basicsize__).value


@functools.cache
def has_address(kind: type) -> bool:
    """Whether `address` stays inside such a wrapper, and tells its models apart."""
    needed = object.__basicsize__ + ctypes.sizeof(ctypes.c_size_t)
    if sys.implementation.name != "cpython" or kind.__basicsize__ < needed:
        return False
    try:
        first = kind()
        second = kind()
        backend = tokenizers.Tokenizer(first)
    except TypeError:
        return False
    before = backend.model
    backend.model = second
    after = backend.model
    if not type(before) is type(after) is kind:
        return False
    return address(before) == address(first) != address(second) == address(after)
