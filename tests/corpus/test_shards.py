import base64
import errno
import gzip
import json
import multiprocessing
import os
import pickle
import random
import signal
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest

import huozi
from huozi.cli import main
from support import real
from support.corpora import jsonl, random_texts, write
from support.shards import MESSY, byte_tokenizer, contents, messy_corpus

EOD = 256
FORMATS = ["npy", "bin", "megatron"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture(scope="module")
def tok_path(tmp_path_factory):
    return byte_tokenizer(tmp_path_factory.mktemp("tok") / "bytes")


@pytest.fixture(scope="module")
def tok(tok_path):
    return huozi.load(tok_path)


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    return messy_corpus(tmp_path_factory.mktemp("messy"))


def lists(shards):
    return [document.tolist() for document in shards]


def encoded(texts):
    return [[*text.encode(), EOD] for text in texts]


@pytest.mark.parametrize("format", FORMATS)
def test_documents_and_layouts(tok, tmp_path, format):
    texts = [*random_texts(1, 300), "x" * 20_000, "", "<eod>"]
    source, out = write(tmp_path / "a.jsonl", jsonl(texts)), tmp_path / "out"
    shards = huozi.shard(tok, source, out, format=format, shard_tokens=2000)
    assert lists(shards) == encoded(texts)
    assert shards[-1].dtype == np.uint16 and shards[-1].flags.writeable
    rest = encoded(texts)
    for shard in shards.manifest["splits"]["train"]:
        mine, rest = rest[: shard["documents"]], rest[shard["documents"] :]
        data, index = out / shard["data"]["file"], out / shard["index"]["file"]
        ids = np.load(data) if format == "npy" else np.memmap(data, np.uint16, "r")
        assert ids.tolist() == sum(mine, [])
        assert len(ids) <= 2000 or len(mine) == 1
        assert not rest or len(ids) + len(rest[0]) > 2000
        n, lengths = len(mine), [len(document) for document in mine]
        bounds = np.cumsum([0, *lengths]).tolist()
        if format == "megatron":
            pointers = [2 * bound for bound in bounds[:-1]]
            fields = (b"MMIDIDX\0\0", 1, 8, n, n + 1, *lengths, *pointers, *range(n + 1))
            assert index.read_bytes() == struct.pack(f"<9sQBQQ{n}i{n}q{n + 1}q", *fields)
        else:
            assert np.load(index).tolist() == bounds
        assert shard["data"]["crc32"] == f"{zlib.crc32(data.read_bytes()):08x}"
    assert not rest
    shards.verify()


@pytest.mark.parametrize(
    ("unk", "dtypes"),
    [
        (255, ["uint8", "uint16", "uint16"]),
        (-1, ["int8", "int16", "int32"]),
        (65535, ["uint16", "uint16", "uint16"]),
        (65536, ["uint32", "uint32", "int32"]),
        (-(2**31), ["int32", "int32", "int32"]),
    ],
)
def test_the_narrowest_type(tmp_path, unk, dtypes):
    tok, source = huozi.longest_match({"a": 1, "b": 2, "UNK": unk}), tmp_path / "a.txt"
    source.write_text("a?a")
    for format, dtype in zip(FORMATS, dtypes, strict=True):
        shards = huozi.shard(tok, source, tmp_path / format, format=format, eod="b")
        assert (lists(shards), shards[0].dtype) == ([[1, unk, 1, 2]], dtype)
    assert lists(huozi.shard(tok, source, tmp_path / "unk", eod=unk)) == [[1, unk, 1, unk]]
    assert np.load(tmp_path / "npy" / "train-000000.npy").tolist() == [1, unk, 1, 2]


def test_the_end_of_document_token_is_never_guessed(tok_path, tmp_path):
    tok, source = huozi.longest_match({"a": 1, "</s>": 2, "UNK": 0}), tmp_path / "a.jsonl"
    write(source, jsonl(["", "a", ""]))
    with pytest.raises(huozi.InvalidValueError, match="declares no EOS"):
        huozi.shard(tok, source, tmp_path / "out")
    for eod in ["<eos>", 7]:
        with pytest.raises(huozi.InvalidValueError, match="not in the vocabulary"):
            huozi.shard(tok, source, tmp_path / "out", eod=eod)
    assert lists(huozi.shard(tok, source, tmp_path / "1", eod=None)) == [[], [1], []]
    assert lists(huozi.shard(tok, source, tmp_path / "2", eod=None, bod=2)) == [[2], [2, 1], [2]]


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5", "mistral"])
def test_a_long_text_file_is_one_document(tmp_path, name):
    tok, text = real.tokenizer(name), "".join(real.corpus("en", 4) + real.corpus("zh", 1))
    files = [write(tmp_path / f"{i}.txt", t.encode()) for i, t in enumerate(["a", text, "b"])]
    shards = huozi.shard(tok, files, tmp_path / "out", bod=5, eod=7, shard_tokens=1000)
    assert len(shards) == 3
    assert np.array_equal(shards[1], [5, *tok.encode(text, add_special_tokens=False), 7])


def test_no_unk_is_lost_between_the_blocks_of_a_long_file(tmp_path):
    tok = huozi.longest_match({"a": 1, "UNK": 0})
    text = random.Random(0).randbytes(12 << 20).translate(b"abbb" * 64)
    source = write(tmp_path / "a.txt", text)
    shards = huozi.shard(tok, source, tmp_path / "out", eod=None, threads=4)
    assert np.array_equal(shards[0], tok.encode_batch([text.decode()], threads=1).ids)


def test_a_long_text_file_stays_in_one_split(tok, tmp_path):
    texts = [f"{i} words " * 600_000 for i in range(4)]
    files = [write(tmp_path / f"{i}.txt", text.encode()) for i, text in enumerate(texts)]
    train = huozi.shard(tok, files, tmp_path / "out", validation=0.5, eod=None)
    val = huozi.Shards(tmp_path / "out", "val")
    assert len(train) and len(val)
    assert sorted(ids.astype("u1").tobytes().decode() for ids in [*train, *val]) == texts


def test_nothing_is_lost(tok, messy, tmp_path):
    source, texts = messy
    with pytest.raises(huozi.FormatError, match="a.jsonl, line 401: "):
        huozi.shard(tok, source, tmp_path, **{**MESSY, "on_error": "fail"})
    train = huozi.shard(tok, source, tmp_path, **{**MESSY, "task_bytes": 60_000})
    val = lists(huozi.Shards(tmp_path, "val"))
    held = set(map(tuple, val))
    assert 800 < len(val) < 1000
    assert val == [ids for ids in encoded(texts) if tuple(ids) in held]
    assert lists(train) == [ids for ids in encoded(texts) if tuple(ids) not in held]
    assert (train.manifest["documents"], train.manifest["rejected"]) == (9000, 13)
    rejects = [json.loads(line) for line in (tmp_path / "rejects.jsonl").read_text().splitlines()]
    for reject in rejects[:-1]:
        with (gzip.open if reject["file"].endswith("gz") else open)(reject["file"], "rb") as file:
            assert file.readlines()[reject["line"] - 1].decode() == reject["record"] + "\n"
    assert (len(rejects), rejects[-1]["line"]) == (13, 3001)
    with pytest.raises(huozi.FormatError, match="bad records"):
        huozi.shard(tok, source, tmp_path, **{**MESSY, "task_bytes": 60_000, "on_error": "fail"})


def test_rejected_bytes_are_kept_and_no_documents_is_an_error(tok, tmp_path):
    bad, good = write(tmp_path / "a.txt", b"\xff"), write(tmp_path / "b.txt", b"b")
    out = tmp_path / "out"
    with pytest.raises(huozi.FormatError, match="no documents.*a.txt, line 1"):
        huozi.shard(tok, bad, out, on_error="skip")
    with pytest.raises(huozi.FormatError, match="no documents"):
        huozi.shard(tok, write(tmp_path / "c.jsonl", b"\n"), out)
    with pytest.raises(huozi.FormatError, match="cut short"):
        huozi.shard(
            tok, [good, write(tmp_path / "d.gz", gzip.compress(b"d")[:-3])], out, on_error="skip"
        )
    huozi.shard(tok, [bad, good], out, on_error="skip")
    assert (
        base64.b64decode(json.loads((out / "rejects.jsonl").read_text())["record_base64"])
        == b"\xff"
    )


def stop_after(calls):
    countdown = iter(range(calls, -1, -1))

    def progress(done, total):
        if not next(countdown):
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("format", FORMATS)
def test_the_bytes_are_the_same_from_every_checkpoint(tok, messy, tmp_path, format):
    options, seen = {**MESSY, "format": format}, []
    huozi.shard(
        tok, messy[0], tmp_path / "whole", threads=1, progress=lambda *a: seen.append(a), **options
    )
    assert len(seen) > 6 and seen == sorted(seen) and seen[-1][0] == seen[-1][1]
    for calls in range(FORMATS.index(format), len(seen), len(FORMATS)):
        out = tmp_path / str(calls)
        with pytest.raises(KeyboardInterrupt):
            huozi.shard(tok, messy[0], out, threads=3, progress=stop_after(calls), **options)
        with pytest.raises(huozi.FormatError, match="unfinished"):
            huozi.Shards(out)
        huozi.shard(tok, messy[0], out, threads=1 + calls % 4, **options)
        assert contents(out) == contents(tmp_path / "whole")


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.parquet"])
def test_resuming_inside_a_file_that_cannot_seek(tok, tmp_path, name):
    texts, source = random_texts(4, 5000), tmp_path / name
    if name.endswith("gz"):
        write(source, gzip.compress(jsonl(texts), 1))
    else:
        table = pytest.importorskip("pyarrow").table({"text": texts})
        pytest.importorskip("pyarrow.parquet").write_table(table, source)
    with pytest.raises(KeyboardInterrupt):
        huozi.shard(tok, source, tmp_path / "out", shard_tokens=50_000, progress=stop_after(2))
    state = json.loads((tmp_path / "out" / ".unfinished" / "0" / "state.json").read_text())
    assert 0 < state["position"]["lines"] < len(texts)
    assert lists(huozi.shard(tok, source, tmp_path / "out", shard_tokens=50_000)) == encoded(texts)


def test_resuming_keeps_sound_work_and_redoes_damaged_work(tok, messy, tmp_path):
    huozi.shard(tok, messy[0], tmp_path / "whole", **MESSY)
    for damage in (False, True):
        out = tmp_path / str(damage)
        # On more threads, the first checkpoint may be another task's.
        with pytest.raises(KeyboardInterrupt):
            huozi.shard(tok, messy[0], out, threads=1, progress=stop_after(0), **MESSY)
        first = out / ".unfinished" / "0" / "train-0.npy"
        if damage:
            first.write_bytes(first.read_bytes()[:-1] + b"?")
        os.utime(first, (1, 1))
        huozi.shard(tok, messy[0], out, **MESSY)
        assert contents(out) == contents(tmp_path / "whole")
        assert ((out / "train-000000.npy").stat().st_mtime == 1) != damage


@pytest.mark.parametrize("moves", [0, 1, 5, -1])
def test_a_stop_while_moving_shards_into_place(tok, messy, tmp_path, monkeypatch, moves):
    huozi.shard(tok, messy[0], tmp_path / "whole", **MESSY)
    whole, replace = contents(tmp_path / "whole"), os.replace
    tick = stop_after(moves % (len(whole) - 1))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", lambda *paths: tick(0, 0) or replace(*paths))
        huozi.shard(tok, messy[0], tmp_path / "out", **MESSY)
    huozi.shard(tok, messy[0], tmp_path / "out", **MESSY)
    assert contents(tmp_path / "out") == whole


def child(tok_path, source, out, before="", **options):
    code = f"""import huozi, huozi.sharding, pyarrow.parquet, resource, threading, os
tok = huozi.load({str(tok_path)!r})
{before}
huozi.shard(tok, {str(source)!r}, {str(out)!r}, **{options!r})"""
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@posix
def test_kill_and_resume(tok, tok_path, messy, tmp_path):
    options = {**MESSY, "shard_tokens": 5000}
    huozi.shard(tok, messy[0], tmp_path / "whole", **options)
    for mark in ["job.json", "0/train-7.npy", "1/train-30.index", "2/val-1.npy"]:
        killer = f"""def kill():
    while not os.path.exists({str(tmp_path / "out" / ".unfinished" / mark)!r}): pass
    os.kill(os.getpid(), 9)
threading.Thread(target=kill, daemon=True).start()"""
        ended = child(tok_path, messy[0], tmp_path / "out", killer, **options)
        assert ended.returncode == -signal.SIGKILL, ended.stderr
    huozi.shard(tok, messy[0], tmp_path / "out", **options)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


@posix
def test_a_write_that_fails_halfway(tok, tok_path, tmp_path):
    texts = [*random_texts(2, 4000), "x" * 400_000, "y"]
    source, out = write(tmp_path / "a.jsonl", jsonl(texts)), tmp_path / "out"
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (300_001, 300_001))"
    ended = child(tok_path, source, out, limit, shard_tokens=50_000)
    assert f"FileError: [Errno {errno.EFBIG}]" in ended.stderr
    assert (out / ".unfinished" / "0" / "state.json").exists()
    assert lists(huozi.shard(tok, source, out, shard_tokens=50_000)) == encoded(texts)


@pytest.mark.parametrize("finished", [False, True])
def test_a_different_job_is_refused(tok, tmp_path, finished):
    source, out = write(tmp_path / "a.jsonl", jsonl(["a"])), tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        huozi.shard(tok, source, out, progress=stop_after(0))
    if finished:
        huozi.shard(tok, source, out)
    for arguments, options, cause in [
        ((huozi.longest_match({"UNK": 256}), source), {"eod": 256}, "tokenizer differs"),
        ((tok, source), {"eod": None}, "eod was 256"),
        ((tok, [source, write(tmp_path / "b.txt", b"b")]), {}, "number of input files"),
    ]:
        with pytest.raises(huozi.InvalidValueError, match=cause):
            huozi.shard(*arguments, out, **options)
    assert lists(huozi.shard(tok, source, out)) == encoded(["a"])
    os.utime(source, (1, 1))
    with pytest.raises(huozi.InvalidValueError, match="a.jsonl is new or has changed"):
        huozi.shard(tok, source, out)


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.txt", "a.parquet"])
def test_a_change_that_keeps_size_and_time_is_refused(tok, tmp_path, name, finished):
    source, out, texts = tmp_path / name, tmp_path / "out", random_texts(5, 5000)

    def save(first):
        content = jsonl([first, *texts])
        if name.endswith("parquet"):
            table = pytest.importorskip("pyarrow").table({"text": [first, *texts]})
            plain = {"compression": "none", "write_statistics": False}
            pytest.importorskip("pyarrow.parquet").write_table(table, source, **plain)
        else:
            write(source, gzip.compress(content, 0) if name.endswith("gz") else content)
        os.utime(source, (1, 1))
        return source.stat().st_size

    def run(**options):
        read_as = "text" if name.endswith("txt") else None
        return huozi.shard(tok, source, out, read_as=read_as, shard_tokens=50_000, **options)

    size = save("old")
    with pytest.raises(KeyboardInterrupt):
        run(progress=stop_after(0))
    if finished:
        run()
    assert save("new") == size
    with pytest.raises(huozi.InvalidValueError, match=f"{name} has changed since"):
        run()
    save("old")
    assert b"old" in run()[0].astype("u1").tobytes()


def test_a_finished_job_with_no_checksums_of_its_input_is_not_trusted(tok, tmp_path):
    source, out = write(tmp_path / "a.jsonl", jsonl(["a"])), tmp_path / "out"
    manifest = huozi.shard(tok, source, out).manifest
    assert manifest.pop("input_crc32") == [f"{zlib.crc32(source.read_bytes()):08x}"]
    (out / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(huozi.FormatError, match="lacks the checksums"):
        huozi.shard(tok, source, out)


def test_other_files_and_processes_are_left_alone(tok, tok_path, tmp_path):
    source, out = write(tmp_path / "a.jsonl", jsonl(["a"])), tmp_path / "out"
    for name in ["train-000000.npy", "manifest.json"]:
        with pytest.raises(ValueError, match=name):
            huozi.shard(tok, source, write(tmp_path / f"has-{name}" / name, b"{}").parent)
    command = [sys.executable, "-m", "huozi", "shard", "-t", tok_path, source, "-o", out]
    second = []
    huozi.shard(
        tok,
        source,
        out,
        progress=lambda *_: second.append(subprocess.run(command, capture_output=True)),
    )
    assert (second[0].returncode, b"another process" in second[0].stderr) == (1, True)
    with pytest.raises(huozi.FormatError, match="changed while"):
        huozi.shard(tok, source, tmp_path / "2", progress=lambda *_: os.utime(source, (1, 1)))


def test_damage_is_found(tok, tmp_path):
    source, out = write(tmp_path / "a.txt", b"abc"), tmp_path / "out"
    huozi.shard(tok, source, out, format="bin")
    write(out / "train-000000.bin", b"12345678")
    with pytest.raises(huozi.FormatError, match="train-000000.bin does not match"):
        huozi.shard(tok, source, out, format="bin")
    write(out / "train-000000.bin", b"12")
    with pytest.raises(huozi.FormatError, match="has 2 bytes"):
        huozi.Shards(out)[0]
    write(out / "manifest.json", b'{"format": "huozi-shards", "version": 3}')
    with pytest.raises(huozi.FormatError, match="newer huozi"):
        huozi.Shards(out)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"tokens": 4', '"tokens": 5'),
        ('"documents": 1', '"documents": 1.5'),
        ('"uint16"', '"float16"'),
        ('"val": []', '"val": 0'),
        ("train-000000.npy", "../a.txt"),
    ],
)
def test_a_manifest_that_contradicts_itself_is_refused(tok, tmp_path, old, new):
    manifest = huozi.shard(tok, write(tmp_path / "a.txt", b"abc"), tmp_path / "out").manifest
    (tmp_path / "out" / "manifest.json").write_text(json.dumps(manifest).replace(old, new))
    with pytest.raises(huozi.FormatError, match="manifest.json is damaged"):
        huozi.Shards(tmp_path / "out")


def test_windows_and_worker_processes(tok, tmp_path):
    texts, rng = random_texts(3, 200, 40), random.Random(0)
    source = write(tmp_path / "a.jsonl", jsonl(texts))
    shards = huozi.shard(tok, source, tmp_path / "out", shard_tokens=100)
    stream = sum(encoded(texts), [])
    for n in [1, 7, 333, len(stream), len(stream) + 1]:
        for stride in [None, rng.randrange(1, 50)]:
            starts = range(0, len(stream) - n + 1, stride or n)
            assert lists(shards.windows(n, stride)) == [stream[at : at + n] for at in starts]
    with pytest.raises(huozi.errors.OutOfRangeError):
        shards[200]
    with pytest.raises(huozi.InvalidTypeError):
        shards[:2]
    windows = shards.windows(8)
    assert windows[-1].dtype == np.int64
    assert len(pickle.dumps(shards)) < len(str(tmp_path)) + 100
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(windows.__getitem__, (3,)).tolist() == stream[24:32]


def test_version_1_still_opens(tmp_path):
    def npy(fields, values):
        return b"\x93NUMPY\x01\x00v\x00" + fields.ljust(117) + b"\n" + bytes.fromhex(values)

    data = npy(b"{'descr': '<u2', 'fortran_order': False, 'shape': (3,), }", "6100 0001 0001")
    bounds = "0000000000000000 0200000000000000 0300000000000000"
    index = npy(b"{'descr': '<i8', 'fortran_order': False, 'shape': (3,), }", bounds)
    write(tmp_path / "train-000000.npy", data)
    write(tmp_path / "train-000000.index", index)
    (tmp_path / "manifest.json").write_text("""{"format": "huozi-shards", "version": 1,
        "fingerprint":
        "e6ff50a434cab93f91ed9ad384aff2bae8e653b3165fee99fe7f37e139246e07",
        "documents": 2, "tokens": 3, "rejected": 0, "rejects": null, "tokenizer":
        {"sha256":
        "5ebf550db80ca946d151a025cd57debd5b024e392502c135cb6f6c7e41271706"},
        "options": {"format": "npy", "dtype": "uint16", "field": "text", "bod":
        null, "eod": 256, "shard_tokens": 100000000, "validation": 0.0,
        "task_bytes": 1600000000}, "inputs": [{"path": "/data/a.jsonl", "read_as":
        "jsonl", "bytes": 27, "modified_ns": 1798877697217776351}], "splits":
        {"train": [{"documents": 2, "tokens": 3, "data": {"file":
        "train-000000.npy", "bytes": 134, "crc32": "542404e4"}, "index": {"file":
        "train-000000.index", "bytes": 152, "crc32": "0f70f49b"}}], "val": []}}""")
    shards = huozi.Shards(tmp_path)
    shards.verify()
    assert lists(shards) == [[97, 256], [256]]


def test_command_line(tok_path, tmp_path, capsys):
    source = write(tmp_path / "a.jsonl", b'{"body": "abc"}\n{}\n')
    command = [
        "shard",
        "-t",
        str(tok_path),
        str(source),
        "--field",
        "body",
        "-o",
        str(tmp_path / "out"),
    ]
    assert main(command) == 1
    assert f'{source}, line 2: the record has no field "body"' in capsys.readouterr().err
    assert main([*command, "--shard-tokens", "lots"]) == 2
    command += [
        "--on-error",
        "skip",
        "--eod",
        "none",
        "--shard-tokens",
        "1.5k",
        "--task-bytes",
        "16",
    ]
    assert main(command) == 0
    assert capsys.readouterr().out.startswith(
        "train: 1 documents, 3 uint16 tokens, 1 shard\nrejected: 1"
    )
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["options"]["shard_tokens"] == 1500


def test_a_bar_on_request(tok, tmp_path):
    # In a process of its own, since other tests' libraries share this one's terminal state.
    tok.save(tmp_path / "t.huozi")
    write(tmp_path / "a.jsonl", jsonl(["a"]))
    code = "import huozi; huozi.shard(huozi.load('t.huozi'), 'a.jsonl', 'out', progress=True)"
    terminal = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}
    command = [sys.executable, "-c", code]
    ended = subprocess.run(command, cwd=tmp_path, env=terminal, capture_output=True, check=True)
    assert b"Encoding" in ended.stderr


def test_home_folder_and_numpy_ids(tok, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    write(tmp_path / "a.jsonl", jsonl(["a"]))
    shards = huozi.shard(tok, "~/*.jsonl", "~/out", eod=np.int64(7))
    assert shards.path == tmp_path / "out" and lists(huozi.Shards("~/out")) == [[97, 7]]
    with pytest.raises(huozi.InvalidTypeError, match="out must be a str or a path"):
        huozi.shard(tok, "~/a.jsonl", None)


@posix
@pytest.mark.parametrize("name", ["train-000000.npy", "train-000000.index"])
def test_a_shard_that_changes_under_its_mapping_is_an_error(tok, tmp_path, name):
    source = write(tmp_path / "a.jsonl", jsonl(["low tide"] * 3000))
    shards, path = huozi.shard(tok, source, tmp_path / "out"), tmp_path / "out" / name
    last, content = shards[-1].tolist(), path.read_bytes()
    os.utime(path, (1, 1))
    assert shards[-1].tolist() == last
    path.write_bytes(bytes(len(content)))
    with pytest.raises(huozi.FormatError, match="checksum"):
        shards[-1]
    os.truncate(path, 0)
    with pytest.raises(huozi.FormatError, match="has 0 bytes"):
        shards.windows(4)[-1] if name.endswith("npy") else shards[-1]


def test_an_input_among_unfinished_work_is_kept(tok, tmp_path):
    source = write(tmp_path / "out/.unfinished/a.txt", b"low tide")
    with pytest.raises(huozi.InvalidValueError, match="is an input"):
        huozi.shard(tok, source, tmp_path / "out")
    assert source.exists()
