"""Decides how each corpus file is read, and divides the files into tasks."""

from __future__ import annotations

import errno
import itertools
import os
from collections.abc import Hashable, Iterable
from typing import Any, Literal, NamedTuple, get_args

from huozi import _core
from huozi._arguments import choose, file_path, listed, require, string
from huozi.corpus import _paths
from huozi.errors import (
    FormatError,
    InvalidValueError,
    file_error,
)

Path = str | os.PathLike[str]
Inputs = Path | Iterable[Path]

ReadAs = Literal["text", "lines", "jsonl", "parquet"]

KINDS = get_args(ReadAs)
_COMPRESSED = (".gz", ".zst", ".zstd")
_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet"}
_TABLES = (".csv", ".tsv", ".arrow")


class Span(NamedTuple):
    """A file, or the records that start in a range of its bytes (of Parquet, of its row groups)."""

    path: str
    kind: str
    size: int
    start: int = 0
    end: int | None = None
    #: Whether `kind` was inferred from the name. If so, content of another kind is refused.
    guessed: bool = False
    #: Equal for all the links and paths that lead to one file.
    identity: Hashable = None


def find(inputs: Inputs, read_as: str | None = None) -> list[Span]:
    """The files that paths, globs and folders name: each once, in the order given and then by name.

    A file's suffix says how it is read, unless `read_as` does. Folders are searched to any depth,
    except for hidden files and folders. Links are followed.
    """
    if read_as is not None:
        choose("read_as", read_as, KINDS)
    found: list[Span] = []
    for given in listed(inputs):
        name = file_path("an input", given)
        outputs = given.outputs if isinstance(given, _paths.Without) else frozenset()
        try:
            spans = distinct(_span(file, read_as) for file in _paths.files(name, outputs))
        except OSError as error:
            raise file_error(error.errno, error.strerror or "", error.filename) from None
        if not spans:
            raise file_error(errno.ENOENT, "no files found", name)
        _refuse_mixture(name, spans)
        found += spans
    return distinct(found)


def distinct(spans: Iterable[Span]) -> list[Span]:
    """Each file once, where it first appears.

    Of a file's several names, one with the suffix of a record format wins over one without. The
    Hub's cache, for one, links `data.jsonl` to a file that is named by its hash.
    """
    found: dict[Hashable, Span] = {}
    for span in spans:
        if found.setdefault(span.identity, span).kind == "text" and span.kind != "text":
            found[span.identity] = span
    return list(found.values())


def is_named_as_corpus(path: str) -> bool:
    """Whether the name promises records or compression, so that the bytes are not the text."""
    return path.lower().endswith((*_SUFFIXES, *_COMPRESSED))


def _span(file: _paths.File, read_as: str | None) -> Span:
    stem, suffix = os.path.splitext(file.path.lower())
    if suffix in _COMPRESSED:
        suffix = os.path.splitext(stem)[1]
    if suffix in _TABLES and read_as is None:
        raise InvalidValueError(
            f"{file.path} is a table, whose columns huozi does not read: convert it to JSONL or "
            "Parquet, or read it whole (read_as='text', --read-as text)"
        )
    kind = read_as or _SUFFIXES.get(suffix, "text")
    return Span(file.path, kind, file.size, guessed=read_as is None, identity=file.identity)


def _refuse_mixture(name: str, spans: list[Span]) -> None:
    """Refuses a folder or glob that has both plain text and records.

    One of the two is rarely meant: a data set's README, or a source tree's `package.json`.
    """
    text = next((span for span in spans if span.kind == "text"), None)
    other = next((span for span in spans if span.kind != "text"), None)
    if text and other:
        raise InvalidValueError(
            f"{name} holds both plain text ({text.path}) and records ({other.path}): "
            "choose files with a glob, or say how to read them all (read_as, --read-as)"
        )


def native(spans: Iterable[Span], field: str = "text") -> _core.Corpus:
    """`spans` as native code reads them."""
    spans = list(spans)
    string("field", field)
    if any(span.kind == "parquet" for span in spans):
        parquet_module()
    return _core.Corpus(spans, field)


def tasks(files: Iterable[Span], size: int) -> list[list[Span]]:
    """Divides `files`, in order, into groups of about `size` bytes that can be read separately."""
    groups: list[list[Span]] = []
    room = 0
    for span in (span for file in files for span in _divide(file, size)):
        if span.size > room or not groups:
            groups.append([])
            room = size
        groups[-1].append(span)
        room -= span.size
    return groups


def _divide(file: Span, size: int) -> list[Span]:
    if file.size <= size or file.kind == "text" or file.path.lower().endswith(_COMPRESSED):
        return [file]
    length = file.size
    if file.kind == "parquet":
        parquet = parquet_module()
        try:
            length = parquet.read_metadata(file.path).num_row_groups
        except (OSError, ValueError) as error:
            raise FormatError(f"{file.path}: {error}") from None
    count = max(1, min(length, -(-file.size // size)))
    bounds = itertools.pairwise(length * part // count for part in range(count + 1))
    return [file._replace(size=file.size // count, start=start, end=end) for start, end in bounds]


def parquet_module() -> Any:
    return require("pyarrow.parquet", "reading Parquet", "'huozi[parquet]'")
