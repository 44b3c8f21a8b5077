"""The watcher's slow half: everything that reads much or writes, on a thread of its own."""

from __future__ import annotations

import contextlib
import os
import queue
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from .. import procfs
from ..records.node import UNLIMITED, Limit
from ..records.watch import End, Exit, NodeState, Start, Trouble
from ..resources import PROCESSES
from ..system import System
from .clock import Clock
from .family import environment_of, is_alive, is_contained
from .journal import Journal
from .process import Fault, WatchedProcess
from .sampler import Sampler
from .survey import SURVEY_SECONDS, Surveyor
from .usage import NodeMeter

_DETAILED_EXITS, _DETAILED_PARTINGS = 4, 8
_STARTING_SECONDS = 0.5
# A rank that has loaded nothing for so long is past its start, which our reading would slow.
_SETTLED_SECONDS = 2.0
_CONTAINER_START_SECONDS = 30
# No job reaches a higher limit on processes, so the walk through /proc is spared.
_AMPLE_PROCESSES = 100_000


class JobContext(NamedTuple):
    """What the watcher learns of the job before it raises its own limits."""

    limits: dict[str, Limit]
    local_ranks: int | None = None
    id: str | None = None


class Recorder:
    def __init__(self, folder: str, node: str, job: JobContext, like: int | str = "self") -> None:
        """`like` is a process with the ranks' environment and cgroups."""
        self.processes: dict[int, WatchedProcess] = {}
        self.journal = Journal(folder, node)
        self._meter = NodeMeter(like)
        self.clock = Clock()
        self._sampler = Sampler(self.journal, self._meter, self.clock)
        self._surveyor = Surveyor(self.journal, environment_of(like), job.limits, job.local_ranks)
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._failures = self._faults = self._partings = 0
        state = self._meter.read(in_full=True)
        start = Start(node, self.clock.start_time, state, job.id, job.local_ranks)
        self._tasks.put(lambda: self.journal.write(start))
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def faulted(
        self, process: WatchedProcess, signal: int, seconds: float, address: int | None
    ) -> None:
        """Note a first fatal signal. The node is read at once, before anything cleans up."""
        self._faults += 1
        if self._faults <= _DETAILED_EXITS:
            # By its exit, the process's other threads are gone.
            self._tasks.put(lambda: _count_user_tasks(process))
        process.fault = Fault(signal, seconds, address, self._meter.read(in_full=True))

    def look_soon(self, process: WatchedProcess) -> None:
        """Describe a process that has turned out to run MPI, however short its life will be."""
        self._tasks.put(lambda: self._sampler.count(process))

    def parted(
        self, process: WatchedProcess, seconds: float, done: Callable[[], None], held: int
    ) -> None:
        """Keep a process's state as its helper thread ends, then call `done`."""
        self._partings += 1
        in_detail = self._partings <= _DETAILED_PARTINGS

        def task() -> None:
            try:
                if in_detail:
                    _count_user_tasks(process)
                row = Exit(process.pid, seconds, NodeState(), state_seconds=seconds)
                process.parting_state = self._sampler.with_state(process, row, held, in_detail)
            finally:
                done()

        self._tasks.put(task)

    def exited(
        self,
        process: WatchedProcess,
        status: int | None,
        seconds: float,
        done: Callable[[], None] = lambda: None,
        held: int | None = None,
    ) -> None:
        """Record an exit, then call `done`. `held` is a stopped thread through which to read it.

        The node is read at once, before others clean up.
        """
        row = Exit(process.pid, seconds, self._meter.read(in_full=True))

        def task() -> None:
            try:
                self._record_exit(process, row, status, held)
            finally:
                # Slurm ends us with the last rank, so all must be written while one is held.
                if self.has_ranks() and not (status and self._failures == 1):
                    done()
                else:
                    self._surveyor.afterwards(done)

        self._tasks.put(task)

    def has_ranks(self) -> bool:
        """Whether a rank still lives. A daemon that one left behind does not count."""
        return any(process.is_first for process in list(self.processes.values()))

    def finish(self, patience_seconds: float = SURVEY_SECONDS) -> None:
        self._tasks.put(self._close)
        self._tasks.put(None)
        self._thread.join(patience_seconds)

    def _work(self) -> None:
        while True:
            try:
                task = self._tasks.get(timeout=max(0, self._sampler.next_time - time.monotonic()))
            except queue.Empty:
                task = self._sample
            if task is None:
                return
            try:
                task()
            except Exception as error:  # Short of memory or descriptors, most likely. Go on.
                self._sampler.next_time = time.monotonic() + 1
                with contextlib.suppress(Exception):
                    self.journal.write(Trouble(f"{type(error).__name__}: {error}"))

    def _sample(self) -> None:
        alive = list(self.processes.values())
        self._sampler.sample(alive)
        if alive:
            self._find_outlet(alive[0].pid)
        # Not at once, since the ranks' helper threads must be found first.
        if alive and self.clock.seconds() > _STARTING_SECONDS:
            self._surveyor.write_node()
        self._look_into_containers(alive)
        if time.monotonic() - self._sampler.libraries_changed > _SETTLED_SECONDS:
            self._write_stack()

    def _look_into_containers(self, alive: list[WatchedProcess]) -> None:
        """At once, since nothing holds their ranks at the end, and their files go with them."""
        if not self._sampler.libraries and self.clock.seconds() < _CONTAINER_START_SECONDS:
            for process in alive:
                if not process.is_traced and is_contained(process.pid):
                    self._sampler.runs_mpi(process)
        if self._sampler.view:
            self._write_stack()

    def _find_outlet(self, pid: int) -> None:
        if self.journal.lacks_outlet and is_alive(pid):
            self.journal.borrow_stream(pid)

    def _record_exit(
        self, process: WatchedProcess, row: Exit, status: int | None, held: int | None
    ) -> None:
        has_failed = bool(status) and (
            process.is_first
            or process.is_described
            or bool(process.fault or process.helper)
            or self._sampler.runs_mpi(process)
        )
        self._failures += has_failed
        in_detail = has_failed and self._failures <= _DETAILED_EXITS
        if in_detail and held and not process.fault:
            _count_user_tasks(process)  # First, since the other ranks are about to end.
        self._find_outlet(process.pid)
        self._sampler.record_exit(process, row, status, held, in_detail)
        is_first_failure = has_failed and self._failures == 1
        if is_first_failure or not self.has_ranks():
            self._surveyor.write_node()
            self.journal.flush_summary()
            self._write_stack(try_operations=is_first_failure)

    def _write_stack(self, try_operations: bool = False) -> None:
        """Trials take resources, so they wait until the job has failed anyway."""
        if try_operations or not self._failures:
            self._surveyor.write_stack(self._sampler.libraries, self._sampler.view, try_operations)

    def _close(self) -> None:
        self._surveyor.write_node()
        self._write_stack()
        self._surveyor.wait()
        self.journal.write(End(self.clock.seconds()))
        self.journal.flush_summary()


def _count_user_tasks(process: WatchedProcess) -> None:
    """Set `process.user_tasks`, if its limit on processes could bind. Root is exempt from it."""
    limit = procfs.limits(System(), process.pid).get(PROCESSES.name)
    if limit and limit.soft != UNLIMITED and limit.soft < _AMPLE_PROCESSES and os.getuid() != 0:
        from ..node import count_user_tasks

        process.user_tasks = count_user_tasks(System())
