"""A case's routes, in the terms of the capacity models."""

from __future__ import annotations

from mpidoctor.capacity.choice import transport_in
from mpidoctor.capacity.measured import RecordedNode
from mpidoctor.detect.evidence.parsed_case import ParsedCase


def recorded_nodes(parsed: ParsedCase) -> list[RecordedNode]:
    return [
        RecordedNode(each.node, {port.device for port in each.routes[0].ports})
        for each in parsed.routed
    ]


def modelled_transport(parsed: ParsedCase, ranks: int, adapter: str | None) -> str | None:
    """The model for the job's route, or where that is in doubt, for the libraries that it has."""
    routes = (each.routes[0] for each in parsed.routed)
    route = next((each for each in routes if each.is_of_known_job and each.ports), None)
    routed = [name for name in (route.library, route.provider) if name] if route else []
    return transport_in(parsed.situation, ranks, adapter, routed)
