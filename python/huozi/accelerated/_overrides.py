"""The methods that an accelerated tokenizer has in place of those of transformers.

Unusual calls, and those that fail, go to the original method, so that their outcome is the same.
A usual call that huozi does not take goes straight to the backend, past transformers' own Python,
which wins back the time that was spent on deciding.
"""

# mypy: disable-error-code="misc"

from __future__ import annotations

import functools
from collections.abc import Callable
from itertools import chain
from operator import attrgetter
from typing import Any

from transformers import tokenization_utils_base as base
from transformers.tokenization_utils_tokenizers import TokenizersBackend

from huozi.accelerated import _checks, _mirror
from huozi.accelerated._call import BatchEncoding, Call, copy_rows
from huozi.accelerated._mirror import Mirror, tracker
from huozi.errors import HuoziError

# The original decodes this many ids in `_mirror`'s unit of work, the time to encode a character.
_IDS_PER_CHAR = 2
_NAMES = {"offsets": "offset_mapping", "rows": "overflow_to_sample_mapping"}
_ARRAY_TYPES = ("np", "pt")
#: Reads each field from a `tokenizers.Encoding`.
_GETTERS = {
    "input_ids": attrgetter("ids"),
    "token_type_ids": attrgetter("type_ids"),
    "attention_mask": attrgetter("attention_mask"),
    "special_tokens_mask": attrgetter("special_tokens_mask"),
    "offsets": attrgetter("offsets"),
}


class Accelerated(TokenizersBackend):
    """Comes just before `TokenizersBackend` among the bases, so a model's own methods still run."""

    def _encode_plus(self, text: Any, text_pair: Any = None, *args: Any, **kwargs: Any) -> Any:
        original = super()._encode_plus
        if not args and _checks.are_stock(self, original, self._convert_encoding):
            try:
                if (batch := _encode(self, text, text_pair, **kwargs)) is not None:
                    return batch
            except (TypeError, ValueError, OverflowError):
                pass
        return original(text, text_pair, *args, **kwargs)

    def tokenize(
        self, text: Any, pair: Any = None, add_special_tokens: bool = False, **kwargs: Any
    ) -> Any:
        original = super().tokenize
        is_usual = type(text) is str and pair is None and add_special_tokens is False and not kwargs
        if (
            is_usual
            and not self.split_special_tokens
            and getattr(self._encode_plus, "__func__", None) is _OWN_ENCODE_PLUS
            and _checks.are_stock(self, original, super()._encode_plus, self._convert_encoding)
            and _checks.are_built_in(self._tokenizer, _checks.ENCODING)
        ):
            try:
                return _tokenize(self, text)
            except ValueError:
                pass
        return original(text, pair, add_special_tokens, **kwargs)

    def decode(self, token_ids: Any, skip_special_tokens: bool = False, **kwargs: Any) -> Any:
        original = super().decode
        if _checks.are_stock(self, original, self._decode):
            try:
                if (text := _decode(self, token_ids, skip_special_tokens, **kwargs)) is not None:
                    return text
            except (HuoziError, TypeError, OverflowError):
                pass
        return original(token_ids, skip_special_tokens, **kwargs)


_OWN_ENCODE_PLUS = Accelerated._encode_plus


def _mirror_for(backend: Any, work: int, methods: tuple[str, ...]) -> Mirror | None:
    """The mirror to do this much work in place of these methods of the backend, if any should."""
    if work < _mirror.LEAST_CHECK_WORK:
        return None
    mirror = tracker(backend).mirror(backend, work)
    return mirror if mirror and _checks.are_built_in(backend, methods) else None


def _mirror_for_offsets(backend: Any, call: Call) -> tuple[Mirror | None, list[int]]:
    """The mirror for a call that wants offsets, and the rows that need the backend's."""
    mirrors = tracker(backend)
    # Looking for such rows, and making offsets, leave less to be saved on each character.
    if not mirrors.repays(call.work * 2 // 3):
        return None, []
    # Asking the last mirror first spares comparing states for a call that it would turn down.
    last = mirrors.last_mirror
    doubtful = call.doubtful_rows(last) if last else []
    mirror = None if doubtful is None else _mirror_for(backend, call.work, _checks.ENCODING)
    if mirror and mirror is not last:
        doubtful = call.doubtful_rows(mirror)
    return (None, []) if doubtful is None else (mirror, doubtful)


def _tokenize(tokenizer: Any, text: str) -> list[str]:
    """The original's tokens for one text, with no options. `ValueError` for a surrogate."""
    backend = tokenizer._tokenizer
    mirror = _mirror_for(backend, len(text.encode()), _checks.ENCODING)
    tokenizer.set_truncation_and_padding(
        padding_strategy=base.PaddingStrategy.DO_NOT_PAD,
        truncation_strategy=base.TruncationStrategy.DO_NOT_TRUNCATE,
        max_length=None,
        stride=0,
        pad_to_multiple_of=None,
        padding_side=None,
    )
    if backend.encode_special_tokens:
        backend.encode_special_tokens = False
    if mirror is None:
        found = backend.encode(text, add_special_tokens=False)
    else:
        found = mirror.tokenizer.tokenize(text, add_special_tokens=False, special="parse")
    if len(found) > tokenizer.model_max_length:
        tokenizer._eventual_warn_about_too_long_sequence(found.ids, None, True)
    tokens: list[str] = found.tokens
    return tokens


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
) -> Any:
    """The original's result, or None where only the original can give it."""
    backend = tokenizer._tokenizer
    overflow = return_overflowing_tokens
    if split_special_tokens is None:
        split_special_tokens = tokenizer.split_special_tokens
    if split_special_tokens or any(unknown.values()) or stride and not overflow:
        return None
    call = Call(text, text_pair, is_split_into_words)
    if return_offsets_mapping:
        mirror, doubtful = _mirror_for_offsets(backend, call)
    else:
        mirror, doubtful = _mirror_for(backend, call.work, _checks.ENCODING), []
    if mirror is None and (overflow or not call.columns[0]):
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

    wanted = {
        "input_ids": True,
        "token_type_ids": return_token_type_ids,
        "attention_mask": return_attention_mask,
        "special_tokens_mask": bool(return_special_tokens_mask),
        "offsets": bool(return_offsets_mapping),
    }
    usual = tokenizer.model_input_names
    fields = [name for name, want in wanted.items() if (name in usual if want is None else want)]
    as_arrays = mirror is not None and return_tensors in _ARRAY_TYPES
    if mirror is None:
        encodings = call.encode_with(backend, call.inputs, add_special_tokens)
        columns = {name: list(map(_GETTERS[name], encodings)) for name in fields}
    elif overflow and "token_type_ids" in fields and not mirror.same_window_types:
        return None
    else:
        call.settle(mirror, backend, add_special_tokens, overflow)
        rules = mirror.offset_rules if return_offsets_mapping else None
        if rules and call.padding and call.padding["pad_id"] == rules.marker:
            return None
        columns = call.run(fields, lists=not as_arrays)
        if rules:
            rules.widen_markers(columns["input_ids"], columns["offsets"])
        if doubtful:
            call.copy_offsets(backend, doubtful, columns)
    ids = columns["input_ids"]
    rows = columns.pop("rows", None)
    if return_tensors is not None and len(ids[0]) == 0:
        return None
    if return_length:
        columns["length"] = list(map(len, ids))
    if overflow:
        columns["rows"] = list(range(len(ids))) if rows is None else rows

    if max_length is None:
        rows = ids[:1] if as_arrays else ids
        for row in rows:
            if len(row) > tokenizer.model_max_length:
                tokenizer._eventual_warn_about_too_long_sequence(row, max_length, verbose)
                break
    if not call.is_batched and return_tensors is None and not overflow:
        for name in fields:
            columns[name] = columns[name][0]
    data = {_NAMES.get(name, name): column for name, column in columns.items()}
    batch: Any = BatchEncoding.of(call) if mirror else base.BatchEncoding(None, encodings)
    # The constructor would copy the data key by key.
    batch.data = data
    return batch if return_tensors is None else batch.convert_to_tensors(return_tensors)


def _decode(
    tokenizer: Any,
    token_ids: Any,
    skip_special_tokens: bool,
    *,
    clean_up_tokenization_spaces: bool | None = None,
) -> str | list[str] | None:
    """The original's result, or None where only the original can give it."""
    ids = token_ids
    if type(ids) is not list and hasattr(ids, "tolist"):
        ids = ids.tolist()
    if type(ids) is int:
        ids = [ids]
    if not isinstance(ids, (list, tuple)) or not ids or type(skip_special_tokens) is not bool:
        return None
    backend = tokenizer._tokenizer
    if clean_up_tokenization_spaces is None:
        clean_up_tokenization_spaces = tokenizer.clean_up_tokenization_spaces
    # Whether BPE's text is cleaned up depends on the version of transformers.
    if clean_up_tokenization_spaces and type(backend.model).__name__ == "BPE":
        is_flat = type(ids[0]) is int
        return tokenizer._decode(list(ids), skip_special_tokens, True) if is_flat else None
    # A streamer decodes a few ids at a time, where each step of Python counts.
    if type(ids[0]) is int and len(ids) < _IDS_PER_CHAR * _mirror.LEAST_CHECK_WORK:
        text: str = backend.decode(list(ids), skip_special_tokens=skip_special_tokens)
        return tokenizer.clean_up_tokenization(text) if clean_up_tokenization_spaces else text
    is_batched = isinstance(ids[0], (list, tuple))
    rows = copy_rows(ids) if is_batched else [list(ids)]
    mirror = _mirror_for(backend, sum(map(len, rows)) // _IDS_PER_CHAR, _checks.DECODING)
    if mirror is None or mirror.odd_ids and not mirror.odd_ids.isdisjoint(chain(*rows)):
        texts = [backend.decode(row, skip_special_tokens=skip_special_tokens) for row in rows]
    else:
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
