"""`Tokenizer.encode_chat` and `Tokenizer.fit_chat`."""

from __future__ import annotations

import bisect
import dataclasses
import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from huozi import _core
from huozi.arguments import require, whole
from huozi.errors import (
    InvalidTypeError,
    InvalidValueError,
    LimitError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from huozi.chat_template import Template

Message = dict[str, Any]

_MAX_DEPTH = 100
_SYSTEM_ROLES = ("system", "developer")
_RESULT_ROLES = ("tool", "function", "ipython")
# Options of transformers' `apply_chat_template` or of huozi's other calls, which would pass
# unnoticed as variables.
_NOT_OPTIONS = re.compile(
    r"continue_final_message|max_length|padding|tokenize|truncation|return_.*"
    r"|add_special_tokens|special|max_tokens|reserve"
)


class FittedChat(NamedTuple):
    """The caller's own messages that were kept, their ids, and those that were dropped.

    Without a chat template there is no prompt, so `ids` is None and `n_tokens` is an allowance.
    """

    messages: list[Any]
    ids: list[int] | None
    dropped: list[Any]
    n_tokens: int


class _Opaque:
    """Stands for an object such as an image: a template may test for it, but not print it."""

    def __repr__(self) -> str:
        raise TypeError(f"a value of type {type(self).__name__} has no text; convert it to a str")


def encode_chat(
    tokenizer: _core.Tokenizer,
    messages: Iterable[Any],
    *,
    add_generation_prompt: bool = True,
    tools: Iterable[Any] | None = None,
    chat_template: str | None = None,
    **variables: Any,
) -> list[int]:
    """The ids of a chat in the model's template. Only the template can write a control token."""
    variables |= {"add_generation_prompt": add_generation_prompt, "tools": _tools(tools)}
    encode = _encoder(tokenizer, chat_template, variables)
    if encode is None:
        raise InvalidValueError(
            "this tokenizer has no chat template: load the model's folder or Hub id rather than "
            "one file, or pass chat_template="
        )
    return encode(dict(enumerate(_messages(messages)[1])))


def fit_chat(
    tokenizer: _core.Tokenizer,
    messages: Iterable[Any],
    max_tokens: int,
    *,
    reserve: int = 0,
    overhead: int = 4,
    add_generation_prompt: bool = True,
    tools: Iterable[Any] | None = None,
    chat_template: str | None = None,
    **variables: Any,
) -> FittedChat:
    """Drops the oldest turns until the chat has at most `max_tokens - reserve` tokens.

    Without a template, each message and the reply's header count `overhead` more than their text.
    """
    for name, value in [("max_tokens", max_tokens), ("reserve", reserve), ("overhead", overhead)]:
        whole(name, value, 0)
    variables |= {"add_generation_prompt": add_generation_prompt, "tools": _tools(tools)}
    encode = _encoder(tokenizer, chat_template, variables)
    given, chat = _messages(messages)
    system = len(list(itertools.takewhile(lambda m: m["role"] in _SYSTEM_ROLES, chat)))

    def measure(start: int) -> tuple[list[int] | None, int]:
        kept = {index: chat[index] for index in [*range(system), *range(start, len(chat))]}
        if encode:
            return (ids := encode(kept)), len(ids)
        values = [
            value for message in kept.values() for key, value in message.items() if key != "role"
        ]
        texts = (
            value
            if isinstance(value, str)
            else json.dumps(value, ensure_ascii=False, default=lambda _: None)
            for value in values + (variables["tools"] or [])
        )
        count = sum(tokenizer.count(text, add_special_tokens=False) for text in texts)
        return None, count + overhead * (len(kept) + add_generation_prompt)

    starts = _turn_starts(chat, system)
    best = measure(starts[0])
    if best[1] > max_tokens - reserve:
        raise InvalidValueError(
            f"the system prompt and the newest turn take {best[1]} tokens, but "
            f"max_tokens={max_tokens} less reserve={reserve} leaves {max_tokens - reserve}"
        )
    # Doubling and then halving renders little more than what is kept, and that only a few times.
    fits, fails = 0, len(starts)
    while fails - fits > 1:
        turn = min(2 * fits + 1, fails - 1) if fails == len(starts) else (fits + fails) // 2
        found = measure(starts[turn])
        if found[1] <= max_tokens - reserve:
            fits, best = turn, found
        else:
            fails = turn
    start = starts[fits]
    return FittedChat(given[:system] + given[start:], best[0], given[system:start], best[1])


def _turn_starts(chat: list[Message], first: int) -> list[int]:
    """Where each turn starts, newest first: at a user's message, unless a tool's result is due."""
    starts, is_due = [], False
    for index in range(len(chat) - 1, first, -1):
        role, content = chat[index]["role"], chat[index].get("content")
        blocks = [b for b in content if isinstance(b, dict)] if isinstance(content, list) else []
        if role in _RESULT_ROLES or any(block.get("type") == "tool_result" for block in blocks):
            is_due = True
        elif role == "user" and not is_due:
            starts.append(index)
        elif role not in ("user", *_SYSTEM_ROLES):
            is_due = False
    return [*starts, first]


def _encoder(
    tokenizer: _core.Tokenizer, chat_template: str | None, variables: dict[str, Any]
) -> Callable[[dict[int, Message]], list[int]] | None:
    """What encodes messages, keyed by their places in the caller's list, if there is a template.

    `chat_template` is a name or a source.
    """
    for name in filter(_NOT_OPTIONS.fullmatch, variables):
        raise UnsupportedError(f"{name}= is not an option of this call, and would have no effect")
    named = _core.chat_templates(tokenizer)
    if chat_template is None:
        if not named:
            return None
        uses_tools = variables["tools"] is not None and "tool_use" in named
        chat_template = "tool_use" if uses_tools else "default"
    if not isinstance(chat_template, str):
        raise InvalidTypeError(f"chat_template must be a str, not {type(chat_template).__name__}")
    if chat_template not in named and "{" not in chat_template:
        raise InvalidValueError(f"there is no chat template {chat_template!r}, only {list(named)}")
    template = _compile(named.get(chat_template, chat_template), tuple(tokenizer.special_tokens))
    tokens = {
        f"{role}_token": template.hide(tokenizer.id_to_token(id) or "")
        for role, id in _core.roles(tokenizer).items()
    }
    context = {"documents": None, **tokens, **_plain(variables)}

    def render(chat: dict[int, Message]) -> tuple[str, list[tuple[int, int]]]:
        return template.render(context | {"messages": [*map(_with_reasoning, chat.values())]})

    def encode(chat: dict[int, Message]) -> list[int]:
        try:
            text, trusted = render(chat)
        except InvalidValueError:
            _blame_content(render, chat)
            raise
        return tokenizer._encode_trusted(text, trusted, add_special_tokens=False)

    return encode


def _blame_content(
    render: Callable[[dict[int, Message]], object], chat: dict[int, Message]
) -> None:
    """If a chat fails only because some content is not text, says whose, as Jinja does not."""
    odd = [index for index, message in chat.items() if not isinstance(message.get("content"), str)]

    def fails_with(count: int) -> bool:
        try:
            render(chat | {index: chat[index] | {"content": ""} for index in odd[count:]})
        except InvalidValueError:
            return True
        return False

    if odd and not fails_with(0):
        index = odd[bisect.bisect_left(range(1, len(odd)), True, key=fails_with)]
        content = chat[index].get("content")
        kind = "missing or None" if content is None else f"of type {type(content).__name__}"
        raise InvalidValueError(
            f"the content of messages[{index}] is {kind}, where the chat template needs a str"
        ) from None


@functools.lru_cache(maxsize=32)
def _compile(source: str, special_tokens: tuple[str, ...]) -> Template:
    require("jinja2", "a chat template", "'huozi[chat]'")
    from huozi.chat_template import Template

    return Template(source, special_tokens)


def _with_reasoning(message: Message) -> Message:
    """Templates know a message's reasoning by different names, so transformers fills them in."""
    for name in ("reasoning_content", "thinking", "reasoning"):
        if name in message:
            return {"thinking": message[name], **message, "reasoning_content": message[name]}
    return message


def _messages(messages: Iterable[Any]) -> tuple[list[Any], list[Message]]:
    """The messages as given, and as plain dicts. Templates expect no key where an API has None."""
    given, plain = _dicts("messages", messages)
    if not given:
        raise InvalidValueError("a chat needs at least one message")
    for index, message in enumerate(plain):
        if not isinstance(message.get("role"), str):
            raise InvalidValueError(f"messages[{index}] has no 'role' that is a str")
    return given, [{k: v for k, v in message.items() if v is not None} for message in plain]


def _tools(tools: Iterable[Any] | None) -> list[dict[str, Any]] | None:
    return None if tools is None else _dicts("tools", tools)[1]


def _dicts(name: str, items: Iterable[Any]) -> tuple[list[Any], list[dict[str, Any]]]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InvalidTypeError(f"{name} must be a list of dicts, not {type(items).__name__}")
    given = list(items)
    plain = _plain(given)
    for index, item in enumerate(plain):
        if not isinstance(item, dict):
            kind = type(given[index]).__name__
            raise InvalidTypeError(f"{name}[{index}] must be a dict, not {kind}")
    return given, plain


def _plain(value: Any, depth: int = 0) -> Any:
    """A copy in JSON's types, so that a template cannot call methods of the caller's objects."""
    if isinstance(value, str):
        return str.__str__(value)
    if value is None or type(value) in (int, float, bool):
        return value
    if depth > _MAX_DEPTH:
        raise LimitError(f"the chat is nested more than {_MAX_DEPTH} deep, or contains itself")
    depth += 1
    if isinstance(value, Mapping):
        return {_plain(key, depth): _plain(item, depth) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_plain(item, depth) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: _plain(getattr(value, f.name), depth) for f in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):  # Pydantic's models, which API clients return.
        return _plain(value.model_dump(), depth)
    if getattr(value, "ndim", None) == 0:  # NumPy's scalars.
        return _plain(value.item(), depth)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    return type(type(value).__name__, (_Opaque,), {})()  # Errors then name the real type.
