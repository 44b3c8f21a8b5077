"""Write words as one line that any POSIX shell reads back, and that no terminal obeys."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

# A "!" is history to an interactive bash before 4.4, even in these quotes.
_ESCAPES = {"\n": r"\n", "\t": r"\t", "\\": r"\\", "%": "%%", "'": r"\047", "!": r"\041"}
# $(...) drops the newlines at its end, and dash lacks $'\n'. IFS is a space, a tab and a newline.
_LAST_NEWLINE = '"${IFS#??}"'


def quote(word: str) -> str:
    """Return the word in quotes, or as a call of printf if it holds what cannot be printed."""
    if word.isprintable():
        return shlex.quote(word)
    body = word.rstrip("\n")
    if body != word:
        return quote(body) + _LAST_NEWLINE * (len(word) - len(body))
    no_options = "-- " if word.startswith("-") else ""
    return f"\"$(printf {no_options}'{_for_printf(word)}')\""


def join(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))


def as_line(code: str) -> str:
    """Return shell code as one printable line that does the same."""
    return code if code.isprintable() else f"eval {quote(code)}"


def spellings(text: str) -> set[str]:
    """Return the forms that a part of a word can take in a line."""
    return {text, text.replace("'", "'\"'\"'"), _for_printf(text)}


def _for_printf(text: str) -> str:
    return "".join(_ESCAPES.get(x) or (x if x.isprintable() else _in_octal(x)) for x in text)


def _in_octal(character: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogateescape"))
