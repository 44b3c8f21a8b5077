"""Choose the few readings of the GPUs that go into the record."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from ..records.watch import Gpus

# A reading is kept when the job has grown older by this share, so a day keeps about a hundred.
_AGE_STEP, _SHORTEST_SECONDS = 0.1, 2.0
# Of a GPU's memory.
_SUDDEN_CHANGE = 0.02
# Sudden changes, and the ends of ranks, are each kept this often, and once more for each step.
_SPARE = 20
# A program that is refused may free what it has, and take a while to end.
RECENT_SECONDS = 10.0


class Thinning:
    def __init__(self) -> None:
        self._due = 0.0
        self._spare_changes = self._spare_ends = _SPARE
        self._last: Gpus | None = None
        self._recent: deque[Gpus] = deque()
        self._kept_times: set[float] = set()
        # By GPU, the reading in which it was fullest.
        self._peaks: dict[str, tuple[int, Gpus]] = {}

    def add(self, row: Gpus, has_rank_ended: bool = False, is_last: bool = False) -> list[Gpus]:
        """The readings to write now, which may be earlier ones."""
        self._recent.append(row)
        while self._recent[0].seconds < row.seconds - RECENT_SECONDS:
            self._recent.popleft()
        _note_fullest(self._peaks, [row])
        kept = [peak for _, peak in self._peaks.values()]
        if is_last or (has_rank_ended and self._spare_ends):
            self._spare_ends -= 1
            lately: dict[str, tuple[int, Gpus]] = {}
            _note_fullest(lately, reversed(self._recent))
            kept += [peak for _, peak in lately.values()]
        elif row.seconds >= self._due:
            self._due = row.seconds + max(_SHORTEST_SECONDS, row.seconds * _AGE_STEP)
            self._spare_changes = min(self._spare_changes + 1, _SPARE)
            self._spare_ends = min(self._spare_ends + 1, _SPARE)
        elif self._spare_changes and self._last and _differ(self._last, row):
            self._spare_changes -= 1
            kept = []
        else:
            return []
        self._last = row
        new = {x.seconds: x for x in (*kept, row) if x.seconds not in self._kept_times}
        self._kept_times.update(new)
        return [new[seconds] for seconds in sorted(new)]


def _note_fullest(fullest: dict[str, tuple[int, Gpus]], rows: Iterable[Gpus]) -> None:
    for row in rows:
        for gpu in row.gpus:
            if gpu.label not in fullest or gpu.free_bytes < fullest[gpu.label][0]:
                fullest[gpu.label] = gpu.free_bytes, row


def _differ(earlier: Gpus, later: Gpus) -> bool:
    return len(earlier.gpus) != len(later.gpus) or any(
        abs(one.free_bytes - other.free_bytes) > _SUDDEN_CHANGE * one.total_bytes
        or len(one.processes or ()) != len(other.processes or ())
        for one, other in zip(earlier.gpus, later.gpus)
    )
