"""Where the busy threads may run, how long they wait for a CPU, and which cores idle meanwhile."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator

from ..cpu_lists import fold_numbers
from ..records.watch import BusyThread, Cores
from ..system import System, read_bytes
from .clock import Clock
from .family import environment_of, stat_fields
from .process import WatchedProcess

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .allotment import Allotment

# The first reading leaves the start out. Then spans grow with the job's age: a day has about 60.
_FIRST_SECONDS, _SHORTEST_SECONDS, _LONGEST_SECONDS, _AGE_STEP = 1.0, 2.0, 1800.0, 0.5
# Of one core. It does not hold for the first readings, which a short look at a job needs.
_SHARE, _FREE_READINGS = 0.0001, 3
# A thread that ran or was ready to for less of a span is not recorded.
_BUSY_SHARE = 0.3
# One that has done less in all its life is not even remembered.
_NEGLIGIBLE_SECONDS = 0.05


class CoreMeter:
    def __init__(self, write: Callable[[Cores], None], clock: Clock) -> None:
        self._write, self._clock = write, clock
        self._due, self._readings = _FIRST_SECONDS, 0
        self._allotment: Allotment | None = None
        # As of the last reading: its time, each thread's seconds, and each CPU's idle ticks.
        self._seconds = 0.0
        self._pids: set[int] = set()
        self._times: dict[int, tuple[float, float]] = {}
        self._idle: dict[int, int] = {}

    def read_if_due(self, processes: list[WatchedProcess]) -> None:
        now = self._clock.seconds()
        if now < self._due or not processes:
            return
        self._due = now + min(max(_SHORTEST_SECONDS, now * _AGE_STEP), _LONGEST_SECONDS)
        cpu, span, idle = time.thread_time(), round(now - self._seconds, 2), _idle_ticks()
        busy = self._busy_threads({each.pid for each in processes}, span)
        self._readings += 1
        if self._readings >= _FREE_READINGS:
            pause = min((time.thread_time() - cpu) / _SHARE, _LONGEST_SECONDS)
            self._due = max(self._due, now + pause)
        idled = {cpu: idle[cpu] - ticks for cpu, ticks in self._idle.items() if cpu in idle}
        self._seconds, self._idle = now, idle
        if busy:
            first = next((each for each in processes if each.is_first), processes[0])
            self._write(self._row(span, busy, idled, first.pid))
        elif self._readings > 1:
            self._write(Cores(now, span))

    def _busy_threads(self, pids: set[int], span: float) -> list[BusyThread]:
        busy, times = [], {}
        for pid in sorted(pids):
            for thread, ran, waited in _thread_times(pid):
                if ran + waited < _NEGLIGIBLE_SECONDS:
                    continue
                times[thread] = ran, waited
                ran_before, waited_before = self._times.get(thread, (0.0, 0.0))
                ran, waited = round(ran - ran_before, 2), round(waited - waited_before, 2)
                # A process that is new to us may be old, and a thread's id may be used again.
                is_known = pid in self._pids and min(ran, waited) >= 0
                if is_known and ran + waited >= _BUSY_SHARE * span and (mask := _mask(thread)):
                    busy.append(BusyThread(pid, fold_numbers(mask), ran, waited))
        self._pids, self._times = pids, times
        return busy

    def _row(self, span: float, busy: list[BusyThread], idled: dict[int, int], rank: int) -> Cores:
        if self._allotment is None:
            from .allotment import Allotment

            self._allotment = Allotment(System(), busy[0].pid, environment_of(rank), _mask(0))
        allotment, usable = self._allotment, self._allotment.cpus
        parent = stat_fields(rank)[1:2]
        # A parent outside our namespace has the id 0.
        launcher = _mask(int(parent[0])) if parent and int(parent[0]) else set()
        # A site keeps cores for itself by the mask that all its processes inherit from init.
        if launcher and not allotment.is_in_allocation and launcher <= (inherited := _mask(1)):
            usable &= inherited
        ticks = span * os.sysconf("SC_CLK_TCK")
        idle_percent = {
            fold_numbers(core & usable): round(100 * min(max(least / ticks, 0), 1))
            for core in allotment.cores
            if core & usable
            for least in [min(idled.get(cpu, 0) for cpu in core)]
        }
        return Cores(
            self._seconds,
            span,
            busy,
            idle_percent,
            launcher_cpus=fold_numbers(launcher) or None,
            granted_cpus=allotment.granted,
            is_in_allocation=allotment.is_in_allocation,
            is_confined=allotment.is_confined,
        )


def _thread_times(pid: int) -> Iterator[tuple[int, float, float]]:
    """Each thread, with the seconds for which it has run and has waited in a run queue."""
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            if words := read_bytes(f"/proc/{pid}/task/{thread}/schedstat").split():
                yield int(thread), int(words[0]) / 1e9, int(words[1]) / 1e9


def _idle_ticks() -> dict[int, int]:
    """By CPU. One that waits for I/O is free for other work."""
    lines = (line.split() for line in read_bytes("/proc/stat").splitlines() if line[:3] == b"cpu")
    return {int(x[0][3:]): int(x[4]) + int(x[5]) for x in lines if x[0] != b"cpu"}


def _mask(thread: int) -> set[int]:
    try:
        return os.sched_getaffinity(thread)
    except OSError:
        return set()
