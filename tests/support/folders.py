"""Model folders made by a test, and the ways of storing what they hold."""

import pickle

import huozi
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
