"""The geometry of a chart over time. The template draws it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from mpidoctor.detect.evidence.processes import Series
from mpidoctor.knowledge.values import format_duration, format_size

WIDTH, HEIGHT = 400, 150
_COLUMNS = 100
# A limit further above the use than this would flatten the lines.
_LIMIT_IN_VIEW = 4


class Track(NamedTuple):
    """The readings of one rank or node."""

    name: str
    series: Series
    # Infinite when there is none, and None when it is not known.
    limit: float | None
    has_died: bool = False
    # Its place in the legend. Without one it counts only towards the band of all.
    colour: int | None = None


class Line(NamedTuple):
    name: str
    colour: int
    points: str
    death: tuple[float, float] | None


class Chart(NamedTuple):
    title: str
    caption: str
    lines: list[Line]
    # The outline of the range of all tracks, when some have no line.
    band: str | None
    limit_y: float | None
    # When the first rank died.
    death_x: float | None
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


class Clock(NamedTuple):
    """The time axis that all charts share."""

    end: float
    first_death: float | None


def chart_of(
    title: str, tracks: list[Track], clock: Clock, is_size: bool, only_near_limit: bool
) -> Chart | None:
    tracks = [track for track in tracks if track.series]
    peak = max((_peak(track) for track in tracks), default=0)
    if peak <= 0:
        return None
    tightest = max(tracks, key=lambda track: _peak(track) / (track.limit or math.inf))
    limit = math.inf if tightest.limit is None else tightest.limit
    is_in_view = limit <= _LIMIT_IN_VIEW * peak
    if only_near_limit and not is_in_view:
        return None
    amount: Callable[[float], str] = format_size if is_size else "{:,.0f}".format
    top = 1.08 * max(peak, limit if is_in_view else 0)

    def place(seconds: float, value: float) -> tuple[float, float]:
        return round(seconds / clock.end * WIDTH, 1), round(HEIGHT * (1 - value / top), 1)

    lines = [
        Line(
            track.name,
            track.colour,
            _points(place(*point) for point in _thinned(track.series, clock.end)),
            place(*track.series[-1]) if track.has_died else None,
        )
        for track in tracks
        if track.colour is not None
    ]
    caption = f"peak {amount(peak)}, {_limit_words(tightest, tracks, amount)}"
    band = _range_of(tracks, clock.end) if len(lines) < len(tracks) else None
    return Chart(
        title,
        caption,
        sorted(lines, key=lambda line: -line.colour),
        _points(place(*point) for point in band) if band else None,
        place(0, limit)[1] if is_in_view else None,
        None if clock.first_death is None else place(clock.first_death, 0)[0],
        [(place(at, 0)[0], _time(at)) for at in _ticks(clock.end, _time_unit(clock.end))],
        [(place(0, y)[1], amount(y) if y else "0") for y in _ticks(top, _size_unit(top, is_size))],
    )


def sparkline(series: Series, width: int, height: int) -> str:
    end, top = series[-1][0] or 1, max(value for _, value in series) or 1
    return _points(
        (round(at / end * width, 1), round(height * (1 - y / top), 1)) for at, y in series
    )


def _limit_words(tightest: Track, tracks: list[Track], amount: Callable[[float], str]) -> str:
    if tightest.limit is None:
        return "limit not known"
    words = "no limit" if tightest.limit == math.inf else f"limit {amount(tightest.limit)}"
    is_common = all(track.limit == tightest.limit for track in tracks)
    return words if is_common else f"{words} for {tightest.name}"


def _peak(track: Track) -> float:
    return max(value for _, value in track.series)


def _points(points: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in points)


def _by_column(points: Iterable[tuple[float, float]], end: float) -> list[Series]:
    columns: dict[int, Series] = {}
    for point in points:
        columns.setdefault(int(point[0] / end * _COLUMNS), []).append(point)
    return [columns[number] for number in sorted(columns)]


def _extremes(column: Series) -> Series:
    return [min(column, key=lambda point: point[1]), max(column, key=lambda point: point[1])]


def _thinned(series: Series, end: float) -> Series:
    """A short spike may be what killed the job, so each column keeps its extremes."""
    kept = {point for column in _by_column(series, end) for point in _extremes(column)}
    return sorted(kept | {series[0], series[-1]})


def _range_of(tracks: list[Track], end: float) -> Series:
    """Nodes sample at different moments, so a reading holds until the next."""
    low: dict[int, float] = {}
    high: dict[int, float] = {}
    for track in tracks:
        columns = [int(at / end * _COLUMNS) for at, _ in track.series]
        for (_, value), first, following in zip(track.series, columns, [*columns[1:], 0]):
            for column in range(first, max(first + 1, following)):
                low[column] = min(value, low.get(column, value))
                high[column] = max(value, high.get(column, value))
    edge = [*sorted(high.items()), *sorted(low.items(), reverse=True)]
    return [(column * end / _COLUMNS, value) for column, value in edge]


def _ticks(top: float, unit: float) -> list[float]:
    """Three to six round values, from zero."""
    rough = top / unit / 5
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough) * unit
    return [number * step for number in range(int(top / step) + 1)]


def _size_unit(top: float, is_size: bool) -> float:
    return float(1024 ** int(math.log(max(top / 2, 1), 1024))) if is_size else 1


def _time_unit(seconds: float) -> float:
    return next(unit for unit in (3600, 60, 1) if seconds >= 5 * unit or unit == 1)


def _time(seconds: float) -> str:
    return format_duration(seconds) if seconds >= 120 else f"{round(seconds, 3):g} s"
