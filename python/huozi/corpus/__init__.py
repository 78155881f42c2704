"""Finds corpus files and reads their documents: text, JSONL (also gzip or zstd) and Parquet."""

from __future__ import annotations

import errno
import itertools
import os
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from huozi import _core
from huozi._arguments import choose, file_path, listed, require
from huozi.corpus import _paths
from huozi.errors import (
    FormatError,
    InvalidTypeError,
    InvalidValueError,
    file_error,
)

Path = str | os.PathLike[str]
Inputs = Path | Iterable[Path]

KINDS = ("text", "lines", "jsonl", "parquet")
_COMPRESSED = (".gz", ".zst", ".zstd")
_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".parquet": "parquet"}
_TABLES = (".csv", ".tsv", ".arrow")
_BATCH_BYTES = 1 << 20


class Span(NamedTuple):
    """A file, or the records that start in a range of its bytes (of Parquet, of its row groups)."""

    path: str
    kind: str
    size: int
    start: int = 0
    end: int | None = None
    #: The kind comes from the name, so the reader refuses content that belies it.
    guessed: bool = False
    #: The same for every name of the file.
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
    """Each file once, in its first place, and under its first name that says it holds records."""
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
    """A data set's README is no document, and a source tree's `package.json` is no JSONL."""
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
    if not isinstance(field, str):
        raise InvalidTypeError(f"field must be a str, not {field!r}")
    if any(span.kind == "parquet" for span in spans):
        _parquet()
    return _core.Corpus(spans, field)


class Documents(Iterator[str]):
    """An iterator over the documents of `files`, which it remembers for `evaluate`."""

    def __init__(self, files: list[Span], field: str) -> None:
        self.files = files
        self.field = field
        self.started = False
        self._texts = itertools.chain.from_iterable(native(files, field).batches())

    def __iter__(self) -> Iterator[str]:
        """The inner iterator, so that a loop runs no Python code for each document."""
        self.started = True
        return self._texts

    def __next__(self) -> str:
        return next(iter(self))


def documents(inputs: Inputs, *, field: str = "text", read_as: str | None = None) -> Documents:
    """Each document of the files, in order. A bad record raises an error with its file and line."""
    return Documents(find(inputs, read_as), field)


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
        parquet = _parquet()
        try:
            length = parquet.read_metadata(file.path).num_row_groups
        except (OSError, ValueError) as error:
            raise FormatError(f"{file.path}: {error}") from None
    count = max(1, min(length, -(-file.size // size)))
    bounds = itertools.pairwise(length * part // count for part in range(count + 1))
    return [file._replace(size=file.size // count, start=start, end=end) for start, end in bounds]


def _parquet() -> Any:
    return require("pyarrow.parquet", "reading Parquet", "'huozi[parquet]'")


def _parquet_batches(
    path: str, field: str, start: int, end: int | None, size: int
) -> Iterator[tuple[Any, int]]:
    """String arrays of about a megabyte, each with its share of `size`. Native code calls this."""
    import pyarrow

    # Given a name, PyArrow would also take it for a URL. Buffering keeps a row group out of memory.
    with pyarrow.OSFile(path) as source:
        file = _parquet().ParquetFile(source, buffer_size=_BATCH_BYTES, pre_buffer=False)
        if field not in file.schema_arrow.names:
            raise ValueError(f"there is no column {field!r}, only {file.schema_arrow.names}")
        groups = range(start, file.num_row_groups if end is None else end)
        rows = sum(file.metadata.row_group(group).num_rows for group in groups)
        for group in groups:
            about = file.metadata.row_group(group)
            # A dictionary-coded column is far larger in memory than its metadata says.
            step = min(1024, 1 + about.num_rows * _BATCH_BYTES // max(1, about.total_byte_size))
            for batch in file.iter_batches(step, [group], [field], use_threads=False):
                column = batch.column(0)
                if pyarrow.types.is_dictionary(column.type):
                    column = column.dictionary_decode()
                yield column, size * len(column) // rows
