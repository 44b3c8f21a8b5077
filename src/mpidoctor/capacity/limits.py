"""The limits that connections can meet."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Callable, NamedTuple

from mpidoctor.capacity.models import Demand, demand_of
from mpidoctor.capacity.setup import Setup

MOST_NODES = 1 << 24


class Kind(NamedTuple):
    words: str
    is_size: bool
    need: Callable[[Demand], int]


def _on_node(field: str) -> Callable[[Demand], int]:
    return lambda demand: int(getattr(demand, field)) * demand.setup.ranks_per_node


def _node_memory(demand: Demand) -> int:
    program = demand.setup.program
    return demand.memory_bytes * demand.setup.ranks_per_node + (
        program.node_bytes if program else 0
    )


def _address_space(demand: Demand) -> int:
    program = demand.setup.program
    return demand.address_bytes + (program.address_bytes if program else 0)


KINDS = {
    "queue-pairs": Kind("queue pairs a node", False, lambda each: each.total("node_queue_pairs")),
    "memlock": Kind("locked memory a rank", True, lambda each: each.pinned_bytes),
    "node-memory": Kind("memory a node", True, _node_memory),
    "mlx4-table": Kind("registrable memory a node", True, _on_node("pinned_bytes")),
    "mappings": Kind("mappings a rank", False, lambda each: each.total("mappings")),
    "address-space": Kind("address space a rank", True, _address_space),
}


class Known(NamedTuple):
    """Infinite when it is known that there is no limit."""

    value: float
    source: str


Limits = Mapping[str, Known]


def exceeded(demand: Demand, limits: Limits) -> list[str]:
    return [name for name, known in limits.items() if KINDS[name].need(demand) > known.value]


def most_nodes(setup: Setup, name: str, known: Known) -> int | None:
    """The largest job within one limit; None when it never binds. Need only grows with nodes."""

    def fits(nodes: int) -> bool:
        return not exceeded(demand_of(setup._replace(nodes=nodes)), {name: known})

    if known.value == math.inf or fits(MOST_NODES):
        return None
    good, bad = 0, MOST_NODES
    if fits(setup.nodes):
        good = min(setup.nodes, bad - 1)
    else:
        bad = setup.nodes
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if fits(middle) else (good, middle)
    return good
