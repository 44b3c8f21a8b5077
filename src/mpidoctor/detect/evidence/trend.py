"""Tell steady growth from a warm-up, a few steps and a sawtooth."""

from __future__ import annotations

from typing import NamedTuple

from mpidoctor.detect.evidence.processes import Series

_WINDOWS = 5
_LEAST_SECONDS, _LEAST_READINGS = 1.0, 8
# The last parts of a life that are tried, longest first. The start is always left out.
_SHARES = (0.8, 0.5, 1 / 3)
# Libraries give memory back as they shut down, so the peak may come this much before the end.
_SHUTDOWN_SHARE, _SHUTDOWN_SECONDS = 0.1, 0.5
# A fall this many times as fast as the rise is the freeing of it all.
_FREEING_PACE = 2
_EVEN = 0.4
_NEARLY_THE_PEAK = 0.99
# A share of the rise. A vector that doubles as it fills does so for the last time after it.
_UNDER_WAY = 1 / 3
# Also a share of the rise.
_LEAP = 1 / 3


class Trend(NamedTuple):
    per_second: float
    seconds: float
    # Its part of the life up to the peak.
    share: float
    peak: float
    # When the peak was reached.
    end: float

    @property
    def start(self) -> float:
        return self.end - self.seconds

    @property
    def rise(self) -> float:
        return self.per_second * self.seconds


def steady_growth(series: Series, least_rise: float) -> Trend | None:
    """The longest growth whose floor rose evenly up to the end, or None."""
    if len(series) < _WINDOWS:
        return None
    values = [value for _, value in series]
    peak, lowest = max(values), min(values)
    # A few more pages at the very end do not make the plateau before them growth.
    top = next(i for i, x in enumerate(values) if x - lowest >= _NEARLY_THE_PEAK * (peak - lowest))
    begin, end = series[0][0], series[top][0]
    if not _is_shutdown(series[top:], end - begin, peak - lowest):
        return None
    for share in _SHARES:
        start = end - share * (end - begin)
        floors = _floors(series[: top + 1], start, end)
        readings = sum(start <= seconds <= end for seconds, _ in series)
        if end - start < _LEAST_SECONDS or len(floors) < _WINDOWS - 1 or readings < _LEAST_READINGS:
            continue
        (first_time, first), (last_time, latest) = floors[0], floors[-1]
        if latest <= first or peak - first < least_rise:
            continue
        rate = (latest - first) / (last_time - first_time)
        is_even = all(
            _EVEN <= (later - earlier) / (then - before) / rate <= 1 / _EVEN
            for (before, earlier), (then, later) in zip(floors, floors[1:])
        )
        # The last tooth of a saw rises evenly too, but no higher than those before it.
        earlier_peak = max(value for seconds, value in series if seconds <= start)
        if is_even and peak - earlier_peak >= (peak - first) / 2:
            return Trend(rate, end - start, share, peak, end)
    return None


def _is_shutdown(rest: Series, seconds_before: float, rise: float) -> bool:
    """Whether what follows the peak is brief, but for the time that it takes to free the memory."""
    least_fall_per_second = _FREEING_PACE * rise / seconds_before if seconds_before else 0
    other_seconds = sum(
        then - before
        for (before, earlier), (then, later) in zip(rest, rest[1:])
        if earlier - later <= least_fall_per_second * (then - before)
    )
    life = seconds_before + rest[-1][0] - rest[0][0]
    return other_seconds <= max(_SHUTDOWN_SHARE * life, _SHUTDOWN_SECONDS)


def allocated_during(trend: Trend, heap: Series, data: Series) -> float:
    """How much was allocated once the heap's growth was under way.

    An array that is allocated as the trend begins, and then only touched, does not count.
    """
    level = trend.peak - (1 - _UNDER_WAY) * trend.rise
    since = next((at for at, value in heap if at >= trend.start and value >= level), trend.start)
    sizes = values_between(data, since, trend.end)
    return sizes[-1] - sizes[0]


def has_leap(trend: Trend, series: Series) -> bool:
    """Whether much of the rise came between one reading and the next."""
    values = values_between(series, trend.start, trend.end)
    leap = max((later - earlier for earlier, later in zip(values, values[1:])), default=0)
    return leap > _LEAP * (trend.peak - values[0])


def lead_at_start(trend: Trend, data: Series) -> float:
    """The most by which early allocations were ahead of the trend's pace."""
    born, until = trend.end - trend.seconds / trend.share, trend.start + trend.seconds / _WINDOWS
    return max((x - trend.per_second * (at - born) for at, x in data if at <= until), default=0)


def values_between(series: Series, start: float, end: float) -> list[float]:
    return [value for at, value in series if start <= at <= end] or [0]


def _floors(series: Series, start: float, end: float) -> Series:
    """The lowest reading in each window."""
    lowest: dict[int, tuple[float, float]] = {}
    for seconds, value in series:
        if start <= seconds < end:
            window = int((seconds - start) / (end - start) * _WINDOWS)
            if window not in lowest or value < lowest[window][1]:
                lowest[window] = (seconds, value)
    return list(lowest.values())
