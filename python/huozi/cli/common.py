"""What the subcommands share."""

from __future__ import annotations

import click

tokenizer_option = click.option(
    "-t",
    "--tokenizer",
    required=True,
    metavar="NAME",
    help="A file, a folder, a Hub id or an OpenAI encoding name.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def printable(text: str) -> str:
    """`text` with control characters written as escapes, so that a terminal only shows it."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
