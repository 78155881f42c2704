"""How many threads a call uses, and what other threads, a fork and the exit may do meanwhile."""

import os
import pickle
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import huozi
from support import families, tiny

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, affinity or fork")
VARIABLES = ["HUOZI_THREADS", "TOKENIZERS_PARALLELISM", "RAYON_NUM_THREADS"]
PRELUDE = """
import gc, os, signal, sys, threading, time, huozi
tok = huozi.longest_match(["a", "b", " "])
"""


def run(*parts):
    """Runs code in a new process, which must end well and in silence, and returns its output."""
    code = PRELUDE + "\n".join(map(textwrap.dedent, parts))
    environment = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", code]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


HELPERS = """
def helpers(**options):
    '''The most threads that a long call starts.'''
    texts, most = ["a b " * 10_000] * 500, 0
    before = set(os.listdir("/proc/self/task"))
    caller = threading.Thread(target=tok.count_batch, args=[texts], kwargs=options)
    caller.start()
    while caller.is_alive():
        most = max(most, len(set(os.listdir("/proc/self/task")) - before) - 1)
    return most

tok.count_batch(["a b " * 100_000])
"""


@linux_only
@pytest.mark.parametrize(
    ("change", "threads", "expected"),
    [
        ("os.environ['HUOZI_THREADS'] = '1'", None, 0),
        ("os.environ['HUOZI_THREADS'] = '2'", 8, 1),
        ("os.environ['TOKENIZERS_PARALLELISM'] = 'False'", None, 0),
        ("os.environ['TOKENIZERS_PARALLELISM'] = 'false'", 2, 1),
        ("os.environ['RAYON_NUM_THREADS'] = '1'", None, 0),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", None, 0),
    ],
)
def test_a_change_of_surroundings_holds_from_the_next_call(change, threads, expected):
    assert int(run(HELPERS, change, f"print(helpers(threads={threads}))")) == expected


@pytest.mark.parametrize("value", ["0", "-1", "many", "1.5"])
def test_a_bad_cap_is_named(value, monkeypatch):
    tok = families.tokenizer("bytes")
    monkeypatch.setenv("HUOZI_THREADS", value)
    with pytest.raises(huozi.InvalidValueError, match=f"HUOZI_THREADS.*{value}"):
        tok.count("the sea " * 10_000)


DAEMON = """
def spin():
    while True:
        time.sleep(0.001)

def endless():
    yield spin()

class Index:
    __index__ = lambda self: spin()

def work():
    while True:
        {call}

class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)  # The daemon asks for the GIL meanwhile.

sys.modules["slow"] = Slow()
threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
"""


@pytest.mark.parametrize(
    "call",
    [
        "tok.chunk('a b ' * 50, 9)",
        "tok.encode_batch(endless())",
        "tok.encode('a', special=endless())",
        "tok.encode('a', max_length=Index())",
        "tok.decode(endless())",
        "tok.decode_stream().feed(Index())",
        "tok.id_to_token(Index())",
        "tok.count('a b ' * 10**7)",
        "huozi.train(endless())",
    ],
)
def test_python_exits_while_a_daemon_thread_is_inside_a_call(call):
    run(DAEMON.format(call=call))


FORK = """
def call():
    {call}

thread = threading.Thread(target=call)
thread.start()
time.sleep({delay})
if (child := os.fork()) == 0:
    signal.alarm(30)
    call()
    os._exit(0)
thread.join()
print(os.waitpid(child, 0)[1])
"""


@linux_only
@pytest.mark.parametrize("delay", [0, 0.005])
@pytest.mark.parametrize(
    "call",
    [
        "tok.chunk('a b', 9)",
        "tok.count_batch(iter(['a']))",
        "tok.tokenize('a').offsets",
        "tok.decode(range(2))",
        "tok(['a'])",
        "huozi.evaluate",
    ],
)
def test_a_fork_during_a_first_call(call, delay):
    assert run(FORK.format(call=call, delay=delay)) == "0\n"


def test_threads_share_results():
    tok = families.tokenizer("bytes")
    text = families.text(900)
    batch, found, ids = tok.encode_batch([text] * 2), tok.tokenize(text), tok.encode(text)
    decoded = tok.decode(ids)

    def read(_):
        for _ in range(300):
            assert tok.decode(batch[0]) == decoded
            assert batch.lengths[1] == len(found.offsets) == len(ids)
            assert found.ids == ids

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read, range(4)))


def test_a_decode_stream_refuses_a_second_thread():
    tok = families.tokenizer("bytes")
    stream, inside, refused = tok.decode_stream(), threading.Event(), threading.Event()

    class SlowId:
        def __index__(self):
            inside.set()
            refused.wait(30)
            return tok.encode("a")[0]

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(stream.feed, SlowId())
        inside.wait(30)
        with pytest.raises(huozi.HuoziError, match="in use"):
            stream.finish()
        refused.set()
        assert first.result() == "a"


def test_an_encode_stream_refuses_a_second_thread():
    stream = families.tokenizer("bytes").encode_stream()
    with ThreadPoolExecutor(1) as pool, pytest.raises(huozi.HuoziError, match="in use"):
        # Whichever thread comes second is refused, and they may have to try again to meet.
        for _ in range(20):
            feeding = pool.submit(stream.feed, "thesea " * 3_000_000)
            while not feeding.done():
                stream.copy()
            feeding.result()


@pytest.mark.parametrize("name", ["ids", "tokens", "word_ids"])
def test_an_encoding_makes_each_list_once_and_pickles_without_it(name):
    found = families.tokenizer("bytes").tokenize("the sea")
    expected = list(getattr(found, name))
    assert getattr(found, name) is getattr(found, name)
    getattr(found, name).clear()
    assert getattr(pickle.loads(pickle.dumps(found)), name) == expected != []


@pytest.mark.parametrize("name", ["vocab", "special_tokens"])
def test_each_read_of_a_vocabulary_is_a_new_dict(name):
    tok = families.tokenizer("wordpiece")
    expected = dict(getattr(tok, name))
    for _ in range(9):
        read = getattr(tok, name)
        assert type(read) is dict and read == expected != {}
        read.clear()


def test_arrays_of_results_are_shared_and_read_only():
    tok = families.tokenizer("bytes")
    found, batch = tok.tokenize("the sea"), tok.encode_batch(["the", "sea"])
    for read in [lambda: found.offsets, lambda: batch.lengths]:
        assert np.shares_memory(read(), read())
        with pytest.raises(ValueError, match="read-only"):
            read()[0] = 9
    assert tok.tokenize("").offsets.shape == (0, 2)


def layouts(values, dtype):
    plain = np.array(values, dtype)
    for fields in [[("id", dtype), ("keep", "?")], [("keep", "?"), ("id", dtype)]]:
        records = np.zeros(len(values), fields)
        records["id"] = values
        yield records["id"]
    yield np.frombuffer(b"x" + plain.tobytes(), dtype, offset=1)
    yield plain[::-1].copy()[::-1]
    yield plain.repeat(3)[::3]


@pytest.mark.parametrize("dtype", ["<i4", "<i8", ">i4", ">i8", "<u2"])
def test_an_arrays_layout_does_not_change_its_text(dtype):
    tok = families.tokenizer("bytes")
    ids = tok.encode("the sea, 海")
    for array in layouts(ids, dtype):
        assert tok.decode(array) == tok.decode_stream().feed(array) == "the sea, 海"
        assert tok.decode_batch([array]) == tok.decode_batch(array[None]) == ["the sea, 海"]
    assert tok.decode(np.broadcast_to(np.array(ids[0], dtype), 3)) == tok.decode(ids[:1] * 3)


def test_a_batch_is_made_from_arrays_of_any_layout():
    for ids, offsets in zip(layouts([5, 6, 7], "i4"), layouts([0, 1, 3], "i8"), strict=True):
        assert huozi.Batch(ids, offsets).tolist() == [[5], [6, 7]]


def test_a_masked_id_is_not_read():
    tok = families.tokenizer("bytes")
    ids = np.ma.array([70, 71], mask=[False, True], dtype=np.int32)
    with pytest.raises(huozi.InvalidTypeError, match="Masked"):
        tok.decode(ids)
    with pytest.raises(huozi.InvalidTypeError, match="Masked"):
        huozi.Batch(ids, np.array([0, 2]))
    assert tok.decode(ids[:1]) == tok.decode([70])


def test_a_backtracking_regex_lets_other_threads_run():
    """Were the GIL kept, a thread that never has to yield would finish before `start` returns."""
    tok = families.load(tiny.rank_file(tiny.ranks()), split=r"(?=(a))\1+(?=b)|[\s\S]")
    interval, order = sys.getswitchinterval(), []

    def encode():
        tok.encode("a" * 3000)
        order.append("encoded")

    sys.setswitchinterval(100)
    try:
        thread = threading.Thread(target=encode)
        thread.start()
        order.append("ran")
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert order == ["ran", "encoded"]
