"""Read the relay's copy of the output while the job runs, and for a bounded time after."""

from __future__ import annotations

import contextlib
import threading
import time
from typing import Callable

from mpidoctor.supervise.backlog import FRAMES, Piece
from mpidoctor.supervise.kept_output import KeptOutput
from mpidoctor.supervise.relay import Relay

_TICK_SECONDS = 0.25
# Of our own processor time after the job's end. Past it, the rest only goes to the tail.
_CATCH_UP_SECONDS = 5.0
_STALLED_SECONDS = 2.0


class OutputReading:
    """All three functions are called from its thread; `on_tick` a few times a second."""

    def __init__(
        self,
        relay: Relay,
        output: KeptOutput,
        on_text: Callable[[bytes], None],
        on_frame: Callable[[bytes], None],
        on_tick: Callable[[], None],
    ) -> None:
        self._relay, self._output = relay, output
        self._on_text, self._on_frame, self._on_tick = on_text, on_frame, on_tick
        self._has_job_ended = threading.Event()
        self._is_impatient = False
        self._thread = threading.Thread(target=self._read, daemon=True)

    def start(self) -> None:
        # At the limit on processes there is no thread, and `finish` reads what the relay has kept.
        with contextlib.suppress(RuntimeError):
            self._thread.start()

    def finish(self, is_impatient: Callable[[], bool]) -> None:
        """Wait for the rest of the output.

        A stopped pager holds that up, as it would hold up the job, until `is_impatient`.
        The relay then delivers the rest without us.
        """
        self._has_job_ended.set()
        self._relay.note_job_ended()
        if self._thread.ident is None:
            self._is_impatient = is_impatient()
            self._read()
        while self._thread.is_alive():
            self._is_impatient = is_impatient()
            self._thread.join(_TICK_SECONDS)

    def _read(self) -> None:
        next_tick = time.monotonic() + _TICK_SECONDS
        while not self._has_job_ended.is_set():
            if self._take_some() is None:  # The job has closed its output.
                self._has_job_ended.wait(_TICK_SECONDS)
            if time.monotonic() >= next_tick and not self._has_job_ended.is_set():
                self._output.read_queued()
                self._on_tick()
                next_tick = time.monotonic() + _TICK_SECONDS
        deadline, last_heard = time.thread_time() + _CATCH_UP_SECONDS, time.monotonic()
        while (count := self._take_some()) is not None:
            self._output.is_out_of_time = time.thread_time() > deadline
            if count:
                last_heard = time.monotonic()
            elif self._is_impatient and time.monotonic() - last_heard > _STALLED_SECONDS:
                break

    def _take_some(self) -> int | None:
        """Return how many pieces came, or None at the end of the copy."""
        pieces = self._relay.receive(_TICK_SECONDS)
        for piece in pieces or []:
            self._take(piece)
        return None if pieces is None else len(pieces)

    def _take(self, piece: Piece) -> None:
        if piece.stream == FRAMES:
            self._on_frame(piece.text)
            return
        self._on_text(piece.text)
        self._output.is_hurried = piece.is_behind
        if piece.gap_bytes:
            self._output.leave_out(piece.stream, piece.gap_bytes)
        self._output.leave_out_repeats(piece.repeat_bytes)
        self._output.add(piece.stream, piece.text, piece.arrived)
