"""Finished shards as map-style data sets."""

from __future__ import annotations

import bisect
import itertools
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex

from huozi import _core
from huozi.arguments import choose, file_path, integer, whole
from huozi.errors import FormatError, OutOfRangeError
from huozi.sharding.folder import DTYPES, MANIFEST, SPLITS, Json, checksum, read_json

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


class Shards:
    """The documents of one split, memory-mapped. It pickles as its path."""

    def __init__(self, path: str | os.PathLike[str], split: str = "train") -> None:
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
        self._mapped: dict[int, tuple[NDArray[Any], NDArray[Any]]] = {}

    def _listed_files(self) -> list[Json]:
        """Those of every split, once their names are known to be plain and their sizes to fit."""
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
        return f"Shards({str(self.path)!r}, {self.split!r})"

    def __len__(self) -> int:
        return int(self._documents[-1])

    @property
    def n_tokens(self) -> int:
        return int(self._tokens[-1])

    def __getitem__(self, index: SupportsIndex) -> NDArray[Any]:
        """A document's ids, with its end-of-document token."""
        index = _position(index, len(self), "document")
        number = bisect.bisect_right(self._documents, index) - 1
        ids, starts = self._shard(number)
        index -= self._documents[number]
        # Megatron's index counts bytes, and has no entry for the end of the last document.
        unit = ids.itemsize if self._format == "megatron" else 1
        end = starts[index + 1] // unit if index + 1 < len(starts) else len(ids)
        # A copy, since PyTorch ignores the read-only flag and would crash on writing to a view.
        return ids[starts[index] // unit : end].copy()

    def windows(self, n: int, stride: int | None = None) -> Windows:
        """Runs of `n` ids across documents and shards, `stride` (by default `n`) apart."""
        return Windows(self, n, n if stride is None else stride)

    def verify(self) -> None:
        """Reads every file of every split, and raises `FormatError` if one has changed."""
        for file in self._files:
            if checksum(self.path / file["file"]) != file:
                raise FormatError(f"{self.path / file['file']} does not match its checksum")

    def _shard(self, number: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """A shard's ids, and where each of its documents starts."""
        if arrays := self._mapped.get(number):
            return arrays
        import numpy as np

        shard = self._shards[number]
        data, index = self._map(shard["data"]), self._map(shard["index"])
        if self._format == "megatron":
            index = index[_MEGATRON_HEADER + 4 * shard["documents"] :][: 8 * shard["documents"]]
        else:
            index = index[_NPY_HEADER:]
        data = data[_NPY_HEADER if self._format == "npy" else 0 :]
        if len(self._mapped) >= _MAX_MAPPED:
            self._mapped.clear()
        arrays = data.view(np.dtype(self.dtype).newbyteorder("<")), index.view("<i8")
        self._mapped[number] = arrays
        return arrays

    def _map(self, file: dict[str, Any]) -> NDArray[Any]:
        path = self.path / file["file"]
        content = _core.map_file(path)
        if len(content) != file["bytes"]:
            raise FormatError(f"{path} has {len(content)} bytes, and should have {file['bytes']}")
        return content


class Windows:
    """Equal runs of ids as `int64` arrays. Ids after the last whole window are left out."""

    def __init__(self, shards: Shards, n: int, stride: int) -> None:
        self.shards, self.n, self.stride = shards, whole("n", n), whole("stride", stride)

    def __len__(self) -> int:
        return max(0, (self.shards.n_tokens - self.n) // self.stride + 1)

    def __getitem__(self, index: SupportsIndex) -> NDArray[Any]:
        import numpy as np

        start = _position(index, len(self), "window") * self.stride
        end, parts = start + self.n, []
        while start < end:
            number = bisect.bisect_right(self.shards._tokens, start) - 1
            first = self.shards._tokens[number]
            parts.append(self.shards._shard(number)[0][start - first : end - first])
            start += len(parts[-1])
        return np.concatenate(parts, dtype=np.int64)
