"""The methods that an accelerated tokenizer has in place of those of transformers.

Unusual calls, and those that fail, go to the original method, so that their outcome is the same.
"""

# mypy: disable-error-code="misc"

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from itertools import chain
from typing import Any

from transformers import tokenization_utils_base as base
from transformers.tokenization_utils_tokenizers import TokenizersBackend

from huozi import _core
from huozi.accelerated import _checks
from huozi.accelerated._mirror import Mirror, tracker
from huozi.errors import HuoziError

# The original's costs, in `_mirror`'s unit of work, which is the time to encode one character: a
# row costs 32 beyond its text, and decoding costs one for every two ids.
_ROW_WORK = 32
_IDS_PER_CHAR = 2
_NAMES = {"offsets": "offset_mapping", "rows": "overflow_to_sample_mapping"}
_ARRAY_TYPES = ("np", "pt")


class Call:
    """One batch with its settings, kept so that its `BatchEncoding` can answer later questions."""

    def __init__(self, text: Any, text_pair: Any, split_words: bool) -> None:
        """Raises `TypeError` or `ValueError` for input that is not plainly texts or pairs."""
        self.is_batched = isinstance(text, (list, tuple)) and (
            not split_words or bool(text) and isinstance(text[0], (list, tuple))
        )
        if not self.is_batched:
            columns = [[text], [text_pair]] if text_pair else [[text]]
            if not isinstance(text_pair, (str, list, tuple, type(None))):
                raise TypeError
        elif text_pair is not None:
            columns = [text, text_pair]
        elif text and not split_words and isinstance(text[0], (list, tuple)):
            firsts, seconds = zip(*_sequences(text), strict=True)
            columns = [list(firsts), list(seconds)]
        else:
            columns = [text]
        # These are copies, since the caller may go on to change the lists.
        self.columns: list[list[Any]] = _sequences(columns)
        if split_words:
            self.columns = [_sequences(column) for column in self.columns]
        strings = chain.from_iterable(self.columns)
        # Joining refuses what is not a `str`, and encoding refuses surrogates, as tokenizers does.
        size = len("".join(chain.from_iterable(strings) if split_words else strings).encode())
        self.work = size + _ROW_WORK * len(self.columns[0])
        self.split_words = split_words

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

    def real_encodings(self) -> list[Any]:
        firsts = self.mirror.real_encodings(
            list(zip(*self.columns, strict=True)) if len(self.columns) == 2 else self.columns[0],
            self.truncation,
            self.padding,
            add_special_tokens=self.add_special_tokens,
            is_pretokenized=self.split_words,
        )
        if not self.overflow:
            return firsts
        return [window for first in firsts for window in (first, *first.overflowing)]


def _sequences(rows: Any) -> list[list[Any]]:
    if not {list, tuple}.issuperset(map(type, rows)):
        raise TypeError
    return list(map(list, rows))


class BatchEncoding(base.BatchEncoding):
    """Makes its `tokenizers.Encoding` objects, with the real backend, only if they are used."""

    _call: Call | None = None

    @classmethod
    def of(cls, call: Call, data: dict[str, Any], tensor_type: Any) -> BatchEncoding:
        batch = cls(data, tensor_type=tensor_type, n_sequences=len(call.columns))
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


class Accelerated(TokenizersBackend):
    """Comes just before `TokenizersBackend` among the bases, so a model's own methods still run."""

    def _encode_plus(self, text: Any, text_pair: Any = None, *args: Any, **kwargs: Any) -> Any:
        original = super()._encode_plus
        if not args and self._is_stock(original, self._convert_encoding, _checks.ENCODING):
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                if (batch := _encode(self, text, text_pair, **kwargs)) is not None:
                    return batch
        return original(text, text_pair, *args, **kwargs)

    def decode(self, token_ids: Any, skip_special_tokens: bool = False, **kwargs: Any) -> Any:
        # A streamer decodes a few ids at a time, for which the checks cost more than they save.
        is_tiny = type(token_ids) is list and 0 < len(token_ids) < 8 and type(token_ids[0]) is int
        original = super().decode
        if not is_tiny and self._is_stock(original, self._decode, _checks.DECODING):
            with contextlib.suppress(HuoziError, TypeError):
                if (text := _decode(self, token_ids, skip_special_tokens, **kwargs)) is not None:
                    return text
        return original(token_ids, skip_special_tokens, **kwargs)

    def _is_stock(self, method: Any, helper: Any, backend_methods: tuple[str, ...]) -> bool:
        """Whether nothing that huozi would stand in for has been replaced."""
        return (
            _checks.is_stock(method, self)
            and _checks.is_stock(helper, self)
            and _checks.are_built_in(self._tokenizer, backend_methods)
        )


def _encode(
    tokenizer: Any,
    text: Any,
    text_pair: Any,
    *,
    add_special_tokens: bool = True,
    padding_strategy: Any = base.PaddingStrategy.DO_NOT_PAD,
    truncation_strategy: Any = base.TruncationStrategy.DO_NOT_TRUNCATE,
    max_length: int | None = None,
    stride: int = 0,
    is_split_into_words: bool = False,
    pad_to_multiple_of: int | None = None,
    padding_side: str | None = None,
    return_tensors: Any = None,
    return_token_type_ids: bool | None = None,
    return_attention_mask: bool | None = None,
    return_overflowing_tokens: bool = False,
    return_special_tokens_mask: bool = False,
    return_offsets_mapping: bool = False,
    return_length: bool = False,
    verbose: bool = True,
    split_special_tokens: bool | None = None,
    **unknown: Any,
) -> BatchEncoding | None:
    """The original's result, or None where only the original can give it."""
    backend = tokenizer._tokenizer
    overflow = return_overflowing_tokens
    if split_special_tokens is None:
        split_special_tokens = tokenizer.split_special_tokens
    if split_special_tokens or any(unknown.values()) or stride and not overflow:
        return None
    call = Call(text, text_pair, is_split_into_words)
    mirror = tracker(backend).mirror(backend, call.work)
    if mirror is None or return_offsets_mapping and not mirror.same_offsets:
        return None

    # transformers saves the settings of the last call, so the backend must still be given them.
    tokenizer.set_truncation_and_padding(
        padding_strategy=padding_strategy,
        truncation_strategy=truncation_strategy,
        max_length=max_length,
        stride=stride,
        pad_to_multiple_of=pad_to_multiple_of,
        padding_side=padding_side,
    )
    if backend.encode_special_tokens:
        backend.encode_special_tokens = False
    call.settle(mirror, backend, add_special_tokens, overflow)

    wanted = {
        "input_ids": True,
        "token_type_ids": return_token_type_ids,
        "attention_mask": return_attention_mask,
        "special_tokens_mask": bool(return_special_tokens_mask),
        "offsets": bool(return_offsets_mapping),
    }
    usual = tokenizer.model_input_names
    fields = [name for name, want in wanted.items() if (name in usual if want is None else want)]
    if overflow and "token_type_ids" in fields and not mirror.same_window_types:
        return None
    columns = call.run(fields, lists=return_tensors not in _ARRAY_TYPES)
    ids = columns["input_ids"]
    rows = columns.pop("rows", None)
    if return_tensors is not None and len(ids[0]) == 0:
        return None
    if return_length:
        columns["length"] = list(map(len, ids))
    if overflow:
        columns["rows"] = list(range(len(ids))) if rows is None else rows

    if max_length is None:
        rows = ids[:1] if return_tensors in _ARRAY_TYPES else ids
        too_long = next((row for row in rows if len(row) > tokenizer.model_max_length), ())
        tokenizer._eventual_warn_about_too_long_sequence(too_long, max_length, verbose)
    if not call.is_batched and return_tensors is None and not overflow:
        columns.update({name: columns[name][0] for name in fields})
    data = {_NAMES.get(name, name): column for name, column in columns.items()}
    return BatchEncoding.of(call, data, return_tensors)


def _decode(
    tokenizer: Any,
    token_ids: Any,
    skip_special_tokens: bool,
    *,
    clean_up_tokenization_spaces: bool | None = None,
) -> str | list[str] | None:
    """The original's result, or None where only the original can give it."""
    ids = token_ids.tolist() if hasattr(token_ids, "tolist") else token_ids
    if not isinstance(ids, (list, tuple)) or not ids or not isinstance(skip_special_tokens, bool):
        return None
    is_batched = isinstance(ids[0], (list, tuple))
    rows = _sequences(ids) if is_batched else [ids]
    backend = tokenizer._tokenizer
    mirror = tracker(backend).mirror(backend, sum(map(len, rows)) // _IDS_PER_CHAR)
    if mirror is None or mirror.odd_ids and not mirror.odd_ids.isdisjoint(chain(*rows)):
        return None
    if clean_up_tokenization_spaces is None:
        clean_up_tokenization_spaces = tokenizer.clean_up_tokenization_spaces
    # Whether BPE's text is cleaned up depends on the version of transformers.
    if clean_up_tokenization_spaces and type(backend.model).__name__ == "BPE":
        return None
    texts = mirror.tokenizer.decode_batch(rows, skip_special_tokens=skip_special_tokens)
    if clean_up_tokenization_spaces:
        texts = list(map(tokenizer.clean_up_tokenization, texts))
    return texts if is_batched else texts[0]


@functools.cache
def _accelerated_class(original: type, accelerate: Callable[[Any], Any]) -> type:
    """A subclass with the same name and module, since `save_pretrained` records those."""

    def __reduce_ex__(self: object, protocol: int) -> str | tuple[Any, ...]:
        # A user's subclass of this class is pickled in the usual way, under its own name.
        if type(self) is not accelerated:
            return object.__reduce_ex__(self, protocol)
        plain: object = object.__new__(original)
        vars(plain).update(vars(self))
        return accelerate, (plain,)

    bases = (Accelerated,) if original is TokenizersBackend else (original, Accelerated)
    names = {name: getattr(original, name) for name in ("__module__", "__qualname__", "__doc__")}
    accelerated = type(original.__name__, bases, {**names, "__reduce_ex__": __reduce_ex__})
    return accelerated


def install(tokenizer: Any, accelerate: Callable[[Any], Any]) -> None:
    """Gives `tokenizer` its accelerated class. Copies and pickles get it from `accelerate`."""
    tracker(tokenizer._tokenizer, afresh=True)
    if not isinstance(tokenizer, Accelerated):
        tokenizer.__class__ = _accelerated_class(tokenizer.__class__, accelerate)
