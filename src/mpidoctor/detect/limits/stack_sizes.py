"""The size to give a stack that overflowed: ample, and yet no danger to the node."""

from __future__ import annotations

import math
import re
from collections import Counter
from typing import NamedTuple

from mpidoctor.detect.evidence.at_death import gauges_at_death, last_states
from mpidoctor.detect.evidence.gauges import MIB, Gauge, node_gauges, request_gauge
from mpidoctor.detect.evidence.job_memory import node_memory_of
from mpidoctor.detect.evidence.overflows import (
    Overflow,
    size_of,
)
from mpidoctor.detect.evidence.processes import RankProcess
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.detect.limits.origins import origin_of
from mpidoctor.detect.signal import Phrase, phrase
from mpidoctor.probe.records.node import UNLIMITED
from mpidoctor.probe.resources import STACK_SIZE

_OPENMP = re.compile(r"/lib(?:gomp|i?omp5?|nvomp|craymp|xlsmp)\b")
# The array that was seen is seldom the only one.
_MARGIN, _LEAST_MARGIN, _USUAL_BYTES = 4, 1.25, 256 * MIB
# Endless recursion fills whatever it is given, so all stacks together get this of the free memory.
_SHARE_OF_ROOM = 0.25


class Sharing(NamedTuple):
    """What the ranks of one node have to share."""

    ranks: int
    request: Gauge | None


def sharing_of(job: WatchedJob, failed: list[RankProcess]) -> dict[str, Sharing]:
    """By name, for the nodes of these ranks."""
    counts, submission = Counter(x.node for x in job.processes), job.record.manifest.submission
    return {
        name: Sharing(counts[name], request_gauge(node_memory_of(watch, submission)))
        for name, watch in {rank.node: rank.watch for rank in failed}.items()
    }


def has_openmp(rank: RankProcess) -> bool:
    return any(map(_OPENMP.search, rank.watch.mapped_files))


def stack_cures(
    rank: RankProcess, job: WatchedJob, sharing: Sharing, overflow: Overflow, size: int
) -> dict[str, Phrase]:
    """Phrases that carry the remedies, by their names as values. `size` is the stack's now."""
    limit, wanted = rank.process.limits[STACK_SIZE.name], overflow.wanted_bytes or 0
    most = _most_for_a_stack(rank, sharing, wanted)
    if limit.hard != UNLIMITED and (overflow.is_main or not has_openmp(rank)):
        if limit.hard <= max(size, wanted):
            report, submission = rank.watch.report, job.record.manifest.submission
            origin = None
            if report and limit.soft == limit.hard and not overflow.is_recursion:
                origin = origin_of(STACK_SIZE, report, submission, limit)
            return {"cure": phrase("stack-at-hard-limit", hard_bytes=limit.hard, origin=origin)}
        most = min(most, limit.hard)
    if most <= max(size, wanted):
        return {"cure": phrase("no-room-for-stack")}
    usual = max(_USUAL_BYTES, 1 << (_MARGIN * max(size, wanted) - 1).bit_length())
    cures = {"cure": _larger(rank, overflow, min(usual, most), is_second=False)}
    if most >= 2 * usual and not (wanted or overflow.is_recursion):
        cures["second_cure"] = _larger(rank, overflow, most, is_second=True)
    return cures


def _most_for_a_stack(rank: RankProcess, sharing: Sharing, wanted: int) -> int:
    """The largest size, in whole MiB, that the node's memory and the rank's address space allow."""
    stacks = rank.exit and rank.exit.stacks
    threads = max(rank.peak("threads") or 1, len(stacks.threads) + 1 if stacks else 1)
    ranks, requested = sharing
    gauges = list(node_gauges(rank.node, rank.watch.report, last_states(rank)))
    gauges += [requested] if requested and requested.room > 0 else []
    room = min((x.room for x in gauges if x.cause == "out-of-memory"), default=4 * _USUAL_BYTES)
    share = _SHARE_OF_ROOM * room / ranks / (threads if has_openmp(rank) else 1)
    # What the program was seen to ask for, it would take on the heap as well.
    most = max(2 ** math.floor(math.log2(max(share, 1))), min(_LEAST_MARGIN * wanted, room))
    # The soft limit is also the size of each new thread's stack, which is reserved at once.
    for gauge in gauges_at_death(rank, rank.last):
        if gauge.cause in ("address-space-limit", "overcommit-limit"):
            sharers = ranks if gauge.cause == "overcommit-limit" else 1
            most = min(most, gauge.room / (2 * threads * sharers))
    return int(most) // MIB * MIB


def _larger(rank: RankProcess, overflow: Overflow, size: int, is_second: bool) -> Phrase:
    """Return the remedy that raises the main stack and OpenMP's, which run the same code."""
    limit, stacks = rank.process.limits[STACK_SIZE.name], rank.exit and rank.exit.stacks
    threads = max(map(size_of, stacks.threads), default=0) if stacks else 0
    for_openmp = has_openmp(rank) and (size > threads or not overflow.is_main)
    is_allowed = limit.hard == UNLIMITED or size <= limit.hard
    for_main = not for_openmp or (limit.soft != UNLIMITED and limit.soft < size and is_allowed)
    key = "larger-stacks" if for_main else "larger-openmp-stacks"
    return phrase(
        key if for_openmp else "larger-stack",
        stack_bytes=size,
        kib=str(size >> 10),
        mib=str(size >> 20),
        is_second=is_second,
        is_recursion=overflow.is_recursion,
    )
