"""WordLevel, as tokenizers does it."""

from __future__ import annotations

from collections.abc import Mapping


def wordlevel(word: str, vocab: Mapping[str, int], *, unk: str = "[UNK]") -> list[int]:
    """The word's own id, or else UNK's.

    Args:
        word: The word to look up.
        vocab: Each token, and its id.
        unk: The token for unknown text.
    """
    return [vocab[word if word in vocab else unk]]
