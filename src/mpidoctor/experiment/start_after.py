"""Look at why a job did not start, once it has failed."""

from __future__ import annotations

import contextlib
import io
from pathlib import Path

from mpidoctor.diagnose.judge import judge
from mpidoctor.errors import MpidoctorError
from mpidoctor.experiment.verdict import Judged, judge_folder
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.logs.reader import LogReader
from mpidoctor.record import layout, store
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Diagnosis
from mpidoctor.record.files import read_head
from mpidoctor.record.secrets import Hider
from mpidoctor.record.start import StartLook, files_of
from mpidoctor.supervise.start import look as looking
from mpidoctor.supervise.start.reach import Lookout, reach_nodes, unreached
from mpidoctor.supervise.survey import Survey

_OUTPUT_BYTES = 1 << 16
# A shell's, for a program that cannot be run or found.
_NOT_RUN = (126, 127)


def look_for_check(
    line: LaunchLine, survey: Survey, lookout: Lookout, knowledge: Knowledge, is_from_script: bool
) -> StartLook | None:
    """Return what explains the nodes that a check missed, and the files that they lack."""
    output = b"".join(text + b"\n" for text in survey.output)
    suspects: set[str] = set()
    if not survey.started and not survey.timed_out:
        reader = LogReader(knowledge)
        if output:
            reader.read_stream("output", io.BytesIO(output))
        said = judge(Case(log=reader.evidence), knowledge)
        suspects = {"session-folder", *(each.cause for each in said.findings)}
        if _is_not_about_nodes(said):
            lookout.dismiss()
    look = StartLook(reach=lookout.finish(survey.started, survey.output))
    look.is_from_script = is_from_script
    files = [files_of(report) for report in survey.reports.values()]
    looking.look_further(look, line, suspects, output.decode(errors="replace"), files)
    return None if look == StartLook() else look


def _is_not_about_nodes(diagnosis: Diagnosis) -> bool:
    """Whether the failure has another sure cause, so that no login need be tried."""
    sure = {each.cause for each in diagnosis.main_findings if each.confidence != "possible"}
    # A missing library may be the daemon's.
    others = (looking.REFUSALS | looking.FILES) - {"library-not-found"}
    return diagnosis.ended_by == "program" or bool(sure & others)


def with_start_look(judged: Judged, folder: Path, line: LaunchLine) -> Judged:
    """Return the job judged again with what was seen, or as it is if there is nothing to see."""
    ending = judged.record.manifest.ending if judged.case.records else None
    findings = judged.diagnosis.main_findings
    if not ending or any(x.confidence == "confirmed" for x in findings):
        return judged
    if not (ending.status or judged.has_failed_with_status_0):
        return judged
    suspects = {each.cause for each in findings}
    started = [watch.name for watch in judged.record.watches]
    if ending.status in _NOT_RUN:
        suspects.add("program-not-found")
    # A bad TMPDIR is told in many ways, some of them silent.
    if not started and not ending.timed_out and not judged.sure_causes:
        suspects.add("session-folder")
    # Whoever sent a signal does not want to wait, unless the job stood still for a rank that
    # never came, as Hydra's do.
    if ending.stopped_at is not None and not ending.timed_out:
        suspects &= {"program-not-found", "library-not-found"}
    output = read_head(folder / layout.OUTPUT, _OUTPUT_BYTES).decode(errors="replace")
    look = StartLook()
    if looking.may_start_again(line) and not _is_not_about_nodes(judged.diagnosis):
        look.reach = reach_nodes(line, unreached(line, started), output)
    looking.look_further(look, line, suspects, output, has_ranks=bool(started))
    if look == StartLook():
        return judged
    with contextlib.suppress(MpidoctorError):
        manifest = store.load_manifest(folder)
        manifest.start = Hider(line.words).struct(look)
        store.save_manifest(folder, manifest)
    return judge_folder(folder, judged.knowledge)
