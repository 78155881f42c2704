"""Every error is a `HuoziError`, and also the built-in exception that one would expect."""

from __future__ import annotations

import errno
import os


class HuoziError(Exception):
    """The base of all that huozi raises."""


class InvalidValueError(HuoziError, ValueError):
    """An argument that cannot be honoured."""


class InvalidTypeError(HuoziError, TypeError):
    """An argument of the wrong type."""


class FormatError(HuoziError, ValueError):
    """A file that is damaged or contradicts itself."""


class UnsupportedError(HuoziError, ValueError):
    """A component that huozi does not implement, or that a format cannot express."""


class LimitError(HuoziError, ValueError):
    """Input past a documented limit."""


class UnknownIdError(HuoziError, ValueError, LookupError):
    """An id that no token has."""


class OutOfRangeError(HuoziError, IndexError):
    """An index past the end of a batch or of a set of shards."""


class SpecialTokenError(HuoziError, ValueError):
    """A special token in text that was encoded with `special="raise"`."""


class MissingExtraError(HuoziError, ImportError):
    """An optional dependency that is not installed."""


class FileError(HuoziError, OSError):
    """A file that cannot be read, written or downloaded."""


class MissingFileError(FileError, FileNotFoundError):
    """A file, folder or model that does not exist."""


class FilePermissionError(FileError, PermissionError):
    """A file that this process may not use."""


def file_error(code: int | None, message: str, path: str | os.PathLike[str]) -> FileError:
    """The error for a failed system call on `path`."""
    if code is None:
        return FileError(f"{os.fspath(path)}: {message}")
    kinds = {errno.ENOENT: MissingFileError, errno.EACCES: FilePermissionError}
    return kinds.get(code, FileError)(code, message.partition(" (os error")[0], os.fspath(path))
