"""A job's memory as five curves, from which a rank's and a node's peak are put together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from mpidoctor.sizing import terms
from mpidoctor.sizing.curve import NOTHING, Curve, Point, Range, Weights, simplest_fit, size_of
from mpidoctor.sizing.terms import Shape, Term

# Two runs of one job differ by about this: huge pages round each array, and heaps fragment.
_TOLERANCE_BYTES, _TOLERANCE_SHARE = 1 << 20, 0.015


class Reading(NamedTuple):
    """One run, in bytes and without the transport's pinned memory."""

    shape: Shape
    # Each rank's private peak, in the order of the ranks.
    private: Sequence[float]
    # The shared memory that the largest rank had touched.
    mapped: float
    # Of the fullest node at its peak.
    node_private: float
    node_shared: float

    @property
    def fullest(self) -> float:
        """Of the ranks beside rank 0."""
        return max(self.private[1:])

    @property
    def rest(self) -> Sequence[float]:
        """Without rank 0, and without the fullest other rank unless it is the only one."""
        return sorted(self.private[1:])[:-1] or self.private[-1:]


class Peaks(NamedTuple):
    first: Range
    fullest: Range
    typical: Range
    mapped: Range
    node_private: Range
    node_shared: Range

    @property
    def largest_rank(self) -> Range:
        return Range(*map(max, self.first, self.fullest)).plus(self.mapped)

    @property
    def node(self) -> Range:
        return self.node_private.plus(self.node_shared)


class Model:
    def __init__(self, readings: Sequence[Reading]) -> None:
        self.readings = readings
        self._largest = max(readings, key=lambda each: each.shape)
        self._parallel = parallel = [each for each in readings if each.shape.ranks > 1]
        self._first = _curve(terms.OF_A_RANK, [(x.shape, x.private[0]) for x in readings])
        self._fullest = self._typical = self._first
        if parallel:
            self._fullest = _curve(terms.OF_A_RANK, [(x.shape, x.fullest) for x in parallel])
            self._typical = _curve(terms.OF_A_RANK, [(x.shape, fmean(x.rest)) for x in parallel])
        self._mapped = _curve(terms.OF_MAPPINGS, [(x.shape, x.mapped) for x in readings])
        self.shared = _curve(terms.OF_A_NODE, [(x.shape, x.node_shared) for x in readings])
        self.curves = [self._first, self._fullest, self._typical, self._mapped, self.shared]

    @property
    def is_steep(self) -> bool:
        return any(curve.is_steep for curve in self.curves)

    @property
    def miss(self) -> float:
        """By what share of its peak the worst record is missed; 0 if some model fits them all."""
        shares = [0.0]
        for curve in self.curves:
            for point in curve.points if curve.miss > 1 else []:
                run = next(each for each in self.readings if each.shape == point.shape)
                node, rank = run.node_private + run.node_shared, max(run.private) + run.mapped
                whole = max(node if curve is self.shared else rank, point.size_bytes, 1)
                shares.append(curve.miss * (point.tolerance_bytes - _TOLERANCE_BYTES) / whole)
        return max(shares)

    @cached_property
    def typical(self) -> Weights:
        """The simplest model of an ordinary rank."""
        if len({(x.shape.work, x.shape.ranks) for x in self._parallel}) != 1:
            return self._typical.simplest
        # One record has other ranks, which gives no slope: they are taken to follow rank 0.
        only, like = self._parallel[0], self._first.simplest
        ratio = fmean(only.rest) / max(size_of(like, only.shape), 1)
        return [(term, weight * ratio) for term, weight in like]

    @cached_property
    def first(self) -> Weights:
        return self._beside_typical(self._first)

    @cached_property
    def fullest(self) -> Weights:
        return self._beside_typical(self._fullest)

    def _beside_typical(self, curve: Curve) -> Weights:
        """An ordinary rank and something more, if that fits.

        This is what tells a whole copy from a share when all records have the same ranks.
        """
        excess = [
            each._replace(size_bytes=each.size_bytes - size_of(self.typical, each.shape))
            for each in curve.points
        ]
        more = simplest_fit(terms.OF_ONE_RANK, excess)
        fits = all(abs(size_of(more, x.shape) - x.size_bytes) <= x.tolerance_bytes for x in excess)
        return self.typical + more if fits else curve.simplest

    def at(self, shape: Shape) -> Peaks:
        first = self._first.at(shape, size_of(self.first, shape))
        fullest = typical = NOTHING
        if shape.ranks > 1:
            fullest = self._fullest.at(shape, size_of(self.fullest, shape))
            typical = self._typical.at(shape, size_of(self.typical, shape))
            if not self._parallel:
                # Whatever the only rank held may be rank 0's alone.
                fullest, typical = fullest._replace(low=0), typical._replace(low=0)
        sums = (_on_a_node(*each, shape) for each in zip(first, fullest, typical))
        node = Range(*(size * factor for size, factor in zip(sums, self.overlap(shape))))
        return Peaks(first, fullest, typical, self._mapped.at(shape), node, self.shared.at(shape))

    def overlap(self, shape: Shape) -> Range:
        """A node's peak over the sum of its ranks': they may peak at different times.

        In a short run that can be chance, so peaks that met in one record are expected to meet.
        """
        seen = list(map(_overlap_in, self.readings))
        # One node of several may get only the heavier ranks.
        rest = self._largest.rest
        skew = max(rest) / max(fmean(rest), 1) if shape.nodes > 1 else 1.0
        return Range(max(seen), min(*seen, 1), max(*seen, skew, 1))

    def with_run(self, shape: Shape) -> Model:
        """The model after one more run, if that came out as predicted."""
        peaks = self.at(shape)
        private = [peaks.first.best, peaks.fullest.best, *[peaks.typical.best] * (shape.ranks - 2)]
        sizes = (peaks.mapped.best, peaks.node_private.best, peaks.node_shared.best)
        return Model([*self.readings, Reading(shape, private[: shape.ranks], *sizes)])

    def rivals(self, shape: Shape) -> tuple[str, str] | None:
        """The parts in which the least and the largest fitting model differ most, for a node."""
        gaps: defaultdict[str, float] = defaultdict(float)
        counts = (self._first, 1), (self._typical, shape.ranks_per_node - 1), (self.shared, 1)
        for curve, count in counts:
            for sign in (1, -1):
                for term, weight in curve.extreme(shape, sign):
                    gaps[term.part] += sign * count * weight * term.size(shape)
        low, *_, high = sorted(gaps, key=gaps.__getitem__)
        return (low, high) if gaps[low] < 0 < gaps[high] else None


def _curve(family: Sequence[Term], sizes: list[tuple[Shape, float]]) -> Curve:
    points = [Point(at, size, _TOLERANCE_BYTES + _TOLERANCE_SHARE * size) for at, size in sizes]
    return Curve(family, points)


def _on_a_node(first: float, fullest: float, typical: float, shape: Shape) -> float:
    """The worse of rank 0's node and another, each with the fullest other rank."""
    count = shape.ranks_per_node
    with_first = first + (fullest + (count - 2) * typical if count > 1 else 0)
    return max(with_first, fullest + (count - 1) * typical if shape.nodes > 1 else 0)


def _overlap_in(reading: Reading) -> float:
    fullest, typical = (reading.fullest, fmean(reading.rest)) if reading.shape.ranks > 1 else (0, 0)
    summed = _on_a_node(reading.private[0], fullest, typical, reading.shape)
    return reading.node_private / summed if summed else 1.0
