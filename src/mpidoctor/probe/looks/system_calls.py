"""Name the system call in which a thread sleeps, and the file that it waits for."""

from __future__ import annotations

import contextlib
import os
import stat
import struct

from ..records.looks import SystemCall
from .machine import NAME
from .thread import Thread, Wait

# The name, its numbers on x86-64, aarch64 and ppc64le, and its arguments up to the last that
# matters: d a descriptor, p a path, a the folder of that path, l a list of descriptors to poll,
# n its length, m a timeout in milliseconds, t a pointer to a timeout. T: it always ends by itself.
_TABLE = """
read 0 63 3 d; write 1 64 4 d; open 2 - 5 p; close 3 57 6 d; stat 4 - 106 p; fstat 5 80 108 d
lstat 6 - 107 p; poll 7 - 167 lnm; lseek 8 62 19 d; mmap 9 222 90 ....d; munmap 11 215 91 .
ioctl 16 29 54 d; pread64 17 67 179 d; pwrite64 18 68 180 d; readv 19 65 145 d
writev 20 66 146 d; access 21 - 33 p; select 23 - 142 ....t; sched_yield 24 124 158 T
msync 26 227 144 .; madvise 28 233 205 .; pause 34 - 29 .; nanosleep 35 101 162 T
sendfile 40 71 186 d; connect 42 203 328 d; accept 43 202 330 d; sendto 44 206 335 d
recvfrom 45 207 337 d; sendmsg 46 211 341 d; recvmsg 47 212 342 d; send - - 334 d; recv - - 336 d
clone 56 220 120 .; vfork 58 - 189 .; execve 59 221 11 p; wait4 61 260 114 .; semop 65 193 - .
msgsnd 69 189 400 .; msgrcv 70 188 401 .; fcntl 72 25 55 d; flock 73 32 143 d; fsync 74 82 118 d
fdatasync 75 83 148 d; truncate 76 45 92 p; ftruncate 77 46 93 d; chdir 80 49 12 p
rename 82 - 38 p; mkdir 83 - 39 p; rmdir 84 - 40 p; creat 85 - 8 p; unlink 87 - 10 p
readlink 89 - 85 p; rt_sigtimedwait 128 137 176 ..t; rt_sigsuspend 130 133 178 .
statfs 137 43 252 p; fstatfs 138 44 253 d; mlock 149 228 150 .; sync 162 81 36 .
futex 202 98 221 ...t; io_getevents 208 4 229 ....t; getdents64 217 61 202 d
restart_syscall 219 128 0 .; semtimedop 220 192 392 ...t; clock_nanosleep 230 115 248 T
epoll_wait 232 - 238 ...m; waitid 247 95 272 .; openat 257 56 286 ap; mkdirat 258 34 287 ap
newfstatat 262 79 291 ap; unlinkat 263 35 292 ap; renameat 264 38 293 ap
readlinkat 267 78 296 ap; faccessat 269 48 298 ap; pselect6 270 72 280 ....t
ppoll 271 73 281 lnt; splice 275 76 283 d; epoll_pwait 281 22 303 ...m; fallocate 285 47 309 d
accept4 288 242 344 d; preadv 295 69 320 d; pwritev 296 70 321 d; recvmmsg 299 243 343 d...t
syncfs 306 267 348 d; process_vm_readv 310 270 351 .; process_vm_writev 311 271 352 .
getrandom 318 278 359 .; statx 332 291 383 ap; io_uring_enter 426 426 426 .
clone3 435 435 435 .; openat2 437 437 437 ap; faccessat2 439 439 439 ap
epoll_pwait2 441 441 441 ...t
"""
_COLUMN = {"x86_64": 1, "aarch64": 2, "ppc64le": 3}.get(NAME)
CALLS = {
    int(row[_COLUMN]): (row[0], row[4])
    for row in map(str.split, _TABLE.strip().replace("\n", ";").split(";"))
    if _COLUMN and row[_COLUMN] != "-"
}
_AT_FDCWD = -100
_LONGEST_PATH = 4096
# The kernel's functions in which a FIFO waits for its other end.
_FIFO_WAITS = ("wait_for_partner", "fifo_open")
_TERMINALS = ("/dev/pts/", "/dev/tty", "/dev/console")


def describe(thread: Thread, wait: Wait | None, state: str) -> SystemCall:
    wchan = thread.wchan()
    if not wait or wait.number < 0:
        return SystemCall(wchan=wchan)
    name, roles = CALLS.get(wait.number, (f"syscall_{wait.number}", ""))
    given = dict(zip(roles, wait.arguments))
    is_timed = "T" in given or bool(given.get("t")) or _int(given.get("m", -1)) >= 0
    if name == "restart_syscall":  # After job control; the arguments are the first call's.
        is_timed = "nanosleep" in (wchan or "")
    descriptor = _int(given["d"]) if "d" in given else None
    if given.get("n") == 1 and len(entry := thread.memory.read(given["l"], 4)) == 4:
        (descriptor,) = struct.unpack("i", entry)
    file = way = None
    if "p" in given:
        file, way = _path(thread, given["p"], _int(given.get("a", _AT_FDCWD)))
    elif descriptor is not None:
        way = f"{thread.folder}/fd/{descriptor}"
        file = _link(way)
    kind = _kind(file, way, state, wchan) if file and way else None
    return SystemCall(name, file, kind, is_timed, wchan)


def _path(thread: Thread, address: int, folder: int) -> tuple[str | None, str]:
    """The whole path as the process would write it, and our way to it."""
    given = os.fsdecode(thread.memory.read(address, _LONGEST_PATH).partition(b"\0")[0])
    if given.startswith("/"):
        return given, f"{thread.folder}/root{given}"
    start = f"{thread.folder}/{'cwd' if folder == _AT_FDCWD else f'fd/{folder}'}"
    if not given:
        return _link(start), start
    return os.path.join(_link(start) or "", given.removeprefix("./")), f"{start}/{given}"


def _kind(file: str, way: str, state: str, wchan: str | None) -> str | None:
    if file.startswith(("pipe:", "socket:")):
        return file.partition(":")[0]
    if file.startswith(_TERMINALS):
        return "terminal"
    if file.startswith("anon_inode:"):
        return None
    if wchan in _FIFO_WAITS:
        return "fifo"
    # A file system that holds the rank would hold us too, so it is asked only if it may be a FIFO.
    if state != "S" or (wchan and "pipe" not in wchan and "poll" not in wchan):
        return "device" if file.startswith("/dev/") and "/dev/shm/" not in file else "file"
    with contextlib.suppress(OSError):
        mode = os.stat(way).st_mode
        is_device = stat.S_ISCHR(mode) or stat.S_ISBLK(mode)
        return "fifo" if stat.S_ISFIFO(mode) else "device" if is_device else "file"
    return None


def _link(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def _int(word: int) -> int:
    """A C int, from the register that held it."""
    return (word + 2**31) % 2**32 - 2**31
