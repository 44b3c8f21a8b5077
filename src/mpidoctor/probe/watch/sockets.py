"""What the ranks' own TCP connections have carried, and which network devices they have open."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import struct
from collections.abc import Iterable, Iterator

from ..records.watch import Traffic
from ..system import read_bytes
from .usage import descriptors

_DEVICE = re.compile(r"/dev/(?:infiniband/uverbs|cxi|hfi1|ipath)\w*")
_GPU = re.compile(r"/dev/nvidia\d+")
_MOST_DESCRIPTORS = 20_000
# From socket(2) and sock_diag(7).
_NETLINK, _DATAGRAM, _IPV4, _IPV6, _TCP = 16, 2, 2, 10, 6
_SOCK_DIAG, _BY_FAMILY, _DUMP, _INFO, _ESTABLISHED = 4, 20, 0x301, 2, 1 << 1
_MESSAGE = struct.Struct("IH10x4x2s2s16s16s12x16xI")
_BYTES_ACKED_OFFSET = 120
_CONNECTING = b"02"
_SAMPLED_CONNECTIONS, _PRIME = 16, 2**31 - 1

Endpoint = tuple[bytes, bytes]


class TrafficMeter:
    """Keeps the count of a connection after it has closed."""

    def __init__(self) -> None:
        self._within_node: dict[int, int] = {}
        # By a digest of both ends, which the other node arrives at too.
        self._to_other_nodes: dict[int, int] = {}
        self._devices: set[str] = set()
        self._has_counts = True
        # A process that had a GPU's device open at the last reading.
        self.gpu_user: int | None = None

    def read(self, pids: Iterable[int]) -> Traffic:
        targets = {target: pid for pid in pids for target in _open_files(pid)}
        self._devices.update(filter(_DEVICE.fullmatch, targets))
        self.gpu_user = next((targets[each] for each in filter(_GPU.fullmatch, targets)), None)
        inodes = {int(x[8:-1]): pid for x, pid in targets.items() if x.startswith("socket:[")}
        try:
            every = list(_connections()) if inodes and self._has_counts else []
        except OSError:
            self._has_counts = False
        if not self._has_counts:
            every = list(_uncounted_connections())
        own = [each for each in every if each[0] in inodes]
        ends = {near: inodes[inode] for inode, near, _, _ in own}
        for inode, near, far, sent in own:
            # The rest go to the launcher's daemon on this node.
            if far in ends:
                # UCX connects each rank to itself.
                if ends[far] != inodes[inode]:
                    self._within_node[inode] = sent
            elif far[0] != near[0] and not far[0].startswith(b"\x7f"):
                self._to_other_nodes[_number(near) * _number(far) % _PRIME] = sent
        devices, connections = sorted(self._devices), (self._within_node, self._to_other_nodes)
        within, outward = (sum(each.values()) if self._has_counts else None for each in connections)
        # Every node keeps its lowest digests, so that both ends keep the same connections.
        lowest = sorted(self._to_other_nodes)[:_SAMPLED_CONNECTIONS]
        sample = {str(digest): self._to_other_nodes[digest] for digest in lowest}
        return Traffic(devices, within, outward, len(connections[0]), len(connections[1]), sample)


def unanswered_connections(pids: list[int]) -> int:
    """Those of these processes that wait for a peer to accept them, or to take their data."""
    own = {target[8:-1] for pid in pids for target in _open_files(pid) if target[:7] == "socket:"}
    return sum(
        words[3] == _CONNECTING or (words[3] == b"01" and int(words[4][:8], 16) > 0)
        for name in ("tcp", "tcp6")
        for words in map(bytes.split, read_bytes(f"/proc/{pids[0]}/net/{name}").splitlines()[1:])
        if words[9].decode() in own
    )


def _number(end: Endpoint) -> int:
    """The same for an IPv4 address and for its form within IPv6."""
    return int.from_bytes(end[0].strip(b"\0\xff") + end[1], "big")


def _open_files(pid: int) -> Iterator[str]:
    for name in (descriptors(pid) or [])[:_MOST_DESCRIPTORS]:
        with contextlib.suppress(OSError):
            yield os.readlink(f"/proc/{pid}/fd/{name}")


def _connections() -> Iterator[tuple[int, Endpoint, Endpoint, int]]:
    """The inode, both ends and the bytes sent of each of the node's TCP connections."""
    # Through libc, since the socket module would be a fiftieth of the watcher's memory.
    descriptor = ctypes.CDLL(None).socket(_NETLINK, _DATAGRAM | os.O_CLOEXEC, _SOCK_DIAG)
    if descriptor < 0:
        raise OSError("there is no sock_diag")
    with open(descriptor, "r+b", buffering=0):
        for family in (_IPV4, _IPV6):
            request = struct.pack("4BI48x", family, _TCP, _INFO, 0, _ESTABLISHED)
            os.write(
                descriptor, struct.pack("IHH8x", 16 + len(request), _BY_FAMILY, _DUMP) + request
            )
            for message in _answers(descriptor, may_fail=family == _IPV6):
                _, _, port, far_port, address, far_address, inode = _MESSAGE.unpack_from(message)
                yield inode, (address, port), (far_address, far_port), _bytes_sent(message)


def _uncounted_connections() -> Iterator[tuple[int, Endpoint, Endpoint, int]]:
    """The same with nothing sent, for a kernel without the module tcp_diag."""
    for name in ("tcp", "tcp6"):
        for words in map(bytes.split, read_bytes(f"/proc/net/{name}").splitlines()[1:]):
            if words[3] == b"01":
                yield int(words[9]), _endpoint(words[1]), _endpoint(words[2]), 0


def _endpoint(text: bytes) -> Endpoint:
    address, port = text.split(b":")
    words = (int(address[start : start + 8], 16) for start in range(0, len(address), 8))
    return b"".join(struct.pack("I", word) for word in words), int(port, 16).to_bytes(2, "big")


def _answers(descriptor: int, may_fail: bool) -> Iterator[bytes]:
    while data := os.read(descriptor, 1 << 16):
        while data:
            length, kind = struct.unpack_from("IH", data)
            if kind != _BY_FAMILY:
                if not may_fail and (error := struct.unpack_from("16xi", data)[0]):
                    raise OSError(-error, "sock_diag")
                return
            yield data[:length]
            data = data[(length + 3) & ~3 :]


def _bytes_sent(message: bytes) -> int:
    place = _MESSAGE.size
    while place < len(message):
        length, kind = struct.unpack_from("HH", message, place)
        if kind == _INFO and length >= 4 + _BYTES_ACKED_OFFSET + 8:
            return int(struct.unpack_from("=Q", message, place + 4 + _BYTES_ACKED_OFFSET)[0])
        place += max(4, (length + 3) & ~3)
    return 0
