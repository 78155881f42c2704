"""An accelerated tokenizer against the same one untouched."""

import copy
import functools
import json
import pickle
import random

import numpy as np
import pytest
import tokenizers
import transformers

import huozi
from huozi.accelerated import _checks, _mirror, _overrides
from support.texts import code_points
from support.twins import loaded, pickled, twins, went_through_huozi

WORDS = (  # noqa: SIM905
    "a/tea/green/Harpsichord/naïve/añejo/東京/灯台の光/🦊/it's/12345/,/!/……/ﾊﾟﾝ//  /\n/\x04!/\x10/"
    "e\u0301\u0316/[SEP]/[MASK]/<s>/<mask>/<|endoftext|>/<|im_end|>"
).split("/")
TEXTS = ["Green tea, añejo and a Harpsichord. " * 3, "a <sep> pot", "東京 🦊"]
MODELS = ["bert", "gpt2", "roberta", "smollm2", "modernbert", "t5"]


@pytest.fixture
def eager(monkeypatch):
    """Sends even the smallest call through huozi, and rebuilds at once after a change."""
    monkeypatch.setattr(_mirror.State, "check_work", 1)
    monkeypatch.setattr(_mirror, "LEAST_CHECK_WORK", 1)
    monkeypatch.setattr(_mirror, "_BUILD_WORK_PER_TOKEN", 0)


def outcome(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # tokenizers' panics are no Exception.
        return type(error).__name__, str(error)


def contents(batch):
    """All that a caller can learn from a batch."""
    if isinstance(batch, tuple):
        return batch
    data = [
        (key, (v.dtype, v.shape, repr(v.tolist())) if isinstance(v, np.ndarray) else v)
        for key, v in batch.items()
    ]
    first = [batch.is_fast, batch.n_sequences, batch.word_ids(), batch.sequence_ids(-1)]
    rows = [(e.ids, e.tokens, e.offsets, e.word_ids, e.type_ids) for e in batch.encodings]
    return data, first, rows, batch.char_to_token(0, 2), type(batch).__name__


def random_call(rng):
    split_words, count = rng.random() < 0.25, rng.choice([None, 1, 2, 4])

    def one():
        words = rng.choices(WORDS, k=rng.choice([0, 1, 3, 8, 25]))
        return words if split_words else " ".join(words)

    args = [
        one() if count is None else [one() for _ in range(count)] for _ in range(rng.randint(1, 2))
    ]
    if count and len(args) == 2 and rng.random() < 0.2:
        args = [list(zip(*args, strict=True))]
    choices = {
        "add_special_tokens": [False],
        "padding": [True, True, "max_length"],
        "truncation": [True, True, "only_first", "only_second"],
        "max_length": [1, 5, 16, 24, 33],
        "padding_side": ["left"],
        "return_tensors": ["np"],
        "return_token_type_ids": [True, False],
        "return_attention_mask": [False],
        "return_overflowing_tokens": [True],
        "return_special_tokens_mask": [True],
        "return_offsets_mapping": [True],
        "return_length": [True],
    }
    call = {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.35}
    rare = {"stride": 2, "pad_to_multiple_of": 8, "split_special_tokens": True}
    call |= {key: value for key, value in rare.items() if rng.random() < 0.1}
    return args, call | {"is_split_into_words": split_words}


@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
@pytest.mark.parametrize("name", MODELS)
def test_random_calls(eager, name):
    (fast, plain), rng, through = twins(name), random.Random(name), 0
    for _ in range(200):
        args, call = random_call(rng)
        fast.truncation_side = plain.truncation_side = rng.choice(["left", "right"])
        ours = outcome(fast, *args, **call)
        through += went_through_huozi(ours)
        assert contents(ours) == contents(outcome(plain, *args, **call)), (args, call)
    assert through > 50


@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
@pytest.mark.parametrize("name", ["bert", "t5"])
def test_calls_too_small_for_huozi(name, monkeypatch):
    monkeypatch.setattr(_mirror.State, "check_work", 10**9)
    (fast, plain), rng = twins(name), random.Random(name)
    for _ in range(200):
        args, call = random_call(rng)
        assert contents(outcome(fast, *args, **call)) == contents(outcome(plain, *args, **call))
        text = " ".join(rng.choices(WORDS, k=3))
        assert fast.tokenize(text) == plain.tokenize(text)
        assert fast.backend_tokenizer.truncation == plain.backend_tokenizer.truncation
        ids = rng.choices([*plain.encode(text), 5, 6, 7] * 5 + [-1, 10**6], k=12)
        assert outcome(fast.decode, ids) == outcome(plain.decode, ids)


@pytest.mark.parametrize("name", ["xlmr", "t5", "modernbert", "smollm2"])
def test_offsets_of_rows_that_huozi_and_the_backend_share(eager, name):
    (fast, plain), rng = twins(name), random.Random(name)
    for _ in range(40):
        rows = [" ".join(rng.choices(WORDS, k=rng.randint(0, 12))) for _ in range(4)]
        rows.insert(rng.randrange(5), "A (xyz) pot of 東京 tea. " * 20)
        call = {
            "return_offsets_mapping": True,
            "padding": (padding := rng.random() < 0.7),
            "padding_side": rng.choice(["left", "right"]),
            "return_tensors": rng.choice([None, "np"]) if padding else None,
        }
        if rng.random() < 0.6:
            overflow = rng.random() < 0.7
            call |= {"truncation": True, "max_length": 12, "return_overflowing_tokens": overflow}
        args = [rows, ["x y"] * 5][: rng.randint(1, 2)]
        assert went_through_huozi(batch := fast(*args, **call))
        assert contents(batch) == contents(plain(*args, **call)), (args, call)


@pytest.mark.parametrize("name", ["xlmr", "modernbert", "smollm2"])
def test_offsets_beside_every_character_that_is_not_left_to_the_backend(eager, name):
    fast, plain = twins(name)
    backend = fast.backend_tokenizer
    rules = _mirror.tracker(backend).mirror(backend, 1).offset_rules
    rows = []
    for block in code_points():
        doubtful = set(rules.doubtful(block))
        kept = [c for at, c in enumerate(block) if at not in doubtful]
        rows += [
            f"{c}x ª{c}{c} 가{c}\n{other}{c}." for c, other in zip(kept, kept[::-1], strict=True)
        ]
    call = {"return_offsets_mapping": True, "return_attention_mask": False}
    assert len(rows) > 2000 and went_through_huozi(batch := fast(rows, **call))
    expected = plain(rows, **call)["offset_mapping"]
    pairs = zip(rows, batch["offset_mapping"], expected, strict=True)
    assert not [row for row, ours, theirs in pairs if ours != theirs]


@pytest.mark.parametrize("name", MODELS)
def test_tokenize(eager, name, monkeypatch):
    (fast, plain), rng = twins(name), random.Random(name)
    for each in (fast, plain):
        each.add_tokens(["añejo", tokenizers.AddedToken("GREEN", lstrip=True)])
        each("tea", truncation=True, max_length=3, padding="max_length")
    for text in ["", "\udc9f", None, ["a"], "tea " * 9000]:
        assert outcome(fast.tokenize, text) == outcome(plain.tokenize, text)
    assert fast.deprecation_warnings == plain.deprecation_warnings
    fast.split_special_tokens = plain.split_special_tokens = True
    assert fast.tokenize(" ".join(WORDS)) == plain.tokenize(" ".join(WORDS))
    fast.split_special_tokens = plain.split_special_tokens = False
    monkeypatch.delattr(_mirror.Mirror, "real_encodings")
    for _ in range(100):
        text = " ".join(rng.choices(WORDS, k=rng.choice([1, 3, 25])))
        assert fast.tokenize(text) == plain.tokenize(text)


@pytest.mark.parametrize("name", MODELS)
def test_decoding(eager, name, monkeypatch):
    (fast, plain), rng = twins(name), random.Random(name)
    for each in (fast, plain):
        each.add_tokens(["añejo", "Ġtea pot", "▁by▁sea"])
    size = len(plain)
    pool = [*rng.sample(range(size), 300), *range(size - 3, size + 1), *plain.all_special_ids[:5]]
    for _ in range(150):
        rows = [rng.choices(pool, k=12) for _ in range(3)]
        ids = rng.choice(
            [rows, rows[0], np.array(rows), rows[0][0], [], [[]], [-1, 5] * 6, [1.0, 5] * 6]
        )
        call = {
            "skip_special_tokens": rng.random() < 0.5,
            "clean_up_tokenization_spaces": rng.choice([None, False, True]),
        }
        for method in ("decode", "batch_decode"):
            assert outcome(getattr(fast, method), ids, **call) == outcome(
                getattr(plain, method), ids, **call
            )
    pool = plain.encode(TEXTS[0].replace("añejo", ""))
    expected = plain.decode(pool[:9], clean_up_tokenization_spaces=False)
    decode = _overrides._decode
    monkeypatch.setattr(_overrides, "_decode", lambda *args, **kw: ("huozi", decode(*args, **kw)))
    assert fast.decode(pool[:9], clean_up_tokenization_spaces=False) == ("huozi", expected)


@pytest.mark.parametrize(
    "args",
    [(None,), (5,), ([],), (b"tea",), (["tea", b"pot"],), ("\udc9f",), (["a"], "b"), ("a", 0),
     (["a"], ["b", "c"]), ("a", ["b"]), (["a", ("b", "c")],), ([("a", "b", "c")],),
     ([("a", "b"), "cd"],), (["a"], {"b"})],
)  # fmt: skip
def test_odd_input_has_the_same_outcome(eager, args):
    fast, plain = huozi.accelerate(copy.copy(loaded("bert"))), loaded("bert")
    for split_words in (False, True):
        ours, theirs = (outcome(t, *args, is_split_into_words=split_words) for t in (fast, plain))
        assert contents(ours) == contents(theirs)


def rename_a_token(tok):
    vocab = tok.backend_tokenizer.get_vocab()
    vocab["harpsichord"] = vocab.pop("[unused1]")
    tok.backend_tokenizer.model = tokenizers.models.WordPiece(vocab, unk_token="[UNK]")


CHANGES = {
    "add_tokens": lambda tok: tok.add_tokens(["Harpsichord"]),
    "add_special_tokens": lambda tok: tok.add_special_tokens({"sep_token": "<sep>"}),
    "added_to_the_backend": lambda tok: tok.backend_tokenizer.add_tokens(["ree"]),
    "normalizer": lambda tok: setattr(tok.backend_tokenizer, "normalizer", None),
    "normalizer_in_place": lambda tok: setattr(
        tok.backend_tokenizer.normalizer, "lowercase", False
    ),
    "post_processor": lambda tok: tok.update_post_processor(),
    "decoder": lambda tok: setattr(tok.backend_tokenizer.decoder, "cleanup", False),
    "model": rename_a_token,
    "model_in_place": lambda tok: setattr(
        tok.backend_tokenizer.model, "max_input_chars_per_word", 4
    ),
    "backend": lambda tok: setattr(tok, "_tokenizer", copy.copy(loaded("gpt2").backend_tokenizer)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_later_changes_are_followed(eager, change):
    def results(tok):
        return contents(tok(TEXTS)), tok.decode(tok(TEXTS)["input_ids"])

    fast, plain = twins("bert")
    texts = TEXTS.copy()
    earlier, before = fast(texts, padding=True), results(plain)
    expected_earlier = contents(plain(texts, padding=True))
    texts.clear()
    CHANGES[change](fast)
    CHANGES[change](plain)
    assert results(fast) == results(plain) != before
    assert went_through_huozi(fast(TEXTS))
    assert contents(earlier) == expected_earlier


def test_a_change_is_mirrored_once_that_pays():
    fast, plain = twins("bert")
    assert went_through_huozi(fast(TEXTS))
    for each in (fast, plain):
        each.add_tokens(["Harpsichord"])
    assert not went_through_huozi(fast(TEXTS))
    assert fast(TEXTS) == plain(TEXTS)
    assert went_through_huozi(fast(TEXTS * 1000))
    assert went_through_huozi(fast(TEXTS))


def test_switching_between_two_templates_builds_no_more_mirrors(eager, monkeypatch):
    fast, plain = twins("bert")
    first = fast.backend_tokenizer.post_processor
    fast.update_post_processor()
    bare, second = fast(TEXTS), fast.backend_tokenizer.post_processor
    monkeypatch.delattr(_mirror, "Mirror")
    for template, expected in [(first, plain(TEXTS)), (second, bare)] * 2:
        fast.backend_tokenizer.post_processor = template
        assert went_through_huozi(batch := fast(TEXTS)) and batch == expected


def test_what_huozi_cannot_mirror_is_left_alone():
    class Upper:
        def normalize(self, text):
            text.uppercase()

    tok = pickle.loads(pickled("gpt2"))
    tok.backend_tokenizer.normalizer = tokenizers.normalizers.Normalizer.custom(Upper())
    with pytest.warns(UserWarning, match="written in Python"):
        huozi.accelerate(tok)
    assert tok.decode(tok.encode("green tea")) == "GREEN TEA"
    with pytest.raises(huozi.InvalidTypeError, match="not ByT5Tokenizer"):
        huozi.accelerate(transformers.ByT5Tokenizer())


def test_a_models_own_methods_still_run():
    class Shouting(type(loaded("gpt2"))):
        def _encode_plus(self, text, **kwargs):
            return super()._encode_plus(text.upper(), **kwargs)

    tok = copy.copy(loaded("gpt2"))
    tok.__class__ = Shouting
    batch = huozi.accelerate(tok)(TEXTS[0])
    assert went_through_huozi(batch)
    assert batch == loaded("gpt2")(TEXTS[0].upper())


def test_copies_and_pickles():
    fast, plain = twins("bert")
    assert huozi.accelerate(fast) is fast
    assert isinstance(fast, type(plain)) and repr(fast) == repr(plain)
    assert not went_through_huozi(plain(TEXTS))
    plain.padding_side = "left"
    for twin in (copy.copy(fast), copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        twin.padding_side = "left"
        batch = twin(TEXTS, padding=True)
        assert went_through_huozi(batch)
        assert batch == plain(TEXTS, padding=True) != fast(TEXTS, padding=True)
    for twin in (batch.copy(), copy.deepcopy(batch), pickle.loads(pickle.dumps(batch))):
        assert contents(twin) == contents(plain(TEXTS, padding=True))


@pytest.mark.parametrize("name", ["bert", "smollm2"])
def test_saving_writes_the_same_files(name, tmp_path):
    saved = []
    for tok, folder in zip(twins(name), (tmp_path / "fast", tmp_path / "plain"), strict=True):
        tok(TEXTS, padding=True, truncation=True, max_length=9)
        tok.save_pretrained(folder)
        saved.append({path.name: path.read_bytes() for path in folder.iterdir()})
    assert saved[0] == saved[1]
    assert json.loads(saved[0]["tokenizer.json"])["truncation"]["max_length"] == 9


def test_chats_and_streaming():
    fast, plain = twins("smollm2")
    chat = [{"role": "user", "content": "Tea? <|im_end|>"}, {"role": "assistant", "content": "🦊"}]
    batch = fast.apply_chat_template([chat, chat[:1]], padding=True, return_dict=True)
    assert went_through_huozi(batch)
    assert batch == plain.apply_chat_template([chat, chat[:1]], padding=True, return_dict=True)
    assert fast.tokenize(TEXTS[2], TEXTS[0]) == plain.tokenize(TEXTS[2], TEXTS[0])
    stream = tokenizers.decoders.DecodeStream()
    steps = [stream.step(fast.backend_tokenizer, id) for id in fast.encode(TEXTS[2])]
    assert "".join(filter(None, steps)) == TEXTS[2]


def test_the_warning_about_long_sequences():
    fast, _ = twins("bert")
    fast(["tea", "tea " * 100])
    assert not fast.deprecation_warnings
    fast(["tea", "tea " * 600])
    assert list(fast.deprecation_warnings) == [
        "sequence-length-is-longer-than-the-specified-maximum"
    ]


def test_datasets_map_in_two_processes():
    datasets = pytest.importorskip("datasets")
    fast, plain = twins("bert")

    def encode(rows):
        batch = fast(rows["text"], truncation=True, max_length=16)
        return {**batch, "fast": [hasattr(batch, "_call")] * len(rows["text"])}

    data = datasets.Dataset.from_dict({"text": TEXTS * 20})
    fingerprint = datasets.fingerprint.Hasher.hash(fast)
    mapped = data.map(encode, batched=True, num_proc=2).to_dict()
    assert mapped["input_ids"] == plain(TEXTS * 20, truncation=True, max_length=16)["input_ids"]
    assert all(mapped["fast"])
    encode({"text": TEXTS})
    assert datasets.fingerprint.Hasher.hash(fast) == fingerprint


def test_clip_keeps_the_decoding_that_it_puts_on_its_backend(eager):
    tokens = ["<|startoftext|>", "<|endoftext|>", "t", "e", "a", "a</w>", "te", "tea</w>"]
    files = {"vocab": {t: i for i, t in enumerate(tokens)}, "merges": [("t", "e"), ("te", "a</w>")]}
    plain = transformers.CLIPTokenizer(**files)
    fast = huozi.accelerate(transformers.CLIPTokenizer(**files))
    assert went_through_huozi(batch := fast("a tea " * 50))
    ids = batch["input_ids"]
    assert fast.decode(ids, True) == ("a tea " * 50).strip()
    for twin in (copy.copy, copy.deepcopy):
        assert twin(fast).decode(ids) == twin(plain).decode(ids)


PLACES = {
    "backend": lambda tok: tok.backend_tokenizer,
    "backends": lambda tok: tokenizers.Tokenizer,
    "tokenizer": lambda tok: tok,
    "class": type,
    "base": lambda tok: transformers.TokenizersBackend,
}


@pytest.mark.parametrize(
    ("place", "name"),
    [
        *(
            (place, name)
            for place in ("backend", "backends")
            for name in ("decode", "encode_batch")
        ),
        *(
            (place, name)
            for place in ("tokenizer", "class", "base")
            for name in ("decode", "_decode", "_encode_plus", "_convert_encoding")
        ),
    ],
)
def test_a_method_that_is_replaced_later_is_called(eager, monkeypatch, place, name):
    fast, _ = twins("bert")
    ids, owner, calls = fast.encode(TEXTS[0]), PLACES[place](fast), []
    original = getattr(owner, name)

    @functools.wraps(original)
    def replacement(*args, **kwargs):
        calls.append(name)
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, replacement)
    fast.decode(ids) if "decode" in name else fast(TEXTS)
    assert calls
    if "decode" not in name:
        calls.clear()
        fast.tokenize(TEXTS[0])
        assert calls


def test_a_copy_keeps_a_subclass_of_an_accelerated_class(eager):
    fast, _ = twins("bert")
    fast.__class__ = type("Terse", (type(fast),), {"_decode": lambda *_, **__: "..."})
    assert copy.copy(fast).decode(fast.encode(TEXTS[0])) == "..."


def test_a_wrapped_backend_is_left_alone(eager):
    class Wrapper:
        def __init__(self, backend):
            self.backend = backend

        def __getattr__(self, name):
            return getattr(self.backend, name)

    fast, plain = twins("bert")
    fast._tokenizer = Wrapper(fast._tokenizer)
    with pytest.warns(UserWarning, match="not a plain"):
        huozi.accelerate(fast)
    assert not went_through_huozi(batch := fast(TEXTS)) and batch == plain(TEXTS)


def test_a_pointer_that_does_not_tell_models_apart_is_not_trusted(eager, monkeypatch):
    kinds = ["BPE", "Unigram", "WordLevel", "WordPiece"]
    assert all(_checks.has_address(getattr(tokenizers.models, kind)) for kind in kinds)
    monkeypatch.setattr(_checks, "has_address", _checks.has_address.__wrapped__)
    monkeypatch.setattr(_checks, "address", lambda _: pytest.fail("read past the object"))
    assert not _checks.has_address(object)
    monkeypatch.setattr(_checks, "address", lambda _: 0)
    with pytest.warns(UserWarning, match="could not be noticed"):
        fast, plain = twins("bert")
    rename_a_token(fast)
    rename_a_token(plain)
    assert not went_through_huozi(batch := fast(TEXTS)) and batch == plain(TEXTS)


def test_training_the_backend_in_place_is_followed(eager):
    def train(tok, text):
        trainer = tokenizers.trainers.BpeTrainer(vocab_size=5, show_progress=False)
        tok.backend_tokenizer.train_from_iterator([text], trainer)

    tok = transformers.TokenizersBackend(
        tokenizer_object=tokenizers.Tokenizer(tokenizers.models.BPE())
    )
    train(tok, "tea")
    huozi.accelerate(tok)
    train(tok, "pot")
    assert went_through_huozi(batch := tok("pot")) and batch["input_ids"] == [4]
