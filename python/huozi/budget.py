"""What `Tokenizer.chunk` returns, and a guess at a count for when there is no vocabulary."""

from __future__ import annotations

import re
from typing import NamedTuple

from huozi.errors import InvalidTypeError


class Chunk(NamedTuple):
    """`text` is the source's `[start:end]`, and `n_tokens` is what `count` gives for it."""

    text: str
    start: int
    end: int
    n_tokens: int


def estimate_tokens(text: str) -> int:
    """Characters in U+4E00..U+9FFF / 1.5 + other characters / 4, rounded down.

    It can be wrong severalfold, so never hold a limit with it.
    """
    if not isinstance(text, str):
        raise InvalidTypeError(f"expected str, not {type(text).__name__}")
    others = len(text if text.isascii() else re.sub("[\u4e00-\u9fff]+", "", text))
    return (8 * (len(text) - others) + 3 * others) // 12
