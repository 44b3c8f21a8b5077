"""Tell steady growth from a warm-up, a few steps and a sawtooth."""

from __future__ import annotations

from typing import NamedTuple

from mpidoctor.diagnose.watched.lives import Series

_WINDOWS = 5
_LEAST_SECONDS, _LEAST_READINGS = 1.0, 8
# Start-up is left out: first the earlier half, then, for a slow start, the earlier two thirds.
_RECENT_SHARES = (1 / 2, 1 / 3)
# Libraries give memory back as they shut down, so the peak may come this much before the end.
_SHUTDOWN_SHARE, _SHUTDOWN_SECONDS = 0.15, 0.5
_EVEN = 0.4


class Trend(NamedTuple):
    per_second: float
    seconds: float
    latest: float


def steady_growth(series: Series, least_rise: float) -> Trend | None:
    """Growth whose floor rose in every part of the recent past, and up to the end."""
    if len(series) < _WINDOWS:
        return None
    peak_index = max(range(len(series)), key=lambda index: series[index][1])
    begin, (end, peak) = series[0][0], series[peak_index]
    if series[-1][0] - end > max(_SHUTDOWN_SHARE * (series[-1][0] - begin), _SHUTDOWN_SECONDS):
        return None
    for share in _RECENT_SHARES:
        start = end - share * (end - begin)
        floors = _floors(series[: peak_index + 1], start, end)
        readings = sum(start <= seconds <= end for seconds, _ in series)
        if end - start < _LEAST_SECONDS or len(floors) < _WINDOWS - 1 or readings < _LEAST_READINGS:
            continue
        (first_time, first), (last_time, last) = floors[0], floors[-1]
        if last <= first or peak - first < least_rise:
            continue
        rate = (last - first) / (last_time - first_time)
        is_even = all(
            _EVEN <= (later - earlier) / (then - before) / rate <= 1 / _EVEN
            for (before, earlier), (then, later) in zip(floors, floors[1:])
        )
        # The last tooth of a saw rises evenly too, but no higher than those before it.
        earlier_peak = max(value for seconds, value in series if seconds <= start)
        if is_even and peak - earlier_peak >= (peak - first) / 2:
            return Trend(rate, end - start, peak)
    return None


def _floors(series: Series, start: float, end: float) -> Series:
    lowest: dict[int, tuple[float, float]] = {}
    for seconds, value in series:
        if start <= seconds < end:
            window = int((seconds - start) / (end - start) * _WINDOWS)
            if window not in lowest or value < lowest[window][1]:
                lowest[window] = (seconds, value)
    return list(lowest.values())
