"""Reads word lists: one word a line, words and numbers in columns, or JSON."""

from __future__ import annotations

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from huozi.errors import FormatError, InvalidValueError, file_error

#: A row's line number (in JSON, its entry's) and its cells.
Row = tuple[int, list[str]]

_ROLES = {
    **dict.fromkeys(["word", "words", "token", "term", "phrase", "词", "词语", "词条"], "word"),
    **dict.fromkeys(["id", "word_id", "token_id", "index", "编号"], "id"),
    **dict.fromkeys(["frequency", "freq", "count", "weight", "词频", "频率", "次数"], "frequency"),
}
# Each text matches in only one way, so a failed match takes linear time.
_NUMBER = re.compile(r"[-+]?(\d+(?:\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_INTEGER = re.compile(r"[-+]?\d{1,15}(\.00?)?", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}\.\d{3}", re.ASCII)
# A word may hold spaces. After it comes a number, and in jieba's dictionary a part of speech.
_SPACED = re.compile(rf"(.*?\S) +({_NUMBER.pattern})(?: +([A-Za-z]+))?", re.ASCII)
_JSON = re.compile(r'\s*(\{\s*"|\[\s*("|[\[{]\s*"))')
#: The layout is judged from this many rows, and then holds for all.
_SAMPLE = 1000
_PLAIN = 'If each whole line is a word, pass columns=["word"].'


def read_word_list(
    path: str | os.PathLike[str], unk: str, columns: Sequence[str] | None, counted: bool
) -> tuple[dict[str, int] | list[str], dict[str, float] | None]:
    """The words, with ids if the file has them, and their frequencies if it has those.

    With `counted`, a column of numbers that has no name holds frequencies.
    """
    if columns is not None and (isinstance(columns, str) or "word" not in columns):
        raise InvalidValueError(f'columns must be a list that includes "word", not {columns!r}')
    suffix = Path(path).suffix.lower()
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise FormatError("not UTF-8 text: it has NUL bytes")
        if suffix == ".json" or (columns != ["word"] and _JSON.match(text)):
            return _table(_json_rows(text), "entry", unk, columns, counted)
        lines = text.split("\n")
        if separator := _separator(lines, suffix, columns):
            return _table(list(_rows(lines, separator)), "line", unk, columns, counted)
        if words := [word for line in lines if (word := line.strip(" \t"))]:
            return words, None
        raise FormatError("it has no words")
    except OSError as error:
        raise file_error(error.errno, error.strerror or str(error), path) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FormatError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path}: {error}") from None


def _json_rows(text: str) -> list[Row]:
    """From {word: number}, [word], [[word, number]] or [{"word": ..., "id": ...}]."""
    # Objects become tuples of pairs, so that a repeated key is seen.
    entries = json.loads(text, object_pairs_hook=tuple, parse_int=str, parse_float=str)
    if not isinstance(entries, list | tuple):
        raise FormatError("expected a JSON object or array of words")
    rows = []
    if isinstance(entries, list) and entries and all(isinstance(e, tuple) for e in entries):
        names = [name for name, _ in entries[0] if name.lower() in _ROLES]
        rows.append((0, names))
        entries = [[record.get(name) for name in names] for record in map(dict, entries)]
    else:
        # With a header row of its own, a first entry such as "word" is not taken for a header.
        rows.append((0, ["word"]))
    for number, entry in enumerate(entries, 1):
        cells = list(entry) if isinstance(entry, list | tuple) else [entry]
        if not cells or not all(isinstance(cell, str) for cell in cells):
            raise FormatError(f"entry {number} is not a word, or a word with a number")
        rows.append((number, cells))
    return rows


def _separator(lines: list[str], suffix: str, columns: Sequence[str] | None) -> str | None:
    """What separates the columns, or None if each line is a word."""
    if columns is not None and len(columns) == 1:
        return None
    sample = list(islice((line for line in map(str.strip, lines) if line), _SAMPLE))
    for separator in "\t,;| ":
        if 2 * sum(separator in line for line in sample) < max(len(sample), 1):
            continue
        rows = [cells for _, cells in _rows(sample, separator)]
        numbered = sum(len(row) > 1 and any(map(_NUMBER.fullmatch, row)) for row in rows)
        named = bool(rows) and len(rows[0]) > 1 and _is_header(rows[0])
        # Phrases hold spaces, so a space separates only before numbers.
        if separator != " " or named or columns or 2 * numbered >= len(rows):
            return separator
    if suffix == ".tsv" or any("\t" in line for line in sample):
        return "\t"
    return "," if suffix == ".csv" else None


def _rows(lines: list[str], separator: str) -> Iterator[Row]:
    split: Iterable[list[str]]
    if separator == " ":
        split = map(_spaced, lines)
    elif separator == "\t":
        split = (_unquoted(line.split("\t")) for line in lines)
    else:
        split = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    number = 0
    try:
        for count, cells in enumerate(split, 1):
            if getattr(split, "line_num", count) != count:
                raise csv.Error("a quote is not closed")
            number = count
            cells = [cell.strip(" \t") for cell in cells]
            if any(cells):
                yield number, cells
    except csv.Error as error:
        raise FormatError(f"line {number + 1}: {error}. {_PLAIN}") from None


def _spaced(line: str) -> list[str]:
    match = _SPACED.fullmatch(line.strip(" \t"))
    return [cell for cell in match.group(1, 2, 5) if cell] if match else line.split()


def _unquoted(cells: list[str]) -> list[str]:
    """Removes a spreadsheet's quotes from tab-separated cells. A lone quote stays, as a word."""
    return [c[1:-1].replace('""', '"') if len(c) > 2 and c[0] == c[-1] == '"' else c for c in cells]


def _is_header(cells: list[str]) -> bool:
    roles = [_ROLES.get(cell.lower()) for cell in cells]
    return "word" in roles and not any(map(_NUMBER.fullmatch, cells))


def _table(
    rows: list[Row], unit: str, unk: str, columns: Sequence[str] | None, counted: bool
) -> tuple[dict[str, int] | list[str], dict[str, float] | None]:
    roles: Sequence[str] = ["word"]
    header = rows.pop(0)[1] if rows and _is_header(rows[0][1]) else None
    if not rows:
        raise FormatError("it has no words")
    if header:
        roles = [_ROLES.get(name.lower(), name) for name in header]
    if columns:
        roles = columns
    elif not {"id", "frequency"} & {*roles}:
        roles = _guess(rows, roles, unit, unk, counted)
    places = {role: roles.index(role) for role in ("word", "id", "frequency") if role in roles}
    words = []
    ids = dict[str, int]()
    counts = dict[str, float]()
    for number, cells in rows:
        if any(cells[len(roles) :]):
            raise FormatError(f"{unit} {number} has more than {len(roles)} columns: {cells}")
        for role, place in places.items():
            cell = cells[place] if place < len(cells) else ""
            if role == "word" and cell:
                words.append(word := cell)
            elif role == "frequency" and _NUMBER.fullmatch(cell):
                counts[word] = counts.get(word, 0) + float(cell)
            elif role != "id" or not _INTEGER.fullmatch(cell):
                raise FormatError(f"{unit} {number} has no valid {role}: {cells}")
            elif ids.setdefault(word, int(float(cell))) != float(cell):
                raise FormatError(f"{unit} {number} gives {word!r} a second id, {cell}")
    if counts:
        _refuse_grouping([(number, cells[places["frequency"]]) for number, cells in rows], unit)
    if ids:
        ids.setdefault(unk, -1)
    return ids or words, counts or None


def _refuse_grouping(cells: list[tuple[int, str]], unit: str) -> None:
    """Refuses a number such as 1.200 among whole numbers, where it may mean twelve hundred."""
    points = [(number, cell) for number, cell in cells if "." in cell]
    if 0 < len(points) < len(cells) and all(_GROUPED.fullmatch(cell) for _, cell in points):
        number, cell = points[0]
        raise FormatError(f"{unit} {number}: is the point in {cell} a thousands mark? Remove those")


def _guess(rows: list[Row], roles: Sequence[str], unit: str, unk: str, counted: bool) -> list[str]:
    """Decides whether an unnamed column holds ids or frequencies, if its numbers show which."""
    width = max(max(i for i, cell in enumerate(cells, 1) if cell or i == 1) for _, cells in rows)
    roles = [*roles, *[""] * (width - len(roles))]
    word = roles.index("word")
    place = word + 1 if word + 1 < width else 0
    cells = [row[place] if place < len(row) else "" for _, row in rows]
    if place == word or (roles[place] and not all(map(_NUMBER.fullmatch, cells))):
        return roles
    for (number, row), cell in zip(rows, cells, strict=True):
        if not _NUMBER.fullmatch(cell):
            raise FormatError(
                f"{unit} {number} has no id or frequency after its word: {row}. Name the columns, "
                f'as in columns=["id", "word", "tag"]. {_PLAIN}'
            )
    numbers = {row[word]: float(cell) for (_, row), cell in zip(rows, cells, strict=True)}
    distinct = set(numbers.values())
    if counted or not all(map(_INTEGER.fullmatch, cells)):
        roles[place] = "frequency"
    elif unk in numbers or (len(distinct) == len(numbers) and min(distinct) <= 0):
        roles[place] = "id"
    elif len(distinct) < len(numbers) or (width == 3 and rows[0][1][-1].isalpha()):
        roles[place] = "frequency"
    elif (min(distinct), max(distinct)) == (1, len(distinct)):
        roles[place] = "id"
    else:
        raise FormatError(
            'its numbers may be ids or frequencies: pass columns=["word", "id"] '
            'or columns=["word", "frequency"]'
        )
    return roles
