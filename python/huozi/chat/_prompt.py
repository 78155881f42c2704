"""Chooses and compiles a tokenizer's chat template, and turns messages into ids with it."""

from __future__ import annotations

import bisect
import functools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from huozi import _core
from huozi._arguments import require, string
from huozi.chat import _content, _omissions
from huozi.chat._content import Message
from huozi.chat._flags import Mark
from huozi.chat._messages import ASSISTANT_FIELDS, ASSISTANT_ROLES, plain_copy, with_reasoning
from huozi.errors import InvalidValueError

if TYPE_CHECKING:
    from huozi.chat._template import Template

# For each tokenizer, a cache of its compiled templates.
_compilers: weakref.WeakKeyDictionary[_core.Tokenizer, Callable[[str], Template]]
_compilers = weakref.WeakKeyDictionary()


def encoder(
    tokenizer: _core.Tokenizer, chat_template: str | None, variables: dict[str, Any]
) -> Callable[[dict[int, Message]], list[int]] | None:
    """A function from messages to ids, or None if there is no template.

    `chat_template` is a template's name or its source. The function takes each message under its
    index in the caller's list, so that an error can name it.
    """
    named = _core.chat_templates(tokenizer)
    if chat_template is None:
        if not named:
            return None
        uses_tools = variables["tools"] is not None and "tool_use" in named
        chat_template = "tool_use" if uses_tools else "default"
    string("chat_template", chat_template)
    if chat_template not in named and "{" not in chat_template:
        raise InvalidValueError(f"there is no chat template {chat_template!r}, only {list(named)}")
    template = _compile(tokenizer, named.get(chat_template, chat_template))
    _omissions.refuse_unread(template.variables, variables)
    context = {"documents": None, **plain_copy(variables)}

    def render(chat: dict[int, Message], **changes: Any) -> tuple[str, list[Mark]]:
        messages = [with_reasoning(_trusted(message, template)) for message in chat.values()]
        return template.render(context | changes | {"messages": messages})

    def encode(chat: dict[int, Message]) -> list[int]:
        try:
            text, marks = render(chat)
        except InvalidValueError:
            _blame_content(render, chat)
            raise

        def text_with(changed: dict[int, Message], **changes: Any) -> str | None:
            try:
                return render(chat | changed, **changes)[0]
            except InvalidValueError:
                return None

        for name in ("tools", "documents"):
            if isinstance(items := context[name], list | tuple) and items:
                _omissions.refuse_dropped_items(name, items, text, functools.partial(text_with, {}))
        _content.refuse_dropped(chat, text, text_with)
        _omissions.refuse_dropped_messages(chat, text, text_with)
        guarded = list(template.guarded.union(id for _, _, id in marks))
        return tokenizer._encode_marked(text, marks, guarded, add_special_tokens=False)

    return encode


def _trusted(message: Message, template: Template) -> Message:
    """The message, in which the template's tokens count wherever an assistant wrote them."""
    if message["role"] not in ASSISTANT_ROLES:
        return message
    return {k: template.trust(v) if k in ASSISTANT_FIELDS else v for k, v in message.items()}


def _blame_content(
    render: Callable[[dict[int, Message]], object], chat: dict[int, Message]
) -> None:
    """If rendering failed because a message's content is not text, names that message."""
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
        kind = "missing or None" if content is None else _content.describe(content)
        raise InvalidValueError(
            f"the content of messages[{index}] is {kind}, where the chat template needs a str"
        ) from None


def _compile(tokenizer: _core.Tokenizer, source: str) -> Template:
    if tokenizer not in _compilers:
        require("jinja2", "a chat template", "'huozi[chat]'")
        from huozi.chat._template import Template

        roles = _core.roles(tokenizer).items()
        compiler = functools.partial(
            Template,
            added=tokenizer._added_tokens(),
            special=dict(tokenizer.special_tokens),
            named={f"{role}_token": tokenizer.id_to_token(id) or "" for role, id in roles},
        )
        _compilers[tokenizer] = functools.lru_cache(maxsize=32)(compiler)
    return _compilers[tokenizer](source)
