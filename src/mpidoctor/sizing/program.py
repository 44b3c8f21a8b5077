"""A watched program's own memory, for `plan`, which adds the transport's."""

from __future__ import annotations

from statistics import fmean

from mpidoctor.capacity.models import demand_of
from mpidoctor.capacity.setup import Setup
from mpidoctor.detect.evidence.job_memory import JobMemory, memory_of
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.knowledge.values import format_size
from mpidoctor.sizing.network import Network
from mpidoctor.sizing.runs import shape_of


def with_program(setup: Setup, parsed: ParsedCase) -> tuple[Setup, list[str]]:
    """The setup with the memory of the record's largest job, if it has one, and what is assumed."""
    measured = filter(None, map(memory_of, parsed.jobs))
    memory = max(measured, key=lambda each: each.fullest_node.peak_bytes, default=None)
    if memory is None:
        return setup, []
    size = _on_a_node(setup, parsed, memory)
    assumed = [
        f"The program takes {format_size(size)} a node, if each rank holds what it did in the "
        "record. For another share of the work, see mpidoctor size."
    ]
    if not memory.is_complete:
        assumed.append("The recorded job was not seen to end well, so it may need more than that.")
    return setup._replace(program_bytes=size, is_program_whole=memory.is_complete), assumed


def _on_a_node(setup: Setup, parsed: ParsedCase, memory: JobMemory) -> int:
    shape, node = shape_of(memory, 1), memory.fullest_node
    network = Network(parsed, memory, shape, setup.transport)
    *others, largest = sorted(rank.private_bytes - network.held_by(rank) for rank in node.ranks)
    # The plan has parts of its own for the transport's shared-memory segments.
    as_recorded = setup._replace(nodes=shape.nodes, ranks_per_node=len(node.ranks))
    shared = max(
        0, node.shared_bytes - len(node.ranks) * demand_of(as_recorded).total("unpinned_bytes")
    )
    summed = largest + sum(others)
    held = node.peak_bytes - node.shared_bytes - sum(map(network.held_by, node.ranks))
    # A rank that holds more than the others, as rank 0 often does, is counted once.
    private = largest + (setup.ranks_per_node - 1) * fmean(others or [largest])
    growth = setup.ranks_per_node / len(node.ranks)
    return round(max(largest, private * held / max(summed, 1)) + shared * max(growth, 1))
