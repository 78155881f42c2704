"""tiktoken's interface and defaults, on huozi's engine: `from huozi import tiktoken`."""

from huozi.tiktoken import core, load, model, registry
from huozi.tiktoken.core import Encoding
from huozi.tiktoken.model import encoding_for_model, encoding_name_for_model
from huozi.tiktoken.registry import get_encoding, list_encoding_names

#: The release of tiktoken whose interface this is.
__version__ = "0.14.0"
__all__ = [
    "Encoding",
    "core",
    "encoding_for_model",
    "encoding_name_for_model",
    "get_encoding",
    "list_encoding_names",
    "load",
    "model",
    "registry",
]
