"""Everything that the judge is given about one failure."""

from typing import Optional

from msgspec import Struct, field

from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.job import JobAccount
from mpidoctor.record.log import LogEvidence
from mpidoctor.record.record import Record
from mpidoctor.record.submission import Submission


class Observation(Struct, frozen=True):
    """The user changed some settings and saw the job work, or fail again."""

    text: str
    settings: dict[str, str]
    works: bool


class Case(Struct):
    log: LogEvidence = field(default_factory=LogEvidence)
    # What the user states, which beats what the log does.
    facts: dict[str, str] = {}
    observations: list[Observation] = []
    records: list[Record] = []
    account: Optional[JobAccount] = None
    # Whether the output of a failed job was given, so that it calls for an explanation.
    has_output: bool = False

    @property
    def command(self) -> str:
        """The first recorded job's, as a shell line. A check's need not have run anything."""
        jobs = (each.manifest.submission for each in self.records if each.manifest.verb != "check")
        return next((job.line for job in jobs if job.command), "")

    @property
    def checked_job(self) -> Optional[Submission]:
        """Beside a job's output, only a check of an MPI program: `srun hostname` was no job."""
        for record in (each for each in self.records if each.manifest.verb == "check"):
            is_of_program = any(x.stack and x.stack.origin == "program" for x in record.nodes)
            if record.manifest.submission.command and (is_of_program or not self.has_output):
                return record.manifest.submission
        return None

    @property
    def reports(self) -> list[NodeReport]:
        return [node for record in self.records for node in record.reports]
