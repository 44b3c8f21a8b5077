"""The watcher's quick half. A stopped rank waits for this loop, so the loop never waits."""

from __future__ import annotations

import contextlib
import errno
import os
import resource
import select
import signal
import threading
import time

from ..resources import ADDRESS_SPACE, DATA_SIZE, OPEN_FILES, PROCESSES
from ..system import System
from . import family, ptrace
from .process import WatchedProcess
from .recorder import JobContext, Recorder
from .rendezvous import Rendezvous

_FATAL = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)
# How long an exit may wait for its record, if the file system hangs.
_HOLD_SECONDS = 3.0
_POLL_SECONDS = 0.25
_FIRST_RANK_SECONDS = 5.0
_THREAD_STACK_BYTES = 512 << 10
_MAX_HELPER_EXITS = 200


class Watcher:
    def __init__(
        self, rendezvous: Rendezvous, folder: str, node: str, job: JobContext, trace: bool
    ) -> None:
        self._rendezvous, self._trace, self._job = rendezvous, trace, job
        self._recorder = Recorder(folder, node, job)
        self._processes = self._recorder.processes
        self._held: dict[int, float] = {}
        self._asked: set[int] = set()
        self._admitted = self._helper_exits = 0
        self._wakes, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)

    def run(self) -> None:
        # After an error too: only a rank that still waits would remove the folder.
        with contextlib.closing(self._rendezvous):
            self._follow_ranks()
        self._recorder.finish(_HOLD_SECONDS)

    def _follow_ranks(self) -> None:
        first_rank_due = time.monotonic() + _FIRST_RANK_SECONDS
        ready = [self._rendezvous.bell]
        while True:
            if self._rendezvous.bell in ready or not self._recorder.has_ranks():
                self._admit_ranks()
            self._answer_stops()
            self._notice_untraced_exits()
            self._release_exits()
            is_expecting = not self._admitted and time.monotonic() < first_rank_due
            if not (self._recorder.has_ranks() or self._held or is_expecting):
                break
            is_polling = self._held or not all(
                each.is_traced for each in list(self._processes.values())
            )
            timeout = _POLL_SECONDS if is_polling or is_expecting else 5.0
            ready = select.select([self._wakes, self._rendezvous.bell], [], [], timeout)[0]
            for descriptor in ready:
                os.read(descriptor, 4096)

    def _admit_ranks(self) -> None:
        for ticket, pid, rank in self._rendezvous.waiting():
            refusal = ptrace.seize(pid) if self._trace else errno.ENOTSUP
            may_ask = refusal == errno.EPERM and pid not in self._asked and _yama_scope() == 1
            self._processes[pid] = WatchedProcess(pid, rank, is_first=True, is_traced=not refusal)
            if may_ask and self._rendezvous.ask_permission(pid, ticket):
                self._asked.add(pid)
            else:
                self._admitted += 1
            self._rendezvous.admit(ticket)
        if self._admitted == self._job.local_ranks:
            self._rendezvous.close()  # Now, so that nothing is left if we are killed.

    def _answer_stops(self) -> None:
        while changes := self._collect_changes():
            for pid, status, seconds in changes:
                if os.WIFSTOPPED(status):
                    self._on_stop(pid, status >> 16, os.WSTOPSIG(status), seconds)
                elif process := self._processes.pop(pid, None):
                    self._recorder.exited(process, status, seconds)
                else:
                    self._held.pop(pid, None)

    def _collect_changes(self) -> list[tuple[int, int, float]]:
        """The pid, wait status and time of each tracee that has stopped or ended.

        All are timed before any is answered, since an answer may read the whole node.
        """
        # Only this thread's tracees: the recorder's children are its own to wait for.
        only_ours = 0x20000000
        changes = []
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG | ptrace.WAIT_ALL | only_ours)
                if pid == 0:
                    break
                changes.append((pid, status, self._recorder.clock.seconds()))
        return changes

    def _on_stop(self, pid: int, event: int, stop_signal: int, seconds: float) -> None:
        process = self._processes.get(pid)
        if process and event in (ptrace.FORK, ptrace.VFORK):
            child = ptrace.event_message(pid)
            if child and family.is_alive(child):
                self._descendant(child).rank = process.rank
        elif event == ptrace.EXEC:
            # A child can get this far before its parent has reported the fork.
            process = self._descendant(pid)
            process.is_described = False
            if family.program_objects_to_tracing(pid):
                process.is_traced = False
                ptrace.detach(pid)
                return
        elif process and event == ptrace.EXIT:
            del self._processes[pid]
            status = ptrace.event_message(pid)
            if self._is_worth_a_record(process, status):
                self._held[pid] = time.monotonic() + _HOLD_SECONDS
                self._recorder.exited(process, status, seconds, lambda: self._on_recorded(pid))
                return
        elif process and not event and stop_signal in _FATAL and process.fault is None:
            self._recorder.faulted(process, stop_signal, seconds, ptrace.fault_address(pid))
        ptrace.resume(pid, event, stop_signal)

    def _descendant(self, pid: int) -> WatchedProcess:
        """The traced process with this pid, which is added if it is new."""
        new = WatchedProcess(pid, None, is_first=False, is_traced=True)
        return self._processes.setdefault(pid, new)

    def _is_worth_a_record(self, process: WatchedProcess, status: int | None) -> bool:
        """A script can start millions of helpers, and the record must stay bounded."""
        if process.is_first or process.is_mpi:
            return True
        self._helper_exits += 1
        return self._helper_exits <= _MAX_HELPER_EXITS or (process.is_described and bool(status))

    def _on_recorded(self, pid: int) -> None:
        if pid in self._held:
            self._held[pid] = 0
        with contextlib.suppress(OSError):
            os.write(self._waker, b"\0")

    def _release_exits(self) -> None:
        for pid, deadline in list(self._held.items()):
            if deadline < time.monotonic():
                del self._held[pid]
                ptrace.detach(pid)

    def _notice_untraced_exits(self) -> None:
        for process in list(self._processes.values()):
            if not process.is_traced and not family.is_alive(process.pid):
                del self._processes[process.pid]
                if process.is_described:
                    self._recorder.exited(process, None, self._recorder.clock.seconds())


def _yama_scope() -> int | None:
    return System().number("/proc/sys/kernel/yama/ptrace_scope")


def shed_inherited_state() -> None:
    """Shed what the first rank handed down: its session, descriptors, limits and processor."""
    with contextlib.suppress(OSError):
        os.setsid()
    for name in os.listdir("/proc/self/fd"):
        if int(name) > 2:
            with contextlib.suppress(OSError):
                os.close(int(name))
    # A scheduler signals every process of a job; we must outlive the ranks to record them.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    for each in (ADDRESS_SPACE, DATA_SIZE, OPEN_FILES, PROCESSES):
        limit = getattr(resource, f"RLIMIT_{each.rlimit}")
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, range(os.cpu_count() or 1))
    threading.stack_size(_THREAD_STACK_BYTES)
