"""What the subcommands share."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable

import click

from huozi.errors import FormatError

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
    try:
        return data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise FormatError(f"{label(name)}: byte {error.start} is not UTF-8") from None


def as_file(name: str) -> str:
    """`name`, or for "-" a copy of standard input that lasts until the command ends."""
    if name != "-":
        return name
    import shutil
    import tempfile

    folder = click.get_current_context().with_resource(tempfile.TemporaryDirectory())
    with open(os.path.join(folder, label(name)), "wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    return file.name


def check_output(out: str, inputs: Iterable[str]) -> None:
    """Refuses, before any long work, an output that cannot be written or would replace an input."""
    path = os.path.realpath(os.path.expanduser(out))
    if path in map(os.path.realpath, inputs):
        raise click.UsageError(f"{out} is an input, and the result would replace it")
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise click.UsageError(f"{folder} is not a folder that can be written to")


def corpus_options(command: Callable[..., None]) -> Callable[..., None]:
    """`--field` and `--read-as`."""
    from huozi.corpus import KINDS

    field = click.option(
        "--field",
        default="text",
        show_default=True,
        help="The JSON field or Parquet column of the text.",
    )
    read_as = click.option(
        "--read-as", type=click.Choice(KINDS), help="Overrides the files' suffixes."
    )
    return field(read_as(command))
