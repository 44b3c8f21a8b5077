"""The routes of a case, with the nodes that take the same one folded together."""

from __future__ import annotations

from msgspec.structs import replace

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.route.model import Route
from mpidoctor.record.diagnosis import RouteGroup
from mpidoctor.record.nodesets import fold_nodes


def route_groups(parsed: ParsedCase) -> list[RouteGroup]:
    """The largest group first. A job's routes stand in for those of a check."""
    routed = [each for each in parsed.routed if each.job] or parsed.routed
    groups: dict[RouteGroup, set[str]] = {}
    for each in routed:
        for route in each.routes:
            if route.is_seen or route.is_of_known_job or (route.ports and not each.job):
                groups.setdefault(_described(route), set()).add(each.node.name)
    largest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
    return [
        replace(x, nodes=fold_nodes(names) or "", count=len(names)) for x, names in largest_first
    ]


def _described(route: Route) -> RouteGroup:
    is_known = route.is_of_known_job
    is_blocked = route.is_blocked and not route.is_seen
    ports = [x.name for x in route.ports if x.is_up or is_blocked]
    is_sure = route.is_certain and is_known
    # A guess must not pass for part of what was seen.
    is_guess = route.is_seen and not route.is_certain
    is_chosen_late = (route.component or "").startswith(("pml ", "mtl ", "btl "))
    is_hidden = not is_known or (is_guess and is_chosen_late and not route.is_loaded)
    return RouteGroup(
        component=None if is_hidden else route.component,
        provider=route.provider if is_known and not is_guess else None,
        transport=route.transport,
        ports=tuple(ports) if route.transport == "rdma" else (),
        basis="seen" if route.is_seen else "predicted" if is_sure else "guessed",
        is_blocked=is_blocked,
    )
