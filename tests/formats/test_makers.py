"""Folders whose tokenizer class is their maker's own code.

Each oracle restates that code with tiktoken or sentencepiece.
"""

import base64
import functools
import json
import pickle
import unicodedata

import pytest
import sentencepiece
from sentencepiece import sentencepiece_model_pb2

import huozi
from support import real, tiny

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
DIGITS = r"\p{N}{1,3}"
LLAMA3 = "|".join([CONTRACTION, LEAD + r"\p{L}+", DIGITS, SPACES])
QWEN = LLAMA3.replace("{1,3}", "")
WORDS = [f"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}?", f"{LEAD}{UPPER}+{LOWER}*{CONTRACTION}?"]
KIMI = "|".join([r"[\p{Han}]+", *WORDS, DIGITS, SPACES])

ODD = (
    "🦊",
    "\r\n",
    "   ",
    "\t",
    "e\u0301",
    "12345",
    "IT'S",
    "McDonald",
    "〇々の",
    "\0",
    "philosophy",
)
TEXTS = tiny.texts(odd=ODD)
CHAT = [{"role": "user", "content": "Is the tide low? 世界"}]


def by_ranks(path, regex, form=None):
    words = path.read_bytes().split()
    ranks = dict(zip(map(base64.b64decode, words[::2]), map(int, words[1::2]), strict=True))
    encode = tiny.encoding(ranks, regex).encode_ordinary
    return lambda text: encode(unicodedata.normalize(form, text) if form else text)


def by_pieces(path):
    return sentencepiece.SentencePieceProcessor(str(path)).encode


# The file of each family, its oracle, and the tokens that go before a text.
FAMILIES = {
    "TikTokenTokenizer": ("tiktoken.model", functools.partial(by_ranks, regex=KIMI), []),
    "QWenTokenizer": ("qwen.tiktoken", functools.partial(by_ranks, regex=QWEN, form="NFC"), []),
    "ChatGLM4Tokenizer": (
        "tokenizer.model",
        functools.partial(by_ranks, regex=LLAMA3),
        ["[gMASK]", "<sop>"],
    ),
    "ChatGLMTokenizer": ("tokenizer.model", by_pieces, ["[gMASK]", "sop"]),
    "InternLM2Tokenizer": ("tokenizer.model", by_pieces, ["<s>"]),
    "InternLMTokenizer": ("tokenizer.model", by_pieces, ["<s>"]),
    "BaichuanTokenizer": ("tokenizer.model", by_pieces, ["<s>"]),
}
PIECES = {"byte_fallback": True, "remove_extra_whitespaces": False}
RANKS = len(tiny.ranks())


def make(folder, family, content=None, **config):
    name, oracle, _ = FAMILIES[family]
    if content is None and oracle is by_pieces:
        content = tiny.sentencepiece_model(**PIECES)
    tiny.write(folder / name, content or tiny.rank_file(tiny.ranks()))
    tiny.write(folder / "tokenizer_config.json", {"tokenizer_class": family, **config})
    return huozi.load(folder), oracle(folder / name)


def table(tokens, special=True):
    return {id: {"content": token, "special": special} for id, token in tokens.items()}


@pytest.mark.parametrize("family", FAMILIES)
def test_ids_are_those_of_the_makers_code(tmp_path, family):
    tok, encode = make(tmp_path, family)
    prefix = [tok.special_tokens[token] for token in FAMILIES[family][2]]
    for copy in (tok, pickle.loads(pickle.dumps(tok))):
        tiny.assert_ids(copy, lambda text: prefix + encode(text), TEXTS)
    assert tok.decode(tok.encode(" low tide"), skip_special_tokens=True) == " low tide"


def test_qwens_tokens_follow_the_ranks(tmp_path):
    tok, _ = make(tmp_path, "QWenTokenizer")
    text = "<|endoftext|><|im_start|><|im_end|><|extra_0|><|extra_204|>"
    assert tok.encode(text, special="parse") == [RANKS + n for n in (0, 1, 2, 3, 207)]
    assert tok.roles == {"eos": RANKS}
    with pytest.raises(huozi.UnsupportedError, match="extra_vocab_file"):
        make(tmp_path, "QWenTokenizer", extra_vocab_file="more.tiktoken")


def test_kimis_folder_names_some_reserved_tokens(tmp_path):
    listed = table({RANKS: "[BOS]", RANKS + 1: "[EOS]"}) | table({RANKS + 3: "<|call|>"}, False)
    tok, _ = make(tmp_path, "TikTokenTokenizer", added_tokens_decoder=listed)
    text = f"[EOS]<|reserved_token_{RANKS + 2}|><|call|>"
    assert tok.encode(text, special="parse") == [RANKS + 1, RANKS + 2, RANKS + 3]
    assert tok.roles == {"bos": RANKS, "eos": RANKS + 1}
    assert "<|call|>" not in tok.special_tokens


def test_kimi_is_saved_for_tokenizers(tmp_path):
    tok, _ = make(tmp_path, "TikTokenTokenizer")
    tok.save(tmp_path / "saved.json")
    tiny.assert_ids_of_json(tok, tmp_path / "saved.json", TEXTS)


@pytest.mark.parametrize("is_listed", [False, True])
def test_chatglm_starts_a_text_anew_after_each_token(tmp_path, is_listed):
    size = len(sentencepiece.SentencePieceProcessor(model_proto=tiny.sentencepiece_model(**PIECES)))
    config = {"chat_template": "[gMASK]sop<|user|>\n {{ messages[0].content }}<|assistant|>"}
    if is_listed:
        config["added_tokens_decoder"] = table({size + 3: "sop", size + 6: "<|user|>"}, False)
    tok, encode = make(tmp_path, "ChatGLMTokenizer", **config)
    prefix = [size + 1, size + 3]
    chat = [{"role": "user", "content": "philosophy <|user|>"}]
    assert tok.encode_chat(chat) == [*prefix, size + 6, *encode("\n philosophy <|user|>"), size + 7]
    assert tok.encode("philosophy") == prefix + encode("philosophy")


def test_glm_4_has_the_chats_of_its_code_unless_its_folder_has_a_template(tmp_path):
    tok, encode = make(tmp_path, "ChatGLM4Tokenizer")
    chat = [
        {"role": "system", "content": ""},
        {"role": "user", "content": "the <|user|>"},
        {"role": "assistant", "metadata": "tide", "content": "sea"},
    ]
    user = [RANKS + 7, *encode("\n"), *encode("the <|user|>")]
    assistant = [RANKS + 8, *encode("tide\n"), *encode("sea")]
    assert tok.encode_chat(chat, add_generation_prompt=False) == [
        RANKS + 2,
        RANKS + 4,
        *user,
        *assistant,
    ]
    with pytest.raises(huozi.HuoziError, match="tools need"):
        tok.encode_chat([{"role": "system", "content": "", "tools": [{"type": "python"}]}, *CHAT])
    assert make(tmp_path, "ChatGLM4Tokenizer", chat_template="own")[0].encode_chat(CHAT) == encode(
        "own"
    )


def test_chatglm_2_has_no_tokens_for_roles(tmp_path):
    tok, _ = make(tmp_path, "ChatGLMTokenizer", name_or_path="THUDM/chatglm2-6b")
    assert "eop" in tok.special_tokens and "<|user|>" not in tok.special_tokens


def test_internlm_gives_a_spare_piece_a_second_name(tmp_path):
    model = tiny.sentencepiece_model(
        user_defined_symbols="[SPARE]", add_dummy_prefix=False, **PIECES
    )
    tok, encode = make(
        tmp_path, "InternLM2Tokenizer", model, added_tokens_decoder=table({3: "<end>"})
    )
    assert encode("[SPARE]") == [3]
    assert tok.encode("<end>[SPARE]", special="parse") == [1, 3, 3]
    assert 3 not in tok.encode("<end>[SPARE]")
    assert pickle.loads(pickle.dumps(tok)).decode([1, 3, 2]) == "<s><end></s>"


def test_the_folder_may_turn_bos_off(tmp_path):
    tok, encode = make(tmp_path, "BaichuanTokenizer", add_bos_token=False)
    assert tok.encode("low tide") == encode("low tide")


@pytest.mark.parametrize("model_type", ["bpe", "unigram"])
def test_a_piece_for_nul_gives_way_to_its_byte(tmp_path, model_type):
    model = sentencepiece_model_pb2.ModelProto.FromString(
        tiny.sentencepiece_model(model_type, **PIECES)
    )
    model.pieces.add(piece="\0", score=-1.0)
    tok = huozi.load(tiny.write(tmp_path / "a.model", model.SerializeToString()))
    nul = len(model.pieces) - 1
    assert tok.tokenize("\0tide\0\0").tokens.count("<0x00>") == 3
    assert tok.decode([nul]) == "\0"
    tok.save(tmp_path / "b.model")
    tiny.assert_ids(tok, by_pieces(tmp_path / "b.model"), TEXTS)


def real_folder(name):
    folder = real.data_file(f"models/{name}")
    family = json.loads((folder / "tokenizer_config.json").read_bytes())["tokenizer_class"]
    llama3 = ("tiktoken.model", functools.partial(by_ranks, regex=LLAMA3))
    file, oracle, *_ = FAMILIES.get(family, llama3)
    return huozi.load(folder), oracle(folder / file)


# For each real folder, the ids before a text, and a chat as ids and the texts between them.
REAL = {
    "kimi-k2": (
        [],
        [163594, "system", 163601, "You are a helpful assistant", 163586]
        + [163587, "user", 163601, "{}", 163586, 163588, "assistant", 163601],
    ),
    "qwen1": ([], None),
    "glm4": ([151331, 151333], [151331, 151333, 151336, "\n", "{}", 151337]),
    "chatglm3": ([64790, 64792], [64790, 64792, 64795, " \n {}", 64796]),
    "internlm2": ([1], [1, 92543, "user\n{}", 92542, "\n", 92543, "assistant\n"]),
    "llama3-folder": (
        [],
        [128000, 128006, "user", 128007, "\n\n{}", 128009, 128006, "assistant", 128007, "\n\n"],
    ),
}


@pytest.mark.parametrize("name", REAL)
def test_real_folders(name):
    tok, encode = real_folder(name)
    prefix, chat = REAL[name]
    docs = [doc for corpus in real.CORPORA for doc in real.corpus(corpus, 3 if real.FULL else 0.1)]
    for text in TEXTS + docs:
        ids = encode(text)
        assert tok.encode(text) == prefix + ids, text[:100]
        plain = unicodedata.normalize("NFC", text) if name == "qwen1" else text
        if "▁" not in text:
            assert tok.decode(ids) == plain
    if chat:
        content = CHAT[0]["content"]
        parts = [[part] if isinstance(part, int) else encode(part.format(content)) for part in chat]
        assert tok.encode_chat(CHAT, add_generation_prompt=True) == sum(parts, [])


def test_metas_own_layout(tmp_path):
    ranks = real.data_file("models/llama3-folder/tiktoken.model")
    tiny.write(tmp_path / "tokenizer.model", ranks.read_bytes())
    tiny.write(tmp_path / "params.json", {"dim": 4096, "vocab_size": 128256})
    tok = huozi.load(tmp_path)
    tiny.assert_ids(tok, by_ranks(ranks, LLAMA3), TEXTS)
    assert tok.roles == {"bos": 128000, "eos": 128001}
    assert tok.vocab_size == 128256
