"""Word lists as people keep them."""

import pytest

import huozi

NUMBERED = {"北京": 0, "new york": 1, "大学": 2, "UNK": -1}
WITH_IDS = {"北京": 0, "new york": 5, "大学": 9, "UNK": -1}


def load(tmp_path, name, text, **options):
    path = tmp_path / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return huozi.longest_match(path, **options)


@pytest.mark.parametrize(
    ("name", "text", "vocab"),
    [
        ("w.txt", "北京\nnew york\n大学\n", NUMBERED),
        ("w.txt", "\ufeff北京 \r\n\r\nnew york\r\n北京\r\n大学", NUMBERED),
        ("w.txt", "北京 34488 ns\nnew york 3 nz\n大学 20025 n\n", NUMBERED),
        ("w.txt", "北京 3\nnew york 3\n大学 20\n", NUMBERED),
        ("w.txt", "北京 0\nnew york  5\n大学 9\n", WITH_IDS),
        ("w.txt", "北京\t0\nnew york\t5\n大学\t9\nUNK\t-1\n", WITH_IDS),
        ("w.tsv", "id\tword\n0\t北京\n5\tnew york\n9\t大学\n", WITH_IDS),
        ("w.csv", 'word\n北京\n"new york"\n大学\n', NUMBERED),
        ("w.csv", "Word,POS\n北京,ns\nnew york,nz\n大学,n\n", NUMBERED),
        ("w.csv", '"北京", 0,\n"new york", 5,\n,,\n大学, 9,\n', WITH_IDS),
        ("w.csv", "词语;词频\n北京;7\nnew york;8\n大学;90\n", NUMBERED),
        ("w.json", '{"北京": 0, "new york": 5, "大学": 9, "UNK": -1}', WITH_IDS),
        ("w.json", '{"北京": 0.0, "new york": 5.0, "大学": 9.0}', WITH_IDS),
        ("w", '["北京", "new york", "大学"]', NUMBERED),
        ("w.json", '[["北京", 0], ["new york", 5], ["大学", 9]]', WITH_IDS),
        ("w.json", '[{"id": 4, "word": "id"}]', {"id": 4, "UNK": -1}),
        ("w.json", '["word", " "]', {"word": 0, " ": 1, "UNK": -1}),
        ("w.txt", 'word\n,\n"\n[A]\n', {"word": 0, ",": 1, '"': 2, "[A]": 3, "UNK": -1}),
        ("w.txt", "PS 5\na\nb\n", {"PS 5": 0, "a": 1, "b": 2, "UNK": -1}),
        ("w.txt", "a\u2028b\n\u3000\n", {"a\u2028b": 0, "\u3000": 1, "UNK": -1}),
        ("w.txt", '"\t2\n7\t1\n', {'"': 2, "7": 1, "UNK": -1}),
    ],
)
def test_layouts(tmp_path, name, text, vocab):
    assert load(tmp_path, name, text).vocab == vocab


@pytest.mark.parametrize(
    ("text", "columns", "vocab"),
    [
        ("a 10\nb 3\n", ["word", "id"], {"a": 10, "b": 3}),
        ("a 10\nb 3\n", ["word", "frequency"], {"a": 0, "b": 1}),
        ("a 10\nb 3\n", ["word"], {"a 10": 0, "b 3": 1}),
        ("10,a,x\n3,b,y\n", ["id", "word", "tag"], {"a": 10, "b": 3}),
        ("创新办 3 i\n台中\n凱特琳 nz\n", ["word", "", ""], {"创新办": 0, "台中": 1, "凱特琳": 2}),
    ],
)
def test_named_columns(tmp_path, text, columns, vocab):
    assert load(tmp_path, "w.txt", text, columns=columns).vocab == vocab | {"UNK": -1}


@pytest.mark.parametrize("row", ["{} {} n", "{},{}", "{}\t{}.5"])
def test_frequencies_come_from_the_file(tmp_path, row):
    for count, tokens in [(1, ["研究", "生命"]), (9000, ["研究生", "命"])]:
        counts = {"研究": 50, "生命": 40, "研究生": count, "命": 7}
        text = "\n".join(row.format(*entry) for entry in counts.items())
        tok = load(tmp_path, "w.txt", text, strategy="likeliest")
        assert tok.tokenize("研究生命").tokens == tokens


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("w.txt", "\n\n", "no words"),
        ("w.txt", "a 10\nb 3\n", "ids or frequencies"),
        ("w.txt", "a 1\n\nb\nc 3\n", "line 3 has no id or frequency"),
        ("w.csv", "word,id\na,1\nb,x\n", "line 3 has no valid id"),
        ("w.csv", "word,id\na,1\n,2\n", "line 3 has no valid word"),
        ("w.csv", "word,id\na,1\na,2\n", "line 3 gives 'a' a second id"),
        ("w.csv", "word,count\na,1,000\n", "line 2 has more than 2 columns"),
        ("w.csv", 'word,id\n"a,1\nb",2\n', "line 2: a quote is not closed"),
        ("w.tsv", "a\t3\nb\t1.200\n", "line 2: is the point in 1.200 a thousands mark"),
        ("w.json", '{"a": 0, "a": 1}', "entry 2 gives 'a' a second id"),
        ("w.json", '{"a": 1,\n', "line 2"),
        ("w.json", '["a", null]', "entry 2"),
        ("w.json", "[" * 100_000, "(recursion|Stack overflow)"),
        ("w.txt", "a\n北京\n".encode("gbk"), "line 2 is not UTF-8"),
        ("w.txt", "a\nb\n".encode("utf-16-le"), "not UTF-8"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_unclear_files_are_refused(tmp_path, name, text, cause):
    with pytest.raises(huozi.FormatError, match=f"{name}: .*{cause}"):
        load(tmp_path, name, text)


def test_missing_file(tmp_path):
    with pytest.raises(huozi.MissingFileError, match="absent"):
        huozi.longest_match(tmp_path / "absent")


@pytest.mark.parametrize("run", ["1", " ", "a", "1.", "1e"])
def test_a_long_run_in_a_word_is_read_once(tmp_path, run):
    # Trying each way to divide the run would take hours.
    word = "a " + run * 300_000 + "!"
    (tmp_path / "words.txt").write_text(f"{word}\n")
    assert huozi.longest_match(tmp_path / "words.txt").encode(word) == [0]
