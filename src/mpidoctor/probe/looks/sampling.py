"""Have the kernel copy a running thread's registers and stack at a timer tick, as a profiler does.

The thread is not stopped, and the tick counts only in user mode, so no system call can notice.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import mmap
import os
import struct
import time

from .machine import Machine
from .thread import Snapshot, Thread

_TYPE_SOFTWARE, _TASK_CLOCK = 1, 1
_SAMPLE_USER_REGISTERS_AND_STACK = 1 << 12 | 1 << 13
_DISABLED_AND_USER_ONLY = 1 | 1 << 5 | 1 << 6
_IOC_REFRESH, _FD_CLOEXEC, _RECORD_SAMPLE, _ABI_64 = 0x2402, 8, 9, 2
_DATA_HEAD_OFFSET = 1024
_PERIOD_NANOSECONDS = 25_000
# A record must fit into 64 KiB.
_STACK_BYTES, _RING_BYTES = 60 << 10, max(64 << 10, mmap.PAGESIZE)
# Each takes two descriptors and a ring of locked memory.
_AT_ONCE = 128
# A thread that has run so long without a sample stays in the kernel.
_FRUITLESS_NANOSECONDS = 50_000_000
# One that is ready to run may have to wait for a processor.
_PATIENCE_SECONDS, _PAUSE_SECONDS = 2.0, 0.002

_libc = ctypes.CDLL(None, use_errno=True)


def snapshots(threads: list[Thread], machine: Machine) -> dict[Thread, Snapshot | None]:
    """Threads that the kernel does not let us sample are left out."""
    found: dict[Thread, Snapshot | None] = {}
    for first in range(0, len(threads), _AT_ONCE):
        with contextlib.ExitStack() as cleanup:
            events = {}
            for thread in threads[first : first + _AT_ONCE]:
                with contextlib.suppress(OSError):
                    events[thread] = _start(thread, machine, cleanup)
            found.update(_collect(events, machine))
    return found


def _start(
    thread: Thread, machine: Machine, cleanup: contextlib.ExitStack
) -> tuple[int, mmap.mmap]:
    attributes = struct.pack(
        "=IIQQQ8xQ32xQI4x",
        _TYPE_SOFTWARE,
        96,
        _TASK_CLOCK,
        _PERIOD_NANOSECONDS,
        _SAMPLE_USER_REGISTERS_AND_STACK,
        _DISABLED_AND_USER_ONLY,
        machine.sample_mask,
        _STACK_BYTES,
    )
    numbers = map(ctypes.c_long, (thread.tid, -1, -1, _FD_CLOEXEC))
    event = _libc.syscall(
        machine.perf_event_open, ctypes.create_string_buffer(attributes), *numbers
    )
    if event < 0:
        raise OSError(ctypes.get_errno(), "perf_event_open")
    cleanup.callback(os.close, event)
    ring = cleanup.enter_context(mmap.mmap(event, mmap.PAGESIZE + _RING_BYTES))
    fcntl.ioctl(event, _IOC_REFRESH, 1)  # One sample, and then the timer is off again.
    return event, ring


def _collect(
    events: dict[Thread, tuple[int, mmap.mmap]], machine: Machine
) -> dict[Thread, Snapshot | None]:
    found: dict[Thread, Snapshot | None] = dict.fromkeys(events)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while events and time.monotonic() < deadline:
        time.sleep(_PAUSE_SECONDS)
        for thread, (event, ring) in list(events.items()):
            has_run = int.from_bytes(os.read(event, 8), "little")
            is_over = has_run > _FRUITLESS_NANOSECONDS or not thread.is_running()
            found[thread] = _sample(ring, machine)
            if found[thread] or is_over:
                del events[thread]
    return found


def _sample(ring: mmap.mmap, machine: Machine) -> Snapshot | None:
    (written,) = struct.unpack_from("Q", ring, _DATA_HEAD_OFFSET)
    at, end = mmap.PAGESIZE, mmap.PAGESIZE + written
    while at < end:  # A notice of throttling may come first.
        kind, length, abi = struct.unpack_from("=I2xHQ", ring, at)
        if (kind, abi) == (_RECORD_SAMPLE, _ABI_64):
            break
        at += length or written
    else:
        return None
    count = bin(machine.sample_mask).count("1")
    *words, room = struct.unpack_from(f"{count + 1}Q", ring, at + 16)
    start = at + 24 + 8 * count
    (size,) = struct.unpack_from("Q", ring, start + room)
    *registers, pc = (words[place] for place in machine.sample_places)
    return Snapshot(pc, dict(enumerate(registers)), ring[start : start + size])
