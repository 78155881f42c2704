"""`Tokenizer.encode_chat` and `Tokenizer.fit_chat`."""

from __future__ import annotations

import bisect
import dataclasses
import difflib
import functools
import itertools
import re
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from huozi import _core
from huozi._arguments import require, whole
from huozi.chat import _content
from huozi.chat._content import Opaque
from huozi.chat._flags import Mark, without_surrogates
from huozi.errors import (
    InvalidTypeError,
    InvalidValueError,
    LimitError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from huozi.chat._template import Template

Message = dict[str, Any]

_MAX_DEPTH = 100
_SYSTEM_ROLES = ("system", "developer")
_ASSISTANT_ROLES = ("assistant", "model")
_RESULT_ROLES = ("tool", "function", "ipython")
_REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
_CALL_FIELDS = ("tool_calls", "function_call", "function_calls")
# What an assistant says itself. Its message may also carry tools' results, as `tool_responses`.
_ASSISTANT_FIELDS = ("content", "content_blocks", "tool_plan", *_CALL_FIELDS, *_REASONING_FIELDS)
# Passed to every template, whether or not it reads them.
_STANDARD = ("messages", "add_generation_prompt", "tools", "documents")
# Digits pass unchanged through changes of case, escaping and `tojson`.
_PROBE = "73019462850"

# For each tokenizer, a cache of its compiled templates.
_compilers: weakref.WeakKeyDictionary[_core.Tokenizer, Callable[[str], Template]]
_compilers = weakref.WeakKeyDictionary()


class FittedChat(NamedTuple):
    """The caller's own messages that were kept, their ids, and those that were dropped.

    Without a chat template there is no prompt, so `ids` is None and `n_tokens` is an allowance.
    """

    messages: list[Any]
    ids: list[int] | None
    dropped: list[Any]
    n_tokens: int


def encode_chat(
    tokenizer: _core.Tokenizer,
    messages: Iterable[Any],
    *,
    add_generation_prompt: bool = True,
    tools: Iterable[Any] | None = None,
    chat_template: str | None = None,
    **variables: Any,
) -> list[int]:
    """The ids of a chat in the model's template. Users and tools cannot write its tokens."""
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
    media_tokens: int | None = None,
    add_generation_prompt: bool = True,
    tools: Iterable[Any] | None = None,
    chat_template: str | None = None,
    **variables: Any,
) -> FittedChat:
    """Drops the oldest turns until the chat has at most `max_tokens - reserve` tokens.

    Without a template, each message and the reply's header count `overhead` more than their text.
    Each image, sound or file counts `media_tokens`, since only the model knows what it takes.
    """
    for name, value in [("max_tokens", max_tokens), ("reserve", reserve), ("overhead", overhead)]:
        whole(name, value, 0)
    variables |= {"add_generation_prompt": add_generation_prompt, "tools": _tools(tools)}
    encode = _encoder(tokenizer, chat_template, variables)
    if encode is None:
        for name in _given(variables).keys() - {"add_generation_prompt", "tools"}:
            raise UnsupportedError(
                f"{name}= is not an option of this call, and there is no chat template to read it"
            )
    given, chat = _messages(messages)
    allowances = _media_allowances(chat, media_tokens)
    system = len(list(itertools.takewhile(lambda m: m["role"] in _SYSTEM_ROLES, chat)))

    def measure(start: int) -> tuple[list[int] | None, int]:
        kept = {index: chat[index] for index in [*range(system), *range(start, len(chat))]}
        count = sum(allowances[index] for index in kept)
        if encode:
            return (ids := encode(kept)), count + len(ids)
        texts = [text for message in kept.values() for text in _content.texts(message)]
        texts += map(_content.as_text, variables["tools"] or [])
        count += sum(tokenizer.count(text, add_special_tokens=False) for text in texts)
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


def _media_allowances(chat: list[Message], media_tokens: int | None) -> list[int]:
    """The tokens to allow for each message's images, sounds and files."""
    counts = list(map(_content.count_media, chat))
    if media_tokens is not None:
        whole("media_tokens", media_tokens, 0)
    elif any(counts):
        index = next(index for index, count in enumerate(counts) if count)
        raise InvalidValueError(
            f"messages[{index}] has an image, a sound or a file, whose tokens a tokenizer cannot "
            "count: pass media_tokens=, the number to allow for each"
        )
    return [count * (media_tokens or 0) for count in counts]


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
    template = _compile(tokenizer, named.get(chat_template, chat_template))
    _refuse_unread(template, variables)
    context = {"documents": None, **_plain(variables)}

    def render(chat: dict[int, Message], **changes: Any) -> tuple[str, list[Mark]]:
        messages = [_with_reasoning(_trusted(message, template)) for message in chat.values()]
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
                _refuse_dropped(name, items, text, functools.partial(text_with, {}))
        _content.refuse_dropped(chat, text, text_with)
        _refuse_dropped_messages(chat, text, text_with)
        guarded = list(template.guarded.union(id for _, _, id in marks))
        return tokenizer._encode_marked(text, marks, guarded, add_special_tokens=False)

    return encode


def _trusted(message: Message, template: Template) -> Message:
    """The message, in which the template's tokens count wherever an assistant wrote them."""
    if message["role"] not in _ASSISTANT_ROLES:
        return message
    return {k: template.trust(v) if k in _ASSISTANT_FIELDS else v for k, v in message.items()}


def _given(variables: dict[str, Any]) -> dict[str, Any]:
    """The variables, less any `tools` or `documents` that are empty."""
    return {name: value for name, value in variables.items() if name not in _STANDARD or value}


def _refuse_unread(template: Template, variables: dict[str, Any]) -> None:
    for name in _given(variables):
        if name in template.variables or name == "add_generation_prompt":
            continue
        if name in _STANDARD:
            raise UnsupportedError(
                f"the chat template never reads {name}, so the model would not see them: describe "
                "them in a message, or pass a chat_template= that reads them"
            )
        read = sorted(template.variables)
        options = {*read, *_STANDARD, "chat_template", "reserve", "overhead", "media_tokens"}
        near = difflib.get_close_matches(name, sorted(options - {name}), n=1, cutoff=0.75)
        raise UnsupportedError(
            f"{name}= is not an option of this call, and the chat template never reads it. "
            + (f"Did you mean {near[0]}=? " if near else "")
            + f"The template reads: {', '.join(read) or 'nothing'}"
        )


def _refuse_dropped(
    name: str, items: Sequence[Any], text: str, text_with: Callable[..., str | None]
) -> None:
    """Refuses a tool or document if the prompt would be the same with another in its place.

    One rendering, with a number in each item's strings, clears all those whose number shows.
    """
    numbered = [_labelled(item, f"{_PROBE}{index}_") for index, item in enumerate(items)]
    probed = text_with(**{name: numbered})
    if probed is None:  # The template minded the change, so it reads them.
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


def _refuse_dropped_messages(
    chat: dict[int, Message], text: str, text_with: Callable[[dict[int, Message]], str | None]
) -> None:
    """Refuses a message, or its tool calls, if the prompt would be the same with other text there.

    A template skips a role that it does not know without a word. Some shorten an assistant's
    earlier replies on purpose, so of those only the calls are checked.
    """
    fields = []
    for index, message in chat.items():
        for field in _CALL_FIELDS if message["role"] in _ASSISTANT_ROLES else ["content"]:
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
    if rendered is None:  # The template minded the change, so it reads them.
        return
    shown = _shown_numbers(rendered)
    if not shown:  # It writes no message at all, which cannot pass unnoticed.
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


def _with_reasoning(message: Message) -> Message:
    """Templates know a message's reasoning by different names, so transformers fills them in."""
    for name in _REASONING_FIELDS:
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
    plain = [{k: v for k, v in message.items() if v is not None} for message in plain]
    return given, list(map(_content.sealed, plain))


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
        return without_surrogates(str.__str__(value))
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
    return Opaque.like(value)
