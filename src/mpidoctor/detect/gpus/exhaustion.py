"""A job said that a GPU had no memory left: was its GPU full, and who had filled it?"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.processes import RankProcess
from mpidoctor.detect.evidence.refusals import Aftermath, Refusal
from mpidoctor.detect.evidence.watched_job import Failure, WatchedJob
from mpidoctor.detect.gpus import sharing
from mpidoctor.detect.gpus.readings import Reading, Share, bytes_in, ranks_in, readings_of
from mpidoctor.detect.gpus.refusals import (
    CAUSE,
    gpu_refusals,
    has_ended_job,
    is_killed_for_memory,
    told_time,
)
from mpidoctor.detect.signal import Grade, Phrase, Signal, note, phrase, signal
from mpidoctor.probe.gpus.thinning import RECENT_SECONDS
from mpidoctor.probe.records.gpus import OTHER_USER, SAME_USER

# With less than the larger of these free, hardly a context or a library's workspace fits.
_FULL_BYTES, _FULL_SHARE = 512 << 20, 0.02
# The driver hands out whole pages of 2 MiB, and allocators round up further.
_ROUNDING_BYTES = 32 << 20
# A reading that a failure asks for comes a moment after it, or the reader starts only then.
_LATE_SECONDS = 3.0
# Of a GPU. A desktop or a monitor holds less, and is not to blame.
_FOREIGN_SHARE = 0.1


class Suspect(NamedTuple):
    """The GPU on which a rank may have been refused, when that was fullest."""

    rank: RankProcess
    reading: Reading
    around: list[Reading]
    size_bytes: int | None
    # The rank was seen on it, or can have used no GPU that had room.
    is_sure: bool

    @property
    def is_too_full(self) -> bool:
        return _is_too_full(self.reading, self.size_bytes)


def detect_full_gpus(parsed: ParsedCase) -> Iterator[Signal]:
    """For each node, a signal on the GPU of the ranks that failed first."""
    for end, standstill in zip(parsed.job_ends, parsed.standstills):
        job, failure = end.job, end.job.failure
        told = gpu_refusals(end, parsed.messages)
        if failure is None or not told:
            continue
        still_seconds = (standstill.still_seconds or 0) if standstill else 0
        refusals = [
            each for each in told if has_ended_job(each, job, still_seconds, parsed.messages)
        ]
        if is_killed_for_memory(parsed):
            if not refusals:
                yield signal(Grade.EXCLUDES, CAUSE, "gpu-refusal-got-over")
            continue
        readings, variable = readings_of(job), sharing.local_rank_variable(job, parsed)
        suspects = [
            (suspect, refusal)
            for refusal in refusals
            for rank in _refused_ranks(job, failure, refusal)
            if (suspect := _suspect(rank, refusal, job, readings.get(rank.node, [])))
        ]
        full = [_signal(*each, variable) for each in suspects if each[0].is_too_full]
        by_node: dict[frozenset[str], Signal] = {}
        for each in sorted(full, key=lambda each: -each.log_odds):
            kept = by_node.setdefault(each.nodes, each)
            if kept.grade is each.grade:
                by_node[each.nodes] = kept._replace(ranks=kept.ranks | each.ranks)
        yield from by_node.values()
        if suspects and not full:
            roomy = min((each for each, _ in suspects), key=lambda x: x.reading.gpu.free_bytes)
            yield note("gpu-had-room", "gpu-had-room", state=_state(roomy)).on(roomy.rank.node)
        if refusals and not full:
            for watch in job.record.watches:
                for problem in filter(None, (row.problem for row in watch.gpus)):
                    yield note("gpus-unread", "gpus-unread", why=problem).on(watch.name)


def _refused_ranks(job: WatchedJob, failure: Failure, refusal: Refusal) -> list[RankProcess]:
    number = refusal.message.hit.rank if refusal.message else None
    ranks = [each for each in job.processes if number in each.ranks] or failure.ranks
    return [each for each in ranks if refusal.may_be_of(each)]


def _suspect(
    rank: RankProcess, refusal: Refusal, job: WatchedJob, readings: list[Reading]
) -> Suspect | None:
    around = _around(readings, rank, job, refusal)
    size = refusal.size_bytes
    own = [x for x in reversed(around) if any(_is_of(rank, each) for each in x.workers)]
    if own:
        return Suspect(rank, min(own, key=lambda x: x.gpu.free_bytes), around, size, True)
    # It was refused even a context, failed between two readings, or has another pid there.
    fullest: dict[str, Reading] = {}
    for each in sorted(around, key=lambda x: (x.gpu.free_bytes, -x.time)):
        if each.gpu.is_visible or each.shares:
            fullest.setdefault(each.gpu.label, each)
    full = [each for each in fullest.values() if _is_too_full(each, size)]
    if not full:
        return None
    reading = max(full, key=lambda x: (len(ranks_in(x.workers)), x.may_hide_ranks))
    crowd = len(ranks_in(reading.workers))
    # Where each rank has a cgroup with one GPU, we see only that of the first.
    is_sure = crowd > 1 or reading.may_hide_ranks or (not crowd and len(full) == len(fullest))
    return Suspect(rank, reading, around, size, is_sure)


def _around(
    readings: list[Reading], rank: RankProcess, job: WatchedJob, refusal: Refusal
) -> list[Reading]:
    """Those from shortly before the refusal, to the rank's end."""
    if not (readings and job.failure):
        return []
    end = min(rank.end_time, job.failure.time)
    if end == float("inf"):  # The watcher was killed with the ranks.
        end = readings[-1].time
    # The others wait for a rank that was refused, and the job may be ended much later.
    start = min(end, told_time(job, refusal) or end)
    return [x for x in readings if start - RECENT_SECONDS <= x.time <= end + _LATE_SECONDS]


def _is_of(rank: RankProcess, share: Share) -> bool:
    return share.process.pid == rank.process.pid or share.process.rank in rank.ranks


def _is_too_full(reading: Reading, size_bytes: int | None) -> bool:
    gpu = reading.gpu
    least = max(_FULL_BYTES, _FULL_SHARE * gpu.total_bytes, (size_bytes or 0) + _ROUNDING_BYTES)
    return gpu.free_bytes < least


def _state(suspect: Suspect) -> Phrase:
    reading, gpu = suspect.reading, suspect.reading.gpu
    is_listed = not reading.may_hide_ranks
    return phrase(
        "gpu-state",
        label=gpu.label,
        model=gpu.model,
        node=reading.node,
        free_bytes=gpu.free_bytes,
        total_bytes=gpu.total_bytes,
        refused_bytes=suspect.size_bytes,
        job_bytes=bytes_in(reading.shares) if is_listed else None,
        others_bytes=bytes_in(reading.others) if is_listed else None,
        holders=sharing.holders(reading),
    )


def _signal(suspect: Suspect, refusal: Refusal, variable: str | None) -> Signal:
    rank, reading = suspect.rank, suspect.reading
    is_guess = bool(refusal.message and refusal.message.hit.is_guess)
    if refusal.aftermath is Aftermath.UNSURE:
        grade = Grade.FITS
    else:
        grade = Grade.PROOF if suspect.is_sure and not is_guess else Grade.STRONG
    is_seen = any(_is_of(rank, each) for each in reading.shares)
    found = signal(
        grade,
        CAUSE,
        "gpu-full",
        state=_state(suspect),
        who=rank.who,
        is_seen=is_seen,
        is_unseen=not is_seen,
        **_reasons(suspect, variable),
    )
    return found._replace(is_about_failure=True, ranks=rank.ranks).on(rank.node)


def _reasons(suspect: Suspect, variable: str | None) -> dict[str, Phrase | None]:
    """What would have made room. Nothing that others hold is to blame if it would not suffice."""
    reading, around, total = suspect.reading, suspect.around, suspect.reading.gpu.total_bytes
    own = [each for each in reading.shares if _is_of(suspect.rank, each)]
    if (bytes_in(own) or 0) + (suspect.size_bytes or 0) > total:
        return {"alone": phrase("gpu-too-small")}
    kinds = (SAME_USER, OTHER_USER)
    foreign = bytes_in(each for each in reading.others if each.kind in kinds)
    is_occupied = foreign is None or foreign >= _FOREIGN_SHARE * total
    reasons = {
        "occupied": phrase("gpu-occupied") if is_occupied else None,
        "crowded": sharing.crowding(reading, around, variable)
        or sharing.confinement(reading, around),
        "strays": sharing.stray_contexts(reading, variable),
    }
    is_alone = bool(own) and len(own) == len(reading.shares) and not is_occupied
    is_most = 2 * (bytes_in(own) or 0) > reading.used_bytes
    return {"alone": phrase("gpu-filled-alone")} if is_alone and is_most else reasons
