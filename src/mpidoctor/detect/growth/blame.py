"""Which cause a growing call site shows, and how surely."""

from __future__ import annotations

import re
from typing import NamedTuple

from mpidoctor.detect.evidence.call_paths import APPLICATION, MPI, RUNTIME
from mpidoctor.detect.evidence.call_sites import CallSite
from mpidoctor.detect.signal import Grade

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


CAUSES = ("heap-growth", "regcache-growth", "handle-leak", "message-flood", "queue-pair-memory")


class Blame(NamedTuple):
    grade: Grade
    cause: str
    # The key of the sentence that says why.
    reason: str
    # A cause that fits the same stack as well.
    rival: str | None = None


def blame(site: CallSite) -> Blame:
    call = site.path.mpi_call or ""
    functions = " ".join(frame.function or "" for frame in site.frames if frame.module)
    if site.path.owner == APPLICATION or call == "MPI_Alloc_mem":
        if site.is_pinned:
            return Blame(Grade.STRONG, "regcache-growth", "program-registers")
        return Blame(Grade.PROOF, "heap-growth", "program-holds")
    if _CONNECTING.search(functions):
        return Blame(Grade.SUPPORTS, "queue-pair-memory", "connections-hold")
    if _UNEXPECTED.search(functions):
        return Blame(Grade.PROOF, "message-flood", "unmatched-messages-hold")
    if _MAKES_OBJECT.fullmatch(call):
        return Blame(Grade.PROOF, "handle-leak", "objects-hold")
    if _CACHE.search(functions) and not _POOL.search(functions):
        grade = Grade.PROOF if site.is_pinned else Grade.STRONG
        return Blame(grade, "regcache-growth", "cache-holds")
    if site.is_pinned and not _POOL.search(functions):
        return Blame(Grade.STRONG, "regcache-growth", "something-keeps-registrations")
    return _blame_by_call(call, bool(_PROGRESS.search(functions)), site.path.owner)


def _blame_by_call(call: str, is_in_progress: bool, owner: str) -> Blame:
    """The blame for a stripped library, which shows little more than the call that entered it."""
    if _MAKES_REQUEST.fullmatch(call) and not is_in_progress:
        return Blame(Grade.PROOF, "handle-leak", "requests-hold")
    if _RECEIVES.fullmatch(call) and is_in_progress:
        return Blame(
            Grade.STRONG if owner == MPI else Grade.PROOF, "message-flood", "waiting-holds"
        )
    if _RECEIVES.fullmatch(call) or _MOVES_DATA.search(call):
        # All calls draw on one pool of requests, which grows in whichever finds it empty.
        return Blame(Grade.FITS, "message-flood", "messages-or-requests-hold", rival="handle-leak")
    reason = "unseen-caller-holds" if owner == RUNTIME else "library-holds"
    return Blame(Grade.STRONG, "heap-growth", reason)
