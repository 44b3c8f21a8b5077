"""The signs that a node's ranks are getting on. Reading them stops nothing and maps nothing.

MPI spins while it waits, so processor time is not among them.
"""

from __future__ import annotations

import contextlib
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator

from ..records.watch import FAULTS, IO, MEMORY, RDMA, SHARED_MEMORY, TCP
from ..system import read_bytes
from .family import stat_fields
from .sockets import TrafficMeter
from .usage import NodeMeter

# Its kind, its process (0 for the node), and for shared memory the mapping's first and last page.
Sign = tuple[str, int, int, int]
Reading = tuple[int, ...]

# Those that last while a job works, and cost least, come first.
KINDS = (SHARED_MEMORY, TCP, RDMA, IO, FAULTS, MEMORY)

_PAGE = os.sysconf("SC_PAGE_SIZE")
# A device's registers must not be read, and the tracer's tables change while a rank polls.
_SHARED = re.compile(
    rb"^(\w+)-(\w+) rw.s \S+ \S+ \S+ +/(?!dev/(?!shm/|zero|hugepages/)|sys/|.*/trace/[^/]*$)", re.M
)
_PRIVATE = re.compile(rb"^(\w+)-(\w+) rw-p 0+ 00:00 0 *(?:\[heap\])?$", re.M)
_IO_BYTES = re.compile(rb"^(?:[rw]char|read_bytes|write_bytes): (\d+)", re.M)
# The top bit of a page's entry in pagemap. To read a page without it would allocate the page.
_PRESENT = re.compile(rb"[\x80-\xff]{1,8}")
_TOP_BYTE = 7 if sys.byteorder == "little" else 0
_ENTRIES_A_READ = 4096
# Of one mapping. The queues of MPI libraries are at its start, or few of its pages.
_MOST_SPAN_PAGES, _MOST_READ_BYTES = (4 << 30) // _PAGE, 32 << 20
# A rank that spins changes a handful of its thousands of pages.
_SAMPLED_PAGES, _CHANGED_PAGES = 96, 3
# NUMA balancing causes faults in any process, and a port also carries others' keep-alives.
_IDLE_A_SECOND = {FAULTS: 50, RDMA: 20}


class Signs:
    def __init__(self, meter: NodeMeter) -> None:
        self._meter, self._traffic = meter, TrafficMeter()
        self._pids: list[int] = []
        self.uses_rdma = False
        self.sees_traffic = True

    def of_ranks(self, pids: list[int], having_run: list[int]) -> Iterator[Sign]:
        """The node's signs, and those of the processes that have run."""
        self._pids = pids
        for pid in having_run:
            for first, last in _ranges(pid, _SHARED):
                yield SHARED_MEMORY, pid, first, last
            for kind in (IO, FAULTS, MEMORY):
                yield kind, pid, 0, 0
        yield TCP, 0, 0, 0
        if self.uses_rdma:
            yield RDMA, 0, 0, 0

    def read(self, sign: Sign) -> Reading:
        kind, pid, first, last = sign
        if kind == SHARED_MEMORY:
            return (hash(tuple(_digests(pid, [(first, min(last, first + _MOST_SPAN_PAGES))]))),)
        if kind == MEMORY:
            return tuple(_digests(pid, _spread_over(_ranges(pid, _PRIVATE))))
        if kind == IO:
            return (sum(map(int, _IO_BYTES.findall(read_bytes(f"/proc/{pid}/io")))),)
        if kind == FAULTS:
            return (sum(map(int, stat_fields(pid)[7:10:2])),)
        if kind == RDMA:
            return (self._meter.rdma_packets() or 0,)
        return self._tcp_bytes()

    def _tcp_bytes(self) -> Reading:
        traffic = self._traffic.read(self._pids)
        self.uses_rdma = bool(traffic.devices)
        has_connections = traffic.connections_within_node or traffic.connections_to_other_nodes
        is_tcp_counted = traffic.tcp_within_node_bytes is not None or not has_connections
        is_rdma_counted = not self.uses_rdma or self._meter.rdma_packets() is not None
        has_slingshot = any("cxi" in device for device in traffic.devices)
        self.sees_traffic = is_tcp_counted and is_rdma_counted and not has_slingshot
        return traffic.tcp_within_node_bytes or 0, traffic.tcp_to_other_nodes_bytes or 0


def has_moved(kind: str, before: Reading, after: Reading, seconds: float) -> bool:
    if kind in _IDLE_A_SECOND:
        return abs(after[0] - before[0]) > _IDLE_A_SECOND[kind] * max(1, seconds)
    if kind == MEMORY:
        return sum(map(int.__ne__, before, after)) >= _CHANGED_PAGES
    return before != after


def processor_time(pid: int) -> int | None:
    """Of all its threads, to the nanosecond: the clock that clock_getcpuclockid(3) gives."""
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)
    except OSError:
        return None


def can_read_memory(pid: int) -> bool:
    try:
        os.close(os.open(f"/proc/{pid}/mem", os.O_RDONLY))
    except OSError:
        return False
    return True


def _ranges(pid: int, pattern: re.Pattern[bytes]) -> list[tuple[int, int]]:
    """The first page of each such mapping, and the page after its last."""
    found = []
    with contextlib.suppress(OSError), open(f"/proc/{pid}/maps", "rb") as file:
        while chunk := file.read(1 << 15) + file.readline():
            found += [(int(a, 16) // _PAGE, int(b, 16) // _PAGE) for a, b in pattern.findall(chunk)]
    return found


def _spread_over(ranges: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Single pages at even distances, which are the same for as long as the mappings are."""
    step = sum(last - first for first, last in ranges) // _SAMPLED_PAGES + 1
    skip = step // 2
    for first, last in ranges:
        for page in range(first + skip, last, step):
            yield page, page + 1
        skip = (first + skip - last) % step


def _digests(pid: int, ranges: Iterable[tuple[int, int]]) -> Iterator[int]:
    """One for each range, of the pages in it that the process has touched."""
    with (
        contextlib.suppress(OSError),
        open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap,
        open(f"/proc/{pid}/mem", "rb", buffering=0) as memory,
    ):
        for first, last in ranges:
            digest = size = 0
            for page, count in _present(pagemap.fileno(), first, last):
                data = os.pread(memory.fileno(), count * _PAGE, page * _PAGE)
                digest, size = hash((digest, data)), size + len(data)
                if size >= _MOST_READ_BYTES:
                    break
            yield digest


def _present(pagemap: int, first: int, last: int) -> Iterator[tuple[int, int]]:
    """The first page and the length of short runs of pages that are in memory."""
    for start in range(first, last, _ENTRIES_A_READ):
        entries = os.pread(pagemap, 8 * min(_ENTRIES_A_READ, last - start), 8 * start)
        for run in _PRESENT.finditer(entries[_TOP_BYTE::8]):
            yield start + run.start(), len(run[0])
