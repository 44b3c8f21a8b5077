"""When the lines of a job's output arrived, in a bounded number of pairs."""

from __future__ import annotations

from collections import deque

from mpidoctor.record.record import UNKNOWN_TIME

_STEP_SECONDS = 0.1
_FIRST_PAIRS, _LAST_PAIRS = 200, 800


class LineTimes:
    """Collects `Ending.line_times`. Lines must be added in the order of the file."""

    def __init__(self) -> None:
        self._first: list[tuple[int, float]] = []
        self._last: deque[tuple[int, float]] = deque()
        self._first_dropped_line: int | None = None
        self._latest_time = UNKNOWN_TIME

    def add(self, line: int, arrived: float) -> None:
        """Note that this line, and those up to the next call's, arrived at that time."""
        arrived = round(arrived, 3)
        if arrived <= self._latest_time - _STEP_SECONDS:
            # An unfinished line is written after later ones, and a clock can be set back.
            arrived = UNKNOWN_TIME
        pairs = self._last or self._first
        if pairs and abs(arrived - pairs[-1][1]) < _STEP_SECONDS:
            return
        if arrived != UNKNOWN_TIME:
            arrived = self._latest_time = max(arrived, self._latest_time)
        if pairs and pairs[-1][0] == line:
            # A very long line is written in pieces.
            pairs[-1] = (line, arrived)
        elif len(self._first) < _FIRST_PAIRS:
            self._first.append((line, arrived))
        else:
            self._last.append((line, arrived))
        if len(self._last) > _LAST_PAIRS:
            dropped_line, _ = self._last.popleft()
            self._first_dropped_line = self._first_dropped_line or dropped_line

    def pairs(self) -> list[tuple[int, float]]:
        gap = [(self._first_dropped_line, UNKNOWN_TIME)] if self._first_dropped_line else []
        return [*self._first, *gap, *self._last]
