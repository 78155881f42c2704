"""`huozi encode`, `huozi decode` and `huozi count`."""

from __future__ import annotations

import codecs
import contextlib
import io
import json
import re
import sys
from collections.abc import Iterator
from typing import Any, cast

import click

from huozi._core import EncodeStream
from huozi.cli.common import json_option, label, tokenizer_option
from huozi.errors import FormatError, HuoziError
from huozi.escaping import printable
from huozi.loading import load

# Small enough that a block, its ids and their digits all stay in the processor's cache.
_BLOCK = 1 << 16
_SEPARATORS = bytes.maketrans(b",;[]()", b" " * 6)
# Quotes around anything else, like a leading zero, show that a comma groups thousands.
_QUOTED_ID = re.compile(rb"""(["'])([-\d.]+)\1""")
_NOT_AN_ID = re.compile(rb"(?<!\S)(?!(?:0|-?[1-9]\d{0,17})(?:\.0)?(?!\S))\S+")

_files = click.argument("files", nargs=-1)
_special = click.option(
    "--special",
    type=click.Choice(["text", "parse", "raise"]),
    default="text",
    show_default=True,
    help="What a special token's name in the input is: plain text, that token, or an error.",
)
_add_special_tokens = click.option(
    "--add-special-tokens/--no-add-special-tokens",
    " /--no-special-tokens",
    default=True,
    help="Add the tokens that the model expects, such as [CLS].  [default: yes]",
)


@click.command()
@_files
@tokenizer_option
@_special
@_add_special_tokens
@json_option
def encode(files: tuple[str, ...], tokenizer: str, as_json: bool, **options: Any) -> None:
    """Print the ids of each file, or of standard input, on a line."""
    loaded, out = load(tokenizer), sys.stdout.buffer
    opening, separator, closing = (b"[", b",", b"]\n") if as_json else (b"", b" ", b"\n")
    for name in files or ("-",):
        started = False
        with _naming(name):
            for ids in filter(None, _digits(loaded.encode_stream(**options), name)):
                out.write(separator if started else opening)
                out.write(ids if as_json else ids.translate(_SEPARATORS))
                out.flush()
                started = True
        out.write(closing if started else opening + closing)


@click.command()
@_files
@tokenizer_option
@_special
@_add_special_tokens
@json_option
def count(files: tuple[str, ...], tokenizer: str, as_json: bool, **options: Any) -> None:
    """Print the number of tokens in each file, or in standard input."""
    loaded, total = load(tokenizer), 0
    for name in files or ("-",):
        stream = loaded.encode_stream(**options)
        with _naming(name):
            for block in _blocks(name):
                stream.feed(block)
            tokens = stream.count()
        total += tokens
        if as_json:
            print(json.dumps({"file": name, "n_tokens": tokens}))
        else:
            print(f"{tokens}\t{printable(name)}" if len(files) > 1 else tokens)
    if len(files) > 1 and not as_json:
        print(f"{total}\ttotal")


@click.command()
@_files
@tokenizer_option
@click.option("--skip-special-tokens", is_flag=True, help="Leave out tokens such as [CLS].")
@json_option
def decode(
    files: tuple[str, ...], tokenizer: str, skip_special_tokens: bool, as_json: bool
) -> None:
    """Print the text of the ids in each file, or in standard input.

    Ids may be separated by spaces, commas or newlines, or be a JSON list.
    """
    loaded = load(tokenizer)
    for name in files or ("-",):
        with _naming(name):
            ids = _read_ids(name)
            if as_json:
                print(json.dumps(loaded.decode(ids, skip_special_tokens=skip_special_tokens)))
                continue
            data = loaded.decode_bytes(ids, skip_special_tokens=skip_special_tokens)
        if sys.stdout.isatty():
            text = data.decode(errors="backslashreplace").removesuffix("\n")
            print(re.sub(r"[^\n\t]+", lambda run: printable(run[0]), text))
        else:
            sys.stdout.buffer.write(data)


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    """Says which file an error is about."""
    try:
        yield
    except HuoziError as error:
        raise type(error)(f"{label(name)}: {error}") from None


def _blocks(name: str) -> Iterator[bytes]:
    """A file's bytes as they arrive: a slow pipe is not waited on to fill a block."""
    with click.open_file(name, "rb") as file:
        while block := cast(io.BufferedIOBase, file).read1(_BLOCK):
            yield block


def _digits(stream: EncodeStream, name: str) -> Iterator[bytes]:
    """A file's ids, some at a time, with commas between them."""
    for block in _blocks(name):
        yield stream._feed_json(block)[1:-1]
    yield ",".join(map(str, stream.finish())).encode()


def _read_ids(name: str) -> Any:
    import numpy as np

    with click.open_file(name, "rb") as file:
        data = file.read().removeprefix(codecs.BOM_UTF8)
    data = _QUOTED_ID.sub(rb" \2 ", data).translate(_SEPARATORS)
    if bad := _NOT_AN_ID.search(data):
        line, word = data.count(b"\n", 0, bad.start()) + 1, bad[0][:40].decode(errors="replace")
        raise FormatError(f"line {line}: {word!r} is not an id")
    return np.fromstring(data.replace(b".0", b"").strip(), dtype=np.int64, sep=" ")
