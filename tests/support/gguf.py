"""Writes small GGUF files."""

import struct

from support import tiny

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
_NUMBERS = {bool: (7, "?"), int: (5, "i"), float: (6, "f")}


def string(text):
    data = text.encode() if isinstance(text, str) else text
    return struct.pack("<Q", len(data)) + data


def _typed(value):
    """A value's type and its bytes. A bytearray is an array of bytes."""
    if isinstance(value, str | bytes):
        return 8, string(value)
    if isinstance(value, bytearray):
        return 9, struct.pack("<IQ", 0, len(value)) + value
    if isinstance(value, list):
        items = [_typed(item) for item in value]
        head = struct.pack("<IQ", items[0][0] if items else 8, len(items))
        return 9, head + b"".join(data for _, data in items)
    kind, code = _NUMBERS[type(value)]
    return kind, struct.pack("<" + code, value)


def entry(key, value):
    kind, data = _typed(value)
    if key.endswith("_token_id") and kind == 5:
        kind = 4  # llama.cpp wants an id unsigned.
    return string(key) + struct.pack("<I", kind) + data


def header(count, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, 0, count)


def content(fields):
    """A file with these values. A key without a dot is one of `tokenizer.ggml`; None omits it."""
    entries = [
        entry(key if "." in key else f"tokenizer.ggml.{key}", value)
        for key, value in fields.items()
        if value is not None
    ]
    return header(len(entries)) + b"".join(entries)


def with_tokens(fields, more):
    """`fields` with more tokens, each mapped to its type."""
    types = fields.get("token_type") or [NORMAL] * len(fields["tokens"])
    scores = {"scores": fields["scores"] + [0.0] * len(more)} if "scores" in fields else {}
    tokens = {"tokens": [*fields["tokens"], *more], "token_type": [*types, *more.values()]}
    return fields | tokens | scores


def bpe(pre="gpt-2"):
    """The tokenizer of `tiny.tokenizer_json("bytes")`."""
    model = tiny.document("bytes")["model"]
    fields = {
        "model": "gpt2",
        "pre": pre,
        "tokens": sorted(model["vocab"], key=model["vocab"].get),
        "merges": [" ".join(merge) for merge in model["merges"]],
        "bos_token_id": 340,
        "eos_token_id": 340,
    }
    return with_tokens(fields, {"<|endoftext|>": CONTROL})


def spm():
    pieces = ["▁", "a", "b", "c", "ab", "bc", "▁a", "▁▁"]
    return {
        "model": "llama",
        "tokens": ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *pieces],
        "token_type": [UNKNOWN, CONTROL, CONTROL] + [BYTE] * 256 + [NORMAL] * len(pieces),
        "scores": [0.0] * 259 + [-9.0, -9.0, -9.0, -9.0, -2.0, -1.0, -3.0, -4.0],
    }


def wpm():
    words = ["▁sea", "s", "▁cafe", "▁,", "▁'", "▁s", "▁世", "▁界", "▁\u1112", "▁Sea"]
    return {
        "model": "bert",
        "tokens": ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *words],
        "token_type": [CONTROL] * 4 + [NORMAL] * len(words),
        "unknown_token_id": 1,
        "bos_token_id": 2,
        "seperator_token_id": 3,
    }


def ugm():
    pieces = {"▁": -2.0, "▁a": -3.0, "b": -3.0, "ab": -1.0, "<": -5.0, "unk": -5.0, ">": -5.0}
    return {
        "model": "t5",
        "tokens": ["<pad>", "</s>", "<unk>", *pieces],
        "token_type": [CONTROL, CONTROL, UNKNOWN] + [NORMAL] * len(pieces),
        "scores": [0.0, 0.0, 0.0, *pieces.values()],
        "add_space_prefix": True,
        "remove_extra_whitespaces": True,
    }


def rwkv():
    tokens = [bytes([byte]) for byte in range(256)] + [b"ab", b"abcd", b"\n\n", "世".encode()[:2]]
    return {
        "model": "rwkv",
        "tokens": ["<s>", *(repr(token)[2:-1] for token in tokens)],
        "token_type": [CONTROL] + [NORMAL] * len(tokens),
        "eos_token_id": 0,
    }
