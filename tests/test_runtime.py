"""The ids do not depend on the processor, on other threads, on a fork or on what is cached."""

import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import families
import huozi
import tiny

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork or timer signals")
ON_ANOTHER_BACK_END = """
import pickle, sys
from huozi import _core
toks, texts = pickle.load(sys.stdin.buffer)
pickle.dump((_core.simd, [tok.encode_batch(texts).tolist() for tok in toks]), sys.stdout.buffer)
"""


def fresh(name):
    """The tokenizer with empty caches."""
    return pickle.loads(pickle.dumps(families.tokenizer(name)))


@pytest.mark.parametrize("back_end", ["avx512", "avx2", "neon", "portable"])
@pytest.mark.parametrize("names", [families.SMALL, families.REAL], ids=["small", "real"])
def test_every_back_end_gives_the_same_ids(back_end, names):
    environment = os.environ | {"HUOZI_SIMD": back_end}

    def answer(toks, texts):
        command, job = [sys.executable, "-c", ON_ANOTHER_BACK_END], pickle.dumps((toks, texts))
        return pickle.loads(subprocess.check_output(command, input=job, env=environment))

    if back_end != "portable" and answer([], [])[0] != back_end:
        pytest.skip(f"this processor has no {back_end}")
    toks = list(map(families.tokenizer, names))
    # Every length up to a few vectors, so that a text ends at each place in one.
    texts = [families.text(size, size) for size in range(200)] + [families.text(40_000)]
    assert answer(toks, texts) == (back_end, [tok.encode_batch(texts).tolist() for tok in toks])


@pytest.mark.parametrize("name", ["bytes", "wordpiece", "spm-unigram", "longest", "o200k"])
def test_eight_threads_share_a_tokenizer(name):
    # Texts this long release the GIL, so more encoders are at work than a tokenizer keeps.
    texts = [families.text(size, size) for size in [30, 900, 33_000, 34_000]]
    expected = [families.tokenizer(name).encode(text) for text in texts]
    tok, start = fresh(name), threading.Barrier(8)

    def work(seed):
        start.wait()
        for row in random.Random(seed).choices(range(len(texts)), k=8):
            assert tok.encode(texts[row]) == tok.tokenize(texts[row]).ids == expected[row]
        return tok.encode_batch(texts, threads=2).tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [expected] * 8


def in_a_fork(job):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(job()))
    child.start()
    try:
        assert receiver.poll(60), "the child hangs"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_another_thread_encodes():
    tok, text, done = fresh("bytes"), families.text(120_000), threading.Event()
    expected = tok.encode_batch([text] * 2, threads=2).tolist()

    def keep_busy():
        while not done.is_set():
            tok.encode_batch([text] * 8, threads=4)

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        try:
            for _ in range(5):
                assert (
                    in_a_fork(lambda: tok.encode_batch([text] * 2, threads=2).tolist()) == expected
                )
        finally:
            done.set()
        busy.result()


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forks_draw_different_samples():
    def sample():
        return families.tokenizer("bytes").encode(families.text(2000), sample=0.5)

    sample()
    assert in_a_fork(sample) != in_a_fork(sample)


@posix_only
@pytest.mark.parametrize("method", ["encode", "count", "tokenize", "encode_batch", "feed"])
def test_ctrl_c_stops_a_long_call(method):
    # Words too long to cache are slow. A signal that waited for the end would find the call
    # failing there with SpecialTokenError.
    tok, word = families.tokenizer("bytes"), " " + "thesea" * 400
    text = word * 20_000 + "<|endoftext|> the end"
    call = {
        "encode_batch": lambda: tok.encode_batch([word] * 20_000 + [text[-30:]], special="raise"),
        "feed": lambda: tok.encode_stream(special="raise").feed(text),
    }.get(method, lambda: getattr(tok, method)(text, special="raise"))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as raised:
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            try:
                call()
            except huozi.SpecialTokenError:
                pytest.fail("the call ran to its end")
        assert raised.value.__context__ is None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert tok.decode(tok.encode(word)) == word


def random_words(seed, count, lengths):
    rng = random.Random(seed)
    letters = rng.randbytes(count * max(lengths)).translate(b"thesairo" * 32).decode()
    starts = range(0, len(letters), max(lengths))
    return [" " + letters[at : at + rng.choice(lengths)] for at in starts]


@pytest.mark.parametrize("gap", [0, 70_000], ids=["narrow ids", "wide ids"])
@pytest.mark.parametrize(
    ("count", "lengths"),
    # The table takes its last size at 524,288 entries, and the arena is emptied at 4 Mi ids.
    [(700_000, [7, 8, 9, 14]), (40_000, [15, 16, 200, 254, 254, 255])],
    ids=["table", "arena"],
)
def test_a_full_cache_gives_the_same_ids(gap, count, lengths):
    ranks = {token: rank + gap * (rank > 255) for token, rank in tiny.ranks().items()}
    tok, oracle = families.load(tiny.rank_file(ranks), split=tiny.SPLIT), tiny.encoding(ranks)
    words = random_words(0, count, lengths)
    # Each stretch comes twice, and the first words come back after every one.
    old, size = "".join(words[:200]), count // 40
    expected = oracle.encode(old)
    for at in range(0, count, size):
        text, tail = "".join(words[at : at + size]), "".join(words[at + size - 100 : at + size])
        ids, again = tok.encode_batch([text, text], threads=1)
        assert (ids == again).all()
        assert tok.encode(old) == expected
        ending = oracle.encode(tail)
        assert ids[-len(ending) :].tolist() == tok.encode(tail) == ending


def test_a_word_past_the_limit_is_refused():
    tok = families.tokenizer("bytes")
    with pytest.raises(huozi.LimitError, match="32 MiB"):
        tok.count("e" * ((32 << 20) + 1))
    assert tok.decode(tok.encode("the sea")) == "the sea"
