"""What is kept of one job. `JobSummary` is public JSON, so fields are only ever added."""

import time
from typing import Annotated, Literal, Optional

from msgspec import Meta, Struct

from mpidoctor.record.diagnosis import Confidence, Evidence
from mpidoctor.record.job import JobAccount

UNRECOGNISED = "unrecognised"
_LAST_TIME = 253402300799
_Time = Annotated[str, Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$")]


def utc_text(seconds: float) -> str:
    """Return a time such as 2026-03-01T12:00:00Z, which sorts as text."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(min(max(0, seconds), _LAST_TIME)))


class _Job(Struct, kw_only=True, gc=False):
    """Which job it is, before and after it is judged."""

    # The same in every run that finds this job.
    key: str
    id: str
    name: str = ""
    array: Optional[str] = None
    user: Optional[str] = None
    paths: list[str] = []


class JobInput(_Job, kw_only=True):
    """The outputs and records of one job, and what is known before they are read."""

    # Changes when a file does.
    stamp: str = ""
    ended_at: Optional[float] = None
    elapsed_seconds: Optional[float] = None
    account: Optional[JobAccount] = None
    # Only a scheduler names its files so.
    has_job_id: bool = False
    # Its name is no rank's or process's.
    is_plain: bool = False
    # Its files could as well be data, so it is a job only if they tell of a failure.
    is_doubtful: bool = False


class AdminRemedy(Struct, frozen=True, gc=False):
    text: str
    command: Optional[str] = None


class JobSummary(_Job, kw_only=True):
    ended: Optional[_Time] = None
    job_failed: Optional[bool] = None
    # Of the first finding.
    cause: Optional[str] = None
    confidence: Optional[Confidence] = None
    other_causes: list[str] = []
    only_slows: bool = False
    ended_by: Optional[Literal["program", "outside"]] = None
    # Of a failed job without a cause: a note's id, such as time-limit, or UNRECOGNISED.
    ending: Optional[str] = None
    first_error: Optional[Evidence] = None
    nodes: Optional[str] = None
    # An output may name only some of the job's nodes.
    nodes_from: Optional[Literal["scheduler", "record", "output"]] = None
    # Those that the failure itself names.
    blamed_nodes: Optional[str] = None
    node_hours: Optional[float] = None
    stack: dict[str, str] = {}
    modules: list[str] = []
    admin_remedy: Optional[AdminRemedy] = None

    @property
    def is_sure(self) -> bool:
        return self.confidence in ("confirmed", "likely")

    @property
    def trouble(self) -> Optional[str]:
        """Its cause, or else how it failed."""
        return self.cause or self.ending


class Unreadable(Struct, frozen=True, order=True):
    path: str
    why: str


class Judged(Struct, gc=False):
    # None if the files are no job's, or none of them could be read.
    summary: Optional[JobSummary]
    unreadable: list[Unreadable] = []
