"""A run of training, for `train` or `extend`. Sources are checked here, and the work is native."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import os
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from huozi import _cluster, _core, corpus
from huozi._arguments import choose, listed, whole
from huozi._core import Tokenizer
from huozi._progress import Stage, bar
from huozi.errors import InvalidTypeError, InvalidValueError

Texts = Iterable[str | bytes] | Mapping[str, Iterable[str | bytes]]
Weights = Sequence[float] | Mapping[Any, float]

_WEIGHT_STEPS = 1_000_000
_BATCH_SIZE = 4 << 20
_RAY_TASK_BYTES = 256 << 20


class ShortVocabularyWarning(UserWarning):
    """The corpus cannot supply as many tokens as were asked for."""


class Plan(NamedTuple):
    """What native code is to train."""

    vocab_size: int
    algorithm: str = "bpe"
    base: Tokenizer | None = None
    split: str | None = None
    specials: Sequence[tuple[str, list[str]]] = ()
    score: str = "gain"
    byte_fallback: bool = True
    unit: int = 1
    min_count: int | None = None
    max_token_length: int | None = None
    max_words: int | None = None
    threads: int | None = None


def extend(
    base: Tokenizer, texts: Texts | None = None, new_tokens: int = 5_000, **options: Any
) -> Tokenizer:
    """`base`, a BPE tokenizer, with `new_tokens` more. The options are those of `train`."""
    return learn(Plan(whole("new_tokens", new_tokens), base=base), texts, **options)


def old_ids(extended: Tokenizer, base: Tokenizer) -> dict[int, list[int]]:
    """For each id that `extended` adds to `base`, the ids that `base` spells that token with."""
    if not isinstance(base, Tokenizer):
        raise InvalidTypeError(f"expected the tokenizer that was extended, not {base!r}")
    return _core.old_ids(extended, base)


def learn(
    plan: Plan,
    texts: Texts | None,
    *,
    files: corpus.Inputs | None = None,
    word_counts: Mapping[str, int] | None = None,
    weights: Weights | None = None,
    field: str = "text",
    read_as: str | None = None,
    min_frequency: int | None = None,
    max_token_length: int | None = None,
    max_words: int | None = None,
    threads: int | None = None,
    engine: str = "local",
    progress: bool | None = None,
    **unknown: object,
) -> Tokenizer:
    if unknown:
        raise InvalidTypeError(f"training has no option {', '.join(unknown)}")
    choose("engine", engine, _cluster.ENGINES)
    if engine == "ray" and (files is None or max_words is not None):
        raise InvalidValueError("engine='ray' counts files, and does not take max_words")
    named = {} if texts is None else texts if isinstance(texts, Mapping) else {"texts": texts}
    for name, source in named.items():
        if isinstance(source, str | bytes) or not isinstance(source, Iterable):
            raise InvalidTypeError(
                f"{name!r} must be an iterable of texts, not {type(source).__name__}; "
                "paths go in files=, and counts in word_counts="
            )
    paths = [] if files is None else listed(files)
    names = [*named, *paths, *([] if word_counts is None else ["word_counts"])]
    if not names:
        raise InvalidValueError("there is nothing to train on: give texts, files or word_counts")
    unit, scaled = _scale(weights, names)
    groups = _find(paths, scaled[len(named) :], read_as)
    limits = {"max_token_length": max_token_length, "max_words": max_words, "threads": threads}
    given: dict[str, Any] = {k: whole(k, v) for k, v in limits.items() if v is not None}
    if min_frequency is not None:
        given["min_count"] = min(max(1, whole("min_frequency", min_frequency, 0) * unit), 2**64 - 1)
    plan = plan._replace(unit=unit, **given)

    run = _core.Training(plan)
    size = sum(span.size for _, spans in groups for span in spans)
    with bar(lambda: _stage(run, size), progress):
        for source, weight in zip(named.values(), scaled, strict=False):
            for batch in _batches(source):
                run.add_texts(batch, weight)
        for weight, spans in groups:
            if engine == "ray":
                _count_on_ray(run, plan, spans, weight, field, read_as)
            else:
                run.add_corpus(corpus.native(spans, field), read_as is None, weight)
        if word_counts is not None:
            if not isinstance(word_counts, Mapping):
                raise InvalidTypeError("word_counts must be a mapping from words to counts")
            times = [whole(f"the count of {word!r}", n, 0, 64) for word, n in word_counts.items()]
            run.add_texts(list(word_counts), scaled[-1], times)
        tokenizer = run.finish()

    learned = tokenizer.vocab_size - (0 if plan.base is None else plan.base.vocab_size)
    if learned < plan.vocab_size:
        message = f"the corpus yields only {learned:,} of the {plan.vocab_size:,} tokens asked for"
        depth = 3 if plan.base is None else 4
        warnings.warn(message, ShortVocabularyWarning, stacklevel=depth)
    return tokenizer


def _scale(weights: Weights | None, names: list[Any]) -> tuple[int, list[int]]:
    """The integers that a weight of 1 and each source's weight become, so that sums are exact."""
    if weights is None:
        return 1, [1] * len(names)
    if isinstance(weights, Mapping):
        by_name = {_name(name): weight for name, weight in weights.items()}
        known = [_name(name) for name in names]
        for name in by_name.keys() - known:
            raise InvalidValueError(f"weights names {name!r}, which is not a source")
        values = [by_name.get(name, 1) for name in known]
    elif len(values := listed(weights)) != len(names):
        raise InvalidValueError(f"there are {len(values)} weights for {len(names)} sources")
    steps = []
    for name, weight in zip(names, values, strict=True):
        if not hasattr(weight, "__float__") or not 1 / _WEIGHT_STEPS <= weight <= _WEIGHT_STEPS:
            raise InvalidValueError(
                f"the weight of {name} must be from 1e-6 to 1e6, not {weight!r}"
            )
        steps.append(round(float(weight) * _WEIGHT_STEPS))
    common = math.gcd(_WEIGHT_STEPS, *steps)
    return _WEIGHT_STEPS // common, [step // common for step in steps]


def _name(source: object) -> object:
    return os.path.normpath(source) if isinstance(source, str | os.PathLike) else source


def _find(
    paths: list[corpus.Path], weights: list[int], read_as: str | None
) -> list[tuple[int, list[corpus.Span]]]:
    """The files, each once, in runs of equal weight."""
    spans: list[corpus.Span] = []
    weight_of: dict[Hashable, int] = {}
    for path, weight in zip(paths, weights, strict=False):
        for span in corpus.find(path, read_as):
            if weight_of.setdefault(span.identity, weight) != weight:
                raise InvalidValueError(f"{span.path} is given two different weights")
            spans.append(span)
    runs = itertools.groupby(corpus.distinct(spans), key=lambda span: weight_of[span.identity])
    return [(weight, list(run)) for weight, run in runs]


def _batches(texts: Iterable[str | bytes]) -> Iterator[list[str | bytes]]:
    batch, size = [], 0
    for number, text in enumerate(texts):
        if not isinstance(text, str | bytes):
            raise InvalidTypeError(f"text {number} is a {type(text).__name__}, not a str")
        batch.append(text)
        size += len(text) + 64
        if size >= _BATCH_SIZE:
            yield batch
            batch, size = [], 0
    yield batch


def _count_on_ray(
    run: _core.Training,
    plan: Plan,
    spans: list[corpus.Span],
    weight: int,
    field: str,
    read_as: str | None,
) -> None:
    """Counts are summed in the files' order, so words first appear as they do in a local run."""
    spans = [span._replace(path=os.path.abspath(span.path)) for span in spans]
    tasks = corpus.tasks(spans, _RAY_TASK_BYTES)
    count = functools.partial(_count, plan._replace(threads=1), field, read_as is None)
    with contextlib.closing(_cluster.map_ordered(count, tasks, engine="ray")) as results:
        for task, counted in zip(tasks, results, strict=True):
            run.add_counted(counted, weight, sum(span.size for span in task))


def _count(
    plan: Plan, field: str, by_line: bool, spans: list[corpus.Span]
) -> list[tuple[bytes, int]]:
    run = _core.Training(plan)
    run.add_corpus(corpus.native(spans, field), by_line, 1)
    return run.counted()


def _stage(run: _core.Training, size: int) -> Stage:
    done, total = run.progress
    return (
        Stage("Learning tokens", done, total, False)
        if total
        else Stage("Counting words", done, size)
    )
