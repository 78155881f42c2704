"""`truncate` in long repeating texts, which have no safe cut."""

import pytest

from support import families, tiny


def doubling(unit):
    """A BPE tokenizer with a token for 2, 4, 8 and so on of `unit`, up to 64 bytes."""
    tokens = [bytes([byte]) for byte in range(256)] + [unit] * (len(unit) > 1)
    tokens += [unit * 2**power for power in range(1, 7) if len(unit) * 2**power <= 64]
    ranks = {token: rank for rank, token in enumerate(tokens)}
    return families.load(tiny.rank_file(ranks), split=tiny.SPLIT)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("unit", [" ", "ab"])
@pytest.mark.parametrize("edge", ["", "Low tide, a"])
def test_the_longest_slice_of_a_run_is_found(side, unit, edge):
    tok = doubling(unit.encode())
    text = edge + unit * (3400 // len(unit)) + edge

    def kept(length):
        return text[:length] if side == "right" else text[-length:]

    lengths = range(2800, len(text) + 1)
    counts = dict(zip(lengths, tok.count_batch(list(map(kept, lengths))), strict=True))
    for budget in [counts[3000], counts[3111], counts[len(text)] - 1]:
        longest = max(length for length in lengths if counts[length] <= budget)
        assert tok.truncate(text, int(budget), side=side) == kept(longest)
