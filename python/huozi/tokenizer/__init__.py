"""The one tokenizer class. Its other modules are imported on use, so that loading stays quick."""

from __future__ import annotations

from huozi import _core
from huozi.errors import InvalidTypeError, InvalidValueError
from huozi.tokenizer._model_inputs import ModelInputs

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    from collections.abc import Callable, Iterable
    from types import ModuleType
    from typing import Any

    from huozi.chat import FittedChat


class Special:
    """An added token, special or not, among the parts given to `Tokenizer.encode_parts`."""

    __slots__ = ("token",)

    def __init__(self, token: str) -> None:
        if not isinstance(token, str):
            raise InvalidTypeError(f"expected a special token's name, not {type(token).__name__}")
        self.token = token

    def __repr__(self) -> str:
        return f"Special({self.token!r})"


class Tokenizer(_core.Tokenizer, ModelInputs):
    """Turns text into ids and back. Get one from `load`, `train` or `longest_match`.

    It is immutable, so threads may share it, and a change returns a new tokenizer.
    """

    __slots__ = ("__weakref__",)

    def __new__(cls, native: object = None, *args: object, **options: object) -> Tokenizer:
        if args or options or not isinstance(native, _core.Tokenizer):
            raise InvalidTypeError(
                "get a Tokenizer from huozi.load(name_or_path), huozi.train or huozi.longest_match"
            )
        return super().__new__(cls, native)

    def encode_parts(
        self,
        parts: Iterable[str | Special],
        *,
        add_special_tokens: bool = True,
        max_length: int | None = None,
    ) -> list[int]:
        """The ids of the parts joined.

        A `Special` part always yields its token. No text yields that token, or any special one.
        """
        if isinstance(parts, (str, bytes)) or not hasattr(parts, "__iter__"):
            raise InvalidTypeError(f"expected a list of parts, not {type(parts).__name__}")
        texts, marks, end = [], [], 0
        for part in parts:
            if isinstance(part, Special):
                token_id = self._added_id(part.token)
                if token_id is None:
                    raise InvalidValueError(f"{part.token!r} is not a special or added token")
                marks.append((end, end + len(part.token), token_id))
                part = part.token
            elif not isinstance(part, str):
                raise InvalidTypeError(f"expected str or Special, not {type(part).__name__}")
            texts.append(part)
            end += len(part)
        guarded = list({token_id for _, _, token_id in marks})
        return self._encode_marked(
            "".join(texts),
            marks,
            guarded,
            add_special_tokens=add_special_tokens,
            max_length=max_length,
        )

    @property
    def merges(self) -> list[tuple[str, str]]:
        """BPE's (left, right) pairs, in order."""
        return _core.merges(self)

    @property
    def roles(self) -> dict[str, int]:
        """The ids that the tokenizer's files declare as "bos", "eos", "pad" and so on."""
        return _core.roles(self)

    def with_tokens(self, tokens: Any, **options: Any) -> Tokenizer:
        """A tokenizer that also has these tokens. Every old id is kept."""
        return Tokenizer(self._editor().with_tokens(self, tokens, **options))

    def without_tokens(self, tokens: Iterable[str]) -> Tokenizer:
        """A tokenizer that lacks these words or added tokens."""
        return Tokenizer(self._editor().without_tokens(self, tokens))

    def _editor(self) -> ModuleType:
        from huozi.dictionary import _entries
        from huozi.tokenizer import _editing

        return _entries if _core.is_dictionary(self) else _editing

    def extend(self, texts: Any = None, new_tokens: int = 5000, **options: Any) -> Tokenizer:
        """This BPE tokenizer with more merges, learned from `texts`. Every old id is kept."""
        from huozi.training import _job

        return Tokenizer(_job.extend(self, texts, new_tokens, **options))

    def old_ids(self, base: Tokenizer) -> dict[int, list[int]]:
        """For each id that this tokenizer adds to `base`, the ids that `base` spells it with."""
        from huozi.training import _job

        return _job.old_ids(self, base)

    def encode_chat(self, messages: Iterable[Any], **options: Any) -> list[int]:
        """The ids of a chat in the model's template. No message can spell a control token."""
        from huozi import chat

        return chat.encode_chat(self, messages, **options)

    def fit_chat(self, messages: Iterable[Any], max_tokens: int, **options: Any) -> FittedChat:
        """Drop the oldest turns until the chat fits `max_tokens - reserve`."""
        from huozi import chat

        return chat.fit_chat(self, messages, max_tokens, **options)

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Write "huggingface", "tiktoken", "sentencepiece" or "huozi"; by default, by name."""
        from huozi.tokenizer import _saving

        _saving.save(self, path, format)

    def __reduce__(self) -> tuple[Callable[[bytes], Tokenizer], tuple[bytes]]:
        return _unpickle, (_core.to_bytes(self),)

    def __copy__(self) -> Tokenizer:
        return self

    def __deepcopy__(self, memo: object) -> Tokenizer:
        return self

    def __repr__(self) -> str:
        return f"<huozi.Tokenizer of {self.vocab_size} tokens>"


def _unpickle(data: bytes) -> Tokenizer:
    """Stored pickles name this function, so it must keep its name and its module."""
    return Tokenizer(_core.from_bytes(data))
