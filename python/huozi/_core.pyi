import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Literal, TypeAlias, final, overload

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from huozi.budget import Chunk

__version__: str
simd: str

_Special: TypeAlias = Literal["text", "parse", "raise"] | Collection[str]
_Unknown: TypeAlias = Literal["raise", "skip"]

@final
class Batch:
    def __new__(cls, ids: NDArray[np.int32], offsets: NDArray[np.int64]) -> Self: ...
    @property
    def ids(self) -> NDArray[np.int32]: ...
    @property
    def offsets(self) -> NDArray[np.int64]: ...
    @property
    def lengths(self) -> NDArray[np.int64]: ...
    def tolist(self) -> list[list[int]]: ...
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, index: int, /) -> NDArray[np.int32]: ...
    @overload
    def __getitem__(self, index: slice, /) -> Batch: ...
    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]: ...

@final
class Encoding:
    def __new__(
        cls,
        ids: Sequence[int],
        tokens: Sequence[str],
        offsets: Sequence[Sequence[int]],
        word_ids: Sequence[int | None],
    ) -> Self: ...
    @property
    def ids(self) -> list[int]: ...
    @property
    def tokens(self) -> list[str]: ...
    @property
    def offsets(self) -> NDArray[np.int32]: ...
    @property
    def word_ids(self) -> list[int | None]: ...
    def __len__(self) -> int: ...

@final
class EncodeStream:
    def feed(self, part: str | bytes) -> list[int]: ...
    def _feed_json(self, part: str | bytes) -> bytes: ...
    def finish(self) -> list[int]: ...
    def count(self) -> int: ...
    def copy(self) -> EncodeStream: ...
    @property
    def pending(self) -> int: ...

class Tokenizer:
    def __new__(cls, other: Tokenizer) -> Self: ...
    def encode(
        self,
        text: str | bytes,
        *,
        add_special_tokens: bool = True,
        special: _Special = "text",
        max_length: int | None = None,
        sample: float | None = None,
        seed: int | None = None,
    ) -> list[int]: ...
    def _encode_marked(
        self,
        text: str,
        marks: Sequence[tuple[int, int, int]],
        guarded: Sequence[int],
        *,
        add_special_tokens: bool,
        max_length: int | None = None,
    ) -> list[int]: ...
    def encode_batch(
        self,
        texts: Iterable[str | bytes],
        *,
        threads: int | None = None,
        add_special_tokens: bool = True,
        special: _Special = "text",
        max_length: int | None = None,
        sample: float | None = None,
        seed: int | None = None,
    ) -> Batch: ...
    def count(
        self,
        text: str | bytes,
        *,
        add_special_tokens: bool = True,
        special: _Special = "text",
        max_length: int | None = None,
        limit: int | None = None,
    ) -> int: ...
    def count_batch(
        self,
        texts: Iterable[str | bytes],
        *,
        threads: int | None = None,
        add_special_tokens: bool = True,
        special: _Special = "text",
        max_length: int | None = None,
        limit: int | None = None,
    ) -> NDArray[np.int64]: ...
    def tokenize(
        self,
        text: str,
        *,
        add_special_tokens: bool = True,
        special: _Special = "text",
        max_length: int | None = None,
        sample: float | None = None,
        seed: int | None = None,
    ) -> Encoding: ...
    def encode_stream(
        self, *, add_special_tokens: bool = True, special: _Special = "text"
    ) -> EncodeStream: ...
    def decode(
        self,
        ids: Iterable[int],
        *,
        skip_special_tokens: bool = False,
        errors: str = "replace",
        unknown: _Unknown = "raise",
    ) -> str: ...
    def decode_bytes(
        self, ids: Iterable[int], *, skip_special_tokens: bool = False, unknown: _Unknown = "raise"
    ) -> bytes: ...
    def decode_batch(
        self,
        batch: Batch | Iterable[Iterable[int]],
        *,
        skip_special_tokens: bool = False,
        errors: str = "replace",
        unknown: _Unknown = "raise",
    ) -> list[str]: ...
    def decode_stream(
        self,
        prompt_ids: Iterable[int] | None = None,
        *,
        skip_special_tokens: bool = False,
        unknown: _Unknown = "raise",
        stop: str | Iterable[str] | None = None,
    ) -> DecodeStream: ...
    @property
    def vocab_size(self) -> int: ...
    @property
    def vocab(self) -> dict[str, int]: ...
    @property
    def special_tokens(self) -> dict[str, int]: ...
    @property
    def unk_id(self) -> int | None: ...
    def _added_tokens(self) -> dict[str, int]: ...
    def _added_id(self, token: str) -> int | None: ...
    def token_to_id(self, token: str) -> int | None: ...
    def id_to_token(self, id: int) -> str | None: ...
    def chunk(
        self,
        text: str,
        max_tokens: int,
        *,
        overlap: int = 0,
        add_special_tokens: bool = True,
        special: _Special = "text",
    ) -> list[Chunk]: ...
    def chunk_batch(
        self,
        texts: Iterable[str],
        max_tokens: int,
        *,
        overlap: int = 0,
        threads: int | None = None,
        add_special_tokens: bool = True,
        special: _Special = "text",
    ) -> list[list[Chunk]]: ...
    def truncate(
        self,
        text: str,
        max_tokens: int,
        *,
        side: Literal["right", "left"] = "right",
        add_special_tokens: bool = True,
        special: _Special = "text",
    ) -> str: ...

@final
class Corpus:
    def __new__(cls, spans: Sequence[Any], field: str) -> Self: ...
    def count(self, tokenizer: Tokenizer, add_special_tokens: bool, special: str) -> list[int]: ...
    @staticmethod
    def container(head: bytes) -> str | None: ...
    def verify(self, crc32: int) -> None: ...
    def batches(self) -> Iterator[list[str]]: ...

@final
class FileLock:
    def __new__(cls, path: str | os.PathLike[str]) -> Self: ...
    def acquire(self) -> bool: ...
    def release(self) -> None: ...

def map_file(path: str | os.PathLike[str]) -> NDArray[np.uint8]: ...
def shard_task(
    tokenizer: Tokenizer,
    corpus: Corpus,
    settings: str,
    folder: str | os.PathLike[str],
    threads: int | None,
    progress: Callable[[int], object],
) -> str: ...
def finish_first_uses(numpy: bool) -> None: ...
def id_range(tokenizer: Tokenizer) -> tuple[int, int]: ...
def model_inputs(
    tokenizer: Tokenizer,
    texts: Iterable[Any],
    pairs: Iterable[Any] | None,
    fields: Sequence[str],
    *,
    lists: bool,
    add_special_tokens: bool,
    special: _Special,
    split_words: bool,
    threads: int | None = None,
    max_length: int | None = None,
    truncation: str = "longest_first",
    truncation_side: str = "right",
    stride: int | None = None,
    pad_to: int | None = 0,
    pad_to_multiple_of: int | None = None,
    side: str = "right",
    pad_id: int | None = None,
    pad_type_id: int = 0,
) -> dict[str, Any]: ...

MODEL_FILES: list[str]
RANK_FILE_HASHES: dict[str, str]

def load_path(
    path: str | os.PathLike[str],
    split: str | None = None,
    special_tokens: list[tuple[str, int]] | None = None,
    encoding: str | None = None,
    lowercase: bool | None = None,
    mmap: bool = False,
) -> Tokenizer: ...
def locate(path: str | os.PathLike[str]) -> tuple[str, str]: ...
def save(tokenizer: Tokenizer, path: str | os.PathLike[str], format: str) -> None: ...
def write_atomically(path: str | os.PathLike[str], content: bytes) -> None: ...
def to_bytes(tokenizer: Tokenizer, *, settings: bool = True) -> bytes: ...
def input_defaults(tokenizer: Tokenizer) -> tuple[bool, str, str]: ...
def from_bytes(data: bytes) -> Tokenizer: ...
def describe(tokenizer: Tokenizer) -> str: ...
def merges(tokenizer: Tokenizer) -> list[tuple[str, str]]: ...
def roles(tokenizer: Tokenizer) -> dict[str, int]: ...
def chat_templates(tokenizer: Tokenizer) -> dict[str, str]: ...
def with_tokens(
    tokenizer: Tokenizer, tokens: list[str], options: list[bool], normalized: bool | None
) -> Tokenizer: ...
def without_tokens(tokenizer: Tokenizer, tokens: list[str]) -> Tokenizer: ...
def from_json(text: str) -> Tokenizer: ...
def from_ranks(
    ranks: dict[bytes, int], pattern: str, special_tokens: list[tuple[str, int]]
) -> Tokenizer: ...
def split_regex(tokenizer: Tokenizer) -> str | None: ...

@final
class DecodeStream:
    def feed(self, ids: int | Iterable[int], /) -> str: ...
    def finish(self) -> str: ...
    @property
    def stopped(self) -> bool: ...

@final
class Training:
    def __new__(cls, plan: object) -> Self: ...
    @property
    def progress(self) -> tuple[int, int]: ...
    def add_texts(
        self, texts: Sequence[str | bytes], weight: int, times: Sequence[int] = ...
    ) -> None: ...
    def add_corpus(self, corpus: Corpus, by_line: bool, weight: int) -> None: ...
    def add_counted(self, counted: Sequence[tuple[bytes, int]], weight: int, size: int) -> None: ...
    def counted(self) -> list[tuple[bytes, int]]: ...
    def finish(self) -> Tokenizer: ...

def old_ids(extended: Tokenizer, base: Tokenizer) -> dict[int, list[int]]: ...

_Columns: TypeAlias = tuple[Sequence[str], Sequence[int], Sequence[float]]

def build_dictionary(
    columns: _Columns, strategy: str, unk: str, unk_id: int, fold_unk: bool
) -> Tokenizer: ...
def change_dictionary(tokenizer: Tokenizer, columns: _Columns) -> Tokenizer: ...
def dictionary_rules(tokenizer: Tokenizer) -> tuple[str, str, int, int]: ...
def is_dictionary(tokenizer: Tokenizer) -> bool: ...
