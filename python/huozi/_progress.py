"""The progress bar of long jobs."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import NamedTuple


class Stage(NamedTuple):
    """How far a job is. A `total` of 0 is not known yet."""

    name: str
    done: int
    total: int
    in_bytes: bool = True


def bar(
    poll: Callable[[], Stage], shown: bool | None = None
) -> contextlib.AbstractContextManager[object]:
    """A bar on standard error, by default only if that is a terminal.

    Rich's own thread calls `poll`, so native code need not call back.
    """
    if not (sys.stderr is not None and sys.stderr.isatty() if shown is None else shown):
        return contextlib.nullcontext()
    from rich import progress
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True)
    bars: dict[str, progress.Progress] = {}

    def render() -> progress.Progress:
        stage = poll()
        if stage.name not in bars:
            amounts = [progress.DownloadColumn(), progress.TransferSpeedColumn()]
            bars[stage.name] = progress.Progress(
                stage.name,
                progress.BarColumn(),
                *(amounts if stage.in_bytes and stage.total else [progress.TaskProgressColumn()]),
                progress.TimeRemainingColumn(),
                console=console,
            )
            bars[stage.name].add_task("", total=None, completed=stage.done)
        current = bars[stage.name]
        current.update(current.task_ids[0], completed=stage.done, total=stage.total or None)
        return current

    return Live(get_renderable=render, console=console, transient=True, redirect_stdout=False)
