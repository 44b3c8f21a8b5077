"""The formats of /proc that both the survey and the watcher read."""

from __future__ import annotations

from .system import System

UNLIMITED = -1
_LIMITS = {
    "Max locked memory": "memlock",
    "Max address space": "address_space",
    "Max data size": "data_size",
    "Max stack size": "stack_size",
    "Max open files": "open_files",
    "Max processes": "processes",
}
_LIMIT_NAME_WIDTH = 25


def limits(system: System, pid: int | str = "self") -> dict[str, list[int]]:
    """Soft and hard limits by name."""
    found = {}
    for line in (system.text(f"/proc/{pid}/limits", expected=pid == "self") or "").splitlines():
        name = _LIMITS.get(line[:_LIMIT_NAME_WIDTH].strip())
        if name:
            words = line[_LIMIT_NAME_WIDTH:].split()[:2]
            found[name] = [UNLIMITED if word == "unlimited" else int(word) for word in words]
    return found


def table(text: str | None) -> dict[str, int]:
    """The "name: 12 kB" and "name 12" lines of meminfo, status and cgroup files, in bytes."""
    numbers = {}
    for line in (text or "").splitlines():
        words = line.split()
        if len(words) > 1 and words[1].isdecimal():
            numbers[words[0].rstrip(":")] = int(words[1]) * (1024 if words[-1] == "kB" else 1)
    return numbers
