"""The transport's pinned memory: taken out of the records, and put back by `plan`'s models."""

from __future__ import annotations

from mpidoctor.capacity.choice import setup_in
from mpidoctor.capacity.measured import measured_hardware
from mpidoctor.capacity.models import MODELS, Demand, demand_of
from mpidoctor.detect.evidence.job_memory import JobMemory, RankMemory
from mpidoctor.detect.evidence.modelled import modelled_transport, recorded_nodes
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.sizing.curve import Range
from mpidoctor.sizing.terms import Shape


class Network:
    """The network of one watched job, or what the user says it will be."""

    def __init__(
        self,
        parsed: ParsedCase,
        memory: JobMemory,
        shape: Shape,
        transport: str | None = None,
        peers: int | None = None,
    ) -> None:
        self._parsed, self._given, self._peers = parsed, transport, peers
        self._hardware = measured_hardware(recorded_nodes(parsed), parsed.knowledge)
        self.is_tcp = len(memory.nodes) > 1 and parsed.carriages[0].transport == "tcp"
        own = modelled_transport(self._parsed, shape.ranks, self._hardware.adapter) or transport
        has_pinned = any(rank.pinned_bytes for rank in memory.ranks)
        # Slingshot and Omni-Path show nothing in VmPin, so the job's path must tell.
        is_native = bool(own and MODELS[own].adapter) and parsed.carriages[0].transport == "rdma"
        is_used = has_pinned or is_native
        self._recorded = self._demand(own, shape, None) if own and is_used else None
        self._carried_bytes = max(map(self.held_by, memory.ranks))

    def held_by(self, rank: RankMemory) -> int:
        """What a recorded rank held, up to the model's figure. The rest is registered buffers."""
        if self._recorded is None:
            return 0
        pinned = self._recorded.pinned_bytes
        if not self._recorded.setup.adapter.ignores_memlock:
            pinned = min(pinned, rank.pinned_bytes)
        return min(pinned + self._recorded.total("heap_bytes"), rank.private_bytes)

    def transport(self, shape: Shape) -> str | None:
        """None for a job that will not use an RDMA network, as far as is known."""
        if shape.nodes == 1:
            return None
        if self._given or not self._hardware.adapter or self.is_tcp:
            return self._given
        return modelled_transport(self._parsed, shape.ranks, self._hardware.adapter)

    def pinned(self, shape: Shape) -> Range:
        """For one rank. Shared-memory segments are left out, since the records hold them."""
        transport, carried = self.transport(shape), self._carried_bytes
        if transport is None:
            return Range(carried, carried, carried)
        most = _own_bytes(self._demand(transport, shape, self._peers))
        fewest_peers = 1 if self._peers is None else self._peers
        return Range(most, _own_bytes(self._demand(transport, shape, fewest_peers)), most)

    def _demand(self, transport: str, shape: Shape, peers: int | None) -> Demand:
        setup = setup_in(
            self._parsed.situation, self._hardware, transport, shape.nodes, shape.ranks_per_node
        )
        return demand_of(setup._replace(peers=peers))


def _own_bytes(demand: Demand) -> int:
    return demand.pinned_bytes + demand.total("heap_bytes")
