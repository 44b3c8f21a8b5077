"""The lines that sound like a failure, and what each is about, judged by its words alone."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal

from mpidoctor.record.log import Complaint

_FIRST_LINES, _LAST_LINES = 6, 12
_END_CHARACTERS = 16 << 10
_REACH = 150
_GRAVE = re.compile(
    r"fatal|abort|\berror\b[:! ]+[^\d\s=]|exception(?!s)|panic|signal \d|\bkilled|\bsevere\b", re.I
)
_UNABLE = r"\bfail|cannot|can't|could ?n[o']t|unable to"
_INPUT = r"key(?:word)?|command|parameter|variable|input|token|directive|option|value|style"
_PROGRAM = (
    rf"(?:unknown|unrecogni[sz]ed|bad|invalid|illegal|malformed|missing|unexpected|wrong)"
    rf" (?:\w+ ){{0,2}}(?:{_INPUT})|syntax error|pars(?:e|ing) error|(?:not|to|n't) parse"
    r"|error (?:in|reading|parsing) (?:the )?(?:input|namelist)|input error|\btypo\b"
    r"|(?:read|find) (?:the )?input|(?:input|restart|mesh)\b.{0,60}(?:no such file|not found)"
    r"|diverge[ds]|(?:not|to|no) converge|\bNaN\b|lost atoms|negative (?:density|pressure|volume)"
)
_ANY = re.compile(rf"{_GRAVE.pattern}|{_UNABLE}|{_PROGRAM}|denied|invalid|warning", re.I)
_SUBJECTS: dict[Literal["program", "open", "allocate", "unable"], re.Pattern[str]] = {
    "allocate": re.compile(r"alloc|\bmmap|out of memory", re.I),
    "program": re.compile(_PROGRAM, re.I),
    "open": re.compile(rf"(?:{_UNABLE})\w*(?: to)? open|open\w*(?:\(\))? fail|error opening", re.I),
    "unable": re.compile(_UNABLE, re.I),
}
_GOES_ON = re.compile(r"retry|trying (?!to )|fall(?:ing|s)? ?back|instead|continuing", re.I)
_UNCAUGHT = re.compile(r"terminate called|bad_alloc|MemoryError|Error allocating|^\W*ERROR\b")


def complaints_in(text: str, source: str, first_line: int) -> list[Complaint]:
    """The first few different ones, the first few grave ones and the last few, in order."""
    end = text.rfind("\n", 0, max(0, len(text) - _END_CHARACTERS)) + 1
    last = _matching_lines(_ANY, text[end:], first_line + text.count("\n", 0, end))
    lines = dict(list(last)[-_LAST_LINES:])
    for pattern in (_GRAVE, _ANY):
        lines.update(islice(_matching_lines(pattern, text, first_line), _FIRST_LINES))
    return [
        Complaint(
            line,
            source,
            number,
            bool(_GRAVE.search(line)),
            next((name for name, words in _SUBJECTS.items() if words.search(line)), None),
        )
        for number, line in sorted(lines.items())
    ]


def says_it_goes_on(line: str) -> bool:
    """Whether a message announces a second try or a fallback."""
    return bool(_GOES_ON.search(line))


def says_it_ends(line: str) -> bool:
    """Whether a message is of the kind that a program prints as it gives up."""
    return bool(_UNCAUGHT.search(line) or _GRAVE.search(line))


def _matching_lines(pattern: re.Pattern[str], text: str, number: int) -> Iterator[tuple[int, str]]:
    """Each line with a match, and its number. Lines that differ only in digits come once."""
    seen, previous, line_end = set(), 0, 0
    while word := pattern.search(text, line_end):
        start = word.start()
        number += text.count("\n", previous, start)
        previous, line_end = start, text.find("\n", start) + 1 or len(text)
        before = text[max(0, start - _REACH) : start].rpartition("\n")[2]
        line = (before + text[start : min(line_end, start + _REACH)]).strip()
        if (shape := re.sub(r"\d+", "", line)) not in seen:
            seen.add(shape)
            yield number, line
