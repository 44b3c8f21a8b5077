"""The transports, and what each comes to for a job."""

from __future__ import annotations

from typing import Callable, NamedTuple

from mpidoctor.capacity.mvapich2 import mvapich2_parts
from mpidoctor.capacity.openib import openib_parts
from mpidoctor.capacity.rxm import rxm_parts
from mpidoctor.capacity.setup import Part, Setup
from mpidoctor.capacity.ucx import ucx_parts


class Model(NamedTuple):
    parts: Callable[[Setup, list[str]], list[Part]]
    # The fact that holds its library's version.
    library: str
    is_measured: bool = False


MODELS = {
    "openib": Model(openib_parts, "openmpi", is_measured=True),
    "ucx-rc": Model(ucx_parts, "ucx", is_measured=True),
    "ucx-dc": Model(ucx_parts, "ucx"),
    "ucx-ud": Model(ucx_parts, "ucx", is_measured=True),
    "ofi-rxm": Model(rxm_parts, "libfabric", is_measured=True),
    "ofi-rxm-srx": Model(rxm_parts, "libfabric", is_measured=True),
    "mvapich2-rc": Model(mvapich2_parts, "mvapich"),
    "mvapich2-xrc": Model(mvapich2_parts, "mvapich"),
    "mvapich2-hybrid": Model(mvapich2_parts, "mvapich"),
}


class Demand(NamedTuple):
    setup: Setup
    parts: list[Part]
    warnings: list[str]

    def total(self, field: str) -> int:
        return sum(getattr(part, field) or 0 for part in self.parts)

    @property
    def pinned_bytes(self) -> int:
        return self.total("pinned_bytes")

    @property
    def ceiling_bytes(self) -> int | None:
        is_bounded = all(part.ceiling_bytes is not None for part in self.parts)
        return self.total("ceiling_bytes") if is_bounded else None

    @property
    def memory_bytes(self) -> int:
        return self.pinned_bytes + self.total("unpinned_bytes")

    @property
    def address_bytes(self) -> int:
        return self.memory_bytes + self.total("address_bytes")


def demand_of(setup: Setup) -> Demand:
    warnings: list[str] = []
    return Demand(setup, MODELS[setup.transport].parts(setup, warnings), warnings)
