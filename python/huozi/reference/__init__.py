"""Every algorithm in plain Python, to read and to check the engine against.

Nothing here imports the extension, and nothing is tuned.
"""

from huozi.reference.bpe import bpe, byte_bpe
from huozi.reference.longest import tokenize
from huozi.reference.unigram import unigram
from huozi.reference.wordlevel import wordlevel
from huozi.reference.wordpiece import wordpiece

__all__ = ["bpe", "byte_bpe", "tokenize", "unigram", "wordlevel", "wordpiece"]
