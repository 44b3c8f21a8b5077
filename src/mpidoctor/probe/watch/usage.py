"""What a process and its node use at one moment."""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter

from .. import procfs
from ..cgroups import cgroup_folders, cgroup_limits
from ..records.watch import MappingGroup, NodeState, Usage
from ..system import System
from ..system import read_bytes as read_bytes
from .footprint import CgroupMeter
from .kills import KillCounter

_STATUS = re.compile(
    rb"\n(Vm(?:RSS|Size|Data|Pin|Lck|HWM|Peak|PTE|Swap)|Rss(?:Anon|Shmem)"
    rb"|Threads|CoreDumping|SigCgt):\s+(\w+)"
)
_IP_BYTES = re.compile(r"InOctets.*\nIpExt:(?: \d+){6} (\d+)")
_MAPPING = re.compile(rb"^([0-9a-f]+)-([0-9a-f]+) (\S+) \S+ \S+ \S+ *(.*)", re.MULTILINE)
_DEVICES = "/sys/class/infiniband"
_PORT_COUNTERS = ("counters/port_rcv_packets", "hw_counters/rcvd_pkts", "hw_counters/rx_pkts")
# Packets that got no answer in time, as mlx5 and rxe count them.
_RETRY_COUNTERS = (
    "hw_counters/local_ack_timeout_err",
    "hw_counters/completer_retry_err",
    "hw_counters/retry_exceeded_err",
)
_LARGEST_GROUPS = 5
STANDARD_SIGNALS = 0x7FFFFFFF
GUARD_BYTES = 64 << 10
_FILE_NUMBERS = re.compile(rb"[0-9a-f]*\d[0-9a-f]*")


def read_status(pid: int) -> dict[bytes, int]:
    found = _STATUS.findall(read_bytes(f"/proc/{pid}/status"))
    return {name: int(value, 16 if name == b"SigCgt" else 10) for name, value in found}


def usage_of(pid: int, status: dict[bytes, int]) -> Usage | None:
    """A process's usage without the counts that cost more to read, or None for a zombie."""
    if b"VmSize" not in status and b"VmRSS" not in status:
        return None
    return Usage(
        pid,
        resident_kib=status.get(b"VmRSS"),
        anonymous_kib=status.get(b"RssAnon"),
        shared_kib=status.get(b"RssShmem"),
        virtual_kib=status.get(b"VmSize"),
        data_kib=status.get(b"VmData"),
        pinned_kib=status.get(b"VmPin"),
        locked_kib=status.get(b"VmLck"),
        threads=status.get(b"Threads"),
        peak_resident_kib=status.get(b"VmHWM"),
        page_tables_kib=status.get(b"VmPTE"),
        swapped_kib=status.get(b"VmSwap"),
    )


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
        self.thread_stacks = 0
        self._guard_end: int | None = None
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
        for low, high, access, name in _MAPPING.findall(chunk):
            start, end = int(low, 16), int(high, 16)
            path = name.removesuffix(b" (deleted)")
            if address is not None and start <= address < end:
                self.file_at_address = os.fsdecode(path)
            if access.endswith(b"s"):
                key = (b"shared", _FILE_NUMBERS.sub(b"*", path))
            elif path.startswith(b"/"):
                key = (b"file", path)
            else:
                key = (b"anonymous" if b"w" in access else b"reserved", path)
            # A stack lies right above its guard page, and outlasts its thread in an exit.
            if key[0] == b"anonymous" and start == self._guard_end and end - start >= GUARD_BYTES:
                self.thread_stacks += 1
            self._guard_end = end if key[0] == b"reserved" and end - start <= GUARD_BYTES else None
            self._counts[key] += 1
            self._bytes[key] += end - start

    def largest_groups(self) -> list[MappingGroup]:
        """The groups with the most mappings, then those with the most bytes."""
        most = self._counts.most_common(_LARGEST_GROUPS) + self._bytes.most_common(_LARGEST_GROUPS)
        return [
            MappingGroup(
                kind=kind.decode(),
                file=os.fsdecode(file),
                count=self._counts[kind, file],
                size_bytes=self._bytes[kind, file],
            )
            for kind, file in dict(most)
        ]


class NodeMeter:
    """Reads the node, and the cgroups of a process."""

    def __init__(self, pid: int | str = "self") -> None:
        self._system = System()
        folders = cgroup_folders(self._system, pid)
        self._limited = list(dict.fromkeys(c.path for c in cgroup_limits(self._system, folders)))
        # An rdma limit can come while the job runs, so a full reading looks for one.
        with_rdma = (each for each in folders if os.path.exists(f"{each}/rdma.max"))
        self._limitable = list(dict.fromkeys([*self._limited, *with_rdma]))
        self.cgroup = CgroupMeter(folders, pid)
        self.kills = KillCounter(self._system, folders, pid)
        devices = (f"{_DEVICES}/{name}/ports" for name in self._system.names(_DEVICES))
        self._ports = [f"{each}/{port}" for each in devices for port in self._system.names(each)]
        counters = (f"{port}/{name}" for port in self._ports for name in _PORT_COUNTERS)
        self._counters = list(filter(os.path.exists, counters))

    def read(self, in_full: bool = False) -> NodeState:
        """The node now; `in_full` adds the counters that are too costly for every sample."""
        system = self._system
        meminfo = procfs.table(system.text("/proc/meminfo"))
        kib = {name: size >> 10 for name, size in meminfo.items()}
        has_rdma = in_full and self._counters
        kills = procfs.table(system.text("/proc/vmstat")).get("oom_kill") if in_full else None
        return NodeState(
            available_kib=kib.get("MemAvailable"),
            committed_kib=kib.get("Committed_AS"),
            commit_limit_kib=kib.get("CommitLimit"),
            slab_kib=kib.get("SUnreclaim"),
            anonymous_kib=kib.get("AnonPages"),
            shared_kib=kib.get("Shmem"),
            shm_free_kib=_shm_free_kib(),
            cgroups=cgroup_limits(system, self._limitable if in_full else self._limited),
            cgroup_oom_kills=self.kills.read(kills),
            oom_kills=kills,
            rdma_packets=self.rdma_packets() if has_rdma else None,
            rdma_objects=_rdma_objects() if has_rdma else None,
            ip_bytes=self._ip_bytes() if in_full else None,
            cgroup_memory=self.cgroup.read(),
            cgroup_has_all_ranks=self.kills.has_all_ranks if in_full else None,
        )

    def rdma_packets(self) -> int | None:
        return self._sum(self._counters)

    def rdma_retries(self) -> int | None:
        paths = (f"{port}/{name}" for port in self._ports for name in _RETRY_COUNTERS)
        return self._sum(list(filter(os.path.exists, paths)))

    def _sum(self, counters: list[str]) -> int | None:
        return sum(self._system.number(path) or 0 for path in counters) if counters else None

    def _ip_bytes(self) -> int | None:
        found = _IP_BYTES.search(self._system.text("/proc/net/netstat") or "")
        return int(found[1]) if found else None


def _rdma_objects() -> dict[str, int] | None:
    # Late, since sockets cost a node without a device most of a megabyte.
    from .rdma_objects import rdma_objects

    return rdma_objects()


def _shm_free_kib() -> int | None:
    """The room in /dev/shm, or None if it is absent or has no size limit."""
    try:
        shm = os.statvfs("/dev/shm")
    except OSError:
        return None
    return shm.f_bavail * shm.f_frsize >> 10 if shm.f_blocks else None
