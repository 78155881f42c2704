"""llama.cpp's GGUF files."""

import os
import pickle
import struct

import pytest

import huozi
from support import gguf, real, tiny
from support.gguf import CONTROL, NORMAL, USER_DEFINED
from support.tiny import write

KINDS = ["bpe", "spm", "wpm", "ugm", "rwkv"]


@pytest.fixture
def load(tmp_path):
    def load(fields):
        data = gguf.content(fields) if isinstance(fields, dict) else fields
        return huozi.load(write(tmp_path / "model.gguf", data))

    return load


def tokens(tok, text, **options):
    return [tok.id_to_token(id) for id in tok.encode(text, **options)]


@pytest.mark.parametrize("name", ["bert-bge", "deepseek-coder", "falcon", "gpt-2", "llama-spm"])
def test_llama_cpps_own_cases(name):
    path = real.data_file(f"models/gguf/{name}.gguf")
    tok = huozi.load(path)
    texts = path.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    lines = path.with_suffix(".gguf.out").read_text().splitlines()
    assert len(lines) > 40
    for text, line in zip(texts[: len(lines)], lines, strict=True):
        assert tok.encode(text, add_special_tokens=False) == list(map(int, line.split())), text


def test_bpe_equals_the_tokenizer_that_it_was_made_from(load, tmp_path):
    tok = load(gguf.bpe())
    tiny.assert_ids_of_json(tok, write(tmp_path / "t.json", tiny.tokenizer_json("bytes")))
    assert all(tok.decode(tok.encode(text)) == text for text in [*tiny.texts(), "a . b , c"])
    assert tok.roles == {"bos": 340, "eos": 340}


def test_the_first_of_two_merges_counts(load):
    fields = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "c", "ab", "bc", "!", "!!"]}
    tok = load(fields | {"merges": ["a b", "b c", "a b", "x y", "! !"]})
    assert tokens(tok, "abc") == ["ab", "c"]
    # A byte without a token is dropped, but it still keeps its neighbours apart.
    assert tokens(tok, "!\x04!!") == ["!", "!!"]


@pytest.mark.parametrize(
    ("pre", "text", "expected"),
    [
        (None, "a.b 12345", ["a", ".", "b", "Ġ", "123", "45"]),
        ("llama-bpe", "I'LL 12345\n\n", ["I", "'LL", "Ġ", "123", "45", "ĊĊ"]),
        ("qwen2", "(a 12", ["(a", "Ġ", "1", "2"]),
        ("smollm", "a  1", ["a", "ĠĠ", "1"]),
        ("falcon", "a`b 1234", ["a", "`", "b", "Ġ", "123", "4"]),
        ("gpt-4o", "camelCase's 1234", ["camel", "Case's", "Ġ", "123", "4"]),
        ("tekken", "HTTPServer's", ["HTTPServer", "'s"]),
        ("kimi-k2", "camelCase's", ["camelCase's"]),
        ("tiny_aya", "1234567", ["1", "234", "567"]),
        ("deepseek-llm", "a1  \nb  ", ["a", "1", "ĠĠ", "Ċ", "b", "ĠĠ"]),
        ("bloom", "a-b, c", ["a-b", ",", "Ġc"]),
    ],
)
def test_pre_tokenizers(load, pre, text, expected):
    assert huozi._core.pieces(load(gguf.bpe(pre)), text)[1] == expected


def test_a_pre_tokenizers_name_brings_its_defaults(load):
    fields = gguf.with_tokens(gguf.bpe("llama-bpe"), {"xyz": NORMAL})
    assert tokens(load(fields), "xyz") == ["<|endoftext|>", "xyz"]
    assert tokens(load(fields | {"add_bos_token": False}), "xyz") == ["xyz"]
    assert tokens(load(fields | {"pre": "dbrx"}), "xyz") == ["x", "y", "z"]


def test_bpe_over_characters(load):
    fields = gguf.spm() | {"model": "gemma4", "merges": ["▁ a", "a b"], "bos_token_id": 1}
    tok = load(fields | {"add_bos_token": False})
    assert tokens(tok, "ab ab\n") == ["<s>", "ab", "▁a", "b", "<0x0A>"]
    assert tok.decode(tok.encode(" ab é")) == "<s> ab é"
    with pytest.raises(huozi.UnsupportedError, match="lacks tokens for bytes"):
        load(gguf.bpe("gemma4"))


def test_spm(load):
    tok = load(gguf.spm())
    assert tokens(tok, "abc é") == ["<s>", "▁a", "bc", "▁", "<0xC3>", "<0xA9>"]
    assert tokens(tok, "a</s>a", special="parse") == ["<s>", "▁a", "</s>", "▁a"]
    assert tok.decode(tok.encode(" abc é", add_special_tokens=False)) == " abc é"
    assert tok.roles == {"unk": 0, "bos": 1, "eos": 2}
    flags = {"add_space_prefix": False, "add_bos_token": False, "add_eos_token": True}
    assert tokens(load(gguf.spm() | flags), "ab") == ["ab", "</s>"]


def test_wpm(load):
    tok = load(gguf.wpm())
    ids = tok.encode("SEAS,\u00a0Ca\u200bfé世界 한 seax ▁sea")
    assert ids == [2, 4, 5, 7, 6, 10, 11, 12, 1, 1, 3]
    assert tok.decode(tok.encode("sea's, sea")) == "[CLS] sea's, sea[SEP]"
    assert tok(["sea"], ["sea"])["token_type_ids"].tolist() == [[0, 0, 0, 1, 1]]
    cased = load(gguf.wpm() | {"tokenizer.ggml.normalizer.lowercase": False})
    assert tokens(cased, "Sea café") == ["[CLS]", "▁Sea", "[UNK]", "[SEP]"]


def test_ugm(load):
    tok = load(gguf.ugm())
    assert tokens(tok, "  ab  xy ") == ["▁", "ab", "▁", "<unk>", "</s>"]
    assert tokens(tok, "<unk>") == ["▁", "<", "unk", ">", "</s>"]
    keeps_spaces = load(gguf.ugm() | {"remove_extra_whitespaces": False, "add_eos_token": False})
    assert tokens(keeps_spaces, " b ") == ["▁", "▁", "b", "▁"]
    assert tokens(keeps_spaces, " ") == ["▁"]


def test_rwkv(load):
    tok = load(gguf.rwkv() | {"add_bos_token": True, "tokenizer.chat_template": "rwkv-world"})
    ids = tok.encode("abcdabc\n\n世'\\")
    assert ids == [258, 257, 100, 259, 260, 0x96 + 1, 40, 93]
    assert tok.decode(ids) == "abcdabc\n\n世'\\"
    assert 0 not in tok.encode("<s>") and tok.encode("<s>", special="parse") == [0]
    assert huozi._core.chat_templates(tok) == {}


def test_a_pair_is_laid_out_as_for_reranking(load):
    tok = load(gguf.spm() | {"add_eos_token": True, "add_sep_token": True, "seperator_token_id": 0})
    a = tok.token_to_id("▁a")
    assert tok(["a"], ["a"])["input_ids"].tolist() == [[1, a, 2, 0, a, 2]]


def test_types_decide_what_a_text_yields(load):
    more = {
        "<c>": CONTROL,
        "<u>": USER_DEFINED,
        "  ": USER_DEFINED,
        "naïve": USER_DEFINED,
        "": NORMAL,
    }
    tok = load(gguf.with_tokens(gguf.bpe(), more))
    text = "<u>  naïve<c>"
    assert tok.encode(text, special="parse") == [342, 343, 344, 341]
    assert tok.encode(text)[:3] == [342, 343, 344] and 341 not in tok.encode(text)
    assert tok.decode([342, 343, 344, 341]) == text
    assert tok.id_to_token(345) == "[EMPTY_345]"


@pytest.mark.parametrize(
    ("more", "stated", "special"),
    [
        ({"<|im_end|>": NORMAL, "<|end|>": USER_DEFINED}, {}, {"<|im_end|>", "<|end|>"}),
        ({"<fim_prefix>": NORMAL}, {}, {"<fim_prefix>"}),
        ({"<fim_prefix>": NORMAL}, {"fim_pre_token_id": 0}, set()),
        (
            dict.fromkeys(["<|start|>", "<|end|>", "<|call|>", "<|return|>"], CONTROL),
            {},
            {"<|call|>", "<|return|>"},
        ),
        ({"</s>": CONTROL, "<|tool_response>": NORMAL}, {}, {"<|tool_response>"}),
    ],
)
def test_llama_cpps_corrections_of_types(load, more, stated, special):
    tok = load(gguf.with_tokens(gguf.bpe(), more) | stated)
    assert set(tok.special_tokens) - {"<|endoftext|>"} == special


def test_a_models_name_makes_tokens_take_spaces(load):
    phi = load(gguf.spm() | {"general.name": "Phi-3 Mini", "add_bos_token": False})
    assert tokens(phi, "</s>\n a<s> a", special="parse") == ["</s>", "▁a", "<s>", "▁", "▁a"]
    masked = gguf.with_tokens(gguf.bpe("jina-v2-de"), {"<mask>": CONTROL})
    assert tokens(load(masked), "a <mask>", special="parse") == ["a", "<mask>"]


def test_chat_templates_and_roles(load):
    fields = gguf.spm() | {
        "tokenizer.chat_template": "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}",
        "tokenizer.chat_template.rag": "{{ 1 }}",
        "tokenizer.chat_templates": ["rag"],
        "padding_token_id": 0,
        "eos_token_id": 99999,
    }
    tok = load(fields)
    assert tok.roles == {"unk": 0, "bos": 1, "eos": 2, "pad": 0}
    assert tok.encode_chat([{"role": "user", "content": "a"}]) == [1, tok.token_to_id("▁a"), 2]
    assert set(huozi._core.chat_templates(tok)) == {"default", "rag"}


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_saved_exactly_or_refused(load, tmp_path, kind):
    tok = load(getattr(gguf, kind)())
    texts = [*tiny.texts(20), "abc  ab ", " seas, Sea"]
    tiny.assert_ids(pickle.loads(pickle.dumps(tok)), tok.encode, texts)
    try:
        tok.save(tmp_path / "t.json")
    except huozi.UnsupportedError as error:
        assert kind != "bpe" and "cannot express" in str(error)
    else:
        tiny.assert_ids_of_json(tok, tmp_path / "t.json", texts)


def test_the_weights_are_neither_read_nor_overwritten(load, tmp_path):
    tok = load(gguf.bpe() | {"general.tags": [["a"], [1.0]], "other.sizes": [1, 2]})
    path = tmp_path / "model.gguf"
    os.truncate(path, 600 << 20)
    assert huozi.load(path).vocab == tok.vocab
    (tmp_path / "link.json").symlink_to(path)
    for target, format in [(path, "huozi"), (path, "huggingface"), (tmp_path / "link.json", None)]:
        with pytest.raises(huozi.InvalidValueError, match="holds a model's weights"):
            tok.save(target, format)
    assert path.stat().st_size == 600 << 20


def test_a_folder_of_gguf_files(tmp_path):
    write(tmp_path / "a-mmproj.gguf", gguf.content({"general.architecture": "clip"}))
    write(tmp_path / "q4-00001-of-00002.gguf", gguf.content(gguf.spm() | {"split.no": 0}))
    later = write(tmp_path / "q4-00002-of-00002.gguf", gguf.content({"split.no": 1}))
    write(tmp_path / "q8.gguf", gguf.content(gguf.spm() | {"general.name": "other"}))
    write(tmp_path / "config.json", {"model_type": "llama"})
    assert tokens(huozi.load(tmp_path), "a") == ["<s>", "▁a"]
    with pytest.raises(huozi.FormatError, match="only the first part"):
        huozi.load(later)
    write(tmp_path / "z.gguf", gguf.content(gguf.bpe()))
    with pytest.raises(huozi.InvalidValueError, match="z.gguf hold different tokenizers"):
        huozi.load(tmp_path)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"pre": "novel"}, huozi.UnsupportedError, 'pre-tokenizer "novel"'),
        ({"model": "plamo2"}, huozi.UnsupportedError, '"plamo2"'),
        ({"model": None}, huozi.FormatError, "holds no tokenizer"),
        ({"merges": None}, huozi.FormatError, "merges: it is missing"),
        ({"merges": ["! !"]}, huozi.FormatError, r"merges\[0\].*make no token"),
        ({"tokens": ["a", "a"]}, huozi.FormatError, "two ids"),
        ({"tokens": [b"\xff"]}, huozi.FormatError, r"tokens\[0\]: it is not UTF-8"),
        ({"tokens": [1]}, huozi.FormatError, "array of strings"),
        ({"token_type": [1]}, huozi.FormatError, "1 items for 341 tokens"),
        ({"add_bos_token": "yes"}, huozi.FormatError, "a boolean"),
        ({"model": "llama", "scores": [float("nan")] * 341}, huozi.FormatError, "not finite"),
    ],
)
def test_what_cannot_be_matched_is_refused_by_name(load, change, error, message):
    with pytest.raises(error, match=message):
        load(gguf.bpe() | change)


def one_value(kind, data):
    return gguf.header(1) + gguf.string("tokenizer.ggml.tokens") + struct.pack("<I", kind) + data


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (gguf.header(0, version=1), huozi.UnsupportedError, "version 1"),
        (gguf.header(0, version=3 << 24), huozi.UnsupportedError, "big-endian"),
        (gguf.header(1 << 60), huozi.LimitError, "number of entries"),
        (gguf.header(1) + struct.pack("<Q", 1 << 20), huozi.LimitError, "its key"),
        (gguf.header(2) + gguf.entry("split.no", 0) * 2, huozi.FormatError, "twice"),
        (one_value(13, b""), huozi.FormatError, "no type 13"),
        (one_value(8, struct.pack("<Q", 2**64 - 1)), huozi.LimitError, "256 MiB"),
        (one_value(8, struct.pack("<Q", 1 << 27)), huozi.FormatError, "cut short"),
        (one_value(9, struct.pack("<IQ", 8, 1 << 40)), huozi.LimitError, "length of the array"),
        (one_value(9, struct.pack("<IQ", 9, 1) * 100), huozi.LimitError, "nesting"),
    ],
    ids=range(10),
)
def test_a_damaged_header(load, data, error, message):
    with pytest.raises(error, match=message):
        load(data)


def test_a_file_that_is_cut_anywhere_is_refused(load):
    data = gguf.content(gguf.ugm())
    for size in range(4, len(data)):
        with pytest.raises(huozi.FormatError, match="cut short"):
            load(data[:size])
