"""The transports, and what each comes to for a job."""

from __future__ import annotations

from typing import Callable, NamedTuple

from mpidoctor.capacity import efa
from mpidoctor.capacity.cxi import cxi_parts
from mpidoctor.capacity.mvapich2 import mvapich2_parts
from mpidoctor.capacity.omni_path import opx_parts, psm2_parts
from mpidoctor.capacity.openib import openib_parts
from mpidoctor.capacity.rxm import rxm_parts
from mpidoctor.capacity.setup import Part, Setup
from mpidoctor.capacity.ucx import ucx_parts
from mpidoctor.knowledge.schema import Adapter, Knowledge


class Model(NamedTuple):
    parts: Callable[[Setup, list[str]], list[Part]]
    # The fact that holds its library's version.
    library: str
    is_measured: bool = False
    # The adapter that it needs. None for those that work on any with reliable connections.
    adapter: str | None = None
    assumption: str | None = None


_SERVICE = "The job's CXI service may use the whole adapter."
_EFA_SIZES = (
    f"The device has {efa.SENDS:,} send and {efa.RECEIVES:,} receive entries, "
    f"and packets of {efa.PACKET_BYTES:,} bytes."
)
_CONTEXTS = (
    "The driver gives an adapter one context for each core, unless num_user_contexts is set. "
    "--from or --contexts gives the number."
)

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
    "ofi-cxi": Model(cxi_parts, "libfabric", adapter="cxi", assumption=_SERVICE),
    "ofi-efa": Model(efa.efa_parts, "libfabric", adapter="efa", assumption=_EFA_SIZES),
    "ofi-opx": Model(opx_parts, "libfabric", adapter="hfi1", assumption=_CONTEXTS),
    "psm2": Model(psm2_parts, "psm2", adapter="hfi1", assumption=_CONTEXTS),
}


def can_carry(adapter: Adapter, transport: str) -> bool:
    return transport in adapter.transports or (adapter.has_rc and not MODELS[transport].adapter)


def adapter_for(transport: str, seen: str | None, knowledge: Knowledge) -> Adapter:
    """The adapter that was seen if it can carry the transport, and else the usual one."""
    if seen and can_carry(knowledge.adapters[seen], transport):
        return knowledge.adapters[seen]
    return knowledge.adapters[MODELS[transport].adapter or "mlx5"]


class Peer(NamedTuple):
    """What a rank takes for one peer."""

    queue_pairs: int
    pinned_bytes: int
    # With what is not pinned.
    memory_bytes: int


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
        return self.pinned_bytes + self.total("unpinned_bytes") + self.total("heap_bytes")

    @property
    def each_peer(self) -> Peer | None:
        """None unless there are connections to single peers."""
        own = self._replace(parts=[part for part in self.parts if part.is_per_peer])
        peers = self.setup.network_peers
        count = own.total("node_queue_pairs") // self.setup.ranks_per_node // (peers or 1)
        return Peer(count, own.pinned_bytes // peers, own.memory_bytes // peers) if count else None

    @property
    def address_bytes(self) -> int:
        return self.memory_bytes + self.total("address_bytes")


def demand_of(setup: Setup) -> Demand:
    warnings: list[str] = []
    return Demand(setup, MODELS[setup.transport].parts(setup, warnings), warnings)
