"""What the subcommands share."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import IO, TypeVar

import click

from huozi import _core, _overwriting, corpus
from huozi.corpus import _files, _paths
from huozi.errors import FormatError, HuoziError, InvalidValueError

_Command = TypeVar("_Command", bound=Callable[..., object])

tokenizer_option = click.option(
    "-t",
    "--tokenizer",
    required=True,
    metavar="NAME",
    help="A file, a folder, a Hub id or an OpenAI encoding name.",
)
split_option = click.option(
    "--split", metavar="REGEX", help="The split of a rank file that is not well known."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def label(name: str) -> str:
    """A file argument as messages name it."""
    return "standard input" if name == "-" else name


def read_text(name: str) -> str:
    """The whole of a UTF-8 file, or for "-" of standard input, with its own line endings."""
    with click.open_file(name, "rb") as file:
        data: bytes = file.read()
    if problem := _core.Corpus.container(data):
        raise FormatError(f"{label(name)}: {problem}")
    try:
        return data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise FormatError(f"{label(name)}: byte {error.start} is not UTF-8") from None


def documents(
    names: Sequence[str], field: str, read_as: str | None
) -> Iterator[tuple[str, int, str]]:
    """Each text of corpus arguments, with its file (or "-") and its number in that file."""
    with corpus_inputs(names, once=read_as != "parquet") as sources:
        given = dict(zip(map(os.fspath, sources), names, strict=True))
        for file in _files.find(sources, read_as):
            for number, text in enumerate(corpus.Documents([file], field)):
                yield given.get(file.path, file.path), number, text


@contextlib.contextmanager
def corpus_inputs(
    names: Sequence[str], earlier: frozenset[Hashable] = frozenset(), once: bool = False
) -> Iterator[list[_paths.Without]]:
    """Corpus arguments as `_files.find` takes them, with a path for "-".

    A search leaves out `earlier`, and the file that standard output goes to. `once` says that the
    inputs are read once, in order and by this process, so that standard input needs no copy.
    """
    printed_to = _status(sys.stdout)
    left_out = earlier | {_paths.identity("", printed_to)} if printed_to else earlier
    if "-" not in names:
        yield [_paths.Without(name, left_out) for name in names]
        return
    with _standard_input(once) as path:
        try:
            yield [_paths.Without(path if name == "-" else name, left_out) for name in names]
        except HuoziError as error:
            raise type(error)(str(error).replace(path, label("-"))) from None


@contextlib.contextmanager
def _standard_input(once: bool) -> Iterator[str]:
    status = _status(sys.stdin)
    # Reopening fails for a socket, may block for a named pipe, and loses the position in a file.
    can_reopen = status is not None and (
        (stat.S_ISFIFO(status.st_mode) and not os.path.exists(os.path.realpath("/dev/stdin")))
        or (stat.S_ISREG(status.st_mode) and sys.stdin.buffer.tell() == 0)
    )
    if once and can_reopen and sys.stdin.fileno() == 0 and os.access("/dev/stdin", os.R_OK):
        yield "/dev/stdin"
        return
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(folder, "input"), "wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield file.name


def _status(stream: IO[str]) -> os.stat_result | None:
    """The stream's `stat`, or None if it has no file descriptor, as in a notebook."""
    try:
        return os.fstat(stream.fileno())
    except OSError:
        return None


def check_output(
    targets: Iterable[str],
    is_earlier: Callable[[str], bool],
    corpora: Iterable[str] = (),
    tokenizers: Iterable[str] = (),
) -> frozenset[Hashable]:
    """`_overwriting.check`, as a mistake in the command line."""
    try:
        return _overwriting.check(targets, is_earlier, corpora=corpora, tokenizers=tokenizers)
    except InvalidValueError as error:
        raise click.UsageError(str(error)) from None


def check_writable(out: str) -> None:
    """Refuses, before any long work, an output that cannot be written."""
    path = os.path.realpath(os.path.expanduser(out))
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise click.UsageError(f"{folder} is not a folder that can be written to")


def corpus_options(command: _Command) -> _Command:
    """`--field` and `--read-as`."""
    field = click.option(
        "--field",
        default="text",
        show_default=True,
        help="The JSON field or Parquet column of the text.",
    )
    read_as = click.option(
        "--read-as", type=click.Choice(_files.KINDS), help="Overrides the files' suffixes."
    )
    return field(read_as(command))
