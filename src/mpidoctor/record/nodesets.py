"""Nodes and ranks, named the way admins write them: node[001-064], rank 3 on node001."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from functools import lru_cache

# A few characters can name more nodes than fit in memory.
_MOST_NODES = 1_000_000


def fold_nodes(names: Iterable[str]) -> str | None:
    unique = frozenset(names)
    return _fold(unique) if len(unique) > 1 else min(unique, default=None)


@lru_cache(maxsize=16)
def _fold(names: frozenset[str]) -> str:
    joined = ",".join(sorted(names))
    if _is_oversized(joined):
        return joined
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        return str(NodeSet(joined, resolver=RESOLVER_NOGROUP))
    except (NodeSetException, ValueError):
        return joined


def expand_nodes(folded: str) -> list[str]:
    if "[" not in folded:
        return list(filter(None, folded.split(",")))
    if _is_oversized(folded):
        return []
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        return list(NodeSet(folded, resolver=RESOLVER_NOGROUP))
    except (NodeSetException, ValueError):
        return []


def _is_oversized(folded: str) -> bool:
    names = re.findall(r"(?:[^,\[]|\[[^\[\]]*\])+", folded) if "[" in folded else []
    counts = (math.prod(map(_numbers_in, re.findall(r"\[(.*?)\]", name))) for name in names)
    return sum(counts) > _MOST_NODES


def _numbers_in(ranges: str) -> float:
    ends = re.findall(r"(?<!\d)(\d+)\s*-\s*(\d+)", ranges)
    return ranges.count(",") + 1 + sum(min(_MOST_NODES, abs(float(b) - float(a))) for a, b in ends)


def process_name(node: str, pid: int, rank: int | None) -> str:
    return f"process {pid} on {node}" if rank is None else f"rank {rank} on {node}"


def short_name(host: str) -> str:
    """Logs, launchers and schedulers differ in whether they add the domain."""
    return host.partition(".")[0]


def fold_ranks(ranks: Iterable[int]) -> str | None:
    """Ranks as in "0-1,3", or None for none."""
    runs: list[list[int]] = []
    for rank in sorted(set(ranks)):
        if runs and runs[-1][1] == rank - 1:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in runs) or None
