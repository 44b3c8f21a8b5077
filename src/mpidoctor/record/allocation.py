"""What a job asked of PBS, Torque, LSF, Grid Engine or Flux."""

from typing import Optional

from msgspec import Struct

from mpidoctor.probe.resources import ADDRESS_SPACE

_MOST_UNITS = 10**7


class MemoryOption(Struct, frozen=True, kw_only=True, omit_defaults=True):
    # As the scheduler calls it, such as h_vmem or -M.
    name: str
    # How it is written after the scheduler's prefix, with SIZE for its value.
    form: str
    bytes: int
    # How many times that a node gets: its slots, or its share of a total. None if not known.
    units: Optional[float] = 1
    is_per_slot: bool = False
    # Whether it counts resident memory, and not address space or a stack.
    is_resident: bool = False
    # The rlimits that it may set, by their names in a record's `limits`.
    limits: list[str] = []

    def __post_init__(self) -> None:
        if self.bytes < 1 or (self.units and not 1 / _MOST_UNITS <= self.units <= _MOST_UNITS):
            raise ValueError(f"the request {self.name} is out of range")

    @property
    def bytes_per_node(self) -> Optional[int]:
        return round(self.bytes * self.units) if self.units else None


class Allocation(Struct, frozen=True, omit_defaults=True):
    # pbs, torque, lsf, sge or flux.
    scheduler: str
    # The one that the scheduler would enforce first stands first.
    options: list[MemoryOption] = []
    # Grid Engine's, by which a job asks for slots.
    parallel_environment: Optional[str] = None

    @property
    def resident_option(self) -> Optional[MemoryOption]:
        return next((each for each in self.options if each.is_resident), None)

    @property
    def virtual_option(self) -> Optional[MemoryOption]:
        return next((each for each in self.options if ADDRESS_SPACE.name in each.limits), None)

    def option(self, name: Optional[str]) -> Optional[MemoryOption]:
        return next((each for each in self.options if each.name == name), None)
