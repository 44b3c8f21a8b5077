"""The watcher's slow half: everything that reads much or writes, on a thread of its own."""

from __future__ import annotations

import contextlib
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from .. import procfs
from ..frames import Receiver
from ..records.encoding import to_json
from ..records.node import UNLIMITED, Limit, NodeReport
from ..records.watch import End, Exit, Node, Start, Trouble
from ..resources import PROCESSES
from ..system import System
from .clock import Clock
from .family import children_of, environment_of, is_alive, is_contained
from .journal import Journal
from .process import Fault, WatchedProcess
from .sampler import Sampler
from .usage import NodeMeter

_DETAILED_EXITS = 4
_SURVEY_SECONDS = 10
# By then a rank has loaded its plugins, and is not slowed in its start by our reading.
_SETTLED_SECONDS = 3.0
_CONTAINER_START_SECONDS = 30
# No job reaches a higher limit on processes, so the walk through /proc is spared.
_AMPLE_PROCESSES = 100_000


class JobContext(NamedTuple):
    """What the watcher learns of the job before it raises its own limits."""

    limits: dict[str, Limit]
    local_ranks: int | None = None
    id: str | None = None
    caller: str | None = None
    step: str | None = None


class Recorder:
    def __init__(self, folder: str, node: str, job: JobContext, like: int | str = "self") -> None:
        """`like` is a process with the ranks' environment and cgroups."""
        self.processes: dict[int, WatchedProcess] = {}
        self.journal = Journal(folder, node)
        self._meter = NodeMeter(like)
        self.clock = Clock()
        self._sampler = Sampler(self.journal, self._meter, self.clock)
        self._job = job
        self._environment = environment_of(like)
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._failures = self._faults = 0
        self._stack_libraries = 0
        self._has_report = False
        self._background: threading.Thread | None = None
        state = self._meter.read(in_full=True)
        start = Start(
            node, self.clock.start_time, state, job.id, job.local_ranks, job.caller, job.step
        )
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

    def exited(
        self,
        process: WatchedProcess,
        status: int | None,
        seconds: float,
        done: Callable[[], None] = lambda: None,
    ) -> None:
        """Record an exit, then call `done`. The node is read at once, before others clean up."""
        row = Exit(process.pid, seconds, self._meter.read(in_full=True))

        def task() -> None:
            try:
                self._record_exit(process, row, status)
            finally:
                # Slurm ends us with the last rank, so all must be written while one is held.
                if self.has_ranks() and not (status and self._failures == 1):
                    done()
                else:
                    self._in_background(done)

        self._tasks.put(task)

    def has_ranks(self) -> bool:
        """Whether a rank still lives. A daemon that one left behind does not count."""
        return any(process.is_first for process in list(self.processes.values()))

    def finish(self, patience_seconds: float) -> None:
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
        for process in list(self.processes.values()):
            if not process.is_traced:
                for child in children_of(process.pid):
                    found = WatchedProcess(child, process.rank, is_first=False, is_traced=False)
                    self.processes.setdefault(child, found)
        alive = list(self.processes.values())
        self._sampler.sample(alive)
        if alive:
            self._find_outlet(alive[0].pid)
            self._write_node()
        self._look_into_containers(alive)
        if self.clock.seconds() > _SETTLED_SECONDS and not self._stack_libraries:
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

    def _record_exit(self, process: WatchedProcess, row: Exit, status: int | None) -> None:
        has_failed = bool(status) and (
            process.is_first
            or process.is_described
            or bool(process.fault)
            or self._sampler.runs_mpi(process)
        )
        self._failures += has_failed
        in_detail = has_failed and self._failures <= _DETAILED_EXITS
        if in_detail and process.user_tasks is None:
            _count_user_tasks(process)  # First, since the other ranks are about to end.
        self._find_outlet(process.pid)
        self._sampler.record_exit(process, row, status, in_detail)
        is_first_failure = has_failed and self._failures == 1
        if is_first_failure or not self.has_ranks():
            self._write_node()
            self.journal.flush_summary()
            self._write_stack(try_operations=is_first_failure)

    def _in_background(self, work: Callable[[], None]) -> None:
        """After the earlier such work, while samples and other exits go on being recorded."""
        earlier = self._background

        def run() -> None:
            if earlier:
                earlier.join()
            with contextlib.suppress(Exception):
                work()

        thread = threading.Thread(target=run, daemon=True)
        try:
            thread.start()
            self._background = thread
        except RuntimeError:  # At the limit on processes.
            run()

    def _write_node(self, report: NodeReport | None = None) -> None:
        if report is None and self._has_report:
            return
        from ..node import gather_node

        self._has_report = True
        report = report or gather_node(System(), self._environment, None, try_operations=False)
        # Our own limits have been raised since the rank handed them down.
        report = replace(report, limits=self._job.limits, local_ranks=self._job.local_ranks)
        self.journal.write(Node(report))

    def _write_stack(self, try_operations: bool = False) -> None:
        """In a child, so that the libraries that it loads never count against us.

        Trials take resources, so they wait until the job has failed anyway.
        """
        libraries = sorted(self._sampler.libraries)
        if not try_operations and (self._failures or len(libraries) <= self._stack_libraries):
            return
        self._stack_libraries = len(libraries)
        flag, view = str(int(try_operations)), self._sampler.view
        task = ["inside", flag, os.fsdecode(to_json(view))] if view else ["beside", flag]
        self._in_background(lambda: self._survey([*task, *libraries]))

    def _survey(self, arguments: list[str]) -> None:
        # Late, since the ranks wait for the watcher to start.
        import subprocess

        from ..records.decoding import from_json

        command = [sys.executable, "-I", "-S", "-B", sys.argv[0], *arguments]
        done = subprocess.run(
            command, env=self._environment, capture_output=True, timeout=_SURVEY_SECONDS
        )
        for document in Receiver().take(done.stdout):
            report, lost = from_json(document, NodeReport)
            self._write_node(replace(report, unreadable={**report.unreadable, **lost}))
        self.journal.flush_summary()

    def _close(self) -> None:
        self._write_node()
        self._write_stack()
        if self._background:
            self._background.join()
        self.journal.write(End(self.clock.seconds()))
        self.journal.flush_summary()


def _count_user_tasks(process: WatchedProcess) -> None:
    """Set `process.user_tasks`, if its limit on processes could bind. Root is exempt from it."""
    limit = procfs.limits(System(), process.pid).get(PROCESSES.name)
    if limit and limit.soft != UNLIMITED and limit.soft < _AMPLE_PROCESSES and os.getuid() != 0:
        from ..node import count_user_tasks

        process.user_tasks = count_user_tasks(System())
