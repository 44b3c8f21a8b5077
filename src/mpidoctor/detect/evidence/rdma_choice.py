"""Which RDMA ports and GID a job's stack would use, under the settings in effect."""

from __future__ import annotations

import re
from dataclasses import replace
from fnmatch import fnmatchcase

from mpidoctor.detect.evidence.software import (
    chosen_providers,
    network_in_use,
    release,
    settings_in_effect,
)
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
from mpidoctor.probe.records.stack import Stack

_MOST_PORTS = 4
_UCX_RDMA = re.compile(r"(?:^|,)\\?(?:all|ib|rc|ud|dc|srd)")
_OPENIB = "OMPI_MCA_btl_openib_"
_MTUS = (256, 512, 1024, 2048, 4096)

_Settings = dict[str, str]


def rdma_choice(node: NodeReport, ports: list[RdmaPort]) -> RdmaChoice | None:
    """None if the job would not use RDMA, or nothing says that it would."""
    stack, settings = node.stack or Stack(), settings_in_effect(node)
    network = network_in_use(stack, settings)
    choice = None
    if network == "ucx":
        choice = _of_ucx(stack, settings, ports)
    elif network == "libfabric":
        choice = _of_libfabric(stack, settings, ports)
    elif network == "mrail":
        choice = _of_mvapich(stack, settings, ports)
    elif stack.mpi and stack.mpi.product == "openmpi":
        choice = _of_openmpi(stack, release(stack.mpi.version), settings, ports)
    return choice or _of_nccl(stack, settings, ports)


def gids_by_preference(port: RdmaPort) -> list[Gid]:
    """In UCX's order. NCCL and the connection manager prefer RoCE v2 over IPv4 too."""
    families = {IPV4: 0, IPV6: 1, LINK_LOCAL: 2}
    return sorted(port.gids, key=lambda x: (x.version != 2, families.get(x.family, 3), x.index))


def gid_in_use(port: RdmaPort, index: int | None) -> Gid | None:
    """None if that entry is empty. InfiniBand addresses by LID."""
    is_free = index is None or not port.is_roce
    return next((x for x in gids_by_preference(port) if is_free or x.index == index), None)


def chosen_ports(node: RdmaPaths) -> list[RdmaPort]:
    return [each for each in node.ports if node.choice and each.name in node.choice.ports]


def port_pairs(node: RdmaPaths, peer: RdmaPaths) -> list[tuple[RdmaPort, RdmaPort]]:
    """The ports that would talk to each other: those of one name, or else of one place."""
    ours, theirs = (sorted(chosen_ports(x), key=lambda port: port.name) for x in (node, peer))
    pairs = [(own, other) for own in ours for other in theirs if own.name == other.name]
    return [(x, y) for x, y in pairs or zip(ours, theirs) if x.is_roce == y.is_roce]


def _of_ucx(stack: Stack, settings: _Settings, ports: list[RdmaPort]) -> RdmaChoice | None:
    tls, asked = settings.get("UCX_TLS") or "all", settings.get("UCX_NET_DEVICES") or "all"
    names = tls.lstrip("^").split(",")
    if tls.startswith("^"):
        has_rdma = "ib" not in names and not {"rc", "ud"} <= set(names)
        has_tcp = "tcp" not in names
    else:
        has_rdma, has_tcp = bool(_UCX_RDMA.search(tls)), bool({"tcp", "all"} & set(names))
    built = stack.ucx.transports if stack.ucx else None
    if not has_rdma or (built and not any(map(_UCX_RDMA.match, built))):
        return None
    is_listed = asked != "all" and not asked.startswith("^")
    devices = asked.split(",")
    if is_listed and not any(":" in each for each in devices):
        return None
    has_tcp = has_tcp and not (is_listed and all(":" in each for each in devices))
    # These choose the GID in ways that are not followed here.
    is_unusual = any(
        re.fullmatch(r"UCX_(?:(?!IB_)\w*GID_INDEX|\w*ROCE_SUBNET_LIST)", x) for x in settings
    )
    mtu = _number(settings.get("UCX_IB_PATH_MTU"))
    pkey = re.fullmatch(r"0x[0-9a-fA-F]{1,4}", settings.get("UCX_IB_PKEY", ""))
    choice = RdmaChoice(
        "ucx",
        is_certain=not is_unusual,
        is_required=not has_tcp,
        needs_route=release(stack.ucx.version if stack.ucx else None) >= (1, 19)
        and settings.get("UCX_IB_ROCE_REACHABILITY_MODE") != "all",
        mtu_bytes=mtu if mtu in _MTUS else None,
        pkey=int(pkey.group(), 16) if pkey else None,
        service_level=_number(settings.get("UCX_IB_SL")) or 0,
        traffic_class=_number(settings.get("UCX_IB_TRAFFIC_CLASS")) or 0,
    )
    return _under(settings, choice, ports, "UCX_NET_DEVICES", "UCX_IB_GID_INDEX")


def _of_openmpi(
    stack: Stack, version: tuple[int, ...], settings: _Settings, ports: list[RdmaPort]
) -> RdmaChoice | None:
    """Left alone it takes UCX for the devices on a list, and before release 5 otherwise openib."""
    listed = (settings.get(f"OMPI_MCA_{x}_ucx_devices") for x in ("pml", "opal_common"))
    patterns = next(filter(None, listed), "mlx*").replace("any", "*").split(",")
    is_for_ucx = any(fnmatchcase(port.name, each) for port in ports for each in patterns)
    if stack.ucx and is_for_ucx and _allows(settings.get("OMPI_MCA_pml", ""), "ucx"):
        choice = _of_ucx(stack, settings, ports)
        return choice and replace(choice, is_required=False)
    btl = settings.get("OMPI_MCA_btl", "")
    is_named = "openib" in btl and not btl.startswith("^")
    if version >= (5,) or not _allows(btl, "openib") or not (is_named or version < (4,)):
        return None
    if excluded := settings.get(f"{_OPENIB}if_exclude"):
        ports = [each for each in ports if not _is_listed(each, excluded)]
    mtu = _number(settings.get(f"{_OPENIB}mtu"))
    choice = RdmaChoice(
        "openib",
        is_certain=is_named,
        is_required=not _allows(btl, "tcp"),
        mtu_bytes=_MTUS[mtu - 1] if mtu and mtu <= len(_MTUS) else None,
    )
    return _under(settings, choice, ports, f"{_OPENIB}if_include", f"{_OPENIB}gid_index")


def _of_libfabric(stack: Stack, settings: _Settings, ports: list[RdmaPort]) -> RdmaChoice | None:
    provider = chosen_providers(stack, settings).partition(";")[0]
    offered = (stack.libfabric.providers or []) if stack.libfabric else []
    is_free = not provider or provider.startswith("^")
    if provider in ("mlx", "ucx") or (not provider and "mlx" in offered):
        choice = _of_ucx(stack, settings, ports)
        return choice and replace(choice, is_certain=choice.is_certain and not is_free)
    if provider not in ("verbs", "efa") and not (is_free and {"verbs", "efa"} & set(offered)):
        return None
    if interface := settings.get("FI_VERBS_IFACE"):
        ports = [x for x in ports if any(gid.interface == interface for gid in x.gids)] or ports
    # Its connections take their GID from the IP address. Only datagrams follow the index.
    is_certain = not is_free and "FI_VERBS_GID_IDX" not in settings
    choice = RdmaChoice("libfabric", is_certain=is_certain, is_required=not is_free)
    return _under(settings, choice, ports, "FI_VERBS_DEVICE_NAME", "FI_VERBS_GID_IDX")


def _of_mvapich(stack: Stack, settings: _Settings, ports: list[RdmaPort]) -> RdmaChoice | None:
    is_old = release(stack.mpi.version if stack.mpi else None) < (3,)
    prefix, component = ("MV2", "mvapich2") if is_old else ("MVP", "mvapich")
    choice = RdmaChoice(component, is_required=True)
    return _under(settings, choice, ports, f"{prefix}_IBA_HCA", f"{prefix}_DEFAULT_GID_INDEX")


def _of_nccl(stack: Stack, settings: _Settings, ports: list[RdmaPort]) -> RdmaChoice | None:
    """Python loads it late, and then only its settings show, which a site may give every job."""
    is_linked = any("libnccl" in name for name in stack.libraries)
    is_set = not stack.mpi and any(name.startswith("NCCL_IB_") for name in settings)
    net = settings.get("NCCL_NET", "IB").upper()
    if not (is_linked or is_set) or settings.get("NCCL_IB_DISABLE") == "1" or net != "IB":
        return None
    choice = RdmaChoice(
        "nccl",
        is_certain=is_linked,
        is_required="NCCL_NET" in settings,
        service_level=_number(settings.get("NCCL_IB_SL")) or 0,
        traffic_class=_number(settings.get("NCCL_IB_TC")) or 0,
    )
    return _under(settings, choice, ports, "NCCL_IB_HCA", "NCCL_IB_GID_INDEX")


def _under(
    settings: _Settings, choice: RdmaChoice, ports: list[RdmaPort], of_ports: str, of_gid: str
) -> RdmaChoice | None:
    """Add the fastest ports that the settings allow. One that is down counts only if all are."""
    asked = "" if settings.get(of_ports) == "all" else settings.get(of_ports, "")
    by_prefix = choice.component in ("nccl", "libfabric") and "=" not in asked
    is_excluding = asked.startswith("^")
    allowed = [x for x in ports if not asked or _is_listed(x, asked, by_prefix) != is_excluding]
    if not allowed:
        return None
    usable = [each for each in allowed if each.is_active] or allowed
    fastest = max(each.gigabits for each in usable)
    index = _number(settings.get(of_gid))
    return replace(
        choice,
        ports=[each.name for each in usable if each.gigabits == fastest][:_MOST_PORTS],
        port_setting=of_ports if asked else None,
        asked_ports=asked or None,
        gid_setting=None if index is None else of_gid,
        gid_index=index,
    )


def _is_listed(port: RdmaPort, listed: str, by_prefix: bool = False) -> bool:
    device, _, number = port.name.rpartition(":")
    entries = re.findall(r"([A-Za-z][^:,\s]*)(?::(\d+))?", listed)
    return any(
        (device.startswith(name) if by_prefix else device == name) and wanted in ("", number)
        for name, wanted in entries
    )


def _allows(listed: str, name: str) -> bool:
    return not listed or (name in listed.lstrip("^").split(",")) != listed.startswith("^")


def _number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else None
