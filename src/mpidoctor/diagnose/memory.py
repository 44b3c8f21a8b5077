"""The diagnosis's account of the job's memory, from its watchers or else from accounting."""

from __future__ import annotations

from mpidoctor.detect.evidence.directives import SLURM, memory_directive
from mpidoctor.detect.evidence.job_memory import JobMemory, NodeMemory
from mpidoctor.detect.evidence.memory_request import (
    MARGIN,
    allocated_request,
    request_line,
    size_to_request,
)
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.record.job import JobAccount
from mpidoctor.record.memory import Memory, NodePeak


def memory_summary(parsed: ParsedCase) -> Memory | None:
    """Of a job with several steps, the step that needed most."""
    steps = [each for each in parsed.memories if each]
    if not steps:
        return _from_accounts(parsed.case.account) if parsed.case.account else None
    is_complete = all(each.is_complete for each in steps) and not parsed.job_failed
    return _watched(max(steps, key=lambda each: each.counted_bytes), is_complete)


def _watched(memory: JobMemory, is_complete: bool) -> Memory:
    fullest, largest = memory.fullest_node, memory.largest_rank
    neediest = max(memory.nodes, key=lambda node: node.counted_bytes)
    suggested = memory.suggested_bytes if is_complete else None
    summed = max(node.summed_bytes or 0 for node in memory.nodes)
    return Memory(
        source="watch",
        is_complete=is_complete,
        peak_bytes_largest_rank=largest.peak_bytes,
        peak_bytes_median_rank=memory.median_rank.peak_bytes,
        peak_bytes_per_node=fullest.peak_bytes,
        requested_bytes_per_node=fullest.request.bytes if fullest.request else None,
        suggested_bytes_per_node=suggested,
        largest_rank=largest.rank,
        imbalance=round(memory.imbalance, 2),
        fullest_node=fullest.name,
        program_bytes=fullest.program_bytes,
        mpi_and_pinned_bytes=fullest.mpi_and_pinned_bytes,
        shared_bytes=fullest.shared_bytes,
        sampled_bytes_per_node=fullest.sampled_bytes,
        counted_bytes_per_node=neediest.counted_bytes,
        sums_resident=neediest.sums_resident,
        margin=MARGIN if suggested else None,
        directive=_directive(memory.nodes) if suggested else None,
        suggested_bytes_if_summed=size_to_request(summed) if suggested and summed else None,
        nodes=[
            NodePeak(x.name, len(x.ranks), x.peak_bytes, x.request.bytes if x.request else None)
            for x in memory.nodes
        ],
        scheduler=next((x.allocation.scheduler for x in memory.nodes if x.allocation), SLURM),
    )


def _directive(nodes: list[NodeMemory]) -> str | None:
    """In the option that the job used, since Slurm takes only one. None if no node has so much."""
    sizes = [(size_to_request(node.counted_bytes), node) for node in nodes]
    if any(node.total_bytes and size > node.total_bytes for size, node in sizes):
        return None
    size, node = max(sizes, key=lambda x: x[0] / (x[1].request.units if x[1].request else 1))
    if node.request and node.request.option:
        return request_line(size, node.request)
    allocation = next((each.allocation for each in nodes if each.allocation), None)
    return memory_directive(allocation, size, len(nodes), max(len(each.ranks) for each in nodes))


def _from_accounts(account: JobAccount) -> Memory | None:
    peak, requested = account.peak_bytes_per_node, account.requested_bytes_per_node
    if not (peak or account.peak_resident_bytes):
        return None
    is_complete = account.has_failed is False and "CANCELLED" not in account.step_states
    request = allocated_request(account.allocation)
    # Another scheduler's option depends on the job's slots, which only its own request tells.
    has_form = bool(request or not account.allocation)
    suggested = size_to_request(peak) if peak and is_complete and has_form else None
    return Memory(
        source="accounting",
        is_complete=is_complete,
        peak_bytes_largest_rank=account.peak_bytes_largest_rank,
        peak_bytes_per_node=peak,
        requested_bytes_per_node=requested,
        suggested_bytes_per_node=suggested,
        counted_bytes_per_node=peak,
        margin=MARGIN if suggested else None,
        directive=request_line(suggested, request) if suggested else None,
        scheduler=account.allocation.scheduler if account.allocation else SLURM,
    )
