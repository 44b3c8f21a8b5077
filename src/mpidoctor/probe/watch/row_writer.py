"""The watcher's slow half: read the ranks and the node, and write the rows."""

from __future__ import annotations

import _thread
import contextlib
import os
import signal
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from .. import procfs
from ..environment import node_name
from ..records.node import UNLIMITED
from ..records.watch import End, Exit, NodeState, Start, Trouble
from ..resources import PROCESSES
from ..step import read_step_token
from ..system import System
from .clock import Clock
from .cores import CoreMeter
from .family import environment_of, is_alive, is_contained
from .job_context import JobContext
from .journal import Journal
from .process import WatchedProcess, has_ranks
from .sampler import Sampler
from .survey import Surveyor
from .usage import NodeMeter

if TYPE_CHECKING:
    from .gpu_reader import GpuReader

_DETAILED_EXITS, _DETAILED_PARTINGS = 4, 8
# A handler for SIGSEGV may raise it again, abort, or exit as Intel Fortran's does.
_ENDINGS_OF_A_CRASH = (signal.SIGSEGV, signal.SIGABRT, 0)
_STARTING_SECONDS = 0.5
# A rank that has loaded nothing for so long is past its start, which our reading would slow.
_SETTLED_SECONDS = 2.0
_CONTAINER_START_SECONDS = 30
# No job reaches a higher limit on processes, so the walk through /proc is spared.
_AMPLE_PROCESSES = 100_000


class RowWriter:
    def __init__(
        self, folder: str, job: JobContext, processes: dict[int, WatchedProcess], clock: Clock
    ) -> None:
        self._processes, self._clock, node = processes, clock, node_name(os.environ)
        self._journal = Journal(folder, node)
        self._journal.uses_own_stderr = job.is_attached
        self.meter = NodeMeter(job.like)
        self.sampler = Sampler(self._journal, self.meter, self._clock)
        self._cores = CoreMeter(self._journal.write, clock)
        self._gpus: GpuReader | None = None
        limits = procfs.parse_limits(job.limits_text)
        self._surveyor = Surveyor(self._journal, environment_of(job.like), limits, job.local_ranks)
        self._failures = self._faults = self._partings = 0
        self._job, self._has_inspector = job, False
        state = self.meter.read(in_full=True)
        ids = (job.id, job.local_ranks, *read_step_token(job.token))
        self._journal.write(Start(node, self._clock.start_time, state, *ids))

    def sample(self) -> None:
        alive = list(self._processes.values())
        self.sampler.sample(alive)
        if alive:
            self._find_outlet(alive[0].pid)
        # Not at once, since the ranks' helper threads must be found first.
        if alive and self._clock.seconds() > _STARTING_SECONDS:
            self._surveyor.write_node()
            self._start_inspector()
        self._look_into_containers(alive)
        if time.monotonic() - self.sampler.libraries_changed > _SETTLED_SECONDS:
            self._write_stack()
        self._cores.read_if_due(alive)
        self._start_on_gpus()

    def faulted(self, process: WatchedProcess) -> None:
        self._faults += 1
        if self._faults <= _DETAILED_EXITS:
            _count_user_tasks(process)  # By its exit, the process's other threads are gone.

    def parted(
        self, process: WatchedProcess, seconds: float, done: Callable[[], None], held: int
    ) -> None:
        self._partings += 1
        self._tell_gpus_of_end(process)
        in_detail = self._partings <= _DETAILED_PARTINGS
        try:
            self._find_outlet(held)
            row = Exit(process.pid, seconds, NodeState(), state_seconds=seconds)
            process.parting_state = self.sampler.with_state(process, row, held, in_detail)
        finally:
            done()

    def exited(
        self,
        process: WatchedProcess,
        status: int | None,
        seconds: float,
        node: NodeState | None,
        done: Callable[[], None],
        held: int | None,
    ) -> None:
        try:
            self._tell_gpus_of_end(process)
            row = Exit(process.pid, seconds, node or self.meter.read(in_full=True))
            self._record_exit(process, row, status, held)
        finally:
            # Slurm ends us with the last rank, so all must be written while one is held.
            if has_ranks(self._processes) and not (status and self._failures == 1):
                done()
            else:
                self._surveyor.afterwards(done)

    def note_trouble(self, error: Exception) -> None:
        self.sampler.next_time = time.monotonic() + 1
        self._journal.write(Trouble(f"{type(error).__name__}: {error}"))

    def close(self) -> None:
        self._surveyor.write_node()
        self._write_stack()
        self._surveyor.wait()
        if self._gpus:
            self._gpus.close(has_failed=bool(self._failures))
        self._journal.write(End(self._clock.seconds()))
        self._journal.flush_summary()

    def _start_on_gpus(self) -> None:
        if self.sampler.gpu_user and not self._gpus:
            from .gpu_reader import GpuReader

            self._gpus = GpuReader(self._journal, self._clock, self.sampler.gpu_user)

    def _tell_gpus_of_end(self, process: WatchedProcess) -> None:
        if self._gpus and (process.is_mpi or process.is_first):
            self._gpus.note_end()

    def _start_inspector(self) -> None:
        # Thread.start would wait for ever for a thread that lacks the memory to begin.
        if not self._has_inspector:
            with contextlib.suppress(RuntimeError):  # At the limit on processes.
                _thread.start_new_thread(self._inspect, ())
                self._has_inspector = True

    def _inspect(self) -> None:
        try:
            from .inspector import Inspector

            Inspector(self._journal, self.meter, self._job, self._processes, self._clock).run()
        except Exception as error:  # Short of memory, most likely. The samples go on.
            self.note_trouble(error)

    def _look_into_containers(self, alive: list[WatchedProcess]) -> None:
        """At once, since nothing holds their ranks at the end, and their files go with them."""
        if not self.sampler.libraries and self._clock.seconds() < _CONTAINER_START_SECONDS:
            for process in alive:
                if not process.is_traced and is_contained(process.pid):
                    self.sampler.runs_mpi(process)
        if self.sampler.view:
            self._write_stack()

    def _find_outlet(self, pid: int) -> None:
        if self._journal.lacks_outlet and is_alive(pid):
            self._journal.borrow_stream(pid)

    def _record_exit(
        self, process: WatchedProcess, row: Exit, status: int | None, held: int | None
    ) -> None:
        has_failed = bool(status) and (
            process.is_first
            or process.is_described
            or bool(process.fault or process.helper)
            or self.sampler.runs_mpi(process)
        )
        self._failures += has_failed
        in_detail = has_failed and self._failures <= _DETAILED_EXITS
        if in_detail and held and not process.fault:
            _count_user_tasks(process)  # First, since the other ranks are about to end.
        self._find_outlet(held or process.pid)
        if held:  # Before the stacks, which on a busy node can outlast the hold.
            address = process.fault.address if status and process.fault else None
            row = self.sampler.with_state(process, row, held, in_detail, address)
        if in_detail and held and status and status & 0x7F in _ENDINGS_OF_A_CRASH:
            # The exit matters more, and we may be under the limit that ended the job.
            with contextlib.suppress(ImportError, MemoryError, OSError):
                from .last_stacks import read_stacks

                row = replace(row, stacks=read_stacks(process, held, bool(status & 0x7F)))
        self.sampler.record_exit(process, row, status, held)
        is_first_failure = has_failed and self._failures == 1
        if has_failed:
            self._start_on_gpus()
        if is_first_failure or not has_ranks(self._processes):
            self._surveyor.write_node()
            self._journal.flush_summary()
            self._write_stack(try_operations=is_first_failure)

    def _write_stack(self, try_operations: bool = False) -> None:
        """Trials take resources, so they wait until the job has failed anyway."""
        if try_operations or not self._failures:
            self._surveyor.write_stack(self.sampler.libraries, self.sampler.view, try_operations)


def _count_user_tasks(process: WatchedProcess) -> None:
    """Set `process.user_tasks`, if its limit on processes could bind. Root is exempt from it."""
    limit = procfs.limits(System(), process.pid).get(PROCESSES.name)
    if limit and limit.soft != UNLIMITED and limit.soft < _AMPLE_PROCESSES and os.getuid() != 0:
        from ..node import count_user_tasks

        process.user_tasks = count_user_tasks(System())
