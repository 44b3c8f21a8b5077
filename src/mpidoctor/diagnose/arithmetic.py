"""Bring the capacity models to bear on a job that was logged, watched or checked."""

from __future__ import annotations

import re
import shlex

from mpidoctor.capacity.models import MODELS, demand_of
from mpidoctor.capacity.openib import RECEIVE_QUEUES
from mpidoctor.capacity.setup import Setup
from mpidoctor.errors import InputError
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.knowledge.values import format_size
from mpidoctor.record.diagnosis import Evidence

# From about here UCX prefers DC to RC, and from the second it gives RC up.
_DC_RANKS, _RC_RANKS = 64, 256


def transport_in(situation: Situation, ranks: int) -> str | None:
    uses, settings = situation.uses, situation.settings
    if "openib" in uses or any(name.startswith("OMPI_MCA_btl_openib_rec") for name in settings):
        return "openib"
    if "mrail" in uses:
        return "mvapich2-xrc" if settings.get("MV2_USE_XRC") == "1" else "mvapich2-rc"
    if "rxm" in uses or "verbs" in settings.get("FI_PROVIDER", "").partition("^")[0]:
        return "ofi-rxm-srx" if settings.get("FI_OFI_RXM_USE_SRX") == "1" else "ofi-rxm"
    if "ucx" not in uses:
        return None
    allowed = set(re.findall(r"\b(rc|dc|ud)", settings.get("UCX_TLS", "").partition("^")[0]))
    allowed = allowed or {"rc", "ud", *["dc"] * ("mlx5" in uses)}
    if "dc" in allowed and (ranks >= _DC_RANKS or "rc" not in allowed):
        return "ucx-dc"
    return "ucx-rc" if "rc" in allowed and (ranks <= _RC_RANKS or "ud" not in allowed) else "ucx-ud"


def adapter_in(situation: Situation) -> str | None:
    return next((name for name in situation.knowledge.adapters if name in situation.uses), None)


def connection_arithmetic(situation: Situation) -> list[Evidence]:
    """What the job's connections come to, when its size and transport are known."""
    sizes = (situation.facts.get(name, "") for name in ("ranks", "nodes", "ranks_per_node"))
    ranks, nodes, each = (int(size) if size.isdecimal() else 0 for size in sizes)
    each = each or (nodes and -(-ranks // nodes))
    nodes = nodes or (each and -(-ranks // each))
    transport = transport_in(situation, nodes * each)
    if not (nodes and each and transport):
        return []
    adapters, seen = situation.knowledge.adapters, adapter_in(situation)
    version = situation.facts.get(MODELS[transport].library)
    setup = Setup(
        transport, nodes, each, adapters[seen or "mlx5"], True, None, version, situation.settings
    )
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
    for adapter in [adapters[seen]] if seen else adapters.values():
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
