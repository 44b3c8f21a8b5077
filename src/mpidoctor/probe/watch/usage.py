"""What a process and its node use at one moment."""

from __future__ import annotations

import contextlib
import glob
import os
import re
from collections import Counter
from typing import Optional

from .. import procfs
from ..cgroups import cgroup_folders, cgroup_limits
from ..system import Json, System
from .rdma_objects import rdma_objects

# A row of record.watch.Usage. Rows and not objects, since they are most of a record.
Usage = list[Optional[int]]
RESIDENT, MAPPINGS, DESCRIPTORS = 1, 9, 10
_STATUS_FIELDS = b"VmRSS RssAnon RssShmem VmSize VmData VmPin VmLck Threads".split()
_STATUS = re.compile(rb"\n(%s|VmHWM|VmPeak):\s+(\d+)" % b"|".join(_STATUS_FIELDS))
_MEMINFO = {
    "available_kib": "MemAvailable",
    "committed_kib": "Committed_AS",
    "commit_limit_kib": "CommitLimit",
    "slab_kib": "SUnreclaim",
    "anonymous_kib": "AnonPages",
    "shared_kib": "Shmem",
}
_PORT_COUNTERS = ("counters/port_rcv_packets", "hw_counters/rcvd_pkts")
_LARGEST_GROUPS = 5
_FILE_NUMBERS = re.compile(rb"[0-9a-f]*\d[0-9a-f]*")


def read_bytes(path: str) -> bytes:
    """Empty for a process that is gone, or not ours to read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def read_status(pid: int) -> dict[bytes, int]:
    return {name: int(value) for name, value in _STATUS.findall(read_bytes(f"/proc/{pid}/status"))}


def usage_row(pid: int, status: dict[bytes, int]) -> Usage | None:
    """None for a zombie. The counts that cost more are left to be filled in."""
    if b"VmSize" not in status:
        return None
    return [pid, *map(status.get, _STATUS_FIELDS), None, None]


def descriptors(pid: int) -> list[str] | None:
    try:
        return os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return None


def descriptor_kinds(pid: int, names: list[str]) -> dict[str, int]:
    kinds: Counter[str] = Counter()
    for name in names[:20_000]:
        with contextlib.suppress(OSError):
            kinds[re.sub(r":\[\d+\]$", "", os.readlink(f"/proc/{pid}/fd/{name}"))] += 1
    return dict(kinds.most_common(_LARGEST_GROUPS))


class Mappings:
    """One reading of /proc/PID/maps, in pieces: near the limit it is many megabytes."""

    def __init__(self, pid: int, summarise: bool = False, address: int | None = None) -> None:
        self.count: int | None = None
        self.libraries: set[str] = set()
        self.file_at_address: str | None = None
        self._counts: Counter[tuple[bytes, bytes]] = Counter()
        self._bytes: Counter[tuple[bytes, bytes]] = Counter()
        count = 0
        with contextlib.suppress(OSError), open(f"/proc/{pid}/maps", "rb") as file:
            while chunk := file.read(1 << 16) + file.readline():
                count += chunk.count(b"\n") - chunk.count(b"[vsyscall]")
                code = re.findall(rb" r-xp [^/\n]*(/.*)", chunk)
                self.libraries.update(map(os.fsdecode, code))
                if summarise:
                    self._add(chunk, address)
        self.count = count or None

    def _add(self, chunk: bytes, address: int | None) -> None:
        for line in chunk.splitlines():
            span, access, _, _, _, *name = line.split(None, 5)
            start, end = (int(bound, 16) for bound in span.split(b"-"))
            path = name[0].removesuffix(b" (deleted)") if name else b""
            if address is not None and start <= address < end:
                self.file_at_address = os.fsdecode(path)
            if access.endswith(b"s"):
                key = (b"shared", _FILE_NUMBERS.sub(b"*", path))
            elif path.startswith(b"/"):
                key = (b"file", path)
            else:
                key = (b"anonymous" if b"w" in access else b"reserved", path)
            self._counts[key] += 1
            self._bytes[key] += end - start

    def largest_groups(self) -> list[Json]:
        largest = self._counts.most_common(_LARGEST_GROUPS) + self._bytes.most_common(
            _LARGEST_GROUPS
        )
        return [
            {
                "kind": key[0].decode(),
                "file": os.fsdecode(key[1]),
                "count": self._counts[key],
                "size_bytes": self._bytes[key],
            }
            for key in dict(largest)
        ]


class NodeMeter:
    """Reads the node, and the cgroups of a process."""

    def __init__(self, pid: int | str = "self") -> None:
        self._system = System()
        folders = cgroup_folders(self._system, pid)
        self._limited = list(dict.fromkeys(c["path"] for c in cgroup_limits(self._system, folders)))
        names = ("memory.events", "memory.oom_control")
        events = (f"{folder}/{name}" for folder in folders for name in names)
        self._events = next(filter(os.path.exists, events), None)
        self._counters = [
            path
            for name in _PORT_COUNTERS
            for path in glob.glob(f"/sys/class/infiniband/*/ports/*/{name}")
        ]

    def read(self, in_full: bool = False) -> Json:
        system = self._system
        meminfo = procfs.table(system.text("/proc/meminfo"))
        state: Json = {
            key: meminfo[name] >> 10 for key, name in _MEMINFO.items() if name in meminfo
        }
        with contextlib.suppress(OSError):
            shm = os.statvfs("/dev/shm")
            if shm.f_blocks:
                state["shm_free_kib"] = shm.f_bavail * shm.f_frsize >> 10
        if self._limited:
            state["cgroups"] = cgroup_limits(system, self._limited)
        if self._events:
            state["cgroup_oom_kills"] = procfs.table(system.text(self._events)).get("oom_kill")
        if in_full:
            state["oom_kills"] = procfs.table(system.text("/proc/vmstat")).get("oom_kill")
            if self._counters:
                state["rdma_packets"] = sum(system.number(path) or 0 for path in self._counters)
                state["rdma_objects"] = rdma_objects()
            octets = re.search(
                r"InOctets.*\nIpExt:(?: \d+){6} (\d+)", system.text("/proc/net/netstat") or ""
            )
            state["ip_bytes"] = octets and int(octets[1])
        return state
