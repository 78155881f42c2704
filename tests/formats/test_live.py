"""Loading the live objects of other libraries."""

import pickle
import subprocess
import sys

import pytest
import tokenizers

import huozi
import huozi.tiktoken
from support import tiny

CHAT = [{"role": "user", "content": "the tide"}]


def backend(kind="bytes"):
    return tokenizers.Tokenizer.from_str(tiny.tokenizer_json(kind))


@pytest.mark.parametrize("kind", ["bytes", "wordpiece"])
def test_a_tokenizers_object_is_taken_as_it_stands(kind):
    live = backend(kind)
    live.add_tokens(["the tide"])
    live.normalizer = tokenizers.normalizers.Lowercase()
    live.enable_truncation(2)
    tok = huozi.load(live)
    live.no_truncation()
    tiny.assert_ids(tok, lambda text: live.encode(text).ids)
    live.add_tokens(["later"])
    assert tok.token_to_id("later") is None


def test_a_tiktoken_encoding():
    import tiktoken

    table = tiny.ranks()
    options = {"pat_str": tiny.SPLIT, "mergeable_ranks": table, "special_tokens": {"<x>": 900}}
    theirs = tiktoken.Encoding("tiny", **options)
    for live in (theirs, huozi.tiktoken.Encoding("tiny", **options)):
        tok = huozi.load(live)
        tiny.assert_ids(tok, theirs.encode_ordinary)
        assert tok.special_tokens == {"<x>": 900}


def test_a_transformers_tokenizer_keeps_its_state():
    import transformers

    live = transformers.PreTrainedTokenizerFast(tokenizer_object=backend())
    live.add_special_tokens({"pad_token": "<pad>", "eos_token": "<|endoftext|>"})
    live.add_tokens(["the tide"])
    live.padding_side = "left"
    live.model_max_length = 77
    live.chat_template = {"default": "{{ messages[0].content }}{{ eos_token }}", "rag": "x"}
    tok = pickle.loads(pickle.dumps(huozi.load(live)))
    tiny.assert_ids(tok, live.encode)
    assert tok.roles == {"pad": live.pad_token_id, "eos": live.eos_token_id}
    assert tok.model_max_length == 77
    texts = ["the sea, the sea", "sea"]
    assert tok(texts)["input_ids"].tolist() == live(texts, padding=True)["input_ids"]
    assert tok.encode_chat(CHAT) == live.apply_chat_template(CHAT, return_dict=False)
    assert huozi._core.chat_templates(tok) == live.chat_template


def test_a_slow_tokenizer_is_reproduced_or_refused(tmp_path):
    from transformers.models.bert.tokenization_bert_legacy import BertTokenizerLegacy

    class BertTokenizer(BertTokenizerLegacy):
        """Saves its folder under the usual name."""

    vocab = tiny.document("wordpiece")["model"]["vocab"]
    path = tiny.write(tmp_path / "vocab.txt", "\n".join(sorted(vocab, key=vocab.get)))
    live = BertTokenizer(str(path))
    tiny.assert_ids(huozi.load(live), live.encode)
    live._tokenize = lambda text, **_: list(text)
    with pytest.raises(huozi.UnsupportedError, match="BertTokenizer is written in Python"):
        huozi.load(live)


def test_a_step_in_python_is_refused():
    class Shout:
        def normalize(self, text):
            text.uppercase()

    live = backend()
    live.normalizer = tokenizers.normalizers.Normalizer.custom(Shout())
    with pytest.raises(huozi.UnsupportedError, match="cannot describe itself"):
        huozi.load(live)


def test_objects_stand_wherever_a_tokenizer_is_taken():
    live = backend()
    report = huozi.evaluate({"live": live}, {"en": ["the tide"]})
    assert report["live", "en"].tokens == len(live.encode("the tide").ids)
    assert str(huozi.show(live, "the tide")) == str(huozi.show(huozi.load(live), "the tide"))


def test_options_and_other_objects_are_refused():
    with pytest.raises(huozi.InvalidValueError, match="takes no options"):
        huozi.load(backend(), lowercase=True)
    code = """if True:
        import sys, huozi
        try:
            huozi.load(object())
        except huozi.InvalidTypeError:
            print(*{"tokenizers", "transformers", "tiktoken"} & sys.modules.keys(), "refused")
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "refused\n"
