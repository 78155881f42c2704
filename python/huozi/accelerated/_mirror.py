"""A huozi tokenizer that mirrors a live `tokenizers.Tokenizer`.

That object, the backend, can be changed without notice through any reference to it or to its parts.
So each call compares the backend's state with the mirror's. A call that is too small to be worth
the comparison is left to the backend.
"""

from __future__ import annotations

import functools
import json
import warnings
import weakref
from typing import Any

import tokenizers

from huozi import _core
from huozi.accelerated import _checks, _offsets
from huozi.errors import HuoziError, UnsupportedError

# The unit of work is the time that the backend takes to encode one character.
LEAST_CHECK_WORK = 48
_STATE_BYTES_PER_CHAR = 200
_BUILD_WORK_PER_TOKEN = 4
# Translation tokenizers swap two post-processors back and forth.
_MIRRORS_KEPT = 2
_STEPS = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
_MODEL_OPTIONS = {
    "BPE": [
        "dropout",
        "unk_token",
        "continuing_subword_prefix",
        "end_of_word_suffix",
        "fuse_unk",
        "byte_fallback",
        "ignore_merges",
    ],
    "WordPiece": ["unk_token", "continuing_subword_prefix", "max_input_chars_per_word"],
    "WordLevel": ["unk_token"],
    "Unigram": ["alpha"],
}


class State:
    """All that decides a backend's results, besides the settings of one call."""

    def __init__(self, backend: Any) -> None:
        """Raises `UnsupportedError` for a backend whose changes might go unseen."""
        _checks.require_readable(backend)
        self.model = model = backend.model
        kind: Any = type(model)
        if kind.__name__ not in _MODEL_OPTIONS or not _checks.has_address(kind):
            raise UnsupportedError("a change of its model could not be noticed")
        self.added = backend.get_added_tokens_decoder()
        self.steps = {name: _serialized(getattr(backend, name)) for name in _STEPS}
        self.options = {name: getattr(model, name, None) for name in _MODEL_OPTIONS[kind.__name__]}
        size = backend.get_vocab_size(False)
        # Training changes a model in place. Its last tokens are the likeliest to show that.
        tokens = [model.id_to_token(id) for id in (size // 2, size - 2, size - 1) if id >= 0]
        # Holding `self.model` keeps it alive, so no other model can get the same address.
        self.key = (_checks.address(model), size, tokens, self.options, self.steps, self.added)

    @property
    def check_work(self) -> int:
        size = sum(len(step or b"") for step in self.steps.values())
        return LEAST_CHECK_WORK + len(self.added) * 4 // 3 + size // _STATE_BYTES_PER_CHAR


def _serialized(step: Any) -> bytes | None:
    try:
        return b"null" if step is None else step.__getstate__()
    except Exception:  # The type that tokenizers raises for a step written in Python.
        return None


class Mirror:
    """One state of a backend, compiled."""

    def __init__(self, backend: Any, state: State) -> None:
        if None in state.steps.values():
            raise UnsupportedError("a step is written in Python")
        if state.options.get("dropout") or state.options.get("alpha"):
            raise UnsupportedError("the model samples")
        self._model = state.model
        self._source = backend.to_str()
        self._steps = {name: json.loads(step or b"") for name, step in state.steps.items()}
        # Each call borrows one. A lock around a single one could stay held after a `fork`.
        self._idle_backends: list[Any] = []
        self.tokenizer = _core.from_json(self._source)
        steps = _flatten(self._steps["post_processor"])
        slots = [slot for step in steps for slot in step.get("single", []) + step.get("pair", [])]
        texts = [slot["Sequence"] for slot in slots if "Sequence" in slot]
        if not steps or sorted(text["id"] for text in texts) not in ([], ["A", "A", "B"]):
            raise UnsupportedError("there is no post-processor, or it repeats or omits a text")
        # In later windows tokenizers gives the texts types 0 and 1, whatever the template says.
        self.same_window_types = all(step["type"] != "RobertaProcessing" for step in steps) and all(
            text["type_id"] == "AB".index(text["id"]) for text in texts
        )
        self._odd_added = {id for id in state.added if not self._decodes_alike(backend, id)}
        normalize = backend.normalizer.normalize_str if backend.normalizer else str
        for id, token in state.added.items():
            # `to_str` loses both of these if the model or the normalizer changed afterwards.
            spelling = normalize(token.content) if token.normalized else token.content
            if (
                self.tokenizer.token_to_id(token.content) != id
                or backend.id_to_token(id) != spelling
            ):
                raise UnsupportedError(f"the added token {token.content!r} is out of date")

    def _decodes_alike(self, backend: Any, id: int) -> bool:
        return all(
            tokenizers.Tokenizer.decode(backend, [id, id], skip)
            == self.tokenizer.decode([id, id], skip_special_tokens=skip)
            for skip in (False, True)
        )

    @functools.cached_property
    def odd_ids(self) -> set[int]:
        """The ids that huozi decodes as they were written, and tokenizers does not."""
        odd = set(self._odd_added)
        # In the first token, tokenizers drops the spaces between words too.
        for step in _flatten(self._steps["decoder"]):
            if step["type"] == "Metaspace":
                space = step["replacement"]
                vocab = self.tokenizer.vocab
                odd.update(id for token, id in vocab.items() if space in token.lstrip(space))
        return odd

    @functools.cached_property
    def offset_rules(self) -> _offsets.OffsetRules | None:
        """None if only the backend gives this pipeline's offsets."""
        names = ("normalizer", "pre_tokenizer", "post_processor")
        return _offsets.rules(self._model, *(_flatten(self._steps[name]) for name in names))

    def _freeze(self) -> Any:
        """A real backend that stays in this state, whatever becomes of the live one."""
        frozen = tokenizers.Tokenizer.from_str(self._source)
        # Unigram's scores do not survive that library's JSON parser to the last bit.
        if isinstance(self._model, tokenizers.models.Unigram):
            frozen.model = self._model
        return frozen

    def real_encodings(
        self, inputs: list[Any], truncation: Any, padding: Any, **options: bool
    ) -> list[Any]:
        """The `tokenizers.Encoding` objects that a call would have made."""
        try:
            frozen = self._idle_backends.pop()
        except IndexError:
            frozen = self._freeze()
        frozen.enable_truncation(**truncation) if truncation else frozen.no_truncation()
        frozen.enable_padding(**padding) if padding else frozen.no_padding()
        encodings = list(frozen.encode_batch(inputs, **options))
        self._idle_backends.append(frozen)
        return encodings


def _flatten(step: Any) -> list[dict[str, Any]]:
    if step is None or step["type"] != "Sequence":
        return [step] if step else []
    (inner,) = (value for value in step.values() if isinstance(value, list))
    return [leaf for each in inner for leaf in _flatten(each)]


class Tracker:
    """The mirrors of a backend's latest states."""

    def __init__(self, backend: Any) -> None:
        self._mirrors: list[tuple[State, Mirror | None]] = []
        self._check_work = self._work_unmirrored = 0
        try:
            self._build(backend, State(backend))
        except UnsupportedError as error:
            _warn(error)

    def repays(self, work: int) -> bool:
        """Whether this much work is worth comparing the backend's state with a mirror's."""
        return work >= self._check_work

    @property
    def last_mirror(self) -> Mirror | None:
        """The newest mirror, which may be out of date."""
        return self._mirrors[0][1] if self._mirrors else None

    def mirror(self, backend: Any, work: int) -> Mirror | None:
        """The mirror to do this much work with, or None if the backend should do it."""
        if not self.repays(work):
            return None
        try:
            state = State(backend)
        except UnsupportedError:
            return None
        for known, mirror in self._mirrors:
            if known.key == state.key:
                return mirror
        # A mirror is built only once the backend has worked for as long as building takes. That
        # bounds the cost when the backend keeps changing.
        self._work_unmirrored += work
        if self._work_unmirrored < backend.get_vocab_size(False) * _BUILD_WORK_PER_TOKEN:
            return None
        return self._build(backend, state)

    def _build(self, backend: Any, state: State) -> Mirror | None:
        self._check_work = state.check_work
        self._work_unmirrored = 0
        try:
            mirror = Mirror(backend, state)
        except HuoziError as error:
            mirror = None
            _warn(error)
        self._mirrors = [(state, mirror), *self._mirrors][:_MIRRORS_KEPT]
        return mirror


def _warn(error: HuoziError) -> None:
    warnings.warn(f"huozi leaves this tokenizer at its own speed: {error}", stacklevel=6)


# Kept beside the tokenizers, so that their pickles and fingerprints hold none of it.
_trackers: weakref.WeakKeyDictionary[Any, Tracker] = weakref.WeakKeyDictionary()


def tracker(backend: Any, *, afresh: bool = False) -> Tracker:
    found = None if afresh else _trackers.get(backend)
    if found is None:
        found = _trackers[backend] = Tracker(backend)
    return found
