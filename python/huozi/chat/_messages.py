"""Copies the caller's messages and tools into plain data, and knows what their roles mean."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from huozi.chat import _content
from huozi.chat._content import Message, Opaque
from huozi.chat._flags import without_surrogates
from huozi.errors import InvalidTypeError, InvalidValueError, LimitError

_MAX_DEPTH = 100
SYSTEM_ROLES = ("system", "developer")
ASSISTANT_ROLES = ("assistant", "model")
RESULT_ROLES = ("tool", "function", "ipython")
_REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
CALL_FIELDS = ("tool_calls", "function_call", "function_calls")
# What an assistant says itself. Its message may also carry tools' results, as `tool_responses`.
ASSISTANT_FIELDS = ("content", "content_blocks", "tool_plan", *CALL_FIELDS, *_REASONING_FIELDS)


def read_messages(messages: Iterable[Any]) -> tuple[list[Any], list[Message]]:
    """The messages as given, and as plain dicts. Templates expect no key where an API has None."""
    given, plain = _dicts("messages", messages)
    if not given:
        raise InvalidValueError("a chat needs at least one message")
    for index, message in enumerate(plain):
        if not isinstance(message.get("role"), str):
            raise InvalidValueError(f"messages[{index}] has no 'role' that is a str")
    plain = [{k: v for k, v in message.items() if v is not None} for message in plain]
    return given, list(map(_content.sealed, plain))


def read_tools(tools: Iterable[Any] | None) -> list[dict[str, Any]] | None:
    return None if tools is None else _dicts("tools", tools)[1]


def _dicts(name: str, items: Iterable[Any]) -> tuple[list[Any], list[dict[str, Any]]]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InvalidTypeError(f"{name} must be a list of dicts, not {type(items).__name__}")
    given = list(items)
    plain = plain_copy(given)
    for index, item in enumerate(plain):
        if not isinstance(item, dict):
            kind = type(given[index]).__name__
            raise InvalidTypeError(f"{name}[{index}] must be a dict, not {kind}")
    return given, plain


def plain_copy(value: Any, depth: int = 0) -> Any:
    """A copy in JSON's types, so that a template cannot call methods of the caller's objects."""
    if isinstance(value, str):
        return without_surrogates(str.__str__(value))
    if value is None or type(value) in (int, float, bool):
        return value
    if depth > _MAX_DEPTH:
        raise LimitError(f"the chat is nested more than {_MAX_DEPTH} deep, or contains itself")
    depth += 1
    if isinstance(value, Mapping):
        return {plain_copy(key, depth): plain_copy(item, depth) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [plain_copy(item, depth) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {
            f.name: plain_copy(getattr(value, f.name), depth) for f in dataclasses.fields(value)
        }
    if hasattr(value, "model_dump"):  # Pydantic's models, which API clients return.
        return plain_copy(value.model_dump(), depth)
    if getattr(value, "ndim", None) == 0:  # NumPy's scalars.
        return plain_copy(value.item(), depth)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    return Opaque.like(value)


def with_reasoning(message: Message) -> Message:
    """Templates know a message's reasoning by different names, so transformers fills them in."""
    for name in _REASONING_FIELDS:
        if name in message:
            return {"thinking": message[name], **message, "reasoning_content": message[name]}
    return message
