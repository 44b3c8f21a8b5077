"""The verdict. These types are the public JSON format, so fields are only ever added."""

from typing import Literal, Optional, Union

from msgspec import Struct

from mpidoctor.record.memory import Memory

Confidence = Literal["confirmed", "likely", "possible"]
Transport = Literal["rdma", "tcp", "shared-memory"]
Verdict = Literal["confirmed", "likely", "possible", "ruled-out", "unsupported"]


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
    # Such as "0-1,3". None when the evidence names no rank.
    ranks: Optional[str] = None
    # The summary's numbers, by name.
    values: dict[str, Union[int, float]] = {}
    # The job failed, but not because of this.
    is_aside: bool = False
    # It costs time, and would not end the job.
    only_slows: bool = False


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


class RouteGroup(Struct, frozen=True, kw_only=True):
    """Nodes whose ranks reach the network in the same way."""

    nodes: str = ""
    count: int = 0
    # Such as "pml ucx", "ch4:ofi" or "NCCL". None if the job's is not known.
    component: Optional[str] = None
    # Of libfabric.
    provider: Optional[str] = None
    transport: Optional[Transport] = None
    # Such as "mlx5_0:1" or "cxi0".
    ports: tuple[str, ...] = ()
    basis: Literal["seen", "predicted", "guessed"] = "guessed"
    # The job is meant to take it, and cannot.
    is_blocked: bool = False


class RankGroup(Struct, frozen=True):
    """Ranks that stand at the same place."""

    # Such as "0-1,3". Empty for processes whose rank is not known.
    ranks: str
    count: int
    nodes: str
    # The MPI call, or else the system call. None if they are in neither, or it was not seen.
    call: Optional[str]
    # Innermost first, such as "solve (heat.f90:88)". Those inside the MPI call are left out.
    frames: list[str]
    # The program's own file and line, or its function where it has no line numbers.
    site: Optional[str] = None
    # in-mpi, polling, blocked, sleeping, running, stopped, ended or unknown.
    state: str = "unknown"
    # What a system call waits for.
    file: Optional[str] = None


class Note(Struct, frozen=True):
    """Worth knowing, but not a cause."""

    id: str
    text: str
    nodes: Optional[str] = None
    evidence: list[Evidence] = []
    # Of a `setting-ignored` note: the variables that have no effect at all.
    ignored_settings: list[str] = []


class Weight(Struct, frozen=True):
    """One signal behind a candidate. Of each `group`, only the strongest `counts`."""

    key: str
    group: str
    grade: str
    log_odds: float
    counts: bool
    text: str


class Weighing(Struct, frozen=True):
    """How a candidate came by its `chance`: its prior, its signals and its strongest rival."""

    cause: str
    verdict: Verdict
    prior_log_odds: float
    signals: list[Weight]
    rival: Optional[str]
    chance: float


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
    # None when the evidence does not say.
    job_failed: Optional[bool] = None
    # What ended the job, when that is known and is none of our causes.
    ended_by: Optional[Literal["program", "outside"]] = None
    first_error: Optional[Evidence] = None
    # What carried a watched job's messages, where the record tells.
    transport: Optional[Transport] = None
    # The largest group of nodes first.
    routes: list[RouteGroup] = []
    # Of a watched job, or from the scheduler's accounting.
    memory: Optional[Memory] = None
    # Where the ranks stood when they were last looked at, the odd group first.
    rank_groups: list[RankGroup] = []
    # Best first. None unless --why was given.
    why: Optional[list[Weighing]] = None

    @property
    def main_findings(self) -> list[Finding]:
        """All but those that only stand beside a failure."""
        return [each for each in self.findings if not each.is_aside]
