"""Copies the built extension's docstrings into `_core.pyi`, where editors read them.

Run it after changing a doc comment in `src/python` and building: `python scripts/stub_docs.py`.
"""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path

from huozi import _core

STUB = Path(__file__).parent.parent / "python" / "huozi" / "_core.pyi"
PUBLIC_CLASSES = ("Batch", "DecodeStream", "EncodeStream", "Encoding", "Tokenizer")

Definition = ast.ClassDef | ast.FunctionDef


def public_definitions(stub: str) -> Iterator[tuple[Definition, object]]:
    """Each public class, method and property of the stub, in order, with the native object."""
    for node in ast.parse(stub).body:
        if isinstance(node, ast.ClassDef) and node.name in PUBLIC_CLASSES:
            native = getattr(_core, node.name)
            yield node, native
            for member in node.body:
                if isinstance(member, ast.FunctionDef) and not member.name.startswith("_"):
                    yield member, getattr(native, member.name)


def with_docstrings(stub: str) -> str:
    lines = stub.splitlines()
    # From the end, so that an edit does not move the lines of those still to come.
    for node, native in reversed(list(public_definitions(stub))):
        text = inspect.getdoc(native) or ""
        closing = '\n"""' if "\n" in text else '"""'
        docstring = textwrap.indent(f'"""{text}{closing}', " " * (node.col_offset + 4))
        first = node.body[0]
        if ast.get_docstring(node) is not None:
            lines[first.lineno - 1 : first.end_lineno] = [docstring]
        elif isinstance(node, ast.ClassDef):
            lines.insert(node.lineno, docstring + "\n")
        else:
            signature_end = lines[first.lineno - 1].removesuffix(" ...")
            lines[first.lineno - 1] = f"{signature_end}\n{docstring}"
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    STUB.write_text(with_docstrings(STUB.read_text(encoding="utf-8")), encoding="utf-8")
