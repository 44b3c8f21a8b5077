"""The node's IPv4 interfaces and neighbours."""

from __future__ import annotations

import fcntl
import ipaddress
import os
import socket
import struct
from dataclasses import replace

from ..records.paths import Interface
from ..system import System

_FOLDER = "/sys/class/net"
# From netdevice(7) and arp(7).
_GET_FLAGS, _GET_ADDRESS, _GET_MASK, _GET_MTU = 0x8913, 0x8915, 0x891B, 0x8921
_UP, _LOOPBACK, _RUNNING, _RESOLVED = 0x1, 0x8, 0x40, 0x2


def read_interfaces(system: System) -> list[Interface]:
    """In the kernel's order, without the loopback."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as asker:
        found = (_interface(asker, name, system) for _, name in sorted(socket.if_nameindex()))
        folder = system.path(_FOLDER)
        listing = os.listdir(folder) if os.path.isdir(folder) else []
        places = {name: place for place, name in enumerate(listing)}
        return [replace(each, listed=places.get(each.name, 0)) for each in found if each]


def _interface(asker: socket.socket, name: str, system: System) -> Interface | None:
    def ask(request: int) -> bytes:
        return fcntl.ioctl(asker, request, struct.pack("40s", os.fsencode(name)))[16:]

    try:
        address, mask = ask(_GET_ADDRESS)[4:8], ask(_GET_MASK)[4:8]
        (flags,), (mtu,) = (struct.unpack_from("H", ask(x)) for x in (_GET_FLAGS, _GET_MTU))
    except OSError:  # It has no address.
        return None
    if flags & _LOOPBACK:
        return None
    return Interface(
        name=name,
        address=socket.inet_ntoa(address),
        prefix=bin(int.from_bytes(mask, "big")).count("1"),
        mtu=mtu,
        is_up=bool(flags & _UP),
        has_link=bool(flags & _RUNNING),
        is_bridge=os.path.isdir(system.path(f"{_FOLDER}/{name}/bridge")),
        megabits=system.number(f"{_FOLDER}/{name}/speed"),
    )


def is_on_subnet(address: str, interface: Interface) -> bool:
    subnet = ipaddress.IPv4Network((interface.address, interface.prefix), strict=False)
    return ipaddress.IPv4Address(address) in subnet


def has_answered_arp(address: str, system: System) -> bool:
    rows = map(str.split, (system.text("/proc/net/arp") or "").splitlines()[1:])
    return any(row[0] == address and int(row[2], 16) & _RESOLVED for row in rows)
