"""Signature patterns as compiled expressions."""

from __future__ import annotations

import re
from functools import cache

from mpidoctor.knowledge.schema import Signature, each

_PIECE = re.compile(r"\\ |\\.|\[\^?\]?(?:\\.|[^\]\\])*\]| +[?*+]?", re.DOTALL)


def _loosen(piece: re.Match[str]) -> str:
    text = piece.group()
    if text == "\\ ":
        return r"\s+"
    if text[0] != " ":
        return text
    return r"\s*" if text[-1] in "?*" else r"\s+"


@cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile without regard to case, and let a space match any white space."""
    return re.compile(_PIECE.sub(_loosen, pattern), re.IGNORECASE | re.MULTILINE)


def signature_pattern(signature: Signature) -> re.Pattern[str]:
    if signature.pattern is not None:
        return compile_pattern(signature.pattern)
    literals = (" ".join(literal.split()) for literal in each(signature.literal))
    return compile_pattern("|".join(map(re.escape, literals)))
