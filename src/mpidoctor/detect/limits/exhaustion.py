"""Which limit refused the rank that failed first. Being near one is no cause."""

from __future__ import annotations

import math
import signal as signals
from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.detect.evidence.at_death import gauges_at_death, launcher_gauge, memory_of_node
from mpidoctor.detect.evidence.call_paths import call_path, call_stack
from mpidoctor.detect.evidence.fabrics import hides_pinning
from mpidoctor.detect.evidence.gauges import Gauge, fullest_ranks
from mpidoctor.detect.evidence.parsed_case import JobEnd, ParsedCase
from mpidoctor.detect.evidence.processes import RankProcess
from mpidoctor.detect.evidence.refusals import Aftermath, Refusal
from mpidoctor.detect.evidence.watched_job import Manner
from mpidoctor.detect.limits import connections
from mpidoctor.detect.limits.origins import origin_of
from mpidoctor.detect.signal import POINTS_TO, Grade, Phrase, Signal, phrase, signal
from mpidoctor.probe.resources import (
    ADDRESS_SPACE,
    DATA_SIZE,
    MAPPINGS,
    MEMLOCK,
    OPEN_FILES,
    PROCESSES,
)

CAUSES = (
    "address-space-limit",
    "map-count-limit",
    "overcommit-limit",
    "memlock-limit",
    "open-files-limit",
    "process-limit",
    "adapter-limit",
    "shm-space",
)
# Whichever of these refuses an allocation, the program is told the same.
_REFUSE_MEMORY = {"address-space-limit", "map-count-limit", "overcommit-limit"}
# A request of unknown size is taken to be at most this many times what the rank already uses.
_LARGEST_STEP = 8
# An unchecked NULL, or mmap's -1, with a field's offset or an index added.
_NULL_REACH = 1 << 26
_ORDER = list(Grade)


class Fit(NamedTuple):
    gauge: Gauge
    refusal: Refusal
    # The numbers show that this limit refused it, and not merely that it can have.
    is_exact: bool


def detect_exhaustion(parsed: ParsedCase) -> Iterator[Signal]:
    """For each cause and node, the gravest signal about the ranks that failed first."""
    for end in parsed.job_ends:
        if end.job.failure is None:
            continue
        ranks = end.job.failure.ranks
        if end.job.failure.manner is Manner.STOPPED and not end.refusals:
            # All ranks are in question then, and only to show how near a limit any was.
            ranks = [rank for _, own in end.job.by_node for rank in fullest_ranks(own)]
        found = [each for rank in ranks for each in _of_rank(rank, end, parsed)]
        if gauge := launcher_gauge(end.job):
            found += _refused([gauge], None, end, parsed)
            if gauge.room <= gauge.near:
                found.append(_signal(Grade.SUPPORTS, gauge, None, end, "near-at-death"))
        doubted = {each.cause for each in found if each.grade is not Grade.CLEARS}
        gravest: dict[object, Signal] = {}
        for each in sorted(found, key=lambda each: _ORDER.index(each.grade)):
            if each.grade is Grade.NOTE or (each.grade is Grade.CLEARS and each.cause in doubted):
                continue
            place = (each.cause, None if each.grade is Grade.CLEARS else each.nodes)
            kept = gravest.setdefault(place, each)
            if kept.grade is each.grade:
                gravest[place] = kept._replace(ranks=kept.ranks | each.ranks)
        yield from gravest.values()


def _of_rank(rank: RankProcess, end: JobEnd, parsed: ParsedCase) -> Iterator[Signal]:
    # A rank that was told of a refusal may free what it has before it exits.
    peaks, lasts = (list(gauges_at_death(rank, read)) for read in (rank.peak, rank.last))
    # A peak above the limit is from before the limit was lowered.
    spent = {gauge.unit: gauge for gauge in lasts if gauge.rank and gauge.is_spent}
    peaks = [spent.get(x.unit, x) if x.used > x.limit else x for x in peaks]
    yield from _refused(peaks, rank, end, parsed)
    for gauge in lasts:
        if gauge.resource is MEMLOCK and not gauge.used and gauge.limit < math.inf:
            if gauge.unit == "pinned" and hides_pinning(rank.watch):
                yield signal(Grade.CLEARS, gauge.cause, "cxi-ignores-memlock")
            elif gauge.unit == "pinned" and not _has_rdma(rank):
                yield signal(Grade.CLEARS, gauge.cause, "nothing-pins")
            elif gauge.unit == "pinned":
                yield signal(Grade.NOTE, gauge.cause, "nothing-pins")
        else:
            grade, key = _without_refusal(gauge, rank, end)
            yield _signal(grade, gauge, rank, end, key)


def _refused(
    gauges: list[Gauge], rank: RankProcess | None, end: JobEnd, parsed: ParsedCase
) -> Iterator[Signal]:
    """A signal for each refusal that a gauge's numbers fit."""
    for refusal in end.refusals:
        is_theirs = refusal.may_be_of(rank) if rank else refusal.message is not None
        if refusal.aftermath is Aftermath.SURVIVED or not is_theirs:
            continue
        fits = [fit for gauge in gauges if (fit := _fit(gauge, refusal, rank))]
        fits = [fit for fit in fits if fit.is_exact] or fits
        for fit in fits:
            is_alone = len({each.gauge.cause for each in fits}) == 1
            is_pointed_to = refusal.causes.get(fit.gauge.cause, 0) >= POINTS_TO
            if refusal.aftermath is Aftermath.UNSURE or not (
                fit.is_exact or (is_alone and is_pointed_to)
            ):
                grade = Grade.FITS
            else:
                # The rdma cgroup's count is the kernel's, however late the rank was read.
                is_counted = fit.gauge.cause == "adapter-limit" and fit.gauge.is_spent
                is_stale = rank and not rank.is_exact and not is_counted
                grade = Grade.STRONG if is_stale else Grade.PROOF
            found = _signal(grade, fit.gauge, rank, end, "refused-at-limit", refusal)
            if rank:
                yield from connections.with_connections(
                    found, fit.gauge, refusal, rank, end, parsed
                )
            else:
                yield found


def _fit(gauge: Gauge, refusal: Refusal, rank: RankProcess | None) -> Fit | None:
    # A queue pair's rings are allocated and mapped before they are pinned.
    is_ring = refusal.causes.get(connections.CAUSE, 0) >= POINTS_TO
    is_allocation = is_ring or bool(_REFUSE_MEMORY & refusal.causes.keys())
    is_memory = gauge.cause in _REFUSE_MEMORY and is_allocation
    if gauge.limit == math.inf or not (gauge.cause in refusal.causes or is_memory):
        return None
    if gauge.resource is MEMLOCK and not gauge.used:
        is_mlock = refusal.message is not None and refusal.message.hit.call == "mlock"
        if is_mlock != (gauge.unit == "locked") or not (is_mlock or _has_rdma(rank)):
            return None
    size = refusal.size_bytes if gauge.is_size else None
    if size is not None and size > memory_of_node(rank):
        return None  # No limit is to blame for a request that the node could never meet.
    if gauge.is_spent or (size is not None and size >= gauge.room):
        return Fit(gauge, refusal, True)
    reach = gauge.near
    if size is None and rank and gauge.resource in (ADDRESS_SPACE, DATA_SIZE):
        reach = max(reach, _LARGEST_STEP * 1024 * (rank.peak("anonymous_kib") or 0))
    elif size is not None and gauge.resource is ADDRESS_SPACE:
        reach = gauge.spent  # The kernel keeps this peak exactly, so nothing was missed.
    return Fit(gauge, refusal, False) if gauge.room <= reach else None


def _without_refusal(gauge: Gauge, rank: RankProcess, end: JobEnd) -> tuple[Grade, str]:
    """What the numbers and the manner of death say by themselves."""
    manner = end.job.failure.manner if end.job.failure else None
    if gauge.room > gauge.near:
        sizes = [x.size_bytes for x in end.refusals if gauge.cause in x.causes]
        # One large request can be refused with much room left, and a sample can be stale.
        is_roomy = not gauge.is_size or (bool(sizes) and all(x and x < gauge.room for x in sizes))
        if gauge.resource is PROCESSES and sizes:
            is_roomy = False  # The other ranks' threads may have ended before they were counted.
        is_clear = gauge.resource is not None and rank.is_read_at_death and is_roomy
        return Grade.CLEARS if is_clear or gauge.limit == math.inf else Grade.NOTE, "far-at-death"
    if manner in (Manner.BAD_INSTRUCTION, Manner.STOPPED) or end.last_words.own_error:
        return Grade.NOTE, "near-at-death"
    if gauge.cause == "shm-space":
        if gauge.is_spent and _shm_file(rank) and rank.fatal_signal == signals.SIGBUS:
            return Grade.PROOF, "bus-error-in-shm"
        return Grade.SUPPORTS, "near-at-death"
    if gauge.is_spent and gauge.rank and manner is Manner.BAD_ACCESS and _is_null_access(rank):
        return Grade.STRONG, "crashed-at-limit"
    has_no_other_reason = _blames_the_operation(gauge, end) or end.last_words.are_absent
    if gauge.is_spent and rank.is_exact and manner is Manner.GAVE_UP and has_no_other_reason:
        return Grade.STRONG, "gave-up-at-limit"
    if gauge.is_spent or (gauge.rank and manner is Manner.BAD_ACCESS and _is_null_access(rank)):
        return Grade.FITS, "ended-at-limit"
    return Grade.SUPPORTS, "near-at-death"


def _shm_file(rank: RankProcess) -> str | None:
    """The file in /dev/shm where the rank faulted or, without an address, one that it mapped."""
    if rank.exit is None:
        return None
    files = [each.file for each in rank.exit.mapping_groups]
    files = files if rank.exit.fault_address is None else [rank.exit.fault_file or ""]
    return next((each for each in files if each.startswith("/dev/shm/")), None)


def _is_null_access(rank: RankProcess) -> bool:
    address = rank.exit.fault_address if rank.exit else None
    return address is None or min(address, 2**64 - address) < _NULL_REACH


def _blames_the_operation(gauge: Gauge, end: JobEnd) -> bool:
    """Whether the job's last words say that such a request failed, though not with what errno."""
    subjects = ("open", "unable") if gauge.resource is OPEN_FILES else ("allocate",)
    return any(end.last_words.are_about(subject) for subject in subjects)


def _has_rdma(rank: RankProcess | None) -> bool:
    """Whether it has a device that obeys memlock. True also where that could not be read."""
    if rank and hides_pinning(rank.watch):
        return False
    node = rank.watch.report if rank else None
    return not (node and node.rdma and not node.rdma.devices)


def _signal(
    grade: Grade,
    gauge: Gauge,
    rank: RankProcess | None,
    end: JobEnd,
    key: str,
    refusal: Refusal | None = None,
) -> Signal:
    origin, details, call = None, [], None
    if rank and rank.watch.report and gauge.resource and grade is not Grade.CLEARS:
        own = rank.process.limits.get(gauge.resource.name)
        origin = origin_of(
            gauge.resource, rank.watch.report, end.job.record.manifest.submission, own
        )
    elif gauge.cause == "adapter-limit" and grade.raises:
        origin = phrase("limit-of-rdma-cgroup")
    if rank and gauge.resource and grade.raises:
        details += _what_filled_it(rank, gauge)
    if refusal and refusal.traced:
        process, failure = refusal.traced
        path = call_path(failure.frames, process.executable)
        call = phrase(
            "refused-call", call=failure.call, inner=path.origin or path.mpi_call, site=path.site
        )
        details.append(call_stack(path, failure.frames))
    found = signal(
        grade,
        gauge.cause,
        key,
        who=rank.who if rank else "the job",
        amounts=gauge.amounts,
        is_exact=bool(rank and rank.is_exact),
        is_sampled=bool(rank and not rank.is_exact),
        refused_bytes=refusal.size_bytes if refusal else None,
        call=call,
        file=_shm_file(rank) if rank else None,
        origin=origin,
    )
    ranks = rank.ranks if rank else frozenset()
    return found._replace(is_about_failure=True, ranks=ranks, details=tuple(details)).on(gauge.node)


def _what_filled_it(rank: RankProcess, gauge: Gauge) -> list[Phrase]:
    if rank.exit and gauge.resource is OPEN_FILES:
        kinds = sorted(rank.exit.descriptor_kinds.items(), key=lambda pair: -pair[1])
        parts = [phrase("so-many", count=count, kind=kind) for kind, count in kinds]
    elif rank.exit and gauge.resource in (MAPPINGS, ADDRESS_SPACE, DATA_SIZE):
        groups = rank.exit.mapping_groups
        if gauge.resource is DATA_SIZE:
            groups = [group for group in groups if group.kind == "anonymous"]
        groups = sorted(groups, key=lambda x: -(x.size_bytes if gauge.is_size else x.count))
        parts = [
            phrase("so-many", count=x.count, kind=x.kind, file=x.file, size_bytes=x.size_bytes)
            for x in groups
        ]
    else:
        return []
    what = "descriptors" if gauge.resource is OPEN_FILES else "mappings"
    return [phrase("largest-groups", what=what, groups=tuple(parts[:3]))] if parts else []
