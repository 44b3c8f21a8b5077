"""A node's RDMA devices, and what real verbs calls did on them."""

from dataclasses import dataclass, field
from typing import Annotated, Optional

from .bounds import Bounds
from .slingshot import Slingshot
from .slots import SLOTS

# libibverbs gives a driver's unsigned maximum as a negative int.
_CInt = Annotated[int, Bounds(-(2**31), 2**31 - 1)]


@dataclass(frozen=True, **SLOTS)
class Port:
    """One port of an RDMA device."""

    number: int = 1
    # In the kernel's words: ACTIVE, INIT, DOWN; LinkUp, Polling; InfiniBand, Ethernet.
    state: Optional[str] = None
    physical_state: Optional[str] = None
    link_layer: Optional[str] = None
    rate: Optional[str] = None


@dataclass(frozen=True, **SLOTS)
class VerbsTrial:
    """How far a series of real verbs calls got on one device."""

    # In the order tried: start, load, find, open, query, alloc_pd, create_cq, create_srq,
    # create_rc_qp, create_ud_qp, ordinary_qkey, privileged_qkey, register. An absent step was not
    # tried. Each is "ok", an errno's name, "failed" with no errno, "timeout", "died", or the name
    # of the signal that ended the trial.
    steps: dict[str, str] = field(default_factory=dict)
    # What the device allows all processes together: max_qp, max_mr, max_cq and so on.
    limits: dict[str, _CInt] = field(default_factory=dict)
    # If `register` is "ok", the trial stopped here by choice and more may be allowed.
    registered_bytes: int = 0
    load_error: Optional[str] = None
    # Only an EFA device is asked. Its PCI id does not tell.
    has_rdma_read: Optional[bool] = None


@dataclass(frozen=True, **SLOTS)
class Contexts:
    """An Omni-Path adapter's hardware contexts, which PSM2 and opx take in place of verbs."""

    total: int = 0
    free: Optional[int] = None
    # "ok", or the errno's name from opening the device's own file, such as /dev/hfi1_0.
    access: Optional[str] = None


@dataclass(frozen=True, **SLOTS)
class BondMember:
    """One interface of a bond."""

    name: str = ""
    has_link: Optional[bool] = None
    megabits: Optional[int] = None
    # Under LACP, whether it is in the group that carries the traffic.
    is_aggregated: Optional[bool] = None


@dataclass(frozen=True, **SLOTS)
class Bond:
    """Ethernet interfaces that act as one."""

    name: str = ""
    # In the kernel's words: 802.3ad, active-backup, balance-xor.
    mode: str = ""
    members: list[BondMember] = field(default_factory=list)


@dataclass(frozen=True, **SLOTS)
class Device:
    """One entry of /sys/class/infiniband."""

    name: str = ""
    driver: Optional[str] = None
    firmware: Optional[str] = None
    ports: list[Port] = field(default_factory=list)
    # The device file that the kernel names, and "ok" or the errno's name from opening it.
    uverbs: Optional[str] = None
    access: Optional[str] = None
    trial: Optional[VerbsTrial] = None
    pci_id: Optional[str] = None
    contexts: Optional[Contexts] = None
    bond: Optional[Bond] = None


@dataclass(frozen=True, **SLOTS)
class Rdma:
    """The node's RDMA devices, drivers and GPUs."""

    devices: list[Device] = field(default_factory=list)
    # None also where the driver chooses the size of its table.
    mlx4_registrable_bytes: Optional[int] = None
    # Such as MLNX_OFED_LINUX-4.2-1.2.0.0.
    ofed: Optional[str] = None
    # Counts by maker: nvidia, amd, intel or other. None if the PCI bus could not be read.
    gpus: Optional[dict[str, int]] = None
    peer_memory_modules: list[str] = field(default_factory=list)
    # Adapters that are no verbs devices, such as Slingshot's cxi0.
    other_adapters: list[str] = field(default_factory=list)
    slingshot: Optional[Slingshot] = None
