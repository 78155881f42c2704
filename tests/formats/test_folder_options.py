"""The options of `tokenizer_config.json`, which change the pipeline of a folder's vocabulary."""

import pickle
import random

import pytest
import tokenizers

import huozi
from support import tiny
from support.tiny import write


def folder(path, document, **config):
    path.mkdir(exist_ok=True)
    write(path / "tokenizer.json", document)
    write(path / "tokenizer_config.json", config)
    return path


def copies(path):
    """A folder's tokenizer, and what comes back from each way of storing it."""
    tok = huozi.load(path)
    tok.save(path / "saved")
    return [tok, huozi.load(path / "saved"), pickle.loads(pickle.dumps(tok))]


def test_spaces_are_cleaned_up_across_tokens(tmp_path):
    transformers = pytest.importorskip("transformers")
    pieces = ["▁", "▁a", "▁n", "▁'", "'", ".", "?", "!", ",", "n", "t", "s", "m", "re", "v", "e"]
    made = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -1) for piece in pieces]))
    made.decoder = tokenizers.decoders.Metaspace()
    path = folder(tmp_path, made.to_str(), clean_up_tokenization_spaces=True)
    reference = transformers.PreTrainedTokenizerFast.from_pretrained(path)
    rng = random.Random(0)
    rows = [rng.choices(range(16), [6, 1, 2, 3, 3, *[1] * 11], k=30) for _ in range(300)]
    for tok in copies(path):
        assert tok.decode([1, 0, 5]) == "a."
        for ids in rows:
            stream = tok.decode_stream()
            streamed = "".join(map(stream.feed, ids)) + stream.finish()
            assert tok.decode(ids) == streamed == reference.decode(ids)
        assert tok.decode_stream().feed([1, 1]) == "a a"


def test_bpe_keeps_its_spaces(tmp_path):
    tok = huozi.load(folder(tmp_path, tiny.document("bytes"), clean_up_tokenization_spaces=True))
    assert tok.decode(tok.encode("cd .. ; ls .")) == "cd .. ; ls ."
