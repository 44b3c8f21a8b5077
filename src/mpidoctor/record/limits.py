"""How large and how deep a record may be. docs/formats.md states the same numbers."""

from __future__ import annotations

import re

MAX_NESTING = 100
# Of the rows of all files. Beyond the first, only a share of the samples is held in memory.
WHOLE_RECORD_BYTES, MAX_RECORD_BYTES = 512 << 20, 64 << 30
MAX_TRACE_BYTES = 512 << 20
# Of a row, and of mpidoctor.json.
MAX_ROW_BYTES = 16 << 20
MAX_DAMAGED_LINES = 10_000

_ALL_SQUARE = bytes.maketrans(b"{}", b"[]")
_NO_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[]{}")
_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"?'


def refuse_deep_nesting(document: bytes) -> None:
    """Raise ValueError for JSON that is nested too deeply, before a parser recurses into it."""
    # Taking out the strings is slow, so it is done only to make sure.
    if _is_too_deep(document) and _is_too_deep(re.sub(_STRING, b"", document)):
        raise ValueError(f"it is nested more than {MAX_NESTING} levels deep")


def _is_too_deep(document: bytes) -> bool:
    brackets = document.translate(_ALL_SQUARE, _NO_BRACKETS)
    for _ in range(MAX_NESTING):
        if b"[" * (MAX_NESTING + 1) in brackets:
            return True
        if b"[]" not in brackets:
            return False
        brackets = brackets.replace(b"[]", b"")
    return b"[]" in brackets
