"""Times huozi and its peers on your own text, and gives its speed over the fastest exact peer's.

Each run is a fresh process that sees its text once. The libraries take turns, and the best round
counts. A library whose answer differs from the reference's is marked, and if that is huozi, its
ratio is 0. `python3 scripts/dev.py peers` installs the peers.
"""

from __future__ import annotations

import argparse
import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

from engines import REFERENCE
from jobs import JOBS, Result, codec


def locate(vocab: str) -> Path:
    """A file, or the `tokenizer.json` of a Hub id."""
    if Path(vocab).is_file():
        return Path(vocab)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(vocab, "tokenizer.json"))


def run(job: str, name: str, vocab: Path, corpus: Path) -> Result:
    command = [sys.executable, Path(__file__).with_name("jobs.py"), job, name, vocab, corpus]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        return {"failure": (done.stderr.strip().splitlines() or ["killed"])[-1][:200]}
    return json.loads(done.stdout.splitlines()[-1])


def measure(job: str, vocab: Path, corpus: Path, peers: list[str], rounds: int) -> dict[str, Any]:
    how, names = JOBS[job]
    reference = REFERENCE.get(vocab.suffix) if how is codec else names[1]
    if reference is None:
        sys.exit(f"{vocab}: the reference is chosen by the suffix, one of {', '.join(REFERENCE)}")
    needed = ["huozi", reference]
    names = [name for name in names if name in (needed + peers if peers else names)]
    results = {name: run(job, name, vocab, corpus) for name in names}
    for name in needed:
        if "failure" in results[name]:
            sys.exit(f"{name} failed: {results[name]['failure']}")
    failures = {name: result["failure"] for name, result in results.items() if "failure" in result}
    results = {name: result for name, result in results.items() if name not in failures}
    for result in results.values():
        result["exact"] = result["check"] == results[reference]["check"]
    exact = [name for name in results if name != "huozi" and results[name]["exact"]]

    def seconds(name: str) -> float:
        return results[name]["s"]

    # Another round would not make a peer that is far behind the fastest.
    close = [name for name in exact if seconds(name) < 2 * min(map(seconds, exact))]
    for name in ["huozi", *close] * (rounds - 1):
        results[name]["s"] = min(seconds(name), run(job, name, vocab, corpus)["s"])
    fastest = min(exact, key=seconds)
    return {
        "ratio": seconds(fastest) / seconds("huozi") if results["huozi"]["exact"] else 0.0,
        "peer": fastest,
        "results": {name: results[name] for name in sorted(results, key=seconds)},
        "failures": failures,
    }


def describe(row: dict[str, Any]) -> str:
    lines = ["{job} {vocab} {corpus}: {ratio:.2f}x {peer}".format(**row)]
    for name, result in row["results"].items():
        speed = f"{result['mb'] / result['s']:9.1f} MB/s" if result["mb"] else ""
        notes = [result.get("note", ""), "" if result["exact"] else "DIFFERS"]
        lines.append(" ".join([f"  {name:24}{result['s'] * 1e3:10.1f} ms{speed}", *notes]).rstrip())
    if row["failures"]:
        lines.append(f"  not installed, or unable to do this job: {', '.join(row['failures'])}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument(
        "--vocab",
        nargs="+",
        default=["openai-community/gpt2"],
        help="Hub ids or files (.json, .model, ENCODING.tiktoken); for match, word lists",
    )
    parser.add_argument(
        "--corpus",
        nargs="+",
        type=Path,
        required=True,
        help='UTF-8 text, or .jsonl with a "text" field; either may be .gz',
    )
    parser.add_argument("--peers", nargs="+", default=[], help="only these, and the reference")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path, help="append each row to this file, for chart.py")
    args = parser.parse_args()
    if unknown := set(args.peers) - set(JOBS[args.job][1]):
        parser.error(f"{args.job} has no peer {unknown.pop()}, only {JOBS[args.job][1][1:]}")
    ratios = []
    for vocab in args.vocab:
        for corpus in args.corpus:
            row = {"job": args.job, "vocab": Path(vocab).name, "corpus": corpus.name.split(".")[0]}
            row |= measure(args.job, locate(vocab), corpus, args.peers, args.rounds)
            print(describe(row), flush=True)
            ratios.append(row["ratio"])
            if args.json:
                with args.json.open("a", encoding="utf-8") as rows:
                    print(json.dumps(row), file=rows)
    mean = math.prod(ratios) ** (1 / len(ratios))
    print(f"{mean:.2f}x the fastest exact peer (geometric mean), worst {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
