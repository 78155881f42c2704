"""Which encoding each of OpenAI's models uses."""

from __future__ import annotations


def _by_name(**names: str) -> dict[str, str]:
    return {name: encoding for encoding, listed in names.items() for name in listed.split()}


MODEL_TO_ENCODING = _by_name(
    o200k_base="o1 o3 o4-mini gpt-5 gpt-4.1 gpt-4o",
    cl100k_base="""gpt-4 gpt-3.5 gpt-3.5-turbo gpt-35-turbo davinci-002 babbage-002
        text-embedding-ada-002 text-embedding-3-small text-embedding-3-large""",
    p50k_base="""text-davinci-002 text-davinci-003 code-davinci-001 code-davinci-002
        code-cushman-001 code-cushman-002 davinci-codex cushman-codex""",
    p50k_edit="text-davinci-edit-001 code-davinci-edit-001",
    r50k_base=" ".join(
        f"{size} text-{size}-001 text-similarity-{size}-001 text-search-{size}-doc-001"
        for size in ("ada", "babbage", "curie", "davinci")
    )
    + " code-search-ada-code-001 code-search-babbage-code-001",
    gpt2="gpt2 gpt-2",
)
#: The first prefix that fits counts, so "ft:gpt-4o" stands before "ft:gpt-4".
MODEL_PREFIX_TO_ENCODING = _by_name(
    o200k_base="o1- o3- o4-mini- gpt-5 gpt-4.5- gpt-4.1- gpt-4o- chatgpt-4o- ft:gpt-4o",
    o200k_harmony="gpt-oss-",
    cl100k_base="""gpt-4- gpt-3.5-turbo- gpt-35-turbo- ft:gpt-4 ft:gpt-3.5-turbo ft:davinci-002
        ft:babbage-002""",
)


def encoding_of(model: str) -> str | None:
    """The name of a model's encoding, if the model is known."""
    by_prefix = (
        name for prefix, name in MODEL_PREFIX_TO_ENCODING.items() if model.startswith(prefix)
    )
    return MODEL_TO_ENCODING.get(model) or next(by_prefix, None)
