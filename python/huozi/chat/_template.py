"""Renders a chat template, and tells which added tokens the template or an assistant wrote.

Nothing is escaped in the other messages, so a template can trim, split or encode them as it likes.
The tokens that are to count carry a flag instead: see `_flags`.
"""

from __future__ import annotations

import contextlib
import datetime
import functools
import json
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.meta
import jinja2.parser
import jinja2.runtime
import jinja2.sandbox
import jinja2.utils
from jinja2 import nodes

from huozi.chat._content import is_tool_result, refuse_media
from huozi.chat._flags import Flags, Mark, spellings
from huozi.chat._rewrite import NAME, OwnText, Rewriter, literal
from huozi.errors import FormatError, InvalidValueError


class Template:
    """A compiled template, for one tokenizer.

    `added` has the ids of its added tokens, `special` the special ones among them, and `named`
    those that a template knows by a variable, such as `eos_token`.
    """

    def __init__(
        self,
        source: str,
        added: Mapping[str, int],
        special: Mapping[str, int],
        named: Mapping[str, str],
    ) -> None:
        environment = _environment()
        with _as_format_error():
            tree = environment.parse(source)
            # The optimizer folds constants in the tree that it is given, so it gets its own.
            self.variables = jinja2.meta.find_undeclared_variables(environment.parse(source))
            own = OwnText(tree)
            own_texts = own.texts()
        tokens = {**added, **special}
        used = {name: token for name, token in named.items() if name in self.variables}
        writable = "\0".join([*own_texts, *used.values()])
        spelled = _spelled(tokens, special, writable, source)
        # With a role of the caller's own, a template can build a token that it does not spell.
        initials = {char for char in set(writable) if not char.isalnum() and not char.isspace()}
        buildable = spelled | {token for token in tokens if token[0] in initials}
        header = own.prompt_text()

        self.guarded = {tokens[token] for token in spelled}
        self._spelled = spellings(spelled)
        self._buildable = buildable
        self._literals = set(map(literal, tree.find_all(nodes.Literal)))
        self._reserved = {*named.values(), *(t for t in spelled if t in source and t not in header)}
        self._flags = Flags({token: tokens[token] for token in buildable})
        self._named = {name: self.trust(token) for name, token in used.items()}
        self._add_filters(environment)
        with _as_format_error():
            flag = functools.partial(self._flags.set, tokens=self._spelled)
            tree = Rewriter(own, flag, {token[0] for token in buildable}).visit(tree)
            self._template = environment.from_string(tree.set_environment(environment))

    def trust(self, value: Any) -> Any:
        """A copy of the assistant's data, in which the tokens that the template spells count."""
        if type(value) is dict and not is_tool_result(value):
            keys = (key if NAME.fullmatch(str(key)) else self.trust(key) for key in value)
            return dict(zip(keys, map(self.trust, value.values()), strict=True))
        if isinstance(value, list | tuple):
            return type(value)(map(self.trust, value))
        if isinstance(value, str) and self._spelled.search(value):
            trusted = _Trusted(self._flags.set(value, self._spelled))
            trusted._quoted = lambda: self._flags.set(repr(value), self._spelled)
            return trusted
        return value

    def render(self, variables: dict[str, Any]) -> tuple[str, list[Mark]]:
        """The text, and the tokens in it that count."""
        try:
            return self._flags.read(self._template.render(self._named | variables))
        except Exception as error:
            # A template is a program, and can fail in any of Python's ways.
            problem = self._flags.plain(str(error))
            raise InvalidValueError(f"the chat template refused the chat: {problem}") from None

    def _built(self, value: Any, inputs: list[Any]) -> Any:
        """Flags what literals and roles spell together, as in `<|{{ role }}|>`.

        A role that the template does not know may name a token of its own, but not one that the
        template has another use for: `end` does not make `<|end|>`.
        """
        if not isinstance(value, str):
            return value
        unforeseen = list(_unforeseen(inputs))
        if not all(map(NAME.fullmatch, unforeseen)):
            return value
        reserved = () if self._literals.issuperset(unforeseen) else self._reserved
        return self._buildable_spellings.sub(
            lambda match: match[0] if match[0] in reserved else self._flags.flagged(match[0]), value
        )

    @functools.cached_property
    def _buildable_spellings(self) -> re.Pattern[str]:
        """Compiled on demand: a tokenizer may have thousands, and most templates build none."""
        return spellings(self._buildable)

    def _add_filters(self, environment: jinja2.sandbox.SandboxedEnvironment) -> None:
        """Adds the filters that `Rewriter` calls, and replaces those that flags would mislead."""
        flags = self._flags

        @jinja2.pass_context
        def call(
            context: jinja2.runtime.Context, value: Any, method: str, /, *args: Any, **kwargs: Any
        ) -> Any:
            if isinstance(value, str):
                return flags.call(value, method, *args, **kwargs)
            return environment.call(context, environment.getattr(value, method), *args, **kwargs)

        def replace(value: Any, old: Any, new: Any, count: int | None = None) -> Any:
            count = -1 if count is None else count
            return flags.call(str(value), "replace", str(old), str(new), count)

        def trim(value: Any, chars: str | None = None) -> Any:
            text = value if isinstance(value, str) else str(value)
            return text.strip() if chars is None else flags.call(text, "strip", chars)

        def tojson(value: Any, ensure_ascii: bool = False, *args: Any, **kwargs: Any) -> str:
            refuse_media(value)
            text = _tojson(value, False, *args, **kwargs)
            return flags.escape_non_ascii(text) if ensure_ascii else text

        def on_plain(function: Any) -> Any:
            return lambda *args, **kwargs: function(*flags.plain(args), **kwargs)

        filters: dict[str, Any] = environment.filters
        filters.update(_built=self._built, _plain=flags.plain, _call=call)
        filters.update(replace=replace, trim=trim, tojson=tojson)
        for name in ("e", "escape", "forceescape", "urlencode"):
            filters[name] = on_plain(filters[name])
        for name in ("==", "eq", "equalto", "!=", "ne", "in"):
            environment.tests[name] = on_plain(environment.tests[name])


def _spelled(
    tokens: Iterable[str], special: Container[str], writable: str, source: str
) -> set[str]:
    """The tokens in `writable` that are the template's own.

    `writable` is all the text that the template can write. Tokens of whitespace are left out, since
    every template has them and they do not mark who speaks. So is a plain word that is there only
    because the template prints a role or a number.
    """
    characters = set(writable)
    candidates = (token for token in tokens if token[0] in characters and token in writable)
    return {
        token
        for token in set(spellings(candidates).findall(writable))
        if token in special or (token.strip() and (token in source or not NAME.fullmatch(token)))
    }


def _unforeseen(inputs: list[Any]) -> Iterator[str]:
    """The values that the template did not expect. `inputs` nests (value, expected) pairs."""
    for item in inputs:
        if isinstance(item, list):
            yield from _unforeseen(item)
        elif str(item[0]) not in item[1]:
            yield str(item[0])


class _Trusted(str):
    """Flagged text that keeps its flags when a list or dict that holds it is printed."""

    _quoted: Any

    def __repr__(self) -> str:
        return str(self._quoted())


@contextlib.contextmanager
def _as_format_error() -> Iterator[None]:
    try:
        yield
    except (jinja2.TemplateSyntaxError, SyntaxError) as error:
        raise FormatError(f"chat template, line {error.lineno}: {error.args[0]}") from None
    except RecursionError:
        raise FormatError("the chat template is nested too deeply") from None


class _Generation(jinja2.ext.Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing in it."""

    tags = {"generation"}

    def parse(self, parser: jinja2.parser.Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


class _Namespace(jinja2.utils.Namespace):
    """Holds no name that Python could take for one of its own hooks."""

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        jinja2.utils.Namespace.__init__(self)
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise jinja2.exceptions.SecurityError(f"a namespace cannot hold {name!r}")
        jinja2.utils.Namespace.__setitem__(self, name, value)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own escapes HTML and sorts keys, which models were not trained on."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _environment() -> jinja2.sandbox.SandboxedEnvironment:
    """The dialect of transformers. A template is a stranger's code, so it is given no classes."""
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, jinja2.ext.loopcontrols]
    )

    def make_dict(*args: Any, **kwargs: Any) -> dict[Any, Any]:
        return dict(*args, **kwargs)

    vars(make_dict)["fromkeys"] = lambda *args: dict.fromkeys(*args)
    environment.filters["tojson"] = _tojson
    environment.globals.update(
        raise_exception=_raise_exception,
        strftime_now=lambda format: datetime.datetime.now().strftime(format),
        dict=make_dict,
        namespace=lambda *args, **kwargs: _Namespace(*args, **kwargs),
    )
    return environment
