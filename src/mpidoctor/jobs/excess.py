"""Find the nodes, or versions, with more failures of one kind than their share of jobs explains.

Like is compared with like: an array's tasks with each other, a user's runs of one script with each
other, and wide jobs with wide ones. So one user's bug is not blamed on the node where it ran.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from mpidoctor.jobs.exact import Margins, chance_of_at_least
from mpidoctor.jobs.summary import JobSummary

LEAST_FAILURES = 3
# With very many jobs, a difference can be certain and yet too small to act on.
_LEAST_RATIO = 2
# Smaller series are compared with each other.
_LEAST_IN_A_SERIES = 4
# A user's cancel says nothing of where the job ran.
_NOT_TESTED = ("job-cancelled",)
_DIGITS = re.compile(r"\d+")


class Placed(NamedTuple):
    """A job, with the nodes that it ran on or the version that it used."""

    job: JobSummary
    labels: frozenset[str]


class Excess(NamedTuple):
    # Corrected for the number of comparisons.
    chance: float
    label: str
    trouble: str


def comparisons_in(jobs: list[Placed]) -> int:
    troubles = Counter(each.job.trouble for each in jobs if each.job.trouble)
    tested = [
        x for x, count in troubles.items() if count >= LEAST_FAILURES and x not in _NOT_TESTED
    ]
    return len(tested) * len(frozenset().union(*(each.labels for each in jobs)))


def excesses(jobs: list[Placed], comparisons: int, level: float) -> list[Excess]:
    """Return those that chance explains no more often than `level`, the least likely first."""
    return sorted(each for each in _tested(jobs, comparisons) if each.chance <= level)


def _tested(jobs: list[Placed], comparisons: int) -> Iterator[Excess]:
    groups = _groups(jobs)
    exposed: dict[str, list[tuple[int, int]]] = {}
    failed = [Counter(each.job.trouble for each in group) for group in groups]
    observed: dict[str, Counter[str]] = {}
    for place, group in enumerate(groups):
        for label, count in Counter(x for each in group for x in each.labels).items():
            exposed.setdefault(label, []).append((place, count))
        for job, labels in group:
            if (trouble := job.trouble) and trouble not in _NOT_TESTED:
                observed.setdefault(trouble, Counter()).update(labels)
    for trouble, by_label in observed.items():
        for label, count in by_label.items():
            if count < LEAST_FAILURES:
                continue
            margins = [Margins(len(groups[x]), failed[x][trouble], n) for x, n in exposed[label]]
            if _is_large(count, margins):
                chance = chance_of_at_least(count, (each for each in margins if each.failed))
                yield Excess(min(1.0, chance * comparisons), label, trouble)


def _is_large(observed: int, margins: list[Margins]) -> bool:
    """Return whether the rate is well above that of the same groups' other jobs."""
    # Where all or none failed, or all ran here, the count is fixed and tells nothing.
    telling = [x for x in margins if 0 < x.failed < x.jobs and x.exposed < x.jobs]
    fixed = sum(min(x.failed, x.exposed) for x in margins) - sum(
        min(x.failed, x.exposed) for x in telling
    )
    here, on = observed - fixed, sum(each.exposed for each in telling)
    elsewhere = sum(each.failed for each in telling) - here
    off = sum(each.jobs for each in telling) - on
    return here > 0 and here * off >= _LEAST_RATIO * elsewhere * on


def _groups(jobs: list[Placed]) -> list[list[Placed]]:
    by_series: dict[Hashable, list[Placed]] = {}
    for each in jobs:
        job = each.job
        series = job.user, job.array, _DIGITS.sub("", job.name)
        by_series.setdefault((series, _width(each)), []).append(each)
    groups: list[list[Placed]] = []
    pools: dict[int, list[Placed]] = {}
    for members in by_series.values():
        if len({each.labels for each in members}) == 1:
            # Repeats in one place are one piece of evidence.
            usual, _ = Counter(each.job.trouble for each in members).most_common(1)[0]
            members = [next(each for each in members if each.job.trouble == usual)]
        if len(members) < _LEAST_IN_A_SERIES:
            pools.setdefault(_width(members[0]), []).extend(members)
        else:
            groups.append(members)
    return [*groups, *pools.values()]


def _width(job: Placed) -> int:
    """Return the same for numbers of nodes within about a quarter of each other."""
    return round(3 * math.log2(len(job.labels)))
