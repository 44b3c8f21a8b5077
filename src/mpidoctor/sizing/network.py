"""The transport's pinned memory: taken out of the records, and put back by `plan`'s models."""

from __future__ import annotations

from mpidoctor.capacity.measured import measured_adapter
from mpidoctor.capacity.models import MODELS, Demand, demand_of
from mpidoctor.capacity.setup import Setup
from mpidoctor.detect.evidence.job_memory import JobMemory, RankMemory
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.diagnose.arithmetic import transport_in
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
        self._situation, self._given, self._peers = parsed.situation, transport, peers
        self._adapter = measured_adapter(parsed.case.reports, parsed.knowledge)
        self.is_tcp = len(memory.nodes) > 1 and parsed.carriages[0].transport == "tcp"
        own = transport_in(self._situation, shape.ranks) or transport
        has_pinned = any(rank.pinned_bytes for rank in memory.ranks)
        self._recorded = self._demand(own, shape, None) if own and has_pinned else None
        self._carried_bytes = max(map(self.held_by, memory.ranks))

    def held_by(self, rank: RankMemory) -> int:
        """What a recorded rank pinned, up to the model's figure. The rest is registered buffers."""
        modelled = self._recorded.pinned_bytes if self._recorded else 0
        return min(rank.pinned_bytes, rank.private_bytes, modelled)

    def transport(self, shape: Shape) -> str | None:
        """None for a job that will not use an RDMA network, as far as is known."""
        if shape.nodes == 1:
            return None
        if self._given or not self._adapter or self.is_tcp:
            return self._given
        return transport_in(self._situation, shape.ranks)

    def pinned(self, shape: Shape) -> Range:
        """For one rank. Shared-memory segments are left out, since the records hold them."""
        transport, carried = self.transport(shape), self._carried_bytes
        if transport is None:
            return Range(carried, carried, carried)
        most = self._demand(transport, shape, self._peers).pinned_bytes
        fewest_peers = 1 if self._peers is None else self._peers
        return Range(most, self._demand(transport, shape, fewest_peers).pinned_bytes, most)

    def _demand(self, transport: str, shape: Shape, peers: int | None) -> Demand:
        situation = self._situation
        setup = Setup(
            transport,
            shape.nodes,
            shape.ranks_per_node,
            situation.knowledge.adapters[self._adapter or "mlx5"],
            peers=peers,
            version=situation.facts.get(MODELS[transport].library),
            settings=situation.settings,
        )
        return demand_of(setup)
