"""Since when a node's ranks have given no sign of life."""

from __future__ import annotations

from .clock import Clock
from .signs import KINDS, Reading, Sign, Signs, has_moved, processor_time


class Pulse:
    """While the ranks work, only the sign that last moved is read, which costs next to nothing."""

    def __init__(self, signs: Signs, clock: Clock) -> None:
        self._signs, self._clock = signs, clock
        # On the watcher's clock. None while they move, or nothing is known.
        self.still_since: float | None = None
        self._readings: dict[Sign, Reading] = {}
        self.read_at = 0.0
        self._witness: Sign | None = None
        # Each process's processor time at the last full reading, while that reading is kept.
        self._times: dict[int, int | None] = {}
        # When a process was last seen to have run at all.
        self.ran_at = 0.0

    def take(self, pids: list[int], in_full: bool = False) -> list[Sign]:
        """The signs that have moved since they were last read."""
        seconds, now = self._clock.seconds() - self.read_at, self._clock.seconds()
        before, self.read_at = self._readings, now
        if self._witness and not in_full:
            reading = self._signs.read(self._witness)
            if has_moved(self._witness[0], before[self._witness], reading, seconds):
                self._readings, self.still_since = {self._witness: reading}, None
                self._times = {}
                return [self._witness]
        self._read_all(pids)
        moved = [
            sign
            for sign, reading in self._readings.items()
            if sign in before and has_moved(sign[0], before[sign], reading, seconds)
        ]
        self._witness = min(moved, key=lambda sign: KINDS.index(sign[0]), default=None)
        if moved or before.keys() != self._readings.keys():
            self.still_since = now
        return moved

    def _read_all(self, pids: list[int]) -> None:
        """A process that has not run has changed nothing, and is not read again."""
        times = {pid: processor_time(pid) for pid in pids}
        idle = {pid for pid, used in times.items() if used and used == self._times.get(pid)}
        if times == self._times and len(idle) == len(pids):
            return
        kept = {sign: reading for sign, reading in self._readings.items() if sign[1] in idle}
        signs = self._signs.of_ranks(pids, [pid for pid in pids if pid not in idle])
        self._readings = {**kept, **{sign: self._signs.read(sign) for sign in signs}}
        self._times, self.ran_at = times, self.read_at
