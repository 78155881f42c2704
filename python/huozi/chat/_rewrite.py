"""Finds the added tokens that a template spells, and rewrites its tree so that it flags them."""

from __future__ import annotations

import collections
import copy
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jinja2.visitor
from jinja2 import nodes

from huozi.chat._flags import STR_METHODS

NAME = re.compile(r"[\w-]*")
ROLES = ("system", "developer", "user", "assistant", "tool", "function", "ipython", "observation")

# An expression's possible values multiply with its parts, so only this many are tried.
_MAX_VALUES = 600
_MAX_VALUE_LENGTH = 1 << 16
_STR_FILTERS: dict[str, Callable[[str], str]] = {
    "upper": str.upper,
    "lower": str.lower,
    "capitalize": str.capitalize,
    "title": str.title,
    "trim": str.strip,
    "string": str,
}


def is_role(node: nodes.Node) -> bool:
    match node:
        case nodes.Getattr(attr="role") | nodes.Getitem(arg=nodes.Const(value="role")):
            return True
        case nodes.Call(node=nodes.Getattr(attr="get"), args=[nodes.Const(value="role"), *_]):
            return True
    return False


def literal(node: nodes.Node) -> str | None:
    match node:
        case nodes.TemplateData(data=text) | nodes.Const(value=str(text)):
            return text
    return None


def _operands(node: nodes.Node) -> list[nodes.Expr]:
    """What an output statement, a `~` or a chain of `+` joins."""
    if isinstance(node, nodes.Output | nodes.Concat):
        return node.nodes
    operands: list[Any] = []
    while isinstance(node, nodes.Add):
        operands.append(node.right)
        node = node.left
    operands.append(node)
    return operands[::-1]


class OwnText:
    """The template's own text: expressions of literals and roles alone, and their values."""

    def __init__(self, tree: nodes.Template) -> None:
        self._tree = tree
        self._variables: dict[str, list[str]] = {}
        sources = _sources(tree)
        for _ in range(3):  # Each pass resolves variables that are set from those of the last.
            for name, given in sources.items():
                if values := self._any_of(given):
                    self._variables[name] = values

    def values(self, node: nodes.Node | None) -> list[str]:
        """Strings that the node can evaluate to, or none if it depends on the caller's data."""
        if node is None:
            return []
        if (text := literal(node)) is not None:
            return [text]
        if is_role(node):
            return list(ROLES)
        match node:
            case nodes.Name():
                return self._variables.get(node.name, [])
            case nodes.Getattr(node=nodes.Name(name="loop"), attr="index" | "index0"):
                return list("0123456789")
            case nodes.CondExpr():
                return self._any_of([node.expr1, node.expr2 or nodes.Const("")])
            case nodes.Getitem(node=nodes.Dict(items=items)):
                return self._any_of([item.value for item in items])
            case nodes.Add() | nodes.Concat():
                return self.joined(_operands(node))
            case nodes.Filter(name="join", node=nodes.List(items=items), args=[]):
                return self.joined(items)
            case (
                nodes.Filter(name=name, node=inner, args=[])
                | nodes.Call(node=nodes.Getattr(node=inner, attr=name), args=[])
            ) if name in _STR_FILTERS:
                return list(map(_STR_FILTERS[name], self.values(inner)))
            case nodes.Mod(left=form, right=nodes.Tuple(items=args)):
                return self._formatted(form, "%s|%d", args)
            case nodes.Mod(left=form, right=arg):
                return self._formatted(form, "%s|%d", [arg])
            case nodes.Filter(name="format", node=form, args=args, kwargs=[]):
                return self._formatted(form, "%s|%d", args)
            case nodes.Call(node=nodes.Getattr(node=form, attr="format"), args=args, kwargs=[]):
                return self._formatted(form, r"\{\d*\}", args)
        return []

    def joined(self, parts: Sequence[nodes.Node]) -> list[str]:
        choices = itertools.product(*map(self.values, parts))
        values = map("".join, itertools.islice(choices, _MAX_VALUES))
        return [value[:_MAX_VALUE_LENGTH] for value in values]

    def runs(self, node: nodes.Node) -> Iterator[tuple[bool, list[nodes.Expr]]]:
        """The operands that `node` joins, in runs that are, or are not, the template's own."""
        for is_own, run in itertools.groupby(_operands(node), lambda n: bool(self.values(n))):
            yield is_own, list(run)

    def texts(self) -> set[str]:
        """All that the template can write or search for. A bare name counts only if written."""
        literals = filter(None, map(literal, self._tree.find_all(nodes.Literal)))
        texts = {text for text in literals if not NAME.fullmatch(text)}
        for node in self._tree.find_all((nodes.Output, nodes.Concat, nodes.Add)):
            for is_own, run in self.runs(node):
                texts.update(self.joined(run) if is_own else [])
        return texts.union(*self._variables.values())

    def prompt_text(self) -> str:
        """The literals of the header that `add_generation_prompt` asks for."""
        statements = (
            statement
            for branch in self._tree.find_all(nodes.If)
            for name in [branch.test, *branch.test.find_all(nodes.Name)]
            if isinstance(name, nodes.Name) and name.name == "add_generation_prompt"
            for statement in branch.body
        )
        return "".join(literal(n) or "" for s in statements for n in s.find_all(nodes.Literal))

    def _any_of(self, choices: Iterable[nodes.Node | None]) -> list[str]:
        values = list(map(self.values, choices))
        return list(dict.fromkeys(itertools.chain(*values)))[:_MAX_VALUES] if all(values) else []

    def _formatted(self, form: nodes.Node | None, field: str, args: list[nodes.Expr]) -> list[str]:
        pieces = re.split(field, (form and literal(form)) or "")
        if len(pieces) != len(args) + 1 or not args:
            return []
        pairs = zip(map(nodes.Const, pieces), [*args, nodes.Const("")], strict=True)
        return self.joined(list(itertools.chain(*pairs)))


def _sources(tree: nodes.Template) -> dict[str, list[nodes.Node | None]]:
    """For each variable, the expressions that it is given. None stands for an unknown one."""
    given: dict[int, list[nodes.Node | None]] = collections.defaultdict(list)
    for assign in tree.find_all(nodes.Assign):
        given[id(assign.target)].append(assign.node)
    macros = {macro.name: macro for macro in tree.find_all(nodes.Macro)}
    for call in tree.find_all(nodes.Call):
        if isinstance(call.node, nodes.Name) and call.node.name in macros:
            by_name = {keyword.key: keyword.value for keyword in call.kwargs}
            for index, parameter in enumerate(macros[call.node.name].args):
                passed = call.args[index] if index < len(call.args) else by_name.get(parameter.name)
                given[id(parameter)].append(passed)
    sources: dict[str, list[nodes.Node | None]] = collections.defaultdict(list)
    for name in tree.find_all(nodes.Name):
        if (name.name, name.ctx) == ("role", "param"):
            sources["role"].append(nodes.Getattr(name, "role", "load"))
        elif name.ctx != "load":
            sources[name.name] += given.get(id(name), [None])
    return sources


class Rewriter(jinja2.visitor.NodeTransformer):
    """Flags the tokens in literals, and has the template compare and search plain text.

    The result calls the filters `_built`, `_plain` and `_call`, which `Template` provides.
    """

    def __init__(self, own: OwnText, flag: Callable[[str], str], initials: set[str]) -> None:
        self._own = own
        self._flag = flag
        self._initials = initials  # The characters that a token can begin with.

    def visit_Const(self, node: nodes.Const) -> nodes.Node:
        return nodes.Const(self._flag_literal(node.value)) if isinstance(node.value, str) else node

    def visit_TemplateData(self, node: nodes.TemplateData) -> nodes.Node:
        return nodes.TemplateData(self._flag(node.data))

    def visit_Output(self, node: nodes.Output | nodes.Concat) -> nodes.Node:
        node.nodes = list(self._joined(node, nodes.Concat))
        return node

    visit_Concat = visit_Output

    def visit_Add(self, node: nodes.Add) -> nodes.Node:
        return _sum(list(self._joined(node, _sum)))

    def visit_Compare(self, node: nodes.Compare) -> nodes.Node:
        holders: list[nodes.Compare | nodes.Operand] = [node, *node.ops]
        operands = [holder.expr for holder in holders]
        is_blind = len(operands) == 2 and any(map(self._is_inert, operands))
        for holder in holders:
            operand = self.visit(holder.expr)
            holder.expr = operand if is_blind else _filter(operand, "_plain")
        return node

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        self.generic_visit(node)
        if not isinstance(node.node, nodes.Getattr) or node.node.attr not in STR_METHODS:
            return node
        args = [nodes.Const(node.node.attr), *node.args]
        return nodes.Filter(
            node.node.node, "_call", args, node.kwargs, node.dyn_args, node.dyn_kwargs
        )

    def _flag_literal(self, text: str) -> str:
        """A bare name may be a key, so it is flagged only where it is written, by `_built`."""
        return text if NAME.fullmatch(text) else self._flag(text)

    def _is_inert(self, node: nodes.Node) -> bool:
        """Whether comparing with the node gives the same answer with flags as without."""
        return isinstance(node, nodes.Const) and self._initials.isdisjoint(str(node.value))

    def _joined(
        self, node: nodes.Node, join: Callable[[list[nodes.Expr]], nodes.Expr]
    ) -> Iterator[nodes.Expr]:
        """The node's operands, with each run that could build a token made into one."""
        for is_own, run in self._own.runs(node):
            if is_own and self._has_loose_initial(run):
                inputs = self._inputs(run)
                yield _filter(join([self.visit(part) for part in run]), "_built", inputs)
            else:
                yield from map(self.visit, run)

    def _has_loose_initial(self, run: list[nodes.Expr]) -> bool:
        """Whether some token could begin in the run, other than those that are flagged already."""
        values = (value for part in run for value in self._own.values(part))
        return not all(self._initials.isdisjoint(self._flag_literal(value)) for value in values)

    def _inputs(self, parts: Iterable[nodes.Node]) -> nodes.List:
        """The roles and variables that get into `parts`, each with the values that are foreseen."""
        inputs: list[nodes.Expr] = []
        for node in parts:
            match node:
                case nodes.Expr() if is_role(node) or isinstance(node, nodes.Name):
                    foreseen = tuple(map(self._flag_literal, self._own.values(node)))
                    inputs.append(nodes.Tuple([node, nodes.Const(foreseen)], "load"))
                case nodes.Getattr(node=nodes.Name(name="loop")):
                    pass
                case nodes.CondExpr():
                    otherwise = self._inputs(filter(None, [node.expr2]))
                    # Visiting changes a node in place, and the original is visited later, so copy.
                    shared = {id(node.environment): node.environment}
                    test = self.visit(copy.deepcopy(node.test, shared))
                    inputs.append(nodes.CondExpr(test, self._inputs([node.expr1]), otherwise))
                case nodes.Getitem(node=table):
                    inputs.append(self._inputs([table]))
                case _:
                    inputs.append(self._inputs(node.iter_child_nodes()))
        return nodes.List([n for n in inputs if not isinstance(n, nodes.List) or n.items])


def _sum(operands: list[nodes.Expr]) -> nodes.Expr:
    total, *rest = operands
    for operand in rest:
        total = nodes.Add(total, operand)
    return total


def _filter(value: nodes.Expr, name: str, *args: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(value, name, list(args), [], None, None)
