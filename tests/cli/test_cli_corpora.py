"""Every command reads corpora alike, and none replaces an input or reads its own output."""

import gzip
import io
import json
import lzma
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import huozi
from huozi.cli import main
from support import families
from support.corpora import jsonl, tar, write

TEXTS = ["the sea", "", "the tide 世界\n"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs links and odd file names")


@pytest.fixture
def tok():
    return families.tokenizer("bytes")


@pytest.fixture
def run(tok, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tok.save("model")
    write(Path("data/a.jsonl.gz"), gzip.compress(jsonl(TEXTS)))
    write(Path("prose/a.txt"), b"the sea and the tide\n")

    def run(command, data=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        code = main(command.split())
        out, err = capsys.readouterr()
        assert code == status, err
        return err if status else out

    return run


def test_count_reads_corpora(run, tok):
    n, prose = sum(map(tok.count, TEXTS)), tok.count("the sea and the tide\n")
    shown = run("count -t model data prose/*.txt data/a.jsonl.gz")
    assert shown == f"{n}\tdata\n{prose}\tprose/*.txt\n{n}\tdata/a.jsonl.gz\n{n + prose}\ttotal\n"
    packed = Path("data/a.jsonl.gz").read_bytes()
    assert int(run("count -t model --raw data")) == tok.count(packed)
    assert int(run("count -t model --read-as jsonl", packed)) == n
    body = run("count -t model --read-as jsonl --field body", b'{"body": "the sea"}')
    assert int(body) == tok.count("the sea")


@pytest.mark.parametrize("family", ["bytes", "wordpiece", "longest"])
def test_count_of_a_long_text_equals_one_call(run, family):
    tok, text = families.tokenizer(family), families.text(150_000) * 40
    tok.save("t.huozi")
    Path("long.txt").write_bytes(text.encode())
    assert int(run("count -t t.huozi long.txt")) == tok.count(text)


def test_count_from_a_real_pipe_and_into_its_own_folder(run, tok):
    command = [sys.executable, "-m", "huozi", "count", "-t", "model"]
    done = subprocess.check_output([*command, "--read-as", "jsonl"], input=jsonl(TEXTS))
    assert int(done) == sum(map(tok.count, TEXTS))
    with open("data/count.txt", "wb") as out:
        subprocess.run([*command, "data"], stdout=out, check=True)
    assert Path("data/count.txt").read_bytes() == done


def test_encode_chunk_and_verify_read_documents(run, tok):
    lines = run("encode -t model --json data/a.jsonl.gz").splitlines()
    assert list(map(json.loads, lines)) == list(map(tok.encode, TEXTS))
    raw = json.loads(run("encode -t model --json --raw data/a.jsonl.gz"))
    assert tok.decode_bytes(raw) == Path("data/a.jsonl.gz").read_bytes()
    chunks = run("chunk -t model -n 99 --read-as jsonl", jsonl(['"Stop', "=1+1", "C:\\new"]))
    assert [json.loads(row)["text"] for row in chunks.splitlines()] == ['"Stop', "=1+1", "C:\\new"]
    pytest.importorskip("tokenizers")
    assert json.loads(run("verify -t model data --json"))["tokens"] == sum(map(tok.count, TEXTS))


@pytest.mark.parametrize("command", ["count", "encode"])
def test_a_file_that_is_no_corpus_names_the_way_out(run, command):
    Path("a.json").write_text('{\n"a": 1}')
    assert "--raw" in run(f"{command} -t model a.json", status=1)
    assert run(f"{command} -t model a.json --raw")
    run(f"{command} -t model a.json --raw --read-as text", status=2)


@pytest.mark.parametrize(
    ("name", "headings"),
    [("a.md", ["Sea"]), ("A.MARKDOWN", ["Sea"]), ("a.md.gz", ["Sea"]), ("a.md.txt", None)],
)
def test_a_files_name_says_whether_it_is_chunked_as_markdown(run, name, headings):
    text = b"# Sea\n\nthe tide\n"
    write(Path(name), gzip.compress(text) if name.endswith(".gz") else text)
    assert json.loads(run(f"chunk -t model -n 99 {name}")).get("headings") == headings


def test_chunks_on_a_terminal_are_escaped(run, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run("chunk -t model -n 99", b"a\x1b\tb").endswith("\ta\\x1b\\tb\n")


@pytest.mark.parametrize("command", ["count", "encode", "chunk -n 9", "show", "evaluate"])
def test_no_command_takes_an_archive_for_text(run, command):
    error = run(f"{command} -t model", tar(b"the sea"), status=1)
    assert error.startswith("huozi: standard input: this is a tar archive")


READERS = ["count", "encode", "chunk -n 9", "evaluate --json"]


@pytest.mark.parametrize("command", READERS)
def test_every_command_reads_every_format_from_a_file_or_a_pipe(run, command):
    def output(arguments, data=b""):
        shown = run(f"{command} -t model {arguments}", data)
        return re.sub(r'"(a\.[\w.]+|-|stdin)"', "", shown)

    files = {
        "a.jsonl": jsonl(TEXTS),
        "a.json.xz": lzma.compress(json.dumps([{"text": text} for text in TEXTS]).encode()),
        "a.csv": 'id;text\r\n1;the sea\r\n2;\r\n3;"the tide 世界\n"\r\n'.encode(),
        "a.data": jsonl(TEXTS),
    }
    expected = output(write(Path("a.jsonl"), files["a.jsonl"]))
    for name, data in files.items():
        assert output(write(Path(name), data)) == output("", data) == expected
    assert output("", b"the sea") == output("", gzip.compress(b"the sea"))


@pytest.mark.parametrize("command", [*READERS, "train - -n 256 -o t.json"])
def test_one_record_in_a_pipe_is_in_doubt(run, command):
    command += "" if command.startswith("train") else " -t model"
    assert "--read-as jsonl" in run(command, jsonl(TEXTS[:1]), status=1)


@pytest.mark.parametrize("command", [*READERS, "train -n 256 -o t.json"])
def test_every_command_skips_bad_records_and_takes_a_field_for_each(run, capsys, command):
    command += "" if command.startswith("train") else " -t model"
    command += " a.csv b.jsonl --field body --field meta.title"
    Path("a.csv").write_text("id,body\n1,the sea\n")
    Path("b.jsonl").write_text('{"meta": {"title": "the tide"}}\n')
    expected = run(command)
    Path("a.csv").write_text("id,body\n1,the sea\n2,a,b\n")
    assert "a.csv, line 3" in run(command, status=1)
    assert main([*command.split(), "--on-error", "skip"]) == 0
    out, err = capsys.readouterr()
    assert out == expected
    assert err.startswith("huozi: skipped 1 bad record in a.csv, line 3: ")


def test_shard_reads_standard_input(run, tok):
    command = "shard -t model --eod none -o out - prose"
    for _ in range(2):
        run(command, gzip.compress(jsonl(TEXTS), mtime=0))
    texts = [tok.decode(ids) for ids in huozi.Shards("out")]
    assert texts == [*TEXTS, "the sea and the tide\n"]
    assert "different job" in run(command, jsonl(TEXTS[::-1]), status=1)
    error = run("shard -t model --eod none -o other -", jsonl(TEXTS) + b"{}", status=1)
    assert error.startswith("huozi: standard input, line 4:")


def test_encode_takes_records_from_a_real_pipe_or_a_redirection(run, tok):
    texts = [f"tide {number} " * 99 for number in range(2000)]
    command = [sys.executable, "-m", "huozi", "encode", "-t", "model"]
    expected = run(f"encode -t model {write(Path('a.jsonl'), jsonl(texts))}").splitlines()
    assert subprocess.check_output(command, input=jsonl(texts)).decode().splitlines() == expected
    with open("a.jsonl", "rb") as file:
        assert subprocess.check_output(command, stdin=file).decode().splitlines() == expected


def test_parallel_corpora_skip_nothing(run):
    assert "shift" in run("evaluate -t model data prose --parallel --on-error skip", status=1)


@posix
def test_names_between_tabs_stay_names(run):
    names = ["=1+1", '"a', "a\\n\x1b", "total"]
    for name in names:
        Path(name).write_text("a")
    shown = run(f"count -t model {' '.join(names)}")
    assert shown == '1\t./=1+1\n1\t./"a\n1\ta\\\\n\\x1b\n1\t./total\n4\ttotal\n'


@pytest.mark.parametrize(
    ("other", "problem"),
    [("a\nb\n", "equally many"), ("a\nb\n\nc\n", "2 is blank"), ("a\n\n\nc", "3 is blank")],
)
@pytest.mark.parametrize("read_as", [None, "lines"])
def test_parallel_files_must_line_up(run, tok, other, problem, read_as):
    Path("a.txt").write_text("a\n\nb\nc\n")
    Path("b.txt").write_text(other)
    option = f"--read-as {read_as}" if read_as else ""
    assert problem in run(f"evaluate -t model a.txt b.txt --parallel {option}", status=1)
    corpora = {name: huozi.corpus.documents(f"{name}.txt", read_as=read_as) for name in "ab"}
    with pytest.raises(huozi.InvalidValueError, match=problem):
        huozi.evaluate(tok, corpora, parallel=True)


def test_parallel_files_as_people_save_them(run, tok):
    Path("a.txt").write_bytes(b"the sea\n\nthe tide")
    Path("b.txt").write_bytes(b"\xef\xbb\xbfthe sea\r\n \r\nthe tide\r\n\r\n")
    report = json.loads(run("evaluate -t model a.txt b.txt --parallel --json"))
    assert report["corpora"]["a.txt"] == report["corpora"]["b.txt"]
    assert report["corpora"]["a.txt"]["documents"] == 2
    run("evaluate -t model a.txt prose --parallel --read-as text")
    with pytest.raises(huozi.InvalidValueError, match="equally many lines"):
        huozi.evaluate(tok, {"a": ["one\ntwo\n"], "b": ["one\n"]}, parallel=True)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@posix
@pytest.mark.parametrize(
    "command",
    [
        "evaluate -t model prose -o model/tokenizer.json",
        "evaluate -t model prose -o prose/../model/tokenizer_config.json",
        "evaluate -t model/tokenizer.json prose -o model/tokenizer_config.json",
        "evaluate -t model prose -o link.json",
        "evaluate -t model prose -o model/pooling/config.json",
        "evaluate -t model records -o hard.json",
        "train records -o hard.json",
        "train records -o records",
        "train prose --extend model -o model/tokenizer_config.json",
        "train prose --extend model -o link.json --format huozi",
        "train model/tokenizer.json --read-as text -o link.json",
        "convert -t model model/tokenizer_config.json",
        "convert -t link.json model/tokenizer.json --format huozi",
    ],
)
def test_no_input_is_replaced(run, command):
    os.symlink("model/tokenizer.json", "link.json")
    write(Path("model/pooling/config.json"), b"{}")
    os.link(write(Path("records/tokenizer.json"), jsonl(TEXTS)), "hard.json")
    before = contents()
    assert "is an input" in run(command, status=2)
    assert contents() == before


def test_a_saved_report_replaces_no_input(run):
    write(Path("a.json"), jsonl(TEXTS))
    report = huozi.evaluate(huozi.load("model"), {"a": huozi.corpus.documents("a.json")})
    before = contents()
    for path in ["a.json", "model/tokenizer.json", "model/tokenizer_config.json"]:
        with pytest.raises(huozi.InvalidValueError, match="is an input"):
            report.save(path)
    assert contents() == before
    for path in ["model/r.json", "model/r.html"] * 2:
        report.save(path)


def test_a_tokenizer_is_updated_in_place(run, tok):
    run("convert -t model model")
    run("convert -t model model/tokenizer.json")
    run("train prose --extend model --new-tokens 1 --min-frequency 1 -o model")
    assert huozi.load("model").vocab_size == tok.vocab_size + 1


@pytest.mark.parametrize(
    "command",
    [
        "evaluate -t model prose -o prose/r.html",
        "evaluate -t model prose/* -o prose/r.json",
        "train prose -o prose/t.huozi",
        "train prose --weight 2 -o prose/new",
        "train prose -o prose",
        "shard -t model prose -o prose/shards --eod none",
        "shard -t model prose/** -o prose --eod none",
    ],
)
def test_an_output_among_the_inputs_is_not_read_back(run, command):
    first, before = run(command), contents()
    assert (run(command), contents()) == (first, before)
