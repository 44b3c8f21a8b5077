"""The gauges of a rank, its node and its launcher as the job failed."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Callable

from mpidoctor.detect.evidence.gauges import Gauge, commit_reserve, node_gauges, rank_gauges
from mpidoctor.detect.evidence.processes import RankProcess
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.probe.records.node import UNLIMITED
from mpidoctor.probe.records.watch import NodeState
from mpidoctor.probe.resources import OPEN_FILES, PROCESSES

_COUNTED_CGROUPS = (
    ("pids", "process-limit", "processes and threads of the cgroup"),
    ("rdma", "adapter-limit", "RDMA handles or objects of the cgroup"),
)
_FEW_TASKS = 16
_LAST_SAMPLES = 3


def last_states(rank: RankProcess) -> list[NodeState]:
    """The node as the rank ended, and in the samples before, since others clean up quickly."""
    end = rank.exit.seconds if rank.exit else float("inf")
    before = [sample.node for sample in rank.watch.samples if sample.seconds <= end]
    return ([rank.exit.node] if rank.exit else []) + before[: -_LAST_SAMPLES - 1 : -1]


def gauges_at_death(rank: RankProcess, read: Callable[[str], int | None]) -> Iterator[Gauge]:
    """Yield a gauge for each limit that can refuse the rank. A full node kills, so has none."""
    yield from rank_gauges(rank, read)
    states = last_states(rank)
    for gauge in node_gauges(rank.node, rank.watch.report, states):
        if gauge.cause == "overcommit-limit":
            reserved = commit_reserve(rank.watch.report, rank.last("virtual_kib") or 0)
            yield gauge._replace(rank=rank, reserved=reserved)
        elif gauge.cause == "shm-space":
            yield gauge
    for controller, cause, unit in _COUNTED_CGROUPS:
        for level in (each for state in states for each in state.cgroups):
            if level.resource.startswith(controller) and level.used is not None:
                near = max(_FEW_TASKS, level.limit // 20)
                yield Gauge(cause, level.used, level.limit, unit, False, rank.node, near=near)
    limit = rank.process.limits.get(PROCESSES.name)
    if rank.exit and rank.exit.user_tasks and limit and limit.soft != UNLIMITED:
        # At a fault its other threads are counted. At an exit they have gone already.
        gone = max(rank.exit.thread_stacks or 0, (rank.peak("threads") or 1) - 1)
        tasks = rank.exit.user_tasks + (0 if rank.exit.fault_signal else gone)
        amounts = (tasks, limit.soft, "processes and threads of the user", False, rank.node)
        yield Gauge("process-limit", *amounts, near=_FEW_TASKS, resource=PROCESSES)


def memory_of_node(rank: RankProcess | None) -> float:
    """Return its memory and swap, the most that one request gets. Infinite when not known."""
    memory = rank.watch.report.memory if rank and rank.watch.report else {}
    return memory.get("MemTotal", math.inf) + memory.get("SwapTotal", 0)


def launcher_gauge(job: WatchedJob) -> Gauge | None:
    """Return the launcher's descriptors: with a few for each rank, it runs out first."""
    if not (job.ending and job.ending.launcher_descriptors):
        return None
    used, limit = job.ending.launcher_descriptors
    host = job.record.manifest.submission.host or ""
    unit = "descriptors of the launcher"
    return Gauge("open-files-limit", used, limit, unit, False, host, near=OPEN_FILES.near)
