"""Loading by name, from a server on the loopback interface."""

import errno
import hashlib
import http.server
import json
import os
import socket
import struct
import subprocess
import sys
import tempfile
import threading

import pytest

import huozi
import huozi.tiktoken
from huozi.loading import _download
from support import real, tiny
from support.class_folders import FAMILY_FILES, of_class

COMMITS = {"main": "a" * 40, "old": "b" * 40}


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves `server.files`, with the headers that the Hub sends."""

    def do_HEAD(self):
        self.server.requests.append(self.path)
        if "acme/" in self.path:
            self.server.authorizations.add(self.headers["Authorization"])
        path, headers = self.path.partition("?")[0], {}
        for name, commit in COMMITS.items():
            path = path.replace(commit, name)
            if f"/resolve/{name}/" in path:
                headers = {"X-Repo-Commit": commit, "X-Error-Code": "EntryNotFound"}
        if not path.startswith("/acme/model/"):
            headers = {"X-Error-Code": "RepoNotFound"}
        body = self.server.files.get(path)
        if self.server.status:
            headers, body = {}, None
        if body is not None:
            headers["ETag"] = hashlib.sha1(body).hexdigest()
            headers.pop("X-Error-Code", None)
        self.send_response(self.server.status or (404 if body is None else 200))
        for header in {**headers, "Content-Length": len(body or b"")}.items():
            self.send_header(*header)
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD() or b""
        self.wfile.write(body[:2] if self.server.fault else body)
        if self.server.fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
        elif self.server.fault == "stall":
            self.rfile.read(1)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests = {}, []
        server.authorizations = set()
        server.status = server.fault = None
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(_download, "OPENAI_URL", server.url + "/")
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("TIKTOKEN_CACHE_DIR", "DATA_GYM_CACHE_DIR"):
            monkeypatch.delenv(name, raising=False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_download_is_checked_cached_and_repaired(server):
    url, sha256 = server.url + "/file", hashlib.sha256(b"ranks").hexdigest()
    with pytest.raises(huozi.FileError, match="404"):
        _download.cached_file(url, sha256)
    server.files["/file"] = b"a login page"
    with pytest.raises(huozi.FileError, match="SHA-256"):
        _download.cached_file(url, sha256)
    server.files["/file"] = b"ranks"
    path = _download.cached_file(url, sha256)
    assert _download.cached_file(url, sha256) == path and len(server.requests) == 3
    os.truncate(path, 2)
    assert os.path.getsize(_download.cached_file(url, sha256)) == 5


@pytest.mark.parametrize("folder", ["chosen", "data-gym-cache"])
def test_tiktokens_cache_is_read_offline(server, tmp_path, monkeypatch, folder):
    import tiktoken.load

    url = server.url + "/cl100k_base.tiktoken"
    if folder == "chosen":
        monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / folder))
    monkeypatch.setattr(tiktoken.load, "read_file", lambda _: real.path("cl100k").read_bytes())
    tiktoken.load.read_file_cached(url)
    assert huozi.load("cl100k_base").encode("Seven boats") == [60628, 32731]
    assert not server.requests


@pytest.mark.parametrize("name", ["p50k_base", "p50k_edit", "cl100k_base", "o200k_harmony"])
def test_encodings_are_as_tiktoken_defines_them(server, monkeypatch, name):
    from tiktoken_ext import openai_public

    urls = []
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda url, **_: urls.append(url))
    expected = openai_public.ENCODING_CONSTRUCTORS[name]()
    file = urls[0].rpartition("/")[2]
    server.files[f"/{file}"] = real.path(file).read_bytes()
    tok = huozi.load(name)
    assert tok.special_tokens == expected["special_tokens"]
    assert huozi._core.split_regex(tok) == expected["pat_str"]


@pytest.mark.parametrize(
    "name", ["tokenizer.jsno/", "./gpt2", "models/tokenizer.json", "here/gpt3", "a/b/c", "a b", ""]
)
def test_a_mistyped_path_is_not_sent_to_the_hub(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here").mkdir()
    monkeypatch.setattr(_download, "hub_folder", lambda *_: pytest.fail("asked the Hub"))
    with pytest.raises(huozi.MissingFileError, match="No such file"):
        huozi.load(name)


def test_hub_revisions_and_offline_use(server, tmp_path):
    for revision, kind in [("main", "bytes"), ("old", "wordpiece")]:
        path = f"/acme/model/resolve/{revision}/tokenizer.json"
        server.files[path] = tiny.tokenizer_json(kind).encode()
    config = json.dumps({"eos_token": "<|endoftext|>"}).encode()
    server.files["/acme/model/resolve/main/tokenizer_config.json"] = config
    # huggingface_hub reads its settings when it is imported.
    code = """if True:
        import huozi
        print(huozi.load("acme/model").roles, huozi.load("acme/model", revision="old").roles)
        try:
            huozi.load("acme/typo")
        except huozi.MissingFileError as error:
            print(error)
    """
    env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    env |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hub")}
    for offline, reason in [("0", "no such model"), ("1", "out of reach")]:
        server.requests.clear()
        output = subprocess.check_output(
            [sys.executable, "-c", code], env=env | {"HF_HUB_OFFLINE": offline}, text=True
        )
        assert output.startswith("{'eos': 340} {'unk': 0}\n'acme/typo' is no file")
        assert reason in output and bool(server.requests) == (offline == "0")


@pytest.mark.parametrize("name", ["Marian", "M2M100", "Camembert", "CLIP", "Wav2Vec2CTC"])
def test_a_familys_files_come_from_the_hub(server, tmp_path, name):
    local = of_class(tmp_path / "local", name, FAMILY_FILES[name]())
    for file in local.iterdir():
        server.files[f"/acme/model/resolve/main/{file.name}"] = file.read_bytes()
    code = "import huozi; print(huozi.load('acme/model').encode('the sea'))"
    env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    env |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hub")}
    output = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert output == f"{huozi.load(local).encode('the sea')}\n"


@pytest.mark.parametrize("can_list", [True, False])
def test_named_chat_templates_come_from_the_hub(server, tmp_path, can_list):
    root, folder = "/acme/model/resolve/main", "additional_chat_templates"
    server.files[f"{root}/tokenizer.json"] = tiny.tokenizer_json("bytes").encode()
    server.files[f"{root}/chat_template.jinja"] = b"default"
    listing = []
    for name in ["rag", "tool_use"]:
        server.files[f"{root}/{folder}/{name}.jinja"] = name.encode()
        listing.append({"type": "file", "path": f"{folder}/{name}.jinja", "size": 1, "oid": "0"})
    if can_list:
        server.files[f"/api/models/acme/model/tree/main/{folder}"] = json.dumps(listing).encode()
    code = """if True:
        import huozi
        print(*sorted(huozi._core.chat_templates(huozi.load("acme/model")).values()))
    """
    env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    env |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hub")}
    for offline in ["0", "1"]:
        output = subprocess.check_output(
            [sys.executable, "-c", code], env=env | {"HF_HUB_OFFLINE": offline}, text=True
        )
        assert output == ("default rag tool_use\n" if can_list else "default tool_use\n")


@pytest.mark.parametrize(
    ("fault", "code"), [("cut", errno.EIO), ("reset", errno.ECONNRESET), ("stall", errno.ETIMEDOUT)]
)
def test_a_broken_download_has_its_errno(server, tmp_path, monkeypatch, fault, code):
    monkeypatch.setattr(_download, "_TIMEOUT_SECONDS", 0.2 if fault == "stall" else 30)
    server.files["/file"], server.fault = b"ranks", fault
    with pytest.raises(huozi.FileError) as raised:
        _download.cached_file(server.url + "/file", None)
    assert raised.value.errno == code and not (tmp_path / "cache").exists()


def test_an_unwritable_cache_does_not_fail_a_download(server, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    server.files["/a"] = server.files["/b"] = b"ranks"
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert _download.cached_file(server.url + "/a", None).startswith(str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert os.path.getsize(_download.cached_file(server.url + "/b", None)) == 5


def load_from_hub(server, home):
    """What loading prints in a new process, since huggingface_hub reads its settings once."""
    server.files["/acme/model/resolve/main/tokenizer.json"] = tiny.tokenizer_json("bytes").encode()
    code = """if True:
        import time, huozi
        time.sleep = lambda _: None  # Between retries.
        try:
            print(huozi.load("acme/model").vocab_size)
        except huozi.FileError as error:
            print(type(error).__name__, error.errno is not None, error)
    """
    env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    env |= {"HF_ENDPOINT": server.url, "HF_HOME": str(home), "TMPDIR": tempfile.gettempdir()}
    return subprocess.check_output([sys.executable, "-c", code], env=env, text=True)


def test_an_unwritable_hub_cache_does_not_fail_a_download(server, tmp_path):
    (tmp_path / "file").touch()
    assert load_from_hub(server, tmp_path / "file" / "hub") == "341\n"
    assert os.listdir(tmp_path) == ["file"]


@pytest.mark.parametrize("fault", ["cut", "reset"])
def test_a_broken_download_from_the_hub_is_a_file_error(server, tmp_path, fault):
    server.fault = fault
    assert load_from_hub(server, tmp_path / "hub").startswith("FileError True")


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_says_so(server, tmp_path, status):
    server.status = status
    with pytest.raises(PermissionError, match=rf"access was refused \(HTTP {status}"):
        _download.cached_file(server.url + "/file", None)
    assert f"access was refused (HTTP {status})" in load_from_hub(server, tmp_path / "hub")


def in_child(server, tmp_path, code):
    """What `code` prints with the server for its Hub."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    env |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hub")}
    return subprocess.check_output([sys.executable, "-c", code], env=env, text=True)


def test_a_subfolder_is_fetched_with_the_token_into_the_cache_dir(server, tmp_path):
    root = "/acme/model/resolve/main"
    server.files[f"{root}/tokenizer.json"] = tiny.tokenizer_json("wordpiece").encode()
    server.files[f"{root}/a/b/tokenizer.json"] = tiny.tokenizer_json("bytes").encode()
    server.files[f"{root}/a/b/tokenizer_config.json"] = b'{"eos_token": "<|endoftext|>"}'
    server.files[f"{root}/a/b/additional_chat_templates/tool_use.jinja"] = b"tools"
    cache = tmp_path / "chosen"
    code = f"""if True:
        import huozi
        tok = huozi.load("acme/model", subfolder="a/b/", token="made_up\\n", cache_dir="{cache}")
        print(tok.roles, huozi._core.chat_templates(tok))
    """
    assert in_child(server, tmp_path, code) == "{'eos': 340} {'tool_use': 'tools'}\n"
    assert server.authorizations == {"Bearer made_up"}
    assert list(cache.glob("*/snapshots/*/a/b/tokenizer.json"))
    assert not list((tmp_path / "hub").rglob("tokenizer.json"))


def test_no_error_shows_the_token(monkeypatch):
    def quote(request):
        raise RuntimeError(f"bad header: Bearer {request.token}")

    monkeypatch.setattr(_download, "_fetch_model", quote)
    for token in ["made_up", "made_up\nmore", "made_up é", b"made_up"]:
        with pytest.raises(huozi.HuoziError) as caught:
            huozi.load("acme/model", token=token)
        assert not any("made_up" in repr(error) for error in _download._causes(caught.value))


def test_a_subfolder_of_a_folder(tmp_path):
    (tmp_path / "text").mkdir()
    tiny.write(tmp_path / "text/tokenizer.json", tiny.tokenizer_json("bytes"))
    assert huozi.load(tmp_path, subfolder="text").vocab_size == 341
    for outside in ["../text", str(tmp_path / "text")]:
        with pytest.raises(huozi.InvalidValueError, match="within"):
            huozi.load(tmp_path, subfolder=outside)


def test_openai_models_name_their_encodings(server, tmp_path):
    for name in ["gpt-4o", "gpt-4-0613", "ft:gpt-4o:acme", "gpt-oss-20b", "text-davinci-003"]:
        assert _download.encoding_named(name) == huozi.tiktoken.encoding_name_for_model(name)
    for other in ["gpt-5-labs/model", "gpt-4o-copy.json", "gpt-4o-q4.gguf", "gpt-3"]:
        assert _download.encoding_named(other) is None
    server.files["/cl100k_base.tiktoken"] = real.path("cl100k").read_bytes()
    tok = huozi.load("gpt-4", cache_dir=tmp_path / "chosen")
    assert tok.encode("Seven boats") == [60628, 32731] and os.listdir(tmp_path / "chosen")
