"""Which file a rank's command line would run."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Mapping

from .elf import Elf
from .records.stack import Program
from .wrappers import WRAPPERS, past_wrappers


def find_program(argv: list[str], environment: Mapping[str, str]) -> tuple[Program, dict[str, str]]:
    """The program, and the variables that a leading `env` gives it."""
    assigned: dict[str, str] = {}
    name = past_wrappers(argv, assigned)[0]
    if os.path.basename(name) in WRAPPERS:
        return Program(name, kind="unknown"), {}
    search_path = {**environment, **assigned}.get("PATH", os.defpath)
    # srun and Open MPI's mpirun also look in the working directory.
    path = name if "/" in name else shutil.which(name, path=f"{search_path}:.")
    if not path or not os.path.isfile(path):
        return Program(name, kind="missing"), assigned
    return Program(name, os.path.realpath(path), _kind(path), _problem(path)), assigned


def _problem(path: str) -> str | None:
    if not os.access(path, os.X_OK):
        return "not-executable"
    interpreter = Elf(path, interpreter_only=True).interpreter
    with contextlib.suppress(OSError), open(path, "rb") as file:
        # To the kernel, a carriage return is part of the name.
        if named := re.match(rb"#![ \t]*(/[^ \t\n\0]+)", file.read(256)):
            interpreter = os.fsdecode(named[1])
    return "no-interpreter" if interpreter and not os.path.exists(interpreter) else None


def _kind(path: str) -> str:
    elf = Elf(path, interpreter_only=True)
    if elf.valid:
        return "dynamic" if elf.interpreter else "static"
    try:
        with open(path, "rb") as file:
            return "script" if file.read(2) == b"#!" else "unknown"
    except OSError:
        return "unknown"
