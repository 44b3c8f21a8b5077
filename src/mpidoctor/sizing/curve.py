"""One amount of memory, fitted to the records: the simplest model, and all that fit as well."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from mpidoctor.sizing.algebra import Region, dot, least_squares
from mpidoctor.sizing.terms import STEEPER, Shape, Term

_MOST_TERMS = 4
# Records that no model fits are allowed this much more than the best one misses them by.
_SLACK = 1.5
# An error of one tolerance counts as two standard deviations.
_DEVIATIONS = 2.0


class Point(NamedTuple):
    shape: Shape
    size_bytes: float
    # How far a model may be from it.
    tolerance_bytes: float


class Range(NamedTuple):
    best: float
    low: float
    high: float

    def plus(self, other: Range, times: float = 1) -> Range:
        return Range(*(a + times * b for a, b in zip(self, other)))

    def times(self, factor: float) -> Range:
        return Range(*(factor * each for each in self))


NOTHING = Range(0.0, 0.0, 0.0)
Weights = list[tuple[Term, float]]


class Curve:
    def __init__(self, terms: Sequence[Term], points: Sequence[Point]) -> None:
        self.terms, self.points = terms, points
        self._wanted = [point.size_bytes / point.tolerance_bytes for point in points]
        self._region = self._within(terms, 1.0)
        self.is_steep = False
        if self._region.is_empty and len({point.shape.work for point in points}) > 1:
            steeper = self._within([*terms, *STEEPER], 1.0)
            if not steeper.is_empty or steeper.miss * _SLACK < self._region.miss:
                self.terms, self._region, self.is_steep = [*terms, *STEEPER], steeper, True
        # In tolerances; 1 if some model fits.
        self.miss = self._region.miss if self._region.is_empty else 1.0
        # A region that only just exists would promise more than noisy records can.
        closest = self._within(self.terms, 0.0).miss
        if closest * _SLACK > 1:
            self._region = self._within(self.terms, closest * _SLACK)

    def _within(self, terms: Sequence[Term], allowed: float) -> Region:
        rows = [[x.size(each.shape) / each.tolerance_bytes for x in terms] for each in self.points]
        return Region(rows, self._wanted, allowed)

    @cached_property
    def simplest(self) -> Weights:
        return simplest_fit(self.terms, self.points)

    def extreme(self, shape: Shape, sign: int) -> Weights:
        """Of the models that fit, the one that gives the most (1) or the least (-1) there."""
        found = self._region.extreme([sign * term.size(shape) for term in self.terms])
        return list(zip(self.terms, found))

    def at(self, shape: Shape, best: float | None = None) -> Range:
        best = size_of(self.simplest, shape) if best is None else best
        low, high = (size_of(self.extreme(shape, sign), shape) for sign in (-1, 1))
        return Range(best, min(low, best), max(high, best))


def size_of(weights: Weights, shape: Shape) -> float:
    return sum(weight * term.size(shape) for term, weight in weights)


def parts_of(weights: Weights, shape: Shape) -> dict[str, float]:
    parts: dict[str, float] = dict.fromkeys((term.part for term, _ in weights), 0.0)
    for term, weight in weights:
        parts[term.part] += weight * term.size(shape)
    return parts


def simplest_fit(terms: Sequence[Term], points: Sequence[Point]) -> Weights:
    """The terms, none negative, with the least sum of their costs and the squared errors."""
    scales = [_DEVIATIONS / point.tolerance_bytes for point in points]
    wanted = [point.size_bytes * scale for point, scale in zip(points, scales)]
    columns = [[x.size(each.shape) * by for each, by in zip(points, scales)] for x in terms]
    best: tuple[float, Weights] = (dot(wanted, wanted), [])
    for count in range(1, min(_MOST_TERMS, len(points)) + 1):
        for chosen in combinations(range(len(terms)), count):
            cost = sum(terms[place].cost for place in chosen)
            if cost >= best[0]:
                continue
            taken = [columns[place] for place in chosen]
            weights = least_squares(taken, wanted)
            if weights is None or min(weights) <= 0:
                continue
            errors = [dot(row, weights) - value for row, value in zip(zip(*taken), wanted)]
            score = dot(errors, errors) + cost
            if score < best[0]:
                best = score, [(terms[place], weight) for place, weight in zip(chosen, weights)]
    return best[1]
