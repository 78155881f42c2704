"""`Report`, and its three forms: terminal tables, JSON and a page."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from typing import Any, NamedTuple

from rich.text import Text

from huozi import _core, _overwriting
from huozi._arguments import file_path
from huozi.errors import InvalidValueError
from huozi.evaluation import _page, _tables, _terminal
from huozi.evaluation.results import Findings

_JSON_VERSION = 1
_TITLE = "Tokenizer comparison"


class Inputs(NamedTuple):
    """The paths that a report was made from, as far as they are known."""

    corpora: tuple[str, ...] = ()
    tokenizers: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, repr=False)
class Report(Findings):
    """What `evaluate` returns. It prints as tables, and a notebook shows it with charts.

    `report[tokenizer, corpus]` has the figures for one pair of names.

    Attributes:
        corpora: The size of each corpus, by name.
        tokenizers: All that was found about each tokenizer, by name.
        base: The corpus that the others are compared with, or None unless they are parallel.
        window: The size of the context for that comparison, or None likewise.
    """

    _inputs: Inputs = dataclasses.field(default=Inputs(), compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, in plain dicts and lists."""
        fields = dataclasses.asdict(dataclasses.replace(self, _inputs=Inputs()))
        del fields["_inputs"]
        return {"version": _JSON_VERSION, **fields}

    def to_json(self) -> str:
        """`to_dict` as JSON text."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_html(self) -> str:
        """A whole page that needs no other file."""
        return _page.document(_TITLE, self._repr_html_())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report. A file that it was made from is never replaced.

        Args:
            path: A name that ends in .html for a page, or in .json.
        """
        path = file_path("path", path)
        # A loaded tokenizer has no path, so any tokenizer at the target may be one of the inputs.
        real = os.path.realpath(path)
        nearby = [path, os.path.dirname(path) or os.curdir, os.path.dirname(real)]
        suspects = filter(_overwriting.holds_tokenizer, nearby if os.path.isfile(path) else [])
        tokenizers = [*self._inputs.tokenizers, *suspects]
        _overwriting.check([path], is_report, corpora=self._inputs.corpora, tokenizers=tokenizers)
        text = self.to_html() if is_page(path) else self.to_json() + "\n"
        _core.write_atomically(path, text.encode())

    def __repr__(self) -> str:
        notes = Text(f"{_tables.LEGEND}\n{_tables.warning(self)}".strip(), "dim")
        corpora = _tables.corpus_tables(self)
        others = _tables.other_tables(self)
        return _terminal.render(
            [*map(_terminal.draw, corpora), notes, *map(_terminal.draw, others)]
        )

    def _repr_html_(self) -> str:
        names = f"{', '.join(self.tokenizers)} on {', '.join(self.corpora)}."
        charts = [self._chart(metric, "corpora") for metric in _tables.METRICS]
        if self.base is not None:
            charts += [self._chart(metric, "fairness", self.base) for metric in _tables.FAIRNESS]
        return _page.fragment(
            [
                f"<h1>{_TITLE}</h1>",
                f"<p>{_page.escape(names)}</p><p>{_tables.warning(self)}</p>",
                '<div class="charts">',
                *charts,
                "</div><h2>Corpora</h2>",
                *map(_page.draw, _tables.corpus_tables(self)),
                f"<p>{_tables.LEGEND}</p><h2>Tokenizers</h2>",
                *map(_page.draw, _tables.other_tables(self)),
            ]
        )

    def _chart(self, metric: _tables.Metric, part: str, *base: str) -> str:
        groups = {
            corpus: [
                (
                    name + _tables.mark(self, name, corpus, *base),
                    metric.of(getattr(profile, part)[corpus]),
                )
                for name, profile in self.tokenizers.items()
            ]
            for corpus in self.corpora
        }
        return _page.chart(metric, groups)


def is_report(path: str) -> bool:
    """Whether the file at `path` is a saved report, or empty."""
    with open(path, "rb") as file:
        head = file.read(1024)
    is_json = re.match(rb'\{\s*"version": \d+,\s*"corpora":', head) is not None
    return not head or is_json or f"<title>{_TITLE}</title>".encode() in head


def is_page(path: str) -> bool:
    """Whether `path` names a page or JSON. Any other name may be a corpus, and is refused."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in (".html", ".htm", ".json"):
        raise InvalidValueError(f"{path}: a report's name must end in .html or .json")
    return suffix != ".json"
