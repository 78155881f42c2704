"""Tiny folders without a tokenizer.json, for each kind of class."""

import sentencepiece

from support import tiny
from support.tiny import write

FAIRSEQ = "sentencepiece.bpe.model"


def of_class(path, name, files, **config):
    path.mkdir(exist_ok=True)
    for file, content in files.items():
        write(path / file, content)
    write(path / "tokenizer_config.json", {"tokenizer_class": f"{name}Tokenizer", **config})
    return path


def pieces(kind="unigram", **options):
    return sentencepiece.SentencePieceProcessor(
        model_proto=tiny.sentencepiece_model(kind, **options)
    )


def model(kind="unigram", **options):
    return pieces(kind, **options).serialized_model_proto()


def numbered(tokens):
    return {token: id for id, token in enumerate(tokens)}


def byte_level(*specials):
    made = tiny.document("bytes")["model"]
    merges = "#version: 0.2\n" + "".join(f"{left} {right}\n" for left, right in made["merges"])
    return {"vocab.json": numbered([*specials, *made["vocab"]]), "merges.txt": merges}


def clip():
    alphabet = [token for token in tiny.document("bytes")["model"]["vocab"] if len(token) == 1]
    tokens = [*alphabet, *(f"{letter}</w>" for letter in alphabet), "se", "sea</w>"]
    vocab = numbered([*tokens, "<|startoftext|>", "<|endoftext|>"])
    return {"vocab.json": vocab, "merges.txt": "#version: 0.2\ns e\nse a</w>\n"}


def words(*specials):
    known = [word for word in tiny.document("wordpiece")["model"]["vocab"] if word[0] != "["]
    return {"vocab.txt": "\n".join([*specials, *known]) + "\n"}


def listed(sp, *first):
    """A `vocab.json` for a SentencePiece model, in another order than the model's own."""
    return numbered([*first, *sorted(sp.id_to_piece(list(range(3, len(sp)))))])


BERTS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTAS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
WHISPERS = ["<|endoftext|>", "<|startoftranscript|>", "<|en|>", "<|zh|>", "<|translate|>"]
WHISPERS += ["<|transcribe|>", "<|notimestamps|>"]
T5 = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
ALBERT = {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1}
ALBERT |= {"control_symbols": "[CLS],[SEP],[MASK]"}
DEBERTA = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3, "pad_piece": "[PAD]"}
DEBERTA |= {"bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
XLNET = {"control_symbols": "<cls>,<sep>,<pad>,<mask>,<eod>,<eop>"}
ESM = {"vocab.txt": "<cls>\n<pad>\n<eos>\n<unk>\nA\nC\nG\nACG\n<null_1>\n<mask>"}
SPEECH = numbered(["<pad>", "<s>", "</s>", "<unk>", "|", "A", "E", "S", "L"])
FAMILY_FILES = {
    "Albert": lambda: {"spiece.model": model(**ALBERT)},
    "Bart": lambda: byte_level(*ROBERTAS),
    "Bert": lambda: words(*BERTS),
    "Camembert": lambda: {FAIRSEQ: model()},
    "CLIP": clip,
    "DebertaV2": lambda: {"spm.model": model(**DEBERTA)},
    "Esm": lambda: ESM,
    "Funnel": lambda: words("<pad>", "<unk>", "<cls>", "<sep>", "<mask>", "<s>", "</s>"),
    "GPT2": byte_level,
    "M2M100": lambda: {FAIRSEQ: model("bpe"), "vocab.json": listed(pieces("bpe"), *ROBERTAS[:4])},
    "Marian": lambda: {
        "source.spm": model(),
        "target.spm": model(),
        "vocab.json": listed(pieces(), "</s>", "<unk>", "<pad>"),
    },
    "MBart": lambda: {FAIRSEQ: model()},
    "MBart50": lambda: {FAIRSEQ: model()},
    "MPNet": lambda: words("<s>", "<pad>", "</s>", "[UNK]", "<mask>"),
    "Nllb": lambda: {FAIRSEQ: model("bpe")},
    "Pegasus": lambda: {"spiece.model": model(**T5)},
    "Qwen2": byte_level,
    "Roberta": lambda: byte_level(*ROBERTAS),
    "Siglip": lambda: {"spiece.model": model(**T5)},
    "T5": lambda: {"spiece.model": model(**T5)},
    "Wav2Vec2CTC": lambda: {"vocab.json": SPEECH},
    "XLMRoberta": lambda: {FAIRSEQ: model()},
    "XLNet": lambda: {"spiece.model": model(**XLNET)},
}
