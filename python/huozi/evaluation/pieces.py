"""A text cut at its tokens' boundaries, for a terminal and for a notebook."""

from __future__ import annotations

import itertools
import unicodedata
from dataclasses import dataclass
from typing import Literal

from rich.console import Group
from rich.text import Text

from huozi import _core
from huozi._escaping import printable
from huozi.evaluation import _page, _terminal
from huozi.evaluation._measure import dropped_characters

_BACKGROUNDS = [f"color(16) on color({number})" for number in (153, 223, 151, 183, 229)]
_LOST = "color(231) on color(160)"


@dataclass
class Piece:
    """A stretch of the text, with its tokens.

    A "token" is one token. "shared" text has several, or is empty; each of `labels` then gives a
    token's text, or its bytes in hex. A "gap" is outside every token's offsets, as whitespace is
    under WordPiece.
    """

    kind: Literal["token", "shared", "unknown", "dropped", "gap"]
    text: str
    ids: list[int]
    labels: list[str]


def cut(tokenizer: _core.Tokenizer, text: str) -> list[Piece]:
    """Pieces that join to `text`."""
    dropped = dropped_characters(tokenizer, set(text))
    pieces: list[Piece] = []

    def skip(gap: str) -> None:
        for lost, characters in itertools.groupby(gap, dropped.__contains__):
            run = "".join(characters)
            if lost:
                pieces.append(Piece("dropped", run, [], ["dropped"]))
            else:
                pieces.append(Piece("gap", run, [], []))

    encoding = tokenizer.tokenize(text, add_special_tokens=False)
    done = 0
    for id, (start, end) in zip(encoding.ids, encoding.offsets.tolist(), strict=True):
        token = tokenizer.decode_bytes([id])
        label = (
            "UNK" if id == tokenizer.unk_id else _label(token) or tokenizer.id_to_token(id) or ""
        )
        if start < done:
            last = pieces[-1]
            last.kind = "shared"
            last.text += text[done:end]
            last.ids.append(id)
            last.labels.append(label)
        else:
            # Some tokenizers trim a token's own spaces from its offsets.
            spaces = len(token) - len(token.lstrip(b" "))
            start = max(start - spaces, done + len(text[done:start].rstrip(" ")))
            skip(text[done:start])
            pieces.append(
                Piece("token" if start < end else "shared", text[start:end], [id], [label])
            )
        if id == tokenizer.unk_id:
            pieces[-1].kind = "unknown"
        done = max(done, end)
    skip(text[done:])
    return pieces


def _label(token: bytes) -> str:
    try:
        return token.decode()
    except UnicodeDecodeError:
        return token.hex()


@dataclass(repr=False)
class Comparison:
    """What `show` returns: the pieces of one text under each tokenizer, by name."""

    pieces: dict[str, list[Piece]]

    def __repr__(self) -> str:
        coloured = _terminal.has_colour()
        blocks = (
            Group(
                Text.assemble((printable(name), "bold"), ": ", _count(pieces)),
                _text(pieces, coloured),
            )
            for name, pieces in self.pieces.items()
        )
        return _terminal.render(blocks, wrap=False)

    def _repr_html_(self) -> str:
        return _page.fragment(
            f"<h3>{_page.escape(name)} <small>{_count(pieces)}</small></h3>"
            f'<div class="text" dir="auto">{_html(pieces)}</div>'
            for name, pieces in self.pieces.items()
        )


def _count(pieces: list[Piece]) -> str:
    count = sum(len(piece.ids) for piece in pieces)
    return f"{count:,} token" + "s" * (count != 1)


def _lines(text: str) -> list[str]:
    """Each newline is shown as an escape, and also ends its line."""
    if text and unicodedata.category(text[0]).startswith("M"):
        text = "◌" + text  # Or the mark would sit on the token before it.
    *ended, last = map(printable, text.split("\n"))
    return [*(line + "\\n" for line in ended), last]


def _text(pieces: list[Piece], coloured: bool) -> Text:
    """Without colour, bars mark the boundaries."""
    out = Text()
    styles = itertools.cycle(_BACKGROUNDS)
    bar = "" if coloured else "│"
    for place, piece in enumerate(pieces):
        if place and "gap" not in (piece.kind, pieces[place - 1].kind):
            out.append(bar)
        style = {"gap": "", "shared": "", "unknown": _LOST, "dropped": _LOST}.get(piece.kind)
        out.append("\n".join(_lines(piece.text)), next(styles) if style is None else style)
        if piece.kind not in ("token", "gap"):
            out.append("⟨", "dim")
            for index, label in enumerate(piece.labels):
                out.append(bar if index else "")
                out.append(printable(label), style or next(styles))
            out.append("⟩", "dim")
    return out


def _html(pieces: list[Piece]) -> str:
    out = []
    colours = itertools.cycle(range(_page.COLOURS))
    for piece in pieces:
        text = "<br>".join(map(_page.escape, _lines(piece.text)))
        if piece.kind == "gap":
            out.append(text)
        elif piece.kind == "token":
            out.append(f'<span class="token c{next(colours)}" title="{piece.ids[0]}">{text}</span>')
        else:
            labels = "".join(
                f'<span class="token {f"c{next(colours)}" if piece.kind == "shared" else "lost"}"'
                f' title="{id}">{_page.escape(label)}</span>'
                for id, label in itertools.zip_longest(piece.ids, piece.labels, fillvalue="")
            )
            out.append(f'<span class="stack"><span>{text}</span><small>{labels}</small></span>')
    return "".join(out)
