"""The geometry of the page's charts. The template draws them."""

from __future__ import annotations

import math
from typing import NamedTuple

from mpidoctor.diagnose.watched import resources
from mpidoctor.diagnose.watched.lives import Life, lives_of
from mpidoctor.diagnose.watched.resources import RESOURCES, Resource
from mpidoctor.knowledge.values import format_duration, format_size
from mpidoctor.record.node import NodeReport
from mpidoctor.record.record import Record

WIDTH, HEIGHT = 400, 150
_MAX_LINES, _MAX_POINTS = 6, 200
# A limit further above the use than this would flatten the lines.
_LIMIT_IN_VIEW = 4
_RESIDENT = Resource("out-of-memory", "resident_kib", "", "resident")
_TITLES = {
    _RESIDENT: "Resident memory",
    resources.PINNED: "Pinned memory",
    resources.MAPPINGS: "Mappings",
    resources.ADDRESS_SPACE: "Address space",
    resources.DATA: "Private data",
    resources.DESCRIPTORS: "Descriptors",
}
Watched = tuple[Life, "NodeReport | None"]


class Line(NamedTuple):
    who: str
    points: str
    death: tuple[float, float] | None


class Chart(NamedTuple):
    title: str
    top: str
    end: str
    lines: list[Line]
    limit_words: str
    limit_y: float | None


class Headroom(NamedTuple):
    share: float
    node: str
    words: str


def watched_ranks(records: list[Record]) -> list[Watched]:
    """Those that failed first, then the largest."""
    watches = (watch for record in records for watch in record.watches)
    ranks = [(life, watch.report) for watch in watches for life in lives_of(watch)]
    failed = sorted(
        (r for r in ranks if r[0].has_failed), key=lambda r: r[0].exit.seconds if r[0].exit else 0
    )
    largest = sorted(ranks, key=lambda rank: -(rank[0].peak("resident_kib") or 0))
    chosen = {id(life): (life, node) for life, node in [*failed[: _MAX_LINES // 2], *largest]}
    return list(chosen.values())


def charts_of(ranks: list[Watched]) -> list[Chart]:
    charts = (_chart(resource, ranks[:_MAX_LINES]) for resource in _TITLES)
    return [chart for chart in charts if chart]


def _limit(resource: Resource, life: Life, node: NodeReport | None) -> float:
    if resource is _RESIDENT:
        limits = [each.limit for each in node.cgroups if each.resource == "memory"] if node else []
        return min([*limits, node.memory.get("MemTotal", math.inf) if node else math.inf])
    limit = resource.limit(life, node)
    return math.inf if limit is None else limit


def _chart(resource: Resource, ranks: list[Watched]) -> Chart | None:
    series = [_series(life, resource) for life, _ in ranks]
    peak = max((value for points in series for _, value in points), default=0)
    limit = min((_limit(resource, *rank) for rank in ranks), default=math.inf)
    is_in_view = limit <= _LIMIT_IN_VIEW * peak
    is_always_shown = resource in (_RESIDENT, resources.PINNED, resources.MAPPINGS)
    if not peak or not (is_always_shown or is_in_view):
        return None
    top, end = (
        1.1 * max(peak, limit * is_in_view if is_in_view else 0),
        max(p[-1][0] for p in series if p) or 1,
    )
    lines = []
    for (life, _), points in zip(ranks, series):
        placed = [
            (round(at / end * WIDTH, 1), round(HEIGHT * (1 - value / top), 1))
            for at, value in points
        ]
        kept = placed[:: len(placed) // _MAX_POINTS + 1] + placed[-1:]
        death = placed[-1] if placed and life.has_failed else None
        lines.append(Line(life.who, " ".join(f"{x},{y}" for x, y in kept), death))
    words = "no limit known" if limit == math.inf else f"limit {resource.amount(limit)}"
    limit_y = round(HEIGHT * (1 - limit / top), 1) if is_in_view else None
    span = format_duration(end) if end >= 10 else f"{end:.1f} s"
    return Chart(_TITLES[resource], resource.amount(top), span, lines, words, limit_y)


def _series(life: Life, resource: Resource) -> list[tuple[float, float]]:
    points = life.series(resource.field)
    if life.exit and life.has_failed and (last := life.last(resource.field)) is not None:
        points.append((life.exit.seconds, last))
    return [(seconds, resource.scaled(value)) for seconds, value in sorted(points)]


def headroom_by_node(ranks: list[Watched], nodes: list[NodeReport]) -> list[Headroom]:
    """Each node's tightest resource, tightest node first."""
    found = []
    for node in nodes:
        total, free = node.memory.get("MemTotal"), node.memory.get("MemAvailable")
        if total and free is not None:
            words = f"{format_size(total - free)} of {format_size(total)} of memory"
            found.append(Headroom(1 - free / total, node.name, words))
    for life, report in ranks:
        for resource in (_RESIDENT, *RESOURCES):
            limit = _limit(resource, life, report)
            if 0 < limit < math.inf and (reading := life.peak(resource.field)):
                used = resource.scaled(reading)
                found.append(Headroom(used / limit, life.node, resource.share(used, limit)))
    tightest = {each.node: each for each in sorted(found)}
    return sorted(tightest.values(), reverse=True)
