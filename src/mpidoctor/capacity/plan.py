"""Hold a job's demand against its limits. `Plan` is the public JSON of `plan`."""

import math
from typing import Literal, Optional

from msgspec import Struct

from mpidoctor.capacity.alternatives import alternatives
from mpidoctor.capacity.assumptions import assumed, with_adapter_limits
from mpidoctor.capacity.limits import GIVEN, KINDS, Known, Limits, exceeded, most_nodes
from mpidoctor.capacity.models import MODELS, Demand, can_carry, demand_of
from mpidoctor.capacity.setup import Setup
from mpidoctor.errors import InputError

Verdict = Literal["fits", "exceeds", "no-known-limit-exceeded"]

_SELDOM_EXCEEDED = {"queue-pairs": 1 << 18, "node-memory": 256 << 30, "mappings": 65530}


class Figures(Struct, frozen=True, kw_only=True):
    transport: str
    nodes: int
    ranks_per_node: int
    queue_pairs_per_node: int
    pinned_bytes_per_rank: int
    pinned_bytes_per_rank_ceiling: Optional[int]
    pinned_bytes_per_node: int
    mappings_per_rank: int
    address_bytes_per_rank: int
    # Known limits only.
    exceeded: list[str]
    # Pinned or not.
    memory_bytes_per_rank: int = 0
    # Of Slingshot and Omni-Path. Where ranks can share them, the fewest that will do.
    contexts_per_node: int = 0


class PartFigures(Struct, frozen=True):
    name: str
    queue_pairs_per_node: int
    pinned_bytes_per_rank: int
    pinned_bytes_per_rank_ceiling: Optional[int]
    mappings_per_rank: int
    address_bytes_per_rank: int


class LimitCheck(Struct, frozen=True):
    """`need` is also the value below which the job fails. `limit` is null if unknown or none."""

    name: str
    need: int
    limit: Optional[int]
    status: Literal["within", "exceeded", "unknown"]
    source: Optional[str]
    most_nodes: Optional[int]


class Alternative(Struct, frozen=True):
    text: str
    settings: dict[str, str]
    figures: Figures


class Plan(Figures, frozen=True, kw_only=True):
    schema: Literal[1] = 1
    adapter: str
    adapters_per_node: int = 1
    bond_ports: int = 1
    page_bytes: int = 4096
    is_measured: bool = False
    # Null without a watched record. They are parts of the needs in `limits`.
    program_bytes_per_node: Optional[int]
    program_address_bytes_per_rank: Optional[int]
    verdict: Verdict
    parts: list[PartFigures]
    limits: list[LimitCheck]
    binds_first: Optional[str]
    most_nodes: Optional[int]
    assumptions: list[str]
    warnings: list[str]
    alternatives: list[Alternative]
    growth: list[Figures]
    transports: list[Figures]


def make_plan(setup: Setup, stated: Limits, assumptions: list[str]) -> Plan:
    demand = demand_of(setup)
    limits = with_adapter_limits(demand, stated)
    checks = [
        _check(name, demand, limits.get(name))
        for name, kind in KINDS.items()
        if kind.applies(demand)
    ]
    binding = min(
        (check for check in checks if check.most_nodes is not None),
        key=lambda check: (check.most_nodes, -check.need / max(check.limit or 1, 1)),
        default=None,
    )
    own, program = _figures(demand, limits), setup.program
    # A driver's default is no measurement, but the number of event queues is the hardware's.
    is_all_known = all(
        check.name in stated or (check.name == "event-queues" and check.limit) for check in checks
    )
    counts = {1, 2, *(max(1, setup.nodes * factor // 4) for factor in (1, 2, 4, 8, 16, 64))}
    return Plan(
        **{name: getattr(own, name) for name in Figures.__struct_fields__},
        adapter=setup.adapter.id,
        adapters_per_node=setup.adapters,
        bond_ports=setup.bond_ports,
        page_bytes=setup.page_bytes,
        is_measured=MODELS[setup.transport].is_measured,
        program_bytes_per_node=program.node_bytes if program else None,
        program_address_bytes_per_rank=program.address_bytes if program else None,
        verdict=_verdict(own, is_all_known and (program is None or program.is_complete)),
        parts=_parts(demand),
        limits=checks,
        binds_first=binding.name if binding else None,
        most_nodes=binding.most_nodes if binding else None,
        assumptions=assumptions + assumed(setup, {check.name for check in checks} - stated.keys()),
        warnings=demand.warnings + _unusual_needs(checks) + _idle_limits(demand, stated),
        alternatives=_alternatives(demand, limits) if own.exceeded else [],
        growth=[_figures(demand_of(setup._replace(nodes=n)), limits) for n in sorted(counts)],
        transports=[
            _figures(demand_of(_with_transport(setup, name)), limits)
            for name in MODELS
            if _is_possible(name, setup)
        ],
    )


def _verdict(figures: Figures, is_all_known: bool) -> Verdict:
    if figures.exceeded:
        return "exceeds"
    return "fits" if is_all_known else "no-known-limit-exceeded"


def _unusual_needs(checks: list[LimitCheck]) -> list[str]:
    return [
        f"The limit on {KINDS[check.name].words} is not known, but few machines allow this much."
        for check in checks
        if check.status == "unknown" and check.need > _SELDOM_EXCEEDED.get(check.name, math.inf)
    ]


def _idle_limits(demand: Demand, stated: Limits) -> list[str]:
    setup = demand.setup
    return [
        f"--{name} has no bearing on {setup.transport} on {setup.adapter.id}."
        for name, known in stated.items()
        if known.source == GIVEN and not KINDS[name].applies(demand)
    ]


def _with_transport(setup: Setup, name: str) -> Setup:
    """Another library's version and settings say nothing about this one."""
    if not MODELS[name].adapter:
        setup = setup._replace(adapters=1)
    if MODELS[name].library == MODELS[setup.transport].library:
        kept = {k: v for k, v in setup.settings.items() if k != "FI_OFI_RXM_USE_SRX"}
        return setup if name == setup.transport else setup._replace(transport=name, settings=kept)
    return setup._replace(transport=name, version=None, settings={})


def _is_possible(name: str, setup: Setup) -> bool:
    needs = {"ucx-dc": setup.adapter.has_dc, "mvapich2-xrc": setup.adapter.has_xrc}
    return name == setup.transport or needs.get(name, can_carry(setup.adapter, name))


def _figures(demand: Demand, limits: Limits) -> Figures:
    setup = demand.setup
    return Figures(
        transport=setup.transport,
        nodes=setup.nodes,
        ranks_per_node=setup.ranks_per_node,
        queue_pairs_per_node=demand.total("node_queue_pairs"),
        pinned_bytes_per_rank=demand.pinned_bytes,
        pinned_bytes_per_rank_ceiling=demand.ceiling_bytes,
        pinned_bytes_per_node=demand.pinned_bytes * setup.ranks_per_node,
        mappings_per_rank=demand.total("mappings"),
        address_bytes_per_rank=demand.address_bytes,
        exceeded=exceeded(demand, limits),
        memory_bytes_per_rank=demand.memory_bytes,
        contexts_per_node=demand.total("node_contexts"),
    )


def _parts(demand: Demand) -> list[PartFigures]:
    return [
        PartFigures(
            part.name,
            part.node_queue_pairs,
            part.pinned_bytes,
            part.ceiling_bytes,
            part.mappings,
            part.pinned_bytes + part.unpinned_bytes + part.heap_bytes + part.address_bytes,
        )
        for part in demand.parts
    ]


def _check(name: str, demand: Demand, known: Optional[Known]) -> LimitCheck:
    need = KINDS[name].need(demand)
    if known is None:
        return LimitCheck(name, need, None, "unknown", None, None)
    return LimitCheck(
        name,
        need,
        None if known.value == math.inf else int(known.value),
        "exceeded" if need > known.value else "within",
        known.source,
        most_nodes(demand.setup, name, known),
    )


def _alternatives(demand: Demand, limits: Limits) -> list[Alternative]:
    """Those that fit come first. One that does not must at least ease what is exceeded."""
    found = []
    for option in alternatives(demand.setup):
        try:
            other = demand_of(option.setup)
        except InputError:  # It clashes with another of the job's settings.
            continue
        if all(KINDS[n].need(other) < KINDS[n].need(demand) for n in exceeded(demand, limits)):
            found.append(Alternative(option.text, option.settings, _figures(other, limits)))
    return sorted(found, key=lambda each: len(each.figures.exceeded))
