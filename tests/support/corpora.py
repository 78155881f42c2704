"""Small corpus files."""

import io
import json
import random
import tarfile

ALPHABET = 'ab  \n\t\r"\\/\x00\x1f\x7fé活字\u2028\ufeff😀{}[],:'


def random_texts(seed, count, longest=300):
    rng = random.Random(seed)
    plain = "abcdefgh " * 20
    return [
        "".join(rng.choices(ALPHABET + plain * rng.randrange(2), k=rng.randrange(longest)))
        for _ in range(count)
    ]


def jsonl(texts, **options):
    return "".join(json.dumps({"text": text}, **options) + "\n" for text in texts).encode()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def tar(data, format=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w", format=format) as archive:
        member = tarfile.TarInfo("a.jsonl")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return out.getvalue()
