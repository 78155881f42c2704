"""One seed and one text give one sample, however the text is stored."""

import random

import pyarrow as pa
import pytest

import huozi
from support import tiny


@pytest.fixture(scope="module", params=["bytes", "unigram", "bpe.model", "unigram.model"])
def tok(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("sampling") / request.param
    if path.suffix:
        path.write_bytes(tiny.sentencepiece_model(path.stem, byte_fallback=True))
    else:
        path = path.with_suffix(".json")
        path.write_text(tiny.tokenizer_json(request.param), encoding="utf-8")
    return huozi.load(path)


@pytest.mark.parametrize("odd", ["e", "é", "活", "🦊"])
@pytest.mark.parametrize("space", ["", " "])
def test_a_seed_gives_the_same_ids_for_each_form_of_a_text(tok, odd, space):
    words = [word for word in " ".join(tiny.training_text()).split() if word.isascii()]
    text = space.join(random.Random(0).choices([*words, *[odd] * (len(words) // 3)], k=30_000))
    options = {"sample": 0.3, "seed": 7}
    ids = tok.encode(text, **options)
    assert ids != tok.encode(text, sample=0.3, seed=8)
    assert tok.encode(text.encode(), **options) == ids
    assert list(tok.tokenize(text, **options).ids) == ids
    for texts in ([text], [text.encode()], pa.array([text])):
        assert tok.encode_batch(texts, **options).tolist() == [ids]
    for most in (5, len(ids) // 2):
        for form in (text, text.encode()):
            assert tok.encode(form, max_length=most, **options) == ids[:most]
