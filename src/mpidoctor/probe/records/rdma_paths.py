"""The RDMA half of the test of the paths between nodes."""

from dataclasses import dataclass, field
from typing import Optional

from .slots import SLOTS

IPV4, IPV6, LINK_LOCAL = "ipv4", "ipv6", "link-local"
# The outcomes of a dial, beside those of TCP: the peer's address was not found, a small message
# ran out of retries, or this node could not carry the test out.
UNRESOLVED, UNANSWERED, UNTESTED = "unresolved", "unanswered", "untested"
# In place of a GID index: each node's own best.
AUTO = "auto"


@dataclass(frozen=True, **SLOTS)
class Gid:
    """An entry of a port's GID table that is not empty."""

    index: int
    address: str
    family: str = IPV4
    # Of RoCE.
    version: Optional[int] = None
    interface: Optional[str] = None


@dataclass(frozen=True, **SLOTS)
class RdmaPort:
    """A port, named DEVICE:NUMBER."""

    name: str
    is_active: bool = True
    is_roce: bool = True
    # EFA has no reliable connections, and iWARP makes them only through its connection manager.
    is_testable: bool = True
    gigabits: int = 0
    gids: list[Gid] = field(default_factory=list)
    pkeys: list[int] = field(default_factory=list)


@dataclass(frozen=True, **SLOTS)
class RdmaChoice:
    """How the job's stack would use RDMA on a node."""

    # ucx, openib, libfabric, mvapich2, mvapich or nccl.
    component: str
    ports: list[str] = field(default_factory=list)
    # The setting that names ports, and its value.
    port_setting: Optional[str] = None
    asked_ports: Optional[str] = None
    # The setting that gives a GID index, and its value.
    gid_setting: Optional[str] = None
    gid_index: Optional[int] = None
    # The job would take this path; it has no other to fall back on.
    is_certain: bool = True
    is_required: bool = False
    # The stack refuses a peer's address to which the node has no route.
    needs_route: bool = False
    mtu_bytes: Optional[int] = None
    pkey: Optional[int] = None
    service_level: int = 0
    traffic_class: int = 0


@dataclass(frozen=True, **SLOTS)
class End:
    """A node's end of one connection. The host orders it, and the node adds the queue pairs."""

    peer: str
    # The same at both ends.
    number: int
    port: str
    gid: Gid
    # The GID index that would make the job use it, if it does not. Tried only after a failure.
    spare: Optional[str] = None
    pkey_index: int = 0
    service_level: int = 0
    traffic_class: int = 0
    mtu_bytes: Optional[int] = None
    lid: int = 0
    is_global: bool = True
    # A queue pair that has failed answers no more, so each direction has its own.
    dialling_qp: int = 0
    answering_qp: int = 0
    error: Optional[str] = None


@dataclass(frozen=True, **SLOTS)
class RdmaDial:
    """One connection to a peer. An order has no outcome yet."""

    own: End
    other: End
    # Where the peer listens for TCP.
    tcp_port: int = 0
    outcome: Optional[str] = None
    # The failed call and its errno, or the status of the failed work request.
    error: Optional[str] = None
    has_route: Optional[bool] = None
    # After a failure, the outcome of a TCP connection to the same address.
    tcp_outcome: Optional[str] = None
    # The largest packet's payload that came from the peer, and the smallest that did not.
    passed_bytes: Optional[int] = None
    lost_bytes: Optional[int] = None
    latency_nanoseconds: Optional[int] = None
    bytes_per_second: Optional[int] = None


@dataclass(frozen=True, **SLOTS)
class RdmaPaths:
    """What a node has found so far."""

    ports: list[RdmaPort] = field(default_factory=list)
    peers: list[str] = field(default_factory=list)
    ends: list[End] = field(default_factory=list)
    dials: list[RdmaDial] = field(default_factory=list)
    # Why it could not take part.
    error: Optional[str] = None
    # Added by the host. None if the job would not use RDMA.
    choice: Optional[RdmaChoice] = None
