"""Byte-pair encoding of one piece of text."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import AnyStr


def merge(
    symbols: list[AnyStr],
    rank: Callable[[AnyStr, AnyStr], float | None],
    join: Callable[[AnyStr, AnyStr], AnyStr] = operator.add,
) -> list[AnyStr]:
    """Join the neighbours of lowest rank, the leftmost first, until no neighbours have a rank."""
    while True:
        pairs = enumerate(zip(symbols, symbols[1:], strict=False))
        ranked = [(r, i) for i, pair in pairs if (r := rank(*pair)) is not None]
        if not ranked:
            return symbols
        at: int = min(ranked)[1]
        symbols = symbols[:at] + [join(symbols[at], symbols[at + 1])] + symbols[at + 2 :]


def byte_bpe(piece: bytes, ranks: Mapping[bytes, int]) -> list[int]:
    """tiktoken's BPE: a piece that is a token stays whole, and a token's id is its rank.

    Args:
        piece: The bytes of one word.
        ranks: The bytes of each token, and its rank.
    """
    if piece in ranks:
        return [ranks[piece]]
    symbols = merge([bytes([byte]) for byte in piece], lambda left, right: ranks.get(left + right))
    return [ranks[symbol] for symbol in symbols]


def bpe(
    piece: str,
    vocab: Mapping[str, int],
    merges: Sequence[tuple[str, str]],
    *,
    unk: str | None = None,
    fuse_unk: bool = False,
    byte_fallback: bool = False,
    prefix: str = "",
    suffix: str = "",
    ignore_merges: bool = False,
) -> list[int]:
    """tokenizers' BPE, by a list of merges.

    Args:
        piece: One word. A byte-level one is given as `vocab` spells it.
        vocab: Each token, and its id.
        merges: The pairs to join, in order of priority.
        unk: The token for an unknown character. Without one, that is dropped.
        fuse_unk: Adjacent unknown characters give one `unk`.
        byte_fallback: Spell an unknown character with tokens such as `<0x41>`.
        prefix: What marks a token that continues a word.
        suffix: What marks a token that ends a word.
        ignore_merges: A word that is itself a token stays whole.
    """
    if ignore_merges and piece in vocab:
        return [vocab[piece]]
    symbols: list[str] = []
    after_unknown = False
    for i, char in enumerate(piece):
        symbol = (prefix if i > 0 else "") + char + (suffix if i == len(piece) - 1 else "")
        if symbol in vocab:
            symbols.append(symbol)
        elif byte_fallback:
            symbols += [f"<0x{byte:02X}>" for byte in symbol.encode()]
        elif unk is not None and not (fuse_unk and after_unknown):
            symbols.append(unk)
        after_unknown = symbol not in vocab
    ranks = {pair: rank for rank, pair in enumerate(merges)}

    def join(left: str, right: str) -> str:
        return left + right[len(prefix) :]

    return [vocab[s] for s in merge(symbols, lambda *pair: ranks.get(pair), join)]
