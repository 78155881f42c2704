"""Reads the documents of corpus files: text, JSONL (also gzip or zstd) and Parquet."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from huozi._habits import explains_keywords
from huozi.corpus import _files
from huozi.corpus._files import Inputs, ReadAs, Span

__all__ = ["Documents", "documents"]

_BATCH_BYTES = 1 << 20


class Documents(Iterator[str]):
    """An iterator over the documents of `files`, which it remembers for `evaluate`."""

    def __init__(self, files: list[Span], field: str) -> None:
        self.files = files
        self.field = field
        self.started = False
        self._texts = itertools.chain.from_iterable(_files.native(files, field).batches())

    def __iter__(self) -> Iterator[str]:
        """The inner iterator, so that a loop runs no Python code for each document."""
        self.started = True
        return self._texts

    def __next__(self) -> str:
        return next(iter(self))


@explains_keywords
def documents(inputs: Inputs, *, field: str = "text", read_as: ReadAs | None = None) -> Documents:
    """Each document of the files, in order. A bad record raises an error with its file and line.

    For example, `huozi.evaluate(tok, {"news": huozi.corpus.documents("news/*.jsonl.gz")})`.

    Args:
        inputs: Paths, globs and folders. Folders are searched to any depth.
        field: The JSON field or Parquet column that holds the text.
        read_as: How to read every file, in place of what its suffix says. "text" makes a document
            of each file, and "lines" of each line.
    """
    return Documents(_files.find(inputs, read_as), field)


def _parquet_batches(
    path: str, field: str, start: int, end: int | None, size: int
) -> Iterator[tuple[Any, int]]:
    """String arrays of about a megabyte, each with its share of `size`. Native code calls this."""
    import pyarrow

    # Given a name, PyArrow would also take it for a URL. Buffering keeps a row group out of memory.
    with pyarrow.OSFile(path) as source:
        file = _files.parquet_module().ParquetFile(
            source, buffer_size=_BATCH_BYTES, pre_buffer=False
        )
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
                yield column, size * len(column) // rows
