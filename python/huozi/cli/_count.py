"""`huozi count`."""

from __future__ import annotations

import json
import os
from collections.abc import Hashable
from typing import Any

import click

from huozi._escaping import printable
from huozi.cli._codec import blocks, encoding_options, naming, offering_raw
from huozi.cli._common import corpus_inputs
from huozi.corpus import _files
from huozi.loading import load
from huozi.tokenizer import Tokenizer

# For each input, the tokens of each of its files.
_Counts = list[dict[Hashable, int]]


@click.command()
@encoding_options
def count(
    files: tuple[str, ...],
    tokenizer: str,
    field: str,
    read_as: str | None,
    raw: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Print the number of tokens in each file, glob or folder, or in standard input."""
    loaded = load(tokenizer)
    names = files or ("-",)
    with offering_raw(raw, read_as):
        if raw:
            counts = _of_bytes(loaded, names, options)
        else:
            counts = _of_documents(loaded, names, field, read_as, options)
    for name, by_file in zip(names, counts, strict=True):
        tokens = sum(by_file.values())
        if as_json:
            print(json.dumps({"file": name, "n_tokens": tokens}))
        else:
            print(f"{tokens}\t{_cell(name)}" if len(names) > 1 else tokens)
    if len(names) > 1 and not as_json:
        distinct = {file: tokens for by_file in counts for file, tokens in by_file.items()}
        print(f"{sum(distinct.values())}\ttotal")


def _of_documents(
    tok: Tokenizer, names: tuple[str, ...], field: str, read_as: str | None, options: dict[str, Any]
) -> _Counts:
    """One native pass takes all the inputs, so that many small files fill the cores too."""
    with corpus_inputs(names, once=read_as != "parquet") as sources:
        found = [_files.find(source, read_as) for source in sources]
        spans = _files.distinct(span for spans in found for span in spans)
        totals = _files.native(spans, field).count(tok, **options)
    tokens = {span.identity: total for span, total in zip(spans, totals, strict=True)}
    return [{span.identity: tokens[span.identity] for span in spans} for spans in found]


def _of_bytes(tok: Tokenizer, names: tuple[str, ...], options: dict[str, Any]) -> _Counts:
    def tokens(name: str) -> int:
        stream = tok.encode_stream(**options)
        with naming(name):
            for block in blocks(name):
                stream.feed(block)
            return stream.count()

    return [
        {name: tokens(name)}
        if name == "-"
        else {span.identity: tokens(span.path) for span in _files.find(name, "text")}
        for name in names
    ]


def _cell(name: str) -> str:
    """A file's name, written so that it is not taken for a formula, a quote or the total row."""
    if name == "total" or (name != "-" and name.lstrip().startswith(tuple("=+-@\"'"))):
        name = os.path.join(os.curdir, name)
    return printable(name if os.sep == "\\" else name.replace("\\", "\\\\"))
