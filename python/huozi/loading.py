"""`huozi.load`."""

from __future__ import annotations

import os

from huozi import _core
from huozi.tokenizer import Tokenizer


def load(
    source: str | os.PathLike[str],
    *,
    split: str | None = None,
    special_tokens: dict[str, int] | None = None,
) -> Tokenizer:
    """Load a tokenizer's file."""
    specials = None if special_tokens is None else list(special_tokens.items())
    return Tokenizer(_core.load_file(source, split, specials))
