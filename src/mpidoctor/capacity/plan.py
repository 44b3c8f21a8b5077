"""Hold a job's demand against its limits. `Plan` is the public JSON of `plan`."""

import math
from typing import Literal, Optional

from msgspec import Struct

from mpidoctor.capacity.alternatives import alternatives
from mpidoctor.capacity.limits import KINDS, Known, Limits, exceeded, most_nodes
from mpidoctor.capacity.models import MODELS, Demand, demand_of
from mpidoctor.capacity.setup import Setup
from mpidoctor.errors import InputError

_QUEUE_PAIR_NUMBERS = 1 << 24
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
    # Null without a watched record. They are parts of the needs in `limits`.
    program_bytes_per_node: Optional[int]
    program_address_bytes_per_rank: Optional[int]
    verdict: Literal["fits", "exceeds", "no-known-limit-exceeded"]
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
    limits = _with_adapter_limit(demand, stated)
    checks = [
        _check(name, demand, limits.get(name))
        for name in KINDS
        if name != "mlx4-table" or setup.adapter.has_translation_table
    ]
    binding = min(
        (check for check in checks if check.most_nodes is not None),
        key=lambda check: (check.most_nodes, -check.need / max(check.limit or 1, 1)),
        default=None,
    )
    own, program = _figures(demand, limits), setup.program
    is_all_known = "queue-pairs" in stated and all(check.status != "unknown" for check in checks)
    counts = {1, 2, *(max(1, setup.nodes * factor // 4) for factor in (1, 2, 4, 8, 16, 64))}
    return Plan(
        **{name: getattr(own, name) for name in Figures.__struct_fields__},
        adapter=setup.adapter.id,
        program_bytes_per_node=program.node_bytes if program else None,
        program_address_bytes_per_rank=program.address_bytes if program else None,
        verdict="exceeds"
        if own.exceeded
        else "fits"
        if is_all_known and (program is None or program.is_complete)
        else "no-known-limit-exceeded",
        parts=_parts(demand),
        limits=checks,
        binds_first=binding.name if binding else None,
        most_nodes=binding.most_nodes if binding else None,
        assumptions=assumptions + _assumptions(setup, stated),
        warnings=demand.warnings + _unusual_needs(checks),
        alternatives=_alternatives(demand, limits) if own.exceeded else [],
        growth=[_figures(demand_of(setup._replace(nodes=n)), limits) for n in sorted(counts)],
        transports=[
            _figures(demand_of(_with_transport(setup, name)), limits)
            for name in MODELS
            if _is_possible(name, setup)
        ],
    )


def _with_adapter_limit(demand: Demand, stated: Limits) -> Limits:
    adapter = demand.setup.adapter
    if adapter.queue_pairs is not None:
        default = Known(adapter.queue_pairs, f"the {adapter.id} driver's default")
    elif demand.total("node_queue_pairs") > _QUEUE_PAIR_NUMBERS:
        default = Known(_QUEUE_PAIR_NUMBERS, "queue-pair numbers have 24 bits")
    else:
        return stated
    return {"queue-pairs": default, **stated}


def _unusual_needs(checks: list[LimitCheck]) -> list[str]:
    return [
        f"The limit on {KINDS[check.name].words} is not known, but few machines allow this much."
        for check in checks
        if check.status == "unknown" and check.need > _SELDOM_EXCEEDED.get(check.name, math.inf)
    ]


def _with_transport(setup: Setup, name: str) -> Setup:
    """Another library's version and settings say nothing about this one."""
    if MODELS[name].library == MODELS[setup.transport].library:
        kept = {k: v for k, v in setup.settings.items() if k != "FI_OFI_RXM_USE_SRX"}
        return setup if name == setup.transport else setup._replace(transport=name, settings=kept)
    return setup._replace(transport=name, version=None, settings={})


def _is_possible(name: str, setup: Setup) -> bool:
    needs = {"ucx-dc": setup.adapter.has_dc, "mvapich2-xrc": setup.adapter.has_xrc}
    return name == setup.transport or needs.get(name, True)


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
    )


def _parts(demand: Demand) -> list[PartFigures]:
    return [
        PartFigures(
            part.name,
            part.node_queue_pairs,
            part.pinned_bytes,
            part.ceiling_bytes,
            part.mappings,
            part.pinned_bytes + part.unpinned_bytes + part.address_bytes,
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


def _assumptions(setup: Setup, stated: Limits) -> list[str]:
    model = MODELS[setup.transport]
    has_default = setup.adapter.queue_pairs is not None and "queue-pairs" not in stated
    on_top = "The program's own memory and registered buffers come on top."
    if setup.program:
        on_top = "The program's registered buffers and mappings count against no limit here."
    candidates = [
        (setup.peers is None, "Every rank talks to every other (see --peers)."),
        (setup.version is None, f"The defaults of the latest {model.library} (see --version)."),
        (has_default, f"The {setup.adapter.id} driver has its default number of queue pairs."),
        (True, f"One adapter port. {on_top}"),
        (not model.is_measured, "This model rests on source alone, and was never measured."),
    ]
    return [text for applies, text in candidates if applies]
