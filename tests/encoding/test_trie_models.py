"""WordPiece, WordLevel and Unigram on random vocabularies, against their references."""

import math
import random
from collections import Counter

import pytest
import sentencepiece
import tokenizers
from sentencepiece import sentencepiece_model_pb2 as proto
from tokenizers import models

import huozi
from huozi import reference

LETTERS = "ab#é中🦊"
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def random_text(rng, letters, longest):
    return "".join(rng.choices(letters, k=rng.randint(1, longest)))


@pytest.fixture
def both(tmp_path):
    def load(model, special=()):
        theirs = tokenizers.Tokenizer(model)
        theirs.add_special_tokens(list(special))
        theirs.save(str(tmp_path / "tokenizer.json"))
        path = str(tmp_path / "tokenizer.json")
        return huozi.load(path), tokenizers.Tokenizer.from_file(path)

    return load


def check(ours, theirs, text, ids):
    expected, found = theirs.encode(text), ours.tokenize(text)
    assert ours.encode(text) == found.ids == expected.ids == ids, (text, theirs.to_str())
    assert list(map(tuple, found.offsets.tolist())) == expected.offsets, (text, theirs.to_str())


def test_wordpiece_and_wordlevel(both):
    rng = random.Random(1)
    for _ in range(200):
        letters, prefix = rng.sample(LETTERS, 3), rng.choice(["##", "##", "", "a", "▁"])
        tokens = [rng.choice(["", prefix]) + random_text(rng, letters, 3) for _ in range(25)]
        vocab = {token: id for id, token in enumerate(dict.fromkeys([*tokens, "[UNK]"]))}
        limit = rng.choice([3, 100])
        pieces = both(
            models.WordPiece(
                vocab, continuing_subword_prefix=prefix, max_input_chars_per_word=limit
            )
        )
        words = both(models.WordLevel(vocab, "[UNK]"))
        for text in (random_text(rng, letters, rng.choice([3, 9])) for _ in range(20)):
            check(*pieces, text, reference.wordpiece(text, vocab, prefix=prefix, max_chars=limit))
            check(*words, text, reference.wordlevel(text, vocab))


def test_unigram_as_tokenizers(both):
    rng = random.Random(2)
    for _ in range(300):
        letters = rng.sample(LETTERS, 3)
        # Few distinct scores make ties, and tenths make rounding decide them.
        scores = rng.choice([[-1.0, -2.0], [-0.1, -0.2, -0.3, -0.7], [-3.25, 0.0, 40.0]])
        tokens = ["<u>", *(random_text(rng, letters, 4) for _ in range(rng.randint(1, 20)))]
        tokens += rng.choice([[], [], BYTES, BYTES[:200]])
        vocab, fallback = [(token, rng.choice(scores)) for token in tokens], rng.random() < 0.6
        pair = both(models.Unigram(vocab, 0, fallback))
        for text in (random_text(rng, [*letters * 4, "?", "<u>"], 40) for _ in range(15)):
            check(*pair, text, reference.unigram(text, vocab, byte_fallback=fallback))


def test_a_missing_unk_matters_only_when_needed(both):
    for model in (models.WordPiece({"a": 0}), models.Unigram([("a", -1.0)], None)):
        tok, _ = both(model)
        assert tok.encode("a") == [0]
        with pytest.raises(huozi.InvalidValueError, match="needs the UNK token"):
            tok.encode("b")


def test_control_tokens_are_absent_from_text(both):
    tokens = ["[UNK]", "<s>", "<", "s>", "##s>"]
    unigram = models.Unigram([(token, -1.0) for token in tokens], 0)
    wordpiece = models.WordPiece({token: id for id, token in enumerate(tokens)})
    for model, ids in [(unigram, [2, 3]), (wordpiece, [2, 4])]:
        tok, _ = both(model, ["[UNK]", "<s>"])
        assert (tok.encode("<s>"), tok.encode("<s>", special="parse")) == (ids, [1])


def test_unigram_as_sentencepiece(tmp_path):
    rng, kinds = random.Random(3), proto.ModelProto.SentencePiece
    for round in range(150):
        model, letters = proto.ModelProto(), rng.sample(LETTERS, 3)
        model.trainer_spec.model_type = proto.TrainerSpec.UNIGRAM
        model.normalizer_spec.add_dummy_prefix = False
        model.pieces.add(piece="<unk>", type=kinds.UNKNOWN)
        model.pieces.add(piece="z", score=-1.0)
        if rng.random() < 0.4:
            model.trainer_spec.byte_fallback = True
            model.pieces.extend(kinds(piece=piece, type=kinds.BYTE) for piece in BYTES)
        # Large scores soon bring the running sum to where it is reset.
        scale = rng.choice([1, 1, 3000])
        for piece in dict.fromkeys(random_text(rng, letters, 4) for _ in range(20)):
            kind = rng.choice(
                [kinds.NORMAL] * 9 + [kinds.USER_DEFINED, kinds.UNUSED, kinds.CONTROL]
            )
            model.pieces.add(
                piece=piece, type=kind, score=scale * rng.choice([-0.1, -0.3, -7.7001])
            )
        path = tmp_path / "unigram.model"
        path.write_bytes(model.SerializeToString())
        ours, theirs = huozi.load(path), sentencepiece.SentencePieceProcessor(str(path))
        for longest in [5, 30, 30, 300, 3000] + [200_000] * (round % 30 == 0):
            text = random_text(rng, [*letters * 9, "?", "<unk>", "<0x3F>"], longest)
            assert ours.encode(text) == theirs.encode(text), (round, text[:99])


@pytest.mark.parametrize("alpha", [0.0, 0.5, 2.0])
def test_samples_follow_the_probabilities(both, alpha):
    vocab = [("<u>", -9.0), ("a", -1.0), ("b", -1.5), ("ab", -2.0), ("ba", -3.0), ("aba", -4.2)]
    tok, _ = both(models.Unigram(vocab, 0))
    paths = [(1, 2, 1), (3, 1), (1, 4), (5,)]
    weights = [math.exp(alpha * sum(vocab[id][1] for id in path)) for path in paths]
    drawn = Counter(tuple(tok.encode("aba", sample=alpha, seed=seed)) for seed in range(8000))
    assert drawn.keys() == set(paths)
    for path, weight in zip(paths, weights, strict=True):
        assert drawn[path] / 8000 == pytest.approx(weight / sum(weights), abs=0.02)
