"""Where saving writes, what loading holds on to, and the errors of both."""

import errno
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import huozi
from support import tiny
from support.tiny import write

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and limits")


@pytest.fixture
def tok(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return huozi.load(write(tmp_path / "source", tiny.tokenizer_json("bytes")))


@posix
@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("name", ["t.json", "t.huozi", "folder", "folder/"])
def test_links_are_followed(tmp_path, tok, name, exists):
    os.mkdir("deep")
    if exists:
        tok.with_tokens(["<old>"]).save(f"deep/{name}")
    link = name.rstrip("/")
    os.symlink(link, "deep/middle")
    os.symlink("deep/middle", link)
    tok.save(name)
    assert os.path.islink(link) and os.path.islink("deep/middle")
    assert huozi.load(tmp_path / "deep" / name).vocab == tok.vocab


@posix
def test_a_pipe_is_written_to(tmp_path, tok):
    tok.save("t.json")
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit((tmp_path / "pipe").read_bytes)
        tok.save("pipe")
    assert received.result() == (tmp_path / "t.json").read_bytes()
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.skipif(sys.platform != "linux", reason="descriptors are links on Linux")
def test_an_open_file_is_written_to(tmp_path, tok):
    tok.save("t.json")
    with write(tmp_path / "log", "before\n").open("a+b") as log:
        tok.save(f"/dev/fd/{log.fileno()}")
        log.seek(0)
        assert log.read() == b"before\n" + (tmp_path / "t.json").read_bytes()


@pytest.mark.parametrize("name", ["m-1.5B", "whisper-tiny.en", "v0.3", "run.final", "t.jsn/"])
def test_a_folders_name_may_have_a_dot(tmp_path, tok, name):
    tok.save(name)
    assert (tmp_path / name / "tokenizer.json").is_file()


@pytest.mark.parametrize("suffix", ["jsn", "jsonl", "josn", "tiktokn", "modle", "houzi", "json.gz"])
def test_a_mistyped_suffix_is_refused(tok, suffix):
    with pytest.raises(huozi.InvalidValueError, match="names no format"):
        tok.save(f"t.{suffix}")
    assert os.listdir() == ["source"]


@posix
@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("absent/t.json", errno.ENOENT),
        ("source/t.json", errno.ENOTDIR),
        ("source", errno.ENOTDIR),
        ("folder.huozi", errno.EISDIR),
        ("loop.json", errno.ELOOP),
        ("n" * 300 + ".json", errno.ENAMETOOLONG),
    ],
)
def test_an_error_has_its_errno_and_its_built_in_class(tok, path, code):
    os.mkdir("folder.huozi")
    os.symlink("loop.json", "loop.json")
    with pytest.raises(huozi.FileError) as caught:
        tok.save(path, "huozi" if path.endswith(".huozi") else None)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, type(OSError(code, "")))
    assert error.errno == code and error.filename.startswith(path)


@posix
def test_a_full_disk_has_its_errno_and_leaves_the_old_folder(tmp_path, tok):
    tok.save("model")
    code = """if True:
        import huozi, resource
        tok = huozi.load("model").with_tokens(["<x>"])
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        try: tok.save("model")
        except OSError as error: print(error.errno, error.filename)
    """
    printed = subprocess.check_output([sys.executable, "-B", "-c", code], text=True)
    assert printed == f"{errno.EFBIG} model/tokenizer.json\n"
    assert sorted(os.listdir("model")) == ["tokenizer.json", "tokenizer_config.json"]
    assert huozi.load("model").vocab == tok.vocab


def test_rewriting_a_loaded_file_changes_nothing(tmp_path):
    path = tmp_path / "words.huozi"
    huozi.longest_match([f"w{n}" for n in range(9000)]).save(path)
    tok = huozi.load(path)
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert tok.encode("w8999") == [8999]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the list of mappings")
@pytest.mark.parametrize("mmap", [False, True])
def test_a_file_is_mapped_only_on_request(tmp_path, mmap):
    path = tmp_path / "words.huozi"
    huozi.longest_match(["a", "b"]).save(path)
    tok = huozi.load(path, mmap=mmap)
    with open("/proc/self/maps") as maps:
        assert (str(path) in maps.read()) == mmap
    huozi.longest_match(["b"]).save(path)
    assert tok.encode("b") == [1]
