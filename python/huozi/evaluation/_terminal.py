"""Draws for a terminal. Users' text goes to Rich as `Text`, in which markup has no meaning."""

from __future__ import annotations

from collections.abc import Iterable

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from huozi._escaping import printable
from huozi.evaluation._tables import Table

_UNLIMITED = 10_000


def _console() -> Console:
    console = Console(force_jupyter=False)
    # In fewer columns Rich would cut figures short; a terminal's own wrapping loses nothing.
    console.width = max(console.width, 80) if console.is_terminal else _UNLIMITED
    return console


def has_colour() -> bool:
    """With only 16 colours, the pale backgrounds of neighbouring tokens would be the same."""
    console = _console()
    return console.color_system in ("256", "truecolor") and not console.no_color


def render(blocks: Iterable[RenderableType], wrap: bool = True) -> str:
    """The blocks with blank lines between them, styled only if standard output is a terminal."""
    console = _console()
    with console.capture() as capture:
        for block in blocks:
            console.print(block, soft_wrap=not wrap)
            console.print()
    text = capture.get().removesuffix("\n\n")
    return "\n".join(map(str.rstrip, text.split("\n"))) if wrap else text


def draw(table: Table) -> Group:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for place, heading in enumerate(table.headings):
        if place < table.labels:
            grid.add_column(heading, overflow="fold")
        else:
            grid.add_column(heading, justify="right", no_wrap=True)
    for row in table.rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    console = _console()
    if table.labels == 1 and console.measure(grid).maximum >= console.width:
        grid.padding = (0, 0, 0, 0)
    title = Text.assemble((printable(table.title), "bold"), (f": {printable(table.note)}", "dim"))
    return Group(title, grid)
