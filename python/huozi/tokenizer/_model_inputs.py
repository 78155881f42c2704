"""The work of `tok(texts, pairs)`: its keywords as native code takes them, and its result."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from huozi import _core
from huozi._arguments import choose, listed, require
from huozi.errors import InvalidTypeError, InvalidValueError, MissingAttributeError

# transformers' keywords that differ from huozi's only in name.
_RENAMED = {"text": "texts", "text_pair": "pairs", "padding_side": "side"}
# transformers' switches for the fields of the result: huozi's name for each field, and theirs.
_SWITCHES = {
    "return_attention_mask": ("attention_mask", "attention_mask"),
    "return_token_type_ids": ("token_type_ids", "token_type_ids"),
    "return_special_tokens_mask": ("special_tokens_mask", "special_tokens_mask"),
    "return_offsets_mapping": ("offsets", "offset_mapping"),
}
# Methods in transformers, so an array under the same name would fail obscurely when called.
_METHOD_FIELDS = ("word_ids", "sequence_ids")


class ModelInputs(dict[str, Any]):
    """The dict that calling a tokenizer returns. Its fields can also be read as attributes."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name in _METHOD_FIELDS:
            raise MissingAttributeError(f"write tok(texts, extras=[{name!r}])[{name!r}]")
        if name not in self:
            raise MissingAttributeError(f"these model inputs have {list(self)}, and no {name!r}")
        return self[name]

    def __reduce__(self) -> tuple[object, ...]:
        # As a plain dict, a stored batch loads without huozi, and under `torch.load`'s safe mode.
        return dict, (), None, None, iter(self.items())

    def to(self, device: object, *, non_blocking: bool = False) -> ModelInputs:
        """Move the tensors to `device`, in place, and return them all.

        Args:
            device: A PyTorch device, or its name.
            non_blocking: As for `torch.Tensor.to`.
        """
        if not all(hasattr(value, "to") for value in self.values()):
            raise InvalidTypeError('only tensors have a device: pass return_tensors="pt"')
        for name, tensor in self.items():
            self[name] = tensor.to(device, non_blocking=non_blocking)
        return self


def padded_length(tokenizer: _core.Tokenizer, padding: object, max_length: int | None) -> Any:
    """The length of every row: None for that of the longest, and 0 to leave each as it is."""
    if padding is True or padding == "longest":
        return None
    if is_unpadded(padding):
        return 0
    if padding == "max_length":
        return _given_or_stated(tokenizer, max_length, 'padding="max_length"')
    if isinstance(padding, str):
        raise InvalidValueError(
            f'padding must be "longest", "max_length", a length or None, not {padding!r}'
        )
    return padding


def is_unpadded(padding: object) -> bool:
    return padding is None or padding is False or padding == "do_not_pad"


def cutting(
    tokenizer: _core.Tokenizer, truncation: str | bool, max_length: int | None
) -> tuple[str, int | None]:
    """Which text of a pair is cut, and to what length."""
    if truncation is False or truncation == "do_not_truncate":
        return "longest_first", None
    if truncation is True:
        return "longest_first", _given_or_stated(tokenizer, max_length, "truncation=True")
    return truncation, max_length


def _given_or_stated(tokenizer: _core.Tokenizer, max_length: int | None, option: str) -> int:
    length = _core.model_max_length(tokenizer) if max_length is None else max_length
    if length is None:
        raise InvalidValueError(
            f"{option} needs a max_length, and the tokenizer's files state none: write "
            "max_length=512, or whatever the model takes"
        )
    return length


def field_names(has_type_ids: bool, extras: Collection[str]) -> list[str]:
    usual = ["input_ids", "attention_mask"]
    if has_type_ids:
        usual.insert(1, "token_type_ids")
    return usual + [name for name in listed(extras) if name not in usual] if extras else usual


def as_tensors(arrays: dict[str, Any], kind: str, may_pad: bool) -> ModelInputs:
    """The arrays as `return_tensors` asks."""
    choose("return_tensors", kind, ("np", "pt"))
    if not may_pad and not arrays["attention_mask"].all():
        raise InvalidValueError("rows of different lengths make no tensor: pass padding=True")
    if kind == "np":
        return ModelInputs(arrays)
    torch = require("torch", 'return_tensors="pt"', "torch")
    return ModelInputs({name: torch.from_numpy(array) for name, array in arrays.items()})


def only_row(lists: dict[str, Any]) -> ModelInputs:
    """The fields of a batch of one text, as flat lists."""
    return ModelInputs({name: rows[0] for name, rows in lists.items()})


def call_as_transformers(
    call: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]
) -> ModelInputs:
    """`Tokenizer.__call__`, given transformers' keywords. `args` starts with the tokenizer."""
    tokenizer: _core.Tokenizer = args[0]
    if len(args) > 3:
        raise InvalidTypeError("only the texts and their pairs may be given by position")
    given = dict(zip(("texts", "pairs"), args[1:], strict=False))
    for name, value in keywords.items():
        ours = _RENAMED.get(name, name)
        if ours in given:
            raise InvalidTypeError(f"{name}= is given twice, under two names or by position")
        given[ours] = value

    if given.pop("is_split_into_words", False):
        given["split_words"] = True
        texts = given.get("texts")
        if isinstance(texts, list | tuple) and texts and isinstance(texts[0], str):
            given["texts"] = OneText(texts)

    switches = {name: given.pop(name, None) for name in _SWITCHES}
    wanted = [_SWITCHES[name][0] for name, switch in switches.items() if switch]
    given["extras"] = [*listed(given.get("extras", ())), *wanted]
    result: ModelInputs = call(tokenizer, **given)
    for name, switch in switches.items():
        ours, theirs = _SWITCHES[name]
        if switch and ours != theirs:
            result[theirs] = result.pop(ours)
        elif switch is False:
            result.pop(theirs, None)
    return result


class OneText(list[str]):
    """The words of a single text, which would otherwise be taken for a batch."""
