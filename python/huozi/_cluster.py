"""Runs independent tasks here or on Ray, which does all the scheduling and retrying."""

from __future__ import annotations

import contextlib
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TypeVar

from huozi._arguments import require
from huozi.errors import HuoziError

Item = TypeVar("Item")
Result = TypeVar("Result")

ENGINES = ("local", "ray")

_PRIVATE_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name this works everywhere. Without it Ray listens on every interface, and finds
    # its own address by opening a socket to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def map_ordered(
    task: Callable[[Item], Result], items: Iterable[Item], *, engine: str
) -> Generator[Result, None, None]:
    """`map(task, items)`. On Ray a task has one core, and runs again if its worker dies."""
    if engine == "local":
        yield from map(task, items)
        return
    stays_connected = _ray().is_initialized()
    with connected() as ray:
        shared = ray.put(task)
        call = ray.remote(_call)
        submitted: deque[object] = deque()
        running: list[object] = []
        try:
            for item in items:
                # `ray.cancel` can abort this process if it meets a task that is just ending. So
                # nothing is cancelled, and few enough are submitted to wait for after a fault.
                if len(running) > 2 * ray.cluster_resources().get("CPU", 1):
                    running = ray.wait(running, fetch_local=False)[1]
                submitted.append(call.remote(shared, item))
                running.append(submitted[-1])
                while submitted[0] not in running:
                    yield ray.get(submitted.popleft())
            while submitted:
                yield ray.get(submitted.popleft())
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise HuoziError(f"Ray could not finish a task: {error}") from error
        finally:
            # No task may outlive the call and go on writing. Disconnecting ends them by itself.
            if stays_connected and running:
                ray.wait(running, num_returns=len(running), fetch_local=False)


def _ray() -> Any:
    return require("ray", "engine='ray'", "'huozi[ray]'")


def _call(task: Callable[[Item], Result], item: Item) -> Result:
    return task(item)


@contextlib.contextmanager
def connected() -> Iterator[Any]:
    """The `ray` module, connected to the first of these that exists.

    1. The cluster that this process has joined.
    2. The cluster that `RAY_ADDRESS` names.
    3. A Ray started for the block, which stays on loopback and contacts no other address.
    """
    ray = _ray()
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            address = os.environ.get("RAY_ADDRESS") or "local"
            options = _keep_private(stack) if address == "local" else {}
            ray.init(address, logging_level="ERROR", **options)
        yield ray


def _keep_private(stack: contextlib.ExitStack) -> dict[str, Any]:
    """Turns off, until `stack` closes, all that makes a new Ray reach beyond this machine.

    Should a later Ray rename what is replaced here, this fails before anything has started.
    """
    from unittest.mock import patch

    stack.enter_context(patch.dict(os.environ, _PRIVATE_RAY))
    stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
    # Even with the dashboard and usage statistics off, this server asks three clouds' metadata
    # services where it is running. Ray has no option against that, and tasks do not need it.
    stack.enter_context(patch("ray._private.node.Node.start_api_server"))
    # Looking for TPUs would ask a metadata service too.
    return {"include_dashboard": False, "num_gpus": 0, "resources": {"TPU": 0}}
