"""Regexes and chains that no scanner knows run as tables, with the reference's results."""

import json
import random
import subprocess
import sys

import pytest
import tokenizers

from huozi import _core
from support import pipelines as make
from support.pipelines import assemble, byte_level, metaspace, ours, split, step
from support.texts import BYTES, streamed

RAW = byte_level(regex=False)


def regex(source, behavior="Isolated", invert=False):
    return split({"Regex": source}, behavior, invert)


def replace(source, content):
    return step("Replace", pattern={"Regex": source}, content=content)


CHAINS = {
    "intersections": ([], [regex(r"\p{Han}+| ?[\p{L}&&[^\p{Han}]]+|\s+(?!\S)|\s"), RAW]),
    "possessive": ([], [regex(r"[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,2}|\s*[\r\n]|\s++"), RAW]),
    "nested class": ([], [regex(r" ?[^(\s|[.,!?。，])]+"), RAW]),
    "thousands": ([], [regex(r"\d{1,3}(?=(?:\d{3})*\b)"), byte_level()]),
    "digits of spelled bytes": (
        [],
        [
            step("Punctuation", behavior="Contiguous"),
            byte_level(),
            step("Digits", individual_digits=False),
            regex("[0-9][0-9][0-9]"),
        ],
    ),
    "dropped text": (
        [replace(r"\s+", " "), step("Lowercase")],
        [regex(r"'s|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+", "Removed", True), byte_level()],
    ),
    "anchors": (
        [replace(r"\p{Z}", " "), replace(r"[\x00-\x08\x7f-\x9f]|\p{Cf}|\p{Cs}", "")],
        [regex(" {1,4}"), regex("^ $", "Removed"), regex(r"(?i:\b[cl]|qu)'|\p{P}{1,4}"), RAW],
    ),
    "marks": ([], [metaspace("always"), step("Digits", individual_digits=True), RAW]),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_is_fast_and_exact(name, tmp_path):
    reference = assemble(*CHAINS[name], BYTES)
    tok, rng = ours(reference, tmp_path), random.Random(0)
    assert _core.slow_paths(tok) == []
    texts = [make.text(rng, 40) for _ in range(60)] + ["l'an 1234567 \x85\x9f\x7f²  Qu'il\n \n"]
    for text in [*texts, "".join(texts) * 8]:
        expected = reference.encode(text)
        assert tok.encode(text) == expected.ids
        assert tok.tokenize(text).word_ids == expected.word_ids
    for text in texts:
        assert streamed(tok, text, rng) == reference.encode(text).ids


@pytest.mark.parametrize("seed", range(6))
def test_pieces_of_spelled_bytes_are_cut_only_where_no_token_crosses(seed, tmp_path):
    rng = random.Random(seed)

    def clause(characters):
        return "".join(rng.choices(characters, k=rng.randint(1, 30)))

    # The characters that training never sees have bytes with no token, which are dropped.
    known = "活字印刷の术，한a 1"
    empty = step("BPE", vocab={}, merges=[])
    reference = assemble(*CHAINS["digits of spelled bytes"], empty)
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=40 + 15 * seed, show_progress=False)
    reference.train_from_iterator([clause(known) for _ in range(40)], trainer)
    tok = ours(reference, tmp_path)
    for text in [clause(known + "泥宝é" * (seed % 2)) for _ in range(300)]:
        assert tok.encode(text) == reference.encode(text).ids


def test_inspect_says_why_a_pipeline_is_slow(tmp_path):
    ours(assemble([replace("a*", "b")], [regex(r"(.)\1"), RAW], BYTES), tmp_path)
    command = [sys.executable, "-m", "huozi", "inspect", "-t", tmp_path / "tokenizer.json"]
    reasons = json.loads(subprocess.check_output([*command, "--json"]))["slow_paths"]
    for reason, cause in zip(reasons, ["empty string", "back-reference", "safe cut"], strict=True):
        assert cause in reason
    assert f"slow paths      {reasons[0]}" in subprocess.check_output(command, text=True)
