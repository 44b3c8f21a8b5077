"""The one clock of a watcher's rows, and the times that both its halves go by."""

from __future__ import annotations

import time

# On a loaded or emulated node, reading the software takes many times its fraction of a second.
SURVEY_SECONDS = 120
# How long after its helper thread a process may end, and still count as read at its end.
PARTING_SECONDS = 0.5


class Clock:
    """`start_time + seconds()` is the time since the epoch, unless the system's clock was set."""

    def __init__(self) -> None:
        self.start_time, self._origin = time.time(), time.monotonic()

    def seconds(self) -> float:
        """The time since the start, finely enough to order the ranks that die together."""
        return round(time.monotonic() - self._origin, 4)
