"""Which memory grows, how fast, and when it will meet which limit."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.diagnose.measurement import Measurement, Result
from mpidoctor.diagnose.watched import resources
from mpidoctor.diagnose.watched.lives import Life, Series
from mpidoctor.diagnose.watched.trend import Trend, steady_growth
from mpidoctor.knowledge.values import format_duration, format_size
from mpidoctor.record.watch import Watch

SHARED_MEMORY = "Shared memory"
_LEAST_KIB = 12 << 10
# MPI_Init alone allocates tens of megabytes.
_LEAST_HEAP_KIB = 32 << 10
# The pools that it pins are heap too: UCX's take 75 MiB.
_START_POOLS_KIB = 96 << 10
_LEAST_SHARE = 0.02
_LEAST_OF_THE_NODE_KIB = 256 << 10


class Kind(NamedTuple):
    field: str
    words: str
    cause: str
    result: Result
    limits: tuple[resources.Resource, ...]
    least: int = _LEAST_KIB


_VIRTUAL = (resources.DATA, resources.ADDRESS_SPACE)
_KINDS = [
    Kind("pinned_kib", "Pinned memory", "regcache-growth", "fault", (resources.PINNED,)),
    # The samples show that the heap grows, but not whether the program or MPI holds it.
    Kind("anonymous_kib", "The heap", "heap-growth", "risk", _VIRTUAL, _LEAST_HEAP_KIB),
    Kind("shared_kib", SHARED_MEMORY, "shm-space", "suspect", ()),
    Kind(
        "mappings",
        "The number of mappings",
        "map-count-limit",
        "suspect",
        (resources.MAPPINGS,),
        500,
    ),
    Kind(
        "descriptors",
        "The number of descriptors",
        "open-files-limit",
        "suspect",
        (resources.DESCRIPTORS,),
        50,
    ),
]


def check_growth(watch: Watch, lives: list[Life]) -> Iterator[Measurement]:
    is_any_growing = False
    for kind in _KINDS:
        growing = [(trend, life) for life in lives if (trend := _trend(life, kind))]
        if growing:
            is_any_growing = True
            yield _measurement(kind, growing, watch)
    if not is_any_growing:
        yield from _unowned_growth(watch)


def _trend(life: Life, kind: Kind) -> Trend | None:
    series = life.series(kind.field)
    least = max(kind.least, _LEAST_SHARE * max((value for _, value in series), default=0))
    trend = steady_growth(series, least)
    if trend and kind.field == "anonymous_kib":
        end = max(series, key=lambda pair: pair[1])[0]
        data, pinned = (
            _rise(life, x, end - trend.seconds, end) for x in ("data_kib", "pinned_kib")
        )
        # Touching an array that was allocated at the start is no leak, nor is a slow MPI_Init.
        own = trend.per_second * trend.seconds - min(pinned, _START_POOLS_KIB)
        if data < least / 2 or (pinned > 0 and own < least):
            return None
    return trend


def _rise(life: Life, field: str, start: float, end: float) -> float:
    readings = [kib for at, kib in life.series(field) if start <= at <= end]
    return readings[-1] - readings[0] if readings else 0


def _measurement(kind: Kind, growing: list[tuple[Trend, Life]], watch: Watch) -> Measurement:
    trend, life = max(growing, key=lambda pair: pair[0].per_second)
    unit = resources.PINNED if kind.field.endswith("_kib") else resources.MAPPINGS
    others = f" (and in {len(growing) - 1} more on the node)" if growing[1:] else ""
    text = (
        f"{kind.words} of {life.who}{others} grew steadily to "
        f"{unit.amount(unit.scaled(trend.latest))}, "
        f"by {unit.amount(unit.scaled(trend.per_second) * 60)} a minute over the last "
        f"{format_duration(trend.seconds)}."
    )
    node_rate = sum(each.per_second for each, _ in growing) * 1024
    horizons = [*_own_horizons(kind, trend, life, watch), *_node_horizons(kind, node_rate, watch)]
    if horizons and not life.has_failed:
        seconds, limit = min(horizons)
        text += f" At that rate it meets {limit} in {format_duration(max(0, seconds))}."
        return Measurement(kind.result, kind.cause, text, seconds_left=round(max(0, seconds), 1))
    return Measurement(kind.result, kind.cause, text)


def _own_horizons(
    kind: Kind, trend: Trend, life: Life, watch: Watch
) -> Iterator[tuple[float, str]]:
    for resource in kind.limits:
        limit, used = resource.limit(life, watch.report), life.peak(resource.field)
        if limit is not None and limit != math.inf and used is not None:
            seconds = (limit - resource.scaled(used)) / resource.scaled(trend.per_second)
            yield seconds, f"the limit of {resource.amount(limit)} {resource.words}"


def _node_horizons(
    kind: Kind, bytes_per_second: float, watch: Watch
) -> Iterator[tuple[float, str]]:
    if not kind.field.endswith("_kib"):
        return
    state = min(watch.samples[-10:], key=lambda sample: sample.node.available_kib or 0).node
    if state.available_kib is not None:
        yield state.available_kib * 1024 / bytes_per_second, "the end of the node's memory"
    if kind.field == "shared_kib" and state.shm_free_kib is not None:
        yield state.shm_free_kib * 1024 / bytes_per_second, "the size of /dev/shm"
    for cgroup in state.cgroups:
        if cgroup.resource == "memory" and cgroup.used is not None:
            words = f"the cgroup's limit of {format_size(cgroup.limit)}"
            yield (cgroup.limit - cgroup.used) / bytes_per_second, words


def _unowned_growth(watch: Watch) -> Iterator[Measurement]:
    """Memory that is neither free nor any process's, whoever else runs on the node."""
    states = [(sample.seconds, sample.node) for sample in watch.samples]
    unowned: Series = [
        (seconds, -(node.available_kib + node.anonymous_kib + node.shared_kib))
        for seconds, node in states
        if node.available_kib and node.anonymous_kib and node.shared_kib is not None
    ]
    trend = steady_growth(unowned, _LEAST_OF_THE_NODE_KIB)
    if trend:
        slab = [(seconds, float(node.slab_kib or 0)) for seconds, node in states]
        is_slab = steady_growth(slab, _LEAST_OF_THE_NODE_KIB / 2) is not None
        seconds = (states[-1][1].available_kib or 0) / trend.per_second
        text = (
            f"{watch.name} loses {format_size(trend.per_second * 1024 * 60)} a minute to "
            f"{'kernel slabs' if is_slab else 'memory that no process owns'}, while no rank grows. "
            f"At that rate it is full in {format_duration(seconds)}."
        )
        yield Measurement("risk" if is_slab else "suspect", "kernel-memory-growth", text)
