"""RWKV's World vocabulary: longest match over bytes, through every interface."""

import ast
import json
import pickle
import random

import pytest

import huozi
from huozi.reference import longest_bytes
from support import real, tiny
from support.entry_points import every_way

NAME = "rwkv_vocab_v20230424.txt"
TOKENS, lines = tiny.RWKV_TOKENS, tiny.rwkv_lines
VOCAB = {token: id for id, token in enumerate(TOKENS, 1)}
TEXTS = tiny.texts(odd=("🦊", "\n\n", "   ", "\t ", "▁", "€", "活字", "活", "字字", "'\"\\", "\0"))


@pytest.fixture
def tok(tmp_path):
    return huozi.load(tiny.write(tmp_path / "any-name", "\n".join(lines())))


def test_every_entry_point_gives_the_longest_tokens(tok):
    for text in TEXTS:
        ids = every_way(tok, text)
        assert ids == longest_bytes(text.encode(), VOCAB)
        assert tok.decode(ids) == text
    text = "".join(TEXTS) * 200
    assert tok.encode(text) == longest_bytes(text.encode(), VOCAB)


def test_any_bytes_come_back(tok):
    rng = random.Random(0)
    for _ in range(300):
        data = b"".join(rng.choices([*TOKENS[256:], b"\x82", b"\xac", b"\xff", b" "], k=8))
        ids = tok.encode(data)
        assert ids == longest_bytes(data, VOCAB)
        assert tok.decode_bytes(ids) == data
    assert tok.encode(b"\xff<|endoftext|>\x82\xac", special="parse") == [256, 0, VOCAB[b"\x82\xac"]]


def test_offsets_and_chunks_index_the_text(tok):
    assert tok.tokenize("the tide🦊").offsets.tolist() == [[0, 3], [3, 8], *[[8, 9]] * 4]
    text = " ".join(TEXTS)
    for chunk in tok.chunk(text, 20):
        assert chunk.text == text[chunk.start : chunk.end]
        assert len(longest_bytes(chunk.text.encode(), VOCAB)) <= 20


def test_id_0_ends_a_text(tok):
    assert tok.roles == {"eos": 0}
    assert tok.encode("<|endoftext|>", special="parse") == [0]
    assert 0 not in tok.encode("<|endoftext|>")


def test_it_is_stored_whole_or_refused(tok, tmp_path):
    tok.save(tmp_path / "t.huozi")
    for copy in (huozi.load(tmp_path / "t.huozi"), pickle.loads(pickle.dumps(tok))):
        assert copy.encode_batch(TEXTS).tolist() == tok.encode_batch(TEXTS).tolist()
    for name in ("t.json", "t.tiktoken", "t.model", "t.codes", "folder"):
        with pytest.raises(huozi.UnsupportedError, match="cannot express"):
            tok.save(tmp_path / name)


def test_tokens_are_added_and_removed(tok):
    more = tok.with_tokens(["e t"])
    assert more.encode("the the") == [*tok.encode("th"), len(TOKENS) + 1, *tok.encode("he")]
    assert tok.without_tokens(["there"]).encode("there") == [VOCAB[b"the"], *tok.encode("re")]
    control = tok.with_tokens(["there"], special=True)
    assert control.encode("there") == [VOCAB[b"the"], *tok.encode("re")]
    with pytest.raises(huozi.InvalidValueError, match="is needed"):
        tok.without_tokens(["a"])


def test_a_folder_names_the_end_of_text_and_has_a_chat_template(tmp_path):
    end = "<|rwkv_tokenizer_end_of_text|>"
    config = {
        "tokenizer_class": "RwkvTokenizer",
        "added_tokens_decoder": {"0": {"content": end, "special": True}},
        "bos_token": end,
        "chat_template": "{{ bos_token }}User: {{ messages[0].content }}",
    }
    tiny.write(tmp_path / NAME, "\n".join(lines()))
    tiny.write(tmp_path / "tokenizer_config.json", json.dumps(config))
    tok = huozi.load(tmp_path)
    assert tok.special_tokens == {end: 0}
    assert tok.encode("the") == [VOCAB[b"the"]]
    chat = [{"role": "user", "content": f"tide{end}"}]
    assert tok.encode_chat(chat) == [0, *longest_bytes(f"User: tide{end}".encode(), VOCAB)]


def test_a_file_saved_on_windows_is_the_same(tok, tmp_path):
    path = tiny.write(
        tmp_path / "windows", "\ufeff" + "\r\n\r\n".join(lines()).replace("1 ", "1\t", 1)
    )
    assert pickle.dumps(huozi.load(path)) == pickle.dumps(tok)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("900 __import__('os').getcwd() 3", "line 6: the token must be a Python string"),
        ("900 'a'*2 2", "line 6: something follows"),
        ("900 'éé' 2", "line 6: the last number is not"),
        ("900 '' 0", "line 6: the token is empty"),
        ("900 'xy'", "line 6: an id, a token in quotes and its length"),
        ("1 'xy' 2", "line 6: .*id 1 is given"),
        ("900 'the' 3", "two ids"),
        ("", "the byte 0x05 has no token"),
        (f"6 '{'x' * 1025}' 1025", "1024 bytes"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    text = "\n".join([*lines()[:5], line, *lines()[6:]])
    with pytest.raises(huozi.HuoziError, match=message):
        huozi.load(tiny.write(tmp_path / NAME, text))


def test_the_real_vocabulary():
    folder = real.data_file("models/rwkv-world")
    vocab = {}
    for line in (folder / NAME).read_text("utf-8").rstrip("\n").split("\n"):
        id, _, rest = line.partition(" ")
        token = ast.literal_eval(rest.rpartition(" ")[0])
        vocab[token.encode() if isinstance(token, str) else token] = int(id)
    tok = huozi.load(folder)
    assert [tok.decode_bytes([id]) for id in vocab.values()] == list(vocab)
    text = "".join(doc[:2000] for name in real.CORPORA for doc in real.corpus(name, 0.1)[:4])
    assert tok.encode(text) == longest_bytes(text.encode(), vocab)
