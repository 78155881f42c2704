"""`Tokenizer.save`."""

from __future__ import annotations

import os

from huozi import _core
from huozi.arguments import file_path
from huozi.errors import InvalidValueError

FORMAT_OF_SUFFIX = {
    ".json": "huggingface",
    ".tiktoken": "tiktoken",
    ".model": "sentencepiece",
    ".huozi": "huozi",
}


def format_of(path: str | os.PathLike[str], format: str | None) -> str:
    """The format that is asked for, or else the one that `path` implies."""
    suffix = os.path.splitext(path)[1].lower()
    if format is None and (not suffix or os.path.isdir(path)):
        return "huggingface"
    chosen = format or FORMAT_OF_SUFFIX.get(suffix)
    if chosen is None or chosen not in FORMAT_OF_SUFFIX.values():
        known = ", ".join(f"{name} ({suffix})" for suffix, name in FORMAT_OF_SUFFIX.items())
        raise InvalidValueError(f"{format or suffix!r} names no format; choose from {known}")
    return chosen


def save(
    tokenizer: _core.Tokenizer, path: str | os.PathLike[str], format: str | None = None
) -> None:
    """Write `tokenizer` to `path`. For "huggingface", any path but a `.json` file is a folder."""
    path = file_path("path", path)
    format = format_of(path, format)
    if format == "huggingface" and (os.path.isdir(path) or not path.lower().endswith(".json")):
        format = "folder"
    _core.save(tokenizer, path, format)
