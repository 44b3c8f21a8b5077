"""How close a node and its ranks came to each of their limits."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.diagnose.watched.lives import Life
from mpidoctor.diagnose.watched.resources import RESOURCES
from mpidoctor.knowledge.values import format_size
from mpidoctor.record.node import NodeReport
from mpidoctor.record.watch import NodeState, Watch


class Headroom(NamedTuple):
    # Of the limit, at the peak.
    share: float
    words: str
    node: str
    # None for a limit that the node's ranks share.
    life: Life | None = None


def headrooms(watch: Watch, lives: list[Life]) -> Iterator[Headroom]:
    for life in lives:
        for resource in RESOURCES:
            limit = resource.limit(life, watch.report)
            if limit and limit != math.inf and (reading := life.peak(resource.field)):
                used = resource.scaled(reading)
                yield Headroom(used / limit, resource.share(used, limit), watch.name, life)
    pairs = (pair for sample in watch.samples for pair in memory_use(sample.node, watch.report))
    if fullest := max(pairs, key=share_of, default=None):
        yield shared_headroom(fullest, "of memory", watch.name)


def memory_use(state: NodeState, node: NodeReport | None) -> Iterator[tuple[int, int]]:
    """Bytes in use and their limit: of each cgroup, and of the whole node."""
    yield from ((each.used or 0, each.limit) for each in state.cgroups if each.resource == "memory")
    if node and (total := node.memory.get("MemTotal")) and state.available_kib:
        yield total - state.available_kib * 1024, total


def share_of(use: tuple[int, int]) -> float:
    return use[0] / (use[1] or 1)


def shared_headroom(use: tuple[int, int], words: str, node: str) -> Headroom:
    return Headroom(share_of(use), f"{format_size(use[0])} of {format_size(use[1])} {words}", node)
