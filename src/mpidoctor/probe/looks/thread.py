"""What /proc shows of a thread. None of this wakes or stops it."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..system import read_bytes
from ..watch.family import stat_fields
from .address_space import Memory

# Frames beyond this are read afterwards, so that a stop stays short.
STACK_COPY_BYTES = 1 << 16
_SLEEPS = re.compile(rb"\nvoluntary_ctxt_switches:\s*(\d+)")
_TRACER = re.compile(rb"\nTracerPid:\s*[1-9]")
_TRANSFERRED = re.compile(rb"^[rw]char: (\d+)", re.MULTILINE)
# With fewer ticks than this, having none in user mode is chance.
_TELLING_TICKS = 3


class Snapshot(NamedTuple):
    pc: int
    # By their DWARF numbers. Of a sleeping thread, only the stack pointer is known.
    registers: dict[int, int]
    # From the stack pointer up.
    stack: bytes


class Activity(NamedTuple):
    state: str
    user_ticks: int
    system_ticks: int
    sleeps: int
    transferred_bytes: int

    def only_ran_since(self, earlier: Activity) -> bool:
        """No sleep, no I/O, and not all the time in the kernel: no call that a stop could cut."""
        in_kernel = self.system_ticks - earlier.system_ticks >= _TELLING_TICKS
        return (
            self.state == earlier.state == "R"
            and (self.sleeps, self.transferred_bytes) == (earlier.sleeps, earlier.transferred_bytes)
            and not (in_kernel and self.user_ticks == earlier.user_ticks)
        )


class Wait(NamedTuple):
    """Where a thread is off the processor. The number is negative outside a system call."""

    number: int
    arguments: tuple[int, ...]
    sp: int
    pc: int


class Thread:
    def __init__(self, pid: int, tid: int) -> None:
        self.pid, self.tid, self.memory = pid, tid, Memory(pid)
        self.folder = f"/proc/{pid}/task/{tid}"
        # The kernel counts each of our stops as a sleep.
        self.stops = 0

    def activity(self) -> Activity | None:
        """None once it has ended."""
        fields = stat_fields(f"{self.pid}/task/{self.tid}")
        if len(fields) < 13 or fields[0] in b"ZX":
            return None
        transferred = sum(map(int, _TRANSFERRED.findall(read_bytes(f"{self.folder}/io"))))
        ticks = int(fields[11]), int(fields[12])
        sleeps = _SLEEPS.search(read_bytes(f"{self.folder}/status"))
        own_sleeps = int(sleeps[1]) - self.stops if sleeps else 0
        return Activity(fields[0].decode(), *ticks, own_sleeps, transferred)

    def is_traced(self) -> bool:
        return bool(_TRACER.search(read_bytes(f"{self.folder}/status")))

    def wait(self) -> Wait | None:
        """None while it runs. Raises OSError without the permission to attach."""
        with open(f"{self.folder}/syscall", "rb", buffering=0) as file:
            words = file.read(256).split()
        if len(words) < 3:
            return None
        number, *arguments, sp, pc = (int(word, 0) for word in words)
        return Wait(number, tuple(arguments), sp, pc)

    def is_running(self) -> bool:
        try:
            return self.wait() is None
        except OSError:
            return False

    def wchan(self) -> str | None:
        name = read_bytes(f"{self.folder}/wchan").decode(errors="replace")
        return None if name in ("", "0") else name
