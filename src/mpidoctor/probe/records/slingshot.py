"""A node's Slingshot adapters, which are no verbs devices."""

from dataclasses import dataclass, field
from typing import Optional

from .slots import SLOTS


@dataclass(frozen=True, **SLOTS)
class CxiService:
    """A grant of an adapter's resources and network ids (VNIs) to some users."""

    id: int = 0
    is_enabled: bool = False
    is_system: bool = False
    admits_user: bool = False
    # None where it has a range, or allows all.
    vnis: Optional[list[int]] = None
    ranks_per_group: int = 1
    # What its limits leave, by cxi_service's names: ACs, EQs, PTEs, TGQs, TXQs and so on.
    room: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, **SLOTS)
class CxiDevice:
    """One entry of /sys/class/cxi. None stands for what could not be read."""

    name: str = ""
    # "ok", or the errno's name from opening its file in /dev.
    access: Optional[str] = None
    has_retry_handler: Optional[bool] = None
    interface: Optional[str] = None
    has_link: Optional[bool] = None
    megabits: Optional[int] = None
    # The algorithmic MAC address, by which the switches know it.
    has_fabric_address: Optional[bool] = None
    # Of the resource groups, one of which each rank joins.
    free_groups: Optional[int] = None
    services: Optional[list[CxiService]] = None


@dataclass(frozen=True, **SLOTS)
class Slingshot:
    """The adapters, and the state of their driver."""

    devices: list[CxiDevice] = field(default_factory=list)
    # As the driver was loaded. An admin can enable the service later.
    is_default_service_off: Optional[bool] = None
