"""Exact, fast tokenizers: longest match, BPE, WordPiece and Unigram."""

from __future__ import annotations

import importlib

from huozi._core import __version__ as __version__

# Each name's module is imported when the name is first used, so that `import huozi` stays quick.
_HOMES = {
    "errors": """FileError FormatError HuoziError InvalidTypeError InvalidValueError LimitError
        MissingExtraError MissingFileError OutOfRangeError SpecialTokenError UnknownIdError
        UnsupportedError""",
    "_core": "Batch DecodeStream EncodeStream Encoding",
    "tokenizer": "Special Tokenizer",
    "loading": "load",
    "dictionary": "longest_match",
    "training": "ShortVocabularyWarning train",
    "chat": "FittedChat",
    "budget": "Chunk estimate_tokens",
    "evaluation": "Report evaluate show",
    "sharding": "Shards shard",
    "accelerated": "accelerate",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> object:
    if name in ("reference", "tiktoken"):
        return importlib.import_module(f"huozi.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'huozi' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"huozi.{_HOME_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "reference", "tiktoken"]
