"""`huozi.load`. Loading from a path imports nothing more, so that it starts quickly."""

from __future__ import annotations

import os

from huozi import _core
from huozi._habits import explains_keywords
from huozi.errors import InvalidValueError
from huozi.tokenizer import Tokenizer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


@explains_keywords
def load(
    source: str | os.PathLike[str] | object,
    *,
    revision: str | None = None,
    subfolder: str | os.PathLike[str] | None = None,
    token: str | bool | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    split: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
    lowercase: bool | None = None,
    mmap: bool = False,
) -> Tokenizer:
    """Load a tokenizer, as in `huozi.load("o200k_base")` or `huozi.load("tokenizer.json")`.

    Args:
        source: A file, a model's folder, the name of one of OpenAI's encodings or models, a model's
            id on the Hugging Face Hub, or a tokenizer object of transformers, tokenizers or
            tiktoken. A path that exists wins over a name.
        revision: A branch, tag or commit on the Hub.
        subfolder: Where the tokenizer is within a folder or a model on the Hub.
        token: An access token for the Hub, or False to send none. By default, that of your login.
        cache_dir: The folder for downloads, in place of the usual caches.
        split: For a tiktoken rank file, how texts are cut into words: a regex, or a name such as
            "cl100k".
        special_tokens: For a rank file, its special tokens and their ids.
        lowercase: For a `vocab.txt`, whether to lowercase texts. By default its folder or its words
            decide.
        mmap: Map a saved dictionary into memory, so that processes share one copy. Its file must
            not be rewritten while in use.
    """
    if not isinstance(source, (str, os.PathLike)):
        from huozi.loading import _live

        native = _live.native(source)
        if mmap or (revision, subfolder, split, special_tokens, lowercase) != (None,) * 5:
            raise InvalidValueError("a tokenizer object is loaded as it is, and takes no options")
        return Tokenizer(native)
    path, encoding = resolve(source, revision, subfolder, token, cache_dir)
    specials = None
    # The checks need imports that a plain `load(path)` should not wait for.
    if (split, special_tokens, lowercase) != (None, None, None) or mmap is not False:
        from huozi.loading import _options

        split, specials, lowercase, mmap = _options.checked(split, special_tokens, lowercase, mmap)
    return Tokenizer(_core.load_path(path, split, specials, encoding, lowercase, mmap))


def resolve(
    source: str | os.PathLike[str],
    revision: str | None = None,
    subfolder: str | os.PathLike[str] | None = None,
    token: str | bool | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
) -> tuple[str, str | None]:
    """The local path of `source`, downloaded if need be, and the encoding that it names, if any."""
    if (subfolder, token, cache_dir) != (None, None, None):
        from huozi.loading import _options

        subfolder, token, cache_dir = _options.checked_places(subfolder, token, cache_dir)
    path = os.path.expanduser(source)
    if isinstance(source, str) and (revision is not None or not os.path.exists(path)):
        from huozi.loading import _download

        if revision is None and not subfolder and (name := _download.encoding_named(source)):
            return _download.encoding_file(name, cache_dir), _download.ENCODINGS[name][0]
        if _download.could_be_hub_id(source, revision):
            request = _download.HubRequest(source, revision, subfolder, token, cache_dir)
            return _download.hub_folder(request), None
    if revision is not None:
        raise InvalidValueError(f"revision is only for a model on the Hub, which {path!r} is not")
    return os.path.join(path, subfolder) if subfolder else path, None
