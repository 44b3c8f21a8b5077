"""A rank's MPI calls and handles, as the tracer kept them. A `site` indexes Trace.sites."""

from typing import Optional

from msgspec import Struct

RECEIVE, PROBE, SEND, SYNCHRONOUS_SEND = "receive", "probe", "send", "synchronous-send"
COLLECTIVE, UNKNOWN = "collective", "unknown"
WORLD = 1
# Messages between two ranks are counted in this many lanes, since tags have no bound.
LANES = 61


class Operation(Struct, frozen=True, array_like=True):
    """One thing that a call waits for."""

    action: str = UNKNOWN
    # The same on all its ranks.
    communicator: int = 0
    # A rank of the world, or a collective's root as it was given. None is a wildcard.
    peer: Optional[int] = None
    tag: Optional[int] = None
    # The elements of a send, or a collective's number on its communicator, from 1.
    count: int = 0

    @property
    def lane(self) -> Optional[int]:
        return None if self.tag is None else (self.communicator + self.tag) % LANES


class Call(Struct, frozen=True, array_like=True):
    function: str = ""
    site: Optional[int] = None
    # When it began.
    seconds: float = 0
    # Those of the requests in a wait are kept only until it returns.
    operations: list[Operation] = []
    has_returned: bool = False
    # Other calls were made inside it, so it may wait for anything.
    is_opaque: bool = False


class Collective(Struct, frozen=True, array_like=True):
    function: str = ""
    root: Optional[int] = None
    site: Optional[int] = None


class Communicator(Struct, frozen=True, array_like=True):
    id: int = 0
    size: int = 0
    # How many the rank has begun on it, and the last of them, oldest first.
    collectives: int = 0
    recent: tuple[Collective, ...] = ()


class Unreceived(Struct, frozen=True, array_like=True):
    """Messages that were sent to a rank in one lane, and for which no receive has returned."""

    source: int = 0
    lane: int = 0
    count: int = 0
    # False if receives with a wildcard may have taken some.
    is_certain: bool = True
    # Of the last one that was sent.
    communicator: int = 0
    tag: int = 0


class RankCalls(Struct, frozen=True, kw_only=True, omit_defaults=True):
    # Equal in the ranks of one world. None where they cannot be told from another world's.
    world: Optional[int] = None
    rank: int = 0
    size: int = 1
    # Oldest first.
    recent: list[Call] = []
    communicators: list[Communicator] = []
    # Its requests to receive that are still open.
    receives: list[Operation] = []
    unreceived: list[Unreceived] = []
    # False if those two lists, or its sends in the others' lists, may have gaps.
    is_counted: bool = True
    # Under MPI_THREAD_MULTIPLE: whether several threads have made calls, and the files in which
    # its threads began.
    calls_from_threads: bool = False
    thread_modules: list[str] = []


class Handles(Struct, frozen=True, kw_only=True):
    """The communicators, datatypes, windows or requests that one call site has made."""

    function: str = ""
    site: Optional[int] = None
    peak: int = 0
    # (seconds, how many were live), evenly spread, and then the last value.
    history: list[tuple[float, int]] = []
