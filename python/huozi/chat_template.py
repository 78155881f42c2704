"""Renders a chat template, and tells which special tokens the template itself wrote.

Nothing is escaped in the messages, so a template can trim, split or encode them as it likes. The
special tokens in the template's own text are swapped for secret numbers instead, and swapped back
after rendering. Any other spelling in the result is then known to be text, however it came about.
"""

from __future__ import annotations

import datetime
import itertools
import json
import re
import secrets
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.parser
import jinja2.sandbox
import jinja2.utils
import jinja2.visitor
from jinja2 import nodes

from huozi.errors import FormatError, InvalidValueError

_NAME = re.compile(r"[\w-]*")


class Template:
    """A compiled template, for a tokenizer with these special tokens."""

    def __init__(self, source: str, special_tokens: Iterable[str]) -> None:
        # Digits pass unchanged through changes of case, escaping and `tojson`.
        secret = f"{secrets.randbits(128):039}"
        tokens = sorted(filter(None, special_tokens), key=len, reverse=True)
        self._numbers = {token: f"{secret}{index:07}" for index, token in enumerate(tokens)}
        self._tokens = {number: token for token, number in self._numbers.items()}
        self._spelling = re.compile("|".join(map(re.escape, tokens)) or "(?!)")
        self._number = re.compile(f"({secret}[0-9]{{7}})")
        environment = _environment()
        environment.filters["_join_own"] = self._join_own
        try:
            tree = environment.parse(source)
            tree = _Hider(self, tree).visit(tree).set_environment(environment)
            self._template = environment.from_string(tree)
        except (jinja2.TemplateSyntaxError, SyntaxError) as error:
            raise FormatError(f"chat template, line {error.lineno}: {error.args[0]}") from None
        except RecursionError:
            raise FormatError("the chat template is nested too deeply") from None

    def hide(self, own: str) -> str:
        """Text that the template may use, with its special tokens kept as such."""
        return self._spelling.sub(lambda match: self._numbers[match[0]], own)

    def render(self, variables: dict[str, Any]) -> tuple[str, list[tuple[int, int]]]:
        """The text, and the (start, end) of each special token that the template put there."""
        try:
            return self._reveal(self._template.render(variables))
        except Exception as error:
            # A template is a program, and can fail in any of Python's ways.
            problem = self._reveal(str(error))[0]
            raise InvalidValueError(f"the chat template refused the chat: {problem}") from None

    def _reveal(self, rendered: str) -> tuple[str, list[tuple[int, int]]]:
        parts = self._number.split(rendered)
        parts[1::2] = [self._tokens[number] for number in parts[1::2]]
        ends = list(itertools.accumulate(map(len, parts)))
        # A normalized token may be matched together with the space before it.
        starts = [end - part.endswith(" ") for end, part in zip(ends, parts, strict=True)]
        return "".join(parts), list(zip(starts[::2], ends[1::2], strict=False))

    def _join_own(self, parts: list[Any], roles: list[int]) -> str:
        """Joins literals and roles, which may spell a token together, as in `<|{{ role }}|>`."""
        joined = "".join(map(str, parts))
        are_names = all(_NAME.fullmatch(str(parts[index])) for index in roles)
        return self.hide(joined) if are_names else joined


class _Hider(jinja2.visitor.NodeTransformer):
    """Rewrites a template so that it writes numbers for its special tokens."""

    def __init__(self, template: Template, tree: nodes.Template) -> None:
        self._hide = template.hide
        # The variables that only ever hold a literal or a role.
        self._names: set[str] = set()
        given = {id(assign.target): assign.node for assign in tree.find_all(nodes.Assign)}
        bound = [name for name in tree.find_all(nodes.Name) if name.ctx != "load"]
        for _ in range(2):  # The second pass finds those that are set from the first's.
            self._names = {name.name for name in bound} - {
                name.name
                for name in bound
                if not self._is_own(given.get(id(name)))
                and (name.name, name.ctx) != ("role", "param")
            }

    def _is_own(self, node: nodes.Node | None) -> bool:
        """Whether the value is the template's own, or a message's role."""
        match node:
            case nodes.TemplateData() | nodes.Const(value=str()):
                return True
            case nodes.Getattr(attr="role") | nodes.Getitem(arg=nodes.Const(value="role")):
                return True
            case nodes.Filter(name="upper" | "lower" | "capitalize" | "title" | "trim"):
                return self._is_own(node.node)
            case nodes.CondExpr():
                return self._is_own(node.expr1) and self._is_own(node.expr2)
        return isinstance(node, nodes.Name) and node.name in self._names

    def _joined(self, operands: Iterable[nodes.Expr]) -> Iterator[nodes.Expr]:
        """`operands`, with each run of the template's own made into one."""
        for is_own, group in itertools.groupby(operands, self._is_own):
            run = [self.visit(node) for node in group]
            if is_own and len(run) > 1:
                literals = (nodes.Const, nodes.TemplateData)
                roles = [i for i, node in enumerate(run) if not isinstance(node, literals)]
                yield nodes.Filter(
                    nodes.List(run), "_join_own", [nodes.Const(roles)], [], None, None
                )
            else:
                yield from run

    def visit_Const(self, node: nodes.Const) -> nodes.Node:
        node.value = self._hide(node.value) if isinstance(node.value, str) else node.value
        return node

    def visit_TemplateData(self, node: nodes.TemplateData) -> nodes.Node:
        node.data = self._hide(node.data)
        return node

    def visit_Output(self, node: nodes.Output | nodes.Concat) -> nodes.Node:
        node.nodes = list(self._joined(node.nodes))
        return node

    visit_Concat = visit_Output

    def visit_Add(self, node: nodes.Expr) -> nodes.Node:
        operands = []
        while isinstance(node, nodes.Add):
            operands.append(node.right)
            node = node.left
        total, *rest = self._joined([node, *reversed(operands)])
        for operand in rest:
            total = nodes.Add(total, operand)
        return total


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


def _environment() -> jinja2.Environment:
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
