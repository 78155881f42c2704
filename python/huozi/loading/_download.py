"""Fetching tokenizers by name: OpenAI's encodings, and models on the Hugging Face Hub."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import errno
import functools
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from huozi import _core
from huozi.errors import (
    FileError,
    FilePermissionError,
    HuoziError,
    InvalidValueError,
    LimitError,
    MissingFileError,
)
from huozi.loading import _openai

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
    "chat_template.json",
]
_TEMPLATE_FOLDER = "additional_chat_templates"
_FILE_SUFFIXES = (".json", ".model", ".tiktoken", ".txt", ".huozi", ".bpe", ".gguf", ".codes")
_REFUSALS = (401, 403)
#: How writing to a cache folder fails.
_UNWRITABLE = {
    errno.EACCES,
    errno.EDQUOT,
    errno.EEXIST,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENOENT,
    errno.ENOSPC,
    errno.ENOTDIR,
    errno.EPERM,
    errno.EROFS,
}


def encoding_named(name: str) -> str | None:
    """The encoding that has this name, or that the model of this name uses."""
    if name in ENCODINGS:
        return name
    # Models are also known by how their names start, as a path or an id on the Hub may start too.
    is_other = "/" in name or os.sep in name or name.endswith(_FILE_SUFFIXES)
    return None if is_other else _openai.encoding_of(name)


def encoding_file(name: str, cache_dir: str | os.PathLike[str] | None = None) -> str:
    """The path of the rank file of one of OpenAI's encodings."""
    ranks = ENCODINGS[name][1]
    return cached_file(f"{OPENAI_URL}{ranks}.tiktoken", _core.RANK_FILE_HASHES[ranks], cache_dir)


def cached_file(
    url: str, sha256: str | None, cache_dir: str | os.PathLike[str] | None = None
) -> str:
    """The path of a copy of `url`, which is downloaded unless a cache holds an intact one."""
    # tiktoken names a cached file by its URL.
    key = hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest()
    chosen = (
        cache_dir or os.environ.get("TIKTOKEN_CACHE_DIR") or os.environ.get("DATA_GYM_CACHE_DIR")
    )
    ours = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "huozi")
    folders = [*([Path(chosen)] if chosen else []), ours]
    # Anyone may write to tiktoken's default folder, so only a hash makes its files trustworthy.
    shared = [Path(tempfile.gettempdir(), "data-gym-cache")] if sha256 else []
    for folder in folders + shared:
        if _is_sound(folder / key, sha256):
            return str(folder / key)

    data = _download(url, folders[0] / key)
    if sha256 not in (None, hashlib.sha256(data).hexdigest()):
        raise _error(errno.EIO, f"what {url} sent does not have the SHA-256 {sha256}")
    for folder in folders:
        with contextlib.suppress(OSError):
            return _store(folder / key, data)
    return _store(_scratch_folder(os.getpid()) / key, data)


def _is_sound(path: Path, sha256: str | None) -> bool:
    try:
        return path.is_file() and sha256 in (None, hashlib.sha256(path.read_bytes()).hexdigest())
    except OSError:
        return False


def _store(path: Path, data: bytes) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    _core.write_atomically(path, data)
    return str(path)


@functools.cache
def _scratch_folder(pid: int) -> Path:
    """A private cache that ends with process `pid`, for when no other can be written."""
    try:
        folder = Path(tempfile.mkdtemp(prefix="huozi-"))
    except OSError as error:
        raise _failure("neither the cache nor a temporary folder can be written", error) from error

    @atexit.register
    def remove() -> None:
        # A forked child inherits this handler, and must leave its parent's folder alone.
        if os.getpid() == pid:
            shutil.rmtree(folder, ignore_errors=True)

    return folder


def _download(url: str, cache_path: Path) -> bytes:
    import http.client
    import urllib.request

    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            data: bytes = response.read(_MAX_DOWNLOAD_BYTES + 1)
            if len(data) <= _MAX_DOWNLOAD_BYTES:
                # Unlike a read with a size, this one reports a response that was cut short.
                response.read()
                return data
    except (OSError, http.client.HTTPException) as error:
        raise _failure(
            f"{url} is not cached (to work offline, load that file by its path or copy it to "
            f"{cache_path}), and cannot be downloaded",
            error,
        ) from error
    raise LimitError(f"{url} exceeds the limit of 64 MiB")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """`error` and those behind it. HTTP clients wrap the system's errors several times."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _status(error: BaseException) -> int | None:
    """The HTTP status in an error of huggingface_hub's or urllib's."""
    response = getattr(error, "response", None)
    return getattr(response, "status_code", None) or getattr(error, "code", None)


def _error(code: int, message: str) -> FileError:
    """An error with this `errno`, which its message does not begin with."""
    kinds = {errno.ENOENT: MissingFileError, errno.EACCES: FilePermissionError}
    error = kinds.get(code, FileError)(message)
    # A pickle keeps only the error's `__dict__`, and errors are pickled by worker processes.
    error.errno = vars(error)["errno"] = code
    return error


def _failure(problem: str, error: BaseException) -> FileError:
    """The error for a download that `error` ended, with the `errno` of its cause."""
    if (status := _status(error)) in _REFUSALS:
        return _error(errno.EACCES, f"{problem}: access was refused (HTTP {status})")
    message = f"{problem}: {str(error) or type(error).__name__}"
    if status == 404:
        return _error(errno.ENOENT, message)
    for cause in _causes(error):
        if isinstance(cause, OSError) and cause.errno is not None:
            return _error(cause.errno, message)
        if isinstance(cause, TimeoutError):
            return _error(errno.ETIMEDOUT, message)
    return _error(errno.EIO, message)


def could_be_hub_id(name: str, revision: str | None) -> bool:
    """False for what is more likely a mistyped path, which is then never sent anywhere."""
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name, re.ASCII):
        return False
    looks_local = name.endswith(_FILE_SUFFIXES) or os.path.isdir(os.path.dirname(name))
    return revision is not None or not looks_local


@dataclasses.dataclass(frozen=True)
class HubRequest:
    """Which tokenizer to fetch from the Hub, and how."""

    repo: str
    revision: str | None
    subfolder: str | os.PathLike[str] | None
    token: str | bool | None = dataclasses.field(repr=False)
    cache_dir: str | os.PathLike[str] | None


def hub_folder(request: HubRequest) -> str:
    """The cache folder that holds a model's tokenizer files, once they are fetched."""
    try:
        return _hub_folder(request)
    except HuoziError as error:
        token = request.token
        # A server or a proxy may quote the request in its refusal.
        if not (isinstance(token, str) and any(token in str(cause) for cause in _causes(error))):
            raise
        message = str(error).replace(token, "<token>")
        code = getattr(error, "errno", None) or errno.EIO
    # Outside the handler, so that the errors that quote the token are not attached to this one.
    raise _error(code, message)


def _hub_folder(request: HubRequest) -> str:
    from huggingface_hub import errors

    repo = request.repo
    revision = request.revision
    unknown = f"{repo!r} is no file, folder or encoding name"
    try:
        try:
            found, outage = _fetch_model(request)
        except OSError as error:
            if error.errno not in _UNWRITABLE or request.cache_dir is not None:
                raise
            found, outage = _fetch_model(_without_cache(request))
    except errors.HFValidationError as error:
        raise InvalidValueError(f"{unknown}, nor an id on the Hub: {error}") from error
    except errors.GatedRepoError as error:
        problem = f"{repo} is gated, so access was refused: accept its terms on the Hub and log in"
        raise _error(errno.EACCES, problem) from error
    except errors.RevisionNotFoundError as error:
        raise _error(errno.ENOENT, f"{repo} has no revision {revision!r}") from error
    except errors.RepositoryNotFoundError as error:
        problem = f"{unknown}, and the Hub shows no such model"
        # Without a token, the Hub answers alike for a private model and for a mistyped name.
        if (status := _status(error)) in _REFUSALS:
            problem += f": access was refused (HTTP {status}), so log in if it is private"
        raise _error(errno.ENOENT, problem) from error
    # The HTTP client, and with it the types of its errors, differs by version of huggingface_hub.
    except Exception as error:
        raise _failure(f"{unknown}, and downloading it from the Hub failed", error) from error
    if found is not None:
        return str(found.parent)
    if outage is None:
        where = f" in {request.subfolder!r}" if request.subfolder else ""
        raise _error(errno.ENOENT, f"{unknown}, and the Hub has no tokenizer for it{where}")
    if _status(outage) in _REFUSALS:
        raise _failure(f"{unknown}, and downloading it from the Hub failed", outage) from outage
    problem = f"{unknown}, and is not cached and the Hub is out of reach ({outage})"
    raise _error(errno.ENOENT, problem) from outage


def _without_cache(request: HubRequest) -> HubRequest:
    """The same request, for when the Hub's cache cannot be written."""
    from huggingface_hub import get_token

    token = request.token
    # The token's file is beside the cache, and is out of reach if that is.
    if token is None:
        try:
            get_token()
        except OSError:
            token = False
    return dataclasses.replace(request, token=token, cache_dir=_scratch_folder(os.getpid()))


def _fetch_model(request: HubRequest) -> tuple[Path | None, BaseException | None]:
    """The vocabulary's file, if there is one, and the error that cut the Hub off, if one did."""
    from huggingface_hub import errors, hf_hub_download

    revision = request.revision
    prefix = f"{request.subfolder}/" if request.subfolder else ""
    outage: BaseException | None = None

    def fetch(name: str) -> Path | None:
        nonlocal revision, outage
        try:
            path = hf_hub_download(
                request.repo,
                prefix + name,
                revision=revision,
                cache_dir=Path(request.cache_dir) if request.cache_dir else None,
                token=request.token,
                local_files_only=outage is not None,
            )
        except errors.LocalEntryNotFoundError as error:
            # A mirror's 404 ends up here too. After a real outage only the cache is read, so a
            # vocabulary is never downloaded without the files that complete it.
            cause = error.__cause__ or error
            if outage is None and _status(cause) != 404:
                outage = cause
            return None
        except errors.EntryNotFoundError:
            return None
        # Every file comes from the same commit, and what is cached for it needs no request.
        revision = Path(path).parents[(prefix + name).count("/")].name
        return Path(path)

    configs = [path for name in _CONFIG_FILES if (path := fetch(name))]
    found = None
    for first, *others in _core.wanted_files(configs[0].parent if configs else None):
        if found := fetch(first):
            if not all(map(fetch, others)) and outage:
                return None, outage
            break
    if found and not outage:
        for name in _named_templates(request, prefix, revision):
            fetch(name)
    return found, outage


def _named_templates(request: HubRequest, prefix: str, revision: str | None) -> list[str]:
    """The paths, after `prefix`, of the chat templates that a model has beside its default one."""
    from huggingface_hub import list_repo_tree

    try:
        folder = prefix + _TEMPLATE_FOLDER
        entries = list_repo_tree(request.repo, folder, revision=revision, token=request.token)
        paths = [entry.path.removeprefix(prefix) for entry in entries]
        return [path for path in paths if path.endswith(".jinja")]
    # The folder may be absent, but offline and on some mirrors nothing can be listed. A missing
    # template is an error when it is asked for by name; only `tool_use` is chosen unasked.
    except Exception:
        return [f"{_TEMPLATE_FOLDER}/tool_use.jinja"]
