"""The cases of encoding and offsets in cases.jsonl. The others are tested with their features."""

import hashlib
import json

import pytest

from support import families, real
from support.cases import ALL_CASES

CASES = [case for case in ALL_CASES if case["op"] in ("encode", "offsets")]
BARE = {"add_special_tokens": False}


def cases(op, *expected_types):
    """A test's cases: those whose expected value is of these types."""
    chosen = [c for c in CASES if c["op"] == op and isinstance(c["expected"], expected_types)]
    return pytest.mark.parametrize("case", chosen, ids=lambda c: f"{c['kind']}-{c['vocab']}")


def prepare(case):
    tok, params = real.tokenizer(case["vocab"]), case.get("params", {})
    if "add_token" in params:
        flags = dict(params["add_token"])
        tok = tok.with_tokens([flags.pop("content")], **flags)
    return tok, case["text"] if "text" in case else eval(case["text_expr"]), params


def digest(ids):
    sha = hashlib.sha256(",".join(map(str, ids)).encode()).hexdigest()
    return {"n_ids": len(ids), "sha256_16": sha[:16]}


@cases("encode", list, dict)
def test_ids(case):
    tok, text, params = prepare(case)
    parses = real.path(case["vocab"]).suffix == ".json" and params.get("special") != "as_text"
    options = BARE | {"special": "parse" if parses else "text"}
    most = {"max_length": params.get("max_length")}
    ids = tok.encode(text, **options, **most)
    assert (digest(ids) if isinstance(case["expected"], dict) else ids) == case["expected"]
    if case["kind"] == "long_run":
        return
    assert tok.count(text, **options, **most) == len(ids)
    assert tok.tokenize(text, **options, **most).ids == ids
    assert tok.encode_batch([text], **options, **most).tolist() == [ids]
    stream = tok.encode_stream(**options)
    fed = stream.feed(text[: len(text) // 2]) + stream.feed(text[len(text) // 2 :])
    assert (fed + stream.finish())[: most["max_length"]] == ids
    if "segments" in params:
        assert tok.encode_parts([part for part, _ in params["segments"]], **BARE) == ids


@cases("encode", str)
def test_stated_behaviour(case):
    tok, text, params = prepare(case)
    match case["kind"]:
        case "unk":
            assert tok.encode(text) == [81, 82]
        case "surrogate":
            assert tok.encode(text) == tok.encode(text.replace("\udc9f", "\ufffd"))
        case "raw_bytes":
            assert tok.decode_bytes(tok.encode(text)) == text
        case "quadratic":
            inputs = tok([text], [eval(params["pair_expr"])], max_length=params["max_length"])
            assert inputs["input_ids"].shape == (1, 32)
        case "truncation":
            stored = {"max_length": params["file_truncation"], "strategy": "LongestFirst"}
            document = json.loads(real.path(case["vocab"]).read_bytes())
            assert families.load(document | {"truncation": stored}).count(text) == 201
        case kind:
            pytest.fail(f"no check for a case of the kind {kind}")


@cases("offsets", list, str)
def test_offsets(case):
    tok, text, _ = prepare(case)
    found = tok.tokenize(text, **BARE)
    offsets = found.offsets.tolist()
    if isinstance(case["expected"], str):
        assert offsets[found.tokens.index("▁")] in ([3, 4], [3, 3], [4, 4])
        assert offsets[found.tokens.index("a")] == [4, 5]
    else:
        assert offsets == case["expected"]
