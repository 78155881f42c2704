"""One encoding call of an accelerated tokenizer, and the `BatchEncoding` that it returns."""

# mypy: disable-error-code="misc"

from __future__ import annotations

import bisect
import functools
from itertools import chain
from typing import Any

from transformers import tokenization_utils_base as base

from huozi import _core
from huozi.accelerated._mirror import Mirror

# What a row costs the original beyond its text, in `_mirror`'s unit of work, which is the time to
# encode one character.
_ROW_WORK = 32


class Call:
    """One batch with its settings, kept so that its `BatchEncoding` can answer later questions."""

    def __init__(self, text: Any, text_pair: Any, split_words: bool) -> None:
        """Raises `TypeError` or `ValueError` for input that is not plainly texts or pairs."""
        self.is_batched = isinstance(text, (list, tuple)) and (
            not split_words or bool(text) and isinstance(text[0], (list, tuple))
        )
        self.split_words = split_words
        # One text or one pair, which may be so short that the general way would be noticed.
        if type(text) is str and not split_words and (text_pair is None or type(text_pair) is str):
            self.columns: list[list[Any]] = [[text], [text_pair]] if text_pair else [[text]]
            self.work = len((text + (text_pair or "")).encode()) + _ROW_WORK
            return
        if not self.is_batched:
            columns = [[text], [text_pair]] if text_pair else [[text]]
            if not isinstance(text_pair, (str, list, tuple, type(None))):
                raise TypeError
        elif text_pair is not None:
            columns = [text, text_pair]
        elif text and not split_words and isinstance(text[0], (list, tuple)):
            firsts, seconds = zip(*copy_rows(text), strict=True)
            columns = [list(firsts), list(seconds)]
        else:
            columns = [text]
        # These are copies, since the caller may go on to change the lists.
        self.columns = copy_rows(columns)
        if split_words:
            self.columns = [copy_rows(column) for column in self.columns]
        strings = chain.from_iterable(self.columns)
        # Joining refuses what is not a `str`, and encoding refuses surrogates, as tokenizers does.
        size = len("".join(chain.from_iterable(strings) if split_words else strings).encode())
        self.work = size + _ROW_WORK * len(self.columns[0])

    @property
    def inputs(self) -> list[Any]:
        """The rows as the backend takes them."""
        return list(zip(*self.columns, strict=True)) if len(self.columns) == 2 else self.columns[0]

    def doubtful_rows(self, mirror: Mirror) -> list[int] | None:
        """The rows whose offsets must come from the backend; None if they hold most of the text."""
        if (rules := mirror.offset_rules) is None:
            return None
        columns = self.columns
        if self.split_words:
            columns = [list(map("".join, column)) for column in columns]
        texts = list(map("".join, zip(*columns, strict=True)))
        rows = rules.doubtful(texts)
        is_most = 2 * sum(len(texts[row]) for row in rows) > sum(map(len, texts))
        return None if is_most else rows

    def encode_with(self, backend: Any, inputs: list[Any], add_special_tokens: bool) -> list[Any]:
        """The backend's own encodings of some of the rows."""
        encodings: list[Any] = backend.encode_batch(
            inputs, add_special_tokens=add_special_tokens, is_pretokenized=self.split_words
        )
        return encodings

    def settle(
        self, mirror: Mirror, backend: Any, add_special_tokens: bool, overflow: bool
    ) -> None:
        """Take the truncation and padding that the backend has now."""
        self.mirror = mirror
        self.add_special_tokens = add_special_tokens
        self.overflow = overflow
        self.truncation = backend.truncation
        self.padding = backend.padding

    def run(self, fields: list[str], lists: bool) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        if cut := self.truncation:
            settings.update(
                max_length=cut["max_length"],
                truncation=cut["strategy"],
                truncation_side=cut["direction"],
                stride=cut["stride"] if self.overflow else None,
            )
        if pad := self.padding:
            settings.update(
                pad_to=pad["length"],
                pad_to_multiple_of=pad["pad_to_multiple_of"],
                side=pad["direction"],
                pad_id=pad["pad_id"],
                pad_type_id=pad["pad_type_id"],
            )
        return _core.model_inputs(
            self.mirror.tokenizer,
            self.columns[0],
            self.columns[1] if len(self.columns) == 2 else None,
            fields,
            lists=lists,
            add_special_tokens=self.add_special_tokens,
            special="parse",
            split_words=self.split_words,
            **settings,
        )

    def copy_offsets(self, backend: Any, rows: list[int], columns: dict[str, Any]) -> None:
        """Replace the offsets of these rows, in all their windows, with the backend's."""
        inputs = self.inputs
        firsts = self.encode_with(backend, [inputs[row] for row in rows], self.add_special_tokens)
        offsets = columns["offsets"]
        for row, first in zip(rows, firsts, strict=True):
            start = bisect.bisect_left(columns["rows"], row) if "rows" in columns else row
            if self.padding:
                first.pad(len(offsets[start]), direction=self.padding["direction"])
            windows = [first, *first.overflowing] if self.overflow else [first]
            for at, window in enumerate(windows, start):
                offsets[at] = window.offsets

    def real_encodings(self) -> list[Any]:
        firsts = self.mirror.real_encodings(
            self.inputs,
            self.truncation,
            self.padding,
            add_special_tokens=self.add_special_tokens,
            is_pretokenized=self.split_words,
        )
        if not self.overflow:
            return firsts
        return [window for first in firsts for window in (first, *first.overflowing)]


def copy_rows(rows: Any) -> list[list[Any]]:
    if not {list, tuple}.issuperset(map(type, rows)):
        raise TypeError
    return list(map(list, rows))


class BatchEncoding(base.BatchEncoding):
    """Makes its `tokenizers.Encoding` objects, with the real backend, only if they are used."""

    _call: Call | None = None

    @classmethod
    def of(cls, call: Call) -> BatchEncoding:
        batch = cls(n_sequences=len(call.columns))
        batch._call = call
        del batch._encodings
        return batch

    @functools.cached_property
    def _encodings(self) -> list[Any] | None:
        return self._call.real_encodings() if self._call else None

    @functools.cached_property
    def _numbers(self) -> dict[str, list[list[int | None]]]:
        """Used only until the real encodings exist, since the caller can edit those."""
        return self._call.run(["word_ids", "sequence_ids"], lists=True) if self._call else {}

    @property
    def is_fast(self) -> bool:
        return self._call is not None or bool(super().is_fast)

    def word_ids(self, batch_index: int = 0) -> Any:
        if "_encodings" in vars(self):
            return super().word_ids(batch_index)
        return self._numbers["word_ids"][batch_index].copy()

    def sequence_ids(self, batch_index: int = 0) -> Any:
        if "_encodings" in vars(self):
            return super().sequence_ids(batch_index)
        return self._numbers["sequence_ids"][batch_index].copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return base.BatchEncoding, (self.data, self._encodings)
