"""What `Tokenizer.chunk` returns, and a guess at a count for when there is no vocabulary."""

from __future__ import annotations

import re
from typing import NamedTuple

from huozi._arguments import string


class Chunk(NamedTuple):
    """A slice of a text that fits a budget.

    Attributes:
        text: The source's `[start:end]`.
        start: Where it starts in the source, in characters.
        end: Where it ends.
        n_tokens: What `count` gives for `text`.
    """

    text: str
    start: int
    end: int
    n_tokens: int


def estimate_tokens(text: str) -> int:
    """A rough count of tokens, for when there is no vocabulary.

    It allows 1.5 Chinese characters (U+4E00 to U+9FFF) or 4 others for a token, and rounds down.
    It can be wrong severalfold, so never enforce a limit with it.

    Args:
        text: The text to measure.

    Example:
        >>> huozi.estimate_tokens("a pot of tea")
        3
    """
    string("text", text)
    others = len(text if text.isascii() else re.sub("[\u4e00-\u9fff]+", "", text))
    chinese = len(text) - others
    # chinese / 1.5 + others / 4, in integers.
    return (8 * chinese + 3 * others) // 12
