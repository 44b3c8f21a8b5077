"""Try the operations that ranks on one node need from each other."""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal

from .records.node import Space
from .system import System, errno_name

_IPC_PRIVATE, _IPC_CREATE, _IPC_REMOVE = 0, 0o1000, 0
_SEGMENT_BYTES = 4096
_PATIENCE_SECONDS = 5


def try_sysv() -> str:
    libc = ctypes.CDLL(None, use_errno=True)
    segment = libc.shmget(_IPC_PRIVATE, ctypes.c_size_t(_SEGMENT_BYTES), _IPC_CREATE | 0o600)
    if segment < 0:
        return errno_name(ctypes.get_errno())
    libc.shmctl(segment, _IPC_REMOVE, None)
    return "ok"


def try_cma() -> str:
    """Read one child's memory from another, as ranks do. A parent would have more rights."""
    libc = ctypes.CDLL(None, use_errno=True)
    buffer = ctypes.create_string_buffer(8)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(buffer))
    one = ctypes.c_ulong(1)
    children: list[int] = []
    answer, tell = os.pipe()
    try:
        for is_reader in (False, True):
            pid = os.fork()
            if pid == 0:
                try:
                    signal.alarm(_PATIENCE_SECONDS)
                    if not is_reader:
                        signal.pause()
                    read = libc.process_vm_readv(
                        children[0], vector, one, vector, one, ctypes.c_ulong(0)
                    )
                    os.write(tell, bytes([0 if read > 0 else ctypes.get_errno()]))
                finally:
                    os._exit(0)
            children.append(pid)
        if not select.select([answer], [], [], _PATIENCE_SECONDS)[0]:
            raise TimeoutError("the trial gave no answer")
        number = os.read(answer, 1)[0]
        return errno_name(number) if number else "ok"
    finally:
        for pid in children:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
        os.close(answer)
        os.close(tell)


def try_space(system: System, folder: str) -> Space:
    """The size of a folder's file system, and whether a file can be written there."""
    size_bytes = free_bytes = None
    path = system.path(f"{folder}/mpidoctor-{os.urandom(6).hex()}")
    try:
        usage = os.statvfs(system.path(folder))
        # A tmpfs without a size limit reports no blocks at all.
        if usage.f_blocks:
            size_bytes = usage.f_blocks * usage.f_frsize
            free_bytes = usage.f_bavail * usage.f_frsize
        with open(path, "xb", buffering=0) as file:
            os.unlink(path)
            file.write(b"\0")
    except OSError as error:
        return Space(folder, size_bytes, free_bytes, error.strerror)
    return Space(folder, size_bytes, free_bytes)
