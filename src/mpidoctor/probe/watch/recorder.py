"""Hand everything that reads much or writes to a thread of its own.

That thread also loads the code for it, so that the ranks need not wait for the imports.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from _queue import Empty, SimpleQueue  # The module around these takes memory for nothing.
from collections.abc import Callable

from .clock import SURVEY_SECONDS, Clock
from .job_context import JobContext
from .process import Fault, WatchedProcess, has_ranks

TYPE_CHECKING = False  # Importing typing would keep the ranks waiting.
if TYPE_CHECKING:
    from ..records.watch import NodeState
    from .row_writer import RowWriter

_HEAD_START_SECONDS = 0.02


class Recorder:
    def __init__(self, folder: str, job: JobContext, on_failure: Callable[[], None]) -> None:
        """`on_failure` is called before the watcher gives up, if it cannot load its code."""
        self.processes: dict[int, WatchedProcess] = {}
        self.clock = Clock()
        self._writer: RowWriter | None = None
        self.is_loaded = threading.Event()
        # Until it is set, the thread that lets the ranks go has the interpreter to itself.
        self.may_load = threading.Event()
        self._tasks: SimpleQueue[Callable[[RowWriter], None] | None] = SimpleQueue()
        self._thread = threading.Thread(
            target=self._work, args=(folder, job, on_failure), daemon=True
        )
        self._thread.start()

    def faulted(
        self, process: WatchedProcess, signal: int, seconds: float, address: int | None
    ) -> None:
        """Note a first fatal signal."""
        process.fault = Fault(signal, seconds, address, self._node_now())
        self._tasks.put(lambda writer: writer.faulted(process))

    def look_soon(self, process: WatchedProcess) -> None:
        """Describe a process that has turned out to run MPI, however short its life will be."""
        self._tasks.put(lambda writer: writer.sampler.count(process))

    def parted(
        self, process: WatchedProcess, seconds: float, done: Callable[[], None], held: int
    ) -> None:
        """Keep a process's state as its helper thread ends, then call `done`."""
        process.note_peak(held)
        self._tasks.put(lambda writer: writer.parted(process, seconds, done, held))

    def exited(
        self,
        process: WatchedProcess,
        status: int | None,
        seconds: float,
        done: Callable[[], None] = lambda: None,
        held: int | None = None,
    ) -> None:
        """Record an exit, then call `done`. `held` is a stopped thread through which to read it."""
        if held:
            process.note_peak(held)
        node = self._node_now()
        self._tasks.put(lambda writer: writer.exited(process, status, seconds, node, done, held))

    def has_ranks(self) -> bool:
        return has_ranks(self.processes)

    def finish(self, patience_seconds: float = SURVEY_SECONDS) -> None:
        self._tasks.put(lambda writer: writer.close())
        self._tasks.put(None)
        self._thread.join(patience_seconds)

    def _node_now(self) -> NodeState | None:
        """The node before any handler or peer has cleaned up; None while the writer loads."""
        return self._writer.meter.read(in_full=True) if self._writer else None

    def _work(self, folder: str, job: JobContext, on_failure: Callable[[], None]) -> None:
        self.may_load.wait(_HEAD_START_SECONDS)
        try:
            from .row_writer import RowWriter

            self._writer = writer = RowWriter(folder, job, self.processes, self.clock)
            self.is_loaded.set()
        except BaseException:
            with contextlib.suppress(BaseException):
                on_failure()
            os._exit(1)  # That lets go of every thread that is held.
        while True:
            try:
                task = self._tasks.get(timeout=max(0, writer.sampler.next_time - time.monotonic()))
            except Empty:
                task = RowWriter.sample
            if task is None:
                return
            try:
                task(writer)
            except Exception as error:  # Short of memory or descriptors, most likely. Go on.
                with contextlib.suppress(Exception):
                    writer.note_trouble(error)
