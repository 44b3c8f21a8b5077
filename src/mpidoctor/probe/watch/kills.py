"""Count the kernel's kills for lack of memory among a job's processes."""

from __future__ import annotations

import contextlib
import os
import re

from .. import procfs
from ..system import System, read_bytes

_STEP = re.compile(r".*(/step_\w+)")
_V2, _V1 = "memory.events", "memory.oom_control"
# Where Slurm makes no memory cgroups, all jobs of a node are in this one.
_OF_ALL_JOBS = "/slurmd.service"


class KillCounter:
    """Of a Slurm step, whose tasks have a cgroup each, or else of the innermost cgroup."""

    def __init__(self, system: System, folders: list[str], pid: int | str = "self") -> None:
        """`folders` are the cgroups of this process, innermost first."""
        self._system = system
        steps = [folder for folder in folders if _STEP.fullmatch(folder)]
        files = ((folder, name) for folder in steps + folders for name in (_V2, _V1))
        folder, self._name = next((x for x in files if os.path.exists("/".join(x))), ("", ""))
        self._folder = "" if folder.endswith(_OF_ALL_JOBS) else folder
        self._is_step = folder in steps
        # What /proc/PID/cgroup holds for a process that is counted.
        step = os.fsencode("/".join(folder.split("/")[-2:]))
        self._mark = step if self._is_step else read_bytes(f"/proc/{pid}/cgroup")
        self.has_all_ranks = bool(self._folder)
        self._most = 0
        self._first_on_node: int | None = None

    def check_member(self, pid: int) -> None:
        membership = read_bytes(f"/proc/{pid}/cgroup") if self.has_all_ranks else b""
        # Version 1 shows a process that is ending in the root cgroup.
        if membership and self._mark not in membership and _has_memory(pid):
            self.has_all_ranks = False

    def read(self, on_node: int | None) -> int | None:
        """`on_node` is the node's count, if it was read. While that stands, the tasks' do too."""
        is_news = on_node is not None and on_node != self._first_on_node
        count = self._count(self._folder, self._is_step and is_news) if self._folder else None
        if self._first_on_node is None:
            self._first_on_node = on_node
        if count is None:
            return None
        # A task's count goes away with its cgroup.
        self._most = max(self._most, count)
        return self._most

    def _count(self, folder: str, with_children: bool) -> int | None:
        own = procfs.table(self._system.text(f"{folder}/{self._name}")).get("oom_kill")
        if own is None or not with_children:
            return own
        below = 0
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            below = sum(self._count(x.path, True) or 0 for x in entries if x.is_dir())
        # Version 1 counts only where the victim was. So does 2, if mounted with memory_localevents.
        return own + below if self._name == _V1 else max(own, below)


def _has_memory(pid: int) -> bool:
    return b"VmRSS" in read_bytes(f"/proc/{pid}/status")
