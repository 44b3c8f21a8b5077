"""Test the paths between a job's nodes after a failure that looks like the network's."""

from __future__ import annotations

import contextlib
from pathlib import Path

from mpidoctor.detect.network.relevance import NETWORK_CAUSES
from mpidoctor.errors import MpidoctorError
from mpidoctor.experiment.verdict import Judged, judge_folder
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.record import store
from mpidoctor.supervise.survey import survey_nodes

_SECONDS = 120


def needs_path_test(judged: Judged, line: LaunchLine) -> bool:
    if not judged.case.records or not line.has_launcher:
        return False
    record, diagnosis = judged.record, judged.diagnosis
    ending, submission = record.manifest.ending, record.manifest.submission
    if record.paths or not ending or not ending.status:
        return False
    # Whoever sent a signal does not want to wait, and another srun would queue for other nodes.
    is_interrupted = ending.stopped_at is not None and not ending.timed_out
    if is_interrupted or (submission.is_outside_allocation and line.family.belongs_to_scheduler):
        return False
    hosts = {watch.report.host if watch.report else watch.name for watch in record.watches}
    sure = {each.cause for each in diagnosis.main_findings if each.confidence == "confirmed"}
    if len(hosts) < 2 or sure - NETWORK_CAUSES:
        return False
    named = {finding.cause for finding in diagnosis.main_findings}
    # Ranks that wait for a lost message look like ranks that wait for each other.
    explaining = {cause.id for cause in judged.sure_causes} - {"deadlock", "collective-mismatch"}
    is_unexplained = diagnosis.ended_by != "program" and not explaining
    return bool(named & NETWORK_CAUSES) or is_unexplained


def with_paths(judged: Judged, folder: Path, line: LaunchLine) -> Judged:
    """Start the probes with the job's launcher, add what they find, and judge again."""
    with contextlib.suppress(MpidoctorError):
        store.save_paths(folder, survey_nodes(line, _SECONDS, with_paths=True).paths)
    return judge_folder(folder, judged.knowledge)
