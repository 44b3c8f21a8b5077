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

from ..system import Json, System
from . import family, ptrace
from .meeting import Meeting
from .recorder import Recorder
from .sampler import Process

_FATAL = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT)
# How long an exit may wait for its record, if the file system hangs.
_HOLD_SECONDS = 3.0
_POLL_SECONDS = 0.25
_FIRST_RANK_SECONDS = 5.0
_THREAD_STACK_BYTES = 512 << 10
_MAX_HELPER_EXITS = 200


class Watcher:
    def __init__(
        self, meeting: Meeting, folder: str, node: str, opening: Json, trace: bool
    ) -> None:
        self._meeting, self._trace, self._opening = meeting, trace, opening
        self._recorder = Recorder(folder, node, opening)
        self._processes = self._recorder.processes
        self._held: dict[int, float] = {}
        self._asked: set[int] = set()
        self._admitted = self._helper_exits = 0
        self._wakes, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)

    def run(self) -> None:
        first_rank_due = time.monotonic() + _FIRST_RANK_SECONDS
        ready = [self._meeting.bell]
        while True:
            if self._meeting.bell in ready or not self._recorder.has_ranks():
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
            ready = select.select([self._wakes, self._meeting.bell], [], [], timeout)[0]
            for descriptor in ready:
                os.read(descriptor, 4096)
        self._meeting.close()
        self._recorder.finish(_HOLD_SECONDS)

    def _admit_ranks(self) -> None:
        for ticket, pid, rank in self._meeting.waiting():
            refusal = ptrace.seize(pid) if self._trace else errno.ENOTSUP
            may_ask = refusal == errno.EPERM and pid not in self._asked and _yama_scope() == 1
            self._processes[pid] = Process(pid, rank, is_first=True, is_traced=not refusal)
            if may_ask and self._meeting.ask_permission(pid, ticket):
                self._asked.add(pid)
            else:
                self._admitted += 1
            self._meeting.admit(ticket)
        if self._admitted == self._opening.get("local_ranks"):
            self._meeting.close()  # Now, so that nothing is left if we are killed.

    def _answer_stops(self) -> None:
        # Only this thread's tracees: the recorder's children are its own to wait for.
        only_ours = 0x20000000
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG | ptrace.WAIT_ALL | only_ours)
            except ChildProcessError:
                return
            if pid == 0:
                return
            if os.WIFSTOPPED(status):
                self._on_stop(pid, status >> 16, os.WSTOPSIG(status))
            elif process := self._processes.pop(pid, None):
                self._recorder.exited(process, status, lambda: None)
            else:
                self._held.pop(pid, None)

    def _on_stop(self, pid: int, event: int, stop_signal: int) -> None:
        process = self._processes.get(pid)
        if process and event in (ptrace.FORK, ptrace.VFORK):
            child = ptrace.event_message(pid)
            if child and family.is_alive(child):
                known = self._processes.setdefault(child, Process(child, None, False, True))
                known.rank = process.rank
        elif event == ptrace.EXEC:
            # A child can get this far before its parent has reported the fork.
            process = self._processes.setdefault(pid, Process(pid, None, False, True))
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
                self._recorder.exited(process, status, lambda: self._on_recorded(pid))
                return
        elif process and not event and stop_signal in _FATAL and process.fault is None:
            node = self._recorder.sampler.meter.read(in_full=True)
            process.fault = (stop_signal, ptrace.fault_address(pid), node)
        ptrace.resume(pid, event, stop_signal)

    def _is_worth_a_record(self, process: Process, status: int | None) -> bool:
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
                    self._recorder.exited(process, None, lambda: None)


def _yama_scope() -> int | None:
    return System().number("/proc/sys/kernel/yama/ptrace_scope")


def step_aside() -> None:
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
    for limit in (
        resource.RLIMIT_AS,
        resource.RLIMIT_DATA,
        resource.RLIMIT_NOFILE,
        resource.RLIMIT_NPROC,
    ):
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, range(os.cpu_count() or 1))
    threading.stack_size(_THREAD_STACK_BYTES)
