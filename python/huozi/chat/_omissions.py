"""Refuses a chat of which the template would silently leave something out.

Templates skip what they do not know. To find that out, the chat is rendered again with a part of
it changed: if the prompt stays the same, the model would never have seen that part.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from huozi.chat._content import Message
from huozi.chat._messages import ASSISTANT_ROLES, CALL_FIELDS
from huozi.errors import UnsupportedError

# Passed to every template, whether or not it reads them.
_STANDARD = ("messages", "add_generation_prompt", "tools", "documents")
# Marks a string, to look for it in the prompt.
# Digits pass unchanged through changes of case, escaping and `tojson`.
_PROBE = "73019462850"

# What to write in place of the keywords of transformers' `apply_chat_template`.
_HINTS = {
    "tokenize": "The result is always ids, and tok.decode(ids) gives their text. ",
    "return_tensors": "The result is a list of ids: write torch.tensor([ids]). ",
    "return_dict": "The result is a list of ids. ",
    "truncation": "To drop old turns, write tok.fit_chat(messages, max_tokens). ",
    "max_length": "To drop old turns, write tok.fit_chat(messages, max_tokens). ",
}


def given_variables(variables: dict[str, Any]) -> dict[str, Any]:
    """The variables, less any `tools` or `documents` that are empty."""
    return {name: value for name, value in variables.items() if name not in _STANDARD or value}


def refuse_unread(read: Collection[str], variables: dict[str, Any]) -> None:
    for name in given_variables(variables):
        if name in read or name == "add_generation_prompt":
            continue
        if name in _STANDARD:
            raise UnsupportedError(
                f"the chat template never reads {name}, so the model would not see them: describe "
                "them in a message, or pass a chat_template= that reads them"
            )
        options = {*read, *_STANDARD, "chat_template", "reserve", "overhead", "media_tokens"}
        near = difflib.get_close_matches(name, sorted(options - {name}), n=1, cutoff=0.75)
        raise UnsupportedError(
            f"{name}= is not an option of this call, and the chat template never reads it. "
            + (f"Did you mean {near[0]}=? " if near else _HINTS.get(name, ""))
            + f"The template reads: {', '.join(sorted(read)) or 'nothing'}"
        )


def refuse_dropped_items(
    name: str, items: Sequence[Any], text: str, text_with: Callable[..., str | None]
) -> None:
    """Refuses a tool or document if the prompt would be the same with another in its place.

    One rendering, with a number in each item's strings, clears all those whose number shows.
    """
    numbered = [_labelled(item, f"{_PROBE}{index}_") for index, item in enumerate(items)]
    probed = text_with(**{name: numbered})
    if probed is None:  # The change made the template fail, so it does read them.
        return
    shown = _shown_numbers(probed)
    for index, item in enumerate(items):
        if index in shown or numbered[index] == item or _is_deferred(item):
            continue
        if text_with(**{name: [*items[:index], numbered[index], *items[index + 1 :]]}) == text:
            raise UnsupportedError(
                f"the chat template leaves {name}[{index}] out of this chat, so the model would "
                "not see it"
            )


def refuse_dropped_messages(
    chat: dict[int, Message], text: str, text_with: Callable[[dict[int, Message]], str | None]
) -> None:
    """Refuses a message, or its tool calls, if the prompt would be the same with other text there.

    A template silently skips a role that it does not know. Some shorten an assistant's
    earlier replies on purpose, so of those only the calls are checked.
    """
    fields = []
    for index, message in chat.items():
        for field in CALL_FIELDS if message["role"] in ASSISTANT_ROLES else ["content"]:
            value = message.get(field)
            is_text = isinstance(value, str) and value.strip()
            if is_text or (value and field != "content"):
                fields.append((index, field))
    # Content is nearly always written as it is, and in order, which needs no second rendering.
    cursor = 0
    for index, field in fields:
        value = chat[index][field]
        cursor = text.find(value.strip(), cursor) if isinstance(value, str) else -1
        if cursor < 0:
            break
    else:
        return
    probed: dict[int, Message] = {}
    for number, (index, field) in enumerate(fields):
        numbered = _labelled(chat[index][field], f"{_PROBE}{number}_")
        probed[index] = probed.get(index, chat[index]) | {field: numbered}
    rendered = text_with(probed)
    if rendered is None:  # The change made the template fail, so it does read them.
        return
    shown = _shown_numbers(rendered)
    if not shown:  # The template writes no message at all, which its caller will see.
        return
    for number, (index, field) in enumerate(fields):
        changed = chat[index] | {field: probed[index][field]}
        if number not in shown and changed != chat[index] and text_with({index: changed}) == text:
            raise UnsupportedError(
                f"the chat template leaves out the {field} of messages[{index}], whose role is "
                f"{chat[index]['role']!r}, so the model would not see that"
            )


def _shown_numbers(text: str) -> set[int]:
    return set(map(int, re.findall(f"{_PROBE}([0-9]{{1,9}})_", text)))


def _is_deferred(tool: Any) -> bool:
    """Whether the caller asks that the tool be left out until the model searches for it."""
    if not isinstance(tool, dict):
        return False
    return bool(tool.get("defer_loading")) or _is_deferred(tool.get("function"))


def _labelled(value: Any, label: str) -> Any:
    """Data of the same shape and `type`, with `label` at both ends of each string."""
    if isinstance(value, dict):
        return {k: v if k == "type" else _labelled(v, label) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_labelled(item, label) for item in value]
    return label + value + label if isinstance(value, str) else value
