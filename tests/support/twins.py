"""A transformers tokenizer beside its accelerated twin."""

import functools
import pickle

import pytest
import transformers

import huozi
from huozi.accelerated import _overrides
from support import real


@functools.cache
def loaded(name):
    real.path(name)
    try:
        return transformers.AutoTokenizer.from_pretrained(real.HUB[name][0])
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")


@functools.cache
def pickled(name):
    """Unpickling is far quicker than `deepcopy`, which walks the vocabulary in Python."""
    return pickle.dumps(loaded(name))


def twins(name):
    fast, plain = (pickle.loads(pickled(name)) for _ in range(2))
    if plain.pad_token is None:
        fast.pad_token = plain.pad_token = plain.eos_token
    return huozi.accelerate(fast), plain


def went_through_huozi(batch):
    return isinstance(batch, _overrides.BatchEncoding)
