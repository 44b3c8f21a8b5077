"""Run a check of one node on all nodes, and grade its signals for the question that is asked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Callable

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.detect.signal import LOG_ODDS, POINTS_TO, Grade, Signal
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.submission import Submission

NodeCheck = Callable[[NodeReport, Submission], Iterable[Signal]]
# These hold for a job however it went.
_NOTES_FOR_ANY_JOB = ("setting-ignored", "container")


@dataclass(frozen=True)
class OnEachNode:
    check: NodeCheck
    # False where the state of the ranks tells more than their node's report.
    with_watched: bool = True

    def __call__(self, parsed: ParsedCase) -> Iterator[Signal]:
        nodes: list[tuple[NodeReport, Submission, WatchedJob | None]] = [
            (node, record.manifest.submission, None)
            for record in parsed.checks
            for node in record.nodes
        ]
        for ran in parsed.jobs if self.with_watched else ():
            nodes += [(node, ran.record.manifest.submission, ran) for node in ran.record.reports]
        clearing: dict[str | None, list[Signal]] = {}
        for node, submission, job in nodes:
            for each in self.check(node, submission):
                if each.grade is Grade.NOTE and each.cause and parsed.is_about_a_job:
                    continue  # A limit that does no harm here may matter to a later job only.
                found = _for_a_job(each, job, parsed) if job else each
                if found and found.grade is Grade.CLEARS:
                    clearing.setdefault(found.cause, []).append(found.on(node.name))
                elif found:
                    yield found.on(node.name)
        names = {node.name for node, _, _ in nodes}
        for signals in clearing.values():
            if {name for each in signals for name in each.nodes} == names and parsed.covers_the_job:
                yield signals[0]


def _for_a_job(found: Signal, job: WatchedJob, parsed: ParsedCase) -> Signal | None:
    """A check predicts trouble. Of a job that has run, it proves only what the job has shown."""
    if found.grade is Grade.NOTE:
        return found if found.note_id in _NOTES_FOR_ANY_JOB else None
    cause = parsed.knowledge.causes[found.cause or ""]
    if found.grade is Grade.PROOF and cause.splits_world and job.size > 1:
        return found
    if job.failure is None:
        return None
    is_named = any(
        each.causes.get(cause.id, 0) >= POINTS_TO and each.role != "warning"
        for each in parsed.messages
    )
    if found.grade is Grade.PROOF and is_named and cause.kind == "limit":
        # Some refusals come as a fatal signal, as a full /dev/shm's does.
        is_named = parsed.is_refused(cause.id) or any(
            each.role == "symptom" and each.leading_cause == cause.id for each in parsed.messages
        )
    if not found.grade.raises or (found.grade is Grade.PROOF and is_named):
        return found
    return found._replace(grade=Grade.SUPPORTS, log_odds=LOG_ODDS[Grade.SUPPORTS])
