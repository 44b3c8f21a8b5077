"""What the stacks of a rank that crashed show: an overflow, another bad address, or neither."""

from __future__ import annotations

import math
import signal
from enum import Enum
from typing import NamedTuple

from mpidoctor.probe.records.watch import Exit, FaultPlace, StackExtent, Stacks

_PAGE = 4 << 10
# The most that a guard takes, and that code reaches below its stack pointer.
_REACH = 64 << 10
# A stack pointer further off than this is garbage, and no array's doing.
_LARGEST_ARRAY = 1 << 45
_REPEATS_OF_RECURSION = 8


class Sign(Enum):
    # The registers show it.
    SEEN = "seen"
    # The stack is used to its last page, or nearly so.
    FULL = "full"
    NEARLY_FULL = "nearly-full"
    # No handler ran though there was one: the kernel found no stack to run it on.
    UNHANDLED = "unhandled"


class Overflow(NamedTuple):
    sign: Sign
    is_main: bool
    # None for a thread that cannot be told from the others.
    stack: StackExtent | None = None
    # Where the stack pointer went far past the end.
    wanted_bytes: int | None = None

    @property
    def is_recursion(self) -> bool:
        is_filled = self.sign is not Sign.UNHANDLED and not self.wanted_bytes
        return bool(is_filled and self.stack and self.stack.repeats >= _REPEATS_OF_RECURSION)


def overflow_in(stacks: Stacks, limit: float, is_unhandled: bool) -> Overflow | None:
    """Return the overflow that the stacks show, if any.

    `limit` is the main stack's, and infinite when there is none.
    `is_unhandled` says that it had a handler for SIGSEGV, which printed nothing.
    """
    if stacks.faults:
        return next(filter(None, (_at_fault(x, stacks, limit) for x in stacks.faults)), None)
    is_main = stacks.is_in_main_thread
    if is_main and limit - size_of(stacks.main) <= _REACH:
        sign = Sign.FULL if limit - size_of(stacks.main) < _PAGE else Sign.NEARLY_FULL
        return Overflow(sign, True, stacks.main)
    if not is_main and (filled := [x for x in stacks.threads if x.blank_bytes is not None]):
        fullest = min(filled, key=lambda each: each.blank_bytes or 0)
        found = Overflow(Sign.FULL, False, fullest)
        # Data can lie above a guard page too, so only calls prove that it is a stack.
        if found.is_recursion and (fullest.blank_bytes or 0) < _PAGE:
            return found
    if is_unhandled and not (is_main and limit == math.inf):
        return Overflow(Sign.UNHANDLED, is_main, stacks.main if is_main else None)
    return None


def is_other_fault(stacks: Stacks) -> bool:
    """Whether the thread stood on a stack, and faulted elsewhere. Ask `overflow_in` first."""
    return bool(stacks.faults) and all(
        each.is_pointer_in_memory
        and (each.address is not None or _is_on_a_stack(each.stack_pointer, stacks))
        for each in stacks.faults
    )


def had_handler(ending: Exit) -> bool:
    """Whether it had one for SIGSEGV, going by that for SIGBUS, which outlasts the crash."""
    segv, bus = (1 << (number - 1) for number in (signal.SIGSEGV, signal.SIGBUS))
    before = ending.caught_signals or 0
    is_taken_away = before & (segv | bus) == bus
    caught_last = ending.stacks.caught_signals if ending.stacks else before
    return bool(caught_last & bus) and not is_taken_away


def size_of(stack: StackExtent) -> int:
    return stack.high - stack.low


def _at_fault(fault: FaultPlace, stacks: Stacks, limit: float) -> Overflow | None:
    pointer = fault.stack_pointer
    address = pointer if fault.address is None else fault.address
    if address < pointer - _REACH:
        return None
    # A frame that jumps the guard lands in other memory, and meets the guard from below.
    for stack in stacks.threads if not stacks.is_in_main_thread else ():
        is_in_guard = stack.low - _REACH <= address < stack.low and fault.address is not None
        if is_in_guard and _is_own(pointer, address, stack, stacks):
            return Overflow(Sign.SEEN, False, stack, _wanted(stack, pointer, size_of(stack)))
    main = stacks.main
    is_past_limit = address < min(main.low, main.high - limit + _PAGE)
    has_left_memory = not fault.is_pointer_in_memory
    if not (has_left_memory or (is_past_limit and main.low <= pointer < main.low + _REACH)):
        return None
    # Only the main thread has a second stack for a handler, as a rule.
    is_nearest = all(each.high < pointer for each in stacks.threads)
    if stacks.is_in_main_thread or is_nearest or not stacks.is_thread_known:
        if is_past_limit and main.high - pointer < _LARGEST_ARRAY:
            return Overflow(Sign.SEEN, True, main, _wanted(main, pointer, limit))
        return None
    return Overflow(Sign.SEEN, False) if main.high - pointer < _LARGEST_ARRAY else None


def _is_own(pointer: int, address: int, stack: StackExtent, stacks: Stacks) -> bool:
    """False for a thread that stands well inside another stack, and runs over that one's top."""
    below = [x for x in stacks.threads if x.low <= pointer < x.high and x is not stack]
    return pointer <= address + _REACH and not any(x.high - pointer < _REACH for x in below)


def _wanted(stack: StackExtent, pointer: int, size: float) -> int | None:
    return stack.high - pointer if stack.high - pointer > size + _REACH else None


def _is_on_a_stack(pointer: int, stacks: Stacks) -> bool:
    return any(x.low + _REACH <= pointer < x.high for x in (stacks.main, *stacks.threads))
