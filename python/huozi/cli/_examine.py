"""`huozi inspect` and `huozi verify`."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from huozi import _core
from huozi._arguments import require
from huozi._escaping import printable
from huozi.cli._common import (
    corpus_options,
    documents,
    json_option,
    label,
    split_option,
    tokenizer_option,
)
from huozi.errors import InvalidValueError, MissingExtraError, UnsupportedError
from huozi.loading import load, resolve
from huozi.tokenizer import Tokenizer

_STAGES = ["normalizer", "pre_tokenizer", "model", "post_processor", "decoder"]
_TOKENS_SHOWN = 20
_CONTEXT_TOKENS = 4


def _steps(step: dict[str, Any] | None) -> list[dict[str, Any]]:
    """A stage as a list of steps, with each character map reduced to its size."""
    if step is None:
        return []
    if step["type"] == "Sequence":
        inner = next(value for value in step.values() if isinstance(value, list))
        return [each for item in inner for each in _steps(item)]
    if "precompiled_charsmap" in step:
        step["charsmap_bytes"] = len(base64.b64decode(step.pop("precompiled_charsmap")))
    if step.get("denormalizer"):
        step["denormalizer"] = _steps(step["denormalizer"])[0]
    if step["type"] == "TemplateProcessing":
        for form in ("single", "pair"):
            slots = [item for piece in step[form] for item in piece.items()]
            step[form] = " ".join(
                f"{'$' * (kind == 'Sequence')}{slot['id']}:{slot['type_id']}"
                for kind, slot in slots
            )
    return [{key: value for key, value in step.items() if key not in ("special_tokens", "flags")}]


def _report(tok: Tokenizer) -> dict[str, Any]:
    about = json.loads(_core.describe(tok))
    return {
        "vocab_size": tok.vocab_size,
        **{stage: _steps(about[stage]) for stage in _STAGES},
        "special_tokens": [token for token in about["added_tokens"] if token["special"]],
        "added_tokens": [token for token in about["added_tokens"] if not token["special"]],
        "roles": about["roles"],
        "chat_templates": list(about["chat_templates"]),
        **{key: about[key] for key in ("truncation", "padding", "missing_bytes")},
    }


def _fields(fields: dict[str, Any]) -> str:
    """The type, then each field that is set."""
    shown = [
        key if value is True else f"{key}={json.dumps(value, ensure_ascii=False)}"
        for key, value in fields.items()
        if key != "type" and value is not False and value not in (None, "", [])
    ]
    return " ".join([fields.get("type", ""), *shown]).strip()


def _rows(report: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    yield "vocab size", [str(report["vocab_size"])]
    for stage in _STAGES:
        yield stage.replace("_", "-"), [_fields(step) for step in report[stage]]
    for kind in ("special_tokens", "added_tokens"):
        tokens = report[kind]
        lines = [
            f"{token['id']} {token['content']!r} "
            + _fields({key: token[key] for key in ("lstrip", "rstrip", "single_word")})
            for token in tokens[:_TOKENS_SHOWN]
        ]
        if len(tokens) > _TOKENS_SHOWN:
            lines.append(f"and {len(tokens) - _TOKENS_SHOWN} more (see --json)")
        yield kind.replace("_", " "), lines
    yield "roles", [_fields(report["roles"])] if report["roles"] else []
    yield "chat templates", report["chat_templates"]
    for key in ("truncation", "padding"):
        yield key, [f"{_fields(report[key])} (stored, never applied)"] if report[key] else []
    missing = report["missing_bytes"]
    if missing is None:
        yield "missing bytes", ["the model has no tokens for bytes"]
    else:
        yield "missing bytes", [bytes(missing).hex(" ")] if missing else []


@click.command()
@tokenizer_option
@split_option
@json_option
def inspect(tokenizer: str, split: str | None, as_json: bool) -> None:
    """Show a tokenizer's pipeline, special tokens and stored settings."""
    report = _report(load(tokenizer, split=split))
    if as_json:
        click.echo(json.dumps(report))
        return
    for heading, lines in _rows(report):
        for number, line in enumerate(lines or ["none"]):
            click.echo(f"{'' if number else heading:16}{printable(line)}".rstrip())


def _library(name: str) -> Any:
    return require(name, "verifying this format", name.partition(".")[0])


def _reference(path: str, format: str, tok: Tokenizer) -> tuple[str, Callable[[str], list[int]]]:
    """The library that defines the format, and its encoder for the file."""
    if format == "TokenizerJson":
        backend = _library("tokenizers").Tokenizer.from_file(path)
        backend.no_truncation()
        backend.no_padding()
        return "tokenizers", lambda text: backend.encode(text).ids
    if format == "SentencePiece":
        return "sentencepiece", _library("sentencepiece").SentencePieceProcessor(path).encode
    if format == "Tekken":
        tekken = _library("mistral_common.tokens.tokenizers.tekken").Tekkenizer.from_file(path)
        return "mistral-common", lambda text: tekken.encode(text, bos=False, eos=False)
    if format == "Ranks":
        words = Path(path).read_text("utf-8-sig").split()
        ranks = dict(zip(map(base64.b64decode, words[::2]), map(int, words[1::2]), strict=True))
        encoding = _library("tiktoken").Encoding(
            path, pat_str=_core.split_regex(tok), mergeable_ranks=ranks, special_tokens={}
        )
        return "tiktoken", encoding.encode_ordinary
    raise UnsupportedError(f"no other library defines the ids of {path}; convert it to verify it")


def _difference(tok: Tokenizer, text: str, special: Any, theirs: list[int]) -> dict[str, Any]:
    """Where the ids first differ, and what each side has from there. Empty if they agree."""
    ours = tok.encode(text, special=special)
    if ours == theirs:
        return {}
    pairs = enumerate(zip(ours, theirs, strict=False))
    at = next((at for at, (a, b) in pairs if a != b), min(len(ours), len(theirs)))
    offsets = tok.tokenize(text, special=special).offsets
    start = int(offsets[at][0]) if at < len(offsets) else len(text)
    return {
        "token": at,
        "line": text.count("\n", 0, start) + 1,
        "column": start - text.rfind("\n", 0, start),
        "text": text[start : start + 40],
        "huozi": ours[at : at + _CONTEXT_TOKENS],
        "reference": theirs[at : at + _CONTEXT_TOKENS],
    }


@click.command()
@tokenizer_option
@click.argument("files", nargs=-1)
@split_option
@corpus_options
@json_option
def verify(
    tokenizer: str,
    files: tuple[str, ...],
    split: str | None,
    field: str,
    read_as: str | None,
    as_json: bool,
) -> int:
    """Compare ids on FILES, or standard input, with the library that defines the format.

    Prints the first difference, and then exits with status 1.
    """
    path, format = _core.locate(resolve(tokenizer)[0])
    tok = load(path, split=split)
    special = "parse" if format == "TokenizerJson" else "text"
    result: dict[str, Any] = {"tokens": 0, "difference": None}
    try:
        result["library"], encode = _reference(path, format, tok)
    except (MissingExtraError, UnsupportedError):
        raise
    except Exception as error:  # tokenizers raises nothing more specific
        raise click.ClickException(f"the reference library cannot load {path}: {error}") from error
    has_text = False
    for file, document, text in documents(files or ("-",), field, read_as):
        name = label(file)
        has_text |= bool(text.strip())
        try:
            theirs = encode(text)
        except Exception as error:
            raise click.ClickException(f"{name}: {result['library']} failed: {error}") from error
        result["tokens"] += len(theirs)
        if found := _difference(tok, text, special, theirs):
            result["difference"] = {"file": name, "document": document, **found}
            break
    found = result["difference"]
    if not (found or has_text):
        raise InvalidValueError("the input holds no text, so nothing was verified")
    if as_json:
        click.echo(json.dumps(result))
    elif found:
        place = "{file}, document {document}" if found["document"] else "{file}"
        message = place + ":{line}:{column}: ids differ at {text!r}"
        click.echo(printable(message.format(**found)))
        click.echo(f"  huozi: {found['huozi']}\n  {result['library']}: {found['reference']}")
    else:
        click.echo(f"all {result['tokens']} ids equal those of {result['library']}")
    return 1 if found else 0
