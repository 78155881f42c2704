"""Folders without a tokenizer.json, whose pipeline is in the code of their class."""

import pickle

import pytest
import sentencepiece

import huozi
from support import real, tiny
from support.class_folders import (
    ALBERT,
    BERTS,
    DEBERTA,
    ESM,
    FAIRSEQ,
    FAMILY_FILES,
    SPEECH,
    T5,
    WHISPERS,
    byte_level,
    clip,
    listed,
    model,
    numbered,
    of_class,
    pieces,
)
from support.tiny import write

TEXTS = ["the tide", "Boats left the harbour.", "añejo café, 2045", "世界 灯台"]


def load(path, name, files, **config):
    """A folder's tokenizer, after a trip through huozi's own format."""
    tok = huozi.load(of_class(path, name, files, **config))
    copy = pickle.loads(pickle.dumps(tok))
    assert tiny.same(tok, copy)
    return copy


@pytest.mark.parametrize("name", FAMILY_FILES)
def test_a_class_gives_transformers_ids_and_text(tmp_path, name):
    transformers = pytest.importorskip("transformers")
    # Without the list that the class saves, transformers 5 has no tokens for NLLB's languages.
    config = {"additional_special_tokens": ["eng_Latn"]} if name == "Nllb" else {}
    tok = load(tmp_path, name, FAMILY_FILES[name](), **config)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    for text in TEXTS:
        assert tok.encode(text) == theirs.encode(text)
        ids = tok.encode(text, add_special_tokens=False)
        assert tok.decode(ids, skip_special_tokens=True) == theirs.decode(
            ids, skip_special_tokens=True
        )
    assert list(tok([TEXTS[0]], [TEXTS[1]])["input_ids"][0]) == theirs(*TEXTS[:2])["input_ids"]
    for role in ["bos", "eos", "unk", "sep", "pad", "cls", "mask"]:
        assert tok.roles.get(role) == getattr(theirs, f"{role}_token_id"), role


def test_t5_is_known_by_its_option_where_no_class_is_named(tmp_path):
    files = FAMILY_FILES["T5"]()
    named = load(tmp_path / "named", "T5", files, extra_ids=3)
    unnamed = load(tmp_path / "unnamed", "T5", files, extra_ids=3, tokenizer_class=None)
    text = "the <extra_id_0> tide"
    assert unnamed.encode(text, special="parse") == named.encode(text, special="parse")
    assert unnamed.encode(text)[-1] == named.roles["eos"]


def test_a_class_that_has_no_file_is_refused_by_name(tmp_path):
    with pytest.raises(huozi.FormatError, match='"ByT5Tokenizer" is not supported'):
        load(tmp_path, "ByT5", {})


def test_t5s_sentinels_count_down(tmp_path):
    sp = pieces(**T5)
    tok = load(tmp_path, "T5", FAMILY_FILES["T5"](), extra_ids=3)
    assert tok.vocab_size == len(sp) + 3
    ids = tok.encode("the<extra_id_0>sea <extra_id_2>", special="parse")
    assert ids == [*sp.encode("the"), len(sp) + 2, *sp.encode("sea"), len(sp), 1]
    assert tok.decode(ids) == "the<extra_id_0> sea<extra_id_2></s>"


@pytest.mark.parametrize("prefix", [True, False])
def test_t5_without_legacy(tmp_path, prefix):
    tok = load(tmp_path, "T5", FAMILY_FILES["T5"](), legacy=False, add_prefix_space=prefix)
    sp = pieces(**T5)
    ids = tok.encode("  the  sea </s> tide ", special="parse")
    assert ids == [*sp.encode("the sea"), 1, *sp.encode("tide"), 1]
    assert tok.tokenize("the").tokens[0].startswith("▁") == prefix


def test_unknown_text_decodes_to_the_tokens_name(tmp_path):
    tok = load(tmp_path, "XLMRoberta", FAMILY_FILES["XLMRoberta"]())
    ids = tok.encode("sea🦊")
    assert ids == [0, *(id + 1 for id in pieces().encode("sea")), 3, 2]
    assert tok.decode(ids) == "<s> sea<unk></s>"
    assert tok.decode(ids, skip_special_tokens=True) == "sea"


def test_a_normalized_token_is_found_inside_a_word(tmp_path):
    mask = {"content": "<mask>", "normalized": True, "lstrip": True}
    tok = load(tmp_path, "XLMRoberta", FAMILY_FILES["XLMRoberta"](), mask_token=mask)
    sea = tok.encode("sea", add_special_tokens=False)
    assert tok.encode("sea<mask>sea", special="parse") == [0, *sea, len(pieces()) + 1, *sea, 2]


def test_an_uncased_class_finds_added_tokens_in_any_case(tmp_path):
    sp = pieces(**ALBERT)
    files = FAMILY_FILES["Albert"]() | {"added_tokens.json": {"ebb": len(sp)}}
    ids = load(tmp_path, "Albert", files).encode("EBBsea the", add_special_tokens=False)
    assert ids == [len(sp), *sp.encode("sea the")]


def test_llama_adds_the_space_that_its_model_does_not(tmp_path):
    sp = pieces("bpe", add_dummy_prefix=False, remove_extra_whitespaces=False)
    files = {"tokenizer.model": sp.serialized_model_proto()}
    assert load(tmp_path, "Llama", files, legacy=False).encode("sea") == [1, *sp.encode(" sea")]
    assert load(tmp_path, "Llama", files, legacy=True).encode("sea") == [1, *sp.encode("sea")]


@pytest.mark.parametrize(
    ("name", "config", "frame"),
    [
        ("MBart", {}, "$ </s> en_XX"),
        ("MBart", {"src_lang": "ro_RO"}, "$ </s> ro_RO"),
        ("MBart50", {"src_lang": "sl_SI"}, "sl_SI $ </s>"),
        ("Nllb", {"src_lang": "fra_Latn"}, "fra_Latn $ </s>"),
        ("Nllb", {"legacy_behaviour": True}, "$ </s> eng_Latn"),
        ("M2M100", {"src_lang": "zu"}, "__zu__ $ </s>"),
        ("GPT2", {"add_bos_token": True}, "<|endoftext|> $"),
    ],
)
def test_options_choose_the_template(tmp_path, name, config, frame):
    tok = load(tmp_path, name, FAMILY_FILES[name](), **config)
    bare = " ".join(tok.tokenize("sea", add_special_tokens=False).tokens)
    assert " ".join(tok.tokenize("sea").tokens) == frame.replace("$", bare)


@pytest.mark.parametrize(
    ("config", "start"),
    [
        ({}, [1, 6]),
        ({"language": "Mandarin", "task": "translate"}, [1, 3, 4, 6]),
        ({"language": "en", "predict_timestamps": True}, [1, 2]),
    ],
)
def test_whispers_start(tmp_path, config, start):
    files = byte_level(*WHISPERS)
    tok = load(tmp_path, "Whisper", files, additional_special_tokens=WHISPERS, **config)
    assert tok.encode("") == [*start, 0]


@pytest.mark.parametrize(
    ("name", "config", "text", "same_as"),
    [
        ("Albert", {}, "Añejo ``SEA''", 'anejo "sea"'),
        ("Albert", {"keep_accents": True}, "Añejo", "añejo"),
        ("Albert", {"do_lower_case": False}, "Boats café", "Boats cafe"),
        ("DebertaV2", {"do_lower_case": True}, "Boats", "boats"),
        ("DebertaV2", {"split_by_punct": True}, "sea,sea.", "sea , sea ."),
        ("Siglip", {}, "The sea's (tide)", "the seas tide"),
    ],
)
def test_steps_before_sentencepiece(tmp_path, name, config, text, same_as):
    files = FAMILY_FILES[name]()
    sp = sentencepiece.SentencePieceProcessor(model_proto=next(iter(files.values())))
    tok = load(tmp_path, name, files, **config)
    assert tok.encode(text, add_special_tokens=False) == sp.encode(same_as)


@pytest.mark.parametrize(
    ("name", "kind", "file"), [("Marian", "unigram", "source.spm"), ("M2M100", "bpe", FAIRSEQ)]
)
def test_pieces_are_looked_up_in_the_list_of_ids(tmp_path, name, kind, file):
    sp = pieces(kind)
    # The list lacks some pieces, and has tokens that the model does not know.
    tokens = [token for i, token in enumerate(listed(sp)) if i % 4]
    vocab = numbered(["<s>", "<pad>", "</s>", "<unk>", "🦊", "Ωſ", "seasea", "e▁", *tokens])
    tok = load(tmp_path, name, {file: model(kind), "vocab.json": vocab})
    for text in [*tiny.texts(300), "the seasea Ωſ"]:
        expected = [vocab.get(piece, 3) for piece in sp.encode(text, out_type=str)]
        assert tok.encode(text, add_special_tokens=False) == expected, text
        assert list(tok.tokenize(text, add_special_tokens=False).ids) == expected, text
    assert tok.decode([vocab["seasea"]]) == "seasea"
    with pytest.raises(huozi.UnsupportedError, match="separate list of ids"):
        tok.save(tmp_path / "out.json")


def test_sentencepieces_normalizer_is_not_written_to_a_tokenizer_json(tmp_path):
    files = {"spm.model": model("bpe", **DEBERTA)}
    with pytest.raises(huozi.UnsupportedError, match="SentencePiece"):
        load(tmp_path, "DebertaV2", files, do_lower_case=True).save(tmp_path / "out.json")


@pytest.mark.parametrize("name", ["T5", "XLMRoberta", "DebertaV2", "Marian"])
def test_a_folder_that_no_tokenizer_json_expresses_is_saved_with_its_own_files(tmp_path, name):
    transformers = pytest.importorskip("transformers")
    files, out = FAMILY_FILES[name](), tmp_path / "out"
    tok = load(tmp_path, name, files, model_max_length=77).with_tokens(["<new>"])
    tok.save(out)
    assert {path.name for path in out.iterdir()} == {*files, "tokenizer_config.json"}
    ours, theirs = huozi.load(out), transformers.AutoTokenizer.from_pretrained(out)
    assert ours.model_max_length == theirs.model_max_length == 77
    for text in [*TEXTS, "the <new> tide", "the<new>tide"]:
        assert tok.encode(text) == ours.encode(text) == theirs.encode(text)


def test_a_folders_own_files_are_not_saved_for_another_tokenizer(tmp_path):
    tok, out = load(tmp_path, "T5", FAMILY_FILES["T5"]()), tmp_path / "out"
    longest = max(tok.vocab.keys() - tok.special_tokens.keys(), key=len)
    with pytest.raises(huozi.UnsupportedError):
        tok.without_tokens([longest]).save(out)
    assert not out.exists()
    out.mkdir()
    write(out / "tokenizer.json", "{}")
    with pytest.raises(huozi.InvalidValueError, match="would hide"):
        tok.save(out)


def test_marians_language_token(tmp_path):
    vocab = listed(pieces(), "</s>", "<unk>", "<pad>", ">>fra<<")
    tok = load(tmp_path, "Marian", {"source.spm": model(), "vocab.json": vocab})
    assert tok.encode(">>fra<< the sea") == [3, *tok.encode("the sea")]
    assert tok.decode([2, *tok.encode("the sea")]) == "<pad> the sea</s>"


def test_clip(tmp_path):
    tok = load(tmp_path, "CLIP", clip())
    encoding = tok.tokenize(" SEA,\n seas ")
    assert encoding.tokens[1:-1] == ["sea</w>", ",</w>", "se", "a", "s</w>"]
    assert [tuple(span) for span in encoding.offsets[1:3]] == [(1, 4), (4, 5)]
    assert tok.decode(tok.encode("Sea café"), skip_special_tokens=True) == "sea café"
    tok.save(tmp_path / "saved")
    assert tiny.same(huozi.load(tmp_path / "saved"), tok)


def test_esm(tmp_path):
    tok = load(tmp_path, "Esm", ESM)
    assert tok.encode("CACG xy z A<null_1>") == [0, 5, 7, 3, 3, 4, 8, 2]
    assert load(tmp_path, "Esm", ESM, eos_token=None).encode("A") == [0, 4]


def test_wav2vec2(tmp_path):
    tok = load(tmp_path, "Wav2Vec2CTC", {"vocab.json": SPEECH})
    assert tok.encode("SEA xy") == [7, 6, 5, 4, 3, 3]
    assert tok.decode([4, 7, 7, 6, 8, 0, 8, 8, 4, 4, 5, 4]) == "SELL A"
    tok = load(tmp_path, "Wav2Vec2CTC", {"vocab.json": SPEECH}, do_lower_case=True)
    assert tok.encode("Sea") == [7, 6, 5] and tok.decode([7, 6, 5]) == "sea"
    nested = {"vocab.json": {"abc": numbered(["<unk>"]), "eng": SPEECH}}
    assert load(tmp_path, "Wav2Vec2CTC", nested, target_lang="eng").encode("SEA") == [7, 6, 5]


@pytest.mark.parametrize(
    ("config", "text", "tokens"),
    [
        ({}, "Sé 海灯", "se 海 灯"),
        ({"do_lower_case": False}, "Sé", "Sé"),
        ({"strip_accents": False}, "Sé", "sé"),
        ({"do_lower_case": False, "strip_accents": True}, "Sé", "Se"),
        ({"tokenize_chinese_chars": False}, "海灯", "海 ##灯"),
        ({"do_basic_tokenize": False}, "Sé-se", "Sé ##- ##se"),
        ({"never_split": ["[a]"]}, "se [a]", "se [a]"),
        ({"unk_token": "<?>"}, "x", "<?>"),
    ],
)
def test_berts_options(tmp_path, config, text, tokens):
    lines = [*BERTS, "Sé", "sé", "Se", "se", "海", "灯", "##灯", "##-", "##se", "[a]", "<?>"]
    tok = load(tmp_path, "Bert", {"vocab.txt": "\n".join(lines)}, **config)
    assert tok.tokenize(text, add_special_tokens=False).tokens == tokens.split()


@pytest.mark.parametrize(
    ("lines", "text", "ids"),
    [
        (["sea", "", "", "boat", "", ""], "Sea boat", [5, 8]),
        (["\u2028", "##\u2028", "sea"], "sea", [7]),
        (["Море", "море"], "Море море", [5, 6]),
        (["ℝ", "sea"], "Sea", [6]),
        (["किनारे", "sea"], "किनारे Sea", [5, 6]),
    ],
)
def test_a_vocab_txt_alone(tmp_path, lines, text, ids):
    tok = huozi.load(write(tmp_path / "vocab.txt", "\r\n".join([*BERTS, *lines])))
    assert tok.encode(text) == [2, *ids, 3]


def test_japanese_bert(tmp_path):
    files = {"vocab.txt": "\n".join([*BERTS, "海", "##灯", "灯", "A", "."])}
    assert load(tmp_path, "BertJapanese", files).encode("海灯 A") == [2, 5, 6, 8, 3]
    letters = load(tmp_path, "BertJapanese", files, subword_tokenizer_type="character")
    assert letters.encode("海灯Ａx") == [2, 5, 7, 8, 1, 3]
    assert letters.decode([5, 9]) == "海 ."
    for more in [{}, {"tokenizer.json": tiny.document("wordpiece")}]:
        with pytest.raises(huozi.UnsupportedError, match="mecab"):
            load(tmp_path, "BertJapanese", files | more, word_tokenizer_type="mecab")


def test_xglm(tmp_path):
    tok = load(tmp_path, "XGLM", {FAIRSEQ: model()})
    ids = tok.encode("sea<madeupword6>", special="parse")
    assert ids == [2, *(id + 1 for id in pieces().encode("sea")), len(pieces()) + 7]


def test_m2m_cleans_up_spaces_though_it_is_bpe(tmp_path):
    tok = load(tmp_path, "M2M100", FAMILY_FILES["M2M100"](), clean_up_tokenization_spaces=True)
    assert tok.decode(tok.encode("sea , tide", add_special_tokens=False)) == "sea, tide"


def test_a_chinese_albert_has_berts_vocabulary(tmp_path):
    write(tmp_path / "vocab.txt", "\n".join([*BERTS, "海"]))
    write(tmp_path / "config.json", {"model_type": "albert"})
    tok = huozi.load(tmp_path)
    assert tok.encode("海海") == [2, 5, 5, 3] and tok.vocab_size == 6


@pytest.mark.parametrize("name", ["Qwen2", "GPT2", None])
def test_no_family_gets_robertas_tokens(tmp_path, name):
    files = byte_level()
    files["vocab.json"] = numbered([*files["vocab.json"], "<s>", "</s>", "<|endoftext|>"])
    of_class(tmp_path, name, files)
    if name is None:
        (tmp_path / "tokenizer_config.json").unlink()
    assert list(huozi.load(tmp_path).special_tokens) == ["<|endoftext|>"]


@pytest.mark.parametrize(
    ("name", "like", "config", "message"),
    [
        ("Odd", "T5", {"add_bos_token": False}, "OddTokenizer"),
        ("Odd", "GPT2", {}, "OddTokenizer"),
        ("T5", "Bert", {}, "spiece.model"),
        ("T5", "T5", {"sp_model_kwargs": {"enable_sampling": True}}, "sp_model_kwargs"),
        ("T5", "T5", {"extra_ids": 10**9}, "extra_ids"),
        ("Marian", "Marian", {"separate_vocabs": True}, "separate_vocabs"),
        ("MBart", "MBart", {"src_lang": "xx"}, "src_lang"),
        ("Whisper", "GPT2", {"language": "Klingon"}, "Klingon"),
        ("Bert", "Bert", {"never_split": ["[x]"]}, "never_split"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, name, like, config, message):
    with pytest.raises(huozi.HuoziError, match=message):
        huozi.load(of_class(tmp_path, name, FAMILY_FILES[like](), **config))


@pytest.mark.parametrize(
    "name", ["clip-sd15", "deberta-v3", "marian", "qwen2.5", "t5-cogvideo", "vila-llama"]
)
def test_real_folders(name):
    path = real.data_file(f"models/{name}")
    theirs = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(path)
    tok = huozi.load(path)
    for text in ["A boat — at low tide, x = 12.", "Héllo wörld: it's naïve", "你好 world"]:
        assert tok.encode(text) == theirs.encode(text)
