"""What the tracer saw in all ranks, with its symbols resolved."""

from typing import Optional

from msgspec import Struct

from mpidoctor.record.calls import Handles, RankCalls
from mpidoctor.record.nodesets import process_name


class Frame(Struct, frozen=True, omit_defaults=True):
    module: str = ""
    address: int = 0
    function: Optional[str] = None
    file: Optional[str] = None
    line: Optional[int] = None


class StaleUse(Struct, frozen=True, kw_only=True):
    """One call site's transfers through registrations whose memory had been unmapped."""

    function: Optional[str] = None
    # An index into Trace.sites.
    site: Optional[int] = None
    times: int = 1
    largest_bytes: int = 0
    # The adapter was seen to write to the old pages.
    was_written: bool = False


class TracedProcess(Struct, frozen=True, kw_only=True):
    node: str = ""
    pid: int = 0
    rank: Optional[int] = None
    executable: str = ""
    # As Unix time. All other times count from it.
    started: Optional[float] = None
    seconds: float = 0
    # When its histories were taken.
    times: list[float] = []
    objects: dict[str, int] = {}
    # None when it was not tested.
    sees_mmap: Optional[bool] = None
    dropped: int = 0
    # None if it made no MPI call that was recorded.
    calls: Optional[RankCalls] = None
    handles: list[Handles] = []
    stale_uses: list[StaleUse] = []
    # Whether any registered buffer was watched for that, and whether any could not be.
    watched_buffers: bool = False
    missed_buffers: bool = False
    # The loaded libraries whose verbs calls go past the tracer.
    unseen_libraries: list[str] = []

    @property
    def who(self) -> str:
        return process_name(self.node, self.pid, self.rank)


class Holding(Struct, frozen=True, kw_only=True):
    """What one stack holds in one process."""

    # An index into Trace.processes.
    process: int = 0
    live_bytes: int = 0
    live_count: int = 0
    peak_bytes: int = 0
    peak_count: int = 0
    # (seconds, live bytes), only where the bytes changed.
    changes: list[tuple[float, int]] = []


class Stack(Struct, frozen=True, kw_only=True):
    # pinned, heap or mmap.
    kind: str = "heap"
    # Innermost first.
    frames: list[Frame] = []
    holdings: list[Holding] = []


class FailedCall(Struct, frozen=True, kw_only=True):
    process: int = 0
    call: str = ""
    errno: int = 0
    count: int = 1
    seconds: float = 0
    arguments: dict[str, int] = {}
    frames: list[Frame] = []


class Trace(Struct, kw_only=True):
    processes: list[TracedProcess] = []
    stacks: list[Stack] = []
    failures: list[FailedCall] = []
    # Where MPI calls were made, each innermost first.
    sites: list[list[Frame]] = []
    # Why the job ran untraced.
    skipped: Optional[str] = None
    # The files that could not be read, each with the reason.
    unreadable: dict[str, str] = {}
    # Of the tables that this was made from, which change for as long as the job runs.
    checksum: int = 0

    def site(self, index: Optional[int]) -> list[Frame]:
        return self.sites[index] if index is not None and 0 <= index < len(self.sites) else []

    def __post_init__(self) -> None:
        users = [each.process for stack in self.stacks for each in stack.holdings]
        users += [failure.process for failure in self.failures]
        if not all(0 <= index < len(self.processes) for index in users):
            raise ValueError("the trace names a process that it does not have")
