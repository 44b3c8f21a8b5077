"""What it means that a rank stays in an MPI call."""

from __future__ import annotations

import re
from enum import Enum
from functools import cache


class Waits(Enum):
    # For one or some peers, or for a request that could be anything.
    FOR_PEERS = "peers"
    # For every rank of a communicator.
    FOR_ALL = "all"
    # For the launcher and all ranks.
    TO_START = "start"
    # It returns at once, so a rank that is always found there calls it in a loop.
    POLLING = "polling"
    # Perhaps for a file system, another job or nobody.
    UNKNOWN = "unknown"


_KINDS = {
    Waits.FOR_PEERS: (
        "recv|mrecv|[sr]?send|sendrecv(?:_replace)?|m?probe|wait(?:all|any|some)?|buffer_detach"
        "|win_(?:lock|unlock|flush)(?:_local)?(?:_all)?|win_(?:start|complete|wait)"
    ),
    Waits.FOR_ALL: (
        "barrier|bcast|(?:all)?reduce|reduce_scatter(?:_block)?|(?:ex)?scan|scatterv?"
        "|(?:neighbor_)?(?:(?:all)?gatherv?|alltoall[vw]?)|finalize"
        "|comm_(?:dup(?:_with_info)?|split(?:_type)?|create(?:_group)?|free)"
        "|cart_(?:create|sub)|(?:dist_)?graph_create(?:_adjacent)?|intercomm_(?:create|merge)"
        "|win_(?:create(?:_dynamic)?|allocate(?:_shared)?|fence|free)"
    ),
    Waits.TO_START: "init(?:_thread)?|session_init",
    Waits.POLLING: "test(?:all|any|some)?|im?probe|request_get_status|win_test|parrived",
}


@cache
def waits_of(call: str) -> Waits:
    name = call.removeprefix("MPI_").lower()
    return next(
        (kind for kind, names in _KINDS.items() if re.fullmatch(names, name)), Waits.UNKNOWN
    )
