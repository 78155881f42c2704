"""`tok(texts, pairs)`: what a model takes."""

from __future__ import annotations

from huozi import _core
from huozi.errors import HuoziError, InvalidTypeError, InvalidValueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable
    from typing import Any, Literal


class ModelInputs:
    """The `__call__` of `Tokenizer`."""

    __slots__ = ()

    def __call__(
        self: Any,
        texts: Iterable[str | bytes] | Iterable[Iterable[str]],
        pairs: Iterable[str | bytes] | Iterable[Iterable[str]] | None = None,
        *,
        max_length: int | None = None,
        truncation: Literal["longest_first", "only_first", "only_second"] = "longest_first",
        truncation_side: Literal["left", "right"] | None = None,
        stride: int | None = None,
        padding: Literal["longest", "max_length"] | int | None = "longest",
        pad_to_multiple_of: int | None = None,
        side: Literal["left", "right"] | None = None,
        pad_id: int | None = None,
        split_words: bool = False,
        extras: Collection[str] = (),
        add_special_tokens: bool = True,
        special: Literal["text", "parse", "raise"] | Collection[str] = "text",
        threads: int | None = None,
    ) -> dict[str, Any]:
        """Padded int64 arrays: "input_ids", "attention_mask", and "token_type_ids" if taken.

        `max_length` cuts each row. With `stride`, the rest goes into further windows that overlap
        by that many tokens, and "rows" says which text each came from. `side` is where padding
        goes; `padding=None` gives lists instead. With `split_words`, each text is a list of words.
        Both sides default to what the model's files state, or else "right". `extras` may name
        "token_type_ids", "offsets", "word_ids", "sequence_ids" and "special_tokens_mask".
        """
        type_ids, padded_side, cut_side = _core.input_defaults(self)
        usual = ["input_ids", *["token_type_ids"] * type_ids, "attention_mask"]
        lengths: dict[object, int | None] = {"longest": None, "max_length": max_length, None: 0}
        try:
            if padding == "max_length" and max_length is None:
                raise InvalidValueError('padding="max_length" needs a max_length')
            if padding is None and pad_to_multiple_of is not None:
                raise InvalidValueError("pad_to_multiple_of needs padding")
            if isinstance(padding, (str, bool)) and padding not in lengths:
                raise InvalidValueError(
                    f'padding must be "longest", "max_length", a length or None, not {padding!r}'
                )
            more = [extras] if isinstance(extras, str) else extras
            return _core.model_inputs(
                self,
                texts,
                pairs,
                [*usual, *(name for name in more if name not in usual)],
                lists=padding is None,
                add_special_tokens=add_special_tokens,
                special=special,
                split_words=split_words,
                threads=threads,
                max_length=max_length,
                truncation=truncation,
                truncation_side=cut_side if truncation_side is None else truncation_side,
                stride=stride,
                pad_to=lengths.get(padding, padding),  # type: ignore[arg-type]
                pad_to_multiple_of=pad_to_multiple_of,
                side=padded_side if side is None else side,
                pad_id=pad_id,
            )
        except HuoziError:
            raise
        except (TypeError, OverflowError) as error:
            kind = InvalidTypeError if isinstance(error, TypeError) else InvalidValueError
            raise kind(" ".join([str(error), *getattr(error, "__notes__", ())])) from error
