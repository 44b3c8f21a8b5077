"""Find, in the watchers' rows, the busy threads that have too few CPUs beside idle cores."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from mpidoctor.probe.cpu_lists import parse_cpus
from mpidoctor.probe.records.watch import Cores
from mpidoctor.record.watch import Watch

Cpus = frozenset[int]

_IDLE_PERCENT = 80
# Threads that take turns on a CPU get alike shares of it. A helper gets far less.
_PEER_SHARE = 0.5
# Threads are crowded when they ask for this much more than their CPUs, and wait for it.
_EXCESS = 0.2
# The idle cores must be able to add this share to the crowded ones.
_WORTH = 0.2
# One thread waits for a stranger on its core, or has a hardware thread to itself, from here on.
_DISPLACED, _RUNNING = 0.3, 0.8

cpus_in = lru_cache(maxsize=4096)(parse_cpus)


class Thread(NamedTuple):
    watch: Watch
    pid: int
    cpus: Cpus
    # As shares of the time.
    ran: float
    waited: float

    @property
    def rank(self) -> int | None:
        process = self.watch.processes.get(self.pid)
        return process.rank if process else None


class Span(NamedTuple):
    """One row, with the busy threads of all the job's launches on that node."""

    row: Cores
    threads: list[Thread]
    # Those that the job may use and no thread does.
    idle_cores: list[Cpus]
    # How many of them it may take.
    spare: int


class Crowd(NamedTuple):
    span: Span
    threads: list[Thread]
    cpus: Cpus

    @property
    def lost_seconds(self) -> float:
        """What a thread waited on average, as far as the idle cores could have spared it."""
        waited = min(sum(each.waited for each in self.threads), self.span.spare)
        return self.span.row.span_seconds * min(waited / len(self.threads), 1)


def spans_of(watch: Watch, beside: list[Watch]) -> Iterator[Span]:
    """Those with an idle core. `beside` are the other launches on the node."""
    for row in watch.cores:
        idle = [cpus_in(x) for x, percent in row.idle_percent.items() if percent >= _IDLE_PERCENT]
        if row.is_in_allocation and not row.is_confined and row.granted_cpus is None:
            # Such a scheduler gives its cores by a mask, or not at all.
            idle = [core for core in idle if core <= cpus_in(row.launcher_cpus)]
        if not any(idle):
            continue
        threads, middle = _threads(watch, row), _origin(watch) + row.seconds - row.span_seconds / 2
        for other in beside:
            then = middle - _origin(other)
            rows = (x for x in other.cores if x.seconds - x.span_seconds <= then < x.seconds)
            threads += [thread for each in rows for thread in _threads(other, each)]
        bound = _union(threads)
        idle = [core for core in idle if core and core.isdisjoint(bound)]
        spare = len(idle)
        if row.granted_cpus is not None:
            spare = min(spare, row.granted_cpus - min(len(bound), len(threads)))
        if threads and spare > 0:
            yield Span(row, threads, idle, spare)


def crowd_in(span: Span) -> Crowd | None:
    """The job's own threads that outnumber the CPUs of their masks. Load alone makes none."""
    crowded: dict[int, Thread] = {}
    for mask in {each.cpus for each in span.threads if each.waited}:
        inside = {n: each for n, each in enumerate(span.threads) if each.cpus <= mask}
        most = max(each.ran for each in inside.values())
        peers = {n: each for n, each in inside.items() if each.ran >= _PEER_SHARE * most}
        waited = sum(each.waited for each in peers.values())
        asked = waited + sum(each.ran for each in peers.values())
        if len(peers) > len(mask) and min(asked - len(mask), waited) >= _EXCESS * len(mask):
            crowded.update(peers)
    return _if_worth_telling(span, list(crowded.values()))


def displaced_in(span: Span) -> Crowd | None:
    """Threads that wait for something that we do not watch."""
    return _if_worth_telling(span, [each for each in span.threads if each.waited >= _DISPLACED])


def siblings_in(span: Span) -> Crowd | None:
    """Threads that wait for nothing, but are bound to the hardware threads of one core."""
    running = [each for each in span.threads if each.ran >= _RUNNING]
    cores = (core for core in map(cpus_in, span.row.idle_percent) if len(core) > 1)
    on_each = ([each for each in running if each.cpus <= core] for core in cores)
    return _if_worth_telling(span, [x for threads in on_each if len(threads) > 1 for x in threads])


def cores_among(row: Cores, cpus: Cpus) -> int:
    return sum(not cpus.isdisjoint(cpus_in(core)) for core in row.idle_percent)


def _if_worth_telling(span: Span, threads: list[Thread]) -> Crowd | None:
    cpus = _union(threads)
    is_worth = threads and span.spare >= _WORTH * cores_among(span.row, cpus)
    return Crowd(span, threads, cpus) if is_worth else None


def _threads(watch: Watch, row: Cores) -> list[Thread]:
    span = row.span_seconds
    return [
        Thread(watch, each.pid, cpus, each.ran_seconds / span, each.waited_seconds / span)
        for each in row.threads
        if span and (cpus := cpus_in(each.cpus))
    ]


def _union(threads: list[Thread]) -> Cpus:
    return frozenset().union(*{each.cpus for each in threads})


def _origin(watch: Watch) -> float:
    return watch.start.time if watch.start else 0
