"""Read the stacks of a process that is dying, through a thread of it that is held.

The thread that faulted has usually gone by then, and its registers with it. If a handler ran, the
kernel's copy of them is still in memory.
"""

from __future__ import annotations

import contextlib
import os
import signal
import struct
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from ..records.watch import FaultPlace, StackExtent, Stacks
from .family import stat_fields
from .process import WatchedProcess
from .ptrace import stack_pointer
from .usage import GUARD_BYTES, STANDARD_SIGNALS, read_status

_FLAGS_FIELD, _PF_DUMPCORE = 6, 0x200
_PIECE_BYTES = 64 << 10
# Searched for a signal's frame: of each end of a stack, of each end of another mapping, and in all.
_STACK_END_BYTES, _END_BYTES, _SEARCH_BYTES = 8 << 20, 256 << 10, 48 << 20
_PAGE_BYTES = 4096
# x86-64's sigcontext from rsp to cr2, and its segment selectors, which are always the same.
_CONTEXT, _SELECTORS_OFFSET = struct.Struct("Q24x8xQ8xQ"), 24
_SELECTORS = struct.pack("4H", 0x33, 0, 0, 0x2B)
_IS_X86 = os.uname().machine == "x86_64"
_PROTECTION_FAULT, _PAGE_FAULT = 13, 14
_MOST_FAULTS, _MOST_THREADS, _MOST_MAPPINGS = 4, 512, 10_000

Span = tuple[int, int]


class _Layout:
    def __init__(self, thread: int) -> None:
        self.thread = thread
        self.main: Span | None = None
        self.threads: list[Span] = []
        self.code: list[Span] = []
        self.writable: list[Span] = []
        self.anonymous: list[Span] = []
        guard_end = None
        with open(f"/proc/{thread}/maps", "rb") as lines:
            for line in islice(lines, _MOST_MAPPINGS):
                extent, access, _, _, _, *name = line.split()
                low, high = span = _span(extent)
                if b"x" in access and name and name != [b"[stack]"]:
                    self.code.append(span)
                if b"w" in access:
                    self.writable.append(span)
                    if name == [b"[stack]"]:
                        self.main = span
                    elif not name or name[0].startswith(b"["):
                        self.anonymous.append(span)
                        if low == guard_end and high - low >= GUARD_BYTES:
                            self.threads.append(span)
                is_guard = access == b"---p" and not name and high - low <= GUARD_BYTES
                guard_end = high if is_guard else None

    def place(self, pointer: int, address: int | None) -> FaultPlace:
        return FaultPlace(pointer, address, _is_within(pointer, self.writable))


def read_stacks(process: WatchedProcess, held: int, is_by_signal: bool) -> Stacks | None:
    """None for a process with too many mappings, of which the main stack is among the last."""
    fault = process.fault
    pointer = process.fault_pointer if fault and fault.signal == signal.SIGSEGV else None
    address = fault.address if fault else None
    dumper = _dumping_thread(process.pid)
    last_pointer = stack_pointer(dumper) if dumper else None
    layout = _Layout(held)
    if layout.main is None:
        return None
    memory = os.open(f"/proc/{held}/mem", os.O_RDONLY)
    try:
        faults = [(pointer, address)] if pointer else _handled_faults(memory, layout, layout.main)
        if last_pointer and not faults:
            faults = [(last_pointer, None)]
        return Stacks(
            main=_extent(memory, layout.main, layout),
            threads=[_extent(memory, each, layout) for each in layout.threads[:_MOST_THREADS]],
            faults=[layout.place(*each) for each in faults],
            is_searched=_IS_X86,
            is_thread_known=bool(pointer) or is_by_signal,
            is_in_main_thread=bool(pointer) or dumper == process.pid,
            caught_signals=read_status(held).get(b"SigCgt", 0) & STANDARD_SIGNALS,
        )
    finally:
        os.close(memory)


def _span(extent: bytes) -> Span:
    low, high = extent.split(b"-")
    return int(low, 16), int(high, 16)


def _is_within(address: int, spans: list[Span]) -> bool:
    return any(low <= address < high for low, high in spans)


def _dumping_thread(pid: int) -> int | None:
    """The one that took the fatal signal. The main thread keeps that mark as a zombie."""
    with contextlib.suppress(OSError):
        for tid in map(int, os.listdir(f"/proc/{pid}/task")):
            fields = stat_fields(tid)
            if len(fields) > _FLAGS_FIELD and int(fields[_FLAGS_FIELD]) & _PF_DUMPCORE:
                return tid
    return None


def _read(memory: int, address: int, size: int) -> bytes:
    try:
        return os.pread(memory, size, address)
    except OSError:
        return b""


def _extent(memory: int, span: Span, layout: _Layout) -> StackExtent:
    low, high = span
    deepest = _read(memory, low, min(_PIECE_BYTES, (high - low) // 16 * 8))
    blank = len(deepest) - len(deepest.lstrip(b"\0"))
    if blank == len(deepest):
        return StackExtent(low, high)
    words = Counter(memoryview(deepest).cast("Q")).most_common(64)
    repeats = next((count for word, count in words if _is_within(word, layout.code)), 0)
    return StackExtent(low, high, blank, repeats)


def _handled_faults(memory: int, layout: _Layout, main: Span) -> list[tuple[int, int | None]]:
    """The stack pointer and address in each frame that the kernel made for a fault's handler."""
    found: dict[tuple[int, int | None], None] = {}
    for start, size in _pieces(layout, main) if _IS_X86 else ():
        piece = _read(memory, start, size)
        at = piece.find(_SELECTORS, _SELECTORS_OFFSET)
        while 0 <= at <= len(piece) - _CONTEXT.size + _SELECTORS_OFFSET:
            pointer, trap, address = _CONTEXT.unpack_from(piece, at - _SELECTORS_OFFSET)
            if trap in (_PROTECTION_FAULT, _PAGE_FAULT):
                found[pointer, address if trap == _PAGE_FAULT else None] = None
            at = piece.find(_SELECTORS, at + 1)
    return list(found)[:_MOST_FAULTS]


def _pieces(layout: _Layout, main: Span) -> Iterator[tuple[int, int]]:
    """Where a handler may have run: on a thread's stack, or on a small one of its own."""
    stacks = {main, *layout.threads}
    left = _SEARCH_BYTES
    for low, high in [main, *sorted(layout.anonymous, key=lambda span: span[1] - span[0])]:
        reach = _STACK_END_BYTES if (low, high) in stacks else _END_BYTES
        middle = min(low + reach, high)
        for span in ((low, middle), (max(middle, high - reach), high)):
            for start in _touched(layout.thread, *span):
                size = min(_PIECE_BYTES + _CONTEXT.size, high - start)
                if (left := left - size) < 0:
                    return
                yield start, size


def _touched(thread: int, low: int, high: int) -> list[int]:
    """The pieces that have a page. Most of a stack has none. All, if that cannot be read."""
    starts, step = range(low, high, _PIECE_BYTES), _PIECE_BYTES // _PAGE_BYTES
    with contextlib.suppress(OSError), open(f"/proc/{thread}/pagemap", "rb", buffering=0) as file:
        entries = os.pread(file.fileno(), (high - low) // _PAGE_BYTES * 8, low // _PAGE_BYTES * 8)
        # The top two bits of each entry: it is present, or swapped.
        pages = [byte >> 6 for byte in entries[7::8]]
        return [x for at, x in enumerate(starts) if any(pages[at * step : (at + 1) * step])]
    return list(starts)
