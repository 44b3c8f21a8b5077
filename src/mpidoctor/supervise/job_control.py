"""Which of SIGTSTP and SIGCONT came last.

Handlers cannot tell: one can interrupt the other, or run beside it in another thread. So both stay
blocked. Each discards the other when it is sent, and the one that is pending is the last.
"""

from __future__ import annotations

import signal

SIGNALS = frozenset({signal.SIGTSTP, signal.SIGCONT})


class JobControl:
    def __init__(self) -> None:
        # Whether SIGTSTP has been taken, and no SIGCONT since. It stays pending meanwhile.
        self.is_suspended = False
        self._held: set[signal.Signals] = set()
        self._caught: int | None = None

    def __enter__(self) -> JobControl:
        # What was ignored stays ignored, so that the job inherits that.
        self._held = {number for number in SIGNALS if signal.getsignal(number) != signal.SIG_IGN}
        if signal.SIGCONT not in self._held:  # We could stop the job, and never continue it.
            self._held.clear()
        self._before = {number: signal.signal(number, self._catch) for number in self._held}
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
        return self

    def __exit__(self, *_: object) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def hold(self) -> None:
        """Block both. Call it once the job has started, which would inherit that."""
        signal.pthread_sigmask(signal.SIG_BLOCK, self._held)

    def take(self) -> int | None:
        """Return the one that has come since the last call, if any."""
        caught, self._caught = self._caught, None
        if caught and not self.pending():
            signal.raise_signal(caught)
        if self._held and signal.sigtimedwait([signal.SIGCONT], 0):
            self.is_suspended = False
            return signal.SIGCONT
        if not self.is_suspended and signal.SIGTSTP in self.pending():
            self.is_suspended = True
            return signal.SIGTSTP
        return None

    def pending(self) -> set[signal.Signals]:
        return self._held.intersection(signal.sigpending())

    def is_undone(self, number: int) -> bool:
        """Return whether this is one of the two, and its opposite has come since."""
        return number in SIGNALS and bool(self.pending() - {number})

    def stop_until_continued(self) -> None:
        """Stop by the pending SIGTSTP, as the launcher did. A SIGCONT may have discarded it."""
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])
        self.hold()
        signal.signal(signal.SIGTSTP, self._catch)
        self.is_suspended = False

    def _catch(self, number: int, _frame: object) -> None:
        """Keep one that comes before `hold`."""
        self._caught = number
