"""Bring the capacity models to bear on a job that was logged, watched or checked."""

from __future__ import annotations

import shlex

from mpidoctor.capacity.choice import adapter_in, setup_in, transport_in
from mpidoctor.capacity.measured import Hardware
from mpidoctor.capacity.models import MODELS, demand_of
from mpidoctor.capacity.openib import RECEIVE_QUEUES
from mpidoctor.errors import InputError
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.knowledge.values import format_size
from mpidoctor.record.diagnosis import Evidence


def connection_arithmetic(situation: Situation) -> list[Evidence]:
    """What the job's connections come to, when its size and transport are known."""
    sizes = (situation.facts.get(name, "") for name in ("ranks", "nodes", "ranks_per_node"))
    ranks, nodes, each = (int(size) if size.isdecimal() else 0 for size in sizes)
    each = each or (nodes and -(-ranks // nodes))
    nodes = nodes or (each and -(-ranks // each))
    transport = transport_in(situation, nodes * each)
    if not (nodes and each and transport) or MODELS[transport].adapter:
        return []
    adapters, seen = situation.knowledge.adapters, adapter_in(situation)
    setup = setup_in(situation, Hardware(seen), transport, nodes, each)
    try:
        demand, unshared = demand_of(setup), demand_of(setup._replace(shared_memory=False))
    except InputError:
        return []
    count, most = demand.total("node_queue_pairs"), unshared.total("node_queue_pairs")
    text = (
        f"If all pairs talk, {nodes:,} x {each} ranks over {transport} need {count:,} queue pairs "
        f"a node ({most:,} without shared memory), and pin "
        f"{format_size(demand.pinned_bytes)} a rank."
    )
    if peer := demand.each_peer:
        text += (
            f" Each of a rank's {setup.network_peers:,} peers takes {peer.queue_pairs} of them"
            f" and {format_size(peer.memory_bytes)}."
        )
    usual = [each for each in adapters.values() if not each.transports]
    for adapter in [adapters[seen]] if seen else usual:
        if adapter.queue_pairs and (seen or adapter.queue_pairs < most):
            whose = (
                f"The {adapter.id} driver"
                if seen
                else f"If the adapter is a {adapter.id}, its driver"
            )
            text += f" {whose} allows {adapter.queue_pairs:,} by default."
    command = f"mpidoctor plan --transport {transport} --nodes {nodes} --ranks-per-node {each}"
    command += f" --adapter {seen}" if seen else ""
    if transport == "openib" and RECEIVE_QUEUES in situation.settings:
        command += f" --receive-queues {shlex.quote(situation.settings[RECEIVE_QUEUES])}"
    return [Evidence(f"{text} For other sizes and settings: {command}")]
