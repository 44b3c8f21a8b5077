"""A predicted route, corrected by what the ranks were seen to use."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

from mpidoctor.detect.evidence.route.model import Job, Route
from mpidoctor.detect.evidence.route.ports import FastPort, best_ports
from mpidoctor.record.diagnosis import Transport

# Open MPI unloads the plugins that lose.
_PLUGINS = {
    "pml_ucx": ("pml ucx", "ucx"),
    "mtl_ofi": ("mtl ofi", "libfabric"),
    "mtl_psm2": ("mtl psm2", "psm2"),
    "mtl_psm": ("mtl psm", "psm"),
    "pml_ob1": ("pml ob1", None),
}
_PLUGIN = re.compile(r"mca_(\w+)\.so")


def as_seen(
    route: Route,
    job: Job,
    transport: Transport | None,
    device_files: Collection[str] = (),
    mapped_files: Collection[str] = (),
) -> Route:
    """The route of a job that moved data over `transport`, with these files open and mapped."""
    route = _with_plugin(_over(route, job, transport, device_files), mapped_files)
    is_ob1 = (route.component or "").startswith(("btl ", "pml ob1"))
    if is_ob1 and transport in ("tcp", "shared-memory"):
        return route._replace(component="btl tcp" if transport == "tcp" else "pml ob1")
    return route


def _over(
    route: Route, job: Job, transport: Transport | None, device_files: Collection[str]
) -> Route:
    if transport is None:
        return route
    if transport != "rdma":
        if transport == "tcp" and route.transport != "tcp":
            # The ports stay, since a fault of theirs is why the job left them.
            ports = route.ports if route.surely_takes_ports else ()
            route = _doubted(route, job)._replace(ports=ports)
        return route._replace(transport=transport, is_seen=True)
    opened = _opened(job, device_files)
    ports = tuple(x for x in route.ports if x.is_up and (x in opened or not opened))
    if not ports or route.transport != "rdma":
        usable = opened or [each for each in job.ports if each.is_up and each.is_open]
        ports = best_ports(each._replace(is_meant=True) for each in usable)
        route = _doubted(route, job)._replace(is_named=False, lacks=())
    return route._replace(transport="rdma", ports=ports, is_seen=True)


def _doubted(route: Route, job: Job) -> Route:
    """What is left of a failed prediction. Only Open MPI picks its component as it starts."""
    is_open = job.stack.mpi and job.stack.mpi.product == "openmpi" and not route.is_required
    route = route._replace(component=None, library=None) if is_open else route
    return route._replace(provider=None, is_certain=False)


def _opened(job: Job, files: Collection[str]) -> list[FastPort]:
    """Libraries open more devices than they use."""
    names = {os.path.basename(each) for each in files}
    names |= {x.name for x in (job.node.rdma.devices if job.node.rdma else []) if x.uverbs in files}
    return [each for each in job.ports if each.device in names and each.is_up]


def _with_plugin(route: Route, mapped_files: Collection[str]) -> Route:
    found = (_PLUGIN.fullmatch(os.path.basename(each)) for each in mapped_files if "mca_" in each)
    loaded = [_PLUGINS[each[1]] for each in found if each and each[1] in _PLUGINS]
    if len(loaded) != 1 or (route.is_blocked and not route.is_seen):
        return route
    component, library = loaded[0]
    route = route._replace(is_loaded=True)
    is_btl = library is None and (route.component or "").startswith("btl ")
    if is_btl or component == route.component:
        return route
    return route._replace(component=component, library=library, provider=None, is_certain=False)
