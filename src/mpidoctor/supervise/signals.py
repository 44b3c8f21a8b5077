"""Pass signals on to the job exactly once, and stop when it does."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from typing import Callable

from mpidoctor.probe.system import read_bytes

_FORWARDED = [
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGXCPU,
    signal.SIGTSTP,
    signal.SIGCONT,
]
_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_JOB_CONTROL = (signal.SIGTSTP, signal.SIGCONT)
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
    """

    def __init__(self, send: Callable[[int], None], on_end: Callable[[], None]) -> None:
        self._send, self._on_end = send, on_end
        self._arrived: list[int] = []
        # Outlives a call: signals that come together are handled in turn, but witnessed at once.
        self._seen: set[int] = set()
        # Whether SIGTSTP has come, and no SIGCONT since.
        self.is_suspended = False

    def __enter__(self) -> Forwarding:
        self._witness = _Witness()
        # Python runs the handlers of waiting signals by number. This pipe has their true order.
        self._order, self._order_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._wakeup_before = signal.set_wakeup_fd(self._order_end, warn_on_full_buffer=False)
        # What was ignored stays ignored, so that the job inherits that.
        caught = {number for number in _FORWARDED if signal.getsignal(number) != signal.SIG_IGN}
        if signal.SIGCONT not in caught:  # We could stop the job, and never continue it.
            caught.discard(signal.SIGTSTP)
        self._before = {number: signal.getsignal(number) for number in caught}
        for number in caught:
            signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(self._wakeup_before)
        os.close(self._order)
        os.close(self._order_end)
        self._witness.dismiss()

    def stop_until_continued(self) -> None:
        """Stop by SIGTSTP, so that the shell sees of us what it would see of the launcher."""
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
        # From here on a SIGCONT discards the pending signal. An earlier one is in the pipe.
        signal.raise_signal(signal.SIGTSTP)
        self._note_job_control()
        signal.signal(signal.SIGTSTP, signal.SIG_DFL if self.is_suspended else signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])
        signal.signal(signal.SIGTSTP, self._on_signal)

    def _on_signal(self, number: int, _frame: object) -> None:
        if number in _ENDING:
            self._on_end()
        if number == signal.SIGCONT and signal.SIGTSTP in self._before:
            # This may run inside `stop_until_continued`, where a SIGTSTP would stop us alone.
            signal.signal(signal.SIGTSTP, self._on_signal)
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
            self._note_job_control()
            if self._arrived[0] not in self._seen and not self._is_undone(self._arrived[0]):
                self._send(self._arrived[0])
            handled.add(self._arrived.pop(0))
        self._seen.difference_update(handled)

    def _note_job_control(self) -> None:
        with contextlib.suppress(BlockingIOError):
            for number in os.read(self._order, 1 << 16):
                if number in _JOB_CONTROL:
                    self.is_suspended = number == signal.SIGTSTP

    def _is_undone(self, number: int) -> bool:
        """Return whether its opposite has come since, and so has wiped it from the witness."""
        return number in _JOB_CONTROL and self.is_suspended != (number == signal.SIGTSTP)
