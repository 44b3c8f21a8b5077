"""The nodes and versions that fail more than their share, with their counts."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from typing import Any

from mpidoctor.jobs.excess import LEAST_FAILURES, Excess, Placed, comparisons_in, excesses
from mpidoctor.jobs.overview import SuspectNode, SuspectVersion
from mpidoctor.jobs.summary import JobSummary
from mpidoctor.record.nodesets import expand_nodes, fold_nodes, short_name

# Together, faults that fall at random name a suspect at most once in 20 runs.
_LEVEL_FOR_NODES, _LEVEL_FOR_VERSIONS = 0.03, 0.02
MOST_SUSPECTS = 100
# A node that was in this share of another's failed jobs could as well be the bad one.
_MOSTLY = 0.8


@lru_cache(maxsize=4096)
def node_names(folded: str | None) -> frozenset[str]:
    return frozenset(expand_nodes(folded or ""))


def suspect_nodes(summaries: list[JobSummary]) -> list[SuspectNode]:
    """Return them one by one, each without the jobs of those before it.

    That clears the nodes which only shared jobs with a bad one.
    """
    jobs = [Placed(job, nodes) for job in summaries if (nodes := node_names(job.nodes))]
    comparisons = comparisons_in(jobs)
    suspects: list[SuspectNode] = []
    while len(suspects) < MOST_SUSPECTS and (
        found := excesses(jobs, comparisons, _LEVEL_FOR_NODES)
    ):
        best, twins = _told_apart(found, jobs)
        has_healthy = any(not each.job.trouble for each in jobs)
        suspects.append(
            SuspectNode(
                node=best.label,
                **_counts(best, jobs),
                compared_with="all jobs" if has_healthy else "failed jobs",
                inseparable_from=fold_nodes(twins),
            )
        )
        jobs = [each for each in jobs if best.label not in each.labels]
    return suspects


def _told_apart(found: list[Excess], jobs: list[Placed]) -> tuple[Excess, list[str]]:
    """Return the suspect, and the nodes that neither counts nor messages tell from it."""
    first = found[0]
    failed = [x for x in jobs if first.label in x.labels and x.job.trouble == first.trouble]
    shared = Counter(node for each in failed for node in each.labels)
    blamed = Counter(short_name(x) for each in failed for x in node_names(each.job.blamed_nodes))
    rivals = [
        x for x in found if x.trouble == first.trouble and shared[x.label] >= _MOSTLY * len(failed)
    ]
    named = max(rivals, key=lambda each: blamed[each.label])
    best = named if blamed[named.label] - blamed[first.label] > len(failed) / 2 else first
    twins = [
        each.label
        for each in rivals
        if each is not best
        and shared[each.label] >= shared[best.label]
        and blamed[best.label] - blamed[each.label] <= len(failed) / 2
    ]
    return best, twins


def suspect_versions(summaries: list[JobSummary], nodes: list[SuspectNode]) -> list[SuspectVersion]:
    """Return versions that fail more than other versions of the same library or module."""
    bad_nodes = {each.node for each in nodes}
    by_software: dict[str, list[Placed]] = {}
    for job in summaries:
        if bad_nodes.isdisjoint(node_names(job.nodes)):
            modules = (each.rpartition("/") for each in job.modules if "/" in each)
            versions = {**job.stack, **{f"module {name}": last for name, _, last in modules}}
            for name, version in versions.items():
                by_software.setdefault(name, []).append(Placed(job, frozenset([version])))
    compared = {name: x for name, x in by_software.items() if len({y.labels for y in x}) > 1}
    comparisons = sum(map(comparisons_in, compared.values()))
    suspects = []
    for name, jobs in sorted(compared.items()):
        while found := excesses(jobs, comparisons, _LEVEL_FOR_VERSIONS):
            best = found[0]
            suspects.append(
                SuspectVersion(software=name, version=best.label, **_counts(best, jobs))
            )
            jobs = [each for each in jobs if best.label not in each.labels]
    return sorted(suspects, key=lambda each: each.chance)


def _counts(excess: Excess, jobs: list[Placed]) -> dict[str, Any]:
    here = [each.job for each in jobs if excess.label in each.labels]
    failed = [job for job in here if job.trouble == excess.trouble]
    return {
        "cause": excess.trouble,
        "failed_jobs": len(failed),
        "jobs": len(here),
        "possible": sum(job.confidence == "possible" for job in failed),
        "failed_jobs_elsewhere": sum(x.job.trouble == excess.trouble for x in jobs) - len(failed),
        "jobs_elsewhere": len(jobs) - len(here),
        "users": len({job.user for job in failed} - {None}),
        "chance": float(f"{excess.chance:.2g}"),
        "first_seen": min(filter(None, (job.ended for job in failed)), default=None),
    }


def uncompared_nodes(summaries: list[JobSummary]) -> list[tuple[str, str, int]]:
    """Return a trouble, a node and a count where one node has nearly all jobs that name any.

    With no other jobs to compare, that may be a bad node or just the busiest.
    """
    placed = [job for job in summaries if job.nodes]
    found = []
    for trouble, count in Counter(job.trouble for job in placed).items():
        if (
            trouble
            and count >= LEAST_FAILURES
            and len(placed) - count < min(count, len(summaries) - len(placed))
        ):
            nodes = Counter(
                x for job in placed if job.trouble == trouble for x in node_names(job.nodes)
            )
            most = nodes.most_common(2)
            if most and most[0][1] >= _MOSTLY * count > sum(n for _, n in most[1:]):
                found.append((trouble, *most[0]))
    return found
