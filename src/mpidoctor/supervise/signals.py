"""Pass signals on to the job exactly once."""

from __future__ import annotations

import contextlib
import signal
import subprocess
import time
from collections.abc import Iterator
from typing import Callable

from mpidoctor.probe.watch.usage import read_bytes

_FORWARDED = [
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGXCPU,
]
_STOPPING = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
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


@contextlib.contextmanager
def forwarding(send: Callable[[int], None], on_stop: Callable[[], None]) -> Iterator[None]:
    """Call `send` for each signal that reaches us and has not reached the job by itself.

    `on_stop` is called at once for a signal that asks the job to end, whichever way it gets there.
    """
    witness = _Witness()
    arrived: list[int] = []
    # Outlives a call: signals that come together are handled in turn, but witnessed at once.
    seen: set[int] = set()

    def on_signal(number: int, _frame: object) -> None:
        nonlocal witness
        if number in _STOPPING:
            on_stop()
        arrived.append(number)
        if len(arrived) > 1:  # This call interrupts another, which will see to it.
            return
        handled = set()
        while arrived:
            time.sleep(_SETTLE_SECONDS)
            if witness.seen():
                used, witness = witness, _Witness()
                seen.update(used.seen())
                used.dismiss()
            if arrived[0] not in seen:
                send(arrived[0])
            handled.add(arrived.pop(0))
        seen.difference_update(handled)

    # What was ignored stays ignored, so that the job inherits that.
    caught = [number for number in _FORWARDED if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, on_signal) for number in caught}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        witness.dismiss()
