"""Runs the `python` blocks of the README and of each page in docs/."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import huozi
from huozi.cli import main
from support import real

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def program(page):
    """The page with all but its code blanked, so that a traceback gives the page's line numbers."""
    parts = re.split(r"(?ms)(?<=^```python\n)(.*?)^(?=```)", page.read_text(encoding="utf-8"))
    return "".join(part if i % 2 else "\n" * part.count("\n") for i, part in enumerate(parts))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if program(page).strip()], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    code = program(page)
    for repo, file in real.HUB.values():
        if repo in code:
            real.hub_file(repo, file)  # Skips the page if the model cannot be had.
    script = tmp_path / f"page_{page.stem}.py"
    script.write_text(code, encoding="utf-8")
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr.decode(errors="replace")


def test_the_reference_has_every_public_name():
    page = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    names = [*huozi.__all__, *huozi.reference.__all__]
    for kind in [huozi.Tokenizer, huozi.Batch, huozi.Encoding, huozi.EncodeStream]:
        names += [name for name in dir(kind) if not name.startswith("_") and hasattr(kind, name)]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", page)] == []


def test_the_command_line_page_has_every_command(capsys):
    page = (ROOT / "docs" / "cli.md").read_text(encoding="utf-8")
    assert main(["--help"]) == 0
    commands = re.findall(r"(?m)^  (\w+) ", capsys.readouterr().out.partition("Commands:")[2])
    assert commands and [name for name in commands if f"huozi {name} " not in page] == []


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """The fragments that GitHub gives the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        file, _, fragment = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not fragment or fragment in anchors(target), link
