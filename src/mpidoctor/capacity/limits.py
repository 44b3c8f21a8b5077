"""The limits that connections can meet."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Callable, NamedTuple

from mpidoctor.capacity.models import MODELS, Demand, demand_of
from mpidoctor.capacity.setup import Setup

MOST_NODES = 1 << 24
# The source of a limit from the command line.
GIVEN = "given"


class Kind(NamedTuple):
    words: str
    is_size: bool
    need: Callable[[Demand], int]
    # Whether the job can meet this limit at all.
    applies: Callable[[Demand], bool] = lambda _demand: True


def _on_node(field: str) -> Callable[[Demand], int]:
    return lambda demand: int(getattr(demand, field)) * demand.setup.ranks_per_node


def _of_adapter(words: str, field: str) -> Kind:
    """What a node's ranks take from its adapters, on the one that has the most ranks."""

    def need(demand: Demand) -> int:
        setup = demand.setup
        if setup.adapters > 1:
            ranks = -(-setup.ranks_per_node // setup.adapters)
            demand = demand_of(setup._replace(ranks_per_node=ranks, adapters=1))
        return demand.total(field)

    def applies(demand: Demand) -> bool:
        is_verbs = MODELS[demand.setup.transport].adapter is None
        return demand.total(field) > 0 or (is_verbs and field == "node_queue_pairs")

    return Kind(words, False, need, applies)


def _node_memory(demand: Demand) -> int:
    program = demand.setup.program
    return demand.memory_bytes * demand.setup.ranks_per_node + (
        program.node_bytes if program else 0
    )


def _address_space(demand: Demand) -> int:
    program = demand.setup.program
    return demand.address_bytes + (program.address_bytes if program else 0)


KINDS = {
    "queue-pairs": _of_adapter("queue pairs an adapter", "node_queue_pairs"),
    "contexts": _of_adapter("contexts an adapter", "node_contexts"),
    "event-queues": _of_adapter("event queues an adapter", "node_event_queues"),
    "memlock": Kind(
        "locked memory a rank",
        True,
        lambda each: each.pinned_bytes,
        lambda each: not each.setup.adapter.ignores_memlock,
    ),
    "node-memory": Kind("memory a node", True, _node_memory),
    "mlx4-table": Kind(
        "registrable memory a node",
        True,
        _on_node("pinned_bytes"),
        lambda each: each.setup.adapter.has_translation_table,
    ),
    "mappings": Kind("mappings a rank", False, lambda each: each.total("mappings")),
    "address-space": Kind("address space a rank", True, _address_space),
}


class Known(NamedTuple):
    """Infinite when it is known that there is no limit."""

    value: float
    source: str


Limits = Mapping[str, Known]


def exceeded(demand: Demand, limits: Limits) -> list[str]:
    applying = (name for name in limits if KINDS[name].applies(demand))
    return [name for name in applying if KINDS[name].need(demand) > limits[name].value]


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
