"""A route in one line."""

from __future__ import annotations

from mpidoctor.record.diagnosis import RouteGroup

TRANSPORTS = {"rdma": "RDMA", "tcp": "TCP", "shared-memory": "shared memory", None: "none seen"}
_MOST_PORTS = 4


def route_line(route: RouteGroup, with_nodes: bool) -> str:
    """Such as "mtl ofi > efa > rdmap0s6:1 (predicted)"."""
    ports = ", ".join(route.ports[:_MOST_PORTS])
    if more := len(route.ports[_MOST_PORTS:]):
        ports += f" and {more} more"
    last = ports or (route.transport and TRANSPORTS[route.transport])
    steps = " > ".join(filter(None, (route.component, route.provider, last)))
    remarks = [
        route.basis,
        "blocked" if route.is_blocked else "",
        route.nodes if with_nodes else "",
    ]
    return f"{steps} ({', '.join(filter(None, remarks))})"


def route_lines(routes: list[RouteGroup]) -> list[str]:
    differ = len({each.nodes for each in routes}) > 1
    return [route_line(each, differ) for each in routes]
