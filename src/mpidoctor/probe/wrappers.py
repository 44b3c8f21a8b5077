"""The commands, such as `env` and `numactl`, that stand before a rank's program."""

from __future__ import annotations

import os
import re

WRAPPERS = ("env", "numactl", "taskset")
_NUMACTL_WITH_VALUE = re.compile(
    r"-[imNCpPw]|--(interleave|weighted-interleave|membind|cpunodebind|cpubind|physcpubind"
    r"|preferred|preferred-many)"
)
_NUMACTL_ALONE = re.compile(r"-[lab]|--(localalloc|all|balancing)|--[\w-]+=.*|-[imNCpPw].+")


def past_wrappers(argv: list[str], assigned: dict[str, str]) -> list[str]:
    """The words from the program on, or from a wrapper that is not understood."""
    while argv and os.path.basename(argv[0]) in WRAPPERS:
        rest = _past_wrapper(argv, assigned)
        if not rest or rest[0].startswith("-"):
            break
        argv = rest
    return argv


def _past_wrapper(argv: list[str], assigned: dict[str, str]) -> list[str]:
    """What follows the options that are understood."""
    wrapper, rest = os.path.basename(argv[0]), argv[1:]
    if wrapper == "taskset":
        while rest and rest[0] in ("-c", "--cpu-list", "-a", "--all-tasks", "--"):
            rest = rest[1:]
        return rest[1:] if rest and rest[0][:1].isalnum() else []
    if wrapper == "numactl":
        while rest and (
            _NUMACTL_WITH_VALUE.fullmatch(rest[0]) or _NUMACTL_ALONE.fullmatch(rest[0])
        ):
            rest = rest[2:] if _NUMACTL_WITH_VALUE.fullmatch(rest[0]) else rest[1:]
    if rest[:1] == ["--"]:
        rest = rest[1:]
    while wrapper == "env" and rest and re.match(r"\w+=", rest[0]):
        name, _, value = rest[0].partition("=")
        assigned[name] = value
        rest = rest[1:]
    return rest
