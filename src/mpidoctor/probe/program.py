"""Which file a rank's command line would run."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping

from .elf import Elf
from .records.stack import Program

_WRAPPERS = ("env", "numactl", "taskset")
_NUMACTL_WITH_VALUE = re.compile(
    r"-[imNCpPw]|--(interleave|weighted-interleave|membind|cpunodebind|cpubind|physcpubind"
    r"|preferred|preferred-many)"
)
_NUMACTL_ALONE = re.compile(r"-[lab]|--(localalloc|all|balancing)|--[\w-]+=.*|-[imNCpPw].+")


def find_program(argv: list[str], environment: Mapping[str, str]) -> tuple[Program, dict[str, str]]:
    """The program, and the variables that a leading `env` gives it."""
    assigned: dict[str, str] = {}
    name = past_wrappers(argv, assigned)[0]
    if os.path.basename(name) in _WRAPPERS:
        return Program(name, kind="unknown"), {}
    search_path = {**environment, **assigned}.get("PATH", os.defpath)
    # srun and Open MPI's mpirun also look in the working directory.
    path = name if "/" in name else shutil.which(name, path=f"{search_path}:.")
    if not path or not os.path.isfile(path):
        return Program(name, kind="missing"), assigned
    return Program(name, os.path.realpath(path), _kind(path)), assigned


def past_wrappers(argv: list[str], assigned: dict[str, str]) -> list[str]:
    """The words from the program on, or from a wrapper that is not understood."""
    while argv and os.path.basename(argv[0]) in _WRAPPERS:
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


def _kind(path: str) -> str:
    elf = Elf(path, interpreter_only=True)
    if elf.valid:
        return "dynamic" if elf.interpreter else "static"
    try:
        with open(path, "rb") as file:
            return "script" if file.read(2) == b"#!" else "unknown"
    except OSError:
        return "unknown"
