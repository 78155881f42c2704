"""Small tokenizers made with the reference libraries, and text to try them on."""

import base64
import functools
import io
import json
import random

import sentencepiece
import tiktoken
import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers

from huozi import _core

WORDS = ["the", "then", "there", "tide", "sea", "seas", "harbour", "Boats", "left", "it's"]
WORDS += ["añejo", "café", "世界", "灯台", "海", "06", "2045", ",", "."]
SPLIT = r"'s| ?\p{L}+| ?\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def texts(count=60, seed=0, odd=("🦊", "\n", "  ", "     ", "\t", "▁", "ſ", "Ω")):
    rng = random.Random(seed)
    parts = [*WORDS, *odd, *[" "] * 20]
    return ["", " ", *("".join(rng.choices(parts, k=rng.randrange(30))) for _ in range(count))]


def training_text():
    return texts(400, seed=1, odd=["  "])


@functools.cache
def tokenizer_json(kind):
    """The text of a `tokenizer.json`: "bytes", "wordpiece", "unigram" or "wordlevel"."""
    options = {"vocab_size": 90, "special_tokens": ["[UNK]", "[CLS]", "[SEP]"]}
    if kind == "bytes":
        made = tokenizers.Tokenizer(models.BPE())
        made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        made.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(vocab_size=340, initial_alphabet=alphabet)
    elif kind == "wordpiece":
        made = tokenizers.Tokenizer(models.WordPiece(unk_token="[UNK]"))
        made.normalizer = normalizers.BertNormalizer()
        made.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        made.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
        made.decoder = decoders.WordPiece()
        trainer = trainers.WordPieceTrainer(**options)
    elif kind == "unigram":
        made = tokenizers.Tokenizer(models.Unigram())
        made.pre_tokenizer = pre_tokenizers.Metaspace()
        made.decoder = decoders.Metaspace()
        trainer = trainers.UnigramTrainer(unk_token="[UNK]", **options)
    else:
        made = tokenizers.Tokenizer(models.WordLevel(unk_token="[UNK]"))
        made.pre_tokenizer = pre_tokenizers.Whitespace()
        trainer = trainers.WordLevelTrainer(**options)
    trainer.show_progress = False
    made.train_from_iterator(training_text(), trainer)
    if kind == "bytes":
        made.add_special_tokens(["<|endoftext|>"])
    return made.to_str()


def document(kind):
    return json.loads(tokenizer_json(kind))


@functools.cache
def sentencepiece_model(model_type="bpe", **options):
    out = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(training_text()),
        model_writer=out,
        model_type=model_type,
        vocab_size=90 + 256 * options.get("byte_fallback", False),
        hard_vocab_limit=False,
        minloglevel=2,
        num_threads=1,
        **{"normalization_rule_name": "identity", **options},
    )
    return out.getvalue()


def ranks(seed=0):
    """Every byte, then tokens in an order that no trainer would give; merges miss some of them."""
    rng = random.Random(seed)
    words = {word.encode() for word in [*WORDS, *(" " + word for word in WORDS), "    "]}
    parts = {w[i:j] for w in words for i in range(len(w)) for j in range(i + 2, len(w) + 1)}
    tokens = [bytes([byte]) for byte in range(256)] + rng.sample(sorted(parts), len(parts) // 2)
    return {token: rank for rank, token in enumerate(tokens)}


def rank_file(table):
    return b"".join(b"%s %d\n" % (base64.b64encode(token), id) for token, id in table.items())


def encoding(table, split=SPLIT):
    return tiktoken.Encoding("tiny", pat_str=split, mergeable_ranks=table, special_tokens={})


def tekken(table, **more):
    vocab = [
        {"rank": rank, "token_bytes": base64.b64encode(token).decode(), "token_str": None}
        for token, rank in table.items()
    ]
    config = {"pattern": SPLIT, "default_vocab_size": 330, "default_num_special_tokens": 30}
    return {"config": config, "vocab": vocab, **more}


def write(path, content):
    """Writes bytes, text or JSON, and returns the path."""
    if not isinstance(content, (bytes, str)):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def same(a, b):
    """Whether two tokenizers are alike in every part."""
    return _core.to_bytes(a) == _core.to_bytes(b)


def assert_ids(tok, encode, samples=None, **options):
    for text in samples or texts():
        assert tok.encode(text, **options) == encode(text), text


def assert_ids_of_json(tok, path, samples=None):
    reference = tokenizers.Tokenizer.from_file(str(path))
    reference.no_truncation()
    reference.no_padding()
    assert_ids(tok, lambda text: reference.encode(text).ids, samples, special="parse")


RWKV_TOKENS = [bytes([byte]) for byte in range(256)] + [
    *(word.encode() for word in ["the", "there", " the", " tide", " sea", "\n\n", "  ", "\t "]),
    *(word.encode() for word in ["活", "活字", "'\"\\", "e▁"]),
    # Tokens that hold parts of characters.
    *[b"\x82\xac", b"\xe5\xad", b"\x97\xe5", b"e\xff"],
]


def rwkv_lines():
    """The lines of a vocabulary in RWKV's format."""
    lines = []
    for id, token in enumerate(RWKV_TOKENS, 1):
        text = token.decode(errors="ignore")
        lines.append(f"{id} {text if text.encode() == token else token!r} {len(token)}")
    return lines
