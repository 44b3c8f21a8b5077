"""Node names folded the way admins write them: node[001-064]."""

from __future__ import annotations

from collections.abc import Iterable


def fold_nodes(names: Iterable[str]) -> str | None:
    unique = sorted(set(names))
    if len(unique) < 2:
        return unique[0] if unique else None
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        nodes = NodeSet(resolver=RESOLVER_NOGROUP)
        nodes.updaten(NodeSet(name, resolver=RESOLVER_NOGROUP) for name in unique)
        return str(nodes)
    except (NodeSetException, ValueError):
        return ",".join(unique)
