"""Real vocabularies and corpora. They are other people's work, so a test skips without them."""

import functools
import gzip
import json
import os
from pathlib import Path

import pytest

# The first that has a file gives it. `scripts/fetch_test_data.py` fills the last.
DATA_FOLDERS = [os.environ.get("HUOZI_TEST_DATA"), Path(__file__).parents[2] / ".test-data"]
FULL = os.environ.get("HUOZI_TEST_FULL") == "1"
CORPORA = ["en", "code", "zh", "multi"]
HUB = {
    "gpt2": ("openai-community/gpt2", "tokenizer.json"),
    "roberta": ("FacebookAI/roberta-base", "tokenizer.json"),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json"),
    "modernbert": ("answerdotai/ModernBERT-base", "tokenizer.json"),
    "whisper": ("openai/whisper-tiny", "tokenizer.json"),
    "bert": ("google-bert/bert-base-uncased", "tokenizer.json"),
    "mbert": ("google-bert/bert-base-multilingual-cased", "tokenizer.json"),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json"),
    "t5": ("google-t5/t5-small", "tokenizer.json"),
    "t5-spm": ("google-t5/t5-small", "spiece.model"),
    "xlmr": ("FacebookAI/xlm-roberta-base", "tokenizer.json"),
    "xlmr-spm": ("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"),
}
LOCAL = {
    "p50k": "p50k_base.tiktoken",
    "cl100k": "cl100k_base.tiktoken",
    "o200k": "o200k_base.tiktoken",
    "llama3": "llama3.tiktoken",
    "deepseek": "deepseek.json",
    "mistral": "mistral-v1.model",
}
VOCABS = [*HUB, *LOCAL]


def data_file(relative):
    for folder in filter(None, DATA_FOLDERS):
        if Path(folder, relative).exists():
            return Path(folder, relative)
    pytest.skip(f"{relative} is in neither .test-data nor HUOZI_TEST_DATA")


def hub_file(repo, name):
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(repo, name)
    try:
        return Path(
            cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repo, name)
        )
    except OSError as error:
        pytest.skip(f"{repo} cannot be downloaded: {error}")


def file_name(name):
    return HUB[name][1] if name in HUB else LOCAL.get(name, name)


def path(name):
    """The file of a vocabulary, by its short name or its file name."""
    return hub_file(*HUB[name]) if name in HUB else data_file(f"vocab/{file_name(name)}")


@functools.cache
def tokenizer(name):
    import huozi

    return huozi.load(path(name))


@functools.cache
def corpus(name, megabytes=None):
    """The documents of a corpus, or its first few megabytes."""
    docs, size = [], 0
    with gzip.open(data_file(f"corpus/{name}.jsonl.gz")) as lines:
        for line in lines:
            docs.append(json.loads(line)["text"])
            size += len(docs[-1].encode())
            if megabytes and size > megabytes * 1e6:
                break
    return docs
