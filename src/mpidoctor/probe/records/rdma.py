"""A node's RDMA devices, and what real verbs calls did on them."""

from typing import Optional

from msgspec import Struct


class Port(Struct, frozen=True, omit_defaults=True):
    number: int = 1
    # In the kernel's words: ACTIVE, INIT, DOWN; LinkUp, Polling; InfiniBand, Ethernet.
    state: Optional[str] = None
    physical_state: Optional[str] = None
    link_layer: Optional[str] = None
    rate: Optional[str] = None


class VerbsTrial(Struct, frozen=True, omit_defaults=True):
    # In the order tried: start, load, find, open, query, alloc_pd, create_cq, create_srq,
    # create_rc_qp, create_ud_qp, ordinary_qkey, privileged_qkey, register. An absent step was not
    # tried. Each is "ok", an errno's name, "failed" with no errno, "timeout", "died", or the name
    # of the signal that ended the trial.
    steps: dict[str, str] = {}
    # What the device allows all processes together: max_qp, max_mr, max_cq and so on.
    limits: dict[str, int] = {}
    # If `register` is "ok", the trial stopped here by choice and more may be allowed.
    registered_bytes: int = 0
    load_error: Optional[str] = None


class Device(Struct, frozen=True, omit_defaults=True):
    name: str = ""
    driver: Optional[str] = None
    firmware: Optional[str] = None
    ports: list[Port] = []
    # The device file that the kernel names, and "ok" or the errno's name from opening it.
    uverbs: Optional[str] = None
    access: Optional[str] = None
    trial: Optional[VerbsTrial] = None


class Rdma(Struct, frozen=True, omit_defaults=True):
    devices: list[Device] = []
    # None also where the driver chooses the size of its table.
    mlx4_registrable_bytes: Optional[int] = None
    # Such as MLNX_OFED_LINUX-4.2-1.2.0.0.
    ofed: Optional[str] = None
    # Counts by maker: nvidia, amd, intel or other. None if the PCI bus could not be read.
    gpus: Optional[dict[str, int]] = None
    peer_memory_modules: list[str] = []
