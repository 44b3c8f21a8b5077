"""What the looks have shown of one thread."""

from __future__ import annotations

import os

from ..records.looks import FORBIDDEN, NOT_STOPPED, StackFrame, SystemCall
from . import system_calls
from .machine import MACHINE
from .thread import STACK_COPY_BYTES, Activity, Snapshot, Thread, Wait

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
        if activity:
            self.activities.append(activity)
            self._calls.append(None)
        return activity is not None

    def only_ran(self) -> bool:
        return self.activities[-1].only_ran_since(self.activities[-2])

    def may_sleep_soon(self) -> bool:
        earlier, now = self.activities[-2:]
        return self.no_stack != FORBIDDEN and (now.state != "R" or now.sleeps != earlier.sleeps)

    def catch_asleep(self) -> Snapshot | None:
        """Note its system call and copy its stack, if it stays off the processor meanwhile."""
        try:
            wait = self.thread.wait()
            stack = self.thread.memory.read(wait.sp, STACK_COPY_BYTES) if wait else b""
            if not wait or self.thread.wait() != wait:
                return None
        except OSError as error:
            if isinstance(error, PermissionError):
                self.no_stack = FORBIDDEN
            self._note_call(None)
            return None
        self._note_call(wait)
        return Snapshot(wait.pc, {MACHINE.stack_pointer: wait.sp} if MACHINE else {}, stack)

    def _note_call(self, wait: Wait | None) -> None:
        if (state := self.activities[-1].state) in "SD":
            self._calls[-1] = system_calls.describe(self.thread, wait, state)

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
