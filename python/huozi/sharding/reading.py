"""Finished shards as map-style data sets."""

from __future__ import annotations

import bisect
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, SupportsIndex

from huozi import _core
from huozi._arguments import choose, file_path, integer, whole
from huozi.errors import FormatError, OutOfRangeError
from huozi.sharding._folder import DTYPES, MANIFEST, SPLITS, Json, checksum, file_errors, read_json

if TYPE_CHECKING:
    from numpy.typing import NDArray

_NPY_HEADER = 128
_MEGATRON_HEADER = 34
# Linux allows a process about 65,000 mappings.
_MAX_MAPPED = 8192


def _position(index: SupportsIndex, length: int, what: str) -> int:
    position = integer(f"the index of a {what}", index)
    if not -length <= position < length:
        raise OutOfRangeError(f"there is no {what} {index}: there are {length}")
    return position % length


class _Mapped:
    """One file of a shard. Reading a mapping past its file's end kills the process."""

    def __init__(self, folder: Path, listed: Json) -> None:
        self.path = os.fspath(folder / listed["file"])
        self.listed = listed
        with file_errors(folder):
            self.status = os.stat(self.path)
        self.content = _core.map_file(self.path)
        self._check_size(len(self.content))

    def check(self) -> None:
        """Raises if another program has changed the file since it was mapped."""
        try:
            now = os.stat(self.path)
        except FileNotFoundError:
            return
        # A file that was deleted, or replaced by a rename, lives on in its mapping.
        if now.st_ino != self.status.st_ino:
            return
        self._check_size(now.st_size)
        if now.st_mtime_ns != self.status.st_mtime_ns:
            _verify(Path(self.path), self.listed)
            self.status = now

    def _check_size(self, size: int) -> None:
        if size != self.listed["bytes"]:
            raise FormatError(
                f"{self.path} has {size} bytes, and should have {self.listed['bytes']}"
            )


class _Shard(NamedTuple):
    ids: NDArray[Any]
    starts: NDArray[Any]
    data_file: _Mapped
    index_file: _Mapped


def _verify(path: Path, listed: Json) -> None:
    if checksum(path) != listed:
        raise FormatError(f"{path} does not match its checksum")


class Shards:
    """The documents that `huozi.shard` wrote, memory-mapped, each as an array of ids.

    It is a map-style data set, as in `DataLoader(huozi.Shards("shards").windows(1024))`, and it
    pickles as its path.

    Args:
        path: The folder of the shards.
        split: "val" has the documents that were held out for validation.
    """

    def __init__(
        self, path: str | os.PathLike[str], split: Literal["train", "val"] = "train"
    ) -> None:
        self.path = Path(os.path.abspath(file_path("path", path)))
        self.split = choose("split", split, SPLITS)
        if (self.path / ".unfinished").exists() and not (self.path / MANIFEST).exists():
            raise FormatError(f"{self.path} is unfinished: run the same job again to resume it")
        self.manifest = read_json(self.path / MANIFEST)
        try:
            self.dtype: str = self.manifest["options"]["dtype"]
            self._format = self.manifest["options"]["format"]
            self._files = self._listed_files()
            self._shards = self.manifest["splits"][split]
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise FormatError(f"{self.path / MANIFEST} is damaged: {error!r}") from None
        self._documents = [0, *itertools.accumulate(s["documents"] for s in self._shards)]
        self._tokens = [0, *itertools.accumulate(s["tokens"] for s in self._shards)]
        self._mapped: dict[int, _Shard] = {}

    def _listed_files(self) -> list[Json]:
        """The files of every split. Checks that each is in the folder and that its size adds up."""
        width = int(choose("dtype", self.dtype, DTYPES[self._format]).partition("int")[2]) // 8
        files = [self.manifest["rejects"]] if self.manifest["rejects"] else []
        for shard in itertools.chain.from_iterable(self.manifest["splits"].values()):
            n, tokens = (whole(key, shard[key], 0, 56) for key in ("documents", "tokens"))
            data = _NPY_HEADER * (self._format == "npy") + width * tokens
            index = _MEGATRON_HEADER + 12 * n if self._format == "megatron" else _NPY_HEADER
            if (shard["data"]["bytes"], shard["index"]["bytes"]) != (data, index + 8 * (n + 1)):
                raise ValueError(f"the counts of {shard['data']['file']} do not fit its size")
            files += [shard["data"], shard["index"]]
        for file in files:
            if not re.fullmatch(r"[\w.-]+", file["file"], re.ASCII):
                raise ValueError(f"{file['file']!r} is not a file of its folder")
        return files

    def __reduce__(self) -> tuple[type[Shards], tuple[str, str]]:
        return type(self), (str(self.path), self.split)

    def __repr__(self) -> str:
        size = f"{len(self):,} documents, {self.n_tokens:,} tokens"
        return f"<huozi.Shards {str(self.path)!r}, {self.split}: {size}>"

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return int(self._documents[-1])

    @property
    def n_tokens(self) -> int:
        """The number of ids in all the documents."""
        return int(self._tokens[-1])

    def __getitem__(self, index: SupportsIndex) -> NDArray[Any]:
        """A document's ids, with its end-of-document token."""
        index = _position(index, len(self), "document")
        number = bisect.bisect_right(self._documents, index) - 1
        ids, starts, data_file, index_file = self._shard(number)
        data_file.check()
        index_file.check()
        index -= self._documents[number]
        # Megatron's index counts bytes, and has no entry for the end of the last document.
        unit = ids.itemsize if self._format == "megatron" else 1
        end = starts[index + 1] // unit if index + 1 < len(starts) else len(ids)
        # A copy, since PyTorch ignores the read-only flag and would crash on writing to a view.
        return ids[starts[index] // unit : end].copy()

    def windows(self, n: int, stride: int | None = None) -> Windows:
        """A data set of runs of ids, across documents and shards.

        Args:
            n: The ids in each window.
            stride: How far apart the windows start. By default `n`, so that they do not overlap.
        """
        return Windows(self, n, n if stride is None else stride)

    def verify(self) -> None:
        """Reads every file of every split, and raises `FormatError` if one has changed."""
        for file in self._files:
            _verify(self.path / file["file"], file)

    def _shard(self, number: int) -> _Shard:
        """A shard's ids, and where each of its documents starts. Check a file before reading it."""
        if mapped := self._mapped.get(number):
            return mapped
        import numpy as np

        shard = self._shards[number]
        files = [_Mapped(self.path, shard[part]) for part in ("data", "index")]
        data, index = (file.content for file in files)
        if self._format == "megatron":
            index = index[_MEGATRON_HEADER + 4 * shard["documents"] :][: 8 * shard["documents"]]
        else:
            index = index[_NPY_HEADER:]
        data = data[_NPY_HEADER if self._format == "npy" else 0 :]
        if len(self._mapped) >= _MAX_MAPPED:
            self._mapped.clear()
        ids = data.view(np.dtype(self.dtype).newbyteorder("<"))
        mapped = self._mapped[number] = _Shard(ids, index.view("<i8"), *files)
        return mapped


class Windows:
    """Equal runs of ids as `int64` arrays. Ids after the last whole window are left out.

    Args:
        shards: Where the ids are.
        n: The ids in each window.
        stride: How far apart the windows start.
    """

    def __init__(self, shards: Shards, n: int, stride: int) -> None:
        self.shards = shards
        self.n = whole("n", n)
        self.stride = whole("stride", stride)

    def __repr__(self) -> str:
        shape = f"{len(self):,} windows of {self.n:,} ids, {self.stride:,} apart"
        return f"<{shape}, in {self.shards!r}>"

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return max(0, (self.shards.n_tokens - self.n) // self.stride + 1)

    def __getitem__(self, index: SupportsIndex) -> NDArray[Any]:
        import numpy as np

        start = _position(index, len(self), "window") * self.stride
        end = start + self.n
        parts = []
        while start < end:
            number = bisect.bisect_right(self.shards._tokens, start) - 1
            first = self.shards._tokens[number]
            shard = self.shards._shard(number)
            shard.data_file.check()
            parts.append(shard.ids[start - first : end - first])
            start += len(parts[-1])
        return np.concatenate(parts, dtype=np.int64)
