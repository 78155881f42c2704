"""subword-nmt's codes, read and written, against subword-nmt itself."""

import collections
import io
import pickle

import pytest

import huozi
from support import tiny

apply_bpe = pytest.importorskip("subword_nmt.apply_bpe")
learn_bpe = pytest.importorskip("subword_nmt.learn_bpe")

TRAINING = tiny.texts(200, odd=("a\tb", "\t\t\t", "x\xa0y", "<unk>", "aaaaa", "  ", "灯塔", "@@x"))
TEXTS = [
    *TRAINING[:40],
    "thethere seaseas a t",
    "aaaaaaa  <unk> $9",
    " harbourtide\r",
    "🦊the🦊 🦊",
]


def learned(merges=80):
    out = io.StringIO()
    learn_bpe.learn_bpe(io.StringIO("\n".join(TRAINING)), out, merges)
    return out.getvalue()


def first_version():
    """Codes in which `</w>` is a symbol of its own, without a header."""
    merges = huozi.train(TRAINING, 120, algorithm="classic-bpe").merges
    return "".join(f"{left} {right}\n" for left, right in merges)


def marked(tok, text):
    """The tokens as subword-nmt prints them."""
    tokens = " ".join(tok.tokenize(text).tokens) + " "
    words = tokens.replace(" </w>", "</w>").split("</w> ")[:-1]
    return " ".join(word.replace(" ", "@@ ") for word in words)


def assert_same_tokens(tok, codes, texts=TEXTS, vocabulary=None):
    oracle = apply_bpe.BPE(io.StringIO(codes), vocab=vocabulary)
    for text in texts:
        assert marked(tok, text) == oracle.segment(text)


def vocabulary_of(codes, least=1):
    oracle = apply_bpe.BPE(io.StringIO(codes))
    counts = collections.Counter(" ".join(map(oracle.segment, TRAINING)).split(" "))
    return {token: count for token, count in counts.most_common() if token and count >= least}


def load(folder, codes, vocabulary=None):
    if vocabulary:
        tiny.write(folder / "bpe.vocab", "".join(f"{t} {n}\n" for t, n in vocabulary.items()))
    return huozi.load(tiny.write(folder / "bpe.codes", codes))


def test_version_2(tmp_path):
    tok = load(tmp_path, learned())
    assert_same_tokens(tok, learned())
    assert tok.decode(tok.encode("the  tide\nis low")) == "the tide is low"


@pytest.mark.parametrize("header", ["", "#version: 0.1\n"])
def test_version_1(tmp_path, header):
    codes = header + first_version()
    tok = load(tmp_path, codes)
    assert_same_tokens(tok, codes)
    assert tok.decode(tok.encode("the  tide\nis low")) == "the tide is low"


def test_fastbpes_counts_and_windows_habits_change_nothing(tmp_path):
    lines = learned().split("\n")[:-1]
    plain = pickle.dumps(load(tmp_path, learned()))
    assert pickle.dumps(load(tmp_path, "".join(f"{line} 7\n" for line in lines[1:]))) == plain
    assert pickle.dumps(load(tmp_path, "\ufeff" + "\r\n\r\n".join(lines + lines[1:3]))) == plain


def test_ids_are_unk_then_characters_then_merges(tmp_path):
    tok = load(tmp_path, "#version: 0.2\né t\nét é</w>\n")
    assert tok.encode("!é! 🦊 été") == [1, 95, 96, 0, 192]


def test_a_vocabulary_gives_the_ids_and_undoes_merges_that_it_lacks(tmp_path):
    vocabulary = vocabulary_of(learned(), least=25)
    tok = load(tmp_path, learned(), vocabulary)
    assert (
        tok.tokenize(" ".join(TEXTS)).tokens
        != huozi.load(tiny.write(tmp_path / "alone", learned())).tokenize(" ".join(TEXTS)).tokens
    )
    for copy in (tok, pickle.loads(pickle.dumps(tok))):
        assert_same_tokens(copy, learned(), vocabulary=set(vocabulary))
    spelled = [token[:-2] if token.endswith("@@") else token + "</w>" for token in vocabulary]
    assert [tok.vocab[token] for token in spelled] == list(range(1, len(spelled) + 1))
    with pytest.raises(huozi.UnsupportedError, match="which a vocabulary leaves out"):
        tok.save(tmp_path / "other.codes")


def test_a_trained_tokenizer_is_saved_for_subword_nmt(tmp_path):
    texts = tiny.texts(100, odd=("aaaaa", "灯塔", "  "))
    tok = huozi.train(texts, 150, algorithm="classic-bpe")
    tok.save(tmp_path / "t.codes")
    codes = (tmp_path / "t.codes").read_text("utf-8")
    assert_same_tokens(tok, codes, [*texts, "thethere aaaaaaa seaseas a"])
    assert_same_tokens(huozi.load(tmp_path / "t.codes"), codes, texts)


def test_loaded_codes_are_saved_as_they_were(tmp_path):
    tok = load(tmp_path, learned())
    tok.save(tmp_path / "again", format="subword-nmt")
    assert (tmp_path / "again").read_bytes() == learned().encode()


def test_what_codes_cannot_hold_is_refused(tmp_path):
    classic = huozi.train(TRAINING, 100, algorithm="classic-bpe")
    others = {
        "other than the classic kind": huozi.train(TRAINING, 300),
        "the pre-tokenizer": huozi.train(TRAINING, 100, algorithm="classic-bpe", split="gpt2"),
        "the added token": classic.with_tokens(["ebb"]),
    }
    for message, tok in others.items():
        with pytest.raises(huozi.UnsupportedError, match=message):
            tok.save(tmp_path / "t.codes")
    tiny.write(tmp_path / "t.vocab", "a 1\n")
    with pytest.raises(huozi.InvalidValueError, match="t.vocab"):
        classic.save(tmp_path / "t.codes")


@pytest.mark.parametrize(
    ("codes", "vocabulary", "message"),
    [
        ("#version: 0.2\na b</w>\nc\n", None, "line 3: two symbols"),
        ("#version: 0.2\na b</w>\nc d e\n", None, "line 3: two symbols"),
        ("#version: 0.3\na b</w>\n", None, 'version "0.3"'),
        ("#version: 0.2\nab c</w>\na b\n", None, 'line 2: "ab" is merged before line 3'),
        ("#version: 0.2\na b</w>\n", {"ab": 1, "c": "x"}, "bpe.vocab: line 2: a token"),
    ],
)
def test_a_bad_line_is_named(tmp_path, codes, vocabulary, message):
    with pytest.raises(huozi.HuoziError, match=message):
        load(tmp_path, codes, vocabulary)
