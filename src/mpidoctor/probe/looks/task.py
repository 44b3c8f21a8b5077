"""The probe's task `look`, which answers even if the ranks' own files cannot be read."""

from __future__ import annotations

import contextlib
import os
import signal
import threading

from .. import frames
from ..records.looks import Looks
from .take import looks_without_files, take_looks

# After the first, we do without stacks. The second ends us, whatever we wait for.
_STACKS_SECONDS, _ALARM_SECONDS = 20.0, 60


def send_looks(pids: list[int], may_stop: set[int]) -> None:
    """Send one Looks to standard output, and exit."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    # Ctrl-Z must not suspend us while a rank is stopped.
    signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGTSTP})
    signal.alarm(_ALARM_SECONDS)
    first = threading.Lock()

    def finish(looks: Looks) -> None:
        with first:
            frames.send(looks, (1,))
            os.close(1)  # A thread in a file system that hangs would keep it open.
            os._exit(0)

    timer = threading.Timer(_STACKS_SECONDS, lambda: finish(looks_without_files(pids)))
    timer.daemon = True
    with contextlib.suppress(RuntimeError):  # At the limit on processes.
        timer.start()
    finish(take_looks(pids, may_stop))
