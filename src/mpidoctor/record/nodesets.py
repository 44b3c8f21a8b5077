"""Nodes and ranks, named the way admins write them: node[001-064], rank 3 on node001."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache


def fold_nodes(names: Iterable[str]) -> str | None:
    unique = frozenset(names)
    return _fold(unique) if len(unique) > 1 else min(unique, default=None)


@lru_cache(maxsize=16)
def _fold(names: frozenset[str]) -> str:
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        return str(NodeSet(",".join(sorted(names)), resolver=RESOLVER_NOGROUP))
    except (NodeSetException, ValueError):
        return ",".join(sorted(names))


def expand_nodes(folded: str) -> list[str]:
    if "[" not in folded:
        return list(filter(None, folded.split(",")))
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        return list(NodeSet(folded, resolver=RESOLVER_NOGROUP))
    except (NodeSetException, ValueError):
        return []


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
