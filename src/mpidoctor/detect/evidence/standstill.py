"""A job's ranks, merged by the place where they stand, and for how long nothing has moved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.detect.evidence.processes import RankProcess
from mpidoctor.detect.evidence.rank_places import ENDED, IN_MPI, POLLING, UNKNOWN, Place, Places
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.probe.records.looks import ProcessLooks
from mpidoctor.probe.records.watch import Inspection
from mpidoctor.record.watch import Watch

# A look at ranks that were working says nothing about a much later end.
_RECENT_SECONDS = 60.0


class Group(NamedTuple):
    place: Place
    members: list[RankProcess]

    @property
    def is_waiting(self) -> bool:
        return self.place.state in (IN_MPI, POLLING)


class Standstill(NamedTuple):
    # The odd group first.
    groups: list[Group]
    inspections: list[Inspection]
    # For how long no node gave a sign of life; 0 if one did, or if it was not looked at.
    still_seconds: float
    # For how long the job had been watched by then.
    watched_seconds: float
    # Of the job's ranks. None if their number is not known.
    unseen_ranks: int | None
    # Whether there are ranks of several jobs, which may wait for each other.
    is_mixed: bool


def standstill_of(job: WatchedJob) -> Standstill | None:
    """Return where the ranks stood; None if they were not looked at, or have got on since."""
    looked_at = [
        (watch, watch.inspection, ranks)
        for watch, ranks in job.by_node
        if watch.inspection and _is_recent(watch, watch.inspection)
    ]
    if not looked_at:
        return None
    times = [(_started(watch), seen, watch.still_until) for watch, seen, _ in looked_at]
    if _has_got_on(job, min(start + seen.seconds for start, seen, _ in times)):
        return None
    by_place: dict[Place, list[RankProcess]] = {}
    is_mixed = any(seen.unwatched_ranks for _, seen, _ in looked_at)
    for watch, seen, ranks in looked_at:
        for place, rank, is_double in _places(watch, seen, ranks):
            by_place.setdefault(place, []).append(rank)
            is_mixed |= is_double
    since = max(start + seen.seconds - seen.still_seconds for start, seen, _ in times)
    until = min(start + max(still, seen.seconds) for start, seen, still in times)
    for watch, ranks in job.by_node:
        # A node whose ranks have all ended has no watcher left to look.
        if not watch.inspection and all(each.end_time < until for each in ranks):
            by_place.setdefault(Place(ENDED), []).extend(ranks)
    groups = [Group(place, members) for place, members in by_place.items() if members]
    numbers = [each.process.rank for group in groups for each in group.members]
    size = max((seen.world_size or 0 for _, seen, _ in looked_at), default=0)
    if not size and job.record.manifest.verb != "watch":
        size = job.size
    is_still = all(seen.still_seconds for _, seen, _ in looked_at)
    return Standstill(
        _odd_first(groups),
        [seen for _, seen, _ in looked_at],
        max(0.0, until - since) if is_still else 0.0,
        until - min(start for start, _, _ in times),
        max(0, size - len(numbers)) if size else None,
        is_mixed or (None not in numbers and len(set(numbers)) < len(numbers)),
    )


def _started(watch: Watch) -> float:
    return watch.start.time if watch.start else 0.0


def _is_recent(watch: Watch, seen: Inspection) -> bool:
    last = watch.samples[-1].seconds if watch.samples else 0
    return bool(seen.still_seconds) or last - seen.seconds < _RECENT_SECONDS


def _has_got_on(job: WatchedJob, looked_at: float) -> bool:
    """Whether it came to an end of its own after the look."""
    if job.has_failed is None:
        return all(each.exit for each in job.processes)
    if job.failure is None:
        return True
    return not job.failure.manner.is_from_outside and job.failure.time > looked_at


def _places(
    watch: Watch, seen: Inspection, ranks: list[RankProcess]
) -> Iterator[tuple[Place, RankProcess, bool]]:
    """The place of each rank, and whether a second MPI process has its number."""
    places, busy = Places(seen.looks), set(seen.busy)
    looks = {each.pid: each for each in seen.looks.processes}
    families: dict[int | None, list[ProcessLooks]] = {}
    for pid, process in watch.processes.items():
        if pid in looks and process.rank is not None:
            families.setdefault(process.rank, []).append(looks[pid])
    programs: dict[int, list[RankProcess]] = {}
    has_numbers = any(each.process.rank is not None for each in ranks)
    for each in ranks:
        if each.process.rank is not None:
            programs.setdefault(each.process.rank, []).append(each)
        elif not has_numbers:
            programs[each.process.pid] = [each]
    for own in programs.values():
        alive = sorted((x for x in own if x.process.pid in looks), key=lambda x: x.process.pid)
        if alive:
            first = looks[alive[0].process.pid]
            others = [x for x in families.get(alive[0].process.rank, []) if x is not first]
            is_busy = any(each.pid in busy for each in (first, *others))
            in_mpi = (places.of_rank([looks[x.process.pid]], False) for x in alive)
            is_double = len(alive) > 1 and sum(x.state == IN_MPI for x in in_mpi) > 1
            yield places.of_rank([first, *others], is_busy), alive[0], is_double
        elif all(each.exit and each.exit.seconds <= seen.seconds for each in own):
            yield Place(ENDED), own[-1], False


def _odd_first(groups: list[Group]) -> list[Group]:
    """Those outside MPI, then those in the rarest call, then the smallest."""
    in_call: Counter[str | None] = Counter()
    for group in groups:
        in_call[group.place.call] += len(group.members)

    def key(group: Group) -> tuple[int, ...]:
        place, first = group.place, min(each.process.rank or 0 for each in group.members)
        is_usual = group.is_waiting or place.state == UNKNOWN
        return is_usual, in_call[place.call], place.lacks_python_lines, len(group.members), first

    return sorted(groups, key=key)
