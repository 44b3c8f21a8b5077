"""The records' model with the transport and the margin added, and the nodes that it takes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Callable, NamedTuple

from mpidoctor.detect.evidence.memory_request import size_to_request
from mpidoctor.sizing.curve import Range
from mpidoctor.sizing.model import Model, Peaks, Reading
from mpidoctor.sizing.network import Network
from mpidoctor.sizing.runs import Run
from mpidoctor.sizing.terms import Shape

# For what no term describes: at the records' own size, and for each doubling beyond it.
_DOUBT, _DOUBT_A_DOUBLING = 0.01, 0.02
# Beyond this factor of work or of ranks the records say nothing.
FARTHEST = 10_000


class Prediction(NamedTuple):
    shape: Shape
    peaks: Peaks
    transport: Range
    largest_rank: Range
    node: Range
    suggested: Range
    # Whether the margin of the best suggestion covers the top of the interval.
    is_covered: bool

    @property
    def request_bytes(self) -> int:
        return int(self.suggested.best if self.is_covered else self.suggested.high)


class Forecast:
    def __init__(self, runs: list[Run], transport: str | None, peers: int | None) -> None:
        self.runs = runs
        self.largest = max(runs, key=lambda run: run.shape)
        networks = [Network(x.parsed, x.memory, x.shape, transport, peers) for x in runs]
        self.model = Model([_reading(run, network) for run, network in zip(runs, networks)])
        # The run on the most nodes knows most about the network.
        _, self.network = max(zip(runs, networks), key=lambda x: (x[0].shape.nodes, x[0].shape))

    def reach(self, shape: Shape) -> tuple[float, float]:
        """Its work and its ranks, as multiples of the largest that were measured."""
        done = [run.shape for run in self.runs]
        return shape.work / max(x.work for x in done), shape.ranks / max(x.ranks for x in done)

    def at(self, shape: Shape) -> Prediction:
        peaks, pinned = self.model.at(shape), self.network.pinned(shape)
        fewer = min(run.shape.ranks for run in self.runs) / shape.ranks
        doublings = sum(math.log2(max(factor, 1)) for factor in (*self.reach(shape), fewer))
        doubt = 1 + _DOUBT + _DOUBT_A_DOUBLING * doublings + self.model.miss

        def widened(size: Range) -> Range:
            return Range(size.best, size.low / doubt, size.high * doubt)

        node = widened(peaks.node).plus(pinned, shape.ranks_per_node)
        counted = self._counted(node, peaks, shape)
        suggested = Range(*map(size_to_request, counted))
        rank = widened(peaks.largest_rank).plus(pinned)
        return Prediction(shape, peaks, pinned, rank, node, suggested, counted.high <= suggested[0])

    def _counted(self, node: Range, peaks: Peaks, shape: Shape) -> Range:
        """A node's peak as a request must cover it, going by the largest run."""
        seen = self.largest.memory.fullest_node
        if not seen.sums_resident:
            beside = float(max(seen.counted_bytes - seen.peak_bytes, 0))
        else:
            # Slurm counts code and shared pages once for each rank here.
            code = max(seen.counted_bytes - sum(rank.peak_bytes for rank in seen.ranks), 0)
            beside = code * max(1, shape.ranks_per_node / len(seen.ranks))
            node = node.plus(peaks.mapped, shape.ranks_per_node - 1)
        return node.plus(Range(beside, beside, beside))


def _reading(run: Run, network: Network) -> Reading:
    ranks, node = sorted(run.memory.ranks, key=lambda x: x.rank or 0), run.memory.fullest_node
    node_private = node.peak_bytes - node.shared_bytes - sum(map(network.held_by, node.ranks))
    return Reading(
        run.shape,
        [rank.private_bytes - network.held_by(rank) for rank in ranks],
        run.memory.largest_rank.peak_bytes - max(rank.private_bytes for rank in ranks),
        max(node_private, 0),
        node.shared_bytes,
    )


def spread(
    work: float, ranks: int, most_per_node: int, fits: Callable[[Shape], bool]
) -> Shape | None:
    """These ranks on the fewest nodes that they fit on, evenly."""
    good, bad = 0, min(ranks, most_per_node) + 1
    # One node may fit where two do not, since it needs no transport.
    if bad > ranks and fits(Shape(work, ranks, ranks)):
        return Shape(work, ranks, ranks)
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if fits(Shape(work, ranks, middle)) else (good, middle)
    if not good:
        return None
    return Shape(work, ranks, -(-ranks // Shape(work, ranks, good).nodes))


def fill(
    work: float, per_node: int, most_ranks: int, fits: Callable[[Shape], bool]
) -> Shape | None:
    """The fewest nodes of so many ranks. If no number of them will do, with fewer ranks each."""
    while per_node:
        bad = 0
        # What grows with the ranks makes too many nodes fail too, so the search climbs slowly.
        for good in _climb(most_ranks // per_node):
            if fits(Shape(work, good * per_node, per_node)):
                while good - bad > 1:
                    middle = (good + bad) // 2
                    is_enough = fits(Shape(work, middle * per_node, per_node))
                    good, bad = (middle, bad) if is_enough else (good, middle)
                return Shape(work, good * per_node, per_node)
            bad = good
        per_node //= 2
    return None


def _climb(most: int) -> Iterator[int]:
    count = 1
    while count <= most:
        yield count
        count += max(1, count // 5)
