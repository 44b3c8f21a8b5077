"""Whether a run really passed, and what to try next if not."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.processes import rank_processes
from mpidoctor.detect.evidence.transport import transport_of
from mpidoctor.detect.growth import stale
from mpidoctor.diagnose.judge import judge, remedies_without_finding
from mpidoctor.experiment import candidates, stopper
from mpidoctor.experiment.changes import (
    Change,
    Configuration,
    raised_limits,
    raised_to,
    settings_of,
)
from mpidoctor.experiment.search import Run
from mpidoctor.experiment.stack_trials import stack_trials
from mpidoctor.experiment.start_cures import start_cures
from mpidoctor.gather import gather_case
from mpidoctor.knowledge.schema import Cause, Knowledge
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.probe.environment import kept_value
from mpidoctor.probe.records.node import UNLIMITED, Limit
from mpidoctor.probe.secret_rules import HIDDEN
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Diagnosis
from mpidoctor.record.record import Record

# With one of these notes and no finding, no setting of MPI's will help.
_NOT_OURS = ("application-", "launch-error", "file-error", "gpu-error")


class Judged(NamedTuple):
    case: Case
    diagnosis: Diagnosis
    knowledge: Knowledge

    @property
    def record(self) -> Record:
        return self.case.records[0]

    @property
    def seconds(self) -> float:
        return self.record.manifest.ending.seconds if self.record.manifest.ending else 0

    @property
    def was_stopped(self) -> bool:
        return bool(self.record.manifest.ending and self.record.manifest.ending.stopped_for)

    @property
    def has_died(self) -> bool:
        ending = self.record.manifest.ending
        return bool(ending and ending.status and not ending.timed_out)

    @property
    def has_failed_with_status_0(self) -> bool:
        """Whether a rank failed, and the job script or the launcher lost its status."""
        ending = self.record.manifest.ending
        if ending is None or ending.status or not self.diagnosis.job_failed:
            return False
        return any(job.has_failed for job in ParsedCase(self.case, self.knowledge).jobs)

    @property
    def growth(self) -> list[str]:
        return [cause.id for cause in self.sure_causes if cause.kind == "growth"]

    @property
    def used_old_pages(self) -> bool:
        trace = self.record.trace
        return bool(trace and any(process.stale_uses for process in trace.processes))

    @property
    def ranks(self) -> int:
        ranks = (rank for watch in self.record.watches for rank in rank_processes(watch))
        return len({(rank.node, rank.process.rank) for rank in ranks})

    @property
    def sure_causes(self) -> list[Cause]:
        sure = (
            each.cause for each in self.diagnosis.main_findings if each.confidence != "possible"
        )
        return [self.knowledge.causes[cause] for cause in sure]

    def failure(self, may_fill_heap: bool = False) -> str | None:
        ending, findings = self.record.manifest.ending, self.diagnosis.main_findings
        cause = f" ({findings[0].cause})" if findings else ""
        if ending is None:
            return "it left no record"
        if any(each.splits_world for each in self.sure_causes) and ending.status == 0:
            return f"every rank ran alone{cause}"
        if self.used_old_pages:
            return f"its data may be wrong ({stale.CAUSE})"
        growth = [each for each in self.growth if not (may_fill_heap and each == "heap-growth")]
        if ending.stopped_for == stopper.GROWING or (growth and ending.status == 0):
            return f"memory grew{cause}"
        if ending.timed_out and ending.stopped_for != stopper.LEVEL:
            return f"it hung{cause}"
        if self.has_failed_with_status_0:
            return f"a rank failed{cause}"
        return f"exit {ending.status}{cause}" if ending.status and not ending.timed_out else None


def judge_folder(folder: Path, knowledge: Knowledge) -> Judged:
    case = gather_case([str(folder)], knowledge)
    return Judged(case, judge(case, knowledge), knowledge)


def read_run(
    judged: Judged,
    original: Judged,
    configuration: Configuration,
    line: LaunchLine,
    knowledge: Knowledge,
) -> Run:
    # A program that died at a limit may simply need that much, and is cured if it gets to its end.
    failure = judged.failure(may_fill_heap=original.has_died)
    if failure is None and configuration:
        failure = _why_not_real(judged, original, configuration, line)
    if failure is None:
        return Run(None, transport=transport_of(judged.record.watches))
    first = judged.diagnosis.main_findings[:1]
    return Run(
        failure,
        first[0].cause if first else None,
        is_measured=bool(first) and first[0].confidence == "confirmed",
        is_side_effect=bool(first) and knowledge.causes[first[0].cause].is_side_effect,
        next_changes=tuple(next_changes(judged, line, knowledge)),
    )


def next_changes(judged: Judged, line: LaunchLine, knowledge: Knowledge) -> list[Change]:
    diagnosis, record = judged.diagnosis, judged.record
    if diagnosis.main_findings:
        if (cures := start_cures(diagnosis.main_findings[0], record)) is not None:
            return cures
        return candidates.changes_for(diagnosis, record, line, knowledge)
    if diagnosis.ended_by == "program" or any(
        note.id.startswith(_NOT_OURS) for note in diagnosis.notes
    ):
        return stack_trials(diagnosis, judged.case, knowledge)
    general = remedies_without_finding(judged.case, knowledge)
    return stack_trials(diagnosis, judged.case, knowledge) + [
        change._replace(cause=None)
        for cause, remedies in general.items()
        for change in candidates.from_remedies(cause, remedies, record)
    ]


def _why_not_real(
    judged: Judged, original: Judged, configuration: Configuration, line: LaunchLine
) -> str | None:
    expected = line.ranks or original.ranks
    if 0 < judged.ranks < expected:
        return f"only {judged.ranks} of {expected} ranks ran"
    if original.used_old_pages and _watched_ranks(judged) < _watched_ranks(original):
        return "the tracer could not watch its buffers"
    ignored = {name for note in judged.diagnosis.notes for name in note.ignored_settings}
    for name, value in settings_of(configuration).items():
        if name in ignored:
            return f"this build ignores {name}"
        seen = {
            node.environment[name] for node in judged.record.reports if name in node.environment
        }
        if name == "LD_LIBRARY_PATH":  # A launcher may put its own folder in front.
            seen = {each for each in seen if value not in each}
        if any(each != kept_value(name, value) and HIDDEN not in each for each in seen):
            return f"{name} did not reach the ranks"
    ranks = [rank for watch in judged.record.watches for rank in rank_processes(watch)]
    for resource in raised_limits(configuration):
        name, kib = resource.name, raised_to(resource, settings_of(configuration))
        limits = (rank.process.limits.get(name) for rank in ranks if rank.process.is_mpi)
        if any(limit and not _is_raised(limit, kib) for limit in limits):
            return f"the limit {name} was lowered again"
    return None


def _watched_ranks(judged: Judged) -> int:
    """How many ranks the tracer could have seen using old pages."""
    processes = judged.record.trace.processes if judged.record.trace else []
    return sum(
        1 for each in processes if each.calls and (each.watched_buffers or not each.missed_buffers)
    )


def _is_raised(limit: Limit, kib: int | None) -> bool:
    return limit.soft in (limit.hard, UNLIMITED) or (kib is not None and limit.soft >= kib << 10)
