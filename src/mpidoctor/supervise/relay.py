"""Start the process that hands the job's output on, and take its copy of that output."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import threading
from collections.abc import Sequence

from mpidoctor.supervise.backlog import Piece, take_pieces
from mpidoctor.supervise.relay_process import serve

_CHANNEL_BYTES = 1 << 20
_F_SETPIPE_SZ = 1031  # The fcntl module names it only from Python 3.10.


class Relay:
    """A process between the job and each target, so that the job needs neither our speed nor us.

    It starts with the `with` block, and lives until nothing of the job holds its pipes. A target
    of None discards.
    """

    def __init__(self, targets: Sequence[int | None]) -> None:
        self._targets = targets
        self.job_ends: list[int] = []
        self._received = bytearray()
        self._pid: int | None = None

    def __enter__(self) -> Relay:
        pipes = [os.pipe() for _ in self._targets]
        sources, self.job_ends = [ends[0] for ends in pipes], [ends[1] for ends in pipes]
        self._channel, channel_end = os.pipe()
        ending, ending_end = os.pipe()
        self._ending = os.fdopen(ending_end, "wb")
        with contextlib.suppress(OSError):
            fcntl.fcntl(self._channel, _F_SETPIPE_SZ, _CHANNEL_BYTES)
        # It inherits the mask: what is sent to the job's group must not end the job's output.
        # SIGTTOU stays, with which a terminal stops a background job that prints.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGTTOU})
        with contextlib.suppress(OSError):  # `has_started` tells.
            if (pid := os.fork()) == 0:
                serve(list(zip(sources, self._targets)), channel_end, ending)
            self._pid = pid
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for descriptor in (*sources, channel_end, ending):
            os.close(descriptor)
        return self

    def __exit__(self, *_: object) -> None:
        self.close_job_ends()
        self.note_job_ended()
        os.close(self._channel)
        # A daemon of the job's can keep it alive for long.
        with contextlib.suppress(RuntimeError):
            threading.Thread(target=self._reap, daemon=True).start()

    def has_started(self) -> bool:
        """Return whether it got its process and threads. To be asked once, before `receive`."""
        return bool(os.read(self._channel, 1))

    def close_job_ends(self) -> None:
        while self.job_ends:
            os.close(self.job_ends.pop())

    def note_job_ended(self) -> None:
        """Have the copy end soon, even if a daemon of the job's keeps a pipe open."""
        self._ending.close()

    def receive(self, seconds: float) -> list[Piece] | None:
        """Return what comes of the copy within this time, or None at its end."""
        poll = select.poll()
        poll.register(self._channel, select.POLLIN)
        if not poll.poll(seconds * 1000):
            return []
        chunk = os.read(self._channel, _CHANNEL_BYTES)
        self._received += chunk
        return take_pieces(self._received) if chunk else None

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            if self._pid:
                os.waitpid(self._pid, 0)


def output_descriptors() -> list[int]:
    """Return our output streams; only one if both go to one place, to keep the lines' order."""
    with contextlib.suppress(OSError):
        # /dev/tty is another file than the terminal that it stands for.
        if os.path.sameopenfile(1, 2) or os.tcgetpgrp(1) == os.tcgetpgrp(2):
            return [1]
    return [1, 2]
