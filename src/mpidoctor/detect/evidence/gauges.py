"""Gauges: how much of something a rank or a node has taken, beside its limit."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Callable, NamedTuple

from mpidoctor.detect.evidence.job_memory import NodeMemory
from mpidoctor.detect.evidence.processes import RankProcess
from mpidoctor.detect.signal import Phrase, Value, phrase
from mpidoctor.probe.records.node import UNLIMITED, NodeReport
from mpidoctor.probe.records.watch import NodeState
from mpidoctor.probe.resources import MEMLOCK, RESOURCES, Resource
from mpidoctor.record.watch import Watch

MIB = 1 << 20
REQUESTED = "of memory requested"
_NEARLY_FULL = 0.9
# How much is taken, and of how much.
Use = tuple[int, int]


class Gauge(NamedTuple):
    cause: str
    used: float
    # Infinite when there is none.
    limit: float
    # What follows the amounts, such as "descriptors" or "of /dev/shm".
    unit: str
    is_size: bool
    node: str
    # As in Resource.
    spent: float = 0
    near: float = 0
    # None for a limit that a node's ranks share.
    rank: RankProcess | None = None
    resource: Resource | None = None
    # The part of the limit that the kernel keeps back.
    reserved: float = 0

    @property
    def room(self) -> float:
        return self.limit - self.reserved - self.used

    @property
    def is_spent(self) -> bool:
        return self.used > 0 and self.room <= self.spent

    @property
    def share(self) -> float:
        return self.used / (self.limit or 1)

    @property
    def amounts(self) -> Phrase:
        limit = None if self.limit == math.inf else int(self.limit)
        words: dict[str, Value] = {"unit": self.unit, "is_unlimited": limit is None}
        if self.is_size:
            return phrase("size-of", used_bytes=int(self.used), limit_bytes=limit, **words)
        # An inherited descriptor can be numbered above the limit.
        return phrase("count-of", used=int(min(self.used, self.limit)), limit=limit, **words)


def in_base_units(field: str, reading: float) -> float:
    """Bytes for a field in KiB, and otherwise the count."""
    return reading * 1024 if field.endswith("_kib") else reading


def limit_of(rank: RankProcess, resource: Resource, field: str) -> float | None:
    """The limit that binds this reading: infinite when there is none, None when not known."""
    node = rank.watch.report
    if not resource.rlimit:
        return node.sysctl.get(resource.name) if node else None
    if resource is MEMLOCK and field == "pinned_kib" and node and "ipc_lock" in node.capabilities:
        return math.inf
    limit = rank.process.limits.get(resource.name)
    return None if limit is None else math.inf if limit.soft == UNLIMITED else limit.soft


def rank_gauges(rank: RankProcess, read: Callable[[str], int | None]) -> Iterator[Gauge]:
    """One for each reading that is known, with its limit. `read` is the rank's `last` or `peak`."""
    for resource in RESOURCES:
        for field, unit in resource.readings:
            limit, reading = limit_of(rank, resource, field), read(field)
            if resource.cause and limit is not None and (reading is not None or limit == math.inf):
                used = in_base_units(field, reading or 0)
                amounts = (used, limit, unit, resource.is_size, rank.node)
                yield Gauge(resource.cause, *amounts, resource.spent, resource.near, rank, resource)


def node_gauges(name: str, node: NodeReport | None, states: list[NodeState]) -> Iterator[Gauge]:
    """One for each limit that the node's ranks share, in the state where it was fullest."""
    for cause, unit, use_in, spent, near in (
        ("out-of-memory", "of memory", memory_use, 0, 128 * MIB),
        ("out-of-memory", "of the cgroup's memory", cgroup_use, 0, 32 * MIB),
        ("overcommit-limit", "committed", commit_use, 16 * MIB, 128 * MIB),
        ("shm-space", "of /dev/shm", shm_use, MIB, 16 * MIB),
    ):
        uses = filter(None, (use_in(state, node) for state in states))
        if fullest := max(uses, key=lambda use: use[0] / (use[1] or 1), default=None):
            yield Gauge(cause, *fullest, unit, True, name, spent, near)


def fullest_ranks(ranks: list[RankProcess]) -> list[RankProcess]:
    """Of a node's ranks with the same limits, those that used most of something."""
    alike: dict[object, list[RankProcess]] = {}
    for rank in ranks:
        alike.setdefault(tuple(rank.process.limits.items()), []).append(rank)
    fields = [field for resource in RESOURCES for field, _ in resource.readings]
    fullest = {
        max(group, key=lambda rank: rank.peak(field) or 0).process.pid
        for group in alike.values()
        for field in fields
    }
    return [rank for rank in ranks if rank.process.pid in fullest]


def request_gauge(node: NodeMemory | None, used_bytes: int | None = None) -> Gauge | None:
    """The job against what it asked the scheduler for; at its peak, unless the use is given."""
    if not (node and node.request and node.request.option):
        return None
    used = node.counted_bytes if used_bytes is None else used_bytes
    return Gauge("out-of-memory", used, node.request.bytes, REQUESTED, True, node.name, 0, 32 * MIB)


def peak_gauges(
    watch: Watch, ranks: list[RankProcess], memory: NodeMemory | None = None
) -> Iterator[Gauge]:
    """How close the node and its ranks ever came to each limit that they have and use."""
    for rank in fullest_ranks(ranks):
        yield from (x for x in rank_gauges(rank, rank.peak) if x.used and 0 < x.limit < math.inf)
    if requested := request_gauge(memory):
        yield requested
    for gauge in node_gauges(watch.name, watch.report, [state for _, state in watch.states()]):
        # Beside a request, the whole node is mostly other people's jobs, and matters only if full.
        is_aside = memory and memory.request and gauge.cause == "out-of-memory"
        is_own = memory and memory.request and not requested and gauge.limit == memory.request.bytes
        is_same = requested and gauge.limit == requested.limit
        if is_own or not is_aside or (gauge.share >= _NEARLY_FULL and not is_same):
            yield gauge


def memory_use(state: NodeState, node: NodeReport | None) -> Use | None:
    total = node and node.memory.get("MemTotal")
    return (total - state.available_kib * 1024, total) if total and state.available_kib else None


def cgroup_use(state: NodeState, _node: NodeReport | None) -> Use | None:
    uses = ((each.used or 0, each.limit) for each in state.cgroups if each.resource == "memory")
    return min(uses, key=lambda use: use[1] - use[0], default=None)


def commit_reserve(node: NodeReport | None, process_kib: int = 0) -> int:
    """The bytes that strict overcommit keeps back: for root, and for the user's other processes."""
    sysctl = node.sysctl if node else {}
    for_user = min(process_kib // 32, sysctl.get("vm.user_reserve_kbytes", 128 << 10))
    return 1024 * (sysctl.get("vm.admin_reserve_kbytes", 8 << 10) + for_user)


def commit_use(state: NodeState, node: NodeReport | None) -> Use | None:
    is_strict = node and node.sysctl.get("vm.overcommit_memory") == 2
    if not (is_strict and state.committed_kib and state.commit_limit_kib):
        return None
    return state.committed_kib * 1024, state.commit_limit_kib * 1024


def shm_use(state: NodeState, node: NodeReport | None) -> Use | None:
    size = node and node.shared_memory and node.shared_memory.size_bytes
    if not size or state.shm_free_kib is None:
        return None
    return size - state.shm_free_kib * 1024, size
