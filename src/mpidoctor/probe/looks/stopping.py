"""Stop running threads for as long as it takes to copy their registers and stacks.

Only PTRACE_SEIZE and PTRACE_INTERRUPT are used, which send no signal. When a tracer ends, however
it ends, the kernel lets such threads go on.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import threading
import time

from ..records.looks import FORBIDDEN, NOT_STOPPED, TRACED
from .machine import IS_X86, Machine
from .thread import STACK_COPY_BYTES, Activity, Snapshot, Thread

_POKE_USER, _DETACH, _GET_REGISTERS, _SEIZE, _INTERRUPT = 6, 17, 0x4204, 0x4206, 0x4207
_NT_PRSTATUS = 1
# Threads too, and only this thread's tracees. A stop is left unconsumed, so that the signal that
# caused it is still delivered if we are killed.
_WAIT = os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT | 0x40000000 | 0x20000000
# A thread stops only once it has a processor.
_PATIENCE_SECONDS, _PAUSE_SECONDS = 2.0, 0.0001
_X86_RESULT, _X86_CALL, _X86_CLOSE = 10, 15, 3
_ERESTARTNOHAND = 514

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


def snapshots(threads: dict[Thread, Activity], machine: Machine) -> dict[Thread, Snapshot | str]:
    """For each thread a snapshot, or why there is none. It must only have run since `Activity`."""
    found: dict[Thread, Snapshot | str] = dict.fromkeys(threads, NOT_STOPPED)
    if threads:
        # ptrace cannot detach from a thread that has not stopped, but the tracer's end does.
        tracer = threading.Thread(target=_trace, args=(threads, machine, found))
        with contextlib.suppress(RuntimeError):  # At the limit on processes.
            tracer.start()
            tracer.join()
    return found


def _trace(
    threads: dict[Thread, Activity], machine: Machine, found: dict[Thread, Snapshot | str]
) -> None:
    seized: dict[int, Thread] = {}

    def serve_stopped() -> None:
        while seized and (news := os.waitid(os.P_ALL, 0, _WAIT)):
            thread = seized.pop(news.si_pid)
            if news.si_code != os.CLD_TRAPPED:
                # Its parent hears of its end once we have.
                os.waitid(os.P_PID, thread.tid, _WAIT & ~os.WNOWAIT)
                continue
            thread.stops += 1
            found[thread] = _copy(thread, machine) or NOT_STOPPED
            event, pending_signal = divmod(news.si_status, 256)
            if _libc.ptrace(_DETACH, thread.tid, None, 0 if event else pending_signal):
                seized[thread.tid] = thread  # It was killed meanwhile.

    for thread, earlier in threads.items():
        now = thread.activity()
        if not now or not now.only_ran_since(earlier) or not thread.is_running():
            continue
        if _libc.ptrace(_SEIZE, thread.tid, None, None):
            if ctypes.get_errno() != errno.ESRCH:
                found[thread] = TRACED if thread.is_traced() else FORBIDDEN
            continue
        _libc.ptrace(_INTERRUPT, thread.tid, None, None)
        seized[thread.tid] = thread
        serve_stopped()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while seized and time.monotonic() < deadline:
        time.sleep(_PAUSE_SECONDS)
        serve_stopped()


def _copy(thread: Thread, machine: Machine) -> Snapshot | None:
    words = (ctypes.c_uint64 * 64)()
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(words), ctypes.sizeof(words))
    if _libc.ptrace(_GET_REGISTERS, thread.tid, _NT_PRSTATUS, vector):
        return None
    if IS_X86:
        _restart_interrupted_call(thread, words[_X86_CALL], words[_X86_RESULT])
    *registers, pc = (words[place] for place in machine.ptrace_places)
    stack = thread.memory.read(registers[machine.stack_pointer], STACK_COPY_BYTES)
    return Snapshot(pc, dict(enumerate(registers)), stack)


def _restart_interrupted_call(thread: Thread, call: int, result: int) -> None:
    """The kernel restarts most calls by itself, but fails epoll_wait and a few others.

    With this result it restarts those too, unless a real signal's handler runs first.
    """
    if call < 2**31 and call != _X86_CLOSE and result == 2**64 - errno.EINTR:
        _libc.ptrace(_POKE_USER, thread.tid, 8 * _X86_RESULT, 2**64 - _ERESTARTNOHAND)
