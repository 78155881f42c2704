"""Runs every public call at one size and at ten times it, and reports how its cost grows. Linux.

Each job is linear in its size, or n log n, so CPU time and peak memory should grow about tenfold.
The last column is the most CPU time for which the larger call did not answer Ctrl-C. The exit
status is 1 if a call fails or grows past LIMIT. Arguments are regexes that select cases by name.
"""

import base64
import gzip
import json
import multiprocessing
import os
import pickle
import re
import resource
import signal
import sys
import tempfile
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow.parquet
import transformers

import huozi
from huozi import cli, corpus, reference, tiktoken, training

LIMIT = 25
# Smaller costs are noise, and are rounded up to these before dividing.
FLOORS = {"s": 0.008, "MiB": 2}
MAX_SECONDS, MAX_BYTES = 20, 12 << 30


def letters(n, alphabet="etaoinshrdlu"):
    picks = np.random.default_rng(n).integers(len(alphabet), size=n)
    return np.array(list(alphabet))[picks].tobytes().decode("utf-32-le")


def words(n):
    """`n` different words, which sort in no helpful order."""
    return [letters_of(i * 2_654_435_761 % 2**32) for i in range(n)]


def letters_of(number):
    return f"{number:o}".translate(dict(zip(b"01234567", "etaoinsr", strict=True)))


def prose(n):
    """Words of Zipf's law, in sentences and paragraphs."""
    ranks = np.random.default_rng(n).zipf(1.2, n // 3) % 100_000
    return "".join(map(LEXICON.__getitem__, ranks.tolist()))[:n]


def tiny(n):
    """`n` short texts."""
    text = prose(12 * n)
    return [text[at : at + 12] for at in range(0, len(text), 12)]


def file(name, content):
    """Writes bytes, text or JSON in the current folder, which is a temporary one."""
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def jsonl(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()


def parquet(texts):
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), "a.parquet", 100)
    return "a.parquet"


def saved(tok, name):
    tok.save(name)
    return name


def each(call, items):
    return partial(list, map(call, items))


def command(*arguments):
    def run():
        assert cli.main([str(argument) for argument in arguments]) == 0

    return run


def ranks(n):
    """Every byte, and `n` tokens of which each is a shorter one and a letter."""
    tokens = [bytes([byte]) for byte in range(256)]
    tokens += [letters_of(i).encode() for i in range(8, n + 8)]
    return {token: rank for rank, token in enumerate(tokens)}


def ranked(n):
    lines = (b"%s %d\n" % (base64.b64encode(token), id) for token, id in ranks(n).items())
    return huozi.load(file("ranks", b"".join(lines)), split="gpt2")


def encoding(n=1000, specials=()):
    ids = {token: n + 256 + i for i, token in enumerate(specials)}
    return tiktoken.Encoding("e", pat_str=r"\S+|\s+", mergeable_ranks=ranks(n), special_tokens=ids)


def names(n):
    return [f"<|{word}|>" for word in words(n)]


def crowded(n):
    """A chat model with `n` more special tokens."""
    return CHAT.with_tokens(names(n), special=True)


def chat(texts):
    return [{"role": ["user", "assistant"][i % 2], "content": text} for i, text in enumerate(texts)]


def trained(algorithm, n):
    return huozi.train([" ".join(words(2 * n))] * 2, n, algorithm=algorithm)


def shards(n):
    return huozi.shard(GPT2, file("a.jsonl", jsonl(tiny(n))), "out", eod=0, shard_tokens=500)


def accelerated():
    return huozi.accelerate(transformers.AutoTokenizer.from_pretrained(BERT_FOLDER))


def pieces(text):
    return [text[at : at + 64] for at in range(0, len(text), 64)]


LEXICON = [" " + word[: 2 + i % 9] for i, word in enumerate(words(100_000))]
LEXICON[4:8] = [",", ".", ".\n", ".\n\n"]
GPT2, BERT = huozi.load("openai-community/gpt2"), huozi.load("google-bert/bert-base-uncased")
CHAT = huozi.load("HuggingFaceTB/SmolLM2-135M-Instruct")
KEPT = tempfile.TemporaryDirectory()
BERT_FOLDER, GPT2_FILE = saved(BERT, f"{KEPT.name}/bert"), saved(GPT2, f"{KEPT.name}/gpt2.json")
TOKENIZERS = {
    "gpt2": GPT2,
    "bert": BERT,
    "t5": huozi.load("google-t5/t5-small"),
    "dictionary": huozi.longest_match([*LEXICON[:5000], "a" * 99 + "b", "a"], strategy="fewest"),
}
TEXTS = {
    "prose": prose,
    "one word": letters,
    "one letter": lambda n: "a" * n,
    "blank": lambda n: "a" + letters(n, " \n") + "a",
    "Chinese": lambda n: letters(n, "活字印刷的一是了我不人在"),
    "one grapheme": lambda n: "e" + letters(n, "\u0301\u0323"),
}
CORPORA = {
    "one line": lambda n: file("a.txt", prose(n).replace("\n", " ")),
    "one record": lambda n: file("a.jsonl.gz", gzip.compress(jsonl([prose(n)]), 1)),
    "tiny records": lambda n: file("a.jsonl", jsonl(tiny(n // 24))),
    "Parquet": lambda n: parquet(tiny(n // 24)),
    "many files": lambda n: [file(f"in/{i}.txt", t) for i, t in enumerate(tiny(n // 1000 + 1))],
}

# Each entry prepares a call, and only that call is measured.
ON_TEXT = {
    "encode": lambda tok, text: partial(tok.encode, text),
    "count": lambda tok, text: partial(tok.count, text),
    "tokenize": lambda tok, text: lambda: tok.tokenize(text).tokens,
    "encode_stream": lambda tok, text: each(tok.encode_stream().feed, pieces(text)),
    "decode": lambda tok, text: partial(tok.decode, tok.encode(text)),
    "decode_stream": lambda tok, text: each(tok.decode_stream(stop="\0").feed, tok.encode(text)),
    "truncate": lambda tok, text: partial(tok.truncate, text, len(text) // 20),
    "truncate left": lambda tok, text: partial(tok.truncate, text, len(text) // 20, side="left"),
    "chunk": lambda tok, text: partial(tok.chunk, text, 128, overlap=16),
    "chunk, in a few": lambda tok, text: partial(tok.chunk, text, len(text) // 20),
    "windows": lambda tok, text: partial(tok, [text], max_length=128, stride=16, pad_id=0),
    "show": lambda tok, text: lambda: str(huozi.show(tok, text[: len(text) // 40])),
    "evaluate": lambda tok, text: partial(huozi.evaluate, tok, {"text": [text]}),
}
ON_TEXTS = {
    "encode_batch": lambda texts: lambda: GPT2.encode_batch(texts).tolist(),
    "encode_batch of Arrow": lambda texts: partial(GPT2.encode_batch, pyarrow.array(texts)),
    "Batch rows": lambda texts: partial(list, GPT2.encode_batch(texts)),
    "Batch pickle": lambda texts: partial(pickle.dumps, GPT2.encode_batch(texts)),
    "count_batch": lambda texts: partial(GPT2.count_batch, texts),
    "encode_parts": lambda texts: partial(
        BERT.encode_parts, [part for text in texts for part in (text, huozi.Special("[SEP]"))]
    ),
    "decode_batch": lambda texts: partial(BERT.decode_batch, BERT.encode_batch(texts)),
    "decode_bytes": lambda texts: partial(GPT2.decode_bytes, GPT2.encode_batch(texts).ids),
    "chunk_batch": lambda texts: partial(BERT.chunk_batch, texts, 5),
    "model inputs": lambda texts: partial(BERT, texts, texts, extras=["offsets", "word_ids"]),
    "split_words": lambda texts: partial(BERT, [texts], split_words=True, extras=["offsets"]),
    "estimate_tokens": lambda texts: partial(huozi.estimate_tokens, "活".join(texts)),
    "encode_chat": lambda texts: partial(CHAT.encode_chat, chat(texts)),
    "fit_chat": lambda texts: partial(CHAT.fit_chat, chat(texts[::4]), len(texts)),
    "fit_chat, no template": lambda texts: partial(GPT2.fit_chat, chat(texts[::4]), len(texts)),
    "evaluate": lambda texts: partial(huozi.evaluate, BERT, {"a": texts, "b": texts}, True),
    "accelerate": lambda texts: partial(accelerated(), texts, padding=True),
    "accelerate, decode": lambda texts: partial(
        accelerated().batch_decode, BERT.encode_batch(texts).tolist()
    ),
    "tiktoken encode_batch": lambda texts: partial(encoding().encode_batch, texts),
    "tiktoken offsets": lambda texts: partial(
        encoding().decode_with_offsets, encoding().encode("活".join(texts))
    ),
    "tiktoken unstable": lambda texts: partial(encoding().encode_with_unstable, "".join(texts)),
}
ON_FILES = {
    "documents": lambda files: lambda: sum(map(len, corpus.documents(files))),
    "shard": lambda files: partial(huozi.shard, GPT2, files, "out", eod=0, validation=0.1),
    "train": lambda files: partial(huozi.train, files=files, vocab_size=1000),
    "huozi chunk": lambda files: command("chunk", "-t", GPT2_FILE, "-n", 64, *np.ravel(files)),
    "huozi evaluate": lambda files: command("evaluate", "-t", GPT2_FILE, *np.ravel(files)),
    "huozi shard": lambda files: command(
        "shard", "-t", GPT2_FILE, "-o", "out", "--eod", "none", *np.ravel(files)
    ),
    "huozi train": lambda files: command("train", "-o", "out.json", *np.ravel(files)),
}
# The size is a number of tokens, words, documents or corpora.
ON_SIZE = {
    "load vocab.txt": lambda n: partial(huozi.load, file("v", "\n".join(["[UNK]", *words(n)]))),
    "load Unigram .model": lambda n: partial(huozi.load, saved(trained("unigram", n), "t.model")),
    "save Unigram .model": lambda n: partial(trained("unigram", n).save, "t.model"),
    "vocab and merges": lambda n: each(partial(getattr, ranked(n)), ["vocab", "merges"]),
    "token_to_id": lambda n: each(ranked(n).token_to_id, words(n)),
    "id_to_token": lambda n: each(ranked(n).id_to_token, range(n)),
    "pickle": lambda n: partial(pickle.loads, pickle.dumps(ranked(n))),
    "without_tokens": lambda n: partial(
        ranked(n).without_tokens, [letters_of(i) for i in range(n // 2, n)]
    ),
    "added: with_tokens": lambda n: partial(GPT2.with_tokens, names(n)),
    "added: without_tokens": lambda n: partial(crowded(n).without_tokens, names(n)),
    "added: save": lambda n: partial(crowded(n).save, "folder"),
    "added: load": lambda n: partial(huozi.load, saved(crowded(n), "folder")),
    "added: encode": lambda n: partial(crowded(n).encode, " ".join(names(n)), special="parse"),
    "added: a set of them": lambda n: partial(
        crowded(n).encode, " ".join(names(n)), special=set(names(n))
    ),
    "added: token_to_id": lambda n: each(crowded(n).token_to_id, names(n)),
    "added: decode": lambda n: partial(crowded(n).decode, range(n + CHAT.vocab_size)),
    "added: encode_chat": lambda n: partial(crowded(n).encode_chat, chat(names(n))),
    "added: train": lambda n: partial(huozi.train, words(n), 2 * n, special_tokens=names(n)),
    "added: evaluate": lambda n: partial(huozi.evaluate, crowded(n), {"names": names(n)}),
    "added: tiktoken": lambda n: partial(
        encoding(1000, names(n)).encode, " ".join(words(n) + names(9)), allowed_special={*names(9)}
    ),
    "added: huozi inspect": lambda n: command("inspect", "-t", saved(crowded(n), "t.huozi")),
    "tiktoken Encoding": lambda n: partial(encoding, n),
    "longest_match": lambda n: partial(huozi.longest_match, words(n)),
    "longest_match, Chinese": lambda n: partial(
        huozi.longest_match, letters(4 * n, [*map(chr, range(0x4E00, 0x6000)), *" " * 1500]).split()
    ),
    "longest_match, a file": lambda n: partial(huozi.longest_match, file("w", "\n".join(words(n)))),
    "longest_match, one word": lambda n: partial(huozi.longest_match, [letters(10 * n)]),
    "longest_match, rereading": lambda n: partial(
        huozi.longest_match(["a", "a" * n + "b"]).encode, "a" * 10 * n
    ),
    "dictionary with_tokens": lambda n: partial(huozi.longest_match(["a"]).with_tokens, words(n)),
    "dictionary without_tokens": lambda n: partial(
        huozi.longest_match(words(n)).without_tokens, words(n // 2)
    ),
    "dictionary save": lambda n: partial(huozi.longest_match(words(n)).save, "t.huozi"),
    "dictionary load": lambda n: partial(
        huozi.load, saved(huozi.longest_match(words(n)), "t.huozi")
    ),
    "train word_counts": lambda n: partial(huozi.train, word_counts=dict.fromkeys(words(n), 2)),
    "train max_words": lambda n: partial(huozi.train, words(10 * n), 1000, max_words=n),
    "train, many sources": lambda n: partial(
        huozi.train, {w: [w] for w in words(n // 10)}, weights=dict.fromkeys(words(n // 10), 2)
    ),
    "extend": lambda n: partial(GPT2.extend, words(n), n),
    "old_ids": lambda n: partial(GPT2.extend(words(n), n).old_ids, GPT2),
    "Report, many corpora": lambda n: (
        lambda: each(
            huozi.evaluate(GPT2, {word: [word] for word in words(n // 200 + 1)}, True).save,
            ["report.html", "report.json"],
        )()
    ),
    "shard, many shards": lambda n: partial(shards, n),
    "Shards documents": lambda n: partial(list, shards(n)),
    "Shards windows": lambda n: partial(list, shards(n).windows(8)),
    "Shards verify": lambda n: shards(n).verify,
    "reference.tokenize": lambda n: partial(
        reference.tokenize, prose(n), dict.fromkeys(LEXICON[:99], 1) | {"UNK": -1}
    ),
    "huozi encode": lambda n: command("encode", "-t", GPT2_FILE, file("a", letters(20 * n))),
    "huozi count": lambda n: command("count", "-t", GPT2_FILE, file("a", prose(50 * n))),
    "huozi decode": lambda n: command("decode", "-t", GPT2_FILE, file("a", "15496, " * 10 * n)),
    "huozi show": lambda n: command("show", "-t", GPT2_FILE, prose(n)),
    "huozi verify": lambda n: command("verify", "-t", GPT2_FILE, file("a", prose(5 * n))),
    "huozi convert": lambda n: command("convert", "-t", saved(ranked(n), "t.huozi"), "t.json"),
}


def cases():
    """Each case's name, its usual size, and a function from a size to the call."""

    def on(prepare, make):
        return lambda n: prepare(make(n))

    for (call, prepare), tok, shape in product(ON_TEXT.items(), TOKENIZERS, TEXTS):
        yield (
            f"{call}: {tok}, {shape}",
            100_000,
            on(partial(prepare, TOKENIZERS[tok]), TEXTS[shape]),
        )
    for call, prepare in ON_TEXTS.items():
        yield f"{call}: tiny texts", 10_000, on(prepare, tiny)
    for (call, prepare), shape in product(ON_FILES.items(), CORPORA):
        yield f"{call}: {shape}", 300_000, on(prepare, CORPORA[shape])
    for call, prepare in ON_SIZE.items():
        yield call, 10_000, prepare
    for name in ("t.json", "folder", "t.tiktoken", "t.huozi"):
        load = partial(huozi.load, split="gpt2") if name == "t.tiktoken" else huozi.load
        yield f"save {name}", 20_000, on(lambda tok, name=name: partial(tok.save, name), ranked)
        yield f"load {name}", 20_000, lambda n, a=name, f=load: partial(f, saved(ranked(n), a))
    for algorithm in training.ALGORITHMS:
        train = partial(huozi.train, algorithm=algorithm)
        yield (
            f"train {algorithm}: vocabulary",
            5_000,
            lambda n, f=train: partial(f, words(n) * 2, n),
        )
        for shape, make in (TEXTS | {"DNA": partial(letters, alphabet="ACGT")}).items():
            prepare = on(lambda text, f=train: partial(f, [text], 1000), make)
            yield f"train {algorithm}: {shape}", 100_000, prepare


def mebibytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(prepare, size, sender):
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_SECONDS, MAX_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    heard = []
    signal.signal(signal.SIGALRM, lambda *_: heard.append(time.process_time()))
    # A small run comes first, so that imports and tables built on first use are not measured.
    for n in (500, size):
        os.chdir(tempfile.mkdtemp(dir="."))
        call = prepare(n)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before, heard[:] = mebibytes("VmRSS"), [time.process_time()]
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        call()
        signal.setitimer(signal.ITIMER_REAL, 0)
    heard.append(time.process_time())
    sender.send((heard[-1] - heard[0], mebibytes("VmHWM") - before, max(np.diff(heard))))


def cost(prepare, size):
    """What the call costs in a new process, forked from this one, which has encoded nothing."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        child = context.Process(target=measure, args=(prepare, size, sender))
        child.start()
        child.join()
        os.chdir(KEPT.name)
    return receiver.recv() if receiver.poll() else (np.nan,) * 3


def main(patterns):
    warnings.simplefilter("ignore")
    chosen = [case for case in cases() if re.search("|".join(patterns), case[0])]
    failed = {}
    for name, size, prepare in chosen:
        small, (*large, deaf) = cost(prepare, size), cost(prepare, 10 * size)
        print(f"{name:42}", end="")
        for (unit, floor), before, after in zip(FLOORS.items(), small, large, strict=False):
            growth = after / np.maximum(before, floor)
            print(f"{before:9.3f} to {after:8.3f} {unit} {growth:5.1f}x", end="")
            if not growth <= LIMIT:
                failed[name] = unit
        print(f"{deaf:7.2f} s", flush=True)
    print(f"{len(failed)} of {len(chosen)} cases failed or grew too fast", *failed, sep="\n")
    return bool(failed or not chosen)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
