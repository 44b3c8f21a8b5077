"""Tell our mark before the program from a `{}` that is one of the program's own arguments."""

from __future__ import annotations

import os
import re
import shutil

from mpidoctor.launchers.options import MARK
from mpidoctor.launchers.wrappers import is_wrapper, read_wrappers

# Launchers that we cannot read, and tools that stand before a program.
_STARTS_ANOTHER = re.compile(
    r".*(?:run|exec|launch)(?:[._-].*|\d*)|flux|poe|runjob|valgrind|gdb|perf|nsys|dplace|omplace"
    r"|apptainer|singularity|shifter"
)
_USES_BRACES = ("find", "xargs", "parallel", "fd")


def has_mark(command: list[str], needs_program: bool) -> bool:
    """Whether the first `{}` among this command's arguments stands before a program to watch."""
    if MARK not in command:
        return False
    place = command.index(MARK)
    names = [os.path.basename(word) for word in command[:place]]
    if any(name in _USES_BRACES for name in names):
        return False
    if not names or _STARTS_ANOTHER.fullmatch(names[0]) or _is_only_wrappers(command[:place]):
        return True
    following = command[place + 1 : place + 2]
    return bool(shutil.which(following[0])) if following else not needs_program


def _is_only_wrappers(words: list[str]) -> bool:
    """Whether no program has begun in these words, as far as they can be read."""
    _, rest = read_wrappers(words)
    return not rest or is_wrapper(rest[0])
