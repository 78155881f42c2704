"""Plans a sharding job as independent tasks and runs them."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import hashlib
import json
import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any, SupportsIndex

from huozi import _cluster, _core, corpus
from huozi._arguments import choose, file_path, integer, whole
from huozi._progress import Stage, bar
from huozi.errors import FormatError, InvalidTypeError, InvalidValueError
from huozi.sharding._folder import DTYPES, REJECTS, Folder
from huozi.sharding.reading import Shards
from huozi.tokenizer import Tokenizer

SHARD_TOKENS = 100_000_000


class Declared(enum.Enum):
    EOS = "the tokenizer's declared EOS"


def shard(
    tok: Tokenizer,
    inputs: corpus.Inputs,
    out: corpus.Path,
    *,
    format: str = "npy",
    field: str = "text",
    read_as: str | None = None,
    eod: str | int | Declared | None = Declared.EOS,
    bod: str | int | None = None,
    shard_tokens: int = SHARD_TOKENS,
    validation: float = 0.0,
    on_error: str = "fail",
    engine: str = "local",
    threads: int | None = None,
    task_bytes: int | None = None,
    progress: Callable[[int, int], object] | bool | None = None,
) -> Shards:
    """Encodes corpus files into shards in the folder `out`, resuming if it holds a stopped run.

    Each document is followed by `eod` and preceded by `bod`: a token, an id or `None`. `validation`
    is the share of documents to hold out. `progress` says whether to show a bar (by default, on
    a terminal), or is called with the bytes of input done and their total. Returns the training
    split.
    """
    if not isinstance(tok, Tokenizer):
        raise InvalidTypeError(f"tok must be a huozi.Tokenizer, not {tok!r}")
    choose("format", format, DTYPES)
    choose("on_error", on_error, ("fail", "skip"))
    choose("engine", engine, _cluster.ENGINES)
    if not isinstance(validation, int | float) or not 0 <= validation < 1:
        raise InvalidValueError(f"validation must be a share from 0 up to 1, not {validation!r}")
    shard_tokens = _count("shard_tokens", shard_tokens)
    threads = None if threads is None else whole("threads", threads)
    if task_bytes is None:
        # A task's last shard is short, so a task should fill several.
        task_bytes = max(2**30, 16 * shard_tokens)
    (lowest, highest), eos = _core.id_range(tok), tok.roles.get("eos")
    if eod is Declared.EOS and eos is None:
        raise InvalidValueError(
            "the tokenizer declares no EOS: name the token that ends a document (eod=, --eod), "
            "or ask for none (eod=None, --eod none)"
        )
    options: dict[str, Any] = {
        "format": format,
        "dtype": next(name for name in DTYPES[format] if _holds(name, lowest, highest)),
        "field": field,
        "bod": _id(tok, bod),
        "eod": eos if eod is Declared.EOS else _id(tok, eod),
        "shard_tokens": shard_tokens,
        "validation": float(validation),
        "task_bytes": _count("task_bytes", task_bytes),
    }
    files = [
        file._replace(path=os.path.abspath(file.path)) for file in corpus.find(inputs, read_as)
    ]
    job: dict[str, Any] = {
        # A folder's settings change no id, so they make no other job.
        "tokenizer": {"sha256": hashlib.sha256(_core.to_bytes(tok, settings=False)).hexdigest()},
        "options": options,
        "inputs": [_fingerprint(file) for file in files],
    }
    folder = Folder(Path(os.path.abspath(file_path("out", out))))
    if folder.work.exists():
        for file in files:
            if Path(file.path).resolve().is_relative_to(folder.work.resolve()):
                raise InvalidValueError(f"{file.path} is an input, but {folder.work} is deleted")
    with folder.claimed(job):
        finished, tasks = folder.is_finished(), corpus.tasks(files, options["task_bytes"])
        if not finished:
            settings = _settings(options, on_error)
            runner = _Runner(tok, field, settings, folder.work, threads if engine == "local" else 1)
            results = _run(runner, tasks, engine, progress)
            for file, before in zip(files, job["inputs"], strict=True):
                if _fingerprint(file) != before:
                    raise FormatError(f"{file.path} changed while it was being read")
            folder.finish(job, tasks, results)
        shards = Shards(folder.path)
        if finished:
            shards.verify()
            # The first manifests had no checksums of their input.
            for task, crc32 in zip(tasks, shards.manifest.get("input_crc32", []), strict=False):
                corpus.native(task, field).verify(int(crc32, 16))
    if shards.manifest["rejected"] and on_error == "fail":
        raise FormatError(f"the input has bad records, listed in {folder.path / REJECTS}")
    return shards


def _settings(options: dict[str, Any], on_error: str) -> str:
    """The options as native code takes them, where ids are unsigned."""
    marks = {name: options[name] and options[name] % 2**32 for name in ("bod", "eod")}
    return json.dumps({**options, **marks, "skip_bad": on_error == "skip"})


def _count(name: str, value: float) -> int:
    """A size may be written as a float, such as 1e8."""
    return whole(name, int(value) if isinstance(value, float) and value.is_integer() else value)


def _holds(dtype: str, lowest: int, highest: int) -> bool:
    size = 2 ** int(dtype.partition("int")[2])
    start = 0 if dtype.startswith("u") else -size // 2
    return bool(start <= lowest and highest < start + size)


def _id(tok: Tokenizer, token: str | int | None) -> int | None:
    if token is None:
        return None
    if isinstance(token, bool) or not isinstance(token, str | SupportsIndex):
        raise InvalidTypeError(f"expected a token, an id or None, not {token!r}")
    found = tok.token_to_id(token) if isinstance(token, str) else integer("an id", token)
    if found is None or tok.id_to_token(found) is None:
        hint = " (give its text, not its id)" if isinstance(token, str) and token.isdigit() else ""
        raise InvalidValueError(f"the token {token!r} is not in the vocabulary{hint}")
    return found


def _fingerprint(file: corpus.Span) -> dict[str, Any]:
    status = os.stat(file.path)
    if not stat.S_ISREG(status.st_mode):
        raise InvalidValueError(f"{file.path} is not a regular file, so a run could not resume")
    return {
        "path": file.path,
        "read_as": file.kind,
        "bytes": status.st_size,
        "modified_ns": status.st_mtime_ns,
    }


@dataclasses.dataclass
class _Runner:
    """What every task shares."""

    tok: Tokenizer
    field: str
    settings: str
    work: Path
    threads: int | None
    progress: Callable[[int], object] = int

    def __call__(self, task: tuple[int, list[corpus.Span]]) -> str:
        number, spans = task
        if not self.work.is_dir():
            raise InvalidValueError(f"a worker cannot see {self.work}: storage must be shared")
        files, folder = corpus.native(spans, self.field), self.work / str(number)
        return _core.shard_task(self.tok, files, self.settings, folder, self.threads, self.progress)


def _run(
    runner: _Runner,
    tasks: list[list[corpus.Span]],
    engine: str,
    progress: Callable[[int, int], object] | bool | None,
) -> list[dict[str, Any]]:
    sizes = [sum(span.size for span in task) for task in tasks]
    stage, done = Stage("Encoding", 0, sum(sizes)), 0
    results: list[dict[str, Any]] = []

    def advance(within_task: int) -> None:
        nonlocal stage
        stage = stage._replace(done=min(done + within_task, stage.total))
        if callable(progress):
            progress(stage.done, stage.total)

    if engine == "local":
        runner.progress = advance
    running = _cluster.map_ordered(runner, enumerate(tasks), engine=engine)
    with bar(lambda: stage, False if callable(progress) else progress), contextlib.closing(running):
        for result, size in zip(running, sizes, strict=True):
            results.append(json.loads(result))
            done += size
            advance(0)
    return results
