"""The ports and GID of a job's route, for the test of paths between nodes."""

from __future__ import annotations

import re
from dataclasses import replace

from mpidoctor.detect.evidence.choices import Settings
from mpidoctor.detect.evidence.route.choose import job_on, mpi_route
from mpidoctor.detect.evidence.route.model import Job, Route
from mpidoctor.detect.evidence.route.nccl import nccl_route
from mpidoctor.detect.evidence.route.ports import ETHERNET, INFINIBAND, FastPort
from mpidoctor.detect.evidence.software import release
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.rdma_paths import (
    IPV4,
    IPV6,
    LINK_LOCAL,
    Gid,
    RdmaChoice,
    RdmaPaths,
    RdmaPort,
)

_MOST_PORTS = 4
_OPENIB = "OMPI_MCA_btl_openib_"
_MTUS = (256, 512, 1024, 2048, 4096)


def rdma_choice(node: NodeReport, ports: list[RdmaPort]) -> RdmaChoice | None:
    """Return the ports and GID that the job would take; None unless it would use RDMA."""
    job = job_on(node)
    if interface := job.settings.get("FI_VERBS_IFACE"):
        ports = [x for x in ports if any(gid.interface == interface for gid in x.gids)] or ports
    known = {each.name: each for each in job.ports}
    job = job._replace(ports=[_as_fast_port(each, known) for each in ports])
    for route in filter(None, (mpi_route(job), nccl_route(job))):
        # One that is down counts only if all are.
        taken = [each for each in route.ports if each.is_up] or route.ports
        if taken and (choice := _of_route(route, job)):
            return replace(
                choice,
                ports=[each.name for each in taken[:_MOST_PORTS]],
                port_setting=route.port_setting,
                asked_ports=job.settings.get(route.port_setting or ""),
            )
    return None


def gids_by_preference(port: RdmaPort) -> list[Gid]:
    """Return the GIDs in UCX's order. NCCL and rdmacm prefer RoCE v2 over IPv4 too."""
    families = {IPV4: 0, IPV6: 1, LINK_LOCAL: 2}
    return sorted(port.gids, key=lambda x: (x.version != 2, families.get(x.family, 3), x.index))


def gid_in_use(port: RdmaPort, index: int | None) -> Gid | None:
    """Return the GID at the index, or without one the best. InfiniBand ignores the index."""
    is_free = index is None or not port.is_roce
    return next((x for x in gids_by_preference(port) if is_free or x.index == index), None)


def chosen_ports(node: RdmaPaths) -> list[RdmaPort]:
    return [each for each in node.ports if node.choice and each.name in node.choice.ports]


def port_pairs(node: RdmaPaths, peer: RdmaPaths) -> list[tuple[RdmaPort, RdmaPort]]:
    """The ports that would talk to each other: those of one name, or else of one place."""
    ours, theirs = (sorted(chosen_ports(x), key=lambda port: port.name) for x in (node, peer))
    pairs = [(own, other) for own in ours for other in theirs if own.name == other.name]
    return [(x, y) for x, y in pairs or zip(ours, theirs) if x.is_roce == y.is_roce]


def _as_fast_port(port: RdmaPort, known: dict[str, FastPort]) -> FastPort:
    device, _, number = port.name.rpartition(":")
    fabric = ETHERNET if port.is_roce else INFINIBAND
    found = known.get(port.name) or FastPort(device, _number(number), fabric, driver=device)
    return found._replace(is_up=port.is_active, gigabits=port.gigabits)


def _of_route(route: Route, job: Job) -> RdmaChoice | None:
    settings = job.settings
    choice = RdmaChoice(
        route.library or "", is_certain=route.is_certain, is_required=route.is_required
    )
    if route.library == "ucx" or route.provider in ("mlx", "ucx"):
        return _with_gid(_of_ucx(choice, job), settings, "UCX_IB_GID_INDEX")
    if route.library == "openib":
        mtu = _number(settings.get(f"{_OPENIB}mtu"))
        choice = replace(choice, mtu_bytes=_MTUS[mtu - 1] if mtu and mtu <= len(_MTUS) else None)
        return _with_gid(choice, settings, f"{_OPENIB}gid_index")
    if route.provider in ("verbs", "efa"):
        # Its connections take their GID from the IP address. Only datagrams follow the index.
        is_certain = route.is_certain and "FI_VERBS_GID_IDX" not in settings
        return _with_gid(replace(choice, is_certain=is_certain), settings, "FI_VERBS_GID_IDX")
    if route.provider == "psm3":
        # It chooses its GID in a way that is not followed here.
        return replace(choice, is_certain=False)
    if route.library == "mrail":
        is_old = release(job.stack.mpi.version if job.stack.mpi else None) < (3,)
        prefix, component = ("MV2", "mvapich2") if is_old else ("MVP", "mvapich")
        return _with_gid(
            replace(choice, component=component), settings, f"{prefix}_DEFAULT_GID_INDEX"
        )
    if route.library == "nccl":
        level, traffic_class = (_number(settings.get(f"NCCL_IB_{x}")) or 0 for x in ("SL", "TC"))
        choice = replace(choice, service_level=level, traffic_class=traffic_class)
        return _with_gid(choice, settings, "NCCL_IB_GID_INDEX")
    return None


def _of_ucx(choice: RdmaChoice, job: Job) -> RdmaChoice:
    settings, ucx = job.settings, job.stack.ucx
    # These choose the GID in ways that are not followed here.
    is_unusual = any(
        re.fullmatch(r"UCX_(?:(?!IB_)\w*GID_INDEX|\w*ROCE_SUBNET_LIST)", x) for x in settings
    )
    mtu = _number(settings.get("UCX_IB_PATH_MTU"))
    pkey = re.fullmatch(r"0x[0-9a-fA-F]{1,4}", settings.get("UCX_IB_PKEY", ""))
    return replace(
        choice,
        component="ucx",
        is_certain=choice.is_certain and not is_unusual,
        needs_route=release(ucx.version if ucx else None) >= (1, 19)
        and settings.get("UCX_IB_ROCE_REACHABILITY_MODE") != "all",
        mtu_bytes=mtu if mtu in _MTUS else None,
        pkey=int(pkey.group(), 16) if pkey else None,
        service_level=_number(settings.get("UCX_IB_SL")) or 0,
        traffic_class=_number(settings.get("UCX_IB_TRAFFIC_CLASS")) or 0,
    )


def _with_gid(choice: RdmaChoice, settings: Settings, setting: str) -> RdmaChoice:
    index = _number(settings.get(setting))
    return replace(choice, gid_setting=None if index is None else setting, gid_index=index)


def _number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else None
