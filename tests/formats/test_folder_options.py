"""The options of `tokenizer_config.json`, which change the pipeline of a folder's vocabulary."""

import json
import math
import random

import pytest
import sentencepiece
import tokenizers
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import decoders, normalizers, pre_tokenizers, processors

import huozi
from support import real, tiny
from support.folders import copies, folder
from support.tiny import write


def test_spaces_are_cleaned_up_across_tokens(tmp_path):
    transformers = pytest.importorskip("transformers")
    pieces = ["▁", "▁a", "▁n", "▁'", "'", ".", "?", "!", ",", "n", "t", "s", "m", "re", "v", "e"]
    made = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -1) for piece in pieces]))
    made.decoder = tokenizers.decoders.Metaspace()
    path = folder(tmp_path, made.to_str(), clean_up_tokenization_spaces=True)
    reference = transformers.PreTrainedTokenizerFast.from_pretrained(path)
    rng = random.Random(0)
    rows = [rng.choices(range(16), [6, 1, 2, 3, 3, *[1] * 11], k=30) for _ in range(300)]
    for tok in copies(path):
        assert tok.decode([1, 0, 5]) == "a."
        for ids in rows:
            stream = tok.decode_stream()
            streamed = "".join(map(stream.feed, ids)) + stream.finish()
            assert tok.decode(ids) == streamed == reference.decode(ids)
        assert tok.decode_stream().feed([1, 1]) == "a a"


def test_bpe_keeps_its_spaces(tmp_path):
    tok = huozi.load(folder(tmp_path, tiny.document("bytes"), clean_up_tokenization_spaces=True))
    assert tok.decode(tok.encode("cd .. ; ls .")) == "cd .. ; ls ."


def marked(form):
    """A `tokenizer.json` of Llama's kind, in its "old" form or with a scheme of `Metaspace`."""
    tokens = ["<unk>", "<s>", "</s>", "▁", "a", "▁a"]
    model = tokenizers.models.BPE(
        {token: id for id, token in enumerate(tokens)}, [("▁", "a")], byte_fallback=True
    )
    made = tokenizers.Tokenizer(model)
    made.add_special_tokens(tokens[:3])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    made.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1, 0)] * (form != "never"))
    if form == "old":
        prepend, escape = normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")
        made.normalizer = normalizers.Sequence([prepend, escape])
    else:
        made.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=form, split=False)
    return made.to_str()


def assert_saved_for_transformers(path, texts):
    transformers = pytest.importorskip("transformers")
    auto = transformers.AutoTokenizer.from_pretrained(path / "saved")
    tiny.assert_ids(huozi.load(path), auto.encode, texts, special="parse")


@pytest.mark.parametrize(
    ("form", "config", "expected"),
    [
        ("first", {}, "▁a </s> a"),
        ("first", {"legacy": True}, "▁a </s> ▁a"),
        ("always", {"legacy": False}, "▁a </s> a"),
        ("always", {"add_prefix_space": False}, "a </s> a"),
        ("never", {"legacy": True}, "a </s> a"),
        ("never", {"add_prefix_space": True, "legacy": False}, "▁a </s> a"),
        ("old", {"legacy": False}, "▁a </s> ▁a"),
        ("old", {"add_prefix_space": True, "legacy": True}, "▁a </s> ▁a"),
        ("old", {"add_prefix_space": True, "legacy": False}, "▁a </s> a"),
        ("old", {"from_slow": True, "legacy": False}, "▁a </s> a"),
        ("old", {"add_prefix_space": False}, "a </s> a"),
        ("first", {"add_bos_token": True}, "<s> ▁a </s> a"),
        ("first", {"add_bos_token": False, "add_eos_token": True}, "▁a </s> a </s>"),
    ],
)
def test_llamas_options(tmp_path, form, config, expected):
    path = folder(tmp_path, marked(form), tokenizer_class="LlamaTokenizer", **config)
    for tok in copies(path):
        assert tok.tokenize("a</s>a", special="parse").tokens == expected.split()
        assert tok.decode(tok.encode("a a"), skip_special_tokens=True) == "a a"
    assert_saved_for_transformers(path, ["a</s>a", " a a"])


def test_the_generic_class_takes_the_file_as_it_is(tmp_path):
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "legacy": True}
    config |= {"add_bos_token": True, "add_prefix_space": False, "do_lower_case": False}
    llama = huozi.load(folder(tmp_path / "a", marked("first"), **config))
    assert llama.encode("a</s>a", special="parse") == [5, 2, 4]
    bert = huozi.load(folder(tmp_path / "b", tiny.document("wordpiece"), **config))
    assert bert.encode("THE") == bert.encode("the")


@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize("prefix", [True, False])
def test_llamas_options_over_a_sentencepiece_model(tmp_path, prefix, legacy):
    options = {"add_dummy_prefix": not prefix, "remove_extra_whitespaces": False}
    model = write(tmp_path / "tokenizer.model", tiny.sentencepiece_model(**options))
    table = {"90": {"content": "<x>", "normalized": True}}
    config = {"tokenizer_class": "LlamaTokenizer", "added_tokens_decoder": table}
    config |= {"add_prefix_space": prefix, "legacy": legacy}
    write(tmp_path / "tokenizer_config.json", config)
    proto = ModelProto.FromString(model.read_bytes())
    proto.normalizer_spec.add_dummy_prefix = False
    reference = sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString())
    later = reference.encode(" " * (prefix and legacy) + "sea")
    for tok in copies(tmp_path):
        for text in ["the", " the"]:
            first = reference.encode(" " * prefix + text)
            ids = tok.encode(f"{text}</s>sea<x>sea", special="parse")
            assert ids == [1, *first, 2, *later, 90, *later]
            assert tok.decode(first) == text
    assert_saved_for_transformers(tmp_path, [" the</s>sea<x>sea", "<x> the"])


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, "cafe 世 界"),
        ({"do_lower_case": False}, "Café 世 界"),
        ({"do_lower_case": False, "strip_accents": True}, "Cafe 世 界"),
        ({"strip_accents": False, "tokenize_chinese_chars": False}, "café 世界"),
    ],
)
def test_berts_options_and_their_defaults_override_the_file(tmp_path, config, expected):
    words = ["[UNK]", "[CLS]", "[SEP]", "cafe", "Cafe", "café", "Café", "世", "界", "世界"]
    document = tiny.document("wordpiece")
    document["model"]["vocab"] = {word: id for id, word in enumerate(words)}
    document["normalizer"] |= {"lowercase": False, "handle_chinese_chars": False}
    path = folder(tmp_path, document, tokenizer_class="BertTokenizer", **config)
    for tok in copies(path):
        assert tok.tokenize("Café 世界").tokens[1:-1] == expected.split()
    assert_saved_for_transformers(path, ["Café 世界"])


@pytest.mark.parametrize("stated", [True, False, None])
@pytest.mark.parametrize("name", ["GPT2Tokenizer", "RobertaTokenizer", "PreTrainedTokenizerFast"])
def test_a_byte_level_prefix_space(tmp_path, name, stated):
    document = tiny.document("bytes")
    document["pre_tokenizer"]["add_prefix_space"] = not stated
    config = {} if stated is None else {"add_prefix_space": stated}
    has_prefix = name.startswith("Pre") if stated is None else stated
    for tok in copies(folder(tmp_path, document, tokenizer_class=name, **config)):
        assert tok.decode(tok.encode("sea"), skip_special_tokens=True) == " " * has_prefix + "sea"


@pytest.mark.parametrize(("trim", "start"), [(True, 4), (False, 3)])
def test_trim_offsets(tmp_path, trim, start):
    made = tokenizers.Tokenizer.from_str(tiny.tokenizer_json("bytes"))
    made.post_processor = processors.RobertaProcessing(("a", 64), ("b", 65), not trim, False)
    path = folder(tmp_path, made.to_str(), tokenizer_class="RobertaTokenizer", trim_offsets=trim)
    for tok in copies(path):
        assert list(tok.tokenize("the sea", add_special_tokens=False).offsets[-1]) == [start, 7]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("GPTNeoX", [True, True]), ("GPT2", [True, False]), ("Qwen2", [False, False])],
)
def test_bos_and_eos_are_added_by_the_classes_that_can(tmp_path, name, expected):
    config = {"add_bos_token": True, "add_eos_token": True, "bos_token": "<|endoftext|>"}
    path = folder(tmp_path, tiny.document("bytes"), tokenizer_class=f"{name}Tokenizer", **config)
    for tok in copies(path):
        ids = tok.encode("the sea")
        assert [ids[0] == 340, ids[-1] == 340] == expected


@pytest.mark.parametrize(
    ("stated", "model", "is_fixed"),
    [
        (True, {"model_type": "mistral", "transformers_version": "4.50.0.dev0"}, True),
        (False, {"model_type": "mistral", "transformers_version": "4.50.0.dev0"}, False),
        (True, {"model_type": "qwen2", "transformers_version": "4.50.0"}, False),
        (True, {"model_type": "mistral", "transformers_version": "5.0.0"}, False),
    ],
)
def test_fix_mistral_regex(tmp_path, stated, model, is_fixed):
    tokens = ["a", "B", "aB", *map(str, range(100_000))]
    vocab = {token: id for id, token in enumerate(tokens)}
    made = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, [("a", "B")]))
    words = pre_tokenizers.Split(tokenizers.Regex(r"\p{L}+"), "isolated")
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    made.pre_tokenizer = pre_tokenizers.Sequence([words, to_bytes])
    write(tmp_path / "config.json", model)
    path = folder(tmp_path, made.to_str(), fix_mistral_regex=stated)
    assert huozi.load(path).encode("aB") == ([0, 1] if is_fixed else [2])


def test_an_option_of_the_wrong_type_is_named(tmp_path):
    with pytest.raises(huozi.FormatError, match="add_prefix_space"):
        huozi.load(folder(tmp_path, tiny.document("bytes"), add_prefix_space="yes"))


def test_pythons_numbers(tmp_path):
    limits = {"model_max_length": math.inf, "range": [-math.inf, 0], "note": "NaN, Infinity"}
    write(tmp_path / "config.json", {"time_step_limit": [math.nan, math.inf]})
    for tok in copies(folder(tmp_path, tiny.document("bytes"), **limits)):
        tok.save(tmp_path / "again")
        saved = json.loads((tmp_path / "again" / "tokenizer_config.json").read_bytes())
        assert saved.items() >= limits.items()


def test_legacy_leaves_the_file_of_another_model_type(tmp_path):
    write(tmp_path / "config.json", {"model_type": "mistral"})
    path = folder(tmp_path, marked("first"), tokenizer_class="LlamaTokenizer", legacy=True)
    for tok in copies(path):
        assert tok.tokenize("a</s>a", special="parse").tokens == ["▁a", "</s>", "a"]
    assert_saved_for_transformers(path, ["a</s>a"])


def test_t5_without_a_prefix_space_keeps_its_words_apart(tmp_path):
    pieces = ["<pad>", "</s>", "<unk>", "▁", "a", "▁a"]
    made = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -1) for piece in pieces], 2))
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    made.pre_tokenizer = pre_tokenizers.Sequence(steps)
    path = folder(tmp_path, made.to_str(), tokenizer_class="T5Tokenizer", add_prefix_space=False)
    for tok in copies(path):
        assert tok.tokenize("a a   a ").tokens == ["a", "▁a", "▁a"]
    assert_saved_for_transformers(path, ["a a   a "])


def test_a_prefix_space_comes_once_though_digits_are_split_off(tmp_path):
    made = tokenizers.Tokenizer.from_str(tiny.tokenizer_json("bytes"))
    made.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), made.pre_tokenizer])
    path = folder(tmp_path, made.to_str(), tokenizer_class="GPT2Tokenizer", add_prefix_space=True)
    for tok in copies(path):
        assert (
            tok.decode(tok.encode("sea 2045")) == tok.decode(tok.encode(" sea 2045")) == " sea 2045"
        )
    assert_saved_for_transformers(path, ["sea 2045"])


def test_whisper_decodes_without_timestamps(tmp_path):
    table = {"341": {"content": "<|0.02|>"}}
    config = {"tokenizer_class": "WhisperTokenizer", "added_tokens_decoder": table}
    for tok in copies(folder(tmp_path, tiny.document("bytes"), **config)):
        assert tok.decode([341, *tok.encode("海 sea"), 341, 340]) == "海 sea<|endoftext|>"


def test_t5_with_a_stated_prefix_has_the_scores_of_its_sentencepiece_model(tmp_path):
    transformers = pytest.importorskip("transformers")
    file = real.hub_file("google/flan-t5-small", "tokenizer.json").read_bytes()
    path = folder(tmp_path, file, tokenizer_class="T5Tokenizer", add_prefix_space=True)
    # Runs of dashes have several splits of equal score.
    texts = ["-" * count for count in range(1, 90)]
    auto = transformers.AutoTokenizer.from_pretrained(path)
    for tok in copies(path):
        tiny.assert_ids(tok, auto.encode, texts)


def test_a_file_that_the_options_beside_it_would_change_is_not_saved(tmp_path):
    plain = huozi.load(write(tmp_path / "t.json", tiny.tokenizer_json("bytes")))
    path = folder(tmp_path / "model", tiny.document("bytes"), add_prefix_space=True)
    with pytest.raises(huozi.InvalidValueError, match="configuration beside it"):
        plain.save(path / "tokenizer.json")
    huozi.load(path).save(path / "tokenizer.json")


def test_files_for_each_version_of_transformers_are_refused(tmp_path):
    path = folder(tmp_path, tiny.document("bytes"), fast_tokenizer_files=["tokenizer.4.0.json"])
    with pytest.raises(huozi.UnsupportedError, match="fast_tokenizer_files"):
        huozi.load(path)
