"""The library that defines each format, behind one interface. No call adds BOS, EOS, CLS or SEP."""

import base64
import functools
from unittest import mock

from support import real as files

LLAMA3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class Tokenizers:
    special = "parse"

    def __init__(self, path):
        import tokenizers

        self.inner = tokenizers.Tokenizer.from_file(str(path))
        self.inner.no_truncation()
        self.inner.no_padding()

    def encode_batch(self, texts):
        return [row.ids for row in self.inner.encode_batch_fast(texts, add_special_tokens=False)]

    def decode_batch(self, rows):
        return self.inner.decode_batch(rows, skip_special_tokens=False)


class Tiktoken:
    special = "text"

    def __init__(self, path):
        import tiktoken
        from tiktoken_ext import openai_public

        lines = (line.split() for line in path.read_bytes().splitlines())
        ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
        options = {"name": "llama3", "pat_str": LLAMA3_SPLIT, "special_tokens": {}}
        options["mergeable_ranks"] = ranks
        if path.stem != "llama3":
            with mock.patch.object(openai_public, "load_tiktoken_bpe", return_value=ranks):
                options = getattr(openai_public, path.stem)()
        self.inner = tiktoken.Encoding(**options)

    def encode_batch(self, texts):
        return [self.inner.encode_ordinary(text) for text in texts]

    def decode_batch(self, rows):
        return [self.inner.decode(row) for row in rows]


class SentencePiece:
    special = "text"

    def __init__(self, path):
        import sentencepiece

        self.inner = sentencepiece.SentencePieceProcessor(model_file=str(path))

    def encode_batch(self, texts):
        return self.inner.encode(list(texts))

    def decode_batch(self, rows):
        return [self.inner.decode(row) for row in rows]


@functools.cache
def real(name):
    """The reference for a real vocabulary."""
    path = files.path(name)
    return {".json": Tokenizers, ".tiktoken": Tiktoken, ".model": SentencePiece}[path.suffix](path)
