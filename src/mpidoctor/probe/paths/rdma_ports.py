"""The node's RDMA ports, with their GID and partition tables."""

from __future__ import annotations

import errno
import ipaddress
import re
import socket

from ..records.rdma_paths import IPV4, IPV6, LINK_LOCAL, Gid, RdmaPort
from ..system import System

_DEVICES = "/sys/class/infiniband"
# A queue pair's GID index is one byte, and a host with virtual functions shows hundreds of ports.
_MOST_GIDS, _MOST_PKEYS, _MOST_DEVICES = 256, 16, 32
ROCE_UDP_PORT = 4791


def read_ports(system: System) -> list[RdmaPort]:
    return [
        _port(system, device, number)
        for device in system.names(_DEVICES)[:_MOST_DEVICES]
        for number in system.names(f"{_DEVICES}/{device}/ports")
        if number.isdecimal()
    ]


def _port(system: System, device: str, number: str) -> RdmaPort:
    folder = f"{_DEVICES}/{device}/ports/{number}"
    is_roce = system.text(f"{folder}/link_layer") == "Ethernet"
    rate = re.match(r"\d+", system.text(f"{folder}/rate") or "")
    gids = (_gid(system, folder, index) for index in range(_MOST_GIDS if is_roce else 1))
    pkeys = (system.text(f"{folder}/pkeys/{x}") for x in range(1 if is_roce else _MOST_PKEYS))
    return RdmaPort(
        name=f"{device}:{number}",
        is_active="ACTIVE" in (system.text(f"{folder}/state") or ""),
        is_roce=is_roce,
        is_testable=(system.text(f"{_DEVICES}/{device}/node_type") or "").endswith(": CA"),
        gigabits=int(rate.group()) if rate else 0,
        gids=[each for each in gids if each],
        pkeys=[int(each or "0", 16) for each in pkeys],
    )


def _gid(system: System, folder: str, index: int) -> Gid | None:
    text = system.text(f"{folder}/gids/{index}") or ""
    # Old kernels leave the prefix in an empty entry.
    if not text.removeprefix("fe80").strip("0:"):
        return None
    address = ipaddress.IPv6Address(text)
    kind = system.text(f"{folder}/gid_attrs/types/{index}") or ""
    return Gid(
        index=index,
        address=str(address.ipv4_mapped or address),
        family=IPV4 if address.ipv4_mapped else LINK_LOCAL if address.is_link_local else IPV6,
        version=2 if kind.endswith("v2") else 1,
        interface=system.text(f"{folder}/gid_attrs/ndevs/{index}") or None,
    )


def has_route(own: Gid, other: Gid) -> bool | None:
    """Connecting a datagram socket looks the route up, and sends nothing."""
    if own.family != other.family or own.family == LINK_LOCAL or not own.interface:
        return None
    family = socket.AF_INET if own.family == IPV4 else socket.AF_INET6
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as asker:
            asker.bind((own.address, 0))
            asker.connect((other.address, ROCE_UDP_PORT))
    except OSError as error:
        return False if error.errno == errno.ENETUNREACH else None
    return True
