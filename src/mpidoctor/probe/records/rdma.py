"""A node's RDMA devices, and what real verbs calls did on them."""

from dataclasses import dataclass, field
from typing import Annotated, Optional

from .bounds import Bounds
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
