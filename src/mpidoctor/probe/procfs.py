"""The formats of /proc that both the survey and the watcher read."""

from __future__ import annotations

from collections.abc import Callable

from .records.node import UNLIMITED, Limit
from .resources import RLIMITS
from .system import System, parse_count

_RLIMIT_OF_TITLE = {resource.proc_title: name for name, resource in RLIMITS.items()}
_TITLE_WIDTH = 25


def limits(system: System, pid: int | str = "self") -> dict[str, Limit]:
    """A process's rlimits by name; empty if it is gone."""
    path = f"/proc/{pid}/limits"
    text = system.text(path, expected=pid == "self") or ""
    return parse_limits(text, lambda name: system.note_unparsable(f"{name} in {path}"))


def parse_limits(text: str, on_bad: Callable[[str], None] = lambda _: None) -> dict[str, Limit]:
    found = {}
    for line in text.splitlines():
        if name := _RLIMIT_OF_TITLE.get(line[:_TITLE_WIDTH].strip()):
            if limit := _parse_limit(line[_TITLE_WIDTH:]):
                found[name] = limit
            else:
                on_bad(name)
    return found


def _parse_limit(columns: str) -> Limit | None:
    words = columns.split()
    if len(words) < 2:
        return None
    soft, hard = (UNLIMITED if word == "unlimited" else parse_count(word) for word in words[:2])
    return None if soft is None or hard is None else Limit(soft, hard)


def table(text: str | None) -> dict[str, int]:
    """The "name: 12 kB" and "name 12" lines of meminfo, status and cgroup files, in bytes."""
    numbers = {}
    for line in (text or "").splitlines():
        words = line.split()
        if len(words) > 1 and (number := parse_count(words[1])) is not None:
            numbers[words[0].rstrip(":")] = number * (1024 if words[-1] == "kB" else 1)
    return numbers
