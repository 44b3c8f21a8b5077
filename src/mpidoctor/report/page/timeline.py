"""Choose what the charts show: a few telling ranks and nodes, against the range of all."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mpidoctor.detect.ending import ending_of
from mpidoctor.detect.evidence.gauges import (
    Use,
    cgroup_use,
    commit_use,
    in_base_units,
    limit_of,
    memory_use,
    rank_gauges,
    shm_use,
)
from mpidoctor.detect.evidence.job_memory import node_memory_of
from mpidoctor.detect.evidence.processes import RankProcess, rank_processes
from mpidoctor.diagnose.sentences import write
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.watch import NodeState
from mpidoctor.probe.resources import RESOURCES
from mpidoctor.record.record import Record
from mpidoctor.record.submission import Submission
from mpidoctor.record.watch import Watch
from mpidoctor.report.page.charts import Chart, Clock, Track, chart_of

_MAX_LINES, _MAX_FAILED = 5, 2
_RESIDENT = "resident_kib"
# By the field of a sample.
_ALWAYS = {
    _RESIDENT: "Resident memory of a rank",
    "mappings": "Mappings of a rank",
    "pinned_kib": "Pinned memory of a rank",
}
_NEAR_THEIR_LIMIT = {
    "virtual_kib": "Address space of a rank",
    "data_kib": "Private data of a rank",
    "locked_kib": "Locked memory of a rank",
    "descriptors": "Descriptors of a rank",
}
_LIMITED_BY = {field: resource for resource in RESOURCES for field, _ in resource.readings}

_OF_THE_JOB = "The job's memory on a node, against its request"
_OF_A_NODE = {
    "Memory of a node": memory_use,
    "Memory of the job's cgroup on a node": cgroup_use,
    "Committed memory of a node": commit_use,
    "/dev/shm of a node": shm_use,
}


class Rank(NamedTuple):
    process: RankProcess
    watch: Watch
    # How much later than the first one its watcher started.
    delay: float
    has_died: bool

    @property
    def end(self) -> float:
        last_sample = self.process.samples[-1][0] if self.process.samples else 0
        return self.delay + (self.process.exit.seconds if self.process.exit else last_sample)


class Timeline(NamedTuple):
    charts: list[Chart]
    legend: list[str]
    ranks: int
    death: str | None


def timeline_of(records: list[Record], knowledge: Knowledge) -> Timeline | None:
    """Of one job: the first that failed, or else the first that was watched."""
    jobs = [(record, ranks) for record in records if (ranks := _ranks_of(record))]
    if not jobs:
        return None
    record, ranks = min(jobs, key=lambda job: not any(rank.has_died for rank in job[1]))
    dead = sorted((rank for rank in ranks if rank.has_died), key=lambda rank: rank.end)
    clock = Clock(max(rank.end for rank in ranks) or 1, dead[0].end if dead else None)
    shown = _telling_ranks(ranks, dead)
    colours = {id(rank.process): colour for colour, rank in enumerate(shown)}
    charts = [
        chart_of(
            title,
            [_rank_track(rank, field, colours.get(id(rank.process))) for rank in ranks],
            clock,
            field.endswith("_kib"),
            only_near_limit=field in _NEAR_THEIR_LIMIT,
        )
        for field, title in {**_ALWAYS, **_NEAR_THEIR_LIMIT}.items()
    ]
    if charts[0]:
        charts[0] = charts[0]._replace(caption=f"{charts[0].caption}, which a node's ranks share")
    totals = list(_job_tracks(shown, ranks, record.manifest.submission, clock))
    charts.append(chart_of(_OF_THE_JOB, totals, clock, True, only_near_limit=False))
    for title, use in _OF_A_NODE.items():
        tracks = list(_node_tracks(shown, ranks, use, clock))
        charts.append(
            chart_of(title, tracks, clock, True, only_near_limit=use in (commit_use, shm_use))
        )
    legend = [rank.process.who for rank in shown]
    return Timeline(
        list(filter(None, charts)), legend, len(ranks), _death(dead[0], knowledge) if dead else None
    )


def _ranks_of(record: Record) -> list[Rank]:
    begin = min((watch.start.time for watch in record.watches if watch.start), default=0)
    processes = [(watch, process) for watch in record.watches for process in rank_processes(watch)]
    # Without ptrace, or after a kill that took the watcher too, no rank's status is known.
    ending = record.manifest.ending
    is_unseen = bool(ending and ending.status) and not any(x.has_failed for _, x in processes)
    return [
        Rank(
            process,
            watch,
            watch.start.time - begin if watch.start else 0,
            process.has_failed or (is_unseen and not process.is_exact),
        )
        for watch, process in processes
    ]


def _death(rank: Rank, knowledge: Knowledge) -> str:
    ending = (
        write(ending_of(rank.process), knowledge) if rank.process.has_failed else "was last seen"
    )
    return f"{rank.process.who} {ending} after {rank.end:,.1f} s"


def _telling_ranks(ranks: list[Rank], dead: list[Rank]) -> list[Rank]:
    """The first to die, the one nearest to a limit, and the largest."""

    def nearness(rank: Rank) -> float:
        gauges = rank_gauges(rank.process, rank.process.peak)
        return max((each.share for each in gauges), default=0)

    largest = sorted(ranks, key=lambda rank: -(rank.process.peak("resident_kib") or 0))
    chosen = [*dead[:_MAX_FAILED], max(ranks, key=nearness), *largest[:_MAX_LINES]]
    return list({id(rank.process): rank for rank in chosen}.values())[:_MAX_LINES]


def _rank_track(rank: Rank, field: str, colour: int | None) -> Track:
    process = rank.process
    series = process.series(field)
    if process.exit and process.has_failed and (last := process.last(field)) is not None:
        series = [point for point in series if point[0] < process.exit.seconds]
        series.append((process.exit.seconds, last))
    limit = limit_of(process, _LIMITED_BY[field], field) if field in _LIMITED_BY else None
    if field == _RESIDENT and rank.watch.samples:
        state, node = rank.watch.samples[-1].node, rank.watch.report
        uses = filter(None, (memory_use(state, node), cgroup_use(state, node)))
        limit = min((most for _, most in uses), default=None)
    scaled = [(at + rank.delay, in_base_units(field, value)) for at, value in series]
    return Track(process.who, scaled, limit, rank.has_died, colour)


def _node_tracks(
    shown: list[Rank],
    ranks: list[Rank],
    use: Callable[[NodeState, NodeReport | None], Use | None],
    clock: Clock,
) -> Iterator[Track]:
    for watch, delay, colour in _nodes(shown, ranks):
        states = [(at + delay, state) for at, state in watch.states() if at + delay <= clock.end]
        uses = [(at, pair) for at, state in states if (pair := use(state, watch.report))]
        series = [(at, float(used)) for at, (used, _) in uses]
        yield Track(watch.name, series, uses[-1][1][1] if uses else None, colour=colour)


def _job_tracks(
    shown: list[Rank], ranks: list[Rank], submission: Submission, clock: Clock
) -> Iterator[Track]:
    for watch, delay, colour in _nodes(shown, ranks):
        if memory := node_memory_of(watch, submission):
            series = [(min(at + delay, clock.end), float(x)) for at, x in memory.counted_series]
            limit = memory.request.bytes if memory.request else None
            yield Track(watch.name, series, limit, colour=colour)


def _nodes(shown: list[Rank], ranks: list[Rank]) -> Iterator[tuple[Watch, float, int | None]]:
    """Each with its delay, and the colour of its first rank in the legend."""
    seen = set()
    for place, (_, watch, delay, _) in enumerate([*shown, *ranks]):
        if id(watch) not in seen:
            seen.add(id(watch))
            yield watch, delay, place if place < len(shown) else None
