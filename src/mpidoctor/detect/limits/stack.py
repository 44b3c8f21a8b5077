"""Whether a stack overflowed in the rank that crashed first, and what size to give it."""

from __future__ import annotations

import math
import signal as signals
from collections.abc import Iterator

from mpidoctor.detect.evidence.at_death import gauges_at_death, memory_of_node
from mpidoctor.detect.evidence.gauges import limit_of
from mpidoctor.detect.evidence.overflows import (
    Overflow,
    Sign,
    had_handler,
    is_other_fault,
    overflow_in,
    size_of,
)
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.processes import RankProcess
from mpidoctor.detect.evidence.watched_job import Manner, WatchedJob
from mpidoctor.detect.limits.stack_sizes import Sharing, has_openmp, sharing_of, stack_cures
from mpidoctor.detect.signal import Grade, Phrase, Signal, phrase, signal
from mpidoctor.probe.resources import STACK_SIZE

CAUSE = "stack-limit"
CAUSES = (CAUSE, "oversized-request")
# The note on a segmentation fault that may or may not be an overflow.
UNDECIDED = "stack-not-read"


def detect_stack_overflows(parsed: ParsedCase) -> Iterator[Signal]:
    seen = {message.hit.signature for message in parsed.messages}
    for job in parsed.jobs:
        failure = job.failure
        if not (failure and job.has_failed) or failure.manner is Manner.STOPPED:
            continue
        has_spoken = "segfault-handled" in seen
        # A handler may have turned the fault into an exit. A runtime may also have got over it.
        is_told = has_spoken or "segfault" in seen
        ranks = [x for x in failure.ranks if _has_crashed(x) or (is_told and _faults_of(x))]
        sharing = sharing_of(job, ranks)
        found = [each for x in ranks if (each := _of_rank(x, job, sharing[x.node], has_spoken))]
        if raising := [each for each in found if each.grade.raises]:
            yield _one_for_all(raising)
        elif found:
            yield found[0]
        elif ranks and "crash-at-null" not in seen:
            yield from _undecided(ranks[0], job, sharing[ranks[0].node])


def _has_crashed(rank: RankProcess) -> bool:
    return rank.fatal_signal == signals.SIGSEGV


def _faults_of(rank: RankProcess) -> bool:
    return bool(rank.exit and rank.exit.stacks and rank.exit.stacks.faults)


def _one_for_all(found: list[Signal]) -> Signal:
    best = max(found, key=lambda each: each.log_odds)
    alike = [each for each in found if each.cause == best.cause]
    ranks = frozenset().union(*(each.ranks for each in alike))
    return best._replace(ranks=ranks).on(*(node for each in alike for node in each.nodes))


def _of_rank(
    rank: RankProcess, job: WatchedJob, sharing: Sharing, has_handler_spoken: bool
) -> Signal | None:
    stacks, limit = rank.exit and rank.exit.stacks, limit_of(rank, STACK_SIZE, "")
    if rank.exit is None or limit is None:
        return None
    is_unhandled = had_handler(rank.exit) and not has_handler_spoken
    if stacks:
        overflow = overflow_in(stacks, limit, is_unhandled)
    else:
        # Only the output can show then that no handler ran, and `wrap` keeps none.
        is_open = is_unhandled and bool(job.ending and job.ending.line_times)
        overflow = _presumed(rank, limit) if is_open else None
    if overflow is None:
        if not (stacks and is_other_fault(stacks)):
            return None
        address = stacks.faults[0].address
        where = None if address is None else f"{address:#x}"
        return signal(Grade.EXCLUDES, CAUSE, "stack-had-room", who=rank.who, address=where)
    grade = Grade.PROOF if overflow.sign in (Sign.SEEN, Sign.FULL) else Grade.STRONG
    if overflow.sign is Sign.UNHANDLED:
        if any(x.is_size and x.is_spent for x in gauges_at_death(rank, rank.last)):
            return None  # Another limit can have kept the stack from growing.
        grade = grade if stacks and stacks.is_searched else Grade.FITS
    if (overflow.wanted_bytes or 0) > memory_of_node(rank):
        found = signal(
            Grade.STRONG,
            "oversized-request",
            "oversized-frame",
            who=rank.who,
            wanted_bytes=overflow.wanted_bytes,
            node_bytes=int(memory_of_node(rank)),
        )
    else:
        sizes = _sizes(rank, overflow, limit)
        found = signal(
            grade,
            CAUSE,
            "stack-unusable" if overflow.sign is Sign.UNHANDLED else "stack-overflowed",
            who=rank.who,
            stack=_stack_words(rank, overflow, sizes),
            wanted_bytes=overflow.wanted_bytes,
            is_recursion=overflow.is_recursion,
            **stack_cures(rank, job, sharing, overflow, max(sizes, default=0)),
        )
    return found._replace(is_about_failure=True, ranks=rank.ranks).on(rank.node)


def _undecided(rank: RankProcess, job: WatchedJob, sharing: Sharing) -> Iterator[Signal]:
    limit = limit_of(rank, STACK_SIZE, "")
    if limit is None or not (overflow := _presumed(rank, limit)):
        return
    size = max(_sizes(rank, overflow, limit), default=0)
    cure = stack_cures(rank, job, sharing, overflow, size)["cure"]
    is_main = overflow.is_main
    found = signal(Grade.SUPPORTS, CAUSE, UNDECIDED, who=rank.who, is_main=is_main, cure=cure)
    yield found._replace(log_odds=0.0, note_id=UNDECIDED).on(rank.node)


def _presumed(rank: RankProcess, limit: float) -> Overflow | None:
    """The overflow that the crash would be, if it was one."""
    stacks = rank.exit and rank.exit.stacks
    may_be_main = stacks.is_in_main_thread if stacks else limit != math.inf
    if may_be_main:
        return None if limit == math.inf else Overflow(Sign.UNHANDLED, True)
    return Overflow(Sign.UNHANDLED, False) if has_openmp(rank) else None


def _sizes(rank: RankProcess, overflow: Overflow, limit: float) -> list[int]:
    """Of the stack that overflowed, or of all that may have."""
    if overflow.is_main:
        return [int(limit)]
    stacks = rank.exit and rank.exit.stacks
    own = [overflow.stack] if overflow.stack else stacks.threads if stacks else []
    return sorted(set(map(size_of, own)))


def _stack_words(rank: RankProcess, overflow: Overflow, sizes: list[int]) -> Phrase:
    if overflow.is_main:
        return phrase("main-stack", limit_bytes=sizes[0])
    return phrase(
        "thread-stack",
        limit_bytes=min(sizes, default=None),
        largest_bytes=sizes[-1] if len(sizes) > 1 else None,
        has_openmp=has_openmp(rank),
    )
