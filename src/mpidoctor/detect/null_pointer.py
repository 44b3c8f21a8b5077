"""Whether a crash was the program's own use of a null pointer."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.processes import RankProcess
from mpidoctor.detect.signal import PROGRAM, Grade, Signal, signal

NULL_POINTER = "null-pointer"
# A field or an element behind a null pointer lies in the first page.
_PAGE = 4 << 10


def detect_null_pointers(parsed: ParsedCase) -> Iterator[Signal]:
    """It weighs nothing against a cause, since a refused allocation gives a null pointer too."""
    seen = {message.hit.signature for message in parsed.messages}
    failed = [x for job in parsed.jobs if job.failure and job.has_failed for x in job.failure.ranks]
    at_null = [rank for rank in failed if _faulted_at_null(rank)]
    # Only a backtrace can show that it was inside MPI, so the watcher counts where there is none.
    is_shown = "null-pointer-outside-mpi" in seen or (at_null and "fault-address" not in seen)
    if is_shown and parsed.job_failed:
        who = at_null[0].who if at_null else "a rank"
        found = signal(Grade.NOTE, PROGRAM, NULL_POINTER, who=who, is_unwatched=not parsed.jobs)
        yield found._replace(note_id="application-crash")


def _faulted_at_null(rank: RankProcess) -> bool:
    stacks = rank.exit and rank.exit.stacks
    faults = stacks.faults if stacks and rank.fatal_signal else []
    return any(each.address is not None and each.address < _PAGE for each in faults)
