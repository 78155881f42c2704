"""WordPiece, as tokenizers does it."""

from __future__ import annotations

from collections.abc import Mapping


def wordpiece(
    word: str,
    vocab: Mapping[str, int],
    *,
    unk: str = "[UNK]",
    prefix: str = "##",
    max_chars: int = 100,
) -> list[int]:
    """The longest token again and again. If any part has none, the whole word is UNK.

    Args:
        word: The word to cut.
        vocab: Each token, and its id.
        unk: The token for unknown text.
        prefix: What marks a token that continues a word.
        max_chars: A longer word is UNK.
    """
    if len(word) > max_chars:
        return [vocab[unk]]
    ids = []
    start = 0
    while start < len(word):
        for end in range(len(word), start, -1):
            token = (prefix if start else "") + word[start:end]
            if token in vocab:
                break
        else:
            return [vocab[unk]]
        ids.append(vocab[token])
        start = end
    return ids
