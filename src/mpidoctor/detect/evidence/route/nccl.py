"""NCCL's choice: a plugin for the node's network, else its own verbs transport, else sockets."""

from __future__ import annotations

from mpidoctor.detect.evidence.route.model import Job, Lack, Route
from mpidoctor.detect.evidence.route.naming import (
    absent_interfaces,
    device_list,
    entries_of,
    over_ports,
)
from mpidoctor.detect.evidence.route.ports import EFA, SLINGSHOT, VERBS_FABRICS
from mpidoctor.detect.evidence.software import is_certain


def nccl_route(job: Job) -> Route | None:
    """None if nothing says that the job uses NCCL."""
    files = (*job.stack.libraries, *job.node.mapped_libraries)
    is_linked = any("libnccl" in name for name in files)
    # Python loads it late, and then only its settings show, which a site may give every job.
    is_set = any(name.startswith("NCCL_IB_") for name in job.settings)
    if not (is_linked or (is_set and not (job.stack.mpi and is_certain(job.stack)))):
        return None
    net = job.settings.get("NCCL_NET", "").upper()
    route = Route("NCCL", "nccl", is_certain=is_linked, is_required=bool(net))
    for_plugin = [each for each in job.ports if each.fabric in (EFA, SLINGSHOT)]
    if net not in ("IB", "SOCKET") and for_plugin:
        return over_ports(route._replace(is_certain=False), for_plugin)
    if net not in ("", "IB", "SOCKET"):
        return over_ports(route._replace(is_certain=False), job.ports)
    if net != "SOCKET" and job.settings.get("NCCL_IB_DISABLE") != "1":
        value = job.settings.get("NCCL_IB_HCA", "")
        naming = device_list("NCCL_IB_HCA", entries_of(value.lstrip("^=")), "=" not in value)
        ports = [each for each in job.ports if each.fabric in VERBS_FABRICS]
        route = over_ports(route, ports, naming._replace(is_excluding=value.startswith("^")))
    if route.transport:
        return route
    if net == "IB":
        return route._replace(transport="rdma", lacks=(Lack("adapter", "NCCL_NET", (net,)),))
    lacks = absent_interfaces(job, "NCCL_SOCKET_IFNAME", by_prefix=True)
    return route._replace(transport="tcp", lacks=lacks)
