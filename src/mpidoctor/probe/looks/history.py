"""What the looks have shown of one thread."""

from __future__ import annotations

import os

from ..records.looks import FORBIDDEN, NOT_STOPPED, StackFrame, SystemCall
from . import system_calls
from .machine import MACHINE
from .thread import Activity, Snapshot, Thread, Wait

# For a thread that naps between polls, and so may wake while its stack is copied.
_TRIES = 30
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")


class History:
    def __init__(self, thread: Thread, activity: Activity) -> None:
        self.thread = thread
        # From before the first look, and then one for each look.
        self.activities = [activity]
        self.stacks: list[list[StackFrame]] = []
        self.no_stack = NOT_STOPPED
        self._calls: list[SystemCall | None] = []

    def note_activity(self) -> bool:
        """Begin a look. False if the thread has ended."""
        activity = self.thread.activity()
        self.activities += [activity] if activity else []
        return activity is not None

    def only_ran(self) -> bool:
        return self.activities[-1].only_ran_since(self.activities[-2])

    def look_without_stopping(self) -> Snapshot | None:
        """Note its system call, and copy its stack if it can be caught off the processor."""
        wait, stack = None, None
        try:
            for _ in range(1 if self.only_ran() else _TRIES):
                wait = self.thread.wait()
                if wait and (stack := self.thread.copy_asleep(wait)) is not None:
                    break
        except PermissionError:
            self.no_stack = FORBIDDEN
        except OSError:  # It has ended, or the kernel lacks the file.
            pass
        self._note_call(wait)
        if not wait or stack is None or not MACHINE:
            return None
        return Snapshot(wait.pc, {MACHINE.stack_pointer: wait.sp}, stack)

    def _note_call(self, wait: Wait | None) -> None:
        state = self.activities[-1].state
        is_asleep = state in "SD"
        self._calls.append(system_calls.describe(self.thread, wait, state) if is_asleep else None)

    @property
    def states(self) -> str:
        return "".join(activity.state for activity in self.activities[1:])

    @property
    def sleeps(self) -> int:
        looks = self.activities[1:]
        return max(0, looks[-1].sleeps - looks[0].sleeps) if looks else 0

    @property
    def system_call(self) -> SystemCall | None:
        """The one in which it slept at every look."""
        different = {call and (call.name, call.file) for call in self._calls}
        return self._calls[-1] if len(different) == 1 else None

    def was_busy(self, seconds: float) -> bool:
        first, last = self.activities[0], self.activities[-1]
        ticks = last.user_ticks + last.system_ticks - first.user_ticks - first.system_ticks
        ready = sum(activity.state == "R" for activity in self.activities)
        return 2 * ticks > seconds * _TICKS_A_SECOND or 2 * ready > len(self.activities)
