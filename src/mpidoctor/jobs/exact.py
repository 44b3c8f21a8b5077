"""Fisher's exact test, one-sided, over several groups that may differ in their rates."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple


class Margins(NamedTuple):
    """Of one group: its jobs, those that failed, and those that ran on the node."""

    jobs: int
    failed: int
    exposed: int


def chance_of_at_least(observed: int, groups: Iterable[Margins]) -> float:
    """Return the chance of so many failures on the node, if they fell at random in each group."""
    below, reached = [1.0] + [0.0] * (observed - 1), 0.0
    for group in groups:
        before = [(count, chance) for count, chance in enumerate(below) if chance]
        below = [0.0] * observed
        for more, weight in _hypergeometric(group):
            for count, chance in before:
                if count + more < observed:
                    below[count + more] += chance * weight
                else:
                    reached += chance * weight
    return min(1.0, reached) if observed else 1.0


def _hypergeometric(group: Margins) -> list[tuple[int, float]]:
    jobs, failed, exposed = group
    counts = range(max(0, failed + exposed - jobs), min(failed, exposed) + 1)
    ways = ((k, _log_ways(failed, k) + _log_ways(jobs - failed, exposed - k)) for k in counts)
    whole = _log_ways(jobs, exposed)
    return [(count, chance) for count, log in ways if (chance := math.exp(log - whole))]


def _log_ways(among: int, chosen: int) -> float:
    return math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)
