"""The limits of checked nodes, as the capacity models need them."""

from __future__ import annotations

import math

from mpidoctor.capacity.limits import Known
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.probe.records.node import UNLIMITED, NodeReport


def measured_limits(nodes: list[NodeReport]) -> dict[str, Known]:
    """The tightest node's. A limit that some node did not tell stays unknown."""
    tables = [(_limits(node), node.name) for node in nodes]
    names = set.intersection(*(set(table) for table, _ in tables)) if tables else set()
    tightest = {name: min((table[name], node) for table, node in tables) for name in sorted(names)}
    return {name: Known(value, f"measured on {node}") for name, (value, node) in tightest.items()}


def measured_adapter(nodes: list[NodeReport], knowledge: Knowledge) -> str | None:
    drivers = [
        each.driver or each.name for node in nodes if node.rdma for each in node.rdma.devices
    ]
    fitting = (
        adapter.id
        for driver in drivers
        for adapter in knowledge.adapters.values()
        if driver.startswith(tuple(adapter.drivers))
    )
    return next(fitting, None)


def _limits(node: NodeReport) -> dict[str, float]:
    found: dict[str, float | None] = {"mappings": node.sysctl.get("vm.max_map_count")}
    for name, kind in ("memlock", "memlock"), ("address_space", "address-space"):
        if name in node.limits:
            soft = node.limits[name].soft
            is_lifted = name == "memlock" and "ipc_lock" in node.capabilities
            found[kind] = math.inf if soft == UNLIMITED or is_lifted else soft
    if "MemTotal" in node.memory:
        in_cgroups = (each.limit for each in node.cgroups if each.resource == "memory")
        found["node-memory"] = min([node.memory["MemTotal"], *in_cgroups])
    if node.rdma:
        trials = (each.trial for each in node.rdma.devices if each.trial)
        found["queue-pairs"] = min(
            (t.limits["max_qp"] for t in trials if "max_qp" in t.limits), default=None
        )
        found["mlx4-table"] = node.rdma.mlx4_registrable_bytes
    return {name: value for name, value in found.items() if value is not None}
