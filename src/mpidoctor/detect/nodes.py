"""Run a check of one node on all nodes, and grade its signals for the question that is asked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Callable

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.route.model import Route
from mpidoctor.detect.evidence.route.of_case import Routed
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.detect.signal import POINTS_TO, Grade, Signal
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.submission import Submission

NodeCheck = Callable[[NodeReport, Submission], Iterable[Signal]]
RouteCheck = Callable[[NodeReport, Submission, Route], Iterable[Signal]]
# These hold for a job however it went.
_NOTES_FOR_ANY_JOB = ("setting-ignored", "container")


@dataclass(frozen=True)
class OnEachNode:
    check: NodeCheck
    # False where the state of the ranks tells more than their node's report.
    with_watched: bool = True

    def __call__(self, parsed: ParsedCase) -> Iterator[Signal]:
        return _on_nodes(self.signals_on, self.with_watched, parsed)

    def signals_on(self, routed: Routed) -> Iterable[Signal]:
        return self.check(routed.node, routed.record.manifest.submission)


@dataclass(frozen=True)
class OnEachRoute:
    """For a check of the network, which judges only what the job would take."""

    check: RouteCheck
    with_watched: bool = True

    def __call__(self, parsed: ParsedCase) -> Iterator[Signal]:
        return _on_nodes(self.signals_on, self.with_watched, parsed)

    def signals_on(self, routed: Routed) -> Iterator[Signal]:
        for route in routed.judged_routes:
            yield from self.check(routed.node, routed.record.manifest.submission, route)


def _on_nodes(
    signals_on: Callable[[Routed], Iterable[Signal]], with_watched: bool, parsed: ParsedCase
) -> Iterator[Signal]:
    if not parsed.routed:
        return
    nodes = [each for each in parsed.routed if with_watched or not each.job]
    clearing: dict[str | None, list[Signal]] = {}
    for routed in nodes:
        for each in signals_on(routed):
            if each.grade is Grade.NOTE and each.cause and parsed.is_about_a_job:
                continue  # A limit that does no harm here may matter to a later job only.
            found = _for_a_job(each, routed.job, parsed) if routed.job else each
            if found and found.grade is Grade.CLEARS:
                clearing.setdefault(found.cause, []).append(found.on(routed.node.name))
            elif found:
                yield found.on(routed.node.name)
    names = {each.node.name for each in nodes}
    for signals in clearing.values():
        if {name for each in signals for name in each.nodes} == names and parsed.covers_the_job:
            yield signals[0]


def _for_a_job(found: Signal, job: WatchedJob, parsed: ParsedCase) -> Signal | None:
    """Return a check's signal as it bears on a job that ran: proof only of what that showed."""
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
    return found.as_support()
