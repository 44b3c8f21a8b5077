"""How close a node and its ranks came to each of their limits."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.diagnose.watched.lives import Life
from mpidoctor.diagnose.watched.resources import RESOURCES
from mpidoctor.knowledge.values import format_size
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.watch import NodeState
from mpidoctor.record.watch import Watch

# How much is taken, and of how much.
Use = tuple[int, int]


class Headroom(NamedTuple):
    # Of the limit, at the peak.
    share: float
    words: str
    node: str
    # None for a limit that the node's ranks share.
    life: Life | None = None

    @property
    def words_with_place(self) -> str:
        return f"{self.words} in {self.life.who}" if self.life else f"{self.words} on {self.node}"


def headrooms(watch: Watch, lives: list[Life]) -> Iterator[Headroom]:
    for life in lives:
        yield from rank_headrooms(life, watch)
    yield from node_headrooms(watch.name, watch.report, [state for _, state in watch.states()])


def node_headrooms(
    name: str, node: NodeReport | None, states: list[NodeState]
) -> Iterator[Headroom]:
    for words, use_in in [
        ("of memory", memory_use),
        ("of the cgroup's memory", cgroup_use),
        ("committed", commit_use),
        ("of /dev/shm", shm_use),
    ]:
        uses = filter(None, (use_in(state, node) for state in states))
        if fullest := max(uses, key=share_of, default=None):
            sizes = " of ".join(map(format_size, fullest))
            yield Headroom(share_of(fullest), f"{sizes} {words}", name)


def rank_headrooms(life: Life, watch: Watch) -> Iterator[Headroom]:
    for resource in RESOURCES:
        limit = resource.limit(life, watch.report)
        if limit and limit != math.inf and (reading := life.peak(resource.field)):
            used = resource.scaled(reading)
            yield Headroom(used / limit, resource.share(used, limit), watch.name, life)


def share_of(use: Use) -> float:
    return use[0] / (use[1] or 1)


def memory_use(state: NodeState, node: NodeReport | None) -> Use | None:
    total = node and node.memory.get("MemTotal")
    return (total - state.available_kib * 1024, total) if total and state.available_kib else None


def cgroup_use(state: NodeState, _node: NodeReport | None) -> Use | None:
    uses = ((each.used or 0, each.limit) for each in state.cgroups if each.resource == "memory")
    return min(uses, key=lambda use: use[1] - use[0], default=None)


def commit_use(state: NodeState, node: NodeReport | None) -> Use | None:
    is_strict = node and node.sysctl.get("vm.overcommit_memory") == 2
    if not (is_strict and state.committed_kib and state.commit_limit_kib):
        return None
    return state.committed_kib * 1024, state.commit_limit_kib * 1024


def shm_use(state: NodeState, node: NodeReport | None) -> Use | None:
    size = node and node.shared_memory and node.shared_memory.size_bytes
    return (
        (size - state.shm_free_kib * 1024, size)
        if size and state.shm_free_kib is not None
        else None
    )
