"""Trace the main thread of every process of a rank. docs/run.md has what a job can notice."""

from __future__ import annotations

import signal

from . import family, ptrace, untraceable
from .holds import Holds
from .process import WatchedProcess
from .recorder import Recorder
from .untraced import Untraced

_FATAL = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)
_MAX_HELPER_EXITS = 200


class FullTracing:
    def __init__(self, recorder: Recorder, untraced: Untraced, holds: Holds) -> None:
        self._recorder, self._untraced, self._holds = recorder, untraced, holds
        self._processes = recorder.processes
        self._helper_exits = 0

    def answer_stops(self) -> None:
        while changes := ptrace.changes(with_ends=True):
            # All are timed before any is answered, since an answer may read the whole node.
            seconds = self._recorder.clock.seconds()
            for pid, is_stop, status in changes:
                if is_stop:
                    self._on_stop(pid, status >> 8, status & 0xFF, seconds)
                elif process := self._processes.pop(pid, None):
                    self._recorder.exited(process, status, seconds)
                else:
                    self._holds.forget(pid)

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
            if untraceable.program_objects_to_tracing(pid):
                process.is_traced = False
                self._untraced.add(process)
                ptrace.detach(pid)
                return
        elif process and event == ptrace.EXIT:
            del self._processes[pid]
            status = ptrace.event_message(pid)
            if self._is_worth_a_record(process, status):
                done = self._holds.add(pid, ptrace.let_go)
                self._recorder.exited(process, status, seconds, done, held=pid)
                return
        elif process and not event and stop_signal in _FATAL and process.fault is None:
            process.fault_pointer = ptrace.stack_pointer(pid)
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
