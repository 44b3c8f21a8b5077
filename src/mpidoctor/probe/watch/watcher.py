"""The watcher's quick half. A stopped thread waits for this loop, so the loop never waits."""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import select
import signal
import sys
import threading
import time

from ..system import System
from . import ptrace
from .helper_tracing import HelperTracing
from .holds import Holds
from .job_context import JobContext
from .modes import FULL, HELPER
from .process import WatchedProcess
from .recorder import Recorder
from .rendezvous import Rendezvous
from .untraced import Untraced

_POLL_SECONDS, _PARTING_POLL_SECONDS, _IDLE_SECONDS = 0.25, 0.003, 5.0
_FIRST_RANK_SECONDS, _SLOW_START_SECONDS = 5.0, 0.15
_THREAD_STACK_BYTES, _M_ARENA_MAX = 512 << 10, -8
# The search for new processes and threads slows down with the time since the last one was found.
_QUICKEST_SEARCH_SECONDS, _SEARCH_SLOWING, _SEARCH_SECONDS_A_PROCESS = 0.002, 0.1, 0.03
# How many finds make it quick again, for each rank and for each second: a script forks for ever.
_FINDS_A_RANK, _FINDS_A_SECOND = 12, 0.05
_SEARCH_SHARE = 0.0005
_SWITCH_SECONDS = 0.0002


class Watcher:
    def __init__(self, rendezvous: Rendezvous, folder: str, job: JobContext, mode: str) -> None:
        # This loop makes many short calls, and waits for the recorder's thread after each.
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._rendezvous, self._job = rendezvous, job
        self._recorder = recorder = Recorder(folder, job, rendezvous.close)
        self._wakes, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._poller = select.poll()
        for descriptor in (self._wakes, rendezvous.bell):
            self._poller.register(descriptor, select.POLLIN)
        self._holds, self._untraced = Holds(waker), Untraced(recorder.processes, self._poller)
        parts = (recorder, self._untraced, self._holds)
        self._full = None
        if mode == FULL:
            from .full_tracing import FullTracing

            self._full = FullTracing(*parts)
        self._helpers = HelperTracing(*parts) if mode == HELPER else None
        self._needs_permission = mode in (FULL, HELPER) and os.getuid() != 0 and _yama_scope() == 1
        self._asked: set[int] = set()
        self._admitted = self._finds = 0
        self._last_find = self._next_search = time.monotonic()
        self._has_open_threads = False
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)

    def run(self) -> None:
        # On so slow a node, ranks that did not wait could fail seconds before the first sample.
        if time.process_time() > _SLOW_START_SECONDS:
            self._recorder.is_loaded.wait(_FIRST_RANK_SECONDS)
        # After an error too: only a rank that still waits would remove the folder.
        with contextlib.closing(self._rendezvous):
            self._follow_ranks()
        self._recorder.finish()

    def _follow_ranks(self) -> None:
        first_rank_due = time.monotonic() + _FIRST_RANK_SECONDS
        ready = [self._rendezvous.bell]
        while True:
            self._notice_exits(ready)
            if self._rendezvous.bell in ready or not self._recorder.has_ranks():
                self._admit_ranks()
                self._recorder.may_load.set()
            if time.monotonic() >= self._next_search:
                self._search()
            is_expecting = not self._admitted and time.monotonic() < first_rank_due
            if not (self._recorder.has_ranks() or self._holds or is_expecting):
                break
            ready = [each for each, _ in self._poller.poll(1000 * self._pause(is_expecting))]
            for descriptor in {self._wakes, self._rendezvous.bell}.intersection(ready):
                os.read(descriptor, 4096)

    def _pause(self, is_expecting: bool) -> float:
        if self._helpers and self._helpers.parting:
            return _PARTING_POLL_SECONDS
        is_polling = self._holds or self._untraced.polled or is_expecting
        until_search = max(0, self._next_search - time.monotonic())
        return min(until_search, _POLL_SECONDS if is_polling else _IDLE_SECONDS)

    def _admit_ranks(self) -> None:
        for ticket, pid, rank in self._rendezvous.waiting():
            must_ask = self._needs_permission and pid not in self._asked
            if must_ask and self._rendezvous.ask_permission(pid, ticket):
                self._asked.add(pid)
            else:
                self._admitted += 1
            is_traced = self._full is not None and not must_ask and not ptrace.seize(pid)
            process = WatchedProcess(pid, rank, is_first=True, is_traced=is_traced)
            if pid in self._recorder.processes:  # It is back from granting us ptrace.
                self._untraced.remove(pid)
            if is_traced:
                self._recorder.processes[pid] = process
            else:
                self._untraced.add(process)
            self._rendezvous.admit(ticket)
            self._last_find = self._next_search = time.monotonic()
        if self._admitted == self._job.local_ranks:
            self._rendezvous.close()  # Now, so that nothing is left if we are killed.

    def _notice_exits(self, ready: list[int]) -> None:
        if self._full:
            self._full.answer_stops()
        self._holds.release_due()
        if self._helpers and self._helpers.answer_stops():
            self._note_find()
        for process, status in self._untraced.ended(ready):
            if process.is_described or process.is_first:
                self._recorder.exited(process, status, self._recorder.clock.seconds())

    def _search(self) -> None:
        """Look for new children and helper threads, if the node has started anything."""
        cpu = time.thread_time()
        if self._untraced.has_news() or self._has_open_threads:
            has_new = self._untraced.add_children()
            if self._helpers:
                has_new_threads, self._has_open_threads = self._helpers.seize_new_threads()
                has_new |= has_new_threads
            if has_new:
                self._note_find()
        now, cost = time.monotonic(), time.thread_time() - cpu
        quiet = now - self._last_find
        longest = _POLL_SECONDS + _SEARCH_SECONDS_A_PROCESS * len(self._recorder.processes)
        # A search that costs much slows down sooner, and further.
        affordable = min(cost / _SEARCH_SHARE, quiet) if quiet > longest else 2 * cost
        pause = min(_SEARCH_SLOWING * quiet, longest)
        self._next_search = now + max(_QUICKEST_SEARCH_SECONDS, pause, affordable)

    def _note_find(self) -> None:
        seconds = self._recorder.clock.seconds()
        if self._finds < _FINDS_A_RANK * self._admitted + _FINDS_A_SECOND * seconds:
            self._finds += 1
            self._last_find = time.monotonic()
            self._next_search = min(self._next_search, self._last_find + _QUICKEST_SEARCH_SECONDS)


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
    with contextlib.suppress(AttributeError):  # A heap for each thread is glibc's habit.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
