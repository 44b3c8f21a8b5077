"""The time that counts towards a job's timeout."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator

# We look several times a second. A longer gap means that we were stopped or frozen with the job.
_LONGEST_GAP_SECONDS = 1.0


class RunningTime:
    def __init__(self) -> None:
        self._seconds, self._last_look = 0.0, time.monotonic()

    def seconds(self) -> float:
        """Return how long the job has run, without the time that it was stopped."""
        before, self._last_look = self._last_look, time.monotonic()
        self._seconds += min(self._last_look - before, _LONGEST_GAP_SECONDS)
        return self._seconds

    def skip(self) -> None:
        """Leave out the time since the last look."""
        self._last_look = time.monotonic()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self.seconds()
        yield
        self.skip()
