"""A report's figures as tables of text, which the terminal and the page both draw."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from huozi.evaluation.results import Findings

# A tokenizer that loses this share of the characters is marked, since losing text saves tokens.
_NOTABLE_LOSS = 0.01


class Metric(NamedTuple):
    field: str
    heading: str
    form: str
    title: str
    hint: str

    def of(self, result: object) -> Any:
        return getattr(result, self.field)


class Table(NamedTuple):
    """Its first `labels` columns are text, and the others are figures."""

    title: str
    note: str
    headings: list[str]
    rows: list[list[str]]
    labels: int = 1


METRICS = [
    Metric(
        "characters_per_token", "chars/\ntoken", ".2f", "Characters per token", "More is denser."
    ),
    Metric(
        "bytes_per_token", "bytes/\ntoken", ".2f", "Bytes per token", "Of UTF-8; more is denser."
    ),
    Metric(
        "tokens_per_word",
        "tokens/\nword",
        ".2f",
        "Tokens per word",
        "In Chinese, each character is a word.",
    ),
    Metric(
        "uncovered_character_share",
        "chars\nlost",
        "%",
        "Characters not covered",
        "They become UNK or are dropped.",
    ),
    Metric(
        "fragmented_character_share",
        "chars\nsplit",
        "%",
        "Characters split into bytes",
        "Each is spread over several tokens.",
    ),
    Metric(
        "round_trip_document_share",
        "docs\nexact",
        "%",
        "Documents that round-trip",
        "They decode to exactly their text.",
    ),
    Metric(
        "vocabulary_used_share",
        "vocab\nused",
        "%",
        "Vocabulary used",
        "Ids that occur at least once.",
    ),
    Metric(
        "proxy_bits_per_byte",
        "proxy\nbits/B",
        ".3f",
        "Bits per byte, only a proxy",
        "Of a trigram model on held-out text; fewer is better.",
    ),
]
FAIRNESS = [
    Metric(
        "tokens_per_base_token",
        "tokens/\nbase token",
        ".2f",
        "Tokens per base token",
        "For the same content; 1 is parity.",
    ),
    Metric(
        "window_in_base_tokens",
        "window in\nbase tokens",
        ",",
        "Context left",
        "The content that fits the window, in base tokens.",
    ),
]
LEGEND = (
    "chars lost: UNK or dropped. chars split: into bytes. docs exact: round trip.\n"
    "proxy bits/B: of a trigram model on held-out text; only a proxy for quality."
)


def figure(value: float | None, form: str) -> str:
    """`value` as text. A share shows as 0% or 100% only if it is exactly that."""
    if value is None:
        return "–"
    if form != "%":
        return format(value, form)
    if value in (0, 1):
        return f"{value:.0%}"
    return "<0.1%" if value < 0.001 else f"{min(value, 0.999):.1%}"


def mark(report: Findings, tokenizer: str, *corpora: str) -> str:
    lost = max(report[tokenizer, corpus].uncovered_character_share for corpus in corpora)
    return "*" if lost >= _NOTABLE_LOSS else ""


def warning(report: Findings) -> str:
    if not any(mark(report, name, *report.corpora) for name in report.tokenizers):
        return ""
    return (
        f"* Loses {_NOTABLE_LOSS:.0%} of the characters or more, which flatters its token counts."
    )


def corpus_tables(report: Findings) -> list[Table]:
    return [
        Table(
            corpus,
            ", ".join(f"{n:,} {unit[:-1] if n == 1 else unit}" for unit, n in vars(size).items()),
            ["", "tokens", *(metric.heading for metric in METRICS)],
            [
                [
                    name + mark(report, name, corpus),
                    f"{report[name, corpus].tokens:,}",
                    *_figures(METRICS, report[name, corpus]),
                ]
                for name in report.tokenizers
            ],
        )
        for corpus, size in report.corpora.items()
    ]


def other_tables(report: Findings) -> list[Table]:
    profiles = report.tokenizers.items()
    indentations = next(iter(report.tokenizers.values())).code.tokens_per_indentation
    tables = [
        Table(
            "Fairness",
            f"against {report.base}, in a window of {report.window or 0:,} tokens",
            ["", "corpus", *(metric.heading for metric in FAIRNESS)],
            [
                [name + mark(report, name, corpus, report.base), corpus, *_figures(FAIRNESS, each)]
                for name, profile in profiles
                for corpus, each in profile.fairness.items()
                if report.base is not None and corpus != report.base
            ],
            labels=2,
        ),
        Table(
            "Vocabulary",
            "over all the corpora",
            ["", "ids", "used"],
            [
                [name, f"{each.vocabulary_ids:,}", figure(each.vocabulary_used_share, "%")]
                for name, each in profiles
            ],
        ),
        Table(
            "Numbers",
            "of 2 to 9 digits",
            ["", "rule", "examples", "tokens/\ndigit"],
            [
                [
                    name,
                    each.numbers.rule,
                    _examples(each.numbers.examples),
                    figure(each.numbers.tokens_per_digit, ".2f"),
                ]
                for name, each in profiles
            ],
            labels=3,
        ),
        Table(
            "Identifiers",
            "aligned ones are cut only between their words",
            ["", "examples", "tokens/\nidentifier", "aligned"],
            [
                [
                    name,
                    _examples(each.code.examples) or "not covered",
                    figure(each.code.tokens_per_identifier, ".2f"),
                    figure(each.code.aligned_identifier_share, "%"),
                ]
                for name, each in profiles
            ],
            labels=2,
        ),
        Table(
            "Indentation",
            "tokens added to a line",
            ["", *indentations],
            [
                [name, *("lost" if n is None else str(n) for n in tokens.values())]
                for name, each in profiles
                for tokens in [each.code.tokens_per_indentation]
            ],
        ),
    ]
    return [table for table in tables if table.rows]


def _figures(metrics: Iterable[Metric], result: object) -> list[str]:
    return [figure(metric.of(result), metric.form) for metric in metrics]


def _examples(examples: list[list[str]]) -> str:
    return ", ".join("·".join(parts) for parts in examples)
