"""Makes a `fork` wait until no other thread is in the middle of one of huozi's first uses.

Modules are imported on first use, and Python locks each while it runs. The child of a `fork` would
inherit that lock without the thread that releases it. PyO3's lazy values have such locks too.
"""

from __future__ import annotations

import _imp
import os
import sys
import time

from huozi import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, ModuleType

# The most seconds to wait. There must be a limit, since an import may be waiting for this thread.
_PATIENCE = 10


def imported(name: str) -> ModuleType:
    """Imports a module on first use. This frame tells `_before_fork` that huozi asked for it."""
    # Importing `importlib` itself would add to the start-up of every program.
    __import__(name)
    return sys.modules[name]


def _is_importing_for_huozi(frame: FrameType | None) -> bool:
    in_import = False
    while frame is not None:
        if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
            in_import = True
        elif in_import and str(frame.f_globals.get("__name__")).partition(".")[0] == "huozi":
            return True
        frame = frame.f_back
    return False


def _other_threads() -> list[FrameType]:
    here = sys._getframe()
    return [frame for frame in sys._current_frames().values() if frame is not here]


def _before_fork() -> None:
    """Returns with Python's import lock, so that no other import can begin before the fork."""
    deadline = time.monotonic() + _PATIENCE
    _imp.acquire_lock()
    finished_with_numpy = None
    while (others := _other_threads()) and time.monotonic() < deadline:
        is_busy = any(map(_is_importing_for_huozi, others))
        has_numpy = "numpy" in sys.modules
        if not is_busy and finished_with_numpy is has_numpy:
            return
        _imp.release_lock()
        try:
            if is_busy:
                time.sleep(0.001)
            else:
                _core.finish_first_uses(has_numpy)
                finished_with_numpy = has_numpy
        finally:
            _imp.acquire_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_imp.release_lock, after_in_child=_imp.release_lock
    )
