"""Reading each format: sound files, files as people save them, and damaged ones."""

import json
import random
import subprocess
import sys

import pytest
import sentencepiece
import tokenizers
from sentencepiece import sentencepiece_model_pb2

import huozi
from support import real, tiny
from support.cases import ALL_CASES
from support.tiny import write

KINDS = ["bytes", "wordpiece", "unigram", "wordlevel"]


def edited(kind, path, value):
    """A `tokenizer.json` with the field at a dotted path replaced."""
    place = document = tiny.document(kind)
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in parents:
        place = place[key]
    place[last] = value
    return document


def bert_words():
    vocab = tiny.document("wordpiece")["model"]["vocab"]
    return sorted(vocab, key=vocab.get)


def gpt2_files(folder):
    model = tiny.document("bytes")["model"]
    lines = ["#version: 0.2", *map(" ".join, model["merges"])]
    write(folder / "merges.txt", "\n".join(lines) + "\n")
    return write(folder / "vocab.json", model["vocab"])


@pytest.mark.parametrize("kind", KINDS)
def test_tokenizer_json_with_and_without_types(tmp_path, kind):
    document = tiny.document(kind)
    tok = huozi.load(write(tmp_path / "any.name", document))
    tiny.assert_ids_of_json(tok, tmp_path / "any.name")
    for part in ("model", "normalizer", "post_processor"):
        (document[part] or {}).pop("type", None)
    if kind == "bytes":
        document["model"]["merges"] = list(map(" ".join, document["model"]["merges"]))
    assert tiny.same(huozi.load(write(tmp_path / "old", json.dumps(document, sort_keys=True))), tok)


@pytest.mark.parametrize(
    "case", [c for c in ALL_CASES if c["op"] == "load"], ids=lambda c: c["vocab"]
)
def test_cases(tmp_path, case):
    path, params = real.path(case["vocab"]), case["params"]
    if path.suffix == ".json":
        document = json.loads(path.read_bytes()) | params.get("set", {})
        if "append_merge" in params:
            document["model"]["merges"].append(params["append_merge"])
        path = write(tmp_path / "edited.json", document)
    if isinstance(case["expected"], list):
        assert huozi.load(path).encode(case["text"]) == case["expected"]
    else:
        with pytest.raises(huozi.FormatError, match="zzqq|normalizer.precompiled_charsmap"):
            huozi.load(path)


def test_added_tokens_get_the_ids_of_the_reference_whatever_they_claim(tmp_path):
    flags = dict.fromkeys(["special", "normalized", "lstrip", "rstrip", "single_word"], False)
    claims = [("<a>", 900), ("the", 7), ("", 5), ("<b>", 1), ("<a>", 901)]
    tokens = [{"content": content, "id": id, **flags} for content, id in claims]
    path = write(tmp_path / "t.json", edited("bytes", "added_tokens", tokens))
    tiny.assert_ids_of_json(huozi.load(path), path, ["<b>the<a> other"])


def split_by(pattern, **more):
    return {"type": "Split", "pattern": pattern, **more}


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        (
            "bytes",
            {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True, "use_regex": False}},
            {"piece_normalizer": {"type": "PrefixSpace"}, "pre_tokenizer": None},
        ),
        (
            "unigram",
            {},
            {
                "piece_normalizer": {
                    "type": "Metaspace",
                    "replacement": "▁",
                    "prepend": "always",
                    "whitespace_match": "only_space",
                },
                "pre_tokenizer": split_by({"String": "▁"}, behavior="MergedWithNext"),
            },
        ),
        (
            "wordpiece",
            {},
            {
                "post_processor": {
                    "type": "TemplateProcessing",
                    "single": [{"ids": [1]}, {"seq": "A"}, {"ids": [2]}],
                    "pair": [
                        *[{"ids": [1]}, {"seq": "A"}, {"ids": [2]}],
                        *[{"seq": "B", "type_id": 1}, {"ids": [2], "type_id": 1}],
                    ],
                }
            },
        ),
    ],
)
def test_version_2_reads_as_version_1(tmp_path, kind, old, new):
    document = tiny.document(kind) | new | {"version": "2.0"}
    document["model"]["byte_level"] = kind == "bytes"
    expected = huozi.load(write(tmp_path / "1", tiny.document(kind) | old))
    assert tiny.same(huozi.load(write(tmp_path / "2", document)), expected)


def test_version_2_may_leave_words_unlimited(tmp_path):
    document = edited("wordpiece", "model.max_input_chars_per_word", None) | {"version": "2.0"}
    tok = huozi.load(write(tmp_path / "2", document))
    assert tok.decode(tok.encode("a" * 101, add_special_tokens=False)) == "a" * 101


def test_version_2_regexes_and_roles(tmp_path):
    regex = {"Regex": {"pattern": tiny.SPLIT, "syntax": "fancy_regex"}}
    document = edited("bytes", "model.byte_level", True) | {
        "version": "2.0",
        "pre_tokenizer": split_by(regex),
        "role_to_token": {"eos_token": "<|endoftext|>"},
    }
    document["added_tokens"][0]["id"] = 999
    tok = huozi.load(write(tmp_path / "2", document))
    assert tok.roles == {"eos": 340}
    reference = tokenizers.Tokenizer.from_str(tiny.tokenizer_json("bytes"))
    reference.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(
        [
            tokenizers.pre_tokenizers.Split(tokenizers.Regex(tiny.SPLIT), "isolated"),
            tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tiny.assert_ids(tok, lambda text: reference.encode(text).ids)


@pytest.mark.parametrize(
    ("kind", "field", "value", "error", "message"),
    [
        ("bytes", "version", "3.0", huozi.UnsupportedError, "version"),
        ("bytes", "normalizer", {"type": "Rot13"}, huozi.UnsupportedError, "Rot13"),
        ("bytes", "pre_tokenizer.type", "Jieba", huozi.UnsupportedError, "Jieba"),
        ("bytes", "decoder.type", "Odd", huozi.UnsupportedError, "Odd"),
        ("bytes", "post_processor", {"type": "Odd"}, huozi.UnsupportedError, "Odd"),
        ("bytes", "model.type", "Odd", huozi.UnsupportedError, "Odd"),
        ("bytes", "model.type", "Unigram", huozi.FormatError, "model.vocab"),
        ("bytes", "model.dropout", 2, huozi.FormatError, "model.dropout"),
        ("bytes", "model.fuse_unk", "yes", huozi.FormatError, "model.fuse_unk"),
        ("bytes", "model.merges.3", "a b c", huozi.FormatError, "a b c"),
        ("bytes", "model.merges.3", ["q", "z"], huozi.FormatError, r'merges\[3\].*"qz"'),
        ("bytes", "model.vocab.twin", 5, huozi.FormatError, "id 5"),
        ("bytes", "model.vocab.far", 2**31, huozi.LimitError, "2147483648"),
        ("bytes", "model.vocab.gap", 341, huozi.FormatError, 'id 341, which "gap" has'),
        ("bytes", "added_tokens.0.content", 3, huozi.FormatError, r"added_tokens\[0\].content"),
        ("bytes", "truncation", 5, huozi.FormatError, "truncation"),
        ("unigram", "model.unk_id", 999, huozi.FormatError, "model.unk_id"),
        ("wordpiece", "post_processor.cls.1", 999, huozi.FormatError, "post_processor"),
        ("wordpiece", "normalizer.lowercase", None, huozi.FormatError, "normalizer.lowercase"),
    ],
)
def test_a_bad_field_is_named(tmp_path, kind, field, value, error, message):
    with pytest.raises(error, match=f"bad.json: .*{message}"):
        huozi.load(write(tmp_path / "bad.json", edited(kind, field, value)))


def test_limits(tmp_path):
    nested = '{"type": "Sequence", "normalizers": [' * 10_000 + "]}" * 10_000
    with pytest.raises(huozi.FormatError, match="recursion limit"):
        huozi.load(write(tmp_path / "deep", f'{{"normalizer": {nested}}}'))
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate((512 << 20) + 1)
    with pytest.raises(huozi.LimitError, match="512 MiB"):
        huozi.load(tmp_path / "huge")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("#version: 0.2\na b\n", "vocab.json"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("{}".encode("utf-16"), "UTF-8"),
        ('{"tokenizer_class": "Bert"}', "model"),
        ('// note\n{"model": {"vocab": {"[UNK]": 0}}}', "JSON.*line 1"),
        ("[UNK]\ra\r", "CR"),
        ("token rank\nYQ== 0\n", "line 1"),
        ("YQ== 0\n\nYg== x\n", "line 3"),
        ("YQ== 0\nYg== 0\n", "line 2.*id 0"),
        ("YQ== 0\nYQ== 1\n", "two ids"),
        (b"[UNK]\n\xff\n", "line 2"),
    ],
)
def test_what_is_no_tokenizer_says_why(tmp_path, content, message):
    with pytest.raises(huozi.FormatError, match=message):
        huozi.load(write(tmp_path / "file", content))


def test_rank_file(tmp_path):
    table = tiny.ranks()
    path = write(tmp_path / "ranks", tiny.rank_file(table))
    tok = huozi.load(path, split=tiny.SPLIT, special_tokens={"<|endoftext|>": 900})
    tiny.assert_ids(tok, tiny.encoding(table).encode)
    assert tok.encode("<|endoftext|>", special="parse") == [900] == [tok.roles["eos"]]
    for options, message in [
        ({}, "split must be given"),
        ({"split": "cl100"}, "cl100k"),
        ({"split": "gpt2", "special_tokens": {"<a>": 3}}, "<a>"),
        ({"split": "gpt2", "special_tokens": {"<a>": -1}}, "range"),
        ({"split": "gpt2", "lowercase": True}, "vocab.txt"),
    ]:
        with pytest.raises(huozi.InvalidValueError, match=message):
            huozi.load(path, **options)
    with pytest.raises(huozi.InvalidTypeError):
        huozi.load(path, split="gpt2", special_tokens=["<a>"])
    del table[b"\x07"]
    with pytest.raises(huozi.FormatError, match="0x07"):
        huozi.load(write(path, tiny.rank_file(table)), split="gpt2")


def test_known_ranks_are_known_after_an_editor_saves_them(tmp_path):
    data = real.path("p50k").read_bytes().replace(b" ", b"\t").replace(b"\n", b" \r\n\r\n")
    tok = huozi.load(write(tmp_path / "ranks", b"\xef\xbb\xbf\n" + data))
    assert tiny.same(tok, real.tokenizer("p50k"))


def test_llama3_special_tokens():
    tokens = real.tokenizer("llama3").special_tokens
    assert sorted(tokens.values()) == list(range(128_000, 128_256))
    assert tokens["<|eot_id|>"] == 128_009


def test_tekken(tmp_path):
    table = tiny.ranks()
    tok = huozi.load(write(tmp_path / "tekken.json", tiny.tekken(table)))
    reference = tiny.encoding({token: id + 30 for token, id in table.items() if id < 300})
    tiny.assert_ids(tok, reference.encode)
    assert tok.encode("<s>[INST]<SPECIAL_29>", special="parse") == [1, 3, 29]
    listed = tiny.tekken(table, special_tokens=[{"rank": 0, "token_str": "</s>"}])
    assert huozi.load(write(tmp_path / "tekken.json", listed)).roles == {"eos": 0}
    listed["vocab"][7]["rank"] = 8
    with pytest.raises(huozi.FormatError, match=r"vocab\[7\]"):
        huozi.load(write(tmp_path / "tekken.json", listed))


@pytest.mark.parametrize("model_type", ["bpe", "unigram", "char"])
@pytest.mark.parametrize(
    "options",
    [
        {"byte_fallback": True, "remove_extra_whitespaces": False},
        {"user_defined_symbols": "ea,\t", "add_dummy_prefix": False, "pad_id": 3},
        {"treat_whitespace_as_suffix": True, "normalization_rule_name": "nmt_nfkc_cf"},
    ],
)
def test_sentencepiece(tmp_path, model_type, options):
    data = tiny.sentencepiece_model(model_type, **options)
    tok = huozi.load(write(tmp_path / "m", data))
    reference = sentencepiece.SentencePieceProcessor(model_proto=data)
    tiny.assert_ids(tok, reference.encode)
    roles = {role: getattr(reference, f"{role}_id")() for role in ("unk", "bos", "eos", "pad")}
    assert tok.roles == {role: id for role, id in roles.items() if id >= 0}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model: setattr(model.pieces[9], "piece", model.pieces[8].piece), "two ids"),
        (lambda model: setattr(model.pieces[9], "type", 2), "unknown piece"),
        (lambda model: setattr(model.pieces[9], "score", float("nan")), r"pieces\[9\]"),
        (lambda model: setattr(model.trainer_spec, "byte_fallback", True), "byte_fallback"),
        (lambda model: setattr(model.trainer_spec, "model_type", 3), "WORD"),
    ],
)
def test_contradictory_sentencepiece(tmp_path, edit, message):
    model = sentencepiece_model_pb2.ModelProto.FromString(tiny.sentencepiece_model())
    edit(model)
    with pytest.raises(huozi.HuoziError, match=message):
        huozi.load(write(tmp_path / "m", model.SerializeToString()))


@pytest.mark.parametrize(("extra", "lowercase"), [("boats", True), ("Boats", False)])
def test_vocab_txt(tmp_path, extra, lowercase):
    path = write(tmp_path / "words", "\n".join([*bert_words(), extra, "t", "##a"]))
    for options in ({}, {"lowercase": not lowercase}):
        reference = tokenizers.BertWordPieceTokenizer(
            str(path), **{"lowercase": lowercase, **options}
        )
        tiny.assert_ids(huozi.load(path, **options), lambda t, r=reference: r.encode(t).ids)


def test_vocab_json_and_merges(tmp_path):
    vocab, merges = gpt2_files(tmp_path), tmp_path / "merges.txt"
    reference = tokenizers.ByteLevelBPETokenizer(str(vocab), str(merges))
    tiny.assert_ids(huozi.load(vocab), lambda text: reference.encode(text).ids)
    assert tiny.same(huozi.load(tmp_path), huozi.load(vocab))
    write(merges, "t h\nabc\n")
    with pytest.raises(huozi.FormatError, match="merges.txt: line 2"):
        huozi.load(vocab)
    merges.unlink()
    with pytest.raises(FileNotFoundError, match="merges.txt"):
        huozi.load(vocab)


def test_files_saved_on_windows(tmp_path):
    pretty = json.dumps(tiny.document("unigram"), indent=1, ensure_ascii=False)
    paths = [
        write(tmp_path / "t.json", pretty),
        write(tmp_path / "words.txt", "\n".join(bert_words()) + "\n"),
        gpt2_files(tmp_path),
    ]
    clean = list(map(huozi.load, paths))
    for path in tmp_path.iterdir():
        write(path, b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n\r\n")
    assert all(map(tiny.same, map(huozi.load, paths), clean))


def test_folder_declares_tokens_roles_and_templates(tmp_path):
    write(tmp_path / "tokenizer.json", tiny.tokenizer_json("bytes"))
    config = {
        "added_tokens_decoder": {"341": {"content": "<tool>", "special": False}},
        "eos_token": {"__type": "AddedToken", "content": "<|endoftext|>"},
        "pad_token": "<pad>",
        "unk_token": None,
        "add_bos_token": True,
        "additional_special_tokens": ["<extra>"],
        "chat_template": [{"name": "tools", "template": "T"}],
    }
    write(tmp_path / "tokenizer_config.json", config)
    tok = huozi.load(tmp_path)
    assert tok.roles == {"eos": 340, "pad": 342}
    assert tok.special_tokens == {"<|endoftext|>": 340, "<pad>": 342, "<extra>": 343}
    assert tok.encode("<tool>") == [341]
    assert huozi._core.chat_templates(tok) == {"tools": "T"}
    write(tmp_path / "chat_template.jinja", "a\r\nb")
    assert huozi._core.chat_templates(huozi.load(tmp_path)) == {"default": "a\nb"}
    write(tmp_path / "tokenizer_config.json", "{")
    with pytest.raises(huozi.FormatError, match="tokenizer_config.json"):
        huozi.load(tmp_path)


def test_folder_with_no_id_left_for_a_token(tmp_path):
    write(tmp_path / "tokenizer.json", tiny.tokenizer_json("bytes"))
    config = {"added_tokens_decoder": {str(2**32 - 1): {"content": "<a>"}}, "pad_token": "<pad>"}
    write(tmp_path / "tokenizer_config.json", config)
    with pytest.raises(huozi.FormatError, match="4294967295"):
        huozi.load(tmp_path)


def test_folder_has_the_roles_of_its_class(tmp_path):
    write(tmp_path / "tokenizer.json", tiny.tokenizer_json("wordpiece"))
    write(tmp_path / "config.json", {"model_type": "bert"})
    assert huozi.load(tmp_path).roles == {"unk": 0, "cls": 1, "sep": 2, "pad": 90, "mask": 91}


def test_folder_of_a_sentencepiece_model(tmp_path):
    path = write(tmp_path / "tokenizer.model", tiny.sentencepiece_model())
    write(tmp_path / "tokenizer_config.json", {"add_bos_token": True, "add_eos_token": False})
    write(tmp_path / "special_tokens_map.json", {"unk_token": "<unk>", "pad_token": "<pad>"})
    write(tmp_path / "added_tokens.json", {"<pad>": 95})
    tok, bare = huozi.load(tmp_path), huozi.load(path)
    assert tok.encode("the sea") == [1, *bare.encode("the sea")]
    assert tok.special_tokens == {"<s>": 1, "</s>": 2, "<pad>": 95}
    write(tmp_path / "added_tokens.json", {"<s>": 95})
    with pytest.raises(huozi.FormatError, match="<s>"):
        huozi.load(tmp_path)


def test_folder_of_an_unknown_class_is_refused(tmp_path):
    with pytest.raises(huozi.FormatError, match="tokenizer.json"):
        huozi.load(tmp_path)
    write(tmp_path / "vocab.txt", "\n".join(bert_words()))
    write(tmp_path / "tokenizer_config.json", {"tokenizer_class": "RoFormerTokenizer"})
    with pytest.raises(huozi.UnsupportedError, match="RoFormerTokenizer"):
        huozi.load(tmp_path)
    write(tmp_path / "spiece.model", tiny.sentencepiece_model())
    write(tmp_path / "tokenizer_config.json", {"tokenizer_class": "CpmTokenizer"})
    with pytest.raises(huozi.UnsupportedError, match="CpmTokenizer"):
        huozi.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "files"), [("bert", ["vocab.txt"]), ("roberta", ["vocab.json", "merges.txt"])]
)
def test_older_files_of_real_models(tmp_path, name, files):
    for file in [*files, "config.json", "tokenizer_config.json"]:
        write(tmp_path / file, real.hub_file(real.HUB[name][0], file).read_bytes())
    samples = [*tiny.texts(), "a  <mask> [MASK] </s>"]
    tiny.assert_ids_of_json(huozi.load(tmp_path), real.path(name), samples)


def sample_file(kind, folder):
    if kind in KINDS:
        return tiny.tokenizer_json(kind).encode()
    if kind == "huozi":
        return huozi._core.to_bytes(huozi.load(gpt2_files(folder)))
    return {
        "model": lambda: tiny.sentencepiece_model(user_defined_symbols="ea"),
        "tekken": lambda: json.dumps(tiny.tekken(tiny.ranks())).encode(),
        "ranks": lambda: tiny.rank_file(tiny.ranks()),
        "vocab.json": lambda: gpt2_files(folder).read_bytes(),
        "vocab.txt": lambda: "\n".join(bert_words()).encode(),
    }[kind]()


@pytest.mark.parametrize(
    "kind", [*KINDS, "huozi", "model", "tekken", "ranks", "vocab.json", "vocab.txt"]
)
def test_damage_gives_an_ordinary_error_or_a_working_tokenizer(tmp_path, kind):
    data, rng = sample_file(kind, tmp_path), random.Random(0)
    options = {"split": "gpt2"} if kind == "ranks" else {}

    def loads(content):
        path = tmp_path / "damaged"
        try:
            tok = huozi.load(write(path, content), **options)
            tok.decode(tok.encode("the sea, 世界 🦊"))
        except huozi.HuoziError:
            return False
        return True

    assert loads(data)
    cut = [loads(data[: rng.randrange(len(data))]) for _ in range(50)]
    # A file of lines that is cut between two of them is a smaller vocabulary.
    assert not any(cut) or kind in ("ranks", "vocab.txt")
    places = [rng.randrange(len(data)) for _ in range(100)]
    flipped = [
        loads(data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :])
        for at in places
    ]
    assert not (any(flipped) if kind == "huozi" else all(flipped))


def test_loading_a_path_imports_nothing_heavy(tmp_path):
    path = write(tmp_path / "t.json", tiny.tokenizer_json("bytes"))
    code = (
        "import sys; before = set(sys.modules); import huozi; huozi.load(sys.argv[1]).encode('a');"
        "print(*set(sys.modules) - before)"
    )
    imported = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert "huozi.loading" in imported
    assert not {"click", "hashlib", "huggingface_hub", "json", "numpy", "re"} & set(imported)
    assert not {"functools", "importlib", "typing"} & set(imported)
