"""Keeps users' text as text wherever it is shown."""


def printable(text: str) -> str:
    """`text` with control characters written as escapes, so that a terminal only shows it."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
