"""Tell which programs would break if their main thread were traced."""

from __future__ import annotations

import contextlib
import os
import re
import stat

from .family import environment_of

# Debuggers need ptrace themselves, and a traced process does not get a set-uid helper's rights.
_TRACERS_AND_SETUID = re.compile(
    rb"(?:^|[/\s\0])(?:(?:cuda-|roc)?gdb(?:server|4hpc)?|lldb|[sl]trace|rr|ddt[\w-]*|totalview"
    rb"|heaptrack|compute-sanitizer|nsys|vtune|singularity|apptainer|shifter|sarus|sudo)(?:[\s\0]|$)"
)
_LEAK_SANITIZER = (b"libasan.so", b"liblsan.so", b"__asan_init", b"__lsan_")
_SCRIPT_BYTES = 1 << 16
# The names of a program's libraries and dynamic symbols come before its code.
_SYMBOL_BYTES = 2 << 20


def command_objects_to_tracing(words: list[str]) -> bool:
    """Whether a rank's command, or a script in it, starts something that tracing would break."""
    if _TRACERS_AND_SETUID.search(os.fsencode("\0".join(words))):
        return True
    for word in words[:8]:
        with contextlib.suppress(OSError):
            mode = os.stat(word).st_mode
            if stat.S_ISREG(mode) and mode & stat.S_ISUID:
                return True
            head = _head(word, _SCRIPT_BYTES) if stat.S_ISREG(mode) else b""
            if (head.startswith(b"#!") or word.endswith(".sh")) and _TRACERS_AND_SETUID.search(
                head
            ):
                return True
    return False


def program_objects_to_tracing(pid: int) -> bool:
    """LeakSanitizer stops its own process with ptrace, and fails the run if it cannot."""
    preloaded = os.fsencode(environment_of(pid).get("LD_PRELOAD", ""))
    names = preloaded + _head(f"/proc/{pid}/exe", _SYMBOL_BYTES)
    return any(name in names for name in _LEAK_SANITIZER)


def _head(path: str, size: int) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except OSError:
        return b""
