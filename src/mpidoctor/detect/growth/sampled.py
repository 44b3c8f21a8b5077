"""Which of a rank's readings grows, how fast, and when it will meet which limit."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.detect.evidence.call_paths import UCX
from mpidoctor.detect.evidence.call_sites import CallSite
from mpidoctor.detect.evidence.fabrics import hides_pinning
from mpidoctor.detect.evidence.gauges import (
    MIB,
    in_base_units,
    node_gauges,
    rank_gauges,
    request_gauge,
)
from mpidoctor.detect.evidence.job_memory import node_memory_of
from mpidoctor.detect.evidence.parsed_case import JobEnd, ParsedCase
from mpidoctor.detect.evidence.processes import RankProcess, Series
from mpidoctor.detect.evidence.trend import (
    Trend,
    allocated_during,
    has_leap,
    lead_at_start,
    steady_growth,
    values_between,
)
from mpidoctor.detect.growth.bar import (
    LARGE_HEAP_BYTES,
    LARGE_IN_MPI_BYTES,
    is_finding,
    is_past_set_up,
)
from mpidoctor.detect.limits.connections import may_have_pinned
from mpidoctor.detect.signal import GROWTH, Grade, Phrase, Signal, phrase, signal
from mpidoctor.record.watch import Watch

# The pools that MPI_Init pins are heap too: UCX's take 75 MiB.
_START_POOLS_BYTES = 96 * MIB
_LEAST_SHARE = 0.02
_LEAST_SECONDS, _FORECAST_SECONDS = 4.0, 5.0
_LARGE_OF_THE_NODE_KIB = 256 << 10
# The share of the growth that a trace must account for, to be believed instead.
_ACCOUNTS_FOR = 0.4


class Kind(NamedTuple):
    field: str
    title: str
    cause: str
    grade: Grade
    large: int
    # The causes whose limits it runs towards.
    meets: tuple[str, ...]


# The samples show that the heap grows, but not whether the program or MPI holds it.
_HEAP = Kind(
    "anonymous_kib",
    "The heap",
    "heap-growth",
    Grade.STRONG,
    LARGE_HEAP_BYTES,
    ("address-space-limit", "out-of-memory"),
)
_PINNED = Kind(
    "pinned_kib",
    "Pinned memory",
    "regcache-growth",
    Grade.PROOF,
    LARGE_IN_MPI_BYTES,
    ("memlock-limit", "out-of-memory"),
)
_SHARED = Kind(
    "shared_kib",
    "Shared memory",
    "shm-space",
    Grade.SUPPORTS,
    LARGE_IN_MPI_BYTES,
    ("shm-space", "out-of-memory"),
)
_KINDS = [
    _PINNED,
    _HEAP,
    _SHARED,
    Kind("mappings", "The number of mappings", "map-count-limit", Grade.SUPPORTS, 500, ()),
    Kind("descriptors", "The number of descriptors", "open-files-limit", Grade.SUPPORTS, 50, ()),
]
CAUSES = (*(kind.cause for kind in _KINDS), "message-flood", "kernel-memory-growth")


def detect_sampled_growth(parsed: ParsedCase) -> Iterator[Signal]:
    for end in parsed.job_ends:
        sites = parsed.call_sites(end.job)
        for watch, ranks in end.job.by_node:
            found = [x for kind in _KINDS for x in _of_kind(kind, ranks, sites, end, parsed)]
            for each in found or _unowned_growth(watch, end):
                yield each._replace(group=GROWTH).on(watch.name)
        failed = end.job.failure.ranks if end.job.failure and end.job.has_failed else []
        peak = 1024 * max(
            (rank.peak("resident_kib") or math.inf for rank in failed), default=math.inf
        )
        if peak < LARGE_HEAP_BYTES and all(rank.is_read_at_death for rank in failed):
            small = signal(Grade.CLEARS, _HEAP.cause, "rank-was-small", peak_bytes=peak)
            yield small._replace(group=GROWTH)
            if not any(rank.peak("pinned_kib") or hides_pinning(rank.watch) for rank in failed):
                yield small._replace(group=GROWTH, cause=_PINNED.cause)


def _of_kind(
    kind: Kind, ranks: list[RankProcess], sites: list[CallSite], end: JobEnd, parsed: ParsedCase
) -> Iterator[Signal]:
    growing = [(trend, rank) for rank in ranks if (trend := _trend(rank, kind, end))]
    if not growing:
        return
    trend, rank = max(growing, key=lambda pair: pair[0].per_second)
    if _is_traced(kind, trend, rank, sites):
        return
    is_reported = is_finding(kind.cause, trend, kind.large, end, parsed)
    if not is_reported and trend.rise < kind.large:
        return
    is_running_on = end.job.has_failed is not True or not rank.has_failed
    forecast = None
    if is_reported and is_running_on and trend.seconds >= _FORECAST_SECONDS:
        node_rate = sum(each.per_second for each, _ in growing)
        forecast = _forecast(kind, trend, rank, node_rate, end)
    unit = "_bytes" if kind.field.endswith("_kib") else ""
    # Connections are made at first contact, so their buffers grow as a leak would.
    is_in_doubt = kind in (_PINNED, _HEAP) and may_have_pinned(trend.rise, rank, end, parsed)
    found = signal(
        kind.grade if is_reported and not is_in_doubt else Grade.NOTE,
        kind.cause,
        "size-grew" if unit else "count-grew",
        what=kind.title,
        who=rank.who,
        others=len(growing) - 1 or None,
        growth_seconds=round(trend.seconds, 1),
        forecast=forecast,
        **{f"peak{unit}": round(trend.peak), f"rise_a_minute{unit}": round(trend.per_second * 60)},
    )._replace(ranks=frozenset().union(*(each.ranks for _, each in growing)))
    yield found
    if kind is _SHARED and is_reported and any(site.path.owner == UCX for site in sites):
        flood = signal(Grade.FITS, "message-flood", "growth-in-segments", growth=found.phrase)
        yield flood._replace(ranks=found.ranks)


def _trend(rank: RankProcess, kind: Kind, end: JobEnd) -> Trend | None:
    """The rank's growth of this kind, unless it is only the start-up."""
    series = _series(rank, kind.field)
    least = max(kind.large / 3, _LEAST_SHARE * max((value for _, value in series), default=0))
    trend = steady_growth(series, least)
    if trend is None:
        return None
    if kind is _PINNED:
        # Pools are pinned in a few large pieces, which a slow start spreads out.
        return None if trend.peak <= _START_POOLS_BYTES and has_leap(trend, series) else trend
    if kind is not _HEAP:
        is_lifelong = end.job.has_failed is False and trend.share > 0.5
        return trend if is_lifelong or trend.seconds >= _LEAST_SECONDS else None
    data_series = _series(rank, "data_kib")
    data = values_between(data_series, trend.start, trend.end)
    pinned = values_between(_series(rank, "pinned_kib"), trend.start, trend.end)
    # Touching an array that was allocated at the start is no leak, nor is a slow MPI_Init.
    pools = min(pinned[-1] - pinned[0], _START_POOLS_BYTES)
    allocated = allocated_during(trend, series, data_series)
    if allocated < least / 3 or trend.rise - pools < least:
        return None
    other_bytes = data[-1] - trend.rise / trend.share
    if end.job.has_failed is None:
        # A set-up's first arrays can lie in line with what follows. A running job can wait.
        other_bytes = max(other_bytes, lead_at_start(trend, data_series))
    other_bytes -= min(pinned[-1], _START_POOLS_BYTES)
    return trend if is_past_set_up(trend, other_bytes, end, _LEAST_SECONDS) else None


def _series(rank: RankProcess, field: str) -> Series:
    return [(seconds, in_base_units(field, value)) for seconds, value in rank.series(field)]


def _is_traced(kind: Kind, trend: Trend, rank: RankProcess, sites: list[CallSite]) -> bool:
    """Whether call sites account for it. They know whose memory it is, and speak for it."""
    if kind not in (_HEAP, _PINNED):
        return False
    own = [
        x for x in sites if (x.process.pid, x.process.rank) == (rank.process.pid, rank.process.rank)
    ]
    rate = sum(site.rate for site in own if site.is_pinned or kind is _HEAP)
    return rate > _ACCOUNTS_FOR * trend.per_second


def _forecast(
    kind: Kind, trend: Trend, rank: RankProcess, node_rate: float, end: JobEnd
) -> Phrase | None:
    """The first limit that the growth meets. A node's ranks fill its memory together."""
    states = [sample.node for sample in rank.watch.samples[-10:]]
    gauges = [*rank_gauges(rank, rank.peak), *node_gauges(rank.node, rank.watch.report, states)]
    memory = node_memory_of(rank.watch, end.job.record.manifest.submission)
    requested = memory and request_gauge(memory, memory.final_bytes)
    # One that the job has passed unharmed is not enforced.
    gauges += [requested] if requested and requested.room > 0 else []
    horizons = [
        (max(0, gauge.room) / (trend.per_second if gauge.rank else node_rate), gauge)
        for gauge in gauges
        if gauge.cause in (kind.meets or (kind.cause,)) and gauge.used and gauge.limit < math.inf
    ]
    if not horizons:
        return None
    seconds, gauge = min(horizons, key=lambda pair: pair[0])
    limit = {"limit_bytes" if gauge.is_size else "limit": int(gauge.limit)}
    return phrase("forecast", left_seconds=round(seconds, 1), unit=gauge.unit, **limit)


def _unowned_growth(watch: Watch, end: JobEnd) -> Iterator[Signal]:
    """Memory that is neither free nor any process's, whoever else runs on the node."""
    states = [(sample.seconds, sample.node) for sample in watch.samples]
    unowned: Series = [
        (seconds, -(node.available_kib + node.anonymous_kib + node.shared_kib))
        for seconds, node in states
        if node.available_kib and node.anonymous_kib and node.shared_kib is not None
    ]
    trend = steady_growth(unowned, _LARGE_OF_THE_NODE_KIB)
    if trend is None or trend.seconds < _FORECAST_SECONDS:
        return
    slab = [(seconds, float(node.slab_kib or 0)) for seconds, node in states]
    is_slab = steady_growth(slab, _LARGE_OF_THE_NODE_KIB / 2) is not None
    is_open = end.job.failure is None or end.job.failure.manner.is_from_outside
    yield signal(
        Grade.STRONG if is_slab and is_open else Grade.SUPPORTS,
        "kernel-memory-growth",
        "slabs-grew" if is_slab else "unowned-memory-grew",
        node=watch.name,
        rise_a_minute_bytes=round(trend.per_second * 1024 * 60),
        left_seconds=round((states[-1][1].available_kib or 0) / trend.per_second, 1),
    )
