"""`Report`, and its three forms: terminal tables, JSON and a page."""

from __future__ import annotations

import dataclasses
import json
import os
from typing import Any

from rich.text import Text

from huozi import _core
from huozi.arguments import file_path
from huozi.errors import InvalidTypeError, InvalidValueError, OutOfRangeError
from huozi.evaluation import page, tables, terminal
from huozi.evaluation.results import Profile, Result, Size

_JSON_VERSION = 1
_TITLE = "Tokenizer comparison"


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """What `evaluate` returns. It prints as tables, and a notebook shows it with charts.

    `base` and `window` are None unless the corpora are parallel.
    """

    corpora: dict[str, Size]
    tokenizers: dict[str, Profile]
    base: str | None
    window: int | None

    def __getitem__(self, key: tuple[str, str]) -> Result:
        """`report[tokenizer, corpus]`, by their names."""
        if not isinstance(key, tuple) or len(key) != 2:
            raise InvalidTypeError(f"a report's index is [tokenizer, corpus], not [{key!r}]")
        for name, names in zip(key, (list(self.tokenizers), list(self.corpora)), strict=True):
            if name not in names:
                raise OutOfRangeError(f"the report has {names}, and not {name!r}")
        return self.tokenizers[key[0]].corpora[key[1]]

    def to_dict(self) -> dict[str, Any]:
        return {"version": _JSON_VERSION, **dataclasses.asdict(self)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_html(self) -> str:
        """A whole page that needs no other file."""
        return page.document(_TITLE, self._repr_html_())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page or the JSON, as the name's suffix says."""
        path = file_path("path", path)
        text = self.to_html() if is_page(path) else self.to_json() + "\n"
        _core.write_atomically(path, text.encode())

    def __repr__(self) -> str:
        notes = Text(f"{tables.LEGEND}\n{tables.warning(self)}".strip(), "dim")
        corpora, others = tables.corpus_tables(self), tables.other_tables(self)
        return terminal.render([*map(terminal.draw, corpora), notes, *map(terminal.draw, others)])

    def _repr_html_(self) -> str:
        names = f"{', '.join(self.tokenizers)} on {', '.join(self.corpora)}."
        charts = [self._chart(metric, "corpora") for metric in tables.METRICS]
        if self.base is not None:
            charts += [self._chart(metric, "fairness", self.base) for metric in tables.FAIRNESS]
        return page.fragment(
            [
                f"<h1>{_TITLE}</h1>",
                f"<p>{page.escape(names)}</p><p>{tables.warning(self)}</p>",
                '<div class="charts">',
                *charts,
                "</div><h2>Corpora</h2>",
                *map(page.draw, tables.corpus_tables(self)),
                f"<p>{tables.LEGEND}</p><h2>Tokenizers</h2>",
                *map(page.draw, tables.other_tables(self)),
            ]
        )

    def _chart(self, metric: tables.Metric, part: str, *base: str) -> str:
        groups = {
            corpus: [
                (
                    name + tables.mark(self, name, corpus, *base),
                    metric.of(getattr(profile, part)[corpus]),
                )
                for name, profile in self.tokenizers.items()
            ]
            for corpus in self.corpora
        }
        return page.chart(metric, groups)


def is_page(path: str) -> bool:
    """Whether `path` names a page or JSON. Any other name may be a corpus, and is refused."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in (".html", ".htm", ".json"):
        raise InvalidValueError(f"{path}: a report's name must end in .html or .json")
    return suffix != ".json"
