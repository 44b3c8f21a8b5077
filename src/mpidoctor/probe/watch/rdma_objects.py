"""Count the node's verbs objects, as `rdma resource` does: over netlink, without root."""

from __future__ import annotations

import socket
import struct
from collections import Counter
from collections.abc import Iterator

# From the kernel's rdma_netlink.h.
_NETLINK_RDMA = 20
_RESOURCE_GET = (5 << 10) + 9
_REQUEST_DUMP = 0x301
_SUMMARY, _ENTRY_NAME, _ENTRY_COUNT = 15, 17, 18
_HEADER = struct.Struct("IHHII")


def rdma_objects() -> dict[str, int] | None:
    counts: Counter[str] = Counter()
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_RDMA) as link:
            link.settimeout(0.2)
            link.send(_HEADER.pack(_HEADER.size, _RESOURCE_GET, _REQUEST_DUMP, 1, 0))
            reply = link.recv(1 << 16)
        while reply and (header := _HEADER.unpack_from(reply))[1] == _RESOURCE_GET:
            summary = dict(_attributes(reply[_HEADER.size : header[0]])).get(_SUMMARY, b"")
            for _, entry in _attributes(summary):
                fields = dict(_attributes(entry))
                name = fields[_ENTRY_NAME].rstrip(b"\0").decode(errors="replace")
                counts[name] += struct.unpack("Q", fields[_ENTRY_COUNT])[0]
            reply = reply[header[0] :]
    except (OSError, KeyError, struct.error):
        return None
    return dict(counts) or None


def _attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    while data:
        length, kind = struct.unpack_from("HH", data)
        yield kind & 0x3FFF, data[4:length]
        data = data[max(4, (length + 3) & ~3) :]
