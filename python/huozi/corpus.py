"""Finds corpus files and reads their documents: text, JSONL (also gzip or zstd) and Parquet."""

from __future__ import annotations

import glob
import itertools
import os
import stat
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from huozi import _core
from huozi.arguments import choose, file_path, listed, require
from huozi.errors import (
    FormatError,
    InvalidTypeError,
    InvalidValueError,
    MissingFileError,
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


def find(inputs: Inputs, read_as: str | None = None) -> list[Span]:
    """The files that paths, globs and folders name: each once, in the order given and then by name.

    A file's suffix says how it is read, unless `read_as` does. Folders are searched to any depth,
    except for hidden files and folders.
    """
    if read_as is not None:
        choose("read_as", read_as, KINDS)
    found: dict[str, Span] = {}
    for given in listed(inputs):
        name = file_path("an input", given)
        matches = [name] if os.path.lexists(name) else sorted(glob.glob(name, recursive=True))
        try:
            spans = [span for match in matches for span in _walk(match, read_as)]
        except OSError as error:
            raise file_error(error.errno, error.strerror or "", error.filename) from None
        if not spans:
            raise MissingFileError(f"{name}: no files found")
        _refuse_mixture(name, spans)
        for span in spans:
            found.setdefault(os.path.abspath(span.path), span)
    return list(found.values())


def _walk(path: str, read_as: str | None) -> Iterator[Span]:
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        for name in sorted(os.listdir(path)):
            if not name.startswith("."):
                yield from _walk(os.path.join(path, name), read_as)
        return
    stem, suffix = os.path.splitext(path.lower())
    if suffix in _COMPRESSED:
        suffix = os.path.splitext(stem)[1]
    if suffix in _TABLES and read_as is None:
        raise InvalidValueError(
            f"{path} is a table, whose columns huozi does not read: convert it to JSONL or "
            "Parquet, or read it whole (read_as='text', --read-as text)"
        )
    yield Span(path, read_as or _SUFFIXES.get(suffix, "text"), status.st_size)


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


def documents(inputs: Inputs, *, field: str = "text", read_as: str | None = None) -> Iterator[str]:
    """Each document of the files, in order. A bad record raises an error with its file and line."""
    return itertools.chain.from_iterable(native(find(inputs, read_as), field).batches())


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
