"""The one tokenizer class."""

from __future__ import annotations

from huozi import _core


class Tokenizer(_core.Tokenizer):
    """Wraps what a native loader or trainer returns: `Tokenizer(native)`."""
