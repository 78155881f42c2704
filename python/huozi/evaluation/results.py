"""What `evaluate` finds. docs/comparing.md defines each field.

A share is from 0 to 1, and None stands where a figure has no value.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    """A corpus, whatever the tokenizer."""

    documents: int
    characters: int
    bytes: int
    words: int


@dataclass(frozen=True)
class Result:
    """One tokenizer on one corpus."""

    tokens: int
    characters_per_token: float | None
    bytes_per_token: float | None
    tokens_per_word: float | None
    unknown_characters: int
    dropped_characters: int
    uncovered_character_share: float
    fragmented_character_share: float
    round_trip_document_share: float
    vocabulary_used_share: float
    proxy_bits_per_byte: float | None


@dataclass(frozen=True)
class Fairness:
    """One of several parallel corpora, against the base."""

    tokens_per_base_token: float | None
    window_in_base_tokens: int | None


@dataclass(frozen=True)
class Numbers:
    """How runs of digits are cut."""

    rule: str
    tokens_per_digit: float | None
    examples: list[list[str]]


@dataclass(frozen=True)
class Code:
    """How identifiers and indentation are cut."""

    tokens_per_identifier: float | None
    aligned_identifier_share: float | None
    examples: list[list[str]]
    tokens_per_indentation: dict[str, int | None]


@dataclass(frozen=True)
class Profile:
    """All that was found about one tokenizer."""

    vocabulary_ids: int
    vocabulary_used_share: float
    corpora: dict[str, Result]
    fairness: dict[str, Fairness]
    numbers: Numbers
    code: Code


def ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None
