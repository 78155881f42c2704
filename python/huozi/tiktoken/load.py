"""Rank files as the dicts that `Encoding` takes."""

from __future__ import annotations

import hashlib
import os

from huozi import _core
from huozi.errors import FormatError
from huozi.loading import _download


def load_tiktoken_bpe(
    tiktoken_bpe_file: str | os.PathLike[str], expected_hash: str | None = None
) -> dict[bytes, int]:
    """The ranks in a rank file.

    Args:
        tiktoken_bpe_file: A path, or a URL whose file is then cached.
        expected_hash: The file's SHA-256, to check it against.
    """
    path = os.fspath(tiktoken_bpe_file)
    is_url = path.startswith(("http://", "https://"))
    tokenizer = _core.load_path(
        _download.cached_file(path, expected_hash) if is_url else path, "gpt2", []
    )
    if expected_hash and not is_url:
        with open(path, "rb") as file:
            if hashlib.sha256(file.read()).hexdigest() != expected_hash:
                raise FormatError(f"{path} does not have the SHA-256 {expected_hash}")
    return ranks_of(tokenizer)


def ranks_of(tokenizer: _core.Tokenizer) -> dict[bytes, int]:
    """Each token that is not special, with its id."""
    ids = set(tokenizer.vocab.values()).difference(tokenizer.special_tokens.values())
    return {tokenizer.decode_bytes((id,)): id for id in sorted(ids)}
