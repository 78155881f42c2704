"""Where huozi's offsets are those of tokenizers, and how to make them so.

The two differ on purpose in a few places (see docs/migrating.md). One is mended here. The others
need a character that is dropped, or composed with its neighbour, so texts with such characters are
picked out for the backend.
"""

from __future__ import annotations

import base64
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import tokenizers

#: Characters of these categories may make one grapheme with the one before, or compose with it.
#: An unassigned one may be a mark in a later version of Unicode.
_JOINING_CATEGORIES = frozenset(["Mn", "Mc", "Me", "Cf", "Cn"])
#: The others that may: a carriage return; Malayalam's dot reph; Thai and Lao AM; Hangul's vowels
#: and finals; half-width voicing marks; historic Indic scripts, for their prefixes; skin tones.
_OTHER_JOINERS = re.compile(
    "[\r\u0d4e\u0e33\u0eb3\u1160-\u11ff\uff9e\uff9f\U00011000-\U00011fff\U0001f3fb-\U0001f3ff]"
)

_Steps = list[dict[str, Any]]


class OffsetRules:
    """What it takes to give one pipeline's offsets as tokenizers does."""

    def __init__(self, is_plain: Callable[[str], bool] | None, marker: int | None = None) -> None:
        """`is_plain` tests a character, unless all pass. `marker` is the id of a lone `▁`."""
        self._is_plain = is_plain
        self.marker = marker
        self._tested: set[str] = set()
        self._doubtful: set[str] = set()

    def doubtful(self, texts: list[str]) -> list[int]:
        """The indices of the texts whose offsets only the backend is sure to give."""
        if self._is_plain is None:
            return []
        characters = set("".join(texts))
        if new := characters - self._tested:
            # In this order, so that another thread never takes a doubtful one for tested and plain.
            self._doubtful.update([c for c in new if not self._is_plain(c)])
            self._tested.update(new)
        if not (found := characters & self._doubtful):
            return []
        search = re.compile(f"[{re.escape(''.join(sorted(found)))}]").search
        return [index for index, text in enumerate(texts) if search(text)]

    def widen_markers(self, ids: Any, offsets: Any) -> None:
        """Make each inserted `▁` that is a token of its own cover the character after it."""
        if self.marker is None:
            return
        if not isinstance(ids, list):
            offsets[..., 1] += (ids == self.marker) & (offsets[..., 0] == offsets[..., 1])
            return
        for row, places in zip(ids, offsets, strict=True):
            at = -1
            for _ in range(row.count(self.marker)):
                at = row.index(self.marker, at + 1)
                start, end = places[at]
                places[at] = (start, max(end, start + 1))


def rules(
    model: Any, normalizers: _Steps, pre_tokenizers: _Steps, post_processors: _Steps
) -> OffsetRules | None:
    """The rules for a model with these steps, or None if its offsets are left to the backend."""
    normalizing = [step["type"] for step in normalizers]
    splitting = [step["type"] for step in pre_tokenizers]
    if isinstance(model, tokenizers.models.WordPiece):
        is_bert = normalizing + splitting == ["BertNormalizer", "BertPreTokenizer"]
        return OffsetRules(None) if is_bert else None
    if isinstance(model, tokenizers.models.BPE):
        rewriting = [kind for kind in splitting if kind not in ("Digits", "Split")]
        has_affixes = model.continuing_subword_prefix or model.end_of_word_suffix
        if rewriting == ["ByteLevel"] and not has_affixes and normalizing in ([], ["NFC"]):
            return _byte_level_rules(model, composes=bool(normalizing))
    elif (
        isinstance(model, tokenizers.models.Unigram)
        and normalizing in ([], ["Precompiled"])
        and splitting in (["Metaspace"], ["WhitespaceSplit", "Metaspace"])
        and [step["type"] for step in post_processors] == ["TemplateProcessing"]
    ):
        marker = model.token_to_id(pre_tokenizers[-1]["replacement"])
        framing = post_processors[0]["special_tokens"].values()
        has_fallback_bytes = model.token_to_id("<0x80>") is not None
        if not (marker is None or has_fallback_bytes or any(marker in t["ids"] for t in framing)):
            return _unigram_rules(normalizers, marker)
    return None


def _may_join(character: str) -> bool:
    is_joining = unicodedata.category(character) in _JOINING_CATEGORIES
    return is_joining or bool(_OTHER_JOINERS.match(character))


def _byte_level_rules(model: Any, composes: bool) -> OffsetRules:
    """After a byte that has no token, tokenizers' offsets are shifted."""
    byte_level = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    missing = {byte for byte in byte_level.alphabet() if model.token_to_id(byte) is None}
    normalize = tokenizers.normalizers.NFC().normalize_str

    def is_plain(character: str) -> bool:
        # NFC leaves a carriage return, and all else in ASCII, alone.
        may_change = composes and not character.isascii()
        if may_change and (_may_join(character) or normalize(character) != character):
            return False
        return missing.isdisjoint(byte_level.pre_tokenize_str(character)[0][0])

    return OffsetRules(is_plain if missing or composes else None)


def _unigram_rules(normalizers: _Steps, marker: int) -> OffsetRules:
    """After a character that the character map deletes, tokenizers' offsets may be shifted."""
    if not normalizers:
        return OffsetRules(None, marker)
    # A copy, since the backend's own may be replaced.
    charsmap = base64.b64decode(normalizers[0]["precompiled_charsmap"])
    normalize = tokenizers.normalizers.Precompiled(charsmap).normalize_str
    return OffsetRules(lambda c: not _may_join(c) and normalize(c) != "", marker)
