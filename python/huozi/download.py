"""Fetching tokenizers by name: OpenAI's encodings, and models on the Hugging Face Hub."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from pathlib import Path

from huozi import _core
from huozi.errors import FileError, InvalidValueError, LimitError, MissingFileError

OPENAI_URL = "https://openaipublic.blob.core.windows.net/encodings/"
#: name -> (the encoding whose special tokens it has, the encoding whose rank file it reads)
ENCODINGS = {
    "gpt2": ("r50k_base", "r50k_base"),
    "r50k_base": ("r50k_base", "r50k_base"),
    "p50k_base": ("p50k_base", "p50k_base"),
    "p50k_edit": ("p50k_edit", "p50k_base"),
    "cl100k_base": ("cl100k_base", "cl100k_base"),
    "o200k_base": ("o200k_base", "o200k_base"),
    "o200k_harmony": ("o200k_harmony", "o200k_base"),
}
_MAX_DOWNLOAD_BYTES = 64 << 20
_TIMEOUT_SECONDS = 30
_CONFIG_FILES = [
    "tokenizer_config.json",
    "config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
]
_FILE_SUFFIXES = (".json", ".model", ".tiktoken", ".txt", ".huozi", ".bpe")


def encoding_file(name: str) -> str:
    """The path of the rank file of one of OpenAI's encodings."""
    ranks = ENCODINGS[name][1]
    return cached_file(f"{OPENAI_URL}{ranks}.tiktoken", _core.RANK_FILE_HASHES[ranks])


def cached_file(url: str, sha256: str | None) -> str:
    """The path of a copy of `url`, which is downloaded unless a cache holds a sound one."""
    # tiktoken names a cached file by its URL.
    key = hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest()
    chosen = os.environ.get("TIKTOKEN_CACHE_DIR") or os.environ.get("DATA_GYM_CACHE_DIR")
    ours = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "huozi")
    folders = [*([Path(chosen)] if chosen else []), ours]
    # Anyone may write to tiktoken's default folder, so only a hash makes its files trustworthy.
    shared = [Path(tempfile.gettempdir(), "data-gym-cache")] if sha256 else []
    for path in (folder / key for folder in folders + shared):
        readable = os.path.isfile(path) and os.access(path, os.R_OK)
        if readable and sha256 in (None, hashlib.sha256(path.read_bytes()).hexdigest()):
            return str(path)

    import http.client
    import urllib.request

    path = folders[0] / key
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            data = response.read(_MAX_DOWNLOAD_BYTES + 1)
            if len(data) > _MAX_DOWNLOAD_BYTES:
                raise LimitError(f"{url} exceeds the limit of 64 MiB")
            # Unlike a read with a size, this one reports a response that was cut short.
            response.read()
    except (OSError, http.client.HTTPException) as error:
        raise FileError(
            f"{url} is not cached and cannot be downloaded ({error}); "
            f"to work offline, load that file by its path or copy it to {path}"
        ) from error
    if sha256 not in (None, hashlib.sha256(data).hexdigest()):
        raise FileError(f"what {url} sent does not have the SHA-256 {sha256}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"{url} cannot be cached ({error}); set TIKTOKEN_CACHE_DIR") from error
    _core.write_atomically(path, data)
    return str(path)


def could_be_hub_id(name: str, revision: str | None) -> bool:
    """False for what is more likely a mistyped path, which is then never sent anywhere."""
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name, re.ASCII):
        return False
    looks_local = name.endswith(_FILE_SUFFIXES) or os.path.isdir(os.path.dirname(name))
    return revision is not None or not looks_local


def hub_folder(repo: str, revision: str | None) -> str:
    """The cache folder that holds a model's tokenizer files, once they are fetched."""
    from huggingface_hub import errors, hf_hub_download

    outage: BaseException | None = None

    def fetch(name: str) -> Path | None:
        nonlocal revision, outage
        try:
            path = Path(
                hf_hub_download(repo, name, revision=revision, local_files_only=outage is not None)
            )
        except errors.LocalEntryNotFoundError as error:
            # A mirror's 404 ends up here too. After a real outage only the cache is read, so a
            # vocabulary is never downloaded without the files that complete it.
            status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
            if outage is None and status != 404:
                outage = error.__cause__ or error
            return None
        except errors.EntryNotFoundError:
            return None
        # Every file comes from the same commit, and what is cached for it needs no request.
        revision = path.parent.name
        return path

    unknown = f"{repo!r} is no file, folder or encoding name"
    try:
        for name in _CONFIG_FILES:
            fetch(name)
        found = next(filter(None, map(fetch, _core.MODEL_FILES)), None)
        if found and found.name == "vocab.json":
            fetch("merges.txt")
    except errors.HFValidationError as error:
        raise InvalidValueError(f"{unknown}, nor an id on the Hub: {error}") from error
    except errors.GatedRepoError as error:
        raise FileError(f"{repo} is gated: accept its terms on the Hub and log in") from error
    except errors.RevisionNotFoundError as error:
        raise MissingFileError(f"{repo} has no revision {revision!r}") from error
    except errors.RepositoryNotFoundError as error:
        raise MissingFileError(f"{unknown}, and the Hub shows no such model") from error
    except OSError as error:
        raise FileError(f"{unknown}, and downloading it from the Hub failed: {error}") from error
    if found is None:
        why = f"is not cached and the Hub is out of reach ({outage})" if outage else None
        raise MissingFileError(f"{unknown}, and {why or 'the Hub has no tokenizer for it'}")
    return str(found.parent)
