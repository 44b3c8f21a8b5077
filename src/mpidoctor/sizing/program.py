"""A watched program's own memory, for `plan`, which adds the transport's."""

from __future__ import annotations

from statistics import fmean

from mpidoctor.capacity.models import demand_of
from mpidoctor.capacity.setup import Program, Setup
from mpidoctor.detect.evidence.job_memory import NodeMemory, memory_of
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.sizing.network import Network
from mpidoctor.sizing.runs import shape_of


def program_in(parsed: ParsedCase, setup: Setup) -> Program | None:
    """The record's largest job, if each rank of this setup held what one did there."""
    measured = [(memory, job) for job in parsed.jobs if (memory := memory_of(job))]
    if not measured:
        return None
    memory, job = max(measured, key=lambda pair: pair[0].fullest_node.peak_bytes)
    shape, node = shape_of(memory, 1), memory.fullest_node
    network = Network(parsed, memory, shape, setup.transport)
    # The plan has parts of its own for the transport's shared-memory segments.
    recorded = demand_of(setup._replace(nodes=shape.nodes, ranks_per_node=len(node.ranks)))
    segments = recorded.total("unpinned_bytes")
    shared = max(0, node.shared_bytes - len(node.ranks) * segments)
    shared = max(shared, shared * setup.ranks_per_node // len(node.ranks))
    address = max((each.peak("virtual_kib") or 0 for each in job.processes), default=0) << 10
    address -= network.held_by(memory.largest_rank) + segments + recorded.total("address_bytes")
    private = _private(node, network, setup.ranks_per_node)
    return Program(private + shared, max(0, address), memory.is_complete)


def assumptions_about(program: Program | None) -> list[str]:
    if program is None:
        return []
    alike = "Each rank holds what it did in the record. For other work, see mpidoctor size."
    cut_short = "The recorded job was not seen to end well, so it may need more."
    return [alike] if program.is_complete else [alike, cut_short]


def _private(node: NodeMemory, network: Network, ranks: int) -> int:
    """For so many ranks. One that holds more than the others, as rank 0 often does, counts once."""
    *others, largest = sorted(rank.private_bytes - network.held_by(rank) for rank in node.ranks)
    at_once = node.peak_bytes - node.shared_bytes - sum(map(network.held_by, node.ranks))
    overlap = at_once / max(largest + sum(others), 1)
    return round(max(largest, (largest + (ranks - 1) * fmean(others or [largest])) * overlap))
