"""Where two tokenizers' ids for a text first differ, and which step is the cause."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from huozi import _core
from huozi.cli._references import Reference
from huozi.tokenizer import Tokenizer

_CONTEXT_TOKENS = 4
TEMPLATE = "template"


def difference(
    tok: Tokenizer, reference: Reference, text: str, theirs: list[int]
) -> dict[str, Any]:
    """Where the ids first differ, and what each side has from there. Empty if they agree."""
    ours = tok.encode(text, special=reference.special)
    if ours == theirs:
        return {}
    pairs = enumerate(zip(ours, theirs, strict=False))
    at = next((at for at, (a, b) in pairs if a != b), min(len(ours), len(theirs)))
    offsets = tok.tokenize(text, special=reference.special).offsets
    start = int(offsets[at][0]) if at < len(offsets) else len(text)
    return {
        "token": at,
        "line": text.count("\n", 0, start) + 1,
        "column": start - text.rfind("\n", 0, start),
        "text": text[start : start + 40],
        "huozi": ours[at : at + _CONTEXT_TOKENS],
        "reference": theirs[at : at + _CONTEXT_TOKENS],
        "step": _step(tok, reference, text),
    }


def bare_ids(tok: Tokenizer, reference: Reference, text: str) -> list[int]:
    """huozi's counterpart of `reference.bare(text)`."""
    return tok.encode(text, special=reference.special, add_special_tokens=False)


def _step(tok: Tokenizer, reference: Reference, text: str) -> str:
    """The step at which the two part ways, on a text whose ids differ."""
    ours = bare_ids(tok, reference, text)
    theirs = reference.bare(text)
    if ours == theirs:
        return TEMPLATE
    added = {token["id"] for token in json.loads(_core.describe(tok))["added_tokens"]}
    if reference.backend is not None:
        added.update(reference.backend.get_added_tokens_decoder())
    # The model yields UNK too.
    added.discard(tok.roles.get("unk"))
    if [id for id in ours if id in added] != [id for id in theirs if id in added]:
        return "added tokens"
    for stretch in _stretches(tok, reference, text, added):
        if bare_ids(tok, reference, stretch) != reference.bare(stretch):
            return _inner_step(tok, reference.backend, stretch)
    # Each stretch agrees alone, so they differ in what an added token does to the text beside it.
    return "added tokens"


def _stretches(tok: Tokenizer, reference: Reference, text: str, added: set[int]) -> Iterator[str]:
    """The text between added tokens."""
    encoding = tok.tokenize(text, special=reference.special, add_special_tokens=False)
    done = 0
    for id, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
        if id in added:
            yield text[done:start]
            done = end
    yield text[done:]


def _inner_step(tok: Tokenizer, backend: Any, text: str) -> str:
    """As `_step`, for a text without added tokens."""
    if backend is None:
        return "normalizer, pre-tokenizer or model"
    normalized, pieces = _core.pieces(tok, text)
    their_text = backend.normalizer.normalize_str(text) if backend.normalizer else text
    their_pieces = [their_text]
    if backend.pre_tokenizer:
        their_pieces = [piece for piece, _ in backend.pre_tokenizer.pre_tokenize_str(their_text)]
    if pieces == their_pieces:
        return "model"
    return "pre-tokenizer" if _unmarked(normalized) == _unmarked(their_text) else "normalizer"


def _unmarked(text: str) -> str:
    """Either step may be the one that writes spaces as `▁`, and puts one first."""
    return text.replace("▁", " ").lstrip(" ")
