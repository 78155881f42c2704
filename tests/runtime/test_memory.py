"""Calls that run out of memory raise, calls that fit succeed, and little is kept afterwards."""

import os
import subprocess
import sys

import pytest

import huozi
from support import real, tiny

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")

PRELUDE = """
import ctypes, json, os, pickle, random, resource, sys, threading
from functools import partial
import huozi, numpy

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
M = 2**20
bpe, unigram, wordpiece, wordlevel = (
    huozi.load(f"{kind}.json") for kind in ["bytes", "unigram", "wordpiece", "wordlevel"]
)
sentencepiece = huozi.load("bpe.model")
words = huozi.longest_match(["e", "ee", "eee"])
fewest = huozi.longest_match(["e", "ee", "eee"], strategy="fewest")

def file(content, name="file"):
    with open(name, "w") as out:
        out.write(content)
    return name

def changed(kind, **fields):
    return huozi.load(file(json.dumps(json.load(open(f"{kind}.json")) | fields)))

def noise(size, letters=b"abcdefghijklmnopqrstuvwxyz     ."):
    return random.Random(0).randbytes(size).translate(letters * (256 // len(letters))).decode()

def memory(column):
    return int(open("/proc/self/statm").read().split()[column]) * resource.getpagesize()

def allow(mebibytes):
    resource.setrlimit(resource.RLIMIT_AS, (memory(0) + mebibytes * M,) * 2)

def outcome(call, mebibytes):
    if os.fork() == 0:
        allow(mebibytes)
        status = 1
        try:
            call()
            status = 0
        except MemoryError:
            status = 7
        except BaseException as error:
            print(mebibytes, repr(error)[:200], file=sys.stderr, flush=True)
        finally:
            os._exit(status)
    return {0: "done", 7: "refused"}.get(os.waitstatus_to_exitcode(os.wait()[1]), "crashed")
"""

# A function and its arguments. Each needs more memory than the first allowance.
CALLS = {
    "BPE word": "bpe.encode, 'e' * 6 * M",
    "BPE word of emoji": "bpe.count, '🦊' * 2 * M",
    "BPE word with offsets": "bpe.tokenize, 'th' * 2 * M",
    "BPE words on two threads": "bpe.encode_batch, ['e' * 3 * M] * 4, threads=2",
    "sampled word": "bpe.encode, 'e' * 3 * M, sample=0.1",
    "surrogates": r"bpe.count, 'e\ud800' * 8 * M",
    "bytes that are not UTF-8": r"bpe.encode, b'\xff ' * 4 * M",
    "Unigram word": "unigram.encode, 'e' * 6 * M",
    "Unigram unknowns": "unigram.tokenize, '🦊 ' * 2 * M",
    "SentencePiece word": "sentencepiece.tokenize, 'e' * 6 * M",
    "SentencePiece spaces": "sentencepiece.encode, ' ' * 40 * M + 'e'",
    "WordPiece word": "wordpiece.tokenize, 'É' * 6 * M",
    "whole words": "wordlevel.tokenize, 'e' * 8 * M",
    "dictionary": "words.tokenize, 'e' * 8 * M",
    "fewest words": "fewest.encode, 'e' * 6 * M",
    "added tokens": "bpe.with_tokens(['e']).encode, 'a' + 'e' * 8 * M",
    "NFKC": "changed('unigram', normalizer=dict(type='NFKC')).count, 'ﷺ' * 2 * M",
    "marks": "changed('bytes', normalizer=dict(type='NFC')).count, '\u0301\u0323' * 3 * M",
    "general splitter": "changed('wordlevel', pre_tokenizer=dict(type='FixedLength', length=1))"
    ".encode, 'e' * 8 * M",
    "rewriting splitter": "changed('unigram', pre_tokenizer=dict(type='Metaspace', "
    "replacement='🦊', split=False)).tokenize, ' ' * 4 * M",
    "long text": "bpe.encode, 'a.' * 12 * M",
    "long text with a max_length": "bpe.encode, 'a.' * 12 * M, max_length=2**40",
    "long text with offsets": "bpe.tokenize, 'a ' * 4 * M",
    # Joined, these must not equal an allowance: with no byte left, even a small allocation aborts.
    "parts": "bpe.encode_parts, ['a.' * 5 * M, huozi.Special('<|endoftext|>')] * 2",
    "many texts": "bpe.encode_batch, ['a'] * 4 * M",
    "many counts": "bpe.count_batch, ['a'] * 4 * M",
    "texts from an iterator": "lambda: bpe.encode_batch('a' for _ in range(4 * M))",
    "rows as lists": "bpe.encode_batch(['a'] * M).tolist",
    "slice of a batch": "bpe.encode_batch(['a.' * 10 * M]).__getitem__, slice(None)",
    "pickled batch": "pickle.loads, pickle.dumps(bpe.encode_batch(['a.' * 4 * M]))",
    "tokens": "getattr, bpe.tokenize(' the' * M), 'tokens'",
    "word ids": "getattr, bpe.tokenize(' the' * 2 * M), 'word_ids'",
    "pickled encoding": "pickle.dumps, bpe.tokenize(' the' * M)",
    "large ids": "huozi.longest_match(dict(UNK=-1, e=10**9)).encode, 'e' * 3 * M",
    "padding": "bpe, ['a'] * 3000 + [' e' * 3000], pad_id=0",
    "long list": "bpe, ['a.' * 4 * M], padding=None",
    "many lists": "bpe, ['a'] * M, padding=None",
    "lists of offsets": "bpe, ['a ' * (M // 2)], padding=None, extras=['offsets', 'word_ids']",
    "windows": "bpe, ['a.' * M], max_length=4, stride=3",
    "split words": "bpe, [['a']] * M, split_words=True",
    "stream": "lambda text: bpe.encode_stream().feed(text), 'é.' * 16 * M",
    "stream with no cut": "lambda s, text: [s.feed(text) for _ in range(20)] + [s.copy().finish()],"
    " wordpiece.encode_stream(), 'e' * 2 * M",
    "decode": "bpe.decode, [70] * 8 * M",
    "decode an array": "bpe.decode_bytes, numpy.full(8 * M, 70, 'int32')",
    "decode long tokens": "(t := bpe.with_tokens(['e' * 9000])).decode, [t.vocab_size - 1] * 9000",
    "decode many rows": "bpe.decode_batch, [[70, 71]] * 2 * M",
    "decode a stream": "(t := bpe.with_tokens(['e' * 9000])).decode_stream().feed,"
    " [t.vocab_size - 1] * 9000",
    "chunks": "bpe.chunk, 'a ' * M, 1",
    "chunks of many texts": "bpe.chunk_batch, ['a'] * M, 1",
    "load": "huozi.load, file(json.dumps(dict(model=dict(type='WordPiece', unk_token='0',"
    " vocab={str(n): n for n in range(M)}))))",
    "unpickle": "pickle.loads, pickle.dumps(huozi.longest_match([noise(6 * M)]))",
    "pickle": "pickle.dumps, huozi.longest_match([noise(6 * M)])",
    "save": "huozi.longest_match([noise(6 * M)]).save, 'saved.huozi'",
    "save as JSON": "changed('wordlevel', model=dict(type='WordLevel', unk_token='0',"
    " vocab={str(n): n for n in range(M // 4)})).save, 'saved.json'",
    "build a dictionary": "huozi.longest_match, [noise(8 * M)]",
    "train on many words": "huozi.train, [noise(8 * M)], 300",
    "train on one word": "huozi.train, [noise(8 * M, b'abcd')], 300",
    "train Unigram": "huozi.train, [noise(2 * M)], 400, algorithm='unigram'",
    "train WordPiece": "huozi.train, [noise(8 * M)], 300, algorithm='wordpiece'",
    "shard": "lambda path: huozi.shard(bpe, path, f'out{os.getpid()}', eod=0),"
    " file(json.dumps(dict(text='a.' * 16 * M)), 'a.jsonl')",
    "shard a text with no cut": "lambda path: huozi.shard(bpe, path, f'out{os.getpid()}', eod=0),"
    " file('e' * 16 * M, 'a.txt')",
    "train on one record": "lambda path: huozi.train(vocab_size=257, files=path),"
    " file(json.dumps(dict(text='a.' * 16 * M)), 'a.jsonl')",
}
# In MiB. Each lets a call go further, so that another of its allocations is the one to fail.
ALLOWANCES = [24, 32, 44, 60, 80, 110, 150, 200, 280] if real.FULL else [24, 60]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    for kind in ["bytes", "unigram", "wordpiece", "wordlevel"]:
        tiny.write(folder / f"{kind}.json", tiny.tokenizer_json(kind))
    tiny.write(folder / "bpe.model", tiny.sentencepiece_model())
    # Without these, each thread would reserve addresses that it never uses.
    environment = os.environ | {"MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1"}

    def run(code):
        command = [sys.executable, "-c", PRELUDE + code]
        ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert ended.returncode == 0 and not ended.stderr, ended.stdout + ended.stderr[:1000]
        return ended.stdout.split()

    return run


@pytest.mark.parametrize("name", CALLS)
def test_running_out_of_memory_raises(run, name):
    code = f"call = partial({CALLS[name]})\nprint(*(outcome(call, n) for n in {ALLOWANCES}))"
    outcomes = run(code)
    assert outcomes[0] == "refused" and "crashed" not in outcomes


def test_the_error_is_ours_and_the_tokenizer_outlives_it(run):
    assert run("""
text, expected = "e" * 8 * M, bpe.encode("the tide")
allow(60)
try:
    bpe.encode(text)
except huozi.OutOfMemoryError as error:
    print(isinstance(error, MemoryError), bpe.encode("the tide") == expected)
""") == ["True", "True"]


def test_a_batch_fits_though_its_guess_of_its_size_does_not(run):
    # The first rows have a token for each byte, and the rest one for 100 bytes.
    assert run("""
tok = bpe.with_tokens(["e" * 99])
texts = ["🦊" * 5000] * 20 + [("e" * 99 + " ") * 100] * 4000
allow(60)
print(len(tok.encode_batch(texts).ids) == sum(map(tok.count, texts)))
""") == ["True"]


def test_a_batch_goes_on_without_the_threads_that_cannot_start(run):
    assert run("""
texts = ["the tide " * 1000] * 400
expected = bpe.count(texts[0]) * 400
allow(60)
print(bpe.count_batch(texts, threads=100).sum() == expected)
""") == ["True"]


@pytest.mark.parametrize("model", ["bpe", "unigram", "sentencepiece"])
def test_a_count_with_a_limit_does_not_segment_a_huge_word(run, model):
    assert run(f"text = 'e' * 8 * M\nallow(80)\nprint({model}.count(text, limit=8))") == ["9"]


@pytest.mark.parametrize("text", ["🦊" * 2**19, "[UNK]" * 2**18, "🦊" * 2**19 + "e e"], ids=len)
def test_a_limit_does_not_count_what_folds_into_one_unk(text, tmp_path):
    tok = huozi.load(tiny.write(tmp_path / "tokenizer.json", tiny.tokenizer_json("unigram")))
    assert tok.count(text, limit=8) == min(tok.count(text), 9)


@pytest.mark.parametrize("model", ["bpe", "unigram", "sentencepiece", "wordpiece", "fewest"])
def test_a_worker_keeps_little_but_its_cache(run, model):
    kept = run(f"""
def resident():
    ctypes.CDLL(None).malloc_trim(0)
    return memory(1)

before = resident()
for text in ["🦊" * 10**6, "e" * 10**6, "🦊" * 30000, "ﷺ" * 30000]:
    for call in [{model}.count, {model}.tokenize]:
        call(text)
        print((resident() - before) // M)
""")
    assert max(map(int, kept)) < 12
