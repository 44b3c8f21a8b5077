"""The cheapest further run that would tell the fitting models apart."""

from __future__ import annotations

import math

from mpidoctor.sizing.model import Model
from mpidoctor.sizing.terms import Shape

_FACTORS = (1, 2, 4, 16)
# A run is worth naming if it takes this share off the interval, and nearly as much as any.
_LEAST_GAIN, _NEARLY = 0.2, 0.7


def deciding_run(model: Model, target: Shape) -> Shape | None:
    """None if no run short of the target itself would narrow the interval much."""
    now = _width(model, target)
    gains = {x: now - _width(model.with_run(x), target) for x in _candidates(model, target)}
    enough = max(_LEAST_GAIN * now, _NEARLY * max(gains.values(), default=0))
    good = [shape for shape, gain in gains.items() if gain >= enough > 0]
    return min(good, key=lambda shape: (shape.work * shape.ranks, shape), default=None)


def _width(model: Model, target: Shape) -> float:
    peaks = model.at(target)
    return sum(math.log((x.high + 1) / (x.low + 1)) for x in (peaks.node, peaks.largest_rank))


def _candidates(model: Model, target: Shape) -> set[Shape]:
    done = {each.shape for each in model.readings}
    work, ranks = max(each.work for each in done), max(each.ranks for each in done)
    works = {work, *(work * factor for factor in _FACTORS if work * factor * 2 <= target.work)}
    counts = {min(ranks * factor, max(ranks, target.ranks)) for factor in _FACTORS}
    # The target's layout, in small: on several nodes if it is.
    nodes = min(target.nodes, 2)
    shapes = {
        Shape(each, count, min(-(-count // nodes), target.ranks_per_node))
        for each in works
        for count in {*counts, max(1, ranks // 2)}
    }
    return shapes - done - {target}
