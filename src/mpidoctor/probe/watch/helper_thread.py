"""Find a thread that an MPI library started for itself, and that runs none of the program's code.

Such a thread stops at the process's exit like any other. Tracing it does not interrupt the
program's system calls, slow its forks or show it a debugger.
"""

from __future__ import annotations

import ctypes
import os
import struct

from ..system import read_bytes

# As the names of their files begin. Without `re`, whose import would keep the ranks waiting.
_HELPER_LIBRARIES = tuple(
    b"libucs. libpmix. libopen-pal. libopen-rte. libfabric. libpsm mca_".split()
)
_C_LIBRARIES = (b"libc.", b"libc-", b"libpthread", b"ld-")
_GET_ROBUST_LIST = {"x86_64": 274, "aarch64": 100, "riscv64": 100, "ppc64le": 299, "s390x": 305}
# In glibc's record of a thread, its first function lies within this of its robust list.
_REACH_BYTES = 1024

_libc = ctypes.CDLL(None, use_errno=True)


def other_threads(pid: int) -> list[int]:
    """The ids of a process's threads other than the first, oldest first."""
    try:
        return [tid for tid in map(int, os.listdir(f"/proc/{pid}/task")) if tid != pid]
    except OSError:
        return []


def code_ranges(pid: int) -> list[tuple[int, int, bytes]]:
    """The start, end and file name of each piece of code that the process has mapped."""
    ranges = []
    for line in read_bytes(f"/proc/{pid}/maps").splitlines():
        if b" r-xp " in line:
            low, high = line.partition(b" ")[0].split(b"-")
            ranges.append((int(low, 16), int(high, 16), line.rpartition(b"/")[2]))
    return ranges


def is_helper(record: tuple[int, ...], code: list[tuple[int, int, bytes]]) -> bool:
    """Whether the thread with this record began in one of an MPI's own libraries."""
    near = [word for word in record if code and code[0][0] <= word < code[-1][1]]
    files = {name for low, high, name in code for word in near if low <= word < high}
    starts = [name for name in files if not name.startswith(_C_LIBRARIES)]
    return bool(starts) and all(name.startswith(_HELPER_LIBRARIES) for name in starts)


def thread_record(tid: int) -> tuple[int, ...]:
    """The words of glibc's record of the thread; none while it starts, or without permission."""
    head, length = ctypes.c_size_t(), ctypes.c_size_t()
    call = _GET_ROBUST_LIST.get(os.uname().machine)
    if not call or _libc.syscall(call, tid, ctypes.byref(head), ctypes.byref(length)):
        return ()
    try:
        with open(f"/proc/{tid}/mem", "rb", buffering=0) as memory:
            record = os.pread(memory.fileno(), _REACH_BYTES, head.value)
    except OSError:
        return ()
    return struct.unpack_from(f"{len(record) // 8}Q", record)
