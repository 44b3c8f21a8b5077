"""Which cause a growing call site shows, and how surely."""

from __future__ import annotations

import re
from typing import NamedTuple

from mpidoctor.diagnose.measurement import Result
from mpidoctor.diagnose.traced.holders import Holder
from mpidoctor.diagnose.traced.owners import APPLICATION, MPI, RUNTIME

_CACHE = re.compile(r"rcache|mr_cache|dreg_")
_POOL = re.compile(r"mpool_grow|free_list_grow|bufpool_grow|vbuf")
_UNEXPECTED = re.compile(r"unexp|append_frag_to_list|recv_frag_callback_match|ucp_eager_\w*handler")
_PROGRESS = re.compile(r"progress", re.IGNORECASE)
_CONNECTING = re.compile(r"wireup|ep_create|add_procs|endpoint_\w*connect|create_qp")
_MAKES_OBJECT = re.compile(
    r"MPI_(?:Comm_(?:i?dup|split|create|group)\w*|(?:Cart|Graph|Dist_graph|Intercomm)_"
    r"(?:create|sub|merge)\w*|Type_(?!free|size|get)\w+|Group_(?!free|translate)\w+"
    r"|Win_(?:create|allocate|attach)\w*|(?:Info|Op)_(?:create|dup)|File_open|\w+_init)"
)
_MAKES_REQUEST = re.compile(r"MPI_I(?!nit|nfo|nter|m?probe)\w+")
_RECEIVES = re.compile(r"MPI_(?:Recv|I?m?probe|Barrier|Wait\w*|Test\w*)", re.IGNORECASE)
_MOVES_DATA = re.compile(r"send|bcast|reduce|gather|scatter|alltoall|scan", re.IGNORECASE)


class Blame(NamedTuple):
    result: Result
    cause: str
    why: str
    # A cause that fits the same stack as well.
    rival: str | None = None


def blame(holder: Holder) -> Blame:
    call = holder.path.mpi_call or ""
    functions = " ".join(frame.function or "" for frame in holder.frames)
    if holder.path.owner == APPLICATION or call == "MPI_Alloc_mem":
        if holder.is_pinned:
            return Blame("risk", "regcache-growth", "The program asks for these itself.")
        return Blame("fault", "heap-growth", "The memory is the application's own, not MPI's.")
    if _CONNECTING.search(functions):
        return Blame("suspect", "queue-pair-memory", "It goes to new connections.")
    if _UNEXPECTED.search(functions):
        return Blame("fault", "message-flood", "These are messages that no receive has matched.")
    if _MAKES_OBJECT.fullmatch(call):
        return Blame("fault", "handle-leak", f"What {call} creates is not freed.")
    if _CACHE.search(functions) and not _POOL.search(functions):
        result: Result = "fault" if holder.is_pinned else "risk"
        return Blame(result, "regcache-growth", "The registration cache keeps them.")
    if holder.is_pinned and not _POOL.search(functions):
        return Blame("risk", "regcache-growth", "The stack does not show what keeps them.")
    return _blame_by_call(call, bool(_PROGRESS.search(functions)), holder.path.owner)


def _blame_by_call(call: str, is_in_progress: bool, owner: str) -> Blame:
    """A stripped library shows little more than the call that entered it."""
    if _MAKES_REQUEST.fullmatch(call) and not is_in_progress:
        return Blame("fault", "handle-leak", "Requests are started, and not completed or freed.")
    if _RECEIVES.fullmatch(call) and is_in_progress:
        why = "A call that only waits or receives keeps memory for messages that came unasked."
        return Blame("risk" if owner == MPI else "fault", "message-flood", why)
    if _RECEIVES.fullmatch(call) or _MOVES_DATA.search(call):
        # All calls draw on one pool of requests, which grows in whichever finds it empty.
        why = "Messages pile up, or requests are never completed: the stack does not show which."
        return Blame("candidate", "message-flood", why, rival="handle-leak")
    if owner == RUNTIME:
        return Blame("risk", "heap-growth", "The stack does not reach the caller.")
    return Blame("risk", "heap-growth", f"It is held by {owner}; the stack does not show for what.")
