"""The other libraries' encoders that `huozi verify` compares with."""

from __future__ import annotations

import base64
import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from huozi import _core
from huozi._arguments import require
from huozi.errors import UnsupportedError
from huozi.tokenizer import Tokenizer


@dataclasses.dataclass(frozen=True)
class Reference:
    """Another library's tokenizer."""

    library: str
    encode: Callable[[str], list[int]]
    #: The `special` under which huozi reads a text as `encode` does.
    special: Literal["text", "parse"] = "text"
    #: As `encode`, without the tokens that a template adds. None if it adds none.
    encode_bare: Callable[[str], list[int]] | None = None
    #: A `tokenizers.Tokenizer` that does the work, and whose steps can be run one by one.
    backend: Any = None

    def bare(self, text: str) -> list[int]:
        return (self.encode_bare or self.encode)(text)


def _library(name: str, package: str | None = None) -> Any:
    return require(name, "verifying this format", package or name.partition(".")[0])


def of_file(path: str, format: str, tok: Tokenizer) -> Reference:
    """The library that defines the format of the file at `path`, from which `tok` was loaded."""
    if format == "TokenizerJson":
        backend = _library("tokenizers").Tokenizer.from_file(path)
        backend.no_truncation()
        backend.no_padding()
        return Reference(
            "tokenizers",
            lambda text: backend.encode(text).ids,
            "parse",
            lambda text: backend.encode(text, add_special_tokens=False).ids,
            backend,
        )
    if format == "SentencePiece":
        processor = _library("sentencepiece").SentencePieceProcessor(path)
        return Reference("sentencepiece", processor.encode)
    if format == "Tekken":
        tekken = _library("mistral_common.tokens.tokenizers.tekken").Tekkenizer.from_file(path)
        return Reference("mistral-common", lambda text: tekken.encode(text, bos=False, eos=False))
    if format == "Ranks":
        words = Path(path).read_text("utf-8-sig").split()
        ranks = dict(zip(map(base64.b64decode, words[::2]), map(int, words[1::2]), strict=True))
        encoding = _library("tiktoken").Encoding(
            path, pat_str=_core.split_regex(tok), mergeable_ranks=ranks, special_tokens={}
        )
        return Reference("tiktoken", encoding.encode_ordinary)
    if format == "Gguf":
        llama_cpp = _library("llama_cpp", "llama-cpp-python")
        model = llama_cpp.Llama(path, vocab_only=True, verbose=False)
        return Reference(
            "llama.cpp",
            lambda text: model.tokenize(text.encode(), add_bos=True, special=True),
            "parse",
            lambda text: model.tokenize(text.encode(), add_bos=False, special=True),
        )
    raise UnsupportedError(f"no other library defines the ids of {path}; convert it to verify it")


def of_folder(folder: str) -> Reference:
    """What `AutoTokenizer` makes of a folder, without running any code from it."""
    # It would otherwise advise on PyTorch, which a tokenizer does not need.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    transformers = require("transformers", "comparing with AutoTokenizer", "transformers")
    auto = transformers.AutoTokenizer.from_pretrained(
        folder, trust_remote_code=False, local_files_only=True
    )
    encode = functools.partial(auto.encode, verbose=False)
    return Reference(
        f"transformers {transformers.__version__}",
        encode,
        "text" if getattr(auto, "split_special_tokens", False) else "parse",
        functools.partial(encode, add_special_tokens=False),
        getattr(auto, "backend_tokenizer", None),
    )
