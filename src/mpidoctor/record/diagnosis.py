"""The verdict. These types are the public JSON format, so fields are only ever added."""

from typing import Literal, Optional

from msgspec import Struct

Confidence = Literal["confirmed", "likely", "possible"]


class Evidence(Struct, frozen=True):
    """A line of output, a stated fact or a measurement."""

    text: str
    source: Optional[str] = None
    line: Optional[int] = None
    count: int = 1


class Remedy(Struct, frozen=True):
    """Something to do. `command` is spelled for the job's launcher."""

    text: str
    who: Literal["user", "admin"]
    cost: str
    command: Optional[str] = None
    applies_to: Optional[str] = None
    settings: dict[str, str] = {}
    leaves_fast_network: bool = False
    # It is for a library or scheduler that the job was not seen to use.
    needs_unseen_component: bool = False


class Finding(Struct, frozen=True):
    """A cause that the evidence points to. `count` is how often its leading message appears."""

    cause: str
    confidence: Confidence
    summary: str
    nodes: Optional[str]
    evidence: list[Evidence]
    remedies: list[Remedy]
    next_checks: list[str]
    title: str = ""
    count: int = 1
    # For growth: the time from the last sample until the first limit is met.
    seconds_left: Optional[float] = None


class RuledOut(Struct, frozen=True):
    """A cause that the evidence excludes. `was_suspected` is false for a routine check."""

    cause: str
    why: str
    was_suspected: bool = True


class NodeGroup(Struct, frozen=True):
    """Measured nodes that are alike in all that should not differ within a job."""

    nodes: str
    count: int
    traits: dict[str, str]


class Note(Struct, frozen=True):
    """Worth knowing, but not a cause."""

    id: str
    text: str
    nodes: Optional[str] = None
    evidence: list[Evidence] = []


class Difference(Struct, frozen=True):
    """Between a run that worked and one that failed. None means that it was not set."""

    what: str
    good: Optional[str]
    bad: Optional[str]


class Diagnosis(Struct, frozen=True, kw_only=True):
    """Findings best first, what is ruled out, notes, and the versions that are known."""

    schema: Literal[1] = 1
    findings: list[Finding]
    ruled_out: list[RuledOut]
    notes: list[Note]
    stack: dict[str, str]
    node_groups: list[NodeGroup] = []
    # Most telling first. None unless a good run was given to compare with.
    differences: Optional[list[Difference]] = None
