"""Times an accelerated tokenizer against the plain one: `drop_ins.py CORPUS MODEL...`.

The two take turns on the same inputs, each of which they see once, and a figure is the median of
the ratios of those turns. The last job needs `langchain-text-splitters`.
"""

import statistics
import sys
import time
from pathlib import Path

from langchain_text_splitters import RecursiveCharacterTextSplitter
from transformers import AutoTokenizer, logging

import huozi
from jobs import read

TURNS = 15


def calls(**options):
    return lambda tok, inputs: [tok(each, **options)["input_ids"] for each in inputs]


def tokenize(tok, inputs):
    return list(map(tok.tokenize, inputs))


def split(tok, inputs):
    splitter = RecursiveCharacterTextSplitter.from_huggingface_tokenizer(
        tok, chunk_size=256, chunk_overlap=0
    )
    return list(map(splitter.split_text, inputs))


#: name -> (what an input is, how many make a turn, the work)
JOBS = {
    "ids, a word": ("words", 500, calls()),
    "ids, a line": ("lines", 300, calls()),
    "ids, 256 lines": ("batches", 2, calls(padding=True)),
    "offsets, a word": ("words", 500, calls(return_offsets_mapping=True)),
    "offsets, a line": ("lines", 300, calls(return_offsets_mapping=True)),
    "offsets, 256 lines": ("batches", 2, calls(return_offsets_mapping=True, padding=True)),
    "offsets, a document": ("documents", 4, calls(return_offsets_mapping=True)),
    "`tokenize`, a word": ("words", 500, tokenize),
    "`tokenize`, a line": ("lines", 300, tokenize),
    "`tokenize`, a document": ("documents", 4, tokenize),
    "LangChain's splitter": ("documents", 4, split),
}


def inputs_by_kind(corpus):
    documents = read(corpus, 8)
    lines = [line for document in documents for line in document.splitlines() if line]
    return {
        "words": [word for line in lines[:20_000] for word in line.split()],
        "lines": lines,
        "batches": [lines[at : at + 256] for at in range(0, len(lines), 256)],
        "documents": [document[:20_000] for document in documents],
    }


def gain(model, inputs, count, work):
    plain = AutoTokenizer.from_pretrained(model)
    accelerated = huozi.accelerate(AutoTokenizer.from_pretrained(model))
    if plain.pad_token is None:
        plain.pad_token = accelerated.pad_token = plain.eos_token
        huozi.accelerate(accelerated)

    def timed(tok, part):
        start = time.perf_counter()
        result = work(tok, part)
        return time.perf_counter() - start, result

    ratios = []
    for turn in range(TURNS):
        part = inputs[turn * count : (turn + 1) * count]
        order = (plain, accelerated) if turn % 2 else (accelerated, plain)
        timings = {tok is plain: timed(tok, part) for tok in order}
        (before, expected), (after, found) = timings[True], timings[False]
        if not part or found != expected:
            sys.exit("the results differ" if part else "the corpus is too small")
        ratios.append(before / after)
    return statistics.median(ratios)


def main(corpus, *models):
    logging.set_verbosity_error()
    inputs = inputs_by_kind(Path(corpus))
    print("| |", " | ".join(models), "|")
    print("|---|" + "---|" * len(models))
    for name, (kind, count, work) in JOBS.items():
        gains = [f"{gain(model, inputs[kind], count, work):.2f}×" for model in models]
        print(f"| {name} |", " | ".join(gains), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
