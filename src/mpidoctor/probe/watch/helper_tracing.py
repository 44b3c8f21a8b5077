"""Trace one helper thread of each MPI process, and read the process at that thread's exit.

A thread that ends with status 0 may be ending alone, as in MPI_Finalize. It is then left unreaped
for a moment, which keeps the parent from taking the process's own status before we have read it.
"""

from __future__ import annotations

import time

from . import helper_thread, ptrace
from .clock import PARTING_SECONDS
from .holds import Holds
from .process import WatchedProcess
from .recorder import Recorder
from .untraced import Untraced, zombie_status

# Under Yama a thread can be read only once its library has allowed that, late in MPI_Init.
_TRIES = 60


class HelperTracing:
    def __init__(self, recorder: Recorder, untraced: Untraced, holds: Holds) -> None:
        self._recorder, self._untraced, self._holds = recorder, untraced, holds
        self._owners: dict[int, WatchedProcess] = {}
        # Threads that have ended alone, each with the time at which it is reaped.
        self.parting: dict[int, tuple[WatchedProcess, float]] = {}

    def seize_new_threads(self) -> tuple[bool, bool]:
        """Return whether a new thread was seen, and whether one has to be tried again."""
        has_new = has_open = False
        for process in [each for each in self._recorder.processes.values() if not each.helper]:
            threads = [x for x in helper_thread.other_threads(process.pid) if x not in self.parting]
            has_new |= any(tid not in process.tries for tid in threads)
            process.tries = {tid: process.tries.get(tid, _TRIES) for tid in threads}
            self._seize_a_helper(process)
            has_open |= not process.helper and any(process.tries.values())
        return has_new, has_open

    def _seize_a_helper(self, process: WatchedProcess) -> None:
        code = None
        for tid in [tid for tid, left in process.tries.items() if left]:
            record = helper_thread.thread_record(tid)
            process.tries[tid] = 0 if record else process.tries[tid] - 1
            if record and code is None:
                code = helper_thread.code_ranges(process.pid)
            if helper_thread.is_helper(record, code or []) and not ptrace.seize_thread(tid):
                process.helper, self._owners[tid] = tid, process
                self._recorder.look_soon(process)
                return

    def answer_stops(self) -> bool:
        """Answer the traced threads, and return whether one has ended alone."""
        has_parted = False
        while changes := ptrace.changes(with_ends=False):
            seconds = self._recorder.clock.seconds()
            for tid, _, status in changes:
                if status >> 8 == ptrace.EXIT and tid in self._owners:
                    has_parted |= self._on_exit(tid, self._owners.pop(tid), seconds)
                else:
                    ptrace.resume(tid, status >> 8, status & 0xFF)
        self._notice_unstopped_ends()
        self._follow_parting()
        return has_parted

    def _on_exit(self, tid: int, process: WatchedProcess, seconds: float) -> bool:
        status = ptrace.event_message(tid)
        if status:
            self._untraced.remove(process.pid)
            done = self._holds.add(tid, ptrace.let_go)
            self._recorder.exited(process, status, seconds, done, held=tid)
            return False
        process.helper = None
        self.parting[tid] = (process, time.monotonic() + PARTING_SECONDS)
        self._recorder.parted(process, seconds, self._holds.add(tid, ptrace.go_on), held=tid)
        return True

    def _notice_unstopped_ends(self) -> None:
        """SIGKILL can take a thread past its exit stop. Its process waits until it is reaped."""
        if ptrace.has_ended_thread():
            for tid in [each for each in self._owners if ptrace.has_ended_thread(each)]:
                process = self._owners.pop(tid)
                process.helper = None
                self.parting[tid] = (process, time.monotonic() + PARTING_SECONDS)

    def _follow_parting(self) -> None:
        for tid, (process, deadline) in list(self.parting.items()):
            if not ptrace.has_ended_thread(tid):
                continue
            is_watched = self._recorder.processes.get(process.pid) is process and not process.helper
            status = zombie_status(process.pid) if is_watched else None
            if status is not None:
                del self.parting[tid]
                self._untraced.remove(process.pid)
                done = self._holds.add(tid, ptrace.let_go)
                self._recorder.exited(process, status, self._recorder.clock.seconds(), done)
            elif not is_watched or deadline < time.monotonic():
                del self.parting[tid]
                ptrace.let_go(tid)
