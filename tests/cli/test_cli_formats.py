"""`huozi inspect`, `verify` and `convert`."""

import io
import json

import pytest

import huozi
from huozi.cli import _references, main
from support import tiny
from support.tiny import write


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "bytes.json", tiny.tokenizer_json("bytes"))
    write(tmp_path / "ranks", tiny.rank_file(tiny.ranks()))
    write(tmp_path / "m.model", tiny.sentencepiece_model(normalization_rule_name="nfkc"))
    write(tmp_path / "text", "the sea\r\nthe tide <|endoftext|> </s> 世界\n")

    def run(command):
        status = main(command.split())
        return status, "".join(capsys.readouterr())

    return run


def test_inspect(run, tmp_path):
    document = tiny.document("bytes") | {"truncation": {"max_length": 128}}
    document["model"]["vocab"]["no tilde"] = document["model"]["vocab"].pop("~")
    document["added_tokens"][0]["content"] = "\x1b[2J"
    write(tmp_path / "t.json", document)
    report = json.loads(run("inspect -t t.json --json")[1])
    assert report["missing_bytes"] == [0x7E] and report["truncation"] == {"max_length": 128}
    assert [step["type"] for step in report["pre_tokenizer"]] == ["ByteLevel"]
    status, shown = run("inspect -t t.json")
    assert status == 0 and r"340 '\x1b[2J'" in shown and "max_length=128" in shown
    assert "missing bytes   7e\n" in shown
    assert "charsmap_bytes=" in run("inspect -t m.model")[1]


@pytest.mark.parametrize(
    ("source", "library"),
    [
        ("bytes.json", "tokenizers"),
        ("ranks --split gpt2", "tiktoken"),
        ("m.model", "sentencepiece"),
    ],
)
def test_verify_agrees(run, source, library):
    status, shown = run(f"verify -t {source} text")
    assert status == 0 and shown.endswith(f"ids equal those of {library}\n")


def test_verify_finds_the_first_difference(run, monkeypatch):
    tok = huozi.load("bytes.json")

    def misread(text):
        return tok.encode(text.replace("the tide", "the\ttide"))

    monkeypatch.setattr(_references, "of_file", lambda *_: _references.Reference("other", misread))
    status, shown = run("verify -t bytes.json text")
    assert status == 1 and shown.startswith("text:2:4: ids differ at ' tide")
    found = json.loads(run("verify -t bytes.json text --json")[1])["difference"]
    assert found["reference"][:1] == tok.encode("\t")


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf", b" \r\n"])
def test_verify_does_not_pass_on_nothing(run, data, tmp_path, monkeypatch):
    (tmp_path / "blank").write_bytes(data)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    for files in ("", "blank", "blank --json"):
        status, shown = run(f"verify -t bytes.json {files}")
        assert (status, shown) == (1, "huozi: the input holds no text, so nothing was verified\n")
    assert run("verify -t bytes.json blank text")[0] == 0


def test_convert(run):
    status, shown = run("convert -t bytes.json t.tiktoken")
    assert status == 0
    ranks = huozi.load("t.tiktoken", **json.loads(shown))
    assert run("convert -t t.tiktoken out --split gpt2 --special-token <|endoftext|>=340")[0] == 0
    for tok in (ranks, huozi.load("out")):
        tiny.assert_ids_of_json(tok, "bytes.json", [*tiny.texts(), "<|endoftext|>"])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("convert -t m.model t.json", "character map"),
        ("convert -t bytes.json t.yaml", "names no format"),
        ("convert -t ranks t.json --special-token x", "token and its id"),
        ("inspect -t absent.json", "absent.json"),
        ("verify -t bytes.json absent", "absent"),
        ("verify -t bytes.json m.model", "not UTF-8"),
    ],
)
def test_a_mistake_gets_one_line(run, command, message):
    status, shown = run(command)
    assert status in (1, 2) and message in shown and shown.count("\n") == 1
