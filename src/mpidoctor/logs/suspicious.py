"""The lines to show when nothing is recognised."""

from __future__ import annotations

import re

from mpidoctor.record.diagnosis import Evidence

MAX_LINES = 6
_STRONG = re.compile(
    r"fatal|abort|\berror\b[:! ]+[^\d\s=]|exception|panic|signal \d|\bkilled", re.I
)
_WEAK = re.compile(r"\bfail|cannot|can't|could ?n[o']t|unable to|denied|invalid|warning", re.I)


def suspicious_lines(text: str, source: str, first_line: int) -> list[Evidence]:
    """The first few different lines that sound like a failure, the gravest wording first."""
    found: dict[str, Evidence] = {}
    for pattern in (_STRONG, _WEAK):
        number, previous = first_line, 0
        for word in pattern.finditer(text):
            if len(found) == MAX_LINES:
                break
            number += text.count("\n", previous, word.start())
            previous = word.start()
            before = text[max(0, previous - 150) : previous].rpartition("\n")[2]
            line = (before + text[previous : previous + 150].partition("\n")[0]).strip()
            found.setdefault(re.sub(r"\d+", "", line), Evidence(line, source, number))
    return list(found.values())
