"""The Python lines of the ranks that run Python. py-spy reads them, and stops nothing."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import sys
import time
from collections import Counter
from dataclasses import replace

from ..records.looks import (
    FORBIDDEN,
    NO_PY_SPY,
    NO_TIME,
    UNREADABLE,
    ProcessLooks,
    StackFrame,
)
from ..tools import in_parallel, run_tool

Stack = tuple[StackFrame, ...]

# After this, no other rank is begun.
SECONDS = 2.0
_DUMP_SECONDS = 10.0
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 4, 32
_MOST_FRAMES = 64
_INTERPRETER = re.compile(r"(?:lib|platform-)?python[\d.]*[a-z]?(?:\.so[\d.]*)?(?: \(deleted\))?")


def with_python_stacks(
    processes: list[ProcessLooks], table: dict[Stack, int], seconds: float = SECONDS
) -> list[ProcessLooks]:
    """`table` numbers the stacks, and gets the new ones.

    Equal native stacks can stand at different lines, so a rank never gets the lines of another.
    """
    native = list(table)
    wanted = [each for each in processes if _runs_python(each, native)]
    results = _read_all(_odd_ones_first(wanted), seconds) if wanted else {}

    def completed(process: ProcessLooks) -> ProcessLooks:
        result = results.get(process.pid)
        if isinstance(result, tuple):
            return replace(process, python_stack=table.setdefault(result, len(table)))
        return replace(process, no_python_stack=result)

    return [completed(each) for each in processes]


def _runs_python(process: ProcessLooks, native: list[Stack]) -> bool:
    """Its stack also shows an interpreter that is part of another program."""
    frames = [frame for index in process.stacks[-1:] for frame in native[index]]
    files = {frame.module for frame in frames}
    with contextlib.suppress(OSError):  # It has ended, or is not dumpable.
        files.add(os.readlink(f"/proc/{process.pid}/exe"))
    return any(_INTERPRETER.fullmatch(os.path.basename(file)) for file in files) or any(
        frame.function == "_PyEval_EvalFrameDefault" for frame in frames
    )


def _odd_ones_first(processes: list[ProcessLooks]) -> list[ProcessLooks]:
    """One of each native stack, then a second of each, in case the time runs out."""
    seen: Counter[tuple[int, ...]] = Counter()
    turns = {}
    for process in processes:
        stack = tuple(process.stacks[-1:])
        turns[process.pid] = seen[stack]
        seen[stack] += 1
    return sorted(processes, key=lambda each: (turns[each.pid], seen[tuple(each.stacks[-1:])]))


def _read_all(processes: list[ProcessLooks], seconds: float) -> dict[int, Stack | str]:
    """By pid, its Python stack or the reason why there is none."""
    folders = [os.path.dirname(sys.executable), *os.get_exec_path()]
    py_spy = shutil.which("py-spy", path=os.pathsep.join(filter(os.path.isabs, folders)))
    if not py_spy:
        return {each.pid: NO_PY_SPY for each in processes}
    results: dict[int, Stack | str] = {each.pid: NO_TIME for each in processes}
    waiting, deadline = iter(processes), time.monotonic() + seconds

    def work(_: int) -> None:
        for process in waiting:
            results[process.pid] = _read(py_spy, process)
            if time.monotonic() > deadline:
                break

    at_once = max(_FEWEST_AT_ONCE, min(_MOST_AT_ONCE, len(os.sched_getaffinity(0))))
    in_parallel(work, range(min(at_once, len(processes))))
    return results


def _read(py_spy: str, process: ProcessLooks) -> Stack | str:
    if process.no_stack == FORBIDDEN:
        return FORBIDDEN
    options = ["--nonblocking", "--json", "--full-filenames", "--pid", str(process.pid)]
    output = run_tool([py_spy, "dump", *options], {}, False, _DUMP_SECONDS)
    try:
        return _stack_in(output.text, process) or UNREADABLE
    except (ValueError, LookupError, TypeError):
        return UNREADABLE


def _stack_in(dump: str, process: ProcessLooks) -> Stack:
    """That of the thread whose native stack is shown."""
    threads = json.loads(dump)
    tid = process.thread or process.pid
    chosen = [each for each in threads if each["os_thread_id"] == tid]
    if not any(_is_thread_of(process.pid, each["os_thread_id"]) for each in threads):
        # Before 3.11 there are no ids, and in a container they are its own. The oldest is last.
        chosen = threads[:-1] if process.thread else threads[-1:]
    if len(chosen) != 1:
        return ()
    return tuple(
        StackFrame(function=str(frame["name"]), file=str(frame["filename"]), line=frame["line"])
        for frame in chosen[0]["frames"]
        if frame["line"] > 0 and not str(frame["filename"]).startswith("<frozen ")
    )[:_MOST_FRAMES]


def _is_thread_of(pid: int, tid: int | None) -> bool:
    return os.path.exists(f"/proc/{pid}/task/{tid}")
