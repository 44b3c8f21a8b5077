"""Follow processes from outside: find their children, and notice their ends."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import struct
from collections.abc import Iterator

from ..system import read_bytes
from .family import children_of, is_alive, stat_fields
from .process import WatchedProcess

# PIDFD_GET_INFO, from Linux 6.15, with the bit that asks for the exit status.
_GET_INFO, _INFO_BYTES, _WITH_EXIT = 0xC040FF0B, 64, 8
_EXIT_CODE_FIELD = 49
# Each takes a descriptor.
_MOST_PROCESSES = 4096


class Untraced:
    def __init__(self, processes: dict[int, WatchedProcess], poller: select.poll) -> None:
        self._processes, self._poller = processes, poller
        self._pidfds: dict[int, int] = {}
        # Where the kernel has no pidfd.
        self.polled: set[int] = set()
        self._last_pid = b""
        # A process that is held at its exit is still its parent's child.
        self._removed: set[int] = set()

    def add(self, process: WatchedProcess) -> None:
        self._processes[process.pid] = process
        self._last_pid = b""
        if process.pid in self._pidfds:
            return
        try:
            self._pidfds[process.pid] = os.pidfd_open(process.pid)
            self._poller.register(self._pidfds[process.pid], select.POLLIN)
        except (OSError, AttributeError):
            self.polled.add(process.pid)

    def has_news(self) -> bool:
        """Whether the node has started any process or thread since this was last asked."""
        before, self._last_pid = self._last_pid, read_bytes("/proc/loadavg").rpartition(b" ")[2]
        return before != self._last_pid or self._last_pid.strip() in (b"", b"0")

    def add_children(self) -> bool:
        """Add the new descendants, and return whether there were any."""
        parents = [each for each in self._processes.values() if not each.is_traced]
        known = len(parents)
        removed, self._removed = self._removed, set()
        for parent in parents:
            for child in children_of(parent.pid):
                if child in removed:
                    self._removed.add(child)
                    continue
                # We are the first rank's child for a moment.
                is_new = child not in self._processes and child != os.getpid()
                if is_new and len(parents) < _MOST_PROCESSES:
                    parents.append(
                        WatchedProcess(child, parent.rank, is_first=False, is_traced=False)
                    )
                    self.add(parents[-1])
        return len(parents) > known

    def ended(self, ready: list[int]) -> Iterator[tuple[WatchedProcess, int | None]]:
        """Remove each process that has ended, and yield it with its wait status, if known."""
        gone = [pid for pid, pidfd in self._pidfds.items() if pidfd in ready] if ready else []
        gone += [pid for pid in self.polled if not is_alive(pid)]
        for pid in gone:
            # One with a traced thread ends through that thread.
            if not self._processes[pid].helper:
                status = self._wait_status(pid)
                yield self.remove(pid), status

    def remove(self, pid: int) -> WatchedProcess:
        self.polled.discard(pid)
        self._removed.add(pid)
        if (pidfd := self._pidfds.pop(pid, None)) is not None:
            self._poller.unregister(pidfd)
            os.close(pidfd)
        return self._processes.pop(pid)

    def _wait_status(self, pid: int) -> int | None:
        """From /proc until its parent has waited for it, and afterwards from a new kernel."""
        if (status := zombie_status(pid)) is not None:
            return status
        with contextlib.suppress(OSError, KeyError):
            question = struct.pack("Q", _WITH_EXIT).ljust(_INFO_BYTES, b"\0")
            answer = fcntl.ioctl(self._pidfds[pid], _GET_INFO, question)
            mask, status = struct.unpack("Q52xi", answer)
            return status if mask & _WITH_EXIT else None
        return None


def zombie_status(pid: int) -> int | None:
    """The wait status of a process that has ended, and that its parent has not yet waited for."""
    fields = stat_fields(pid)
    is_zombie = fields[:1] == [b"Z"] and len(fields) > _EXIT_CODE_FIELD
    return int(fields[_EXIT_CODE_FIELD]) if is_zombie else None
