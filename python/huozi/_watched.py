"""A list and a dict that record whether they were changed.

Native properties such as `vocab` return these, and return the same one again while it is unchanged.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class WatchedList(list[Any]):
    __slots__ = ("changed",)
    changed: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.copy(),)


class WatchedDict(dict[Any, Any]):
    __slots__ = ("changed",)
    changed: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)


def watched(value: list[Any] | dict[Any, Any]) -> WatchedList | WatchedDict:
    copy = WatchedList(value) if isinstance(value, list) else WatchedDict(value)
    copy.changed = False
    return copy


def _noting(method: Callable[..., Any]) -> Callable[..., Any]:
    def change(self: WatchedList | WatchedDict, /, *args: Any, **keywords: Any) -> Any:
        self.changed = True
        return method(self, *args, **keywords)

    return change


def _watch(kind: type, methods: str) -> None:
    for name in ["__setitem__", "__delitem__", "clear", "pop", *methods.split()]:
        setattr(kind, name, _noting(getattr(kind, name)))


_watch(WatchedList, "__iadd__ __imul__ append extend insert remove reverse sort")
_watch(WatchedDict, "__ior__ popitem setdefault update")
