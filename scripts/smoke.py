"""Checks an installed huozi, with no download. It crosses each unsafe part of the bindings."""

from __future__ import annotations

import importlib.util
import pickle
import tempfile
from importlib import resources
from pathlib import Path

import huozi

# One text for each width in which Python stores a string.
TEXTS = ["plain words, 2045", "café añejo", "活字印刷 movable type", "a fox 🦊 跑了", ""]


def check(tokenizer: huozi.Tokenizer) -> None:
    texts = [text * times for text in TEXTS for times in (1, 7, 2000)]
    rows = [tokenizer.encode(text) for text in texts]
    batch = tokenizer.encode_batch(texts)
    assert batch.ids.tolist() == [id for row in rows for id in row]
    for index, (text, row) in enumerate(zip(texts, rows, strict=True)):
        assert tokenizer.count(text) == len(row)
        assert list(tokenizer.tokenize(text).ids) == row
        assert tokenizer.decode(row) == tokenizer.decode(batch[index]) == text
    assert tokenizer.encode("a\ud800") == tokenizer.encode("a\ufffd")
    if importlib.util.find_spec("pyarrow"):
        import pyarrow

        for kind in (pyarrow.string(), pyarrow.large_string(), pyarrow.string_view()):
            column = pyarrow.array(texts, kind)[1:]
            assert pyarrow.array(tokenizer.encode_batch(column)).to_pylist() == rows[1:]


def main() -> None:
    for name in ("py.typed", "_core.pyi", "evaluation/page.css"):
        assert resources.files("huozi").joinpath(name).is_file(), f"{name} is not installed"
    trained = huozi.train(TEXTS * 3, algorithm="bpe", vocab_size=280, split="gpt2")
    check(trained)
    assert pickle.loads(pickle.dumps(trained)).encode(TEXTS[2]) == trained.encode(TEXTS[2])
    words = huozi.longest_match(sorted({*"".join(TEXTS), "活字", "印刷", "type"}))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "words.huozi")
        words.save(path)
        loaded = huozi.load(path)
        loaded.save(path)
        check(loaded)
    print("huozi", huozi.__version__, "works from", Path(huozi.__file__).parent)


if __name__ == "__main__":
    main()
