"""What the watcher keeps in mind about a process while it lives."""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from ..records.watch import NodeState, Usage
from ..system import read_bytes


class Fault(NamedTuple):
    """The arrival of a fatal signal."""

    signal: int
    seconds: float
    address: int | None
    # Before any handler or peer has cleaned up.
    node: NodeState


class WatchedProcess:
    """A rank's first process, or a descendant of it."""

    def __init__(self, pid: int, rank: int | None, *, is_first: bool, is_traced: bool) -> None:
        self.pid, self.rank, self.is_first, self.is_traced = pid, rank, is_first, is_traced
        self.started = time.monotonic()
        self.is_mpi = False
        self.is_described = False
        self.usage: Usage | None = None
        self.fault: Fault | None = None
        # The user's processes and threads on the node when it failed.
        self.user_tasks: int | None = None

    def command(self) -> str:
        return os.fsdecode(read_bytes(f"/proc/{self.pid}/comm")).strip()
