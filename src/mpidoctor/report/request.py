"""The job's memory against what it requested, on the nodes that came nearest."""

from __future__ import annotations

from typing import NamedTuple

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.knowledge.values import format_size
from mpidoctor.record.memory import Memory

_MOST_NODES = 5


class Held(NamedTuple):
    node: str
    # As the scheduler counts, which is what a job is killed by.
    counted_bytes: int
    # The ranks' own part. Accounting does not tell it apart.
    own_bytes: int
    requested_bytes: int

    @property
    def share(self) -> float:
        return self.counted_bytes / self.requested_bytes

    @property
    def words(self) -> str:
        counted, requested = format_size(self.counted_bytes), format_size(self.requested_bytes)
        return f"{counted} of {requested} requested ({self.share:.0%})"


def held_by_node(parsed: ParsedCase, memory: Memory | None) -> list[Held]:
    """The tightest first, each at its peak over all steps. Empty without a request."""
    found = [
        Held(x.name, x.counted_bytes, min(x.peak_bytes, x.counted_bytes), x.request.bytes)
        for step in filter(None, parsed.memories)
        for x in step.nodes
        if x.request and x.request.bytes
    ]
    if memory and memory.source == "accounting":
        peak, requested = memory.peak_bytes_per_node, memory.requested_bytes_per_node
        found += [Held("the fullest node", peak, peak, requested)] if peak and requested else []
    peaks = {each.node: each for each in sorted(found, key=lambda each: each.share)}
    return sorted(peaks.values(), key=lambda each: -each.share)[:_MOST_NODES]
