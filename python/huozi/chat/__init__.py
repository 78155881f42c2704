"""`Tokenizer.encode_chat` and `Tokenizer.fit_chat`, which document the arguments."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

from huozi import _core
from huozi._arguments import whole
from huozi.chat import _content, _messages, _omissions, _prompt, _turns
from huozi.errors import InvalidValueError, UnsupportedError


class FittedChat(NamedTuple):
    """What `Tokenizer.fit_chat` returns.

    Attributes:
        messages: The caller's own messages that were kept.
        ids: Their ids, or None if there is no chat template.
        dropped: The messages that did not fit.
        n_tokens: What the kept messages count. Without a template, it is an estimate.
    """

    messages: list[Any]
    ids: list[int] | None
    dropped: list[Any]
    n_tokens: int


class Request(NamedTuple):
    """All but the messages that decides a prompt."""

    add_generation_prompt: bool
    tools: Iterable[object] | None
    chat_template: str | None
    variables: dict[str, object]

    def template_variables(self) -> dict[str, Any]:
        tools = _messages.read_tools(self.tools)
        return self.variables | {
            "add_generation_prompt": self.add_generation_prompt,
            "tools": tools,
        }


class Budget(NamedTuple):
    """The room for a chat, and what to count for that which has no ids."""

    max_tokens: int
    reserve: int
    overhead: int
    media_tokens: int | None


def encode_chat(
    tokenizer: _core.Tokenizer, messages: Iterable[object], request: Request
) -> list[int]:
    encode = _prompt.encoder(tokenizer, request.chat_template, request.template_variables())
    if encode is None:
        raise InvalidValueError(
            "this tokenizer has no chat template: load the model's folder or Hub id rather than "
            "one file, or pass chat_template="
        )
    _, chat = _messages.read_messages(messages)
    return encode(dict(enumerate(chat)))


def fit_chat(
    tokenizer: _core.Tokenizer, messages: Iterable[object], request: Request, budget: Budget
) -> FittedChat:
    room = whole("max_tokens", budget.max_tokens, 0) - whole("reserve", budget.reserve, 0)
    overhead = whole("overhead", budget.overhead, 0)
    variables = request.template_variables()
    encode = _prompt.encoder(tokenizer, request.chat_template, variables)
    if encode is None:
        for name in _omissions.given_variables(request.variables):
            raise UnsupportedError(
                f"{name}= is not an option of this call, and there is no chat template to read it"
            )
    given, chat = _messages.read_messages(messages)
    allowances = _turns.media_allowances(chat, budget.media_tokens)
    leading = itertools.takewhile(lambda message: message["role"] in _messages.SYSTEM_ROLES, chat)
    system_end = len(list(leading))

    def kept_from(start: int) -> FittedChat:
        """The system prompt, and the messages from `start` on."""
        kept = {index: chat[index] for index in [*range(system_end), *range(start, len(chat))]}
        n_tokens = sum(allowances[index] for index in kept)
        ids = encode(kept) if encode else None
        if ids is not None:
            n_tokens += len(ids)
        else:
            texts = [text for message in kept.values() for text in _content.texts(message)]
            texts += map(_content.as_text, variables["tools"] or [])
            n_tokens += sum(tokenizer.count(text, add_special_tokens=False) for text in texts)
            n_tokens += overhead * (len(kept) + request.add_generation_prompt)
        return FittedChat([given[index] for index in kept], ids, given[system_end:start], n_tokens)

    starts = _turns.turn_starts(chat, system_end)
    tried = {0: kept_from(starts[0])}
    if tried[0].n_tokens > room:
        raise InvalidValueError(
            f"the system prompt and the newest turn take {tried[0].n_tokens} tokens, but "
            f"max_tokens={budget.max_tokens} less reserve={budget.reserve} leaves {room}"
        )

    def fits(turn: int) -> bool:
        tried[turn] = kept_from(starts[turn])
        return tried[turn].n_tokens <= room

    return tried[_turns.last_that_fits(len(starts), fits)]
