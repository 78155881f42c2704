"""A message's content in parts, and the images, sounds and files among them.

Media have no text. Their URL, base64 or repr must never reach a prompt or a count by accident.
"""

from __future__ import annotations

import collections
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from huozi.errors import InvalidTypeError, UnsupportedError

Message = dict[str, Any]

# The `type` of a part, for OpenAI, Anthropic and transformers. Some leave it out, and have a key.
_MEDIA = re.compile(r"(input_|output_)?(image|audio|video)(_\w+)?|inline_?[dD]ata|file_?[dD]ata")
_FILE_TYPES = ("file", "input_file", "document", "resource", "redacted_thinking")
_FILE_KEYS = {"file", "file_data", "file_id", "file_url", "source", "resource", "data", "base64"}
_TEXT_TYPES = ("text", "input_text", "output_text")
_DATA_URL = re.compile(r"data:[\w/+.;=-]*;base64,")
# Fields beside `content`: Ollama's pictures, and the speech of OpenAI's assistant.
_MEDIA_FIELDS = ("images", "audio")
_CONTENT_FIELDS = ("content", "parts", "output")


class Opaque:
    """Stands for an object such as an image: a template may test for it, but not print it."""

    @staticmethod
    def like(value: object) -> Opaque:
        """A stand-in whose class is named as that of `value`, so that errors can name it."""
        is_binary = isinstance(value, bytes | bytearray | memoryview)
        is_array = hasattr(type(value), "__array_interface__") or hasattr(value, "__array__")
        base = _Binary if is_binary or is_array else Opaque
        stand_in: Opaque = type(type(value).__name__, (base,), {})()
        return stand_in

    def __repr__(self) -> str:
        raise TypeError(f"a value of type {type(self).__name__} has no text; convert it to a str")


class _Binary(Opaque):
    """Stands for bytes, a picture or an array."""


class _Media(dict[str, Any]):
    """An image, a sound or a file. A template may look into it, and write a placeholder for it."""

    def __repr__(self) -> str:
        raise TypeError("an image, a sound or a file has no text")


class _Parts(list[Any]):
    """Content that a template must take apart."""

    def __repr__(self) -> str:
        raise TypeError("a list of content parts has no text")


def refuse_media(value: Any) -> None:
    """For `tojson`, which would print a media part without asking for its repr."""
    if any(_media(value)):
        raise TypeError("an image, a sound or a file has no text")


def sealed(message: Message) -> Message:
    """The message, with its parts and media in types that refuse to be printed."""
    for name in _CONTENT_FIELDS:
        if isinstance(message.get(name), list | tuple | dict):
            message[name] = _seal(message[name], message["role"])
    for name in _MEDIA_FIELDS:
        if media := message.get(name):
            items = media if isinstance(media, list | tuple) else [media]
            hidden = [
                _Media(_without_data(m if isinstance(m, dict) else {"data": m})) for m in items
            ]
            message[name] = _Parts(hidden) if items is media else hidden[0]
    return message


def _seal(value: Any, role: str) -> Any:
    if isinstance(value, list | tuple):
        items = [_seal(item, role) for item in value]
        has_parts = any(map(_is_part, items))
        return _Parts(items) if has_parts else type(value)(items)
    if isinstance(value, dict):
        if _is_media(value, role):
            return _Media(_without_data(value))
        return {key: _seal(item, role) for key, item in value.items()}
    return _Binary() if isinstance(value, str) and _DATA_URL.match(value) else value


def _is_part(item: Any) -> bool:
    return _text(item) is not None or is_tool_result(item) or any(_media(item))


def is_tool_result(part: Any) -> bool:
    """Anthropic's shape, in a user's message or, for a tool that the server ran, an assistant's."""
    kind = part.get("type") if isinstance(part, dict) else None
    return isinstance(kind, str) and kind.endswith("tool_result")


def describe(content: Any) -> str:
    """Completes "the content is ..."."""
    if isinstance(content, _Parts | _Media) and any(_media(content)):
        return "not text but has an image, a sound or a file"
    return f"of type {'list' if isinstance(content, _Parts) else type(content).__name__}"


def _is_media(part: dict[Any, Any], role: str) -> bool:
    kind = part.get("type")
    if kind is None:
        # A tool's result is any JSON, where `image` may well be a field like the others.
        return role != "tool" and len(part) == 1 and bool(_MEDIA.fullmatch(str(*part)))
    if kind in _FILE_TYPES:
        source = part.get("source")
        is_text = isinstance(source, dict) and source.get("type") in ("text", "content")
        return not is_text and not _FILE_KEYS.isdisjoint(part)
    return bool(_MEDIA.fullmatch(str(kind)))


def _without_data(value: Any, key: object = None) -> Any:
    """A media part without its encoded bytes. Its address stays, which some templates print."""
    if isinstance(value, dict):
        return {name: _without_data(item, name) for name, item in value.items()}
    if isinstance(value, str):
        is_data = key in ("data", "file_data", "base64", "blob") or _DATA_URL.match(value)
        return _Binary() if is_data or len(value) > 4096 else value
    return value


def _media(value: Any) -> Iterator[bool]:
    """Yields once for each image, sound or file."""
    if isinstance(value, _Media | _Binary):
        yield True
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _media(item)


def count_media(message: Message) -> int:
    return sum(_media(message))


def _text(part: Any) -> str | None:
    is_text = isinstance(part, dict) and part.get("type") in _TEXT_TYPES
    return part["text"] if is_text and isinstance(part.get("text"), str) else None


def _without_media(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            k: _without_media(v) for k, v in value.items() if not isinstance(v, _Media | _Binary)
        }
    if isinstance(value, list | tuple):
        return type(value)(_without_media(v) for v in value if not isinstance(v, _Media | _Binary))
    return value


def texts(message: Message) -> Iterator[str]:
    """What a message's fields other than its role and media have for a tokenizer to count."""
    for name, value in _without_media(message).items():
        if isinstance(value, _Parts):
            yield from map(as_text, value)
        elif name != "role":
            yield as_text(value)


def as_text(value: Any) -> str:
    """A string or a text part as it is, and other data as JSON."""
    text = value if isinstance(value, str) else _text(value)
    try:
        return json.dumps(value, ensure_ascii=False, default=repr) if text is None else text
    except TypeError as error:
        raise InvalidTypeError(f"the chat cannot be counted: {error}") from None


def refuse_dropped(
    chat: dict[int, Message], text: str, text_with: Callable[[dict[int, Message]], str | None]
) -> None:
    """Refuses parts that leave no trace in `text`, as with a template that takes only a str.

    `text_with` renders the chat with some of its messages replaced. Templates treat each role in
    their own way, so each is tried once without its media, and once without its text.
    """
    trials: dict[tuple[str, str], dict[int, Message]] = collections.defaultdict(dict)
    for index, message in chat.items():
        if not any(isinstance(value, _Parts | _Media | _Binary) for value in message.values()):
            continue
        if count_media(message):
            trials[message["role"], "the image, sound or file"][index] = _without_media(message)
        content = message.get("content")
        if isinstance(content, _Parts) and any((_text(part) or "").strip() for part in content):
            others = _Parts(part for part in content if not _text(part))
            trials[message["role"], "the text parts"][index] = message | {"content": others}
    for (_, what), changed in trials.items():
        if text_with(changed) == text:
            raise UnsupportedError(
                f"the chat template leaves out {what} of messages[{min(changed)}], so the model "
                "would not see that: pass text as a str"
            )
