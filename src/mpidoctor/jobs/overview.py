"""What many jobs have in common. These types are public JSON, so fields are only ever added."""

from typing import Literal, Optional

from msgspec import Struct

from mpidoctor.jobs.summary import JobSummary, Unreadable


class Tally(Struct, frozen=True, kw_only=True):
    jobs: int
    users: int
    # Of those failed jobs for which it is known; None if for none.
    node_hours: Optional[float]
    jobs_with_node_hours: int
    first_seen: Optional[str]
    # It was first seen in the last week, and there are older jobs.
    is_new: bool
    # The latest such job's first file, or else its id.
    example: str


class CauseTally(Tally, frozen=True, kw_only=True):
    """The jobs whose first finding it is. The three confidences add up to `jobs`."""

    cause: str
    title: str
    confirmed: int
    likely: int
    possible: int


class EndingTally(Tally, frozen=True, kw_only=True):
    ending: str


class ErrorTally(Tally, frozen=True, kw_only=True):
    # The first error with its numbers, paths and names masked. Empty for jobs that printed none.
    pattern: str
    first_error: Optional[str]


class Suspect(Struct, frozen=True, kw_only=True):
    # A cause's id, or an ending.
    cause: str
    failed_jobs: int
    jobs: int
    # How many of the failed jobs have this cause only as a guess.
    possible: int
    failed_jobs_elsewhere: int
    jobs_elsewhere: int
    users: int
    # That any of the comparisons would come out so by luck, at most.
    chance: float
    first_seen: Optional[str]


class SuspectNode(Suspect, frozen=True, kw_only=True):
    node: str
    compared_with: Literal["all jobs", "failed jobs"]
    # These were in the same failed jobs, so the bad one may be any of them.
    inseparable_from: Optional[str]


class SuspectVersion(Suspect, frozen=True, kw_only=True):
    # Such as "ucx" or "module openmpi".
    software: str
    version: str


class AdminChange(Struct, frozen=True, kw_only=True):
    cause: str
    text: str
    command: Optional[str]
    # The suspects, if most of the jobs ran on them.
    nodes: Optional[str]
    jobs: int
    node_hours: Optional[float]


class Totals(Struct, frozen=True, kw_only=True):
    jobs: int
    failed: int
    succeeded: int
    # Nothing says how they ended, as is usual for the output of a job that went well.
    no_sign_of_failure: int
    with_nodes: int
    without_output: int
    first_ended: Optional[str]
    last_ended: Optional[str]
    # None unless some jobs are more than a week older than the last.
    new_since: Optional[str]


class Overview(Struct, frozen=True, kw_only=True):
    schema: Literal[1] = 1
    verb: Literal["jobs"] = "jobs"
    totals: Totals
    causes: list[CauseTally]
    other_endings: list[EndingTally]
    unrecognised: list[ErrorTally]
    suspect_nodes: list[SuspectNode]
    suspect_versions: list[SuspectVersion]
    admin_change: Optional[AdminChange]
    notes: list[str]
    unreadable: list[Unreadable]
    jobs_read: int
    files_passed_over: int
    jobs: list[JobSummary]
