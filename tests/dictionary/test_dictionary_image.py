"""Saved dictionaries: the same ids when opened, and an error when damaged."""

import base64
import contextlib
import pickle
import random
import zlib

import pytest

import huozi

COUNTS = {"研究": 50, "研究生": 9, "生命": 40, "命": 7, "a": 3, "a" * 300 + "b": 1}
VOCAB = {word: id for id, word in enumerate(COUNTS, -2)} | {"?": 99}
TEXT = "研究生命的起源" * 9 + "a" * 900 + "研"
# `build("likeliest")`, as the first release saved it.
FROZEN = """
eNrt2QdwU3UcwPFXqIoIioiKiqJRcdW9q0KBFlr2KKuMEpIApWlS0xQtiOAE3Hsy3HvvjXvj3gNxixP3RvMl30rP887zzvPgzO+u
9/2817y8pL0m75/OLh3Sv6Ksdcu8IAgWd1qwsLSka/GijKeGwtFoLFqZTlbHEnWhwpGjC0KRieF0ZTpWUxsPp2OZfVOnFYSisUgy
GkuFChP18XhBqCazEc98JzSuIR2rjMcmszU+HK+LFYTSDbWxUGGouCqSrkomwqmGUEGoPlFdWRXNHp25t0QyVROOV01ZcYe1mYdR
lZjwx2ayLl1Zm0pGYnV1yRU3SsWyD7TpkalkvPFBplP1iUiYs3qmIOhd1q848zSDwWUVJbS8ZHg5LS7rXr6kYxDkBc2CSGZ79aDJ
zBhZlN/oVtnMynO7bTbt3cwL/mpaFGXboSjIzf9oinO/79zkJje5yU1ucpObf3WWdsm2zOus0Ep/vbV8fZDfdE/mIc/4++Nm/eMz
5a+UP4sZQZv/9Hy/ZaaxyzJf/FDmafbP1Z2b3GZiXtZNj80551XRzf07mJMxrz1d3U+7adpd02JNSzTtoWlPTUs1LdO0l6a9Ne2j
aV9N+2naX9MBmg7UdJCmgzUt13SIpkM1HabpcE1HaFqh6UhNR2k6WtMxmlZqOlbTsKbjNI1oGtU0pul4TSdoOlHTKk0naVqtaVzT
Gk0TmiY1rdX0QE1TmtZpmta0XtPJmh6k6cGaNmg6RdOpmh6i6TRND9V0up4eZN9eMT1M08M1PULTIzU9StOjNZ2pZ/rejOlsTY/R
9FhNj9P0eE1P0PRETU/S9GRNT9H0VE1P0/R0Tc/Q9ExNz9L0bE3P0fRcTedoOlfTeZrO1/Q8Tc/X9AJNL9T0Ik0v1vQSTS/V9DJN
L9f0Ck2v1PQqTa/W9BpNr9X0Ok2v1/QGTW/U9CZNb9b0Fk1v1fQ2TW/X9A5N79T0Lk3v1vQeTRdoeq+m92l6v6YPaPqgpg9p+rCm
j2j6qKaPafq4pk9o+qSmCzV9StOnNX1G02c1fU7T5zV9QdMXNX1J05c1fUXTVzV9TdPXNX1D0zc1XaTpW5ou1vRtTd/R9F1N39P0
fU0/0PRDTT/SdImmH2v6iaafavqZpp9r+oWmSzX9UtOvNP1a0280/VbT7zT9XtMfNP1R0580/VnTXzT9VdNljdfwtPFayEXXcmaa
p2kzTZtrmq/papqurukamrbQdE1NW2q6lqatNG2t6dqarqNpG03X1bStputp2k7T9TXdQNMNNW2v6UaabqzpJpp20HRTTTfTtKOm
m2u6haYhTbfUdCtNt9a0k6bbaLqtpttpur2mO2haoOmOmu6k6c6a7qLprprupunumu6h6Z6a7qXp3pruo+m+mhZqup+m+2t6gKad
Ne2iaZGmXTXtpml3TYs1LdG0h6Y9NS3VtEzTXpr21rSPpn017adpf00HaDpQ00GaDta0XNMhmg7VdJimwzUdoWmFpiM1HaXpaE3H
aFqp6VhNw5qO0zSiaVTTmKbjNZ2gaePnFbRK00l6UpNjq/0H9Xxe31gX5GXXITXuj/zpM5NV3ayzpmUWgh0zC5B2mQXG5CnZ5+sH
h8HvZN27fg==
"""


def build(strategy, vocab=VOCAB):
    frequencies = dict.fromkeys(vocab, 1) | COUNTS if strategy == "likeliest" else None
    return huozi.longest_match(
        vocab, unk="?", fold_unk=False, strategy=strategy, frequencies=frequencies
    )


@pytest.mark.parametrize("strategy", ["longest", "fewest", "likeliest"])
def test_saved_and_pickled_dictionaries_work_on(tmp_path, strategy):
    options = {"frequencies": {"起源": 5, "的": 80}} if strategy == "likeliest" else {}
    path = tmp_path / "words.huozi"
    build(strategy).save(path)
    changed = huozi.load(path).without_tokens(["命"]).with_tokens(["起源", "的"], **options)
    expected = build(strategy).without_tokens(["命"]).with_tokens(["起源", "的"], **options)
    changed.save(path)
    assert pickle.dumps(changed) == pickle.dumps(expected)
    for tok in (changed, huozi.load(path), pickle.loads(pickle.dumps(changed))):
        assert (tok.vocab, tok.encode(TEXT)) == (expected.vocab, expected.encode(TEXT))


def test_a_file_of_the_first_release_opens(tmp_path):
    path = tmp_path / "words.huozi"
    path.write_bytes(zlib.decompress(base64.b64decode(FROZEN)))
    tok = huozi.load(path)
    assert tok.vocab == VOCAB
    assert tok.encode("研究生命的起") == [-2, 0, 99, 99]
    # A stream relies on the stored filter of pairs to know that 研究 is not to be cut.
    stream = tok.encode_stream()
    assert stream.feed("研究") + stream.finish() == [-2]


def test_damage_is_an_error(tmp_path):
    rng, path = random.Random(1), tmp_path / "words.huozi"
    build("longest").save(path)
    data = path.read_bytes()
    for at in (rng.randrange(len(data)) for _ in range(200)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(huozi.HuoziError):
                huozi.load(path)


@pytest.mark.parametrize("strategy", ["longest", "likeliest"])
def test_damage_that_the_checksum_misses_crashes_nothing(tmp_path, strategy):
    rng, path, opened = random.Random(2), tmp_path / "words.huozi", 0
    wide = {chr(0x5000 + i): 100 + i for i in range(1001)}
    for vocab in (VOCAB, VOCAB | wide):
        build(strategy, vocab).save(path)
        saved = path.read_bytes()
        for _ in range(200):
            data = bytearray(saved)
            for _ in range(rng.choice([1, 10, 100])):
                at = rng.randrange(saved.index(b"DICT") + 8, len(data) - 4, 4)
                value = rng.choice([0, 1, rng.randrange(1500), rng.getrandbits(32), 2**32 - 2])
                data[at : at + 4] = value.to_bytes(4, "little")
            data[12:16] = zlib.crc32(data[16:]).to_bytes(4, "little")
            path.unlink()
            path.write_bytes(data)
            with contextlib.suppress(huozi.HuoziError):
                tok = huozi.load(path)
                opened += 1
                for version in (tok, tok.without_tokens(["命"])):
                    assert version.tokenize(TEXT).offsets[-1, 1] == len(TEXT)
                    version.encode_stream().feed(TEXT)
                    pickle.dumps(version)
    assert opened > 100
