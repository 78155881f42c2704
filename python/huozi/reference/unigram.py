"""Unigram, as tokenizers does it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby

UNK_PENALTY = 10.0


def unigram(
    word: str, vocab: Sequence[tuple[str, float]], *, unk_id: int = 0, byte_fallback: bool = False
) -> list[int]:
    """The ids of the tokens whose scores have the highest sum.

    Args:
        word: The word to cut.
        vocab: Each token and its score, in order of id.
        unk_id: The id for unknown characters.
        byte_fallback: Spell those with tokens such as `<0x41>` instead.
    """
    id_of = {token: id for id, (token, _) in enumerate(vocab)}
    unk_score = min(score for _, score in vocab) - UNK_PENALTY
    pieces = viterbi(word, dict(vocab), unk_score)
    ids = []
    for unknown, run in groupby(pieces, lambda piece: id_of.get(piece, unk_id) == unk_id):
        for piece in ["".join(run)] if unknown else run:
            byte_tokens = [f"<0x{byte:02X}>" for byte in piece.encode()]
            if piece in id_of:
                ids.append(id_of[piece])
            elif byte_fallback and all(token in id_of for token in byte_tokens):
                ids += [id_of[token] for token in byte_tokens]
            else:
                ids.append(unk_id)
    return ids


def viterbi(word: str, scores: Mapping[str, float], unk_score: float) -> list[str]:
    """The best cut into tokens and unknown characters. A tie goes to the longer last piece."""
    longest = max([1, *map(len, scores)])
    # For each end, the best (score, length of the last piece).
    best = [(0.0, 0)]
    for end in range(1, len(word) + 1):
        ways = []
        for start in range(max(0, end - longest), end):
            piece = word[start:end]
            if piece in scores or len(piece) == 1:
                ways.append((best[start][0] + scores.get(piece, unk_score), len(piece)))
        best.append(max(ways))
    pieces = []
    end = len(word)
    while end:
        start = end - best[end][1]
        pieces.append(word[start:end])
        end = start
    return pieces[::-1]
