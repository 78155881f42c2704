"""The added tokens, roles and chat templates that a folder's configuration declares."""

import pytest

import huozi
from huozi import _core
from support import real, tiny
from support.folders import copies, folder
from support.tiny import write

CHAT = [{"role": "user", "content": "sea"}]
GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}


def with_token(content, **flags):
    """The tiny byte-level `tokenizer.json`, with one more added token as id 341."""
    document = tiny.document("bytes")
    token = document["added_tokens"][0] | {"id": 341, "content": content, "special": False}
    document["added_tokens"].append(token | flags)
    return document


def test_the_tables_flags_override_those_of_the_file(tmp_path):
    table = {"341": {"content": "<x>", "special": True, "lstrip": True}}
    path = folder(tmp_path, with_token("<x>", rstrip=True), added_tokens_decoder=table)
    for tok in copies(path):
        assert 341 not in tok.encode("<x>")
        assert tok.decode(tok.encode("a <x> b", special="parse")) == "a<x> b"


def test_the_older_files_leave_the_flags_of_the_file(tmp_path):
    write(tmp_path / "added_tokens.json", {"<x>": 341, "<y>": 342, "<z>": 343})
    older = {"pad_token": {"content": "<x>", "lstrip": True}, "additional_special_tokens": ["<y>"]}
    write(tmp_path / "special_tokens_map.json", older)
    config = {"pad_token": "<unused>", "additional_special_tokens": ["<w>"]}
    for tok in copies(folder(tmp_path, with_token("<x>", rstrip=True), **config)):
        assert tok.special_tokens == {"<|endoftext|>": 340, "<x>": 341, "<y>": 342, "<w>": 344}
        assert tok.roles == {"pad": 341}
        assert tok.encode("<z>") == [343]
        assert tok.decode(tok.encode("a <x> b", special="parse")) == "a <x>b"


@pytest.mark.parametrize(
    ("name", "claimed", "id"),
    [
        ("GPT2Tokenizer", 400, 400),
        ("PreTrainedTokenizerFast", 400, 342),
        ("GPT2Tokenizer", 341, 342),
    ],
)
def test_the_id_of_a_token_that_the_file_lacks(tmp_path, name, claimed, id):
    table = {str(claimed): {"content": "<y>"}}
    path = folder(tmp_path, with_token("<x>"), tokenizer_class=name, added_tokens_decoder=table)
    for tok in copies(path):
        assert tok.encode("<x><y>") == [341, id]


def test_a_token_that_the_makers_code_spells_differently(tmp_path):
    config = {
        "auto_map": {"AutoTokenizer": ["mine.Mine", None]},
        "added_tokens_decoder": {"341": {"content": "sop"}},
        "chat_template": "sop{{ messages[0].content }}|aesop",
    }
    for tok in copies(folder(tmp_path, with_token("<sop>", special=True), **config)):
        assert 341 not in tok.encode("sop")
        assert tok.encode_chat(CHAT) == [341, *tok.encode("sea|aesop")]


def test_new_tokens_are_numbered_as_in_transformers(tmp_path):
    config = {
        "extra_special_tokens": {"video_token": "<v>", "audio_token": "<a>"},
        "additional_special_tokens": ["<2>", "<1>"],
        "pad_token": "<p>",
        "unk_token": "<u>",
    }
    for tok in copies(folder(tmp_path, tiny.document("bytes"), **config)):
        assert tok.encode("<u><p><2><1><v><a>", special="parse") == list(range(341, 347))
        assert tok.roles == {"unk": 341, "pad": 342, "video": 345, "audio": 346}


def test_a_class_adds_its_default_tokens(tmp_path):
    path = folder(tmp_path, tiny.document("wordpiece"), tokenizer_class="BertTokenizer")
    for tok in copies(path):
        assert tok.roles == {"unk": 0, "cls": 1, "sep": 2, "pad": 90, "mask": 91}


def test_a_class_without_bos_takes_none_from_the_model(tmp_path):
    write(tmp_path / "config.json", {"model_type": "bert", "bos_token_id": 0, "eos_token_id": 2})
    for tok in copies(folder(tmp_path, tiny.document("wordpiece"))):
        assert not tok.roles.keys() & {"bos", "eos"}
        assert tok.vocab_size == 92


def test_a_byte_level_model_gets_none_of_llamas_tokens(tmp_path):
    tok = huozi.load(folder(tmp_path, tiny.document("bytes"), tokenizer_class="LlamaTokenizerFast"))
    assert tok.special_tokens == {"<|endoftext|>": 340}


@pytest.mark.parametrize("name", ["tokenizer_config.json", "special_tokens_map.json"])
def test_a_null_role_overrides_the_class_and_the_model(tmp_path, name):
    path = folder(tmp_path, tiny.document("bytes"))
    write(path / "config.json", {"model_type": "gpt2", "bos_token_id": 340})
    write(path / name, {"bos_token": None})
    for tok in copies(path):
        assert tok.roles == {"eos": 340, "unk": 340}


def test_the_models_roles_are_not_for_the_chat_template(tmp_path):
    write(tmp_path / "config.json", {"bos_token_id": 340, "eos_token_id": 340})
    template = "{{ bos_token }}{{ messages[0].content }}"
    for tok in copies(folder(tmp_path, tiny.document("bytes"), chat_template=template, **GENERIC)):
        assert tok.roles == {"eos": 340}
        assert tok.encode_chat(CHAT) == tok.encode("sea")


def test_where_chat_templates_come_from(tmp_path):
    def templates(**config):
        return _core.chat_templates(huozi.load(folder(tmp_path, tiny.document("bytes"), **config)))

    write(tmp_path / "chat_template.json", {"chat_template": "processor"})
    assert templates() == {"default": "processor"}
    assert templates(chat_template={"rag": "inline"}) == {"rag": "inline"}
    write(tmp_path / "chat_template.jinja", "file")
    assert templates(chat_template="inline") == {"default": "file"}
    huozi.load(tmp_path / "tokenizer.json").save(tmp_path)
    assert not _core.chat_templates(huozi.load(tmp_path))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("chatglm-json", [64790, 64792, 64795]), ("phi-3-mini", [32010, 7205, 32007])],
)
def test_the_start_of_a_real_chat(name, expected):
    tok = huozi.load(real.data_file(f"models/{name}"))
    assert tok.encode_chat(CHAT)[:3] == expected
