"""Make one pattern of error lines that differ only in numbers, paths and names."""

from __future__ import annotations

import re

from mpidoctor.jobs.summary import JobSummary
from mpidoctor.logs.hosts import find_host

_MOST_CHARACTERS = 200
_DAY_AND_MONTH = (
    r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +)?(?:Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)"
)
_MASKS = [
    (re.compile(pattern), mask)
    for pattern, mask in (
        # What launchers and libraries put before a line: a rank, a host, a time.
        (r"^(?:\s*(?:\[[^\]]*\d[^\]]*\](?:<\w+>)?:?|\d+:(?!\d)))+\s*", ""),
        (rf"\b{_DAY_AND_MONTH} +\d+", "N"),
        (r"(?<![\w/])(?:~|\.\.?)?/[^\s'\"`:,;()]+|\b[\w.-]+(?:/[\w.-]+){2,}", "PATH"),
        (
            r"\b[\w.-]+/[\w-]+\.\w+|(?<![\w.-])[\w-]{2,}\.(?!c\b|cc\b|cpp\b|h\b|[fF]90\b)[a-z][a-z\d]{0,3}\b(?!\.)",
            "PATH",
        ),
        (r"(?<!\w)(?:'[^']*'|\"[^\"]*\"|`[^`']*['`])", "NAME"),
        (r"\b(user|account|project|host|node)([ =:]+)[a-z][\w.-]*\d[\w.-]*", r"\1\2NAME"),
        (
            r"(?<![\w.])[-+]?(?:0x[\da-fA-F]+|\d[\d.:,-]*\d(?:[eEdD][-+]?\d+)?|\d)(?:[kKMGT]i?B?|m?s)?\b",
            "N",
        ),
        (r"\b(?=[\w-]*\d)\w[\w-]*(?:\.[a-z][\w-]*)*", "NAME"),
        (r"\s+", " "),
    )
]


def error_pattern(job: JobSummary) -> str:
    """Return the job's first error, masked; nothing if it has none."""
    text = job.first_error.text[: 4 * _MOST_CHARACTERS] if job.first_error else ""
    for name in filter(None, (find_host(text), job.user, job.name)):
        # A user called root or a job called solver also stands in messages as a plain word.
        text = re.sub(
            rf"(?:(?<=user )|(?<=job )|(?<=node )|(?<=for )|(?<=on )|(?<=\[)){re.escape(name)}\b",
            "NAME",
            text,
        )
    for pattern, mask in _MASKS:
        text = pattern.sub(mask, text)
    return text.strip()[:_MOST_CHARACTERS]
