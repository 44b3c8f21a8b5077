"""The watcher's slow half: everything that reads much or writes, on a thread of its own."""

from __future__ import annotations

import contextlib
import json
import queue
import subprocess
import sys
import threading
import time
from typing import Callable

from ..frames import Receiver
from ..system import Json, System
from .family import children_of, environment_of, is_alive, is_contained
from .journal import Journal
from .sampler import Process, Sampler
from .usage import NodeMeter

_DETAILED_EXITS = 4
_SURVEY_SECONDS = 10
# By then a rank has loaded its plugins, and is not slowed in its start by our reading.
_SETTLED_SECONDS = 3.0
_CONTAINER_START_SECONDS = 30


class Recorder:
    def __init__(self, folder: str, node: str, opening: Json, like: int | str = "self") -> None:
        """`like` is a process with the ranks' environment and cgroups."""
        self.processes: dict[int, Process] = {}
        self.journal = Journal(folder, node)
        self.sampler = Sampler(self.journal, NodeMeter(like))
        self._opening = opening
        self._environment = environment_of(like)
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._failures = 0
        self._stack_libraries = 0
        self._has_report = False
        self._background: threading.Thread | None = None
        start = {"type": "start", "name": node, "time": time.time(), **opening}
        start["node"] = self.sampler.meter.read(in_full=True)
        self._tasks.put(lambda: self.journal.write(start))
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def exited(self, process: Process, status: int | None, done: Callable[[], None]) -> None:
        """Record an exit, then call `done`. The node is read at once, before others clean up."""
        node = self.sampler.meter.read(in_full=True)

        def task() -> None:
            try:
                self._record_exit(process, status, node)
            finally:
                # Slurm ends us with the last rank, so all must be written while one is held.
                if self.has_ranks() and not (status and self._failures == 1):
                    done()
                else:
                    self._in_background(done)

        self._tasks.put(task)

    def has_ranks(self) -> bool:
        """A daemon that a rank left behind does not count."""
        return any(process.is_first for process in list(self.processes.values()))

    def finish(self, patience_seconds: float) -> None:
        self._tasks.put(self._close)
        self._tasks.put(None)
        self._thread.join(patience_seconds)

    def _work(self) -> None:
        while True:
            try:
                task = self._tasks.get(timeout=max(0, self.sampler.next_time - time.monotonic()))
            except queue.Empty:
                task = self._sample
            if task is None:
                return
            try:
                task()
            except Exception as error:  # Short of memory or descriptors, most likely. Go on.
                self.sampler.next_time = time.monotonic() + 1
                with contextlib.suppress(Exception):
                    self.journal.write(
                        {"type": "trouble", "text": f"{type(error).__name__}: {error}"}
                    )

    def _sample(self) -> None:
        for process in list(self.processes.values()):
            if not process.is_traced:
                for child in children_of(process.pid):
                    self.processes.setdefault(child, Process(child, process.rank, False, False))
        alive = list(self.processes.values())
        self.sampler.sample(alive)
        if alive:
            self._find_outlet(alive[0].pid)
            self._write_node()
        self._look_into_containers(alive)
        if self.sampler.age() > _SETTLED_SECONDS and not self._stack_libraries:
            self._write_stack()

    def _look_into_containers(self, alive: list[Process]) -> None:
        """At once, since nothing holds their ranks at the end, and their files go with them."""
        if not self.sampler.libraries and self.sampler.age() < _CONTAINER_START_SECONDS:
            for process in alive:
                if not process.is_traced and is_contained(process.pid):
                    self.sampler.runs_mpi(process)
        if self.sampler.view:
            self._write_stack()

    def _find_outlet(self, pid: int) -> None:
        if self.journal.lacks_outlet and is_alive(pid):
            self.journal.borrow_stream(pid)

    def _record_exit(self, process: Process, status: int | None, node: Json) -> None:
        has_failed = bool(status) and (
            process.is_first
            or process.is_described
            or bool(process.fault)
            or self.sampler.runs_mpi(process)
        )
        self._failures += has_failed
        self._find_outlet(process.pid)
        in_detail = has_failed and self._failures <= _DETAILED_EXITS
        self.sampler.record_exit(process, status, node, in_detail)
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

    def _write_node(self, report: Json | None = None) -> None:
        if report is None and self._has_report:
            return
        from ..node import gather_node

        self._has_report = True
        report = report or gather_node(System(), self._environment, None, try_operations=False)
        # Our own limits have been raised since the rank handed them down.
        report.update(limits=self._opening["limits"], local_ranks=self._opening["local_ranks"])
        self.journal.write({"type": "node", "report": report})

    def _write_stack(self, try_operations: bool = False) -> None:
        """In a child, so that the libraries that it loads never count against us.

        Trials take resources, so they wait until the job has failed anyway.
        """
        libraries = sorted(self.sampler.libraries)
        if not try_operations and (self._failures or len(libraries) <= self._stack_libraries):
            return
        self._stack_libraries = len(libraries)
        arguments = ["beside", str(int(try_operations)), *libraries]
        if self.sampler.view:
            arguments[:2] = ["inside", arguments[1], json.dumps(self.sampler.view)]
        self._in_background(lambda: self._survey(arguments))

    def _survey(self, arguments: list[str]) -> None:
        command = [sys.executable, "-I", "-S", "-B", sys.argv[0], *arguments]
        done = subprocess.run(
            command, env=self._environment, capture_output=True, timeout=_SURVEY_SECONDS
        )
        for document in Receiver().take(done.stdout):
            self._write_node(json.loads(document))
        self.journal.flush_summary()

    def _close(self) -> None:
        self._write_node()
        self._write_stack()
        if self._background:
            self._background.join()
        self.journal.write({"type": "end", "seconds": self.sampler.age()})
        self.journal.flush_summary()
