"""A folder's settings: what they make of model inputs, and that saving keeps them."""

import json
import pickle

import pytest
import tokenizers

import huozi
from huozi import _core
from support import tiny
from support.class_folders import FAMILY_FILES, of_class
from support.tiny import write

SETTINGS = {
    "model_max_length": 1000000000000000019884624838656,
    "padding_side": "left",
    "truncation_side": "left",
    "clean_up_tokenization_spaces": True,
    "model_input_names": ["input_ids", "attention_mask", "token_type_ids"],
    "tokenizer_class": "GPT2TokenizerFast",
    "eos_token": "<|endoftext|>",
    "pad_token": None,
    "additional_special_tokens": [],
    "harbour": {"depth": [0.1, None], "名": "灯台"},
    "chat_template": [{"name": "default", "template": "a"}, {"name": "rag", "template": "b"}],
}


def folder(path, kind="bytes", model=None, **config):
    path.mkdir(exist_ok=True)
    write(path / "tokenizer.json", tiny.tokenizer_json(kind))
    write(path / "tokenizer_config.json", json.dumps(config))
    if model:
        write(path / "config.json", json.dumps(model))
    return path


def config_of(path):
    return json.loads((path / "tokenizer_config.json").read_bytes())


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def reloaded(tok, path):
    tok.save(path)
    return huozi.load(path)


def takes_type_ids(tok):
    return "token_type_ids" in tok(["the sea"])


@pytest.mark.parametrize(
    "change",
    [
        lambda tok, _: tok,
        lambda tok, _: tok.with_tokens(["<x>", "<y>"]).without_tokens(["<y>"]),
        lambda tok, _: tok.extend(["zebra zebra zebra"], 2),
        lambda tok, _: pickle.loads(pickle.dumps(tok)),
        lambda tok, path: reloaded(tok, path / "t.huozi"),
    ],
)
def test_every_setting_is_kept(tmp_path, change):
    tok = change(huozi.load(folder(tmp_path / "old", **SETTINGS)), tmp_path)
    again = reloaded(tok, tmp_path / "new")
    assert {key: config_of(tmp_path / "new")[key] for key in SETTINGS} == SETTINGS
    assert pickle.dumps(reloaded(again, tmp_path / "third")) == pickle.dumps(again)


def test_settings_are_no_part_of_what_identifies_a_tokenizer_in_shards(tmp_path):
    plain = huozi.load(folder(tmp_path / "a") / "tokenizer.json")
    tok = huozi.load(folder(tmp_path / "b", model_max_length=9))
    assert _core.to_bytes(tok, settings=False) == _core.to_bytes(plain) != _core.to_bytes(tok)
    corpus = write(tmp_path / "a.txt", "the sea")
    first, again = (huozi.shard(each, corpus, tmp_path / "out", eod=0) for each in (plain, tok))
    assert first.n_tokens == again.n_tokens == len(tok.encode("the sea")) + 1


def test_the_list_of_special_tokens_follows_edits(tmp_path):
    path = folder(tmp_path / "old", additional_special_tokens=["<b>", "<a>", "<c>"])
    tok = huozi.load(path).without_tokens(["<a>"]).with_tokens(["<d>"], special=True)
    assert reloaded(tok, path).special_tokens == tok.special_tokens
    assert config_of(path)["additional_special_tokens"] == ["<b>", "<c>", "<d>"]


@pytest.mark.parametrize(
    ("config", "model", "expected"),
    [
        ({"tokenizer_class": "BertTokenizerFast"}, None, True),
        ({}, {"model_type": "bert"}, True),
        ({}, {"model_type": "new-encoder", "type_vocab_size": 2}, True),
        ({"tokenizer_class": "DistilBertTokenizer"}, None, False),
        ({"tokenizer_class": "BertTokenizer"}, {"model_type": "distilbert"}, False),
        ({"tokenizer_class": "BertTokenizer"}, {"model_type": "gpt2"}, False),
        ({"tokenizer_class": "PreTrainedTokenizerFast"}, {"model_type": "modernbert"}, False),
        ({"model_input_names": ["input_ids", "attention_mask"]}, {"model_type": "bert"}, False),
        ({"model_input_names": ["input_ids", "token_type_ids"]}, {"model_type": "t5"}, True),
    ],
)
def test_type_ids_go_to_a_model_that_takes_them(tmp_path, config, model, expected):
    tok = huozi.load(folder(tmp_path / "old", "wordpiece", model, **config))
    for each in (tok, reloaded(tok, tmp_path / "new"), reloaded(tok, tmp_path / "t.huozi")):
        assert takes_type_ids(each) == expected
    assert tok(["a"], extras=["token_type_ids"]).keys() >= {"token_type_ids", "attention_mask"}


@pytest.mark.parametrize(
    ("single", "pair", "expected"),
    [
        ("x $A y", "x $A y $B:1 y:1", True),
        ("x $A y", "x $A y y $B y", False),
        ("x $A", "x $A x:1 $B:1", False),
        ("x $A y", "x $A y x:1 $B:1 y:1", False),
        ("x $A y", "x $A $B:1 y:1", False),
        ("$A", "$A $B:1", False),
    ],
)
def test_a_lone_files_template_tells_whether_it_takes_type_ids(tmp_path, single, pair, expected):
    made = tokenizers.Tokenizer.from_str(tiny.tokenizer_json("wordpiece"))
    made.post_processor = tokenizers.processors.TemplateProcessing(
        single, pair, [("x", 1), ("y", 2)]
    )
    tok = huozi.load(write(tmp_path / "t.json", made.to_str()))
    assert takes_type_ids(tok) == takes_type_ids(reloaded(tok, tmp_path / "new")) == expected


@pytest.mark.parametrize(
    ("config", "mask"),
    [
        ({}, [1, 0]),
        ({"padding_side": "left"}, [0, 1]),
        ({"tokenizer_class": "LlamaTokenizer"}, [0, 1]),
        ({"tokenizer_class": "LlamaTokenizer", "padding_side": "right"}, [1, 0]),
    ],
)
def test_the_folder_chooses_the_padded_side(tmp_path, config, mask):
    tok = huozi.load(folder(tmp_path / "old", **config))
    for each in (tok, reloaded(tok, tmp_path / "new")):
        assert each(["a"], padding=2, pad_id=0)["attention_mask"].tolist() == [mask]
    assert tok(["a"], padding=2, pad_id=0, side="right")["attention_mask"].tolist() == [[1, 0]]


@pytest.mark.parametrize("key", ["padding_side", "truncation_side"])
def test_a_misspelt_side_is_refused(tmp_path, key):
    with pytest.raises(huozi.FormatError, match=key):
        huozi.load(folder(tmp_path, **{key: "lfet"}))


def test_the_folder_chooses_the_side_that_is_cut(tmp_path):
    tok = huozi.load(folder(tmp_path, truncation_side="left"))
    first, *_, last = tok.encode("the sea")
    assert tok(["the sea"], max_length=1)["input_ids"].tolist() == [[last]]
    assert tok(["the sea"], max_length=1, truncation_side="right")["input_ids"] == [[first]]


@pytest.mark.parametrize("kind", ["bytes", "wordpiece", "unigram"])
@pytest.mark.parametrize("name", ["GPT2", "Bert", "Llama", "T5", "Qwen2", "Unheard"])
def test_a_class_that_would_change_the_ids_is_not_saved(tmp_path, kind, name):
    transformers = pytest.importorskip("transformers")
    code = {"AutoTokenizer": ["mine.Unheard", None]}
    path = folder(tmp_path / "old", kind, tokenizer_class=f"{name}Tokenizer", auto_map=code)
    tok = huozi.load(path).with_tokens(["<x>"])
    tok.save(tmp_path / "new")
    auto = transformers.AutoTokenizer.from_pretrained(tmp_path / "new")
    tiny.assert_ids(tok, auto.encode, [*tiny.texts(), "a<x>b"], special="parse")


def test_a_removed_role_does_not_come_back(tmp_path):
    transformers = pytest.importorskip("transformers")
    path = folder(tmp_path, tokenizer_class="GPT2Tokenizer", pad_token="<pad>")
    write(path / "special_tokens_map.json", '{"pad_token": "<pad>"}')
    assert "pad" not in reloaded(huozi.load(path).without_tokens(["<pad>"]), path).roles
    assert transformers.AutoTokenizer.from_pretrained(path).pad_token is None


def test_no_old_file_changes_what_was_saved(tmp_path):
    tok = huozi.load(folder(tmp_path / "source", chat_template="new"))
    path = folder(tmp_path / "old", "wordpiece")
    (path / "additional_chat_templates").mkdir()
    write(path / "additional_chat_templates" / "rag.jinja", "old")
    write(path / "special_tokens_map.json", '{"pad_token": "<old>"}')
    write(path / "added_tokens.json", '{"<old>": 900}')
    assert tiny.same(reloaded(tok, path), tok)
    assert not any(b"<old>" in content for content in contents(path).values())


def test_a_file_that_its_folder_would_override_is_refused(tmp_path):
    pieces = huozi.load(write(tmp_path / "t.model", tiny.sentencepiece_model()))
    path = tmp_path / "model"
    more = huozi.load(folder(path)).with_tokens(["<x>"])
    more.save(path)
    before = contents(path)
    with pytest.raises(huozi.InvalidValueError, match="tokenizer.json beside it"):
        pieces.save(path / "tokenizer.model")
    with pytest.raises(huozi.InvalidValueError, match="configuration beside it"):
        more.without_tokens(["<x>"]).save(path / "tokenizer.json")
    assert contents(path) == before
    more.with_tokens(["<y>"]).save(path / "tokenizer.json")
    assert huozi.load(path).token_to_id("<y>") == more.vocab_size
    # One tokenizer may lie in a folder in two formats.
    pieces.save(path)
    pieces.save(path / "tokenizer.model")
    tiny.assert_ids(huozi.load(path), huozi.load(path / "tokenizer.model").encode)


def test_a_failed_save_leaves_the_folder_as_it_was(tmp_path):
    path = folder(tmp_path, **SETTINGS)
    tok = huozi.load(path).with_tokens(["<x>"])
    (path / "added_tokens.json").mkdir()
    before = contents(path)
    with pytest.raises(IsADirectoryError):
        tok.save(path)
    assert contents(path) == before


def test_the_hubs_cache_is_never_changed(tmp_path):
    cache, copy = tmp_path / "models--a--b", tmp_path / "copy"
    snapshot = cache / "snapshots" / "0123"
    for place in (snapshot, copy):
        place.mkdir(parents=True)
    for blob in folder(cache / "blobs").iterdir():
        (snapshot / blob.name).symlink_to(f"../../blobs/{blob.name}")
        (copy / blob.name).symlink_to(snapshot / blob.name)
    tok, before = huozi.load(snapshot).with_tokens(["<x>"]), contents(cache)
    for target in (snapshot, snapshot / "tokenizer.json"):
        with pytest.raises(huozi.InvalidValueError, match="Hub's cache"):
            tok.save(target)
    assert reloaded(tok, copy).vocab == tok.vocab
    assert contents(cache) == before


@pytest.mark.parametrize("name", FAMILY_FILES)
def test_a_huozi_file_is_loaded_as_it_was_saved(tmp_path, name):
    source = of_class(tmp_path / "model", name, FAMILY_FILES[name]())
    tok = huozi.load(source).with_tokens(["ebb"])
    tok.save(tmp_path / "saved.huozi")
    loaded = huozi.load(tmp_path / "saved.huozi")
    assert loaded.encode("the ebb tide") == tok.encode("the ebb tide")
    assert pickle.dumps(loaded) == pickle.dumps(tok)


def test_a_stated_word_delimiter_is_still_the_space(tmp_path):
    files = FAMILY_FILES["Wav2Vec2CTC"]()
    tok = huozi.load(of_class(tmp_path / "model", "Wav2Vec2CTC", files, word_delimiter_token="|"))
    tok.save(tmp_path / "saved")
    for each in (tok, huozi.load(tmp_path / "saved")):
        assert each.encode("A SEA") == [5, 4, 7, 6, 5]
        assert each.decode([1, 5, 4, 7, 6, 5], skip_special_tokens=True) == "A SEA"
