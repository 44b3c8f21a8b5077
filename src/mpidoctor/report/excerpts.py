"""The lines of the logs that a report shows, and the command among them."""

from __future__ import annotations

import re
from typing import NamedTuple

from mpidoctor.record.diagnosis import Diagnosis, Evidence
from mpidoctor.record.log import LogEvidence

Lines = dict[int, str]

_CONTEXT_LINES = 4
_MAX_PLACES, _MAX_UNCITED_LOGS = 12, 2
_WHOLE_LINES, _LAST_LINES = 80, 30
_LONGEST_LINE = 600
_LAUNCH = re.compile(r"(?:\w+=\S* +)*\S*(?:mpirun|mpiexec|terun|srun|aprun)\S* .*", re.DOTALL)


class Line(NamedTuple):
    number: int
    text: str
    is_cited: bool
    follows_gap: bool


class Excerpt(NamedTuple):
    source: str
    lines: list[Line]


def cited_lines(diagnosis: Diagnosis) -> list[Evidence]:
    evidence = [line for finding in diagnosis.findings for line in finding.evidence]
    evidence += [diagnosis.first_error] if diagnosis.first_error else []
    evidence += [line for note in diagnosis.notes for line in note.evidence]
    return [each for each in evidence if each.line]


def excerpts_of(logs: dict[str, Lines], cited: list[Evidence]) -> list[Excerpt]:
    """The evidence in its context. With none, how the logs end."""
    places = list(dict.fromkeys((each.source, each.line) for each in cited))[:_MAX_PLACES]
    quoted = {(each.source, each.line): each.text for each in reversed(cited)}
    sources = [source for source in dict.fromkeys(name for name, _ in places) if source in logs]
    excerpts = []
    for source in sources or list(logs)[:_MAX_UNCITED_LOGS]:
        lines = logs[source or ""]
        marked = {line for name, line in places if name == source and line}
        near = {n + step for n in marked for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
        if len(lines) <= _WHOLE_LINES:
            near = set(lines)
        shown = sorted(lines.keys() & near or list(lines)[-_LAST_LINES:])
        rows = [
            Line(n, _shown(lines[n], quoted.get((source, n))), n in marked, n - 1 != before)
            for before, n in zip([0, *shown], shown)
        ]
        excerpts += [Excerpt(source or "", rows)] if rows else []
    return excerpts


def _shown(line: str, quoted: str | None) -> str:
    """A flattened thread or a progress bar is one long line, with the message far inside."""
    line = line.rstrip().expandtabs()
    if len(line) <= _LONGEST_LINE:
        return line
    return f"[...] {quoted} [...]" if quoted else f"{line[:_LONGEST_LINE]} [...]"


def command_in(logs: dict[str, Lines], log: LogEvidence, cited: list[Evidence]) -> str:
    """The last launcher line before the first error, or the first one anywhere."""
    error = next(iter(cited), None)
    before = [
        p for p in log.launches if error and p[0] == error.source and p[1] < (error.line or 0)
    ]
    for source, number in before[-1:] or log.launches[:1]:
        lines = logs.get(source, {})
        text = lines.get(number, "").rstrip()
        while text.endswith("\\") and (number := number + 1) in lines:
            text = f"{text[:-1].rstrip()} {lines[number].strip()}"
        if len(text) < 10 * _LONGEST_LINE and (found := _LAUNCH.search(text)):
            return found.group()
    return ""
