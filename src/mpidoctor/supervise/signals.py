"""Pass signals on to the job exactly once."""

from __future__ import annotations

import contextlib
import signal
import subprocess
import time
from typing import Callable

from mpidoctor.probe.system import read_bytes
from mpidoctor.supervise import job_control

_CAUGHT = [
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGXCPU,
]
_FORWARDED = [*_CAUGHT, *job_control.SIGNALS]
_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
# A scheduler signals a job's processes one after another.
_SETTLE_SECONDS = 0.05


class _Witness:
    """A bystander in our process group, with signals blocked so that they stay pending.

    Ctrl-C and `scancel` reach the launcher by themselves, and to mpirun a second SIGINT means
    "give up cleaning". `kill PID` reaches only us. The witness tells the two apart.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)
        with contextlib.suppress(OSError):
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(
                ["/bin/cat"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet
            )
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def seen(self) -> set[int]:
        status = read_bytes(f"/proc/{self._process.pid}/status") if self._process else b""
        pending = status.partition(b"ShdPnd:")[2].split()[:1] or [b"0"]
        return {number for number in _FORWARDED if int(pending[0], 16) >> (number - 1) & 1}

    def dismiss(self) -> None:
        if self._process:
            self._process.kill()
            self._process.__exit__(None, None, None)


class Forwarding:
    """In its `with` block, calls `send` for each signal that reaches us but not the job.

    `on_end` is called at once for a signal that asks the job to end, whichever way it gets there.
    SIGTSTP and SIGCONT wait for `follow_job_control`.
    """

    def __init__(self, send: Callable[[int], None], on_end: Callable[[], None]) -> None:
        self._send, self._on_end = send, on_end
        self._arrived: list[int] = []
        # Outlives a call: signals that come together are handled in turn, but witnessed at once.
        self._seen: set[int] = set()
        self.control = job_control.JobControl()

    def __enter__(self) -> Forwarding:
        self._witness = _Witness()
        self.control.__enter__()
        # What was ignored stays ignored, so that the job inherits that.
        caught = {number for number in _CAUGHT if signal.getsignal(number) != signal.SIG_IGN}
        self._before = {number: signal.signal(number, self._on_signal) for number in caught}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        self.control.__exit__()
        self._witness.dismiss()

    def follow_job_control(self) -> None:
        while number := self.control.take():
            self._on_signal(number, None)
            # The witness may hold the opposite too, which never reached us.
            self._seen -= job_control.SIGNALS - self.control.pending()

    def _on_signal(self, number: int, _frame: object) -> None:
        if number in _ENDING:
            self._on_end()
        self._arrived.append(number)
        if len(self._arrived) > 1:  # This call interrupts another, which will see to it.
            return
        handled = set()
        while self._arrived:
            time.sleep(_SETTLE_SECONDS)
            if self._witness.seen():
                used, self._witness = self._witness, _Witness()
                self._seen.update(used.seen())
                used.dismiss()
            self._pass_on(self._arrived[0])
            handled.add(self._arrived.pop(0))
        self._seen.difference_update(handled)

    def _pass_on(self, number: int) -> None:
        # The opposite of SIGTSTP or SIGCONT has wiped it from the witness too.
        if number in self._seen or self.control.is_undone(number):
            return
        self._send(number)
        if number == signal.SIGTSTP and self.control.is_undone(number):
            self._send(signal.SIGCONT)  # The job may have had that one before our stop.
