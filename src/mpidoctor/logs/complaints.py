"""The lines that sound like a failure, and what each is about, judged by its words alone."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Literal

from mpidoctor.record.log import Complaint

_FIRST_LINES, _LAST_LINES = 6, 12
END_CHARACTERS = 16 << 10
_REACH = 150
# No pattern here tells one digit from another.
_ZEROS = str.maketrans("123456789", "0" * 9)
# Nor does `_HARMLESS`, but for 0.
_ONES = str.maketrans("23456789", "1" * 8)
_DIGITS = re.compile(r"\d+")
_REMEMBERED_LINES = 10_000
# What follows the word where a numerical program tells its accuracy.
_MEASURED = (
    r" *(?::|of)? *[-+]?\d+\.\d+(?![\d.])| +(?:estimate|norm|bars?|tolerance)\b"
    r"| *[(\[](?:m?eV|Ry|Ha|a\.u|kcal|kJ|%)[\])/.]"
)
_GRAVE = re.compile(
    rf"fatal|abort|\berror\b(?!{_MEASURED})[:! ]+[^\d\s=]|exception(?!s)|panic|signal \d"
    r"|\bkilled|\bsevere\b",
    re.I,
)
# An error as a quantity, one that did not happen, a setting that is echoed, and a banner.
_HARMLESS = re.compile(
    r"\b(?:max(?:imum|imal)?|min(?:imum)?|mean|average|rel(?:ative)?|abs(?:olute)?|rmse?|standard"
    r"|squared?|estimated|statistical|truncation|discreti[sz]ation|interpolation|round-?off"
    r"|l[\d_-]*(?:inf)?)\.? error\b|\berror (?:norms\b|file *[:=])"
    r"|\b(?:no|without) (?:fatal )?errors?\b|^\W*(?:fatal )?errors?(?: code| status)? *[:=] *0$"
    r"|^[a-z]\w*[._][\w.]+ *= *\S+$|exception (?:trapping|handling)|particles killed"
    r"|^[a-z]\w*_\w+[ :.]+(?:[TF]|true|false|yes|no|on|off)\.?$",
    re.I,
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
WORDS = re.compile(rf"{_GRAVE.pattern}|{_UNABLE}|{_PROGRAM}|denied|invalid|warning", re.I)
_Subject = Literal["program", "open", "allocate", "unable"]
_SUBJECTS: dict[_Subject, re.Pattern[str]] = {
    "allocate": re.compile(r"alloc|\bmmap|out of memory", re.I),
    "program": re.compile(_PROGRAM, re.I),
    "open": re.compile(rf"(?:{_UNABLE})\w*(?: to)? open|open\w*(?:\(\))? fail|error opening", re.I),
    "unable": re.compile(_UNABLE, re.I),
}
_GOES_ON = re.compile(r"retry|trying (?!to )|fall(?:ing|s)? ?back|instead|continuing", re.I)
_UNCAUGHT = re.compile(r"terminate called|bad_alloc|MemoryError|Error allocating|^\W*ERROR\b")

_Numbered = Iterable[tuple[int, str]]


def complaints_in(text: str, source: str, first_line: int) -> list[Complaint]:
    """The first few different ones, the first few grave ones and the last few, in order."""
    end = text.rfind("\n", 0, max(0, len(text) - END_CHARACTERS)) + 1
    return _chosen(
        _matching_lines(_GRAVE, text, first_line),
        _matching_lines(WORDS, text, first_line),
        _matching_lines(WORDS, text[end:], first_line + text.count("\n", 0, end)),
        source,
    )


def complaints_among(lines: _Numbered, last_lines: _Numbered, source: str) -> list[Complaint]:
    """Return the same from only those lines of a log, and of its end, that may hold such words."""
    lines = list(lines)
    return _chosen(_among(_GRAVE, lines), _among(WORDS, lines), _among(WORDS, last_lines), source)


def _chosen(grave: _Numbered, first: _Numbered, last: _Numbered, source: str) -> list[Complaint]:
    lines = dict(list(_different(last))[-_LAST_LINES:])
    for each in (grave, first):
        lines.update(islice(_different(each), _FIRST_LINES))
    return [
        Complaint(line, source, number, *_gravity_and_subject(line.translate(_ONES)))
        for number, line in sorted(lines.items())
    ]


@lru_cache(_REMEMBERED_LINES)
def _gravity_and_subject(line: str) -> tuple[bool, _Subject | None]:
    subjects = (name for name, words in _SUBJECTS.items() if words.search(line))
    return _is_grave(line), next(subjects, None)


def _is_grave(line: str) -> bool:
    return bool(_GRAVE.search(_HARMLESS.sub("", line)))


def says_it_goes_on(line: str) -> bool:
    """Whether a message announces a second try or a fallback."""
    return bool(_GOES_ON.search(line))


def says_it_ends(line: str) -> bool:
    """Whether a message is of the kind that a program prints as it gives up."""
    return bool(_UNCAUGHT.search(line)) or _is_grave(line)


def _matching_lines(pattern: re.Pattern[str], text: str, number: int) -> Iterator[tuple[int, str]]:
    """Yield each line with a match, after its number."""
    previous = line_end = 0
    while word := pattern.search(text, line_end):
        start = word.start()
        number += text.count("\n", previous, start)
        previous, line_end = start, text.find("\n", start) + 1 or len(text)
        yield number, _around(text, start, line_end)


def _among(pattern: re.Pattern[str], lines: _Numbered) -> Iterator[tuple[int, str]]:
    for number, line in lines:
        find = _first_word if len(line) < 2 * _REACH else _first_word.__wrapped__
        if (start := find(pattern, line.translate(_ZEROS))) is not None:
            yield number, _around(line, start, len(line))


@lru_cache(_REMEMBERED_LINES)
def _first_word(pattern: re.Pattern[str], line: str) -> int | None:
    word = pattern.search(line)
    return word.start() if word else None


def _around(text: str, start: int, line_end: int) -> str:
    before = text[max(0, start - _REACH) : start].rpartition("\n")[2]
    return (before + text[start : min(line_end, start + _REACH)]).strip()


def _different(lines: _Numbered) -> Iterator[tuple[int, str]]:
    """Lines that differ only in digits come once."""
    seen = set()
    for number, line in lines:
        if (shape := _DIGITS.sub("", line)) not in seen:
            seen.add(shape)
            yield number, line
