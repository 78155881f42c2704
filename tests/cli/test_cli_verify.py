"""`huozi verify` on folders, and the step that it blames."""

import json

import pytest
from tokenizers import Tokenizer, normalizers, pre_tokenizers, processors

from huozi.cli import _references, main
from support import tiny
from support.tiny import write


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").mkdir()
    write(tmp_path / "model/tokenizer.json", tiny.tokenizer_json("bytes"))
    write(tmp_path / "text", "the sea <|endoftext|> Boats left the tide 2045\n")

    def run(config=None, *options):
        config = {"tokenizer_class": "PreTrainedTokenizerFast"} | (config or {})
        write(tmp_path / "model/tokenizer_config.json", config)
        status = main(["verify", "-t", "model", "text", *options])
        return status, "".join(capsys.readouterr())

    return run


def test_a_folder_is_compared_with_both_libraries(run):
    status, shown = run()
    first, second = shown.splitlines()
    assert status == 0 and first.endswith("those of tokenizers") and "of transformers " in second


def without_merges(backend):
    document = json.loads(backend.to_str())
    document["model"]["merges"] = []
    backend.model = Tokenizer.from_str(json.dumps(document)).model


CHANGES = {
    "added tokens": lambda backend: backend.add_tokens(["the tide"]),
    "normalizer": lambda backend: setattr(backend, "normalizer", normalizers.Lowercase()),
    "pre-tokenizer": lambda backend: setattr(
        backend,
        "pre_tokenizer",
        pre_tokenizers.Sequence([pre_tokenizers.Split("e", "isolated"), backend.pre_tokenizer]),
    ),
    "model": without_merges,
    "template": lambda backend: setattr(
        backend, "post_processor", processors.BertProcessing(("a", 1), ("b", 2))
    ),
}


@pytest.mark.parametrize("step", CHANGES)
def test_the_step_is_named_where_transformers_departs(run, monkeypatch, step):
    of_folder = _references.of_folder

    def departing(folder):
        reference = of_folder(folder)
        CHANGES[step](reference.backend)
        return reference

    monkeypatch.setattr(_references, "of_folder", departing)
    status, shown = run()
    assert status == 1 and f"the step that differs: {step}\n" in shown
    assert "departs from the model's own file" in shown
    result = json.loads(run(None, "--json")[1])
    assert result["difference"]["step"] == step and result["library"].startswith("transformers")
    assert result["comparisons"][0]["difference"] is None


def test_transformers_is_not_blamed_where_huozi_leaves_the_file(run, monkeypatch):
    def of_file_alone(folder):
        return _references.of_file(f"{folder}/tokenizer.json", "TokenizerJson", None)

    monkeypatch.setattr(_references, "of_folder", of_file_alone)
    status, shown = run({"added_tokens_decoder": {"341": {"content": "tide", "special": False}}})
    assert status == 1 and "differs: added tokens" in shown and "departs" not in shown


def test_a_folders_code_never_runs(run, tmp_path):
    write(tmp_path / "model/own.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"tokenizer_class": "OwnTokenizer", "auto_map": {"AutoTokenizer": ["own.Own", None]}}
    status, shown = run(own)
    assert status == 0 and "not compared: AutoTokenizer cannot load" in shown
    assert not (tmp_path / "ran").exists()
