"""Threads that wait for the recorder, each for a limited time."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable

# How long an exit may wait for its record, if the file system hangs.
HOLD_SECONDS = 3.0


class Holds:
    """Only the thread that traces may let go, so the recorder's thread merely asks it to."""

    def __init__(self, waker: int) -> None:
        self._waker = waker
        self._held: dict[int, tuple[float, Callable[[int], bool]]] = {}
        self._recorded: list[tuple[int, object]] = []

    def __bool__(self) -> bool:
        return bool(self._held)

    def add(self, tid: int, let_go: Callable[[int], bool]) -> Callable[[], None]:
        """Hold a thread, and return what the recorder is to call when it has finished with it."""
        hold = self._held[tid] = (time.monotonic() + HOLD_SECONDS, let_go)

        def on_recorded() -> None:
            self._recorded.append((tid, hold))
            with contextlib.suppress(OSError):
                os.write(self._waker, b"\0")

        return on_recorded

    def forget(self, tid: int) -> None:
        self._held.pop(tid, None)

    def release_due(self) -> None:
        recorded = [self._recorded.pop() for _ in range(len(self._recorded))]
        for tid, hold in list(self._held.items()):
            if (tid, hold) in recorded or hold[0] < time.monotonic():
                # SIGKILL may have woken it. Nobody else can reap it, so it is tried again.
                self._held[tid] = (0, hold[1])
                if hold[1](tid):
                    del self._held[tid]
