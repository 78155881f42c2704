"""Proteins, DNA and the like, in which each character is a token, against tokenizers."""

import random

import pytest
import tokenizers

import huozi
from support import pipelines as make
from support import real
from support.entry_points import every_way
from support.pipelines import step
from support.texts import streamed

LETTERS = "ACGTN"
ODD = ["<mask>", "<A>", "AC", "TT", " ", "\n", "a", "é", "7", ".", "<", "Z"]
ROUNDS = 500 if real.FULL else 25
SPLITS = [
    [],
    [make.split({"String": ""})],
    [make.split({"Regex": "."})],
    [make.split({"Regex": "[ACG]"})],
    [make.split({"String": "N"}, "Removed")],
    [step("FixedLength", length=1)],
    [step("FixedLength", length=3)],
    [step("WhitespaceSplit")],
    [make.byte_level()],
    [make.byte_level(prefix=True, regex=False)],
    [make.split({"Regex": "."}), make.metaspace()],
]


def sequence(rng, letters=LETTERS, odd=ODD):
    runs = ["".join(rng.choices(letters, k=rng.choice([0, 1, 2, 70, 300]))) for _ in range(4)]
    return "".join(run + rng.choice(["", "", rng.choice(odd)]) for run in runs)


def random_model(rng):
    pairs = rng.sample([("A", "C"), ("T", "T"), ("G", "a")], rng.choice([0, 0, 1, 2]))
    tokens = ["<unk>", *LETTERS[: rng.randint(3, 5)], *"Ta▁Ġ", *map("".join, pairs)]
    vocab = make.numbered(dict.fromkeys(tokens))
    options = {"fuse_unk": make.flag(rng), "ignore_merges": rng.random() < 0.2}
    return rng.choice(
        [
            step("WordLevel", vocab=vocab, unk_token="<unk>"),
            step("BPE", vocab=vocab, merges=pairs, unk_token="<unk>", **options),
            step("Unigram", vocab=[[token, -1.0] for token in vocab], unk_id=0),
        ]
    )


def random_added(rng):
    """Letters as added tokens, as ESM has them, and tokens that overlap those."""
    contents = rng.sample(LETTERS, rng.choice([0, 0, 3, 5])) + rng.sample(ODD, rng.randint(0, 3))
    normalized = make.flag(rng)
    for content in contents:
        flags = ["single_word", "lstrip", "rstrip", "special"]
        chosen = {flag: rng.random() < 0.08 and not content.isspace() for flag in flags}
        yield tokenizers.AddedToken(content, normalized=normalized, **chosen)


@pytest.mark.parametrize("first", range(4))
def test_random_pipelines(first, tmp_path):
    for seed in range(first * ROUNDS, (first + 1) * ROUNDS):
        rng = random.Random(seed)
        normalizers = rng.choice([[], [], [step("NFC")], [step("Prepend", prepend="G")]])
        reference = make.assemble(normalizers, rng.choice(SPLITS), random_model(rng))
        reference.add_tokens(list(random_added(rng)))
        tok = make.ours(reference, tmp_path)
        texts = [sequence(rng) for _ in range(6)]
        expected = [row.ids for row in reference.encode_batch_fast(texts)]
        assert tok.encode_batch(texts, special="parse").tolist() == expected, seed
        for text, ids in zip(texts, expected, strict=True):
            assert streamed(tok, text, rng) == ids, seed
            assert tok.encode(text, special="parse", max_length=20) == ids[:20], seed
            # Offsets never come from the table of letters.
            assert tok.encode(text) == tok.tokenize(text).ids, seed


@pytest.mark.parametrize("kind", ["BPE", "Unigram"])
def test_an_unknown_space_fuses_although_its_marker_is_a_token(kind, tmp_path):
    vocab = make.numbered(["<unk>", "A", "▁"])
    models = {
        "BPE": step("BPE", vocab=vocab, merges=[], unk_token="<unk>", fuse_unk=True),
        "Unigram": step("Unigram", vocab=[[token, -1.0] for token in vocab], unk_id=0),
    }
    tok = make.ours(make.assemble(model=models[kind]), tmp_path)
    assert every_way(tok, "AN NA▁N ") == [1, 0, 1, 2, 0]


def added_letters(folder):
    reference = make.assemble(pre_tokenizers=[step("WhitespaceSplit")])
    reference.add_tokens(list(LETTERS))
    return make.ours(reference, folder)


def test_a_stream_cuts_between_added_letters(tmp_path):
    tok = added_letters(tmp_path)
    text = "GATTACA" * 40
    assert len(tok.encode_stream().feed(text)) > len(text) - 4


def test_letters_that_a_marked_text_guards_are_not_cut_apart(tmp_path):
    tok = added_letters(tmp_path)
    guarded = [tok.token_to_id(letter) for letter in LETTERS]
    ids = tok._encode_marked("GATTACA" * 9000, [], guarded, add_special_tokens=False)
    assert ids == [tok.token_to_id("<unk>")]


@pytest.mark.parametrize(
    ("name", "letters"), [("esm2", "LAGVSERTIDPKQNX"), ("nucleotide", "ACGTn")]
)
def test_real_models(name, letters):
    path = real.data_file(f"models/{name}/tokenizer.json")
    tok, reference = huozi.load(path), tokenizers.Tokenizer.from_file(str(path))
    rng = random.Random(0)
    texts = [sequence(rng, letters, [*ODD, "<EOS>"]) for _ in range(100)]
    texts += ["".join(texts), *(real.corpus(corpus, 0.01)[0] for corpus in real.CORPORA)]
    expected = [row.ids for row in reference.encode_batch_fast(texts)]
    assert tok.encode_batch(texts, special="parse").tolist() == expected
