"""`huozi.accelerate`: a transformers tokenizer that encodes and decodes through huozi."""

from __future__ import annotations

import sys
from typing import TypeVar

from huozi.errors import InvalidTypeError

_Tokenizer = TypeVar("_Tokenizer")


# Stored pickles name this function, so it must keep its name and its module.
def accelerate(tokenizer: _Tokenizer) -> _Tokenizer:
    """Speed up a loaded transformers 5 tokenizer, in place, and return it.

    For example, `tok = huozi.accelerate(AutoTokenizer.from_pretrained(name))`. No result changes,
    and neither does any other tokenizer.

    Args:
        tokenizer: One that is backed by the tokenizers library.
    """
    # If this module is not loaded, no object can be such a tokenizer, so it need not be imported.
    home = sys.modules.get("transformers.tokenization_utils_tokenizers")
    if home is None or not isinstance(tokenizer, home.TokenizersBackend):
        raise InvalidTypeError(
            "expected a transformers 5 tokenizer that is backed by the tokenizers library, "
            f"not {type(tokenizer).__name__}"
        )
    from huozi.accelerated import _overrides

    _overrides.install(tokenizer, accelerate)
    return tokenizer
