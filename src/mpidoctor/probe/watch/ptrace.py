"""Hold a process at its exit, while /proc still shows its memory."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import struct

from ..system import read_bytes

_CONTINUE, _DETACH = 7, 17
_EVENT_MESSAGE, _SIGNAL_INFO, _SEIZE, _LISTEN = 0x4201, 0x4202, 0x4206, 0x4208
FORK, VFORK, EXEC, EXIT, STOP = 1, 2, 4, 6, 128
# Threads too; and only this thread's tracees, since the recorder's children are its own.
_WAIT = os.WNOHANG | 0x40000000 | 0x20000000
_SET_PTRACER = 0x59616D61
_JOB_CONTROL = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_ADDRESS_OFFSET = 16
_SI_KERNEL = 0x80

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


def seize(pid: int) -> int:
    """Zero, or the errno. Threads are left alone: their stops would slow the job."""
    options = sum(1 << event for event in (FORK, VFORK, EXEC, EXIT))
    return ctypes.get_errno() if _libc.ptrace(_SEIZE, pid, None, options) else 0


def seize_thread(tid: int) -> int:
    """Zero, or the errno. It stops only for its own signals, for job control and at its exit."""
    return ctypes.get_errno() if _libc.ptrace(_SEIZE, tid, None, 1 << EXIT) else 0


def changes(with_ends: bool) -> list[tuple[int, bool, int]]:
    """Each tracee's news: its id, whether it is a stop, and its event and signal or wait status."""
    found = []
    with contextlib.suppress(ChildProcessError):
        while info := os.waitid(
            os.P_ALL, 0, _WAIT | os.WSTOPPED | (os.WEXITED if with_ends else 0)
        ):
            status = info.si_status << 8 if info.si_code == os.CLD_EXITED else info.si_status
            found.append((info.si_pid, info.si_code == os.CLD_TRAPPED, status))
    return found


def has_ended_thread(tid: int | None = None) -> bool:
    """Whether this tracee, or any, has ended and waits to be reaped."""
    try:
        info = os.waitid(os.P_PID if tid else os.P_ALL, tid or 0, _WAIT | os.WEXITED | os.WNOWAIT)
    except ChildProcessError:
        return tid is not None
    return info is not None and info.si_code != os.CLD_TRAPPED


def go_on(tid: int) -> bool:
    _libc.ptrace(_CONTINUE, tid, None, None)
    return True


def let_go(tid: int) -> bool:
    """Detach from a stopped thread or reap an ended one. False while it is between the two."""
    if not _libc.ptrace(_DETACH, tid, None, None):
        return True
    try:
        return os.waitid(os.P_PID, tid, _WAIT | os.WEXITED) is not None
    except ChildProcessError:
        return True


def resume(pid: int, event: int, stop_signal: int) -> None:
    """Go on as if nobody watched: deliver a signal, and stay stopped for job control."""
    if event == STOP and stop_signal in _JOB_CONTROL:
        _libc.ptrace(_LISTEN, pid, None, None)
    else:
        _libc.ptrace(_CONTINUE, pid, None, 0 if event else stop_signal)


def detach(pid: int) -> None:
    _libc.ptrace(_DETACH, pid, None, None)


def event_message(pid: int) -> int | None:
    message = ctypes.c_ulong()
    return None if _libc.ptrace(_EVENT_MESSAGE, pid, None, ctypes.byref(message)) else message.value


def fault_address(pid: int) -> int | None:
    """The address that caused the signal that stopped it, or None if the kernel gives none."""
    info = ctypes.create_string_buffer(128)
    if _libc.ptrace(_SIGNAL_INFO, pid, None, info):
        return None
    _, _, code = struct.unpack_from("3i", info)
    # Up to 0 a process sent it. SI_KERNEL, as for a non-canonical pointer, comes with a false 0.
    if not 0 < code < _SI_KERNEL:
        return None
    return int(struct.unpack_from("P", info, _ADDRESS_OFFSET)[0])


def stack_pointer(tid: int) -> int | None:
    """Of a thread that is stopped or asleep."""
    words = read_bytes(f"/proc/{tid}/syscall").split()
    return (int(words[-2], 16) or None) if len(words) >= 3 else None


def permit(tracer: int) -> None:
    """Under Yama's scope 1, let a process that is not our ancestor attach. Survives exec."""
    _libc.prctl(_SET_PTRACER, ctypes.c_ulong(tracer), 0, 0, 0)
