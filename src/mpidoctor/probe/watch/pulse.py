"""Since when a node's ranks have given no sign of life."""

from __future__ import annotations

from .clock import Clock
from .signs import Reading, Sign, Signs, has_moved


class Pulse:
    """While the ranks work, only the sign that last moved is read, which costs next to nothing."""

    def __init__(self, signs: Signs, clock: Clock) -> None:
        self._signs, self._clock = signs, clock
        # On the watcher's clock. None while they move, or nothing is known.
        self.still_since: float | None = None
        self._readings: dict[Sign, Reading] = {}
        self.read_at = 0.0
        self._witness: Sign | None = None

    def take(self, pids: list[int], in_full: bool = False) -> list[Sign]:
        """The signs that have moved since they were last read."""
        seconds, now = self._clock.seconds() - self.read_at, self._clock.seconds()
        before, self.read_at = self._readings, now
        if self._witness and not in_full:
            reading = self._signs.read(self._witness)
            if has_moved(self._witness[0], before[self._witness], reading, seconds):
                self._readings, self.still_since = {self._witness: reading}, None
                return [self._witness]
        self._readings = {sign: self._signs.read(sign) for sign in self._signs.of_ranks(pids)}
        moved = [
            sign
            for sign, reading in self._readings.items()
            if sign in before and has_moved(sign[0], before[sign], reading, seconds)
        ]
        self._witness = moved[0] if moved else None
        if moved or before.keys() != self._readings.keys():
            self.still_since = now
        return moved
