"""Models trained by sentencepiece under varied options normalize and decode as they do there."""

import random

import pytest
import sentencepiece

import huozi
import pipelines as make
from test_pipelines import FULL, code_points, streamed

RULES = "61 62\t78\n61 62 20\t79 20 20 7A\n65\t\n74\t20\n41\t61\n4E2D 6587\t20 6587\n"


def train(rng, folder):
    (folder / "rules.tsv").write_text(RULES)
    names = ["add_dummy_prefix", "remove_extra_whitespaces", "byte_fallback", "split_by_whitespace"]
    options = {name: make.flag(rng) for name in names}
    options["treat_whitespace_as_suffix"] = rng.random() < 0.25
    options["user_defined_symbols"] = rng.sample(
        ["<x>", "Ａb", "te", "a  b", "\n"], rng.randint(0, 2)
    )
    options["control_symbols"] = ["<mask>"]
    if rule := rng.choice(["nmt_nfkc", "nmt_nfkc_cf", "nfkc", "identity", None]):
        options["normalization_rule_name"] = rule
    else:
        options["normalization_rule_tsv"] = str(folder / "rules.tsv")
    if rng.random() < 0.2:
        options["denormalization_rule_tsv"] = str(folder / "rules.tsv")
    lines = [make.text(rng).replace("\0", "") for _ in range(60)]
    kind = rng.choice(["bpe", "unigram"])
    return make.train_sentencepiece(lines, model_type=kind, vocab_size=500, **options)


def both(model, folder):
    (folder / "x.model").write_bytes(model)
    return huozi.load(folder / "x.model"), sentencepiece.SentencePieceProcessor(model_proto=model)


@pytest.mark.parametrize("seed", range(300 if FULL else 30))
def test_trained_models(seed, tmp_path):
    rng = random.Random(seed)
    tok, reference = both(train(rng, tmp_path), tmp_path)
    for _ in range(150):
        text = make.text(rng) + rng.choice(["", "", "<x>", "Ａb", "a  b"]) + make.text(rng, 3)
        ids = reference.encode(text)
        assert tok.encode(text, add_special_tokens=False) == ids, text
        assert streamed(tok, text, rng) == tok.encode(text, special="parse"), text
        spans = tok.tokenize(text).offsets.tolist()
        assert all(0 <= start <= end <= len(text) for start, end in spans), text
        for _ in range(rng.randint(0, 3)):
            stray = rng.randrange(rng.choice([4, reference.vocab_size()]))
            ids.insert(rng.randint(0, len(ids)), stray)
        assert tok.decode(ids) == reference.decode(ids), ids
        stream = tok.decode_stream()
        assert "".join(map(stream.feed, ids)) + stream.finish() == reference.decode(ids), ids


@pytest.mark.parametrize("rule", ["nmt_nfkc", "nmt_nfkc_cf"])
def test_code_points(rule, tmp_path):
    options = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": rule}
    tok, reference = both(make.train_sentencepiece(["a b"], vocab_size=270, **options), tmp_path)
    for chars in code_points():
        text = "".join(f"a{c}\u0301 {c}\u0316ᄒ{c} {c} " for c in chars)
        assert tok.encode(text, add_special_tokens=False) == reference.encode(text)
