"""`huozi.train`: the options that shape a new tokenizer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, get_args

from huozi._arguments import choose, has_surrogate, listed, whole
from huozi._habits import explains_keywords
from huozi.corpus._files import Inputs, ReadAs
from huozi.errors import InvalidTypeError, InvalidValueError
from huozi.errors import ShortVocabularyWarning as ShortVocabularyWarning
from huozi.tokenizer import Tokenizer
from huozi.training import _job
from huozi.training._job import Plan, Texts, Weights

Algorithm = Literal["bpe", "classic-bpe", "wordpiece", "unigram"]
Score = Literal["gain", "pmi"]

ALGORITHMS = get_args(Algorithm)
SCORES = get_args(Score)

SpecialTokens = Sequence[str] | Mapping[str, str | Sequence[str]]

_DEFAULT_UNK = {"classic-bpe": "<unk>", "wordpiece": "[UNK]", "unigram": "<unk>"}


@explains_keywords
def train(
    texts: Texts | None = None,
    vocab_size: int = 32_000,
    *,
    algorithm: Algorithm = "bpe",
    split: str | None = "default",
    special_tokens: SpecialTokens | None = None,
    score: Score | None = None,
    byte_fallback: bool | None = None,
    files: Inputs | None = None,
    word_counts: Mapping[str, int] | None = None,
    weights: Weights | None = None,
    field: str = "text",
    read_as: ReadAs | None = None,
    min_frequency: int | None = None,
    max_token_length: int | None = None,
    max_words: int | None = None,
    threads: int | None = None,
    engine: Literal["local", "ray"] = "local",
    progress: bool | None = None,
) -> Tokenizer:
    """Learn a tokenizer from any of `texts`, `files` and `word_counts`.

    Args:
        texts: An iterable of texts, which is read once, or a mapping of named ones.
        vocab_size: The number of tokens, special ones included. If the corpus cannot supply that
            many, the smaller tokenizer comes with a `ShortVocabularyWarning`.
        algorithm: "bpe" is byte-level, and "classic-bpe" works on characters.
        split: How texts are cut into words: "default", "gpt2", "cl100k", "o200k", "whitespace",
            a regex, or None to keep each text whole.
        special_tokens: A list, or a mapping from roles such as "eos" to tokens.
        score: For WordPiece, how the next pair is chosen. By default "gain".
        byte_fallback: For Unigram, spell unknown characters in bytes. On by default.
        files: Paths, globs and folders of text, JSONL or Parquet.
        word_counts: A mapping from words to their counts.
        weights: How much each source counts: a list in the order of `texts`, `files` and
            `word_counts`, or a mapping by name or path.
        field: The JSON field or Parquet column that holds the text.
        read_as: How to read every file, in place of what its suffix says.
        min_frequency: The lowest weighted count of a pair that is merged, or of a Unigram seed.
        max_token_length: The longest token: in bytes for "bpe", and otherwise in characters.
        max_words: A cap on the distinct words held in memory. Rare ones make way.
        threads: The most threads to use. By default, one for each core.
        engine: "ray" counts the words of `files` on a Ray cluster.
        progress: Whether to show a bar. By default, only on a terminal.

    Example:
        >>> tok = huozi.train(["tea for two", "tea time"], 259, special_tokens={"eos": "<end>"})
        >>> tok.vocab_size, tok.roles
        (259, {'eos': 258})
    """
    choose("algorithm", algorithm, ALGORITHMS)
    if score is not None and algorithm != "wordpiece":
        raise InvalidValueError(f"score is for wordpiece, not {algorithm}")
    if byte_fallback is not None and algorithm != "unigram":
        raise InvalidValueError(f"byte_fallback is for unigram, not {algorithm}")
    if not isinstance(split, str | None) or has_surrogate(split or ""):
        raise InvalidTypeError(f"split must be a name, a regex as a str, or None, not {split!r}")
    plan = Plan(
        whole("vocab_size", vocab_size),
        algorithm,
        split=split,
        specials=_specials(special_tokens or (), _DEFAULT_UNK.get(algorithm)),
        score=choose("score", "gain" if score is None else score, SCORES),
        byte_fallback=byte_fallback is None or bool(byte_fallback),
    )
    sources = _job.Sources(texts, files, word_counts, weights, field, read_as)
    limits = _job.Limits(min_frequency, max_token_length, max_words, threads)
    return Tokenizer(_job.run(plan, sources, limits, engine, progress))


def _specials(given: SpecialTokens, default_unk: str | None) -> list[tuple[str, list[str]]]:
    """Each distinct token with its roles. The tokens in a list have none."""
    if isinstance(given, set | frozenset):
        raise InvalidTypeError("special_tokens must be a list or a mapping: a set has no order")
    roles: dict[str, list[str]] = {}
    for role, value in given.items() if isinstance(given, Mapping) else [("", listed(given))]:
        for token in listed(value):
            if not isinstance(token, str) or not isinstance(role, str):
                raise InvalidTypeError(f"special tokens and roles are str, not {role!r}: {token!r}")
            if not token or has_surrogate(token):
                raise InvalidValueError(f"{token!r} cannot be a special token")
            roles.setdefault(token, []).extend([role] if isinstance(value, str) else [])
    if default_unk and not any("unk" in held for held in roles.values()):
        if default_unk not in roles:
            roles = {default_unk: [], **roles}
        roles[default_unk].append("unk")
    return list(roles.items())
