"""Keeps a command from writing its result over one of its inputs."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

from huozi import _core
from huozi.corpus import _paths
from huozi.errors import HuoziError, InvalidValueError

# What `_core.locate` calls each format that can be saved.
_LOCATED = {
    "huggingface": "TokenizerJson",
    "tiktoken": "Ranks",
    "sentencepiece": "SentencePiece",
    "huozi": "Huozi",
}


def check(
    targets: Iterable[str],
    is_earlier: Callable[[str], bool],
    *,
    corpora: Iterable[str] = (),
    tokenizers: Iterable[str] = (),
) -> frozenset[Hashable]:
    """Refuses to write `targets` over a file of `corpora`, or of `tokenizers` or their folders.

    `is_earlier` says whether an existing target holds the kind of content that is to replace it.
    Such a target may be replaced, unless a corpus names it outright. The identities of those are
    returned, for `_paths.Without`: the last run's result is no part of a corpus around it.
    """
    existing = {_paths.identity(path): path for path in targets if os.path.isfile(path)}
    earlier = frozenset(key for key, path in existing.items() if is_earlier(path))
    if not existing:
        return earlier
    inputs = {file.identity for name in corpora for file in _files(name, earlier)}
    for source in map(os.path.expanduser, tokenizers):
        nested = {key for key, path in existing.items() if _is_within(path, source)}
        inputs |= (_tokenizer_files(source) | nested) - earlier
    for key in existing.keys() & inputs:
        raise InvalidValueError(
            f"{existing[key]} is an input, or in a tokenizer's folder, and the result would "
            "replace it: choose another name"
        )
    return earlier


def holds_tokenizer(path: str, format: str | None = None) -> bool:
    """Whether a file or folder is a tokenizer, and if `format` is given, one of that format."""
    try:
        file, found = _core.locate(path)
        if found == "TokenizerJson":  # `locate` says that of any JSON object, so read it.
            _core.load_path(file, None, None, None, None)
    except HuoziError:
        return False
    return format is None or found == _LOCATED[format]


def _files(name: str, earlier: frozenset[Hashable]) -> list[_paths.File]:
    try:
        return _paths.files(os.path.expanduser(name), earlier)
    except FileNotFoundError:
        return []


def _is_within(path: str, folder: str) -> bool:
    return Path(path).resolve().is_relative_to(os.path.realpath(folder))


def _tokenizer_files(path: str) -> set[Hashable]:
    """A tokenizer's file, and the files beside it if their folder loads as a tokenizer too."""
    folder = path if os.path.isdir(path) else os.path.dirname(path) or os.curdir
    paths = [path]
    if os.path.exists(path) and holds_tokenizer(folder):
        paths += [os.path.join(folder, name) for name in os.listdir(folder)]
    return {_paths.identity(path) for path in paths if os.path.isfile(path)}
