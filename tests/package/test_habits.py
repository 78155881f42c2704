"""A habit from transformers either works as it does there, or says what to write."""

import pickle
import pydoc

import pytest

import huozi
from huozi import _habits

WORDS = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    "green",
    "tea",
    "pot",
    "##s",
    "is",
    "hot",
    ".",
]
TEXTS = ["green teas is hot.", "pot"]
PAIRS = ["tea", "green pots"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    (folder / "config.json").write_text('{"model_type": "bert"}')
    (folder / "tokenizer_config.json").write_text(
        '{"tokenizer_class": "BertTokenizer", "model_max_length": 6}'
    )
    return folder


@pytest.fixture(scope="module")
def tok(folder):
    return huozi.load(folder)


@pytest.fixture(scope="module")
def theirs(folder):
    return pytest.importorskip("transformers").AutoTokenizer.from_pretrained(folder)


def described(inputs):
    return {
        name: (type(value), value.tolist() if hasattr(value, "tolist") else value)
        for name, value in inputs.items()
    }


@pytest.mark.parametrize(
    ("args", "keywords"),
    [
        (["green tea"], {}),
        ([""], {}),
        (["green tea", "pot"], {}),
        ([], {"text": "green tea", "text_pair": "pot"}),
        (["green tea"], {"return_tensors": "np"}),
        (["green tea"], {"return_tensors": "pt"}),
        (["green teas"], {"return_offsets_mapping": True, "return_special_tokens_mask": True}),
        (["green tea"], {"padding": "max_length", "max_length": 7}),
        (["green tea"], {"return_attention_mask": False, "return_token_type_ids": False}),
        ([["green", "teas"]], {"is_split_into_words": True}),
        ([["green", "teas"], ["pot"]], {"is_split_into_words": True}),
        ([[["green", "teas"], ["pot"]]], {"is_split_into_words": True, "padding": False}),
        ([TEXTS], {"padding": False}),
        ([TEXTS], {"padding": True, "truncation": True, "return_tensors": "np"}),
        (["tea"], {"padding": "max_length", "truncation": True}),
        ([TEXTS], {"padding": False, "truncation": False, "max_length": 4}),
        ([TEXTS], {"padding": True, "truncation": True, "max_length": 4, "return_tensors": "pt"}),
        ([TEXTS], {"padding": True, "padding_side": "left", "return_tensors": "np"}),
        ([TEXTS], {"text_pair": PAIRS, "padding": True, "return_tensors": "np"}),
        ([["tea", "pot"]], {"padding": False, "return_tensors": "np"}),
    ],
)
def test_a_call_gives_what_transformers_gives(tok, theirs, args, keywords):
    if keywords.get("return_tensors") == "pt":
        pytest.importorskip("torch")
    assert described(tok(*args, **keywords)) == described(theirs(*args, **keywords))


def test_members_give_what_transformers_gives(tok, theirs):
    for role in ("bos", "eos", "pad", "unk", "cls", "sep", "mask"):
        for name in (f"{role}_token", f"{role}_token_id"):
            assert getattr(tok, name) == getattr(theirs, name), name
    rows = tok(TEXTS)["input_ids"]
    uses = [
        len,
        lambda t: t.model_max_length,
        lambda t: t.get_vocab(),
        lambda t: t.convert_ids_to_tokens(6),
        lambda t: t.convert_ids_to_tokens(rows[1]),
        lambda t: t.convert_ids_to_tokens(rows[1], skip_special_tokens=True),
        lambda t: t.convert_tokens_to_ids("tea"),
        lambda t: t.convert_tokens_to_ids(["##s", "coffee"]),
        lambda t: t.batch_decode(rows[1:], skip_special_tokens=True),
        lambda t: t("green tea").input_ids,
    ]
    assert [use(tok) for use in uses] == [use(theirs) for use in uses]


def test_save_pretrained_writes_a_folder(tok, tmp_path):
    tok.save_pretrained(tmp_path / "v1.json")
    assert huozi.load(tmp_path / "v1.json" / "tokenizer.json").vocab == tok.vocab


def test_model_inputs_move_to_a_device_and_pickle_as_a_dict(tok):
    copy = pickle.loads(pickle.dumps(tok("tea")))
    assert type(copy) is dict and copy["input_ids"] == [2, 6, 3]
    pytest.importorskip("torch")
    assert tok(TEXTS, return_tensors="pt").to("meta").input_ids.is_meta


@pytest.mark.parametrize(
    ("habit", "built_in", "hint"),
    [
        (lambda t: t(TEXTS, padding=False, return_tensors="np"), ValueError, "padding=True"),
        (lambda t: t(TEXTS, return_tensors="tf"), ValueError, "np, pt"),
        (lambda t: t(TEXTS, return_overflowing_tokens=True), TypeError, "stride=0"),
        (lambda t: t(TEXTS, max_lenght=3), TypeError, "did you mean max_length="),
        (lambda t: t(TEXTS, PAIRS, text_pair=PAIRS), TypeError, "given twice"),
        (lambda t: t(TEXTS).word_ids(0), AttributeError, "extras="),
        (lambda t: t(TEXTS).to("cpu"), TypeError, 'return_tensors="pt"'),
        (lambda t: t.convert_ids_to_tokens([99]), LookupError, "id 99"),
        (lambda t: t.convert_tokens_to_ids(t.tokenize("tea")), TypeError, r"False\).ids"),
        (lambda t: t.apply_chat_template([]), AttributeError, "encode_chat"),
        (lambda t: huozi.longest_match(["a"]).model_max_length, AttributeError, "max_length=n"),
        (lambda t: setattr(t, "model_max_length", 9), AttributeError, "max_length=n"),
        (lambda t: huozi.load(".", mmap="no"), TypeError, "mmap must be True or False"),
        (lambda t: t.add_tokens(["x"]), AttributeError, "with_tokens"),
        (lambda t: setattr(t, "pad_token", "[SEP]"), AttributeError, "pad_id=tok.eos_token_id"),
        (lambda t: setattr(t, "padding_side", "left"), AttributeError, 'side="left"'),
        (lambda t: huozi.Tokenizer.from_pretrained("x"), AttributeError, "huozi.load"),
        (lambda t: huozi.AutoTokenizer, AttributeError, "huozi.load"),
        (lambda t: huozi.load("x", trust_remote_code=True), TypeError, "leave it out"),
        (lambda t: huozi.train(["a"], show_progress=True), TypeError, "did you mean progress="),
        (
            lambda t: t.encode_chat([{"role": "user"}], chat_template="{{ 1 }}", tokenize=False),
            ValueError,
            "always ids",
        ),
        (lambda t: huozi.longest_match(["a"])(["a"], truncation=True), ValueError, "max_length="),
    ],
)
def test_an_error_says_what_to_write(tok, habit, built_in, hint):
    with pytest.raises(built_in, match=hint) as raised:
        habit(tok)
    assert isinstance(raised.value, huozi.HuoziError)


def test_hinted_names_are_not_attributes(tok):
    hinted = _habits.ATTRIBUTE_HINTS.keys()
    assert not any(hasattr(tok, name) for name in hinted) and hinted.isdisjoint(dir(tok))
    assert "with_tokens" in pydoc.render_doc(huozi.Tokenizer)
    # With this hook, CPython would not specialise calls such as `tok.encode(line)`.
    assert not hasattr(huozi.Tokenizer, "__getattr__")


def test_every_keyword_hint_can_be_written_out():
    for keyword in _habits.KEYWORD_HINTS:
        assert keyword in str(_habits.keyword_error("encode", keyword, True))
