"""Texts that cover Unicode, and feeding them to a stream."""

import random

import tokenizers

from support import pipelines as make
from support.pipelines import step
from support.real import FULL

BYTES = step(
    "BPE", vocab=make.numbered(sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())), merges=[]
)


def streamed(tok, text, rng):
    stream, ids, at = tok.encode_stream(special="parse"), [], 0
    while at < len(text):
        size = rng.choice([1, 1, 1, 2, 7])
        ids += stream.feed(text[at : at + size])
        at += size
    return ids + stream.finish()


def code_points():
    rng = random.Random(0)
    sample = [*range(0x700), *rng.sample(range(0x20000), 2500), *rng.sample(range(0x110000), 200)]
    codes = range(0x110000) if FULL else sample
    chars = [chr(code) for code in codes if not 0xD800 <= code < 0xE000]
    return [chars[at : at + 256] for at in range(0, len(chars), 256)]
