# The docstrings are copies of those in src/python, made by scripts/stub_docs.py.

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias, final, overload

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from huozi.budget import Chunk
from huozi.tokenizer._match import Match

__version__: str
simd: str

_Special: TypeAlias = Literal["text", "parse", "raise"] | Collection[str]
_Ids: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
_Unknown: TypeAlias = Literal["raise", "skip"]

@final
class Batch:
    """The ids of many texts in one flat array. Row `i` is `ids[offsets[i]:offsets[i + 1]]`.

    Indexing or iterating gives rows as read-only int32 arrays, and a slice gives a new batch.
    `pyarrow.array(batch)` and `polars.Series(batch)` take it as a column of lists.

    Args:
        ids: An int32 array of every row's ids.
        offsets: An int64 array that rises from 0 to `len(ids)`.
        mask: For chats, a bool array as long as `ids`.

    Example:
        >>> batch = tok.encode_batch(["Hello world", "Hello"])
        >>> batch
        <Batch of 2 texts, 3 ids: [[15496, 995], [15496]]>
        >>> [len(row) for row in batch]
        [2, 1]
    """

    def __new__(
        cls,
        ids: NDArray[np.int32],
        offsets: NDArray[np.int64],
        mask: NDArray[np.bool_] | None = None,
    ) -> Self: ...
    @property
    def mask(self) -> NDArray[np.bool_] | None:
        """For chats, whether the model must produce each of `ids`, as bools. For texts, None."""
    @property
    def ids(self) -> NDArray[np.int32]:
        """Every row's ids, one row after another, as int32. Not a copy."""
    @property
    def offsets(self) -> NDArray[np.int64]:
        """Where each row starts in `ids`, and where the last ends, as int64. Not a copy."""
    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of ids in each row, as int64."""
    def tolist(self) -> list[list[int]]:
        """The rows as lists of ints."""
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[NDArray[np.int32]]: ...
    @overload
    def __getitem__(self, index: int, /) -> NDArray[np.int32]: ...
    @overload
    def __getitem__(self, index: slice, /) -> Batch: ...
    def _json_lines(self) -> bytes: ...
    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]: ...

@final
class Encoding:
    """The tokens of one text, and where each came from. Iterating over it gives the ids.

    Get one from `Tokenizer.tokenize`. Its columns are `ids`, `tokens`, `offsets` and `word_ids`.

    Example:
        >>> found = tok.tokenize("Hello world")
        >>> found
        <Encoding of 2 tokens: ['Hello', 'Ġworld']>
        >>> list(zip(found, found.tokens))
        [(15496, 'Hello'), (995, 'Ġworld')]
    """

    def __new__(
        cls,
        ids: Sequence[int],
        tokens: Sequence[str],
        offsets: Sequence[Sequence[int]],
        word_ids: Sequence[int | None],
    ) -> Self: ...
    @property
    def ids(self) -> list[int]:
        """The id of each token, as a list."""
    @property
    def tokens(self) -> list[str]:
        """Each token as the vocabulary spells it, as a list."""
    @property
    def offsets(self) -> NDArray[np.int32]:
        """A read-only n x 2 int32 array: where each token starts and ends in the text."""
    @property
    def word_ids(self) -> list[int | None]:
        """The number of the word that each token is in; None for the template's tokens."""
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[int]: ...

@final
class EncodeStream:
    """Encodes a text that arrives in parts. Together, the ids equal those of one call.

    Get one from `Tokenizer.encode_stream`. One thread may use it at a time.
    """

    def feed(self, part: str | bytes) -> list[int]:
        """Takes more text, and returns the ids that no further text can change.

        Args:
            part: A str, or bytes, which may be cut within a character.

        Example:
            >>> stream = tok.encode_stream()
            >>> stream.feed("Hello wo"), stream.feed("rld"), stream.finish()
            ([15496], [], [995])
        """
    def _feed_json(self, part: str | bytes) -> bytes: ...
    def finish(self) -> list[int]:
        """Returns the remaining ids, and leaves the stream ready for a new text."""
    def count(self) -> int:
        """The number of ids in all, were the text to end here."""
    def copy(self) -> EncodeStream:
        """A stream that goes on from here independently."""
    @property
    def pending(self) -> int:
        """How many bytes of UTF-8 are held back."""

class Tokenizer:
    """The native half of `huozi.Tokenizer`, which subclasses it."""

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
    ) -> list[int]:
        """The ids of `text`, as a list.

        Args:
            text: A str, or bytes. Only a byte-level tokenizer takes bytes that are not UTF-8.
            add_special_tokens: Whether the tokenizer's template adds its tokens, such as BOS.
            special: What becomes of a special token that the text spells. "text" encodes it as
                ordinary text, "parse" gives its id, "raise" refuses it, and a set of special
                tokens parses only those.
            max_length: Keep at most this many ids, the template's included. The end is cut.
            sample: Pick a segmentation at random: the dropout rate for BPE, or the smoothing
                exponent for Unigram.
            seed: Makes `sample` repeatable.

        Example:
            >>> tok.encode("Hello world")
            [15496, 995]
            >>> tok.encode("Hello<|endoftext|>", special="parse")
            [15496, 50256]
        """
    def _encode_marked(
        self,
        text: str,
        marks: Sequence[int],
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
    ) -> Batch:
        """The ids of many texts, encoded on all cores, as a `Batch`. For padded arrays, call the
        tokenizer itself: `tok(texts)`.

        Args:
            texts: Any iterable of texts, or a column from PyArrow, pandas or polars.
            threads: How many threads to use. By default, one for each core.
            add_special_tokens: Whether the tokenizer's template adds its tokens, such as BOS.
            special: What becomes of a special token that the text spells. "text" encodes it as
                ordinary text, "parse" gives its id, "raise" refuses it, and a set of special
                tokens parses only those.
            max_length: Keep at most this many ids, the template's included. The end is cut.
            sample: Pick a segmentation at random: the dropout rate for BPE, or the smoothing
                exponent for Unigram.
            seed: Makes `sample` repeatable.

        Example:
            >>> tok.encode_batch(["Hello world", "Hello"]).tolist()
            [[15496, 995], [15496]]
        """
    def count(
        self,
        text: str | bytes,
        *,
        add_special_tokens: bool = True,
        special: _Special = "text",
        max_length: int | None = None,
        limit: int | None = None,
    ) -> int:
        """`len(encode(text))`, without making the list.

        Args:
            text: A str, or bytes. Only a byte-level tokenizer takes bytes that are not UTF-8.
            add_special_tokens: Whether the tokenizer's template adds its tokens, such as BOS.
            special: What becomes of a special token that the text spells. "text" encodes it as
                ordinary text, "parse" gives its id, "raise" refuses it, and a set of special
                tokens parses only those.
            max_length: Keep at most this many ids, the template's included. The end is cut.
            limit: Stop counting past this, and give `limit + 1`. It is quick on a long text.

        Example:
            >>> tok.count("Hello world")
            2
            >>> tok.count("Hello world " * 1000, limit=10)
            11
        """
    def count_batch(
        self,
        texts: Iterable[str | bytes],
        *,
        threads: int | None = None,
        add_special_tokens: bool = True,
        special: _Special = "text",
        max_length: int | None = None,
        limit: int | None = None,
    ) -> NDArray[np.int64]:
        """`count` of each text, on all cores, as an int64 array.

        Args:
            texts: Any iterable of texts, or a column from PyArrow, pandas or polars.
            threads: How many threads to use. By default, one for each core.
            add_special_tokens: Whether the tokenizer's template adds its tokens, such as BOS.
            special: What becomes of a special token that the text spells. "text" encodes it as
                ordinary text, "parse" gives its id, "raise" refuses it, and a set of special
                tokens parses only those.
            max_length: Keep at most this many ids, the template's included. The end is cut.
            limit: Stop counting past this, and give `limit + 1`. It is quick on a long text.

        Example:
            >>> tok.count_batch(["Hello world", "Hello"]).tolist()
            [2, 1]
        """
    def tokenize(
        self,
        text: str,
        *,
        add_special_tokens: bool = True,
        special: _Special = "text",
        max_length: int | None = None,
        sample: float | None = None,
        seed: int | None = None,
    ) -> Encoding:
        """The ids of `text` with their tokens, offsets and word ids, as an `Encoding`.

        Args:
            text: A str.
            add_special_tokens: Whether the tokenizer's template adds its tokens, such as BOS.
            special: What becomes of a special token that the text spells. "text" encodes it as
                ordinary text, "parse" gives its id, "raise" refuses it, and a set of special
                tokens parses only those.
            max_length: Keep at most this many ids, the template's included. The end is cut.
            sample: Pick a segmentation at random: the dropout rate for BPE, or the smoothing
                exponent for Unigram.
            seed: Makes `sample` repeatable.

        Example:
            >>> found = tok.tokenize("Hello world")
            >>> found.tokens, found.offsets.tolist()
            (['Hello', 'Ġworld'], [[0, 5], [5, 11]])
        """
    def encode_stream(
        self, *, add_special_tokens: bool = True, special: _Special = "text"
    ) -> EncodeStream:
        """An `EncodeStream`, for a text that arrives in parts.

        Args:
            add_special_tokens: Whether the tokenizer's template adds its tokens, such as BOS.
            special: What becomes of a special token that the text spells. "text" encodes it as
                ordinary text, "parse" gives its id, "raise" refuses it, and a set of special
                tokens parses only those.

        Example:
            >>> stream = tok.encode_stream()
            >>> stream.feed("Hello wo") + stream.feed("rld") + stream.finish()
            [15496, 995]
        """
    def decode(
        self,
        ids: _Ids,
        skip_special_tokens: bool = False,
        *,
        errors: str = "replace",
        unknown: _Unknown = "raise",
    ) -> str:
        """The text of `ids`.

        Args:
            ids: One id, or a list, array, tensor or other iterable of them.
            skip_special_tokens: Whether to leave special tokens out.
            errors: What becomes of bytes that are not UTF-8, as in `bytes.decode`: "replace",
                "strict", "ignore" and so on.
            unknown: Whether to "raise" for an id that no token has, or to "skip" it.

        Example:
            >>> tok.decode([15496, 995, 50256], skip_special_tokens=True)
            'Hello world'
            >>> tok.decode(15496)
            'Hello'
        """
    def decode_bytes(
        self, ids: _Ids, skip_special_tokens: bool = False, *, unknown: _Unknown = "raise"
    ) -> bytes:
        """The bytes of `ids`, which need not be UTF-8: a token may hold part of a character.

        Args:
            ids: One id, or a list, array, tensor or other iterable of them.
            skip_special_tokens: Whether to leave special tokens out.
            unknown: Whether to "raise" for an id that no token has, or to "skip" it.

        Example:
            >>> tok.decode_bytes([15496, 995])
            b'Hello world'
        """
    def token_bytes(self) -> list[bytes | None]:
        """A list with, for each id, the bytes that it adds in the middle of a text.

        Grammars and log-probabilities need these. `decode_bytes([id])` gives a token as a whole
        text, which may lose its space. A special or unknown token, and an id that no token has, get
        None. Each call builds a new list, so keep it in a variable.

        Example:
            >>> table = tok.token_bytes()
            >>> table[995], table[50256]
            (b' world', None)
        """
    def decode_batch(
        self,
        batch: Batch | Iterable[Iterable[SupportsIndex]],
        skip_special_tokens: bool = False,
        *,
        errors: str = "replace",
        unknown: _Unknown = "raise",
    ) -> list[str]:
        """The text of each row of `batch`.

        Args:
            batch: A `Batch`, a two-dimensional array or tensor, or any iterable of rows of ids.
            skip_special_tokens: Whether to leave special tokens out.
            errors: What becomes of bytes that are not UTF-8, as in `bytes.decode`: "replace",
                "strict", "ignore" and so on.
            unknown: Whether to "raise" for an id that no token has, or to "skip" it.

        Example:
            >>> tok.decode_batch([[15496, 995], [15496]])
            ['Hello world', 'Hello']
        """
    def decode_stream(
        self,
        prompt_ids: _Ids | None = None,
        *,
        skip_special_tokens: bool = False,
        unknown: _Unknown = "raise",
        stop: str | SupportsIndex | Iterable[str | SupportsIndex] | None = None,
        include_stop: bool = False,
    ) -> DecodeStream:
        """A `DecodeStream`, which turns ids into text as a model gives them.

        Args:
            prompt_ids: The ids that came before. Their text is not returned, but it decides
                whether the next token starts with a space.
            skip_special_tokens: Whether to leave special tokens out.
            unknown: Whether to "raise" for an id that no token has, or to "skip" it.
            stop: A string or an id, or several. The text ends before the first to appear.
            include_stop: End the text after the stop instead.

        Example:
            >>> stream = tok.decode_stream(stop=" world")
            >>> stream.feed(15496), stream.feed(995), stream.stopped
            ('Hello', '', True)
        """
    @property
    def vocab_size(self) -> int:
        """One more than the highest id: the rows that an embedding table needs.

        For a dictionary, the number of its words and UNK.
        """
    @property
    def vocab(self) -> dict[str, int]:
        """A dict of every token and its id, added tokens included.

        Each read builds a new dict, so in a loop keep it in a variable, or use `token_to_id`.
        """
    @property
    def special_tokens(self) -> dict[str, int]:
        """A dict of every special token and its id.

        Each read builds a new dict, so in a loop keep it in a variable, or use `token_to_id`.
        """
    @property
    def unk_id(self) -> int | None:
        """The id that stands for unknown text, or None."""
    def _added_id(self, token: str) -> int | None: ...
    def token_to_id(self, token: str) -> int | None:
        """The id of a token, or None if there is no such token.

        Args:
            token: The token as the vocabulary spells it, which may differ from its text.

        Example:
            >>> tok.token_to_id("Ġworld"), tok.token_to_id(" world")
            (995, None)
        """
    def id_to_token(self, id: int, *, readable: bool = False) -> str | None:
        """A token as the vocabulary spells it, or None if there is none. `decode` gives its text.

        Args:
            id: The token's id.
            readable: Give a byte-level token as its text, and not in the alphabet that stands for
                bytes. A byte that is only part of a character is written as `<0xE4>`.

        Example:
            >>> tok.id_to_token(995), tok.id_to_token(995, readable=True)
            ('Ġworld', ' world')
        """
    def segment(self, text: str) -> list[str]:
        """The words of `text` by this dictionary, as strings. Only whitespace is left out.

        Where the dictionary has no word, a Latin word or a number stays whole, and any other
        character stands alone.

        Args:
            text: A str.

        Example:
            >>> huozi.longest_match(["绿茶", "公斤"]).segment("绿茶2.5公斤 OK?")
            ['绿茶', '2.5', '公斤', 'OK', '?']
        """
    def segment_batch(self, texts: Iterable[str], *, threads: int | None = None) -> list[list[str]]:
        """`segment` of each text, on all cores.

        Args:
            texts: Any iterable of texts, or a column from PyArrow, pandas or polars.
            threads: How many threads to use. By default, one for each core.

        Example:
            >>> huozi.longest_match(["绿茶"]).segment_batch(["喝绿茶", "绿茶"])
            [['喝', '绿茶'], ['绿茶']]
        """
    def find(
        self, text: str, *, whole_words: bool = True, overlapping: bool = False
    ) -> list[Match]:
        """This dictionary's words in `text`, as a list of `Match`es from left to right.

        Args:
            text: A str.
            whole_words: In scripts that have spaces, match no part of a longer word, as "cat" is of
                "category".
            overlapping: Give every match, and not only the longest at each place.

        Example:
            >>> huozi.longest_match(["cat", "dog"]).find("A category of dog")
            [Match(text='dog', start=14, end=17, id=1)]
        """
    def find_batch(
        self,
        texts: Iterable[str],
        *,
        whole_words: bool = True,
        overlapping: bool = False,
        threads: int | None = None,
    ) -> list[list[Match]]:
        """`find` in each text, on all cores.

        Args:
            texts: Any iterable of texts, or a column from PyArrow, pandas or polars.
            whole_words: In scripts that have spaces, match no part of a longer word, as "cat" is of
                "category".
            overlapping: Give every match, and not only the longest at each place.
            threads: How many threads to use. By default, one for each core.

        Example:
            >>> huozi.longest_match(["cat"]).find_batch(["dog", "cat"])
            [[], [Match(text='cat', start=0, end=3, id=0)]]
        """
    def chunk(
        self,
        text: str,
        max_tokens: int,
        *,
        overlap: int = 0,
        structure: Literal["text", "markdown"] | None = "text",
        separators: Iterable[str] | None = None,
        add_special_tokens: bool = True,
        special: _Special = "text",
    ) -> list[Chunk]:
        """Cuts `text` into `Chunk`s that each fit `max_tokens`, at the best boundaries: between
        paragraphs if it can, or else between sentences or words.

        Args:
            text: A str.
            max_tokens: The most that `count` may give for a slice, under the same options.
            overlap: Start each chunk with up to this many tokens from the end of the last.
            structure: "text" for prose and code. "markdown" keeps a heading with its text and a
                code block or table whole where it fits, and gives each chunk its `headings`.
            separators: Strings to cut at, best first, before any of the usual boundaries. One that
                begins with whitespace starts the next chunk; any other ends the one before.
            add_special_tokens: Whether the tokenizer's template adds its tokens, such as BOS.
            special: What becomes of a special token that the text spells. "text" encodes it as
                ordinary text, "parse" gives its id, "raise" refuses it, and a set of special
                tokens parses only those.

        Example:
            >>> [chunk.text.strip() for chunk in tok.chunk("One fish. Two fish.", 4)]
            ['One fish.', 'Two fish.']
        """
    def chunk_batch(
        self,
        texts: Iterable[str],
        max_tokens: int,
        *,
        overlap: int = 0,
        structure: Literal["text", "markdown"] | None = "text",
        separators: Iterable[str] | None = None,
        threads: int | None = None,
        add_special_tokens: bool = True,
        special: _Special = "text",
    ) -> list[list[Chunk]]:
        """`chunk` of each text, on all cores.

        Args:
            texts: Any iterable of texts, or a column from PyArrow, pandas or polars.
            max_tokens: The most that `count` may give for a slice, under the same options.
            overlap: Start each chunk with up to this many tokens from the end of the last.
            structure: "text" for prose and code. "markdown" keeps a heading with its text and a
                code block or table whole where it fits, and gives each chunk its `headings`.
            separators: Strings to cut at, best first, before any of the usual boundaries. One that
                begins with whitespace starts the next chunk; any other ends the one before.
            threads: How many threads to use. By default, one for each core.
            add_special_tokens: Whether the tokenizer's template adds its tokens, such as BOS.
            special: What becomes of a special token that the text spells. "text" encodes it as
                ordinary text, "parse" gives its id, "raise" refuses it, and a set of special
                tokens parses only those.

        Example:
            >>> [len(chunks) for chunks in tok.chunk_batch(["One fish. Two fish.", "Red"], 4)]
            [2, 1]
        """
    def truncate(
        self,
        text: str,
        max_tokens: int,
        *,
        side: Literal["right", "left"] = "right",
        add_special_tokens: bool = True,
        special: _Special = "text",
    ) -> str:
        """The longest slice of `text` that fits `max_tokens`.

        Args:
            text: A str.
            max_tokens: The most that `count` may give for a slice, under the same options.
            side: The side from which text is lost: "right" keeps the start, and "left" the end.
            add_special_tokens: Whether the tokenizer's template adds its tokens, such as BOS.
            special: What becomes of a special token that the text spells. "text" encodes it as
                ordinary text, "parse" gives its id, "raise" refuses it, and a set of special
                tokens parses only those.

        Example:
            >>> tok.truncate("One fish. Two fish.", 2)
            'One fish'
        """

@final
class Corpus:
    def __new__(cls, spans: Sequence[Any], skip_bad: bool) -> Self: ...
    def skipped(self) -> tuple[int, str] | None: ...
    @staticmethod
    def head_wanted(span: Any, head: bytes) -> int: ...
    @staticmethod
    def is_plain(span: Any, head: bytes) -> bool: ...
    @staticmethod
    def json_lines(records: Iterator[str | bytes], field: str) -> bytes: ...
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
def shard_tasks(
    tokenizer: Tokenizer,
    tasks: Sequence[tuple[Corpus, str | os.PathLike[str]]],
    settings: tuple[str, ChatCall | None],
    threads: int | None,
    progress: Callable[[int], object],
    timed: bool = False,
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

RANK_FILE_HASHES: dict[str, str]

def load_path(
    path: str | os.PathLike[str],
    split: str | None = None,
    special_tokens: list[tuple[str, int]] | None = None,
    encoding: str | None = None,
    lowercase: bool | None = None,
    mmap: bool = False,
) -> Tokenizer: ...
def wanted_files(folder: str | os.PathLike[str] | None) -> list[list[str]]: ...
def locate(path: str | os.PathLike[str]) -> tuple[str, str]: ...
def save(tokenizer: Tokenizer, path: str | os.PathLike[str], format: str) -> None: ...
def write_atomically(path: str | os.PathLike[str], content: bytes) -> None: ...
def to_bytes(tokenizer: Tokenizer, *, settings: bool = True) -> bytes: ...
def input_defaults(tokenizer: Tokenizer) -> tuple[bool, str, str]: ...
def from_bytes(data: bytes) -> Tokenizer: ...
def describe(tokenizer: Tokenizer) -> str: ...
def slow_paths(tokenizer: Tokenizer) -> list[str]: ...
def text_tokens(tokenizer: Tokenizer) -> list[tuple[int, bytes]]: ...
def barriers(tokenizer: Tokenizer, ids: list[int]) -> list[str | None]: ...
def allowed_threads(threads: int | None) -> int: ...
def merges(tokenizer: Tokenizer) -> list[tuple[str, str]]: ...
def roles(tokenizer: Tokenizer) -> dict[str, int]: ...
def pad_id(tokenizer: Tokenizer) -> int | None: ...
def model_max_length(tokenizer: Tokenizer) -> int | None: ...

@final
class Chat:
    def __new__(cls, messages: Iterable[object]) -> Self: ...
    def __len__(self) -> int: ...
    @property
    def roles(self) -> list[str]: ...
    @property
    def is_result(self) -> list[bool]: ...
    @property
    def has_calls(self) -> list[bool]: ...
    @property
    def media_counts(self) -> list[int]: ...
    def texts(self, index: int) -> list[str]: ...
    def select(self, indices: Sequence[int]) -> Chat: ...
    @property
    def size(self) -> int: ...
    @property
    def numbers(self) -> list[int]: ...
    @property
    def is_target(self) -> list[bool]: ...
    @property
    def is_plain(self) -> bool: ...
    @property
    def call_ids(self) -> list[list[str]]: ...
    @property
    def answered(self) -> list[list[tuple[str | None, str | None]]]: ...
    def followed_by(self, others: Sequence[Chat]) -> Chat: ...
    def clipped(self, first: int) -> Chat: ...

@final
class ChatTemplates:
    def variables(self, tokenizer: Tokenizer, has_tools: bool) -> set[str]: ...

@final
class ChatCall:
    def __new__(
        cls,
        tokenizer: Tokenizer,
        templates: ChatTemplates,
        variables: dict[str, object],
        ending: str,
        train_on: str,
        local_microseconds: int,
    ) -> Self: ...
    def render(self, chat: Chat) -> str: ...
    def encode(self, chat: Chat) -> list[int]: ...
    def tokenize(
        self, chat: Chat
    ) -> tuple[NDArray[np.int32], NDArray[np.bool_], NDArray[np.int32]]: ...
    def tokenize_batch(
        self, chats: Iterable[Iterable[object]], max_length: int | None, threads: int | None
    ) -> Batch: ...

def choose_chat_templates(tokenizer: Tokenizer, choice: str | None) -> ChatTemplates | None: ...
def tool_texts(tools: Iterable[object] | None) -> list[str]: ...
def chat_templates(tokenizer: Tokenizer) -> dict[str, str]: ...
def with_tokens(
    tokenizer: Tokenizer, tokens: list[str], options: list[bool], normalized: bool | None
) -> Tokenizer: ...
def without_tokens(tokenizer: Tokenizer, tokens: list[str]) -> Tokenizer: ...
def renamed(
    tokenizer: Tokenizer,
    names: list[tuple[str, int]],
    special: bool | None,
    edges: Sequence[bool],
    normalized: bool | None,
) -> Tokenizer: ...
def with_role(tokenizer: Tokenizer, role: str, content: str) -> Tokenizer: ...
def pruning_probe(tokenizer: Tokenizer) -> Tokenizer | None: ...
def prune(
    tokenizer: Tokenizer, counts: list[float], vocab_size: int | None, keep_alphabet: bool
) -> tuple[Tokenizer, list[int]]: ...
def from_json(text: str) -> Tokenizer: ...
def with_metadata(
    tokenizer: Tokenizer,
    roles: dict[str, int],
    chat_templates: dict[str, str],
    settings: dict[str, str],
) -> Tokenizer: ...
def pieces(tokenizer: Tokenizer, text: str) -> tuple[str, list[str]]: ...
def from_ranks(
    ranks: dict[bytes, int], pattern: str, special_tokens: list[tuple[str, int]]
) -> Tokenizer: ...
def split_regex(tokenizer: Tokenizer) -> str | None: ...

@final
class DecodeStream:
    """Turns ids into text as they arrive. The text returned, joined, equals that of `decode`.

    Get one from `Tokenizer.decode_stream`. One thread may use it at a time.
    """

    def feed(self, ids: _Ids, /) -> str:
        """The text that `ids` complete.

        Half a character, or what may be the start of a stop string, is held back.

        Args:
            ids: One id, or several.

        Example:
            >>> stream = tok.decode_stream()
            >>> [stream.feed(id) for id in tok.encode("é活")]
            ['é', '', '', '活']
        """
    def finish(self) -> str:
        """The text that was held back. The next id starts a new text."""
    @property
    def stopped(self) -> bool:
        """Whether a stop has ended the text."""
    @property
    def stop_reason(self) -> str | int | None:
        """The string or the id that ended the text, or None."""
    def copy(self) -> DecodeStream:
        """A stream that goes on from this point on its own, as for another beam or sample."""
    def __copy__(self) -> DecodeStream: ...
    def __deepcopy__(self, _memo: object) -> DecodeStream: ...

_Column: TypeAlias = NDArray[np.int64]

def pack_plan(lengths: _Column, width: int) -> tuple[_Column, _Column]: ...
def pack_rows(
    batch: tuple[NDArray[np.int32], _Column, NDArray[np.uint8] | None],
    plan: tuple[_Column, _Column],
    width: int,
    pad_id: int,
    threads: int | None,
) -> tuple[_Column, _Column, _Column]: ...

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
    def end_section(self) -> bool: ...
    def finish(
        self, show: Callable[[list[tuple[str, str, int]]], object] | None = None
    ) -> Tokenizer: ...

def old_ids(extended: Tokenizer, base: Tokenizer) -> dict[int, list[int]]: ...

_Columns: TypeAlias = tuple[Sequence[str], Sequence[int], Sequence[float]]

def build_dictionary(
    columns: _Columns, unk_id: int, strategy: str, unk: str, fold_unk: bool, ignore_case: bool
) -> Tokenizer: ...
def change_dictionary(tokenizer: Tokenizer, columns: _Columns, rebuild: bool) -> Tokenizer: ...
def dictionary_rules(tokenizer: Tokenizer) -> tuple[bool, str, int, int]: ...
def repeated_words(words: list[str]) -> list[tuple[int, int]]: ...
def is_dictionary(tokenizer: Tokenizer) -> bool: ...
