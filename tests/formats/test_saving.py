"""Saving and converting, checked in the library that reads each format; and editing tokens."""

import base64
import json
import random
import struct
import zlib

import pytest
import sentencepiece
import tokenizers
from sentencepiece import sentencepiece_model_pb2

import huozi
from huozi import _core
from support import real, tiny
from support.cases import ALL_CASES
from support.tiny import write


@pytest.fixture
def load(tmp_path):
    return lambda content, **options: huozi.load(write(tmp_path / "source", content), **options)


def saved(tok, path):
    tok.save(path)
    return path


def assert_ids_of_ranks(tok, path):
    lines = map(bytes.split, path.read_bytes().splitlines())
    table = {base64.b64decode(token): int(rank) for token, rank in lines}
    tiny.assert_ids(tok, tiny.encoding(table, _core.split_regex(tok)).encode)


def assert_ids_of_model(tok, path):
    tiny.assert_ids(tok, sentencepiece.SentencePieceProcessor(str(path)).encode)


@pytest.mark.parametrize("name", ["roberta", "modernbert", "minilm", "t5", "t5-spm", "mistral"])
def test_real_tokenizers_survive_their_own_format_and_huozis(tmp_path, name):
    tok = real.tokenizer(name)
    for suffix in (real.path(name).suffix, ".huozi"):
        assert tiny.same(huozi.load(saved(tok, tmp_path / f"t{suffix}")), tok)
    if real.path(name).suffix == ".json":
        tiny.assert_ids_of_json(tok, tmp_path / "t.json")
    else:
        assert_ids_of_model(tok, tmp_path / "t.model")


def test_every_step_survives(tmp_path, load):
    n, p, d = tokenizers.normalizers, tokenizers.pre_tokenizers, tokenizers.decoders
    made = tokenizers.Tokenizer.from_str(tiny.tokenizer_json("wordlevel"))
    made.normalizer = n.Sequence(
        [
            *(n.NFC(), n.NFD(), n.NFKC(), n.NFKD(), n.Nmt(), n.Lowercase(), n.StripAccents()),
            *(n.BertNormalizer(False, True, False, True), n.Strip(False, True), n.Prepend("x")),
            *(n.Replace("a", "b"), n.Replace(tokenizers.Regex("c+"), "d"), n.ByteLevel()),
        ]
    )
    made.pre_tokenizer = p.Sequence(
        [
            *(p.BertPreTokenizer(), p.CharDelimiterSplit("-"), p.Digits(True), p.FixedLength(3)),
            *(p.Metaspace("_", "first", False), p.Punctuation("contiguous"), p.UnicodeScripts()),
            *(p.Split("e", "merged_with_next", True), p.Whitespace(), p.WhitespaceSplit()),
            p.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    made.decoder = d.Sequence(
        [
            *(d.BPEDecoder("@@"), d.ByteFallback(), d.CTC("p", "|", False), d.Replace("a", "b")),
            *(d.Strip("x", 1, 2), d.WordPiece("#", False), d.ByteLevel(), d.Fuse()),
        ]
    )
    made.enable_truncation(7, stride=2)
    made.enable_padding(pad_token="[SEP]", pad_id=2)
    tok = load(made.to_str())
    again = tokenizers.Tokenizer.from_file(str(saved(tok, tmp_path / "t.json")))
    assert again.to_str() == made.to_str()
    assert tiny.same(huozi.load(saved(tok, tmp_path / "t.huozi")), tok)


def test_scores_read_back_exactly(tmp_path, load):
    document, rng = tiny.document("unigram"), random.Random(0)
    document["model"]["vocab"] += [[f"w{i}", -20 * rng.random()] for i in range(3000)]
    tok = load(document)
    again = tokenizers.Tokenizer.from_file(str(saved(tok, tmp_path / "t.json")))
    assert again.to_str() == tokenizers.Tokenizer.from_str(json.dumps(document)).to_str()


@pytest.mark.parametrize("seed", range(5))
def test_ranks_become_merges_and_ranks_again(tmp_path, load, seed):
    table = tiny.ranks(seed)
    tok = load(tiny.rank_file(table), split=tiny.SPLIT, special_tokens={"<a>": 900, "<b>": 950})
    reference = tokenizers.Tokenizer.from_file(str(saved(tok, tmp_path / "t.json")))
    for text in tiny.texts(seed=seed):
        assert reference.encode(text).ids == tiny.encoding(table).encode(text)
    assert reference.encode("<b><a>").ids == [950, 900]
    back = saved(huozi.load(tmp_path / "t.json"), tmp_path / "t.tiktoken")
    assert back.read_bytes() == tiny.rank_file(table)


def test_gpt2_becomes_r50k_and_back(tmp_path):
    # The file loads with no split only because its SHA-256 is r50k_base's.
    ranks = huozi.load(saved(real.tokenizer("gpt2"), tmp_path / "t.tiktoken"))
    assert ranks.merges == real.tokenizer("gpt2").merges


@pytest.mark.parametrize("name", ["cl100k", "mistral"])
def test_real_conversions_to_json(tmp_path, name):
    tok = real.tokenizer(name)
    samples = [*tiny.texts(), *(" " * n + "x" + " " * n for n in range(40)), "1234567 \n \n"]
    tiny.assert_ids_of_json(tok, saved(tok, tmp_path / "t.json"), samples)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byte_fallback": True, "remove_extra_whitespaces": False},
        {"add_dummy_prefix": False},
        {
            "add_dummy_prefix": False,
            "remove_extra_whitespaces": False,
            "user_defined_symbols": "ea",
        },
    ],
)
def test_sentencepiece_bpe_becomes_json(tmp_path, load, options):
    tok = load(tiny.sentencepiece_model(**options))
    tiny.assert_ids_of_json(tok, saved(tok, tmp_path / "t.json"))
    assert_ids_of_model(tok, saved(tok, tmp_path / "t.model"))
    if options.get("byte_fallback"):
        assert_ids_of_model(tok, saved(huozi.load(tmp_path / "t.json"), tmp_path / "u.model"))


@pytest.mark.parametrize(
    ("algorithm", "size", "suffix"),
    [("bpe", 330, ".tiktoken"), ("wordpiece", 120, None), ("unigram", 330, ".model")],
)
def test_trained_tokenizers_export(tmp_path, algorithm, size, suffix):
    transformers = pytest.importorskip("transformers")
    roles = {"bos": "<s>", "eos": "</s>", "pad": "<pad>"}
    tok = huozi.train(tiny.training_text(), size, algorithm=algorithm, special_tokens=roles)
    folder = saved(tok, tmp_path / "folder")
    tiny.assert_ids_of_json(tok, folder / "tokenizer.json")
    auto = transformers.AutoTokenizer.from_pretrained(folder)
    tiny.assert_ids(tok, auto.encode, [*tiny.texts(), "<s>the</s>"], special="parse")
    assert {role: getattr(auto, f"{role}_token_id") for role in tok.roles} == tok.roles
    assert huozi.load(folder).roles == tok.roles
    if suffix:
        check = assert_ids_of_ranks if algorithm == "bpe" else assert_ids_of_model
        check(tok, saved(tok, tmp_path / f"t{suffix}"))


def test_folder_keeps_its_chat_template(tmp_path):
    write(tmp_path / "tokenizer.json", tiny.tokenizer_json("bytes"))
    plain = huozi.load(tmp_path)
    write(tmp_path / "chat_template.jinja", "{{ messages }}")
    tok = huozi.load(tmp_path)
    assert tiny.same(huozi.load(saved(tok, tmp_path / "new" / "copy")), tok)
    assert tiny.same(huozi.load(saved(plain, tmp_path)), plain)


def tied_model():
    model = sentencepiece_model_pb2.ModelProto.FromString(tiny.sentencepiece_model())
    model.pieces[4].score = model.pieces[3].score
    return model.SerializeToString()


def reordered_merges():
    document = tiny.document("bytes")
    document["model"]["merges"][:2] = document["model"]["merges"][1::-1]
    return document


def unmade_token():
    document = tiny.document("bytes")
    document["model"]["vocab"]["qqq"] = 340
    return document


@pytest.mark.parametrize(
    ("make", "suffix", "message"),
    [
        (lambda load: load(tiny.document("wordpiece")), ".tiktoken", "WordPiece"),
        (lambda load: load(tiny.document("wordpiece")), ".model", "WordPiece"),
        (lambda load: load(tiny.document("bytes")), ".model", "byte-level"),
        (lambda load: load(tiny.document("unigram")), ".model", "scores"),
        (lambda load: load(tiny.document("bytes")).with_tokens(["<x>"]), ".tiktoken", "<x>"),
        (
            lambda load: load(tiny.document("bytes") | {"normalizer": {"type": "NFC"}}),
            ".tiktoken",
            "NFC",
        ),
        (lambda load: load(reordered_merges()), ".tiktoken", "these merges"),
        (lambda load: load(unmade_token()), ".tiktoken", "qqq"),
        (lambda load: load(tiny.sentencepiece_model()).with_tokens(["<x>"]), ".json", "<x>"),
        (lambda load: load(tied_model()), ".json", "equal scores"),
        (lambda load: load(tiny.sentencepiece_model("unigram")), ".json", "scores"),
        (lambda load: load(tiny.sentencepiece_model(user_defined_symbols="ea")), ".json", '"ea"'),
        (
            lambda load: load(tiny.sentencepiece_model(normalization_rule_name="nfkc")),
            ".json",
            "character map",
        ),
        (lambda load: load(tiny.rank_file(tiny.ranks()), split=r"\d{1,3}+|\D"), ".json", "regex"),
        (
            lambda load: load(
                tiny.rank_file(tiny.ranks()), split="gpt2", special_tokens={"a!": 900, "b!": 900}
            ),
            ".json",
            "id 900",
        ),
        (lambda _: huozi.longest_match({"a": 1, "UNK": 0}), ".json", "dictionary"),
        (lambda _: huozi.train(["low lower"], 12, algorithm="classic-bpe"), ".json", "classic"),
    ],
)
def test_what_a_format_cannot_express_is_refused_by_name(tmp_path, load, make, suffix, message):
    tok, target = make(load), write(tmp_path / f"t{suffix}", "kept")
    with pytest.raises(huozi.UnsupportedError, match=f"cannot express .*{message}"):
        tok.save(target)
    assert target.read_text() == "kept"
    again = huozi.load(saved(tok, tmp_path / "t.huozi"))
    assert tiny.same(again, tok)
    tiny.assert_ids(again, tok.encode)


@pytest.mark.parametrize(
    "regex",
    [r"(?i:ss)", r"(?i:fi)", r"\p{Graph}+", r"\p{Word}+", r"\w+", r"^.+", r".{1,2}+"],
)
def test_a_regex_that_the_dialects_read_differently_is_not_exported(tmp_path, load, regex):
    text = "ß ﬁ a\xad²\nbcd"
    theirs = tokenizers.pre_tokenizers.Split(tokenizers.Regex(regex), "removed", invert=True)
    pieces = [piece.encode() for piece, _ in theirs.pre_tokenize_str(text)]
    table = tiny.ranks() | {piece: 900 + n for n, piece in enumerate(pieces) if len(piece) > 1}
    tok = load(tiny.rank_file(table), split=regex)
    assert [tok.decode_bytes([id]) for id in tok.encode(text)] != pieces
    with pytest.raises(huozi.UnsupportedError, match="may read differently"):
        tok.save(tmp_path / "t.json")


@pytest.mark.parametrize(
    "regex", [r"(?i:'s|[ab]o|it)", r"\p{Greek}+|\p{Letter}", r"(?<=e)\S+", r"\A.|\x{6D77}"]
)
def test_a_regex_that_the_dialects_read_alike_is_exported(tmp_path, load, regex):
    tok = load(tiny.rank_file(tiny.ranks()), split=regex + r"|\s+")
    tiny.assert_ids(tok, tiny.encoding(tiny.ranks(), regex + r"|\s+").encode)
    tiny.assert_ids_of_json(tok, saved(tok, tmp_path / "t.json"))
    tiny.assert_ids_of_json(huozi.load(tmp_path / "t.json"), tmp_path / "t.json")


def test_choice_of_format(tmp_path, load):
    tok = load(tiny.document("bytes"))
    tok.save(tmp_path / "t.bin", format="huozi")
    assert tiny.same(huozi.load(tmp_path / "t.bin"), tok)
    for name, format in [("t.bin", None), ("t.json", "yaml")]:
        with pytest.raises(huozi.InvalidValueError, match="names no format"):
            tok.save(tmp_path / name, format)
    with pytest.raises(huozi.MissingFileError):
        tok.save(tmp_path / "absent" / "t.json")


def container(version=1, **sections):
    """A file laid out as docs/formats.md says, which every release must open."""
    body = b"".join(
        tag.encode() + struct.pack("<I", len(data)) + data + bytes(-len(data) % 8)
        for tag, data in sections.items()
    )
    return b"\x89HUOZI\r\n" + struct.pack("<II", version, zlib.crc32(body)) + body


FROZEN = {
    "HEAD": b'{"added_tokens":[{"content":"<s>","id":5,"lstrip":false,"normalized":false,'
    b'"rstrip":false,"single_word":false,"special":true}],"chat_templates":{},"decoder":'
    b'{"type":"Fuse"},"model":{"byte_fallback":false,"byte_level":false,"dropout":null,'
    b'"end_of_word":null,"fuse_unk":true,"ignore_merges":false,"merge_order":"listed",'
    b'"prefix":"","suffix":"","type":"BPE","unk_id":0},"normalizer":{"type":"Lowercase"},'
    b'"padding":null,"post_processor":null,"pre_tokenizer":{"type":"WhitespaceSplit"},'
    b'"roles":{"bos":5},"truncation":null}',
    "KIND": bytes([1, 1, 0, 1, 1]),
    "SIZE": struct.pack("<5I", 1, 1, 0, 3, 4),
    "TEXT": "?a字a字".encode(),
    "MERG": struct.pack("<3I", 1, 3, 4),
}


def test_version_1_of_huozis_format(load):
    tok = load(container(**FROZEN))
    assert tok.encode("<s>A字 xy字", special="parse") == [5, 4, 0, 3]
    assert tok.roles == {"bos": 5}
    assert _core.to_bytes(tok) == container(**FROZEN)
    with pytest.raises(huozi.UnsupportedError, match="version 2"):
        load(container(2, **FROZEN))


FROZEN_NORMALIZER = (
    '{"type": "huozi.SentencePiece", "precompiled_charsmap": "", "add_dummy_prefix": true,'
    '"remove_extra_whitespaces": false, "whitespace_as_suffix": false, "verbatim": ["a"]}'
)


@pytest.mark.parametrize(
    "fields",
    [
        '"model": {"type": "WordLevel", "byte_level": false, "unk_id": 0},'
        '"decoder": {"type": "huozi.EndOfWord", "flags": "01001"}',
        '"model": {"type": "WordPiece", "byte_level": false, "unk_id": 0, "prefix": "#",'
        '"max_chars": 7}, "pre_tokenizer": {"type": "Split", "behavior": "Removed", "invert": true,'
        '"pattern": {"Regex": {"pattern": "a++", "syntax": "fancy_regex"}}}',
        '"model": {"type": "Unigram", "byte_level": false, "unk_id": 0, "byte_fallback": false,'
        f'"sentencepiece": true}}, "normalizer": {FROZEN_NORMALIZER}, "decoder": {{'
        '"type": "huozi.SentencePiece", "unk_surface": "?", "add_dummy_prefix": true,'
        f'"remove_extra_whitespaces": false, "denormalizer": {FROZEN_NORMALIZER}}}',
    ],
    ids=["WordLevel", "WordPiece", "Unigram"],
)
def test_version_1_of_the_other_models_and_of_huozis_own_steps(load, fields):
    header = json.loads(FROZEN["HEAD"]) | json.loads(f"{{{fields}}}")
    sections = {tag: FROZEN[tag] for tag in ("KIND", "SIZE", "TEXT")}
    if header["model"]["type"] == "Unigram":
        sections["SCOR"] = struct.pack("<5d", 0, -1, 0, -2, -2.5)
    head = json.dumps(header, sort_keys=True, separators=(",", ":")).encode()
    data = container(HEAD=head, **sections)
    assert _core.to_bytes(load(data)) == data


@pytest.mark.parametrize(
    ("tag", "content", "message"),
    [
        ("MERG", struct.pack("<3I", 1, 2, 4), "id 2"),
        ("SIZE", struct.pack("<5I", 1, 2, 0, 2, 4), "token 1"),
        ("TEXT", b"?", "token 1"),
        ("KIND", bytes([9]), "token 0"),
        ("HEAD", FROZEN["HEAD"].replace(b'"listed"', b'"score"'), "SCOR"),
    ],
)
def test_a_sound_checksum_does_not_excuse_the_content(load, tag, content, message):
    with pytest.raises(huozi.FormatError, match=message):
        load(container(**FROZEN | {tag: content}))


@pytest.mark.parametrize("case", [c for c in ALL_CASES if "add_token" in c.get("params", {})])
def test_added_token_cases(case):
    options = dict(case["params"]["add_token"])
    tok = real.tokenizer(case["vocab"]).with_tokens([options.pop("content")], **options)
    result = tok.encode(case["text"]) if case["op"] == "encode" else tok.decode(case["ids"])
    assert result == case["expected"]


@pytest.mark.parametrize("kind", ["bytes", "wordpiece", "unigram"])
@pytest.mark.parametrize("option", ["special", "lstrip", "rstrip", "single_word", "normalized"])
def test_with_tokens_agrees_with_tokenizers(tmp_path, load, kind, option):
    tokens = ["Boats", "e", "a s", "灯台 ", "Boats"]
    reference = tokenizers.Tokenizer.from_str(tiny.tokenizer_json(kind))
    reference.add_tokens([tokenizers.AddedToken(token, **{option: True}) for token in tokens])
    # Left unsaid, `normalized` is off for a token whose spaces the normalizer would change.
    options = {"normalized": option != "special", option: True}
    tok = load(tiny.document(kind)).with_tokens(tokens, **options)
    tiny.assert_ids(tok, lambda text: reference.encode(text).ids, special="parse")
    tiny.assert_ids_of_json(tok, saved(tok, tmp_path / "t.json"))


def test_an_added_letter_does_not_take_the_id_of_a_byte(load):
    tok = load(tiny.document("bytes")).with_tokens(["é"])
    assert tok.encode("é") == [341]
    assert tok.decode(tok.encode("é 馬")) == "é 馬"


def test_without_tokens(tmp_path, load):
    tok = load(tiny.document("bytes"))
    assert tiny.same(tok.with_tokens(["<x>", "e"]).without_tokens(["<x>", "e"]), tok)
    [id] = tok.encode("the")
    less = tok.without_tokens(["the", "<|endoftext|>"])
    assert id not in less.encode("the") and less.decode(less.encode("the")) == "the"
    assert less.encode("sea") == tok.encode("sea") and not less.special_tokens
    tiny.assert_ids_of_json(less, saved(less, tmp_path / "t.json"))
    for tokens, message in [(["e"], "needed"), (["<y>"], "not in the vocabulary")]:
        with pytest.raises(huozi.InvalidValueError, match=message):
            tok.without_tokens(tokens)
    with pytest.raises(huozi.InvalidTypeError):
        tok.with_tokens("word")


@pytest.mark.parametrize("model_type", ["bpe", "unigram"])
def test_any_piece_can_be_removed(load, model_type):
    tok = load(tiny.sentencepiece_model(model_type))
    pieces = [piece for piece in tok.vocab if len(piece) > 1 and piece != "<unk>"]
    less = tok.without_tokens(pieces)
    assert [tok.id_to_token(id) for id in less.encode("the sea")] == list("▁the▁sea")
