"""Sort nodes into groups of equals, so that the odd one stands out."""

from __future__ import annotations

from mpidoctor.detect.evidence.devices import rdma_facts, rdma_summary
from mpidoctor.detect.evidence.fabrics import fabric_traits
from mpidoctor.detect.evidence.software import stack_facts
from mpidoctor.knowledge.values import format_size, rough_size
from mpidoctor.probe.records.node import UNLIMITED, NodeReport
from mpidoctor.probe.resources import RLIMITS
from mpidoctor.record.diagnosis import NodeGroup
from mpidoctor.record.nodesets import fold_nodes

_SIZE_LIMITS = [name for name, resource in RLIMITS.items() if resource.is_size]
_SYSCTLS = ("vm.max_map_count", "vm.overcommit_memory", "kernel.shmmni", "kernel.yama.ptrace_scope")


def format_limit(name: str, value: int) -> str:
    if value == UNLIMITED:
        return "unlimited"
    return format_size(value) if name in _SIZE_LIMITS else str(value)


def node_facts(node: NodeReport) -> dict[str, str]:
    return {**rdma_facts(node), **stack_facts(node)}


def traits_of(node: NodeReport) -> dict[str, str]:
    """What should be the same on every node of a job."""
    traits = {"kernel": node.kernel, "system": node.distribution, "container": node.container}
    if "MemTotal" in node.memory:
        traits["memory"] = rough_size(node.memory["MemTotal"])
    traits["rdma"] = rdma_summary(node)
    traits.update(fabric_traits(node))
    for name, limit in node.limits.items():
        # The default process limit follows the memory size, down to the last page.
        is_rough = name not in _SIZE_LIMITS and limit.soft > 65536
        traits[name] = format_limit(
            name, int(float(f"{limit.soft:.1e}")) if is_rough else limit.soft
        )
    traits.update({name: str(node.sysctl[name]) for name in _SYSCTLS if name in node.sysctl})
    if node.stack and node.stack.program and node.stack.program.kind == "missing":
        traits["program"] = "missing"
    traits.update(node_facts(node))
    return {name: value for name, value in traits.items() if value is not None}


def group_nodes(nodes: list[NodeReport]) -> list[NodeGroup]:
    """The groups of equal nodes, largest first."""
    groups: dict[tuple[tuple[str, str], ...], set[str]] = {}
    for node in nodes:
        groups.setdefault(tuple(traits_of(node).items()), set()).add(node.name)
    largest_first = sorted(groups.items(), key=lambda group: (-len(group[1]), min(group[1])))
    return [
        NodeGroup(fold_nodes(names) or "", len(names), dict(traits))
        for traits, names in largest_first
    ]
