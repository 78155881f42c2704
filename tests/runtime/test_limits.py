"""Input past each documented limit is refused, in a process that has little memory to spare."""

import os
import re
import subprocess
import sys

import pytest

from support import real, tiny

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")

# The input is made first. The call then gets `allowance` bytes more than the process has.
SCRIPT = """
import base64, http.server, json, os, pickle, resource, threading
from functools import partial
import huozi, huozi.tiktoken.load, numpy

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
tok, document = huozi.load("bytes.json"), json.load(open("bytes.json"))
double = dict(type="Replace", pattern=dict(String="a"), content="aa")

def file(content, name="file"):
    with open(name, "w") as out:
        out.write(content)
    return name

def zeros(size, name="file"):
    os.truncate(file("", name), size)
    return name

def changed(**fields):
    return file(json.dumps(document | fields))

def model(**fields):
    return changed(model=document["model"] | fields)

def split(regex, times=1):
    step = dict(type="Split", pattern=dict(Regex=regex), behavior="Isolated", invert=False)
    return dict(type="Sequence", pretokenizers=[step] * times + [document["pre_tokenizer"]])

def doubling(steps, times):
    return {{"type": "Sequence", steps: [double] * times}}

def served(size):
    os.truncate(file("", "served"), size)
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return "http://127.0.0.1:%d/served" % server.server_port

def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value

call = partial({call})
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + {allowance}
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    call()
except huozi.HuoziError as error:
    print(type(error).__name__, error)
"""

# A function and its arguments, what it must raise, and the MiB that it may take if not 64.
LIMITS = {
    "file": ("huozi.load, zeros(2**29 + 1)", "Limit.*512 MiB"),
    "download": ("huozi.tiktoken.load.load_tiktoken_bpe, served(2**32)", "Limit.*64 MiB", 128),
    "nesting": ("""huozi.load, file('{"model": {}, "decoder":' + '[' * 10**6)""", "Format"),
    "nesting of a word list": ("huozi.longest_match, file('[' * 10**6, 'a.json')", "Format"),
    "nesting of a chat": ("tok.fit_chat, [dict(role='user', a=nested(101))], 9", "Limit.*100"),
    "id": ("huozi.load, model(vocab=dict(a=2**22))", "Limit.*4194303"),
    "rank": ("huozi.load, file('YQ== 4000000000'), split='gpt2'", "Format.*line 1.*4194303"),
    "special id": (
        "huozi.load, 'ranks', split='gpt2', special_tokens=dict(end=2**31)",
        "Limit.*4194303",
    ),
    "regex": ("huozi.load, changed(pre_tokenizer=split('a' * 65537))", "Limit.*65536"),
    "backtracking": (
        r"huozi.load(changed(pre_tokenizer=split(r'(a*)*\1b\b'))).encode, 'a' * 60 + 'bb'",
        "Limit.*regex",
    ),
    "pre-tokenizers": (
        "huozi.load, changed(pre_tokenizer=split('a', times=250))",
        "Limit.*250",
    ),
    "decoders": (
        "huozi.load, changed(decoder=doubling('decoders', 1001))",
        "Limit.*1000",
    ),
    "normalized text": (
        "huozi.load(changed(normalizer=doubling('normalizers', 60))).count, 'a'",
        "Limit.*64 times",
    ),
    "one replacement": (
        "huozi.load(changed(normalizer=double | dict(content='b' * 10**6))).count, 'a' * 10**4",
        "Limit.*64 times",
    ),
    "decoded text": (
        "huozi.load(changed(decoder=doubling('decoders', 60))).decode, [64]",
        "Limit.*64 times",
    ),
    "character map": (
        "huozi.load, changed(normalizer=dict(type='Precompiled', precompiled_charsmap="
        "base64.b64encode(bytes([0, 4, 0, 0, *bytes(1024), *b'a' * 1025, 0])).decode()))",
        "Limit.*1024",
    ),
    "token to convert": (
        "huozi.load(file(open('ranks').read() + 'YWFh' * 5462 + ' 999'), split='gpt2')"
        ".save, 'a.json'",
        "Limit.*16 KiB",
    ),
    "word": ("tok.count, 'e' * (2**25 + 1)", "Limit.*32 MiB", 256),
    "text with no cut": ("tok.count, 'e' * (2**29 + 1)", "Limit.*512 Mi"),
    "threads": ("tok.encode_batch, ['a'], threads=1025", "InvalidValue.*1024"),
    "padding": ("tok, ['a'] * 3, padding=2**30, pad_id=0", "Limit.*positions"),
    "windows": (
        "tok, ['a ' * 10**5], max_length=10**5 // 2, stride=10**5 // 2 - 1",
        "Limit.*posit",
    ),
    "merges": (
        "huozi.load, model(merges=document['model']['merges'][:1] * 2**21)",
        "Limit.*2097151",
        512,
    ),
    "merges to train": ("huozi.train, ['a'], 2**21", "Limit.*2097151"),
    "vocabulary to train": ("huozi.train, ['a'], 2**22, algorithm='unigram'", "Limit.*4194303"),
    "tokens to add": ("tok.extend, ['a'], 2**21 - 300", "Limit.*2097151"),
    "token to train": ("huozi.train, ['a'], algorithm='unigram', max_token_length=257", "Limit"),
    "weight": ("huozi.train, ['a'], weights=[2e6]", "InvalidValue.*1e6"),
    "weighted size": ("huozi.train, word_counts=dict(word=2**63)", "Limit.*weighted size"),
}
# These take gigabytes.
LARGE = {
    "record": ("huozi.shard, tok, zeros(2**33, 'a.jsonl'), 'out', eod=0", "Limit.*1 GiB", 2200),
    "text with offsets": ("tok.tokenize, 'a ' * (2**30 + 1)", "Limit.*2 Gi"),
    "added tokens": ("tok.with_tokens, ['a' * (2**24 + 1)]", "Limit.*added tokens", 256),
    "saved file": ("pickle.dumps, huozi.longest_match(['a' * 2**26])", "Limit.*512 MiB", 4096),
    "dictionary": ("huozi.longest_match, ['a' * (2**30 - 1)]", r"Limit.*2\^30"),
}


@pytest.mark.parametrize("name", LIMITS | (LARGE if real.FULL else {}))
def test_input_past_a_limit_is_refused(name, tmp_path):
    call, refusal, mebibytes, *_ = *(LIMITS | LARGE)[name], 64
    tiny.write(tmp_path / "bytes.json", tiny.tokenizer_json("bytes"))
    tiny.write(tmp_path / "ranks", tiny.rank_file(tiny.ranks()))
    # Without these, each thread would reserve addresses that it never uses.
    environment = {"MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment |= {"no_proxy": "127.0.0.1", "TIKTOKEN_CACHE_DIR": str(tmp_path)}
    ended = subprocess.run(
        [sys.executable, "-c", SCRIPT.format(call=call, allowance=mebibytes << 20)],
        cwd=tmp_path,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert re.match(refusal, ended.stdout), ended.stdout + ended.stderr[:1000]
