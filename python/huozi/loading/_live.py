"""Tokenizers from the live objects of other libraries, none of which is imported here."""

from __future__ import annotations

import json
import sys
import tempfile
from typing import Any

from huozi import _core
from huozi.errors import HuoziError, InvalidTypeError, UnsupportedError

#: The attributes of a transformers tokenizer that a folder would keep as settings.
_SETTINGS = (
    "model_max_length",
    "padding_side",
    "truncation_side",
    "model_input_names",
    "clean_up_tokenization_spaces",
)
#: Texts on which pipelines differ: case, accents, spaces, digits, scripts and unknown characters.
_PROBES = (
    "Hello, World! It's 2045; don't re-run tests_now (3.14159).",
    " leading  and   trailing \n\n\tspaces ",
    "Añejo cafe\u0301 ﬁ Ａ 世界灯台 Привет 한국어 🦊",
)


def _is_a(value: object, module: str, name: str) -> bool:
    """An object cannot be of a class whose module was never imported."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def native(source: Any) -> _core.Tokenizer:
    """The tokenizer that `source` is now. Later changes to `source` do not reach it."""
    if isinstance(source, _core.Tokenizer):
        return source
    if _is_a(source, "huozi.tiktoken.core", "Encoding"):
        own: _core.Tokenizer = source._tokenizer
        return own
    if _is_a(source, "tiktoken.core", "Encoding"):
        # tiktoken's documentation uses these three attributes, in spite of their names.
        specials = list(source._special_tokens.items())
        return _core.from_ranks(source._mergeable_ranks, source._pat_str, specials)
    if _is_a(source, "transformers.tokenization_utils_base", "PreTrainedTokenizerBase"):
        return _of_transformers(source)
    if _is_a(source, "tokenizers", "Tokenizer") or _is_a(
        source, "tokenizers.implementations", "BaseTokenizer"
    ):
        return _core.from_json(_printed(source))
    raise InvalidTypeError(
        "a tokenizer is named by a str or a path, or is an object of transformers, tokenizers or "
        f"tiktoken, not {source!r:.60}"
    )


def _printed(backend: Any) -> str:
    try:
        text: str = backend.to_str()
    except Exception as error:  # The type that tokenizers raises for a step written in Python.
        raise UnsupportedError(f"this tokenizer cannot describe itself: {error}") from error
    return text


def _of_transformers(source: Any) -> _core.Tokenizer:
    backend = getattr(source, "backend_tokenizer", None)
    plain = _of_python_class(source) if backend is None else _core.from_json(_printed(backend))
    roles = {
        key.removesuffix("_token"): id
        for key, token in source.special_tokens_map.items()
        if key.endswith("_token") and (id := plain.token_to_id(str(token))) is not None
    }
    settings = {key: json.dumps(getattr(source, key)) for key in _SETTINGS if hasattr(source, key)}
    return _core.with_metadata(plain, roles, _chat_templates(source.chat_template), settings)


def _chat_templates(given: str | dict[str, str] | list[dict[str, str]] | None) -> dict[str, str]:
    if isinstance(given, str):
        return {"default": given}
    if isinstance(given, list):
        return {entry["name"]: entry["template"] for entry in given}
    return dict(given or {})


def _of_python_class(source: Any) -> _core.Tokenizer:
    """A slow tokenizer has its pipeline in code, so it is read as the folder that it saves.

    That folder may not hold all that was done to the object, so the result is checked against it.
    """
    refusal = f"{type(source).__name__} is written in Python, and huozi cannot reproduce it"
    advice = "load the model's folder or its fast tokenizer instead"
    with tempfile.TemporaryDirectory() as folder:
        try:
            source.save_pretrained(folder)
        except Exception as error:  # A class may raise anything.
            raise UnsupportedError(f"{refusal} (it cannot be saved: {error}); {advice}") from error
        try:
            loaded = _core.load_path(folder)
        except HuoziError as error:
            reason = str(error).replace(folder, "its folder")
            raise UnsupportedError(f"{refusal} ({reason}); {advice}") from error
    added = "".join(f"a {token} b{token}c " for token in list(source.get_added_vocab())[-100:])
    for text in (*_PROBES, added):
        if loaded.encode(text, special="parse") != source.encode(text):
            raise UnsupportedError(f"{refusal} (the ids of {text!r:.70} differ); {advice}")
    return loaded
