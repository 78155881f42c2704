"""Models trained by sentencepiece under varied options normalize and decode as they do there."""

import json
import pickle
import random

import pytest
import sentencepiece
from sentencepiece import sentencepiece_model_pb2

import huozi
from support import pipelines as make
from support import tiny
from support.texts import FULL, code_points, streamed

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


@pytest.mark.parametrize("prefix", [True, False])
@pytest.mark.parametrize("squeeze", [True, False])
@pytest.mark.parametrize("options", [{}, {"normalized": False}, {"special": True}], ids=str)
def test_an_added_token_is_as_a_user_defined_piece(prefix, squeeze, options, tmp_path):
    rng, ends = random.Random(0), {"add_dummy_prefix": prefix, "remove_extra_whitespaces": squeeze}
    data = tiny.sentencepiece_model(byte_fallback=True, normalization_rule_name="nfkc", **ends)
    model = sentencepiece_model_pb2.ModelProto.FromString(data)
    model.pieces.add(piece="<x>", type=model.SentencePiece.USER_DEFINED)
    reference = sentencepiece.SentencePieceProcessor(model_proto=model.SerializeToString())
    tok = pickle.loads(pickle.dumps(both(data, tmp_path)[0].with_tokens(["<x>"], **options)))
    for _ in range(300):
        text = "".join(rng.choices(["<x>", " ", "the", "ｓea", "世界"], k=rng.randrange(12)))
        ids = reference.encode(text)
        # A token matched before normalizing comes before the dummy prefix too, as in transformers.
        expected = ids[1:] if options and prefix and text.startswith("<x>") else ids
        assert tok.encode(text, special="parse") == streamed(tok, text, rng) == expected, text
        assert tok.tokenize(text, special="parse").ids == expected, text
        assert tok.decode(expected) == reference.decode(ids), text


def test_a_control_piece_stands_between_two_texts(tmp_path):
    tok, reference = both(tiny.sentencepiece_model(), tmp_path)
    expected = [*reference.encode("the "), reference.bos_id(), *reference.encode("sea")]
    for each in (tok, tok.with_tokens(["<s>"], special=True)):
        assert each.encode("the <s>sea", special="parse") == expected


@pytest.mark.parametrize("legacy", [True, False, None])
def test_tokens_that_a_folder_adds_agree_with_transformers(legacy, tmp_path):
    transformers = pytest.importorskip("transformers")
    model = tiny.sentencepiece_model(byte_fallback=True, remove_extra_whitespaces=False)
    size = both(model, tmp_path)[0].vocab_size
    tokens = {
        size: {"content": "<x>", "special": False, "normalized": False},
        size + 1: {"content": "<y>", "special": True, "normalized": False},
    }
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": False}
    config |= {"added_tokens_decoder": tokens} | ({} if legacy is None else {"legacy": legacy})
    (tmp_path / "tokenizer.model").write_bytes(model)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    auto = transformers.AutoTokenizer.from_pretrained(tmp_path)
    samples = ["the<x>sea", "the <y>sea", "<y>the sea<x>"]
    tiny.assert_ids(huozi.load(tmp_path), auto.encode, samples, special="parse")
