"""Count the summaries into an overview."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from mpidoctor.errors import InputError
from mpidoctor.jobs import suspects
from mpidoctor.jobs.collecting import Collected
from mpidoctor.jobs.masking import error_pattern
from mpidoctor.jobs.overview import (
    AdminChange,
    CauseTally,
    EndingTally,
    ErrorTally,
    Overview,
    SuspectNode,
    Totals,
)
from mpidoctor.jobs.summary import UNRECOGNISED, JobSummary, utc_text
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.knowledge.values import counted
from mpidoctor.record.nodesets import fold_nodes

_WEEK_SECONDS = 7 * 86400
_CHECK_THE_NODE = "Drain it, and compare it with a good node: mpidoctor check."


def overview_of(collected: Collected, knowledge: Knowledge) -> Overview:
    """`collected.jobs` are in the order in which they ended."""
    jobs = collected.jobs
    totals = _totals(jobs)
    nodes = suspects.suspect_nodes(jobs)
    causes = [
        CauseTally(
            cause=cause,
            title=knowledge.causes[cause].title if cause in knowledge.causes else "",
            confirmed=sum(job.confidence == "confirmed" for job in alike),
            likely=sum(job.confidence == "likely" for job in alike),
            possible=sum(job.confidence == "possible" for job in alike),
            **_tally(alike, totals),
        )
        for cause, alike in _grouped(jobs, lambda job: job.cause)
    ]
    unknown = [job for job in jobs if job.ending == UNRECOGNISED]
    return Overview(
        totals=totals,
        causes=sorted(causes, key=lambda each: each.possible - each.jobs),
        other_endings=[
            EndingTally(ending=ending, **_tally(alike, totals))
            for ending, alike in _grouped(jobs, lambda job: job.ending)
        ],
        unrecognised=[
            ErrorTally(pattern=pattern, first_error=_last_error(alike), **_tally(alike, totals))
            for pattern, alike in _grouped(unknown, error_pattern)
        ],
        suspect_nodes=nodes,
        suspect_versions=suspects.suspect_versions(jobs, nodes),
        admin_change=_best_change(jobs, nodes),
        notes=list(_notes(jobs, totals, nodes)),
        unreadable=collected.unreadable,
        jobs_read=collected.jobs_read,
        files_passed_over=collected.files_passed_over,
        jobs=jobs,
    )


def _totals(jobs: list[JobSummary]) -> Totals:
    times = [job.ended for job in jobs if job.ended]
    outcomes = Counter(job.job_failed for job in jobs)
    week = None
    if times:
        try:
            last = datetime.fromisoformat(max(times).replace("Z", "+00:00"))
        except ValueError:
            raise InputError(
                f"a job is said to have ended at {max(times)}, which is no time"
            ) from None
        # A file from the future must not make all others old.
        week = utc_text(min(last.timestamp(), time.time()) - _WEEK_SECONDS)
    return Totals(
        jobs=len(jobs),
        failed=outcomes[True],
        succeeded=outcomes[False],
        no_sign_of_failure=outcomes[None],
        with_nodes=sum(bool(job.nodes) for job in jobs),
        without_output=sum(not job.paths for job in jobs),
        first_ended=min(times, default=None),
        last_ended=max(times, default=None),
        new_since=week if week and min(times) < week else None,
    )


def _grouped(
    jobs: list[JobSummary], key: Callable[[JobSummary], str | None]
) -> list[tuple[str, list[JobSummary]]]:
    """Return the jobs by their key, the largest group first, without those that have none."""
    groups: dict[str, list[JobSummary]] = {}
    for job in jobs:
        if (name := key(job)) is not None:
            groups.setdefault(name, []).append(job)
    return sorted(groups.items(), key=lambda pair: (-len(pair[1]), pair[0]))


def _tally(jobs: list[JobSummary], totals: Totals) -> dict[str, Any]:
    first = min(filter(None, (job.ended for job in jobs)), default=None)
    last = jobs[-1]
    return {
        "jobs": len(jobs),
        "users": len({job.user for job in jobs} - {None}),
        "node_hours": _hours_lost(jobs),
        "jobs_with_node_hours": sum(x.node_hours is not None for x in jobs if x.job_failed),
        "first_seen": first,
        "is_new": bool(first and totals.new_since and first >= totals.new_since),
        "example": (last.first_error and last.first_error.source) or [*last.paths, last.id][0],
    }


def _hours_lost(jobs: list[JobSummary]) -> float | None:
    known = [job.node_hours for job in jobs if job.job_failed and job.node_hours is not None]
    return round(sum(known), 4) if known else None


def _last_error(jobs: list[JobSummary]) -> str | None:
    return jobs[-1].first_error.text if jobs[-1].first_error else None


def _best_change(jobs: list[JobSummary], nodes: list[SuspectNode]) -> AdminChange | None:
    """Return the change that would have saved most: node-hours if most are known, or else jobs."""
    changes = []
    failed = [job for job in jobs if job.job_failed]
    for trouble, alike in _grouped(failed, lambda job: job.trouble):
        bad = {each.node for each in nodes if each.cause == trouble}
        on_bad = [job for job in alike if not bad.isdisjoint(suspects.node_names(job.nodes))]
        curable = [job for job in alike if job.is_sure and job.admin_remedy]
        is_local = 2 * len(on_bad) > len(curable)
        saved = on_bad if is_local else curable
        if not saved:
            continue
        remedies = Counter(job.admin_remedy for job in saved if job.is_sure and job.admin_remedy)
        remedy = remedies.most_common(1)[0][0] if remedies else None
        twins = (suspects.node_names(each.inseparable_from) for each in nodes if each.node in bad)
        changes.append(
            AdminChange(
                cause=trouble,
                text=remedy.text if remedy else _CHECK_THE_NODE,
                command=remedy.command if remedy else None,
                nodes=fold_nodes(bad.union(*twins)) if is_local else None,
                jobs=len(saved),
                node_hours=_hours_lost(saved),
            )
        )
    by_hours = 2 * sum(job.node_hours is not None for job in failed) > len(failed)
    return max(
        changes, key=lambda x: ((x.node_hours or 0) if by_hours else 0, x.jobs), default=None
    )


def _notes(jobs: list[JobSummary], totals: Totals, nodes: list[SuspectNode]) -> Iterator[str]:
    healthy = [job for job in jobs if not job.trouble]
    if len(healthy) < len(jobs) and not any(job.nodes for job in healthy):
        yield (
            "Nothing here says where healthy jobs ran, so a node can stand out only against other "
            "failures. The scheduler's list has every job's nodes: mpidoctor jobs --since 7d"
        )
    elif totals.with_nodes < totals.jobs and totals.failed:
        yield f"Nodes are compared among the {counted(totals.with_nodes, 'job')} that name any."
    for trouble, node, count in suspects.uncompared_nodes(jobs):
        if all(each.node != node for each in nodes):
            yield (
                f"{node} is named by {counted(count, 'job')} with {trouble}. Too few other jobs "
                "name their nodes to tell whether it is bad or only busy."
            )
    if len(nodes) == suspects.MOST_SUSPECTS:
        yield f"The search for suspects ends at {suspects.MOST_SUSPECTS} nodes."
    if totals.without_output:
        yield (
            f"The output of {counted(totals.without_output, 'job')} was not found or may not be "
            "read; the scheduler's accounts were judged alone."
        )
