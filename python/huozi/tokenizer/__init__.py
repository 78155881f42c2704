"""The one tokenizer class. What its methods need is imported on use, so that loading is quick."""

from __future__ import annotations

import os

from huozi import _core
from huozi._habits import TransformersNames, explains_keywords, translates_keywords
from huozi.errors import InvalidTypeError, InvalidValueError
from huozi.tokenizer._chats import ChatMethods

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
    from typing import Any, Literal

    from huozi.corpus._files import Fields, Inputs, OnError, ReadAs
    from huozi.tokenizer._model_inputs import ModelInputs
    from huozi.training._job import Texts, Weights

    _Text = str | bytes
    _Side = Literal["left", "right"]
    _Truncation = Literal["longest_first", "only_first", "only_second", "do_not_truncate"]
    _Extra = Literal["token_type_ids", "offsets", "word_ids", "sequence_ids", "special_tokens_mask"]


class Special:
    """An added token, special or not, among the parts given to `Tokenizer.encode_parts`.

    Args:
        token: The token as it is spelled, such as "<|endoftext|>".
    """

    __slots__ = ("token",)

    def __init__(self, token: str) -> None:
        if not isinstance(token, str):
            raise InvalidTypeError(f"expected a special token's name, not {type(token).__name__}")
        self.token = token

    def __repr__(self) -> str:
        return f"Special({self.token!r})"


class Tokenizer(ChatMethods, TransformersNames):
    """Turns text into ids and back. Get one from `load`, `train` or `longest_match`.

    It is immutable, so threads may share it, and a change returns a new tokenizer.

    Example:
        >>> tok = huozi.longest_match(["green", " ", "tea"])
        >>> tok.encode("green tea")
        [0, 1, 2]
        >>> tok.decode([2])
        'tea'
    """

    __slots__ = ("__weakref__",)

    def __new__(cls, native: object = None, *args: object, **options: object) -> Tokenizer:
        if args or options or not isinstance(native, _core.Tokenizer):
            raise InvalidTypeError(
                "get a Tokenizer from huozi.load(name_or_path), huozi.train or huozi.longest_match"
            )
        return super().__new__(cls, native)

    @translates_keywords
    def __call__(
        self,
        texts: _Text | Iterable[_Text] | Iterable[Iterable[str]],
        pairs: _Text | Iterable[_Text] | Iterable[Iterable[str]] | None = None,
        *,
        max_length: int | None = None,
        truncation: _Truncation | bool = "longest_first",
        truncation_side: _Side | None = None,
        stride: int | None = None,
        padding: Literal["longest", "max_length", "do_not_pad"] | int | None = "longest",
        pad_to_multiple_of: int | None = None,
        side: _Side | None = None,
        pad_id: int | None = None,
        split_words: bool = False,
        extras: Collection[_Extra] = (),
        return_tensors: Literal["np", "pt"] | None = None,
        add_special_tokens: bool = True,
        special: Literal["text", "parse", "raise"] | Collection[str] = "text",
        threads: int | None = None,
    ) -> ModelInputs:
        """What a model takes: a dict of padded int64 arrays, with a row for each text.

        It has "input_ids", "attention_mask" and, if the model takes them, "token_type_ids".
        transformers' `text`, `text_pair`, `is_split_into_words`, `padding_side`,
        `return_offsets_mapping`, `return_attention_mask`, `return_token_type_ids` and
        `return_special_tokens_mask` are understood too.

        Args:
            texts: A list, another iterable or an Arrow array of texts. One text by itself gives
                flat lists, or a batch of one if `return_tensors` or `stride` is given.
            pairs: The second text of each row, such as the passage for a question.
            max_length: The most tokens in a row, the template's included. By default, no limit.
            truncation: Which text of a pair is cut. True is "longest_first", and without
                `max_length` cuts to `model_max_length`. False cuts nothing.
            truncation_side: The end that is cut off. By default the model's, or else "right".
            stride: Keep what is cut, in further rows that overlap by this many tokens. The field
                "rows" then says which text each came from.
            padding: "longest" (or True), "max_length", or a length. None (or False) gives
                unpadded lists in place of arrays.
            pad_to_multiple_of: Round the padded length up to a multiple of this.
            side: Where the padding goes. By default the model's, or else "right".
            pad_id: The id to pad with. By default that of the declared pad token.
            split_words: Each text is a list of words, which are encoded one by one.
            extras: Further fields: "token_type_ids", "offsets", "word_ids", "sequence_ids" and
                "special_tokens_mask".
            return_tensors: "pt" for PyTorch tensors, or "np" for NumPy arrays.
            add_special_tokens: Add the tokens of the template, such as [CLS] and [SEP].
            special: What a special token spelled in a text is, as for `encode`.
            threads: The most threads to use. By default, one for each core.

        Example:
            >>> tok = huozi.longest_match(["<pad>", "green", " ", "tea"])
            >>> tok(["green tea", "tea"], pad_id=0)["input_ids"].tolist()
            [[1, 2, 3], [3, 0, 0]]
        """
        import huozi.tokenizer._model_inputs as inputs

        is_single = isinstance(texts, (str, bytes, inputs.OneText))
        batch: Any = [texts] if is_single else texts
        seconds: Any = [pairs] if is_single and pairs is not None else pairs
        is_unpadded = inputs.is_unpadded(padding)
        if is_unpadded and pad_to_multiple_of is not None:
            raise InvalidValueError("pad_to_multiple_of needs padding")
        is_flat = is_single and return_tensors is None and stride is None
        pad_to = inputs.padded_length(self, padding, max_length)
        if is_unpadded and return_tensors is not None:
            # Any id will do, since `as_tensors` refuses the result if a row was padded.
            pad_to = None
            pad_id = 0
        truncation_rule, cut_to = inputs.cutting(self, truncation, max_length)
        has_type_ids, default_side, default_truncation_side = _core.input_defaults(self)
        fields = _core.model_inputs(
            self,
            batch,
            seconds,
            inputs.field_names(has_type_ids, extras),
            lists=is_flat or (is_unpadded and return_tensors is None),
            add_special_tokens=add_special_tokens,
            special=special,
            split_words=split_words,
            threads=threads,
            max_length=cut_to,
            truncation=truncation_rule,
            truncation_side=(
                default_truncation_side if truncation_side is None else truncation_side
            ),
            stride=stride,
            pad_to=pad_to,
            pad_to_multiple_of=pad_to_multiple_of,
            side=default_side if side is None else side,
            pad_id=pad_id,
        )
        if return_tensors is not None:
            return inputs.as_tensors(fields, return_tensors, may_pad=not is_unpadded)
        return inputs.only_row(fields) if is_flat else inputs.ModelInputs(fields)

    @explains_keywords
    def encode_parts(
        self,
        parts: Iterable[str | Special],
        *,
        add_special_tokens: bool = True,
        max_length: int | None = None,
    ) -> list[int]:
        """The ids of texts and trusted tokens, joined.

        Args:
            parts: A `Special` always yields its token. No text yields that token, or any special
                one, so the texts may come from anyone.
            add_special_tokens: Add the tokens of the template, such as [CLS] and [SEP].
            max_length: Cut the result to this many tokens, the template's included.

        Example:
            >>> tok = huozi.train(["tea"], 257, special_tokens=["<end>"])
            >>> tok.encode_parts(["a", huozi.Special("<end>")])
            [64, 256]
        """
        if isinstance(parts, (str, bytes)) or not hasattr(parts, "__iter__"):
            raise InvalidTypeError(f"expected a list of parts, not {type(parts).__name__}")
        texts = []
        # Flat, since a tuple for each mark would set off the garbage collector.
        marks: list[int] = []
        end = 0
        for part in parts:
            if isinstance(part, Special):
                token_id = self._added_id(part.token)
                if token_id is None:
                    raise InvalidValueError(f"{part.token!r} is not a special or added token")
                marks += (end, end + len(part.token), token_id)
                part = part.token
            elif not isinstance(part, str):
                raise InvalidTypeError(f"expected str or Special, not {type(part).__name__}")
            texts.append(part)
            end += len(part)
        guarded = list(set(marks[2::3]))
        return self._encode_marked(
            "".join(texts),
            marks,
            guarded,
            add_special_tokens=add_special_tokens,
            max_length=max_length,
        )

    @property
    def merges(self) -> list[tuple[str, str]]:
        """BPE's (left, right) pairs, in order."""
        return _core.merges(self)

    @property
    def roles(self) -> dict[str, int]:
        """The ids that the tokenizer's files declare as "bos", "eos", "pad" and so on."""
        return _core.roles(self)

    @explains_keywords
    def with_tokens(
        self,
        tokens: Iterable[str] | Mapping[str, int] | os.PathLike[str],
        frequencies: Mapping[str, float] | None = None,
        *,
        special: bool | None = None,
        role: str | None = None,
        lstrip: bool = False,
        rstrip: bool = False,
        single_word: bool = False,
        normalized: bool | None = None,
        columns: Sequence[str] | None = None,
        header: bool | None = None,
        encoding: str | None = None,
    ) -> Tokenizer:
        """A tokenizer that also has these tokens. Every old id is kept.

        A dictionary takes them as words. Any other tokenizer matches them before its model runs,
        under the rules that the keywords from `special` to `normalized` set.

        Args:
            tokens: New ones take the next ids. A mapping gives each its id: a free one, or that of
                a reserved token, which it renames. A dictionary also takes a word list's `Path`.
            frequencies: The count of each word, for a dictionary. A word that has none gets one
                that makes it win, and 0 removes the word.
            special: They are control tokens, matched in a text only when a call asks for that.
                By default they are not, unless they rename one that is.
            role: A role for the one token given, such as "pad" or "eos". It becomes special.
            lstrip: A match takes in the whitespace before it.
            rstrip: A match takes in the whitespace after it.
            single_word: There is no match inside a word.
            normalized: Match in the normalized text. That is the default unless `special`, or
                unless the normalizer would erase the token or change its whitespace.
            columns: What a word list's columns hold, as for `longest_match`.
            header: Whether a word list's first row names its columns.
            encoding: A word list's encoding. By default, UTF-8.

        Example:
            >>> huozi.longest_match(["tea"]).with_tokens(["pot"]).encode("teapot")
            [0, 1]
        """
        if _core.is_dictionary(self):
            if special or role or lstrip or rstrip or single_word or normalized is not None:
                raise InvalidTypeError(
                    "a dictionary's tokens are plain words: special, role, lstrip, rstrip, "
                    "single_word and normalized are for other tokenizers"
                )
            from huozi.dictionary import _entries, _word_list

            file_options = _word_list.FileOptions(columns, header, encoding)
            return Tokenizer(_entries.with_tokens(self, tokens, frequencies, file_options))
        describes_words = any(x is not None for x in (frequencies, columns, header, encoding))
        if describes_words or isinstance(tokens, os.PathLike):
            raise InvalidTypeError(
                "a file, frequencies, columns, header and encoding are only for a dictionary"
            )
        from huozi.tokenizer import _editing

        changed = _editing.with_tokens(
            self,
            tokens,
            special=special,
            role=role,
            lstrip=lstrip,
            rstrip=rstrip,
            single_word=single_word,
            normalized=normalized,
        )
        return Tokenizer(changed)

    def without_tokens(self, tokens: Iterable[str]) -> Tokenizer:
        """A tokenizer that lacks these tokens. Every other token keeps its id.

        Args:
            tokens: A dictionary's words, or another tokenizer's added tokens.

        Example:
            >>> tok = huozi.longest_match(["tea", "pot", "teapot"])
            >>> tok.without_tokens(["teapot"]).encode("teapot")
            [0, 1]
        """
        if _core.is_dictionary(self):
            from huozi.dictionary import _entries

            return Tokenizer(_entries.without_tokens(self, tokens))
        from huozi.tokenizer import _editing

        return Tokenizer(_editing.without_tokens(self, tokens))

    @explains_keywords
    def extend(
        self,
        texts: Texts | None = None,
        new_tokens: int = 5000,
        *,
        scripts: str | Iterable[str] | None = None,
        files: Inputs | None = None,
        word_counts: Mapping[str, int] | None = None,
        weights: Weights | None = None,
        field: Fields = "text",
        read_as: ReadAs | None = None,
        on_error: OnError = "fail",
        min_frequency: int | None = None,
        max_token_length: int | None = None,
        max_words: int | None = None,
        threads: int | None = None,
        engine: Literal["local", "ray"] = "local",
        progress: bool | None = None,
    ) -> Tokenizer:
        """This tokenizer with more tokens, learned from a corpus. Every old id is kept.

        Args:
            texts: An iterable of texts, which is read once, or a mapping of named ones.
            new_tokens: How many tokens to add.
            scripts: Unicode's names of the scripts that get new tokens, such as "Latin", or "all".
                Text in other scripts keeps its ids. By default, those of the corpus that the model
                does not cover well.
            files: Paths, globs and folders of text, JSON, CSV or Parquet.
            word_counts: A mapping from words to their counts.
            weights: How much each source counts: a list in the order of `texts`, `files` and
                `word_counts`, or a mapping by name or path.
            field: The field or column that holds the text, or one for each of `files`.
            read_as: How to read every file, in place of what its suffix says.
            on_error: What a bad record does. With "skip", a warning says how many there were.
            min_frequency: The lowest weighted count of a pair that is merged.
            max_token_length: The longest new token: in bytes if the model is byte-level, and
                otherwise in characters.
            max_words: A cap on the distinct words held in memory. Rare ones make way.
            threads: The most threads to use. By default, one for each core.
            engine: "ray" counts the words of `files` on a Ray cluster.
            progress: Whether to show a bar. By default, only on a terminal.

        Example:
            >>> huozi.train(["tea"], 256).extend(["oo"], 1).encode("oo")
            [256]
        """
        from huozi.training import _job

        sources = _job.Sources(texts, files, word_counts, weights, field, read_as, on_error)
        limits = _job.Limits(min_frequency, max_token_length, max_words, threads)
        plan = _job.extension_plan(self, new_tokens, scripts)
        return Tokenizer(_job.run(plan, sources, limits, engine, progress))

    def old_ids(self, base: Tokenizer) -> dict[int, list[int]]:
        """For each id that this tokenizer adds to `base`, the ids that `base` spells it with.

        A new token's embedding can start as the mean of those ids' embeddings.

        Args:
            base: The tokenizer that this one was extended from.

        Example:
            >>> base = huozi.train(["tea"], 256)
            >>> base.extend(["oo"], 1).old_ids(base)
            {256: [78, 78]}
        """
        if not isinstance(base, _core.Tokenizer):
            raise InvalidTypeError(f"expected the tokenizer that was extended, not {base!r}")
        return _core.old_ids(self, base)

    @explains_keywords
    def prune(
        self,
        texts: Texts | None = None,
        vocab_size: int | None = None,
        *,
        keep_alphabet: bool = True,
        files: Inputs | None = None,
        weights: Weights | None = None,
        field: Fields = "text",
        read_as: ReadAs | None = None,
        on_error: OnError = "fail",
        threads: int | None = None,
        progress: bool | None = None,
    ) -> tuple[Tokenizer, list[int]]:
        """A smaller tokenizer for a corpus, with dense ids, and the old id of each new one.

        Args:
            texts: An iterable of texts, which is read once, or a mapping of named ones.
            vocab_size: How many tokens to keep, the most useful ones. By default all that the
                corpus needs, so that its tokens stay the same.
            keep_alphabet: Keep the characters that the corpus lacks, so that no text turns to
                UNK. They go in any case if `vocab_size` cannot hold them all.
            files: Paths, globs and folders of corpus files.
            weights: How much each source counts: a list in the order of `texts` and `files`, or a
                mapping by name or path.
            field: The field or column that holds the text, or one for each of `files`.
            read_as: How to read every file, in place of what its suffix says.
            on_error: What a bad record does. With "skip", a warning says how many there were.
            threads: The most threads to use. By default, one for each core.
            progress: Whether to show a bar. By default, only on a terminal.

        Example:
            >>> small, old_ids = huozi.train(["ab", "ab", "cd"], 258).prune(["cd"])
            >>> small.encode("cd"), old_ids[256]
            ([256], 257)
        """
        from huozi.training import _job, _pruning

        small, old_ids = _pruning.prune(
            self,
            self.encode_chat,
            _job.Sources(texts, files, None, weights, field, read_as, on_error),
            vocab_size=vocab_size,
            keep_alphabet=keep_alphabet,
            threads=threads,
            progress=progress,
        )
        return Tokenizer(small), old_ids

    @explains_keywords
    def save(
        self,
        path: str | os.PathLike[str],
        format: Literal["huggingface", "tiktoken", "sentencepiece", "subword-nmt", "huozi"]
        | None = None,
    ) -> None:
        """Write the tokenizer, as in `tok.save("model/")` or `tok.save("tokenizer.json")`.

        Args:
            path: A file, or a folder that transformers loads.
            format: By default the suffix decides: .json, .tiktoken, .model, .codes or .huozi.
                A name without a file's suffix is a folder.
        """
        from huozi.tokenizer import _saving

        _saving.save(self, path, format)

    def __reduce__(self) -> tuple[Callable[[bytes], Tokenizer], tuple[bytes]]:
        return _unpickle, (_core.to_bytes(self),)

    def __copy__(self) -> Tokenizer:
        return self

    def __deepcopy__(self, memo: object) -> Tokenizer:
        return self

    def __repr__(self) -> str:
        facts = [f"{self.vocab_size:,} tokens"]
        if _core.is_dictionary(self):
            facts.append("a dictionary")
        for role, id in self.roles.items():
            facts.append(f"{role}={self.id_to_token(id)!r}")
        if _core.chat_templates(self):
            facts.append("a chat template")
        return f"<huozi.Tokenizer: {', '.join(facts)}>"


def _unpickle(data: bytes) -> Tokenizer:
    """Stored pickles name this function, so it must keep its name and its module."""
    return Tokenizer(_core.from_bytes(data))
