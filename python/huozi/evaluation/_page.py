"""Draws HTML that needs no script and no network. Users' text enters only through `escape`."""

from __future__ import annotations

import html
from collections.abc import Iterable
from importlib import resources

from huozi._escaping import printable
from huozi.evaluation._tables import Metric, Table, figure

COLOURS = 6

# A bar is a tokenizer's name and its value.
Bars = list[tuple[str, float | None]]


def escape(text: str) -> str:
    return html.escape(printable(text))


def fragment(parts: Iterable[str]) -> str:
    """HTML whose styles reach nothing outside it, and which takes on its host's text colour."""
    style = resources.files("huozi.evaluation").joinpath("page.css").read_text("utf-8")
    return "\n".join([f'<div class="huozi"><style>\n{style}</style>', *parts, "</div>"])


def document(title: str, body: str) -> str:
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{escape(title)}</title>
</head>
<body style="max-width: 72rem; margin: 2rem auto; padding: 0 1rem">
{body}
</body>
</html>
"""


def chart(metric: Metric, groups: dict[str, Bars]) -> str:
    """One group of bars for each corpus, all on one scale from zero."""
    values = [value or 0 for bars in groups.values() for _, value in bars]
    top = 1 if metric.form == "%" else max(values) or 1
    rows = []
    for corpus, bars in groups.items():
        rows.append(f"<b>{escape(corpus)}</b>")
        rows += [
            f'<span>{escape(name)}</span><svg class="c{place % COLOURS}" aria-hidden="true">'
            f'<rect width="{(value or 0) / top:.2%}" height="100%" rx="2"/></svg>'
            f'<span class="figure">{escape(figure(value, metric.form))}</span>'
            for place, (name, value) in enumerate(bars)
        ]
    caption = f"<figcaption><h3>{metric.title}</h3><p>{metric.hint}</p></figcaption>"
    return "\n".join([f'<figure>{caption}<div class="bars">', *rows, "</div></figure>"])


def draw(table: Table) -> str:
    """Each cell also carries its heading, since a narrow screen shows a row as a list."""
    headings = [heading.replace("/\n", "/").replace("\n", " ") for heading in table.headings]
    kinds = ["label" if place < table.labels else "figure" for place in range(len(headings))]
    columns = list(zip(headings, kinds, strict=True))
    head = "".join(f'<th class="{kind}">{heading}</th>' for heading, kind in columns)
    rows = "".join(
        f"<tr><th>{escape(name)}</th>"
        + "".join(
            f'<td class="{kind}" data-heading="{heading}">{escape(cell)}</td>'
            for cell, (heading, kind) in zip(cells, columns[1:], strict=True)
        )
        + "</tr>\n"
        for name, *cells in table.rows
    )
    return (
        f"<h3>{escape(table.title)} <small>{escape(table.note)}</small></h3>\n"
        f"<table>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{rows}</tbody></table>"
    )
