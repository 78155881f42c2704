"""Fuzzes the readers that are written in Python. A damaged file may raise only huozi's errors.

The argument is the number of files to try on each reader.
"""

import contextlib
import io
import json
import os
import random
import re
import resource
import sys
import tempfile
from pathlib import Path

import huozi
from huozi import cli

WORD_LISTS = [
    "new york\n北京\n",
    "北京 34488 ns\n研究 50 vn\n",
    'id,word,frequency\n1,"a,b",0.5\n-1,UNK,3\n',
    "a\t1\nb\t0\n",
    "a;1,5\nb|2\n",
    '{"北京": 7, "UNK": -1}',
    '[["北京", 7], ["a", 1e3]]',
    '[{"word": "北京", "id": 7, "frequency": 2}]',
]
PARTS = [*"\n\r\t ,;|\"'[]{}:-.\0\ufeff²٣", "null", "true", "[]", "{}", '""', '"\\ud800"', "word"]
PARTS += ["0", "-1", "1.5", "1e999", "nan", "NaN", str(2**31), str(2**64), "9" * 5000]


def damaged(text, rng):
    """`text` with a few of its words, strings or characters replaced, added or removed."""
    parts = re.findall(r'"[\w.-]*"|\w+|.', text, re.DOTALL)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(parts) + 1)
        parts[at : at + rng.choice([0, 1, 1])] = rng.choices(PARTS + parts, k=rng.choice([0, 1, 1]))
    return "".join(parts).encode()


def word_list(path, rng):
    tok = huozi.longest_match(path, strategy=rng.choice(["longest", "likeliest"]))
    tok.decode(tok.encode("".join(tok.vocab)))


def ids(path, rng):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert cli.main(["decode", "-t", "words.huozi", "--json", path]) in (0, 1)


def manifest(path, rng):
    shards = huozi.Shards(Path(path).parent, rng.choice(["train", "val"]))
    for items in (shards, shards.windows(2)):
        for index in range(min(len(items), 9)):
            items[index], items[~index]
    shards.verify()


def main(rounds):
    tok = huozi.longest_match({"a": 1, "b": 2, "UNK": 0})
    tok.save("words.huozi")
    Path("a.txt").write_text("ab\nba\nabba\n")
    shards = huozi.shard(tok, "a.txt", "out", read_as="lines", eod=None, shard_tokens=4)
    for read, path, seeds in [
        (word_list, "words.txt", WORD_LISTS),
        (ids, "ids.txt", ["[1, 2, 0]\n", '"1";2.0\r\n1 2']),
        (manifest, "out/manifest.json", [json.dumps(shards.manifest, separators=",:")]),
    ]:
        for _ in range(rounds):
            rng = random.Random()
            Path(path).write_bytes(content := damaged(rng.choice(seeds), rng))
            try:
                with contextlib.suppress(huozi.HuoziError):
                    read(path, rng)
            except BaseException:
                print(f"{read.__name__} failed on {content!r}")
                raise


if __name__ == "__main__":
    # A reader that loops should fail, and not take all of the machine's memory.
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(int(sys.argv[1]))
