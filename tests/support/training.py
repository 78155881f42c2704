"""Texts to train on."""

import random

AWKWARD = [
    "",
    "  a\t\r\n\n",
    "▁ a▁▁b",
    "<0x41><unk></w>",
    "\0\x7f",
    "é e\u0301 👩‍👩‍👧",
    "未见过的字",
]


def prose(seed, lines=300):
    rng = random.Random(seed)
    syllables = ["ta", "ri", "on", "st", "é", "ng", "活", "字", "印", "7", "_", "The", "'s"]
    words = ["".join(rng.choices(syllables, k=rng.randint(1, 4))) for _ in range(lines)]
    gaps = [" "] * 8 + [", ", "。", "  ", "\t"]
    return [
        "".join(words[int(lines ** rng.random()) - 1] + rng.choice(gaps) for _ in range(12)) + "\n"
        for _ in range(lines)
    ]


def tokens(tok):
    return [tok.id_to_token(id) for id in range(tok.vocab_size)]
