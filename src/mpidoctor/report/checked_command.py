"""A check's command line stands in for the job's, where the evidence has no other."""

from __future__ import annotations

from msgspec.structs import replace

from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.launchers.typed_command import read_typed_command
from mpidoctor.record.case import Case
from mpidoctor.record.diagnosis import Diagnosis, Remedy
from mpidoctor.record.shell import join
from mpidoctor.record.submission import Submission


def checked_job(case: Case) -> Submission | None:
    """Beside a job's output, only a check of an MPI program: `srun hostname` was not the job."""
    for record in (each for each in case.records if each.manifest.verb == "check"):
        is_of_program = any(x.stack and x.stack.origin == "program" for x in record.nodes)
        if record.manifest.submission.command and (is_of_program or not case.has_output):
            return record.manifest.submission
    return None


def line_of(submission: Submission) -> str:
    return submission.shell_line or join(submission.command)


def with_command(diagnosis: Diagnosis, job: Submission, knowledge: Knowledge) -> Diagnosis:
    """The diagnosis with that command in place of the dots in its remedies."""
    command = read_typed_command(line_of(job), job.launcher, knowledge.launchers)
    if command is None:
        return diagnosis

    def filled(remedy: Remedy) -> Remedy:
        text = remedy.command and command.filled_into(remedy.command, remedy.settings)
        return replace(remedy, command=text)

    findings = [replace(x, remedies=list(map(filled, x.remedies))) for x in diagnosis.findings]
    return replace(diagnosis, findings=findings)
