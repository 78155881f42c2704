"""`huozi chunk`."""

from __future__ import annotations

import collections
import json
import re
import sys
from collections.abc import Iterator
from typing import Any

import click

from huozi._escaping import printable
from huozi.budget import Chunk
from huozi.cli._common import json_option, tokenizer_option
from huozi.cli._corpus import CorpusArguments, corpus_arguments
from huozi.cli._tokenizers import load_tokenizer
from huozi.corpus._files import content_suffix
from huozi.errors import InvalidValueError
from huozi.tokenizer import Tokenizer

_MARKDOWN = (".md", ".markdown")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\"}


@click.command()
@tokenizer_option
@click.option("-n", "--max-tokens", type=int, required=True, help="The most in a chunk.")
@click.option("--overlap", default=0, help="The most tokens repeated from the chunk before.")
@click.option(
    "--structure",
    type=click.Choice(["text", "markdown"]),
    help="Markdown is cut along its sections and blocks.  [default: markdown for .md files]",
)
@click.option(
    "--separator",
    "separators",
    multiple=True,
    callback=lambda _context, _option, given: list(map(_unescaped, given)),
    help=r"A string to cut at, where \n is a line feed. Give several, best first.",
)
@click.option(
    "--add-special-tokens/--no-add-special-tokens",
    default=True,
    help="Leave room for tokens such as [CLS].  [default: yes]",
)
@corpus_arguments
@json_option
def chunk(
    corpus: CorpusArguments, tokenizer: str, structure: str | None, as_json: bool, **options: Any
) -> None:
    """Cut files, or standard input, into chunks that fit a number of tokens.

    Prints a line for each chunk: its file, document, start, end, tokens and text, and in Markdown
    its headings. A pipe or a file gets JSON Lines.
    """
    # Only a terminal gets tabs. In a file, a chunk's quotes and formulas would mislead a reader.
    as_json = as_json or not sys.stdout.isatty()
    loaded = load_tokenizer(tokenizer)
    loaded.chunk("", **options)  # Refuses a bad budget before any input is waited for.
    finished: collections.Counter[str] = collections.Counter()
    for file, texts in corpus.batches():
        options["structure"] = structure or _structure_by_name(file)
        try:
            for chunks in _chunked(loaded, texts, options):
                for piece in chunks:
                    row = {"file": file, "document": finished[file]}
                    row |= {"start": piece.start, "end": piece.end}
                    row |= {"n_tokens": piece.n_tokens, "text": piece.text}
                    if options["structure"] == "markdown":
                        row["headings"] = piece.headings if as_json else " > ".join(piece.headings)
                    fields = (printable(str(value)) for value in row.values())
                    print(json.dumps(row) if as_json else "\t".join(fields))
                finished[file] += 1
        except InvalidValueError as error:
            raise InvalidValueError(f"{file}, document {finished[file]}: {error}") from None


def _chunked(
    tokenizer: Tokenizer, texts: list[str], options: dict[str, Any]
) -> Iterator[list[Chunk]]:
    try:
        return iter(tokenizer.chunk_batch(texts, **options))
    except InvalidValueError:
        # One by one, so that the documents before the bad one are printed and counted.
        return (tokenizer.chunk(text, **options) for text in texts)


def _structure_by_name(file: str) -> str:
    return "markdown" if content_suffix(file) in _MARKDOWN else "text"


def _unescaped(separator: str) -> str:
    return re.sub(r"\\([nrt\\])", lambda escape: _ESCAPES[escape[1]], separator)
