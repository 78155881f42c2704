"""How numbers, identifiers and indentation are cut. Every tokenizer gets the same probes."""

from __future__ import annotations

import itertools

from huozi import _core
from huozi.evaluation._measure import dropped_characters
from huozi.evaluation.results import Code, Numbers

# 100 numbers of each length from 2 to 9. The prime step spreads them evenly over the digits.
_NUMBERS = [
    str(10**zeros + place * 2654435761 % (9 * 10**zeros))
    for zeros in range(1, 9)
    for place in range(100)
]
_NUMBER_EXAMPLES = ["2024", "1234567", "1000000"]

_NAMES = """get user name, max buffer size, parse config file, is valid, read line, http request
    handler, total count, next token id, default timeout, create table, error message, start index,
    output path, load checkpoint, retry policy, thread pool, serialize response, num workers,
    on click, hash map, validate schema, current node, sort key, database connection, to string"""
_IDENTIFIERS = [
    parts
    for first, *rest in map(str.split, _NAMES.split(","))
    for parts in (
        [first, *(part for word in rest for part in ("_", word))],
        [first.upper(), *(part for word in rest for part in ("_", word.upper()))],
        [first, *map(str.capitalize, rest)],
        [first.capitalize(), *map(str.capitalize, rest)],
    )
]
_IDENTIFIER_EXAMPLES = ["getUserName", "MAX_BUFFER_SIZE", "parse_config_file"]

_INDENTATIONS = {f"{n} spaces": " " * n for n in (2, 4, 8, 16)} | {
    "1 tab": "\t",
    "3 tabs": "\t" * 3,
}


def numbers(tokenizer: _core.Tokenizer) -> Numbers:
    cuts = _cuts(tokenizer, _NUMBERS)
    if cuts is None:
        return Numbers("not covered", None, [])
    rules = {"single digits": (1, False), "whole numbers": (10, False)} | {
        f"groups of {size} from the {side}": (size, side == "right")
        for size in range(2, 9)
        for side in ("left", "right")
    }
    followed = (
        rule
        for rule, (size, from_right) in rules.items()
        if all(
            ends == _group_ends(len(number), size, from_right)
            for number, ends in zip(_NUMBERS, cuts, strict=True)
        )
    )
    rule = next(followed, "inconsistent")
    examples = _NUMBER_EXAMPLES
    if rule == "inconsistent":
        examples = [*examples, *_cut_unlike(cuts)]
    per_digit = _tokens(tokenizer, _NUMBERS) / sum(map(len, _NUMBERS))
    return Numbers(rule, per_digit, _examples(tokenizer, examples))


def code(tokenizer: _core.Tokenizer) -> Code:
    indentation = {name: _indentation(tokenizer, text) for name, text in _INDENTATIONS.items()}
    identifiers = ["".join(parts) for parts in _IDENTIFIERS]
    cuts = _cuts(tokenizer, identifiers)
    if cuts is None:
        return Code(None, None, [], indentation)
    aligned = sum(
        set(ends) <= set(itertools.accumulate(map(len, parts)))
        for parts, ends in zip(_IDENTIFIERS, cuts, strict=True)
    )
    return Code(
        tokens_per_identifier=_tokens(tokenizer, identifiers) / len(identifiers),
        aligned_identifier_share=aligned / len(identifiers),
        examples=_examples(tokenizer, _IDENTIFIER_EXAMPLES),
        tokens_per_indentation=indentation,
    )


def _ends(tokenizer: _core.Tokenizer, word: str) -> list[int] | None:
    """Where the tokens of `word` end, when it follows a space as in running text. None for UNK."""
    encoding = tokenizer.tokenize(f"= {word}", add_special_tokens=False)
    ends = (encoding.offsets[:, 1] - len("= ")).tolist()
    tokens = [(id, end) for id, end in zip(encoding.ids, ends, strict=True) if end > 0]
    return None if any(id == tokenizer.unk_id for id, _ in tokens) else [end for _, end in tokens]


def _cuts(tokenizer: _core.Tokenizer, words: list[str]) -> list[list[int]] | None:
    """The distinct ends in each word, or None unless the tokenizer covers every word."""
    found = [_ends(tokenizer, word) for word in words]
    if not all(found) or dropped_characters(tokenizer, set("".join(words))):
        return None
    return [sorted(set(ends)) for ends in found if ends]


def _tokens(tokenizer: _core.Tokenizer, words: list[str]) -> int:
    return sum(len(_ends(tokenizer, word) or ()) for word in words)


def _examples(tokenizer: _core.Tokenizer, words: list[str]) -> list[list[str]]:
    return [
        [word[start:end] for start, end in itertools.pairwise([0, *ends])]
        for word in words
        for ends in _cuts(tokenizer, [word]) or ()
    ]


def _group_ends(length: int, size: int, from_right: bool) -> list[int]:
    return sorted(range(length, 0, -size)) if from_right else [*range(size, length, size), length]


def _cut_unlike(cuts: list[list[int]]) -> list[str]:
    """The shortest two numbers that are equally long and cut differently, if there are any."""
    for (one, ends), (other, other_ends) in itertools.pairwise(zip(_NUMBERS, cuts, strict=True)):
        if len(one) == len(other) and ends != other_ends:
            return [one, other]
    return []


def _indentation(tokenizer: _core.Tokenizer, indentation: str) -> int | None:
    """The tokens that indenting a line adds, or None if the indentation does not come back."""
    flat, indented = (
        tokenizer.encode(f"if x:\n{margin}return", add_special_tokens=False)
        for margin in ("", indentation)
    )
    return len(indented) - len(flat) if f"\n{indentation}" in tokenizer.decode(indented) else None
