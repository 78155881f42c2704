"""tiktoken's calls that find an encoding by a model's name."""

from __future__ import annotations

from huozi.loading._openai import MODEL_PREFIX_TO_ENCODING, MODEL_TO_ENCODING, encoding_of
from huozi.tiktoken.core import Encoding, UnknownKeyError
from huozi.tiktoken.registry import get_encoding

__all__ = [
    "MODEL_PREFIX_TO_ENCODING",
    "MODEL_TO_ENCODING",
    "encoding_for_model",
    "encoding_name_for_model",
]


def encoding_name_for_model(model_name: str) -> str:
    """The name of a model's encoding. An unknown model is a `KeyError`.

    Args:
        model_name: Such as "gpt-4o".
    """
    if name := encoding_of(model_name):
        return name
    raise UnknownKeyError(f"no encoding is known for {model_name!r}; name one with get_encoding")


def encoding_for_model(model_name: str) -> Encoding:
    """A model's encoding. An unknown model is a `KeyError`.

    Args:
        model_name: Such as "gpt-4o".
    """
    return get_encoding(encoding_name_for_model(model_name))
