"""A node's readings of its GPUs, with each process told as the job's or as another's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.probe.records.gpus import MPS_SERVER, UNKNOWN, Gpu, GpuProcess
from mpidoctor.probe.records.watch import Gpus, Process
from mpidoctor.record.watch import Watch

# A bare context takes a few hundred MiB, and more where all kernels are loaded at once.
_CONTEXT_BYTES = 3 << 29
_IDLE_SHARE = 0.9


class Share(NamedTuple):
    """What one of the job's processes has on a GPU."""

    process: Process
    used_bytes: int | None
    visible: list[str] | None
    # A bare context, of a process that works on another GPU.
    is_stray: bool


class Reading(NamedTuple):
    """One GPU at one moment."""

    node: str
    time: float
    gpu: Gpu
    shares: list[Share]
    others: list[GpuProcess]

    @property
    def used_bytes(self) -> int:
        return max(self.gpu.total_bytes - self.gpu.free_bytes, 0)

    @property
    def workers(self) -> list[Share]:
        return [each for each in self.shares if not each.is_stray]

    @property
    def strays(self) -> list[Share]:
        """Those of ranks that do not work here."""
        own = ranks_in(self.workers)
        return [each for each in self.shares if each.is_stray and each.process.rank not in own]

    @property
    def is_idle(self) -> bool:
        gpu = self.gpu
        return gpu.processes == [] and gpu.free_bytes >= _IDLE_SHARE * gpu.total_bytes

    @property
    def has_mps(self) -> bool:
        return any(each.kind == MPS_SERVER for each in self.others)

    @property
    def may_hide_ranks(self) -> bool:
        """Whether ranks may have memory here that is not listed under their pids."""
        is_untold = self.gpu.processes is None or any(x.kind == UNKNOWN for x in self.others)
        return not self.shares and (is_untold or self.has_mps)


def readings_of(job: WatchedJob) -> dict[str, list[Reading]]:
    """By node, in the order of time. Several watchers of a node know each other's ranks."""
    by_node: dict[str, list[Watch]] = {}
    for watch in job.record.watches:
        by_node.setdefault(watch.name, []).append(watch)
    found = {}
    for node, watches in by_node.items():
        if any(watch.gpus for watch in watches):
            ours = {pid: each for watch in watches for pid, each in watch.processes.items()}
            readings = (x for w in watches for row in w.gpus for x in _readings(w, row, ours))
            found[node] = sorted(readings, key=lambda each: each.time)
    return found


def _readings(watch: Watch, row: Gpus, ours: Mapping[int, Process]) -> Iterable[Reading]:
    most: dict[int | None, int] = {}
    for each in (each for gpu in row.gpus for each in gpu.processes or ()):
        most[each.pid] = max(most.get(each.pid, 0), each.used_bytes or 0)
    time = (watch.start.time if watch.start else 0) + row.seconds
    for gpu in (each for each in row.gpus if each.total_bytes):
        shares, others = [], []
        for each in gpu.processes or ():
            if each.pid is not None and each.pid in ours:
                used = each.used_bytes
                is_stray = used is not None and used <= _CONTEXT_BYTES and 2 * used < most[each.pid]
                shares.append(Share(ours[each.pid], used, each.visible, is_stray))
            else:
                others.append(each)
        yield Reading(watch.name, time, gpu, shares, others)


def ranks_in(shares: Iterable[Share]) -> frozenset[int]:
    return frozenset(each.process.rank for each in shares if each.process.rank is not None)


def bytes_in(holders: Iterable[Share | GpuProcess]) -> int | None:
    """None unless the driver told of each."""
    sizes = [each.used_bytes for each in holders]
    return None if None in sizes else sum(filter(None, sizes))


def always_idle(readings: Iterable[Reading]) -> list[str]:
    """The labels of the GPUs that nobody used in any of these."""
    is_idle: dict[str, bool] = {}
    for each in readings:
        is_idle[each.gpu.label] = is_idle.get(each.gpu.label, True) and each.is_idle
    return [label for label in is_idle if is_idle[label]]
