"""Have a child read the GPUs. Whatever the driver does to it, no rank and no sample waits."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import time

from ..invocation import probe_command
from ..records.decoding import from_json
from ..records.watch import Gpus
from .clock import Clock
from .family import environment_of
from .journal import Journal

# For the child's last rows, once the ranks are gone. After a failure it may only just have begun.
_CLOSING_SECONDS, _CLOSING_SECONDS_AFTER_FAILURE = 0.2, 2.0
# A scheduler sends these to every process of a job.
_BLOCKED = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2)
_SILENT = "the driver did not answer"


class GpuReader:
    def __init__(self, journal: Journal, clock: Clock, rank: int) -> None:
        """`rank` is a process or thread that uses CUDA."""
        self._journal, self._clock = journal, clock
        theirs = environment_of(rank) or os.environ
        # No more, or the child would load the job's preloads and pass for one of its ranks.
        sources = {
            "LD_LIBRARY_PATH": os.environ,
            "CUDA_VISIBLE_DEVICES": theirs,
            "CUDA_DEVICE_ORDER": theirs,
        }
        self._environment = {name: each[name] for name, each in sources.items() if name in each}
        self._childs_input, self._bell = os.pipe()
        os.set_blocking(self._bell, False)
        self._has_answered = False
        self._thread = threading.Thread(target=self._follow, daemon=True)
        try:
            self._thread.start()
        except RuntimeError:
            self._give_up("the limit on processes left no room for its reader")

    def note_end(self) -> None:
        """Ask for a reading now, while the rank that ends may still have its memory."""
        with contextlib.suppress(OSError):
            os.write(self._bell, b".")

    def close(self, has_failed: bool) -> None:
        os.close(self._bell)
        if self._thread.is_alive():
            self._thread.join(_CLOSING_SECONDS_AFTER_FAILURE if has_failed else _CLOSING_SECONDS)
        if not self._has_answered:
            self._give_up(f"{_SILENT} before the job ended")

    def _follow(self) -> None:
        """The kernel kills the child when this thread ends, and so with the watcher."""
        try:
            status = self._copy_rows()
        except (OSError, ValueError) as error:
            self._give_up(f"its reader failed: {error}")
            return
        if os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGALRM:
            self._give_up(_SILENT)
        elif status:
            self._give_up(f"its reader crashed with status {os.waitstatus_to_exitcode(status)}")

    def _copy_rows(self) -> int:
        origin = time.monotonic() - self._clock.seconds()
        command = probe_command(sys.argv[0], "gpus", str(origin))
        ours, theirs = os.pipe()
        actions = [
            (os.POSIX_SPAWN_DUP2, self._childs_input, 0),
            (os.POSIX_SPAWN_DUP2, theirs, 1),
            (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
        ]
        with open(ours, "rb") as output:
            with open(theirs, "wb"):
                pid = os.posix_spawnp(
                    command[0],
                    command,
                    self._environment,
                    file_actions=actions,
                    setsigmask=_BLOCKED,
                )
            for line in output:
                self._journal.write(from_json(line, Gpus)[0])
                self._has_answered = True
        return os.waitpid(pid, 0)[1]

    def _give_up(self, problem: str) -> None:
        self._has_answered = True
        self._journal.write(Gpus(self._clock.seconds(), problem=problem))
