"""What the watcher keeps in mind about a process while it lives."""

from __future__ import annotations

import os
import time

from ..system import read_bytes

TYPE_CHECKING = False  # Importing typing would keep the ranks waiting.
if TYPE_CHECKING:
    from ..records.watch import Exit, NodeState, Usage


class Fault:
    """The arrival of a fatal signal, with the node before any handler or peer has cleaned up."""

    def __init__(
        self, signal: int, seconds: float, address: int | None, node: NodeState | None
    ) -> None:
        self.signal, self.seconds, self.address, self.node = signal, seconds, address, node


class WatchedProcess:
    """A rank's first process, or a descendant of it."""

    def __init__(self, pid: int, rank: int | None, *, is_first: bool, is_traced: bool) -> None:
        # `is_traced` is about its main thread.
        self.pid, self.rank, self.is_first, self.is_traced = pid, rank, is_first, is_traced
        self.started = time.monotonic()
        self.is_mpi = False
        self.is_described = False
        self.usage: Usage | None = None
        self.fault: Fault | None = None
        # The main thread's stack pointer at that fault.
        self.fault_pointer: int | None = None
        self.caught_signals: int | None = None
        # The user's processes and threads on the node when it failed.
        self.user_tasks: int | None = None
        # The traced helper thread, and how often each other thread may still be tried as one.
        self.helper: int | None = None
        self.tries: dict[int, int] = {}
        # Its state when its helper thread ended before it did.
        self.parting_state: Exit | None = None
        self.peak_resident_kib: int | None = None

    def note_peak(self, held: int) -> None:
        """At once, since on a slow node the thread is let go before its full state is read."""
        words = read_bytes(f"/proc/{held}/status").partition(b"\nVmHWM:")[2].split(None, 1)
        self.peak_resident_kib = int(words[0]) if words else self.peak_resident_kib

    def command(self) -> str:
        return os.fsdecode(read_bytes(f"/proc/{self.pid}/comm")).strip()


def has_ranks(processes: dict[int, WatchedProcess]) -> bool:
    """Whether a rank still lives. A daemon that one left behind does not count."""
    return any(process.is_first for process in list(processes.values()))
