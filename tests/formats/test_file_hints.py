"""Files that are often mistaken for a tokenizer are refused with their cause."""

import pytest

import huozi

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 5\n"


@pytest.mark.parametrize(
    ("content", "hint"), [(POINTER, "Git LFS pointer"), ("活字\n印刷\n", "huozi.longest_match")]
)
def test_the_message_names_the_cause(tmp_path, content, hint):
    (tmp_path / "file").write_text(content, "utf-8")
    with pytest.raises(huozi.FormatError, match=hint):
        huozi.load(tmp_path / "file")
