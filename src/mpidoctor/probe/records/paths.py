"""The test of the paths between nodes: the host's orders, and what a node answers."""

from dataclasses import dataclass, field
from typing import Optional

from .rdma_paths import RdmaPaths
from .slots import SLOTS

# A node answers each stage, and ends at the last. Only a job that would use RDMA has `connect`.
STAGES = ("present", "listen", "connect", "dial", "done")
PRESENT, LISTEN, CONNECT, DIAL, DONE = STAGES
# The outcomes of a dial, beside the name of connect's errno.
OK, OWN_ADDRESS, TIMEOUT, STRANGER, LARGE_LOST = (
    "ok",
    "own-address",
    "timeout",
    "stranger",
    "large-lost",
)


@dataclass(frozen=True, **SLOTS)
class Interface:
    """A network interface that has an IPv4 address."""

    name: str
    address: str
    prefix: int = 32
    mtu: Optional[int] = None
    # It is switched on; it has a link too.
    is_up: bool = True
    has_link: bool = True
    is_bridge: bool = False
    megabits: Optional[int] = None
    # Its place in the unsorted listing of /sys/class/net, which older UCX goes by.
    listed: int = 0


@dataclass(frozen=True, **SLOTS)
class TcpChoice:
    """The interfaces that the job's stack would use on a node."""

    # openmpi, ucx or libfabric; None where the stack is unknown.
    component: Optional[str] = None
    picked: list[str] = field(default_factory=list)
    # Those of `picked` that the stack may well do without.
    doubtful: list[str] = field(default_factory=list)
    # The setting that names interfaces, and its value.
    setting: Optional[str] = None
    asked: Optional[str] = None
    # Those that the setting matches, with or without a link.
    named: list[str] = field(default_factory=list)
    # False when a faster network would carry the job's messages.
    carries_job: bool = True
    # The stack leaves out an address to which it has no route.
    skips_unrouted: bool = False


@dataclass(frozen=True, **SLOTS)
class Dial:
    """One TCP connection to a peer's interface. An order has no outcome yet."""

    peer: str
    interface: str
    address: str
    port: int
    # The stack would not use it. It is tried only when one that it would use has failed.
    is_spare: bool = False
    outcome: Optional[str] = None
    # After a failure: whether the peer answered ARP. None when it is not on our subnet.
    is_neighbour: Optional[bool] = None
    latency_microseconds: Optional[int] = None
    bytes_per_second: Optional[int] = None


@dataclass(frozen=True, **SLOTS)
class Order:
    """What one node is to do in a stage."""

    # By node name, the peer's host name.
    peers: dict[str, str] = field(default_factory=dict)
    dials: list[Dial] = field(default_factory=list)
    rdma: Optional[RdmaPaths] = None


@dataclass(frozen=True, **SLOTS)
class NodePaths:
    """All that a node has found so far. `tester` stays first, since it tells the document."""

    tester: str
    stage: str = PRESENT
    host: Optional[str] = None
    # Nodes that share it are one machine, with no path between them.
    machine: Optional[str] = None
    # Which of the folders for orders it can see.
    folder: Optional[int] = None
    interfaces: list[Interface] = field(default_factory=list)
    port: Optional[int] = None
    dials: list[Dial] = field(default_factory=list)
    # What each peer's host name resolves to; empty if it does not.
    addresses: dict[str, list[str]] = field(default_factory=dict)
    rdma: Optional[RdmaPaths] = None
    # Why it could not take part.
    error: Optional[str] = None
    # Added by the host.
    choice: Optional[TcpChoice] = None
