"""The folder through which a node's ranks find their watcher. The shim is the other side.

A rank makes the file rank.PID.RANK and waits for it to go. It is empty, so a full disk is no
obstacle. To have a rank grant us ptrace first, we leave a command in permit.PID.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time

from ..invocation import probe_command
from ..system import read_bytes
from . import ptrace

_PATIENCE_SECONDS = 3.0


class Rendezvous:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.is_open = True
        os.mkfifo(f"{folder}/bell", 0o600)
        self.bell = os.open(f"{folder}/bell", os.O_RDWR | os.O_NONBLOCK)

    def waiting(self) -> list[tuple[str, int, int | None]]:
        """Each waiting rank's ticket, process id and number."""
        try:
            names = os.listdir(self._folder) if self.is_open else []
        except OSError:
            return []
        tickets = [(name, *name.split(".", 2)[1:]) for name in names if name.startswith("rank.")]
        return [(name, int(pid), int(n) if n.isdecimal() else None) for name, pid, n in tickets]

    def ask_permission(self, pid: int, ticket: str) -> bool:
        """Have the rank run `rejoin`. Python changes two signals, so it is told how they were."""
        import shlex

        status = read_bytes(f"/proc/{pid}/status").decode(errors="replace")
        ignored = status.partition("SigIgn:")[2].split()[:1] or ["0"]
        words = probe_command(sys.argv[0], "rejoin")
        words += [f"{self._folder}/{ticket}", str(os.getpid()), *ignored]
        try:
            with open(f"{self._folder}/permit.{pid}", "wb") as file:
                file.write(os.fsencode(shlex.join(words)) + b"\n")
        except OSError:
            return False
        return True

    def admit(self, ticket: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(f"{self._folder}/{ticket}")

    def close(self) -> None:
        """A rank that comes later starts a watcher of its own."""
        if self.is_open:
            self.is_open = False
            # Renamed first, so that no rank can add a ticket behind our back.
            closed = f"{self._folder}.{os.getpid()}"
            with contextlib.suppress(OSError):
                os.rename(self._folder, closed)
                for name in os.listdir(closed):
                    os.unlink(f"{closed}/{name}")
                os.rmdir(closed)


def rejoin(ticket: str, watcher: int) -> None:
    """In the rank: grant the watcher ptrace, and queue again."""
    ptrace.permit(watcher)
    os.close(os.open(ticket, os.O_CREAT, 0o600))
    os.write(os.open(f"{os.path.dirname(ticket)}/bell", os.O_RDWR | os.O_NONBLOCK), b"\n")
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while os.path.exists(ticket) and time.monotonic() < deadline:
        time.sleep(0.005)
