"""Look at a node's ranks a few times, a moment apart."""

from __future__ import annotations

import time

from ..records.looks import FORBIDDEN, NO_LIBDW, NO_TIME, Looks, ProcessLooks, StackFrame
from ..watch.helper_thread import other_threads
from . import libdw, sampling, stopping
from .history import History
from .machine import MACHINE
from .python_frames import with_python_stacks
from .stacks import Stacks, is_in_mpi
from .thread import Snapshot, Thread

LOOKS = 3
# How long a thread is watched before the first look, to tell whether it may be stopped.
_LEAD_SECONDS = 0.1
_GAP_SECONDS = 0.45
# For a thread that naps between polls, as Open MPI does in MPI_Init.
_TRIES, _TRY_SECONDS = 40, 0.0001


def take_looks(pids: list[int], may_stop: set[int], count: int = LOOKS) -> Looks:
    """Only processes in `may_stop` are ever stopped. Those that have ended are left out."""
    dw = libdw.load()
    stacks = Stacks(dw, MACHINE) if dw and MACHINE else None
    looks = _take(pids, may_stop, count, stacks or NO_LIBDW)
    if stacks:
        stacks.close()
    table = {tuple(stack): index for index, stack in enumerate(looks.stacks)}
    processes = with_python_stacks(looks.processes, table)
    return Looks(processes, [list(stack) for stack in table], looks.span_seconds)


def looks_without_files(pids: list[int]) -> Looks:
    """Only what /proc shows, for when reading the ranks' programs and libraries takes too long."""
    return _take(pids, set(), LOOKS, NO_TIME)


def _take(pids: list[int], may_stop: set[int], count: int, stacks: Stacks | str) -> Looks:
    """`stacks` may instead be the reason that there are none."""
    began = time.monotonic()
    processes = [threads for pid in dict.fromkeys(pids) if (threads := _threads(pid))]
    due, times = time.monotonic() + _LEAD_SECONDS, []
    for _ in range(count):
        time.sleep(max(0.0, due - time.monotonic()))
        times.append(time.monotonic())
        due = times[-1] + _GAP_SECONDS
        processes = [threads for threads in processes if threads[0].note_activity()]
        living = [[each for each in threads[1:] if each.note_activity()] for threads in processes]
        _look([threads[0] for threads in processes], may_stop, stacks)
        others = [
            each
            for (main, *_), threads in zip(processes, living)
            if not _looks_in_mpi(main)
            for each in threads
        ]
        _look(others, may_stop, stacks)
    table: dict[tuple[StackFrame, ...], int] = {}
    found = [_summary(threads, table, times[-1] - began) for threads in processes]
    return Looks(found, [list(stack) for stack in table], round(times[-1] - times[0], 3))


def _threads(pid: int) -> list[History]:
    """The main thread first; none if that has ended."""
    threads = [Thread(pid, tid) for tid in (pid, *other_threads(pid))]
    found = [History(each, activity) for each in threads if (activity := each.activity())]
    return found if found and found[0].thread.tid == pid else []


def _look(histories: list[History], may_stop: set[int], stacks: Stacks | str) -> None:
    taken = _catch_asleep(histories)
    if isinstance(stacks, str):
        for each in histories:
            each.no_stack = stacks
        return
    running = [
        each
        for each in histories
        if each.thread.pid in may_stop and not taken[each.thread] and each.no_stack != FORBIDDEN
    ]
    sampled = sampling.snapshots([each.thread for each in running], stacks.machine)
    quiet = [each for each in running if each.thread not in sampled and each.only_ran()]
    stopped = stopping.snapshots(
        {each.thread: each.activities[-1] for each in quiet}, stacks.machine
    )
    results = {**taken, **sampled, **stopped}
    for each in histories:
        result = results[each.thread]
        if isinstance(result, str):
            each.no_stack = result
        elif result and (stack := stacks.of(each.thread.pid, result)):
            each.stacks.append(stack)


def _catch_asleep(histories: list[History]) -> dict[Thread, Snapshot | None]:
    taken = {each.thread: each.catch_asleep() for each in histories}
    for _ in range(_TRIES):
        histories = [each for each in histories if not taken[each.thread] and each.may_sleep_soon()]
        for each in histories:
            time.sleep(_TRY_SECONDS / len(histories))  # It may need our processor to fall asleep.
            taken[each.thread] = each.catch_asleep()
    return taken


def _looks_in_mpi(history: History) -> int:
    return sum(map(is_in_mpi, history.stacks))


def _summary(
    threads: list[History], table: dict[tuple[StackFrame, ...], int], seconds: float
) -> ProcessLooks:
    def index(stack: list[StackFrame]) -> int:
        return table.setdefault(tuple(stack), len(table))

    main = threads[0]
    shown = main if _looks_in_mpi(main) else max(threads, key=_looks_in_mpi)
    return ProcessLooks(
        pid=main.thread.pid,
        states=shown.states,
        stacks=[index(stack) for stack in shown.stacks],
        no_stack=None if shown.stacks else shown.no_stack,
        system_call=shown.system_call,
        sleeps=shown.sleeps,
        busy_threads=sum(each.was_busy(seconds) for each in threads if each is not shown),
        thread=None if shown is main else shown.thread.tid,
        main_stack=index(main.stacks[-1]) if shown is not main and main.stacks else None,
    )
