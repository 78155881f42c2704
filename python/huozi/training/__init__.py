"""`huozi.train`: the options that shape a new tokenizer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from huozi._arguments import choose, has_surrogate, listed, whole
from huozi.errors import InvalidTypeError, InvalidValueError
from huozi.tokenizer import Tokenizer
from huozi.training._job import Plan, Texts, learn
from huozi.training._job import ShortVocabularyWarning as ShortVocabularyWarning

ALGORITHMS = ("bpe", "classic-bpe", "wordpiece", "unigram")
SCORES = ("gain", "pmi")

SpecialTokens = Sequence[str] | Mapping[str, str | Sequence[str]]

_DEFAULT_UNK = {"classic-bpe": "<unk>", "wordpiece": "[UNK]", "unigram": "<unk>"}


def train(
    texts: Texts | None = None,
    vocab_size: int = 32_000,
    *,
    algorithm: str = "bpe",
    split: str | None = "default",
    special_tokens: SpecialTokens | None = None,
    score: str | None = None,
    byte_fallback: bool | None = None,
    **options: Any,
) -> Tokenizer:
    """Learn a tokenizer of `vocab_size` tokens, special ones included.

    `algorithm` is "bpe" (byte-level), "classic-bpe", "wordpiece" or "unigram". `split` is
    "default", "gpt2", "cl100k", "o200k", "whitespace", a regex, or None to keep each text whole.
    `special_tokens` is a list, or a mapping from roles such as "eos". `score` ("gain" or "pmi") is
    for WordPiece, and `byte_fallback` (on by default) for Unigram.

    The corpus is any of `texts` (an iterable, read once, or a mapping of named ones), `files`
    (paths, globs and folders; see `field` and `read_as`) and `word_counts`. The other options are
    `weights` (for each source, in that order or by name), `min_frequency`, `max_token_length`,
    `max_words` (a cap on the distinct words held), `threads`, `engine` and `progress`.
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
    return Tokenizer(learn(plan, texts, **options))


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
