"""Random `tokenizer.json` pipelines, and text that is hard on them."""

import base64
import functools
import io
import json

import sentencepiece
import tokenizers
from sentencepiece import sentencepiece_model_pb2

import huozi

FRAGMENTS = [
    *["the", "tea", "Tea", "POT", "a", "b", "ab", "e", "it's", "WE'LL", "don't", "x_y", "ss", "ſt"],
    *[" "] * 12,
    *["  ", "   ", "\t", "\n", "\n\n", "\r\n", "\r", "\xa0", "\u3000", "\u2028", "\x85", "▁"],
    *["0", "7", "1234", "²", "½", "٣", ".", ",", "!?", "...", "-", "'", "``", "/", "$", "<", ">"],
    *["é", "É", "e\u0301", "\u0301", "\u0316", "\u0323\u0307", "İ", "ß", "Σ", "ǅ", "ﬁ", "¨", "Å"],
    *[
        "活",
        "字",
        "中文",
        "，",
        "。",
        "！",
        "ー",
        "かな",
        "ｶ",
        "ﾞ",
        "\u3099",
        "Ａ",
        "\uf900",
        "𠀀",
        "㌀",
    ],
    *["한", "ᄒ", "ᅡ", "ᆫ", "Привет", "й", "क", "\u093c", "\u094d", "ि", "\u0958", "ে", "া"],
    *["\u0600", "ﷺ", "\u0f73", "\u302e", "\U0001d165", "🦊", "\u200d", "\ufe0f", "🇳", "\u0897"],
    *["\0", "\x01", "\x7f", "\xad", "\u200b", "\ufeff", "\ufffd", "\ue000", "\U000e0001"],
]
SPACE_RUNS = r"\s+(?!\S)|\s+"
CLIP = (
    r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"
)
QWEN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    rf"| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|{SPACE_RUNS}"
)
REGEXES = [
    *[CLIP, QWEN, rf" ?\p{{L}}+|\d\d?|{SPACE_RUNS}", r" {2,}", r"\s+", r"\p{N}{1,3}", r"[a-e]+ ?"],
    *[
        r"\w+|[^\w\s]+",
        r"\d{2}|\D+",
        r"\p{N}{1,3}+",
        r"\s+$",
        r"^.",
        r"\b\w",
        r"\h+",
        r"(?m)a.",
        ".",
    ],
    *[r"[[:punct:]]", r"[[:alpha:]&&[^a]]+", r"(?i)ss|st", r"(?<=a)b", r"(.)\1", r"a(?= )", r"e\z"],
    *[r"\p{Han}+|\p{Lu}\p{Ll}*", r"[^ ]?+\p{L}++", r"t.*?a", r"\d{2}?\."],
]
NULLABLE_REGEXES = ["", r"a*", r"\b", r"(?= )", r"$"]
ATOMS = [*"abet '.", r"\s", r"\S", r"\d", r"\w", r"\p{L}", r"[^\p{L}]", "[a-e ]", r"\n", "活"]
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]


def step(kind, **fields):
    return {"type": kind, **fields}


def text(rng, longest=24):
    # Drawing from a few fragments makes the same ones meet in many orders.
    fragments = rng.sample(FRAGMENTS, rng.choice([4, 12, 100])) + [" ", "a"]
    return "".join(rng.choices(fragments, k=rng.randint(0, longest)))


def flag(rng):
    return rng.random() < 0.5


def regex(rng, depth=2):
    """A regex that matches no empty string."""

    def part(repeats):
        atom = (
            f"(?:{regex(rng, depth - 1)})" if depth and rng.random() < 0.15 else rng.choice(ATOMS)
        )
        # Repeats of groups stay bounded, or the reference would backtrack for ever.
        return atom + rng.choice([r for r in repeats if len(atom) < 9 or not set(r) & set("+*")])

    def branch():
        parts = [part(["", "", "+", "++", "+?", "{1,2}", "{2}"])]
        for _ in range(rng.randint(0, 2)):
            peek = f"(?{rng.choice('=!')}{part([''])}{rng.choice(['', 'a', ' '])})"
            extra = peek if rng.random() < 0.2 else part(["", "?", "*", "?+", "*+", "??"])
            parts.insert(rng.randint(0, len(parts)), extra)
        return "".join(parts)

    return "|".join(branch() for _ in range(rng.randint(1, 3)))


def pattern(rng, nullable=False):
    return rng.choice(
        [
            {"String": rng.choice([" ", " ", "a", "ab", "``", "  ", "▁", ".", "活"])},
            {"Regex": rng.choice(REGEXES + NULLABLE_REGEXES * nullable)},
            {"Regex": regex(rng)},
        ]
    )


def train_sentencepiece(lines, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        hard_vocab_limit=False,
        minloglevel=3,
        num_threads=1,
        **options,
    )
    return model.getvalue()


@functools.cache
def charsmap(rule):
    model = train_sentencepiece(["a b"], model_type="char", normalization_rule_name=rule)
    return sentencepiece_model_pb2.ModelProto.FromString(model).normalizer_spec.precompiled_charsmap


def precompiled(rule="nmt_nfkc"):
    return step("Precompiled", precompiled_charsmap=base64.b64encode(charsmap(rule)).decode())


def bert_normalizer(clean=True, chinese=True, accents=None, lowercase=True):
    options = {"clean_text": clean, "handle_chinese_chars": chinese, "strip_accents": accents}
    return step("BertNormalizer", lowercase=lowercase, **options)


def normalizer(rng):
    kind = rng.choice(["plain"] * 4 + ["bert", "strip", "prepend", "replace", "replace", "map"])
    if kind == "bert":
        return bert_normalizer(flag(rng), flag(rng), rng.choice([None, True, False]), flag(rng))
    if kind == "strip":
        return step("Strip", strip_left=flag(rng), strip_right=flag(rng))
    if kind == "prepend":
        return step("Prepend", prepend=rng.choice(["▁", " ", "ab"]))
    if kind == "replace":
        return step("Replace", pattern=pattern(rng), content=rng.choice(["", " ", "▁", "ab", "é "]))
    if kind == "map":
        return precompiled(rng.choice(["nmt_nfkc", "nmt_nfkc_cf", "nfkc"]))
    plain = ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"]
    return step(rng.choice(plain))


def metaspace(scheme="always", split=True, replacement="▁"):
    return step("Metaspace", replacement=replacement, prepend_scheme=scheme, split=split)


def byte_level(prefix=False, regex=True, trim=False):
    return step("ByteLevel", add_prefix_space=prefix, trim_offsets=trim, use_regex=regex)


def split(pattern, behavior="Isolated", invert=False):
    return step("Split", pattern=pattern, behavior=behavior, invert=invert)


def pre_tokenizer(rng):
    scheme = rng.choice(["always", "first", "never"])
    return rng.choice(
        [
            step(rng.choice(["BertPreTokenizer", "Whitespace", "WhitespaceSplit"])),
            step(rng.choice(["BertPreTokenizer", "UnicodeScripts"])),
            byte_level(flag(rng), flag(rng)),
            step("CharDelimiterSplit", delimiter=rng.choice(" a，")),
            step("Digits", individual_digits=flag(rng)),
            step("FixedLength", length=rng.randint(1, 5)),
            *[metaspace(scheme, flag(rng), rng.choice("▁▁▁_"))] * 2,
            step("Punctuation", behavior=rng.choice(BEHAVIORS)),
            *[split(pattern(rng, nullable=True), rng.choice(BEHAVIORS), flag(rng))] * 4,
        ]
    )


def decoder(rng):
    return rng.choice(
        [
            step("BPEDecoder", suffix=rng.choice(["</w>", "a"])),
            step("ByteFallback"),
            byte_level(),
            step("CTC", pad_token="b", word_delimiter_token=rng.choice("▁."), cleanup=flag(rng)),
            step("Fuse"),
            metaspace("never"),
            step(
                "Replace", pattern=pattern(rng, nullable=True), content=rng.choice(["", " ", "é"])
            ),
            step("Strip", content=rng.choice(" ▁a"), start=rng.randint(0, 2), stop=0),
            step("WordPiece", prefix="##", cleanup=flag(rng)),
        ]
    )


def post_processor(rng):
    cls, sep = ["<s>", 1], ["</s>", 2]
    token = lambda name, kind=0: {"SpecialToken": {"id": name, "type_id": kind}}  # noqa: E731
    first, second = ({"Sequence": {"id": name, "type_id": i}} for i, name in enumerate("AB"))
    template = step(
        "TemplateProcessing",
        single=[token("<s>"), first],
        pair=[first, token("</s>"), second, token("</s>", 1)],
        special_tokens={n: {"id": n, "ids": [i], "tokens": [n]} for n, i in (cls, sep)},
    )
    trims = byte_level(flag(rng), trim=flag(rng))
    roberta = {"trim_offsets": flag(rng), "add_prefix_space": flag(rng)}
    return rng.choice(
        [
            None,
            template,
            trims,
            step("Sequence", processors=[trims, template]),
            step("BertProcessing", cls=cls, sep=sep),
            step("RobertaProcessing", cls=cls, sep=sep, **roberta),
        ]
    )


RESERVED = ["<unk>", "<s>", "</s>"]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]


def numbered(tokens):
    return {token: i for i, token in enumerate(dict.fromkeys(tokens))}


def bpe(rng, words, prefix="", suffix="", alphabet=(), **options):
    """A model whose merges each join two neighbours in one of `words`."""
    rows = [[prefix * (i > 0) + c for i, c in enumerate(word)] for word in words]
    rows = [[*row[:-1], row[-1] + suffix] for row in rows]
    tokens = [*RESERVED, *BYTE_TOKENS * options.get("byte_fallback", False), *sorted(alphabet)]
    tokens += [symbol for row in rows for symbol in row]
    merges = {}
    for row in rng.choices(rows, k=120):
        if len(row) > 1:
            at = rng.randrange(len(row) - 1)
            merges[row[at], row[at + 1]] = None
            row[at : at + 2] = [row[at] + row[at + 1][len(prefix) :]]
            tokens.append(row[at])
    affixes = {"continuing_subword_prefix": prefix or None, "end_of_word_suffix": suffix or None}
    return step("BPE", vocab=numbered(tokens), merges=list(merges), **affixes, **options)


def model(rng, words):
    starts = [(word, rng.randrange(len(word))) for word in rng.choices(words, k=150)]
    parts = [word[at : at + rng.randint(1, 4)] for word, at in starts] + list("".join(words))
    kind = rng.choice(["BPE", "BPE", "WordPiece", "Unigram", "WordLevel"])
    if kind == "BPE":
        options = {name: flag(rng) for name in ["fuse_unk", "byte_fallback", "ignore_merges"]}
        prefix, suffix = rng.choice([("", "")] * 3 + [("##", ""), ("", "</w>")])
        return bpe(rng, words, prefix, suffix, unk_token="<unk>", **options)
    if kind == "WordPiece":
        vocab = numbered(RESERVED + parts + ["##" + part for part in parts])
        options = {"continuing_subword_prefix": "##", "max_input_chars_per_word": 20}
        return step(kind, vocab=vocab, unk_token="<unk>", **options)
    if kind == "Unigram":
        fallback = flag(rng)
        tokens = numbered(RESERVED + BYTE_TOKENS * fallback + parts)
        # Sums of these are exact, so a tie is a tie in any order.
        vocab = [[token, -rng.randint(1, 4096) / 256] for token in tokens]
        return step(kind, vocab=vocab, unk_id=0, byte_fallback=fallback)
    return step(kind, vocab=numbered(RESERVED + words), unk_token="<unk>")


def assemble(normalizers=(), pre_tokenizers=(), model=None, decoders=None, post_processor=None):
    """The reference's tokenizer with these steps."""

    def sequence(field, steps):
        return steps[0] if len(steps) == 1 else step("Sequence", **{field: steps})

    config = {
        "version": "1.0",
        "normalizer": sequence("normalizers", normalizers) if normalizers else None,
        "pre_tokenizer": sequence("pretokenizers", pre_tokenizers) if pre_tokenizers else None,
        "model": model or step("WordLevel", vocab=numbered(RESERVED), unk_token="<unk>"),
        "decoder": None if decoders is None else sequence("decoders", decoders),
        "post_processor": post_processor,
    }
    return tokenizers.Tokenizer.from_str(json.dumps(config))


def words_of(reference, texts):
    """The pieces that the reference's steps make of `texts`."""
    if reference.normalizer:
        texts = [reference.normalizer.normalize_str(text) for text in texts]
    if reference.pre_tokenizer:
        texts = [w for text in texts for w, _ in reference.pre_tokenizer.pre_tokenize_str(text)]
    return [text for text in texts if text] or ["a"]


def ours(reference, folder):
    """The same tokenizer in huozi."""
    reference.save(str(folder / "tokenizer.json"), pretty=False)
    return huozi.load(folder / "tokenizer.json")
