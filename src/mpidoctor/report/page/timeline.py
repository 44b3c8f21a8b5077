"""Choose what the charts show: a few telling ranks and nodes, against the range of all."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mpidoctor.diagnose.watched import resources
from mpidoctor.diagnose.watched.headroom import (
    Use,
    cgroup_use,
    commit_use,
    memory_use,
    rank_headrooms,
    shm_use,
)
from mpidoctor.diagnose.watched.lives import Life, lives_of
from mpidoctor.diagnose.watched.resources import Resource
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.watch import NodeState
from mpidoctor.record.record import Record
from mpidoctor.record.watch import Watch
from mpidoctor.report.page.charts import Chart, Clock, Track, chart_of

_MAX_LINES, _MAX_FAILED = 5, 2
_RESIDENT = Resource("out-of-memory", "resident_kib", "", "resident")
_ALWAYS = {
    _RESIDENT: "Resident memory of a rank",
    resources.MAPPINGS: "Mappings of a rank",
    resources.PINNED: "Pinned memory of a rank",
}
_NEAR_THEIR_LIMIT = {
    resources.ADDRESS_SPACE: "Address space of a rank",
    resources.DATA: "Private data of a rank",
    resources.LOCKED: "Locked memory of a rank",
    resources.DESCRIPTORS: "Descriptors of a rank",
}

_OF_A_NODE = {
    "Memory of a node": memory_use,
    "Memory of the job's cgroup on a node": cgroup_use,
    "Committed memory of a node": commit_use,
    "/dev/shm of a node": shm_use,
}


class Rank(NamedTuple):
    life: Life
    watch: Watch
    # How much later than the first one its watcher started.
    delay: float
    has_died: bool

    @property
    def end(self) -> float:
        last_sample = self.life.samples[-1][0] if self.life.samples else 0
        return self.delay + (self.life.exit.seconds if self.life.exit else last_sample)


class Timeline(NamedTuple):
    charts: list[Chart]
    legend: list[str]
    ranks: int
    death: str | None


def timeline_of(records: list[Record]) -> Timeline | None:
    """Of one job: the first that failed, or else the first that was watched."""
    jobs = [ranks for record in records if (ranks := _ranks_of(record))]
    if not jobs:
        return None
    ranks = min(jobs, key=lambda ranks: not any(rank.has_died for rank in ranks))
    dead = sorted((rank for rank in ranks if rank.has_died), key=lambda rank: rank.end)
    clock = Clock(max(rank.end for rank in ranks) or 1, dead[0].end if dead else None)
    shown = _telling_ranks(ranks, dead)
    colours = {id(rank.life): colour for colour, rank in enumerate(shown)}
    charts = [
        chart_of(
            title,
            [_rank_track(rank, resource, colours.get(id(rank.life))) for rank in ranks],
            clock,
            resource.is_size,
            only_near_limit=resource in _NEAR_THEIR_LIMIT,
        )
        for resource, title in {**_ALWAYS, **_NEAR_THEIR_LIMIT}.items()
    ]
    if charts[0]:
        charts[0] = charts[0]._replace(caption=f"{charts[0].caption}, which a node's ranks share")
    for title, use in _OF_A_NODE.items():
        tracks = list(_node_tracks(shown, ranks, use, clock))
        charts.append(
            chart_of(title, tracks, clock, True, only_near_limit=use in (commit_use, shm_use))
        )
    legend = [rank.life.who for rank in shown]
    return Timeline(
        list(filter(None, charts)), legend, len(ranks), _death(dead[0]) if dead else None
    )


def _ranks_of(record: Record) -> list[Rank]:
    begin = min((watch.start.time for watch in record.watches if watch.start), default=0)
    lives = [(watch, life) for watch in record.watches for life in lives_of(watch)]
    # Without ptrace, or after a kill that took the watcher too, no rank's status is known.
    ending = record.manifest.ending
    is_unseen = bool(ending and ending.status) and not any(x.has_failed for _, x in lives)
    return [
        Rank(
            life,
            watch,
            watch.start.time - begin if watch.start else 0,
            life.has_failed or (is_unseen and not life.is_exact),
        )
        for watch, life in lives
    ]


def _death(rank: Rank) -> str:
    ending = rank.life.ending if rank.life.has_failed else "was last seen"
    return f"{rank.life.who} {ending} after {rank.end:,.1f} s"


def _telling_ranks(ranks: list[Rank], dead: list[Rank]) -> list[Rank]:
    """The first to die, the one nearest to a limit, and the largest."""

    def nearness(rank: Rank) -> float:
        return max((each.share for each in rank_headrooms(rank.life, rank.watch)), default=0)

    largest = sorted(ranks, key=lambda rank: -(rank.life.peak("resident_kib") or 0))
    chosen = [*dead[:_MAX_FAILED], max(ranks, key=nearness), *largest[:_MAX_LINES]]
    return list({id(rank.life): rank for rank in chosen}.values())[:_MAX_LINES]


def _rank_track(rank: Rank, resource: Resource, colour: int | None) -> Track:
    life = rank.life
    series = life.series(resource.field)
    if life.exit and life.has_failed and (last := life.last(resource.field)) is not None:
        series = [point for point in series if point[0] < life.exit.seconds]
        series.append((life.exit.seconds, last))
    limit = resource.limit(life, rank.watch.report)
    if resource is _RESIDENT and rank.watch.samples:
        state, node = rank.watch.samples[-1].node, rank.watch.report
        uses = filter(None, (memory_use(state, node), cgroup_use(state, node)))
        limit = min((most for _, most in uses), default=None)
    scaled = [(at + rank.delay, resource.scaled(value)) for at, value in series]
    return Track(life.who, scaled, limit, rank.has_died, colour)


def _node_tracks(
    shown: list[Rank],
    ranks: list[Rank],
    use: Callable[[NodeState, NodeReport | None], Use | None],
    clock: Clock,
) -> Iterator[Track]:
    """A node has the colour of its first rank in the legend."""
    seen = set()
    for place, (_, watch, delay, _) in enumerate([*shown, *ranks]):
        if id(watch) not in seen:
            seen.add(id(watch))
            states = [
                (at + delay, state) for at, state in watch.states() if at + delay <= clock.end
            ]
            uses = [(at, pair) for at, state in states if (pair := use(state, watch.report))]
            series = [(at, float(used)) for at, (used, _) in uses]
            limit = uses[-1][1][1] if uses else None
            yield Track(watch.name, series, limit, colour=place if place < len(shown) else None)
