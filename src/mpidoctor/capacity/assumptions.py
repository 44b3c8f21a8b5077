"""What a plan takes for granted where nothing was given or measured."""

from __future__ import annotations

from mpidoctor.capacity.limits import KINDS, Known, Limits
from mpidoctor.capacity.models import MODELS, Demand
from mpidoctor.capacity.setup import Setup

_QUEUE_PAIR_NUMBERS = 1 << 24


def with_adapter_limits(demand: Demand, stated: Limits) -> Limits:
    """The stated limits, and for the rest what the kind of adapter tells."""
    adapter = demand.setup.adapter
    default, hardware = f"the {adapter.id} driver's default", "all that the hardware has"
    limits = {}
    # A bound that real adapters stay well below says nothing until it is passed.
    for name, most, source in (
        ("queue-pairs", _QUEUE_PAIR_NUMBERS, "queue-pair numbers have 24 bits"),
        ("contexts", adapter.most_contexts, hardware),
    ):
        if most and KINDS[name].need(demand) > most:
            limits[name] = Known(most, source)
    for name, usual, source in (
        ("queue-pairs", adapter.queue_pairs, default),
        ("contexts", adapter.contexts, default),
        ("event-queues", adapter.event_queues, hardware),
    ):
        if usual:
            limits[name] = Known(usual, source)
    return {**limits, **stated}


def assumed(setup: Setup, unstated: set[str]) -> list[str]:
    """What the figures rest on. `unstated` are the limits that were neither given nor measured."""
    model = MODELS[setup.transport]
    has_default = setup.adapter.queue_pairs is not None and "queue-pairs" in unstated
    ports = f"A bond of {setup.bond_ports} ports." if setup.bond_ports > 1 else "One adapter port."
    if setup.adapters > 1:
        ports = f"A node's ranks are spread evenly over its {setup.adapters} adapters."
    on_top = "The program's own memory and registered buffers come on top."
    if setup.program:
        on_top = "The program's registered buffers and mappings count against no limit here."
    candidates = [
        (setup.peers is None, "Every rank talks to every other (see --peers)."),
        (
            setup.version is None and model.library != "psm2",
            f"The defaults of the latest {model.library} (see --version).",
        ),
        (has_default, f"The {setup.adapter.id} driver has its default number of queue pairs."),
        (True, f"{ports} {on_top}"),
        (model.adapter != "hfi1" or "contexts" in unstated, model.assumption),
        (not model.is_measured, "This model rests on source alone, and was never measured."),
    ]
    return [text for applies, text in candidates if applies and text]
