"""Pipelines assembled with tokenizers give the same results in huozi.

HUOZI_TEST_FULL=1 runs ten times the pipelines, and every code point.
"""

import base64
import json
import operator
import random
import struct

import pytest
import tokenizers

from huozi.errors import FormatError, HuoziError, LimitError
from support import pipelines as make
from support.pipelines import assemble, byte_level, metaspace, ours, split, step
from support.texts import BYTES, FULL, code_points, streamed

ADDED = ["<x>", "ab", " tea", "Tea", "e ", "活字", "\n\n", "..", "it's"]


def random_pipeline(rng):
    normalizers = [make.normalizer(rng) for _ in range(rng.choice([0, 1, 1, 2, 3]))]
    pre_tokenizers = [make.pre_tokenizer(rng) for _ in range(rng.choice([0, 1, 1, 2, 3]))]
    texts = [make.text(rng, rng.choice([8, 30, 80])) for _ in range(16)]
    model = make.model(rng, make.words_of(assemble(normalizers, pre_tokenizers), texts[:8]))
    post_processor = make.post_processor(rng)
    reference = assemble(normalizers, pre_tokenizers, model, None, post_processor)
    added = rng.sample(ADDED, rng.choice([0, 0, 1, 3]))
    forms = {""}
    for content in added:
        names = ["single_word", "lstrip", "rstrip", "normalized", "special"]
        flags = {name: rng.random() < 0.3 for name in names}
        # The reference cuts characters in half to match an empty token, and picks by chance
        # between two that normalize alike.
        form = reference.normalizer.normalize_str(content) if normalizers else content
        flags["normalized"] &= form not in forms
        forms.add(form)
        reference.add_tokens([tokenizers.AddedToken(content, **flags)])
    for _ in added * 2:
        texts.append("".join(make.text(rng, 4) + rng.choice(added) for _ in range(3)))
    kinds = {one["type"] for one in normalizers + pre_tokenizers}
    widens = kinds & {"Replace", "NFC", "NFKC", "Prepend", "Metaspace"}
    trims = '"trim_offsets": true' in json.dumps(post_processor)
    affixed = model.get("end_of_word_suffix") or model.get("continuing_subword_prefix")
    # The reference's spans drift after a deletion by a character map, and after an affix in bytes.
    if "Precompiled" in kinds or (affixed and model.get("byte_fallback")) or (widens and trims):
        return reference, texts, None
    return reference, texts, covers if widens else operator.eq


def covers(span, expected):
    """Inserted text has an empty span, and replaced text spans all of its source."""
    return span[0] == span[1] or span[0] <= expected[0] <= expected[1] <= span[1]


@pytest.mark.parametrize("first_seed", range(0, 6000 if FULL else 600, 50))
def test_random_pipelines(first_seed, tmp_path):
    for seed in range(first_seed, first_seed + 50):
        check_pipeline(seed, tmp_path)


def check_pipeline(seed, folder):
    rng = random.Random(seed)
    reference, texts, spans_agree = random_pipeline(rng)
    tok = ours(reference, folder)
    for text in texts:
        expected, found = reference.encode(text), tok.tokenize(text, special="parse")
        assert tok.encode(text, special="parse") == expected.ids, (seed, text)
        assert (found.ids, found.word_ids) == (expected.ids, expected.word_ids), (seed, text)
        assert found.tokens == expected.tokens, (seed, text)
        assert streamed(tok, text, rng) == expected.ids, (seed, text)
        spans = [tuple(span) for span in found.offsets.tolist()]
        assert all(0 <= start <= end <= len(text) for start, end in spans), (seed, text)
        if spans_agree:
            assert all(map(spans_agree, spans, expected.offsets)), (seed, text)


def family(name, rng, texts):
    """The steps of well-known models, around a small vocabulary."""
    spaces = step("Replace", pattern={"String": " "}, content="▁")
    unspace = [step("Replace", pattern={"String": "▁"}, content=" ")]
    unspace += [step("ByteFallback"), step("Fuse")]
    strip = step("Strip", content=" ", start=1, stop=0)
    fallback = {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}
    in_bytes = {"alphabet": BYTES["vocab"]}
    squeeze = step("Replace", pattern={"Regex": r"\s+"}, content=" ")
    normalizers, pre_tokenizers, options, decoders = {
        "llama2": ([step("Prepend", prepend="▁"), spaces], [], fallback, [*unspace, strip]),
        "mistral": ([], [metaspace("first", split=False)], fallback, [*unspace, strip]),
        "gemma": ([spaces], [split({"String": " "}, "MergedWithPrevious")], fallback, unspace),
        "qwen": (
            [step("NFC")],
            [split({"Regex": make.QWEN}), byte_level(regex=False)],
            in_bytes,
            [byte_level()],
        ),
        "clip": (
            [step("NFC"), squeeze, step("Lowercase")],
            [split({"Regex": make.CLIP}, "Removed", invert=True), byte_level()],
            in_bytes | {"suffix": "</w>", "unk_token": "<unk>"},
            [byte_level()],
        ),
        "albert": (
            [
                step("Replace", pattern={"String": "``"}, content='"'),
                *map(step, ["NFKD", "StripAccents", "Lowercase"]),
                make.precompiled(),
                step("Replace", pattern={"Regex": " {2,}"}, content=" "),
            ],
            [metaspace()],
            {"unk_token": "<unk>"},
            [metaspace("never")],
        ),
    }[name]
    words = make.words_of(assemble(normalizers, pre_tokenizers), texts)
    reference = assemble(normalizers, pre_tokenizers, make.bpe(rng, words, **options), decoders)
    reference.add_special_tokens(["<s>", "</s>"])
    return reference


@pytest.mark.parametrize("name", ["llama2", "mistral", "gemma", "qwen", "clip", "albert"])
def test_well_known_shapes(name, tmp_path):
    rng = random.Random(name)
    prose = [
        "The tide came in over the sand. ",
        "潮水漫过沙滩，灯塔亮了。",
        "for (i = 0; i < n; i++)\n",
    ]
    texts = [make.text(rng) + rng.choice(["", "<s>"]) + make.text(rng) for _ in range(200)]
    reference = family(name, rng, texts[:20] + prose)
    tok = ours(reference, tmp_path)
    for text in [*texts, "".join(rng.choices(texts + prose * 50, k=2500))]:
        ids = reference.encode(text).ids
        assert tok.encode(text, special="parse") == ids, text
        assert streamed(tok, text, rng) == ids, text
        assert tok.decode(ids) == reference.decode(ids, skip_special_tokens=False), text
    for text in prose:
        stream = tok.encode_stream()
        stream.feed(text * 20)
        assert len(stream.finish()) <= 2 * len(tok.encode(text)), "the stream found no cut"


@pytest.mark.parametrize(
    "kind",
    ["Bert", "Precompiled", "NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt"],
)
def test_code_points_through_normalizers(kind, tmp_path):
    makers = {"Bert": make.bert_normalizer, "Precompiled": make.precompiled}
    normalizer = makers[kind]() if kind in makers else step(kind)
    reference = assemble([normalizer], [byte_level(regex=False)], BYTES, [byte_level()])
    tok = ours(reference, tmp_path)
    for chars in code_points():
        text = "".join(f"a{c}\u0301 {c}\u0316क{c} {c} " for c in chars)
        assert tok.decode(tok.encode(text)) == reference.normalizer.normalize_str(text)


@pytest.mark.parametrize(
    "pre_tokenizer",
    [
        *map(step, ["BertPreTokenizer", "Whitespace", "WhitespaceSplit", "UnicodeScripts"]),
        step("Digits", individual_digits=True),
        step("Punctuation", behavior="Contiguous"),
        split({"Regex": make.QWEN}),
        split({"Regex": r"\p{Lu}{2}|\p{Ll}{3}|\p{M}|\d+|\p{S}a|\p{Han}a|\p{C}|\p{P}+"}),
    ],
    ids=lambda pre_tokenizer: pre_tokenizer["type"],
)
def test_code_points_through_pre_tokenizers(pre_tokenizer, tmp_path):
    reference = assemble([], [pre_tokenizer])
    tok = ours(reference, tmp_path)
    for chars in code_points():
        text = "".join(f"a{c}{c}a'{c}1क{c}" for c in chars)
        expected = [list(span) for _, span in reference.pre_tokenizer.pre_tokenize_str(text)]
        assert tok.tokenize(text).offsets.tolist() == expected


@pytest.mark.parametrize(
    ("normalizer", "text", "sources"),
    [
        (step("NFC"), "cafe\u0301 ok", ["cafe\u0301", "ok"]),
        (step("NFKC"), "ﾊﾟ ½", ["ﾊﾟ", "½"]),
        (step("Replace", pattern={"String": "colour"}, content="hue"), "a colour", ["a", "colour"]),
        (step("Prepend", prepend="> "), "tea", ["", "tea"]),
        ("Precompiled", "\x10\x10 tea e\u0301 pot", ["tea", "e\u0301", "pot"]),
    ],
)
def test_offsets_cover_their_source(normalizer, text, sources, tmp_path):
    normalizer = make.precompiled() if normalizer == "Precompiled" else normalizer
    tok = ours(assemble([normalizer], [step("WhitespaceSplit")]), tmp_path)
    assert [text[start:end] for start, end in tok.tokenize(text).offsets] == sources


@pytest.mark.parametrize("text", ["\x01tea pot", "``tea", "ﬁ x", "½\ufe0f", " tea", "e\u0301"])
def test_first_metaspace_follows_the_references_idea_of_first(text, tmp_path):
    normalizers = [make.precompiled(), step("Replace", pattern={"String": "``"}, content="'")]
    steps = [step("FixedLength", length=1), metaspace("first"), byte_level(regex=False)]
    reference = assemble(normalizers, steps, BYTES)
    assert ours(reference, tmp_path).encode(text) == reference.encode(text).ids


def test_stripping_before_an_added_token_in_a_stream(tmp_path):
    strip = step("Strip", strip_left=False, strip_right=True)
    reference = assemble([strip], [byte_level()], BYTES)
    reference.add_tokens([tokenizers.AddedToken("<x>", normalized=False)])
    tok, rng = ours(reference, tmp_path), random.Random(0)
    for text in ["a \t<x>b", "a <x>b"] * 5:
        assert streamed(tok, text, rng) == reference.encode(text).ids


def test_a_million_spaces_under_an_unknown_pattern(tmp_path):
    reference = assemble([], [split({"Regex": rf" ?[a-z]+|\s*\n|{make.SPACE_RUNS}"})])
    offsets = ours(reference, tmp_path).tokenize(" " * 12_000_000 + "x").offsets
    assert offsets.tolist() == [[0, 11_999_999], [11_999_999, 12_000_001]]


def test_a_regex_that_backtracks_without_end_is_an_error(tmp_path):
    tok = ours(assemble([], [split({"Regex": r"(a*)*\1b\b"})]), tmp_path)
    with pytest.raises(LimitError, match="regex"):
        tok.encode("a" * 60 + "bb")


@pytest.mark.parametrize(
    ("normalizers", "pre_tokenizers"),
    [
        ([step("Replace", pattern={"String": "é"}, content="éé")] * 60, []),
        ([step("ByteLevel")] * 60, []),
        ([], [byte_level(regex=False)] * 60),
    ],
)
def test_steps_that_blow_text_up_are_refused(normalizers, pre_tokenizers, tmp_path):
    with pytest.raises(LimitError, match="64 times"):
        ours(assemble(normalizers, pre_tokenizers), tmp_path).encode("é")


def load_with(folder, **fields):
    config = json.loads(assemble().to_str()) | fields
    (folder / "tokenizer.json").write_text(json.dumps(config))
    return make.huozi.load(folder / "tokenizer.json")


@pytest.mark.parametrize(
    ("regex", "error", "message"),
    [
        ("(a", FormatError, r"\(a"),
        ("[z-a]", FormatError, "z-a"),
        ("a" * 70_000, LimitError, "65536"),
    ],
    ids=["open", "range", "long"],
)
def test_a_bad_regex_is_refused_at_load(regex, error, message, tmp_path):
    with pytest.raises(error, match=message):
        load_with(tmp_path, pre_tokenizer=split({"Regex": regex}))


def test_a_damaged_character_map_gives_an_error_or_some_text(tmp_path):
    rng, refused = random.Random(0), 0
    for _ in range(30):
        blob = bytearray(make.charsmap("nmt_nfkc"))
        (trie_size,) = struct.unpack_from("<I", blob)
        for at in rng.sample(range(4, trie_size), 3000):
            blob[at] = rng.randrange(256)
        blob = blob[: rng.choice([0, 3, 1000, trie_size + 4, len(blob), len(blob)])]
        damaged = step("Precompiled", precompiled_charsmap=base64.b64encode(blob).decode())
        try:
            tok = load_with(tmp_path, normalizer=damaged)
        except HuoziError as error:
            assert "precompiled_charsmap" in str(error)
            refused += 1
        else:
            text = "".join(make.FRAGMENTS)
            assert streamed(tok, text, rng) == tok.encode(text)
    assert 0 < refused < 30
