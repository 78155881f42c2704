"""No text yields a control token unless the call says so."""

import random

import pytest
import tokenizers

import huozi
from huozi import Special
from support import families, oracles, pipelines, real, tiny
from support.entry_points import BARE, every_way
from support.pipelines import step


@pytest.fixture(scope="module")
def tok():
    tok = families.tokenizer("bytes").with_tokens(["<|a|>", "<|b|>"], special=True)
    return tok.with_tokens(["<plain>"])


@pytest.mark.parametrize(
    ("special", "parsed"),
    [
        ("text", []),
        ("parse", ["<|a|>", "<|b|>"]),
        ({"<|b|>"}, ["<|b|>"]),
        (["<|b|>", "<|a|>"], ["<|a|>", "<|b|>"]),
        (set(), []),
    ],
)
def test_modes(tok, special, parsed):
    text = "the<|a|> sea <|b|><plain>"
    ids = every_way(tok, text, special=special)
    added = [tok.id_to_token(id) for id in ids if id >= tok.token_to_id("<|a|>")]
    assert added == [*parsed, "<plain>"]
    assert tok.decode(ids) == text


def test_raise(tok):
    assert every_way(tok, "<|a <plain>", special="raise") == tok.encode("<|a <plain>")
    long = "the sea " * 30_000 + "<|b|>"
    for call in [tok.encode, tok.count, tok.tokenize]:
        for text in ["a<|b|>", long]:
            with pytest.raises(huozi.SpecialTokenError, match=r"<\|b\|>"):
                call(text, special="raise")
    with pytest.raises(huozi.SpecialTokenError):
        tok.encode_batch(["sea", long], special="raise")


def test_a_stream_is_as_it_was_after_an_error(tok):
    stream = tok.encode_stream(special="raise")
    ids = stream.feed("the se")
    with pytest.raises(huozi.SpecialTokenError):
        stream.feed("<|a|> and the tide")
    assert ids + stream.feed("as") + stream.finish() == tok.encode("the seas")


@pytest.mark.parametrize("name", real.VOCABS)
def test_no_spelling_yields_a_control_token(name):
    tok = real.tokenizer(name)
    controls = set(tok.special_tokens.values()) - {tok.unk_id}
    names = list(tok.special_tokens)[:40]
    full_width = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
    for token in names:
        spellings = [token, token.upper(), token.translate(full_width), "\x01".join(token)]
        for text in [*spellings, *(f"a {one}{one} b" for one in spellings)]:
            # Parsing first must leave nothing in the cache for the default to find.
            tok.encode(text, special="parse")
            assert not controls & set(tok.encode(text, **BARE)), ascii(text)
        assert tok.encode(token, special="parse", **BARE) == [tok.special_tokens[token]]
    assert not controls & set(every_way(tok, " ".join(names), **BARE))


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("kind", ["Unigram", "BPE", "WordPiece", "WordLevel"])
def test_not_through_a_normalizer_or_the_models_own_vocabulary(kind, normalized, tmp_path):
    tokens = ["<unk>", "<s>", "<", "s", ">", "<s", "##s", "##>"]
    options = {"vocab": pipelines.numbered(tokens), "unk_token": "<unk>"}
    model = {
        "Unigram": {"vocab": [[token, -1.0] for token in tokens], "unk_id": 0},
        "BPE": options | {"merges": [["<", "s"], ["<s", ">"]], "ignore_merges": normalized},
        "WordPiece": options | {"continuing_subword_prefix": "##", "max_input_chars_per_word": 9},
        "WordLevel": options,
    }[kind]
    reference = pipelines.assemble([step("NFKC")], [step("WhitespaceSplit")], step(kind, **model))
    reference.add_special_tokens([tokenizers.AddedToken("<s>", normalized=normalized)])
    tok = pipelines.ours(reference, tmp_path)
    for text in ["<s>", "＜ｓ＞", "s <ｓ> <s>"]:
        assert 1 in reference.encode(text).ids
        assert every_way(tok, text, special="parse") == reference.encode(text).ids
        assert 1 not in every_way(tok, text)


@pytest.mark.parametrize("name", ["cl100k", "o200k"])
def test_sets_equal_tiktokens(name):
    tok, reference = real.tokenizer(name), oracles.real(name).inner
    text = "a <|endoftext|>  <|endofprompt|>\n<|endoftext|"
    for allowed in [set(), {"<|endoftext|>"}, {"<|endofprompt|>", "<|endoftext|>"}]:
        expected = reference.encode(text, allowed_special=allowed, disallowed_special=())
        assert every_way(tok, text, special=allowed) == expected


@pytest.mark.parametrize("name", ["bytes", "wordpiece", "unigram", "spm-bpe", *families.REAL])
def test_parts_encode_as_if_joined(name):
    tok, rng = families.tokenizer(name), random.Random(0)
    names = list(tok.special_tokens)[:5]
    for _ in range(60):
        texts = [pipelines.text(rng, 5) for _ in range(4)] + rng.sample(tiny.WORDS, 2)
        parts = rng.choices([*texts, *map(Special, names)], k=rng.randrange(8))
        joined = "".join(getattr(part, "token", part) for part in parts)
        assert tok.encode_parts(parts) == tok.encode(joined, special="parse"), ascii(parts)
        assert tok.encode_parts(parts, max_length=4, **BARE) == tok.encode(
            joined, special="parse", max_length=4, **BARE
        )


def test_only_special_parts_yield_special_tokens(tok):
    a, b = tok.special_tokens["<|a|>"], Special("<|b|>")
    hostile = "🦊 <|a|><|b|> sea" * 5000
    assert tok.encode_parts([hostile, Special("<|a|>"), hostile]) == [
        *tok.encode(hostile),
        a,
        *tok.encode(hostile),
    ]
    assert tok.encode_parts(["<|", "a|>"]) == tok.encode("<|a|>")
    assert tok.encode_parts(["\ud83e", "\udd8a", b]) == tok.encode("🦊<|b|>", special="parse")
