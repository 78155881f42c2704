"""Decides how each corpus file is read, and divides the files into tasks."""

from __future__ import annotations

import errno
import itertools
import os
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

from huozi import _core
from huozi._arguments import choose, file_path, listed, require, string
from huozi.corpus import _paths
from huozi.errors import (
    FormatError,
    InvalidValueError,
    SkippedRecordsWarning,
    file_error,
)

Path = str | os.PathLike[str]
Inputs = Path | Iterable[Path]

#: One field for all the inputs, or one for each: in their order, or by their names.
Fields = str | Sequence[str] | Mapping[str, str] | Mapping[Path, str]
ReadAs = Literal[
    "text", "lines", "jsonl", "json", "csv", "csv-backslash", "tsv", "tsv-unquoted", "parquet"
]
OnError = Literal["fail", "skip"]
#: How many bad records were skipped, and the place and problem of the first.
Skipped = tuple[int, str] | None

KINDS = get_args(ReadAs)
ON_ERROR = get_args(OnError)
_COMPRESSED = (".gz", ".gzip", ".zst", ".zstd", ".xz", ".bz2")
_SUFFIXES = {
    **dict.fromkeys((".jsonl", ".jsonlines", ".ndjson", ".ldjson", ".json"), "jsonl"),
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
}
_UNREAD_TABLES = (".arrow", ".feather", ".orc", ".xls", ".xlsx", ".ods")
# These count only after a suffix that is known: `train.br` is in Breton.
_UNREAD_COMPRESSED = (".snappy", ".deflate", ".lz4", ".lzo", ".br")
#: Where a record may have its messages. The field "messages" stands for these, and for a pair.
MESSAGE_FIELDS = ("messages", "conversations", "conversation")
_PAIR = ("prompt", "completion")
#: What else of a record belongs to its chat.
CHAT_COMPANIONS = ("tools", "documents", "system", "chat_template_kwargs")


class Span(NamedTuple):
    """A file, or the records that start in a range of its bytes (of Parquet, of its row groups)."""

    path: str
    kind: str
    size: int
    start: int = 0
    end: int | None = None
    #: Whether `kind` was inferred from the name. If so, the content of a text has a say too.
    guessed: bool = False
    #: Equal for all the links and paths that lead to one field of one file.
    identity: Hashable = None
    field: str = "text"
    #: Of Parquet, the rows before `start`.
    rows_before: int = 0
    #: Of a pipe, the first bytes, if they have already been taken from it.
    taken: bytes = b""
    #: Whether the field holds a chat. A document is then the whole record, as JSON.
    is_chat: bool = False


def find(inputs: Inputs, read_as: str | None = None, field: Fields = "text") -> list[Span]:
    """The files that paths, globs and folders name: each once, in the order given and then by name.

    A file's suffix says how it is read, unless `read_as` does. Folders are searched to any depth,
    except for hidden files and folders. Links are followed.
    """
    if read_as is not None:
        choose("read_as", read_as, KINDS)
    inputs = listed(inputs)
    found: list[Span] = []
    for given, its_field in zip(inputs, fields(inputs, field), strict=True):
        name = file_path("an input", given)
        outputs = given.outputs if isinstance(given, _paths.Without) else frozenset()
        try:
            files = _paths.files(name, outputs)
        except OSError as error:
            raise file_error(error.errno, error.strerror or "", error.filename) from None
        spans = distinct(_span(file, read_as, its_field) for file in files)
        if not spans:
            raise file_error(errno.ENOENT, "no files found", name)
        _refuse_mixture(name, spans)
        found += spans
    return distinct(found)


def fields(inputs: Sequence[Path], field: Fields) -> list[str]:
    """The field of each input. One that a mapping leaves out has "text"."""
    if isinstance(field, Mapping):
        names = [_normal(given) for given in inputs]
        by_name = {_normal(given): value for given, value in field.items()}
        for name in by_name.keys() - names:
            raise InvalidValueError(f"field names {name!r}, which is not an input")
        chosen = [by_name.get(name, "text") for name in names]
    elif isinstance(field, list | tuple):
        chosen = list(field)
        if len(chosen) != len(inputs):
            raise InvalidValueError(
                f"there are {len(chosen)} fields for {len(inputs)} inputs: give one for them all, "
                "or one for each"
            )
    else:
        chosen = [string("field", field)] * len(inputs)
    return [string("a field", each) for each in chosen]


def chat_columns(field: str) -> list[str]:
    """The columns that may have the messages of a chat in `field`, which comes first."""
    others = (*MESSAGE_FIELDS, *_PAIR) if field == "messages" else _PAIR if field in _PAIR else ()
    return [*dict.fromkeys([field, field.partition(".")[0], *others])]


def _normal(given: Path) -> str:
    return os.path.normpath(file_path("an input", given))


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
    stem, suffix = os.path.splitext(path.lower())
    if suffix in _UNREAD_COMPRESSED:
        return stem.endswith((*_SUFFIXES, ".txt"))
    return suffix in (*_SUFFIXES, *_COMPRESSED, *_UNREAD_TABLES)


def content_suffix(path: str) -> str:
    """The last suffix in lower case, or the one before it if that names a compression."""
    stem, suffix = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if suffix in _COMPRESSED else suffix


def _span(file: _paths.File, read_as: str | None, field: str) -> Span:
    has_unread_suffix = file.path.lower().endswith(_UNREAD_COMPRESSED)
    if has_unread_suffix and is_named_as_corpus(file.path) and read_as is None:
        raise InvalidValueError(
            f"{file.path} has a compression that huozi does not read: unpack it, or use gzip, "
            "zstd, xz or bzip2"
        )
    suffix = content_suffix(file.path)
    if suffix in _UNREAD_TABLES and read_as is None:
        raise InvalidValueError(
            f"{file.path} is a table of a format that huozi does not read: save it as CSV, JSON "
            "Lines or Parquet"
        )
    # Whether JSON is in lines or in an array is told from its content.
    kind = "jsonl" if read_as == "json" else read_as or _SUFFIXES.get(suffix, "text")
    identity = (file.identity, field)
    return Span(file.path, kind, file.size, guessed=read_as is None, identity=identity, field=field)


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


def native(spans: Iterable[Span], on_error: str = "fail") -> _core.Corpus:
    """`spans` as native code reads them. Once they are read, call `warn_of_skipped`."""
    spans = list(spans)
    if any(span.kind == "parquet" for span in spans):
        parquet_module()
    return _core.Corpus(spans, choose("on_error", on_error, ON_ERROR) == "skip")


def warn_of_skipped(tallies: Iterable[Skipped], stacklevel: int = 1) -> None:
    """One warning for the `skipped()` of some native corpora, if they skipped any record."""
    found = [tally for tally in tallies if tally is not None]
    if found:
        count = sum(count for count, _ in found)
        records = "1 bad record" if count == 1 else f"{count:,} bad records, the first"
        message = f"skipped {records} in {found[0][1]}"
        warnings.warn(message, SkippedRecordsWarning, stacklevel=stacklevel + 1)


def tasks(files: Iterable[Span], size: int) -> list[list[Span]]:
    """Divides `files`, in order, into groups of about `size` bytes that can be read separately."""
    groups: list[list[Span]] = []
    room = 0
    for span in divided(files, size):
        if span.size > room or not groups:
            groups.append([])
            room = size
        groups[-1].append(span)
        room -= span.size
    return groups


def divided(spans: Iterable[Span], size: int) -> list[Span]:
    """`spans` in ranges of about `size` bytes, but for those that cannot be entered midway."""
    return [part for span in spans for part in _divide(span, size)]


def _divide(span: Span, size: int) -> list[Span]:
    # On macOS, all who open a descriptor's name share one position.
    is_descriptor = span.path.startswith(("/dev/stdin", "/dev/fd/"))
    is_divisible = span.kind in ("lines", "jsonl", "parquet") and not is_descriptor
    if span.size <= size or not is_divisible or span.path.lower().endswith(_COMPRESSED):
        return [span]
    rows = _rows_before_groups(span.path) if span.kind == "parquet" else []
    end = span.end if span.end is not None else len(rows) - 1 if rows else span.size
    length = end - span.start
    count = max(1, min(length, -(-span.size // size)))
    bounds = itertools.pairwise(span.start + length * part // count for part in range(count + 1))
    return [
        span._replace(
            size=span.size // count, start=start, end=end, rows_before=rows[start] if rows else 0
        )
        for start, end in bounds
    ]


def _rows_before_groups(path: str) -> list[int]:
    """For each row group of a Parquet file, and for its end."""
    try:
        footer = parquet_module().read_metadata(path)
    except (OSError, ValueError) as error:
        raise FormatError(f"{path}: {error}") from None
    rows = (footer.row_group(group).num_rows for group in range(footer.num_row_groups))
    return list(itertools.accumulate(rows, initial=0))


def parquet_module() -> Any:
    return require("pyarrow.parquet", "reading Parquet", "'huozi[parquet]'")
