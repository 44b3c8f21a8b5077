"""Count the lines that many ranks or steps repeat in a small log, after a study of a few."""

from __future__ import annotations

import re
from collections import defaultdict

from msgspec.structs import replace

from mpidoctor.logs.hosts import find_host
from mpidoctor.logs.signs import SearchedLog
from mpidoctor.logs.study import CODE
from mpidoctor.record.log import Hit

FEW_REPEATS = 6
_DIGITS = b"0123456789abcdef"
_NUMBER, _LONE_ZERO = re.compile(rb"[0-9a-f]+"), re.compile(rb"0\b(?<![\w.]0)(?!\.)")


def left_out(flood: list[int]) -> list[int]:
    """Return the lines that are only counted."""
    return flood[3:-1]


def floods_in(log: SearchedLog, lines: set[int]) -> list[list[int]]:
    """Return the lines of each kind that has many. Numbers that change a meaning make kinds."""
    by_shape = defaultdict(list)
    for line in sorted(lines):
        by_shape[log.lines[line].translate(None, _DIGITS)].append(line)
    kinds = defaultdict(list)
    for shape, members in by_shape.items():
        for line in members if len(members) > FEW_REPEATS else []:
            text, phrases = log.lines[line], log.signs.phrases.get(line, [])
            zeros = 0 if phrases else len(_LONE_ZERO.findall(text))
            kinds[(shape, zeros, *phrases, *CODE.findall(text))].append(line)
    return [members for members in kinds.values() if len(members) > FEW_REPEATS]


def _hosts(log: SearchedLog, line: int) -> set[str]:
    host = find_host(log.lines[line].decode())
    return {host} if host else set()


def is_even(log: SearchedLog, lines: list[int], hits: dict[int, list[Hit]]) -> bool:
    """Return whether those of a kind that were studied mean the same, and name their own hosts."""
    studied = [*lines[:3], lines[-1]]
    meanings = [
        [(x.signature, x.call, x.errno, x.outcome, x.is_mild, x.facts) for x in hits.get(line, [])]
        for line in studied
    ]
    has_own_hosts = all(x.hosts == _hosts(log, i) for i in studied for x in hits.get(i, []))
    if not has_own_hosts or any(each != meanings[0] for each in meanings):
        return False
    if not any(hit.facts for hit in hits.get(lines[0], [])):
        return True
    # A fact's number is one of those that the studied lines share, so the rest must share them.
    few, all_ = ([_NUMBER.findall(log.lines[i]) for i in each] for each in (studied, lines))
    return _steady(few) == _steady(all_)


def _steady(numbers: list[list[bytes]]) -> list[bool]:
    return [len(set(column)) == 1 for column in zip(*numbers)]


def counted(log: SearchedLog, lines: list[int], hits: dict[int, list[Hit]]) -> list[Hit]:
    repeats, firsts = left_out(lines), hits.get(lines[0], [])
    hosts = {host for line in repeats for host in _hosts(log, line)} if firsts else set()
    return [replace(hit, count=len(repeats), hosts=hosts, line=repeats[-1] + 1) for hit in firsts]
