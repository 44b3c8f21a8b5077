"""Get the lines out of JSON strings, where log collectors and workflow engines keep them."""

from __future__ import annotations

import re

# Perhaps after a short label or a time.
_OBJECT = re.compile(r'[^"{]{0,80}\{\s*"[^"]{1,80}"\s*:')
_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
# A list, or one line of a document that is laid out.
_STRINGS = re.compile(rf"\s*\[?\s*{_STRING}(?:\s*[:,]\s*(?:\[\s*)?{_STRING})*\s*\]?,?\s*")
# The closing quote is missing where a log was cut off.
_FIELD = re.compile(
    r'(?:"(?P<key>[^"\\]{1,80})"\s*:\s*)?(?:"(?P<text>[^"\\]*(?:\\.[^"\\]*)*)"?|(?P<number>-?\d+))'
)
_WORDS = re.compile(r"[^\"]*?\b(?!true|false|null)[A-Za-z]{3}")
_MESSAGE_KEY = re.compile(r"log|message|msg|line|text|std(?:out|err)|output", re.IGNORECASE)
_REASON_KEY = re.compile(r"err(?:or|no)?|reason|cause", re.IGNORECASE)
_COLLECTOR_KEY = re.compile(r"_|ts$|.*(?:time|date)", re.IGNORECASE)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|([nrtbf\"'/\\]))")
_MEANINGS = {"n": "\n", "r": "\n", "t": " ", "b": "", "f": ""}
_PYTHON_BYTES = re.compile(r"""\bb(['"])(?=.*\\n)""")
_ESCAPES_OF_A_TEXT = 3


def unescaped(line: str) -> str | None:
    """Return the text that a line holds in strings, or None for a line that is plain text."""
    if '"' in line and (_OBJECT.match(line) or _STRINGS.fullmatch(line)):
        return _of_json(line)
    if "\\n" not in line or "printf" in line:
        return None
    # What Python's repr makes of output, or a piece out of a very long string.
    if _PYTHON_BYTES.search(line[:400]) or line.count("\\n") >= _ESCAPES_OF_A_TEXT:
        return _decoded(_PYTHON_BYTES.sub("\n", line, count=1))
    return None


def _of_json(line: str) -> str | None:
    """Leave out the collector's own fields, which would stand between the lines of a message."""
    start = line.index('"')
    messages, reasons, end = [], [], start
    for field in _FIELD.finditer(line, start):
        if _WORDS.match(line[end : field.start()]):
            return None  # It is a message that quotes some JSON.
        end = field.end()
        key, text = field["key"] or "", _decoded(field["text"] or "").removesuffix("\n")
        if _REASON_KEY.fullmatch(key) and "\n" not in text:
            reasons.append(text or f"{key} {field['number'] or ''}")
        elif field["text"] is not None and _is_message(key, text):
            messages.append(text)
    if not messages and not reasons:
        return None
    label = line[:start].rstrip("[{ ")
    said = ": ".join(filter(None, ["\n".join(messages), *reasons]))
    return " ".join(filter(None, [label, said, line[end:].rpartition("}")[2].strip("], ")]))


def _is_message(key: str, text: str) -> bool:
    if not key or "\n" in text or _MESSAGE_KEY.fullmatch(key):
        return True
    return " " in text and not _COLLECTOR_KEY.match(key)


def _decoded(text: str) -> str:
    text = _ESCAPE.sub(_character, text.replace("\\r\\n", "\\n"))
    # An emoji is escaped as two halves, and half a character cannot be printed.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")


def _character(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else _MEANINGS.get(escape[2], escape[2])
