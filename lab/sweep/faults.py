"""The faults that the sweep injects."""

import errno
from typing import NamedTuple

from lab.sweep import labels
from lab.sweep.labels import Label


class Fault(NamedTuple):
    """A change to `LAUNCHER -n 2 PROGRAM`. All fields but the first two are shell text."""

    description: str
    label: "Label | None"
    settings: str = ""
    before_launcher: str = ""
    launcher: str = ""
    options: str = "-n 2"
    before_rank: str = ""
    program: str = ""
    arguments: str = ""
    as_root: str = ""
    # Only in the guest, which outlives the job.
    undo: str = ""


HEALTHY = Fault("none", None)
KIB, MIB = 2**10, 2**20


class Limit(NamedTuple):
    """A limit to search between a value that no job survives and one that all do."""

    name: str
    label: Label
    low: int
    high: int
    runs: int

    def at(self, value, where):
        if self.name == "shm":
            remount = f"mount -o remount,size={value} /dev/shm"
            return Fault(f"/dev/shm of {value} bytes", self.label, "MODE=window", as_root=remount)
        place = "before_rank" if where == "ranks" else "before_launcher"
        command = f"prlimit --{self.name}={value}"
        return Fault(f"{command} on the {where}", self.label, **{place: command})


LIMITS = [
    Limit("as", labels.ADDRESS_SPACE, 8 * MIB, 600 * MIB, 10),
    Limit("data", labels.DATA, MIB, 200 * MIB, 7),
    Limit("nofile", labels.DESCRIPTORS, 4, 48, 9),
    Limit("nproc", labels.PROCESSES, 1, 14, 5),
    Limit("stack", labels.STACK, 16 * KIB, 256 * KIB, 2),
]
SHM_SIZE = Limit("shm", labels.SHM_SPACE, 4 * KIB, 64 * MIB, 5)


class Call(NamedTuple):
    """A kind of call in programs/fail.c, and the error to give it."""

    name: str
    error: str
    label: Label
    # At how many places in the code to fail it, at most.
    places: int = 2

    @property
    def mode(self):
        return "file" if self.name == "lock" else "window"

    def at(self, nth, where):
        failure = f"FAIL_CALL={self.name} FAIL_NTH={nth} FAIL_ERRNO={getattr(errno, self.error)}"
        return Fault(
            f"{self.name} fails with {self.error} from call {nth} in the {where}",
            self.label,
            f"{preload(where, self.mode).settings} {failure}",
        )


def preload(where, mode):
    settings = f"LD_PRELOAD=$PWD/libfail.so FAIL_IN={where} MODE={mode}"
    return Fault(f"count calls in the {where}", None, settings)


CALLS = [
    Call("mmap", "ENOMEM", labels.MAPPING, 5),
    Call("malloc", "ENOMEM", labels.HEAP, 6),
    Call("shmat", "ENOMEM", labels.MAPPING),
    Call("shmget", "ENOSPC", labels.SYSV),
    Call("shm_open", "EMFILE", labels.DESCRIPTORS, 1),
    Call("shm_open", "ENOSPC", labels.SHM_SPACE),
    Call("ftruncate", "ENOSPC", labels.SHM_SPACE),
    Call("pthread_create", "EAGAIN", labels.THREAD, 3),
    Call("fork", "EAGAIN", labels.PROCESSES, 1),
    Call("fork", "ENOMEM", labels.FORK_MEMORY, 1),
    Call("socket", "EMFILE", labels.DESCRIPTORS),
    Call("pipe", "EMFILE", labels.DESCRIPTORS, 1),
    Call("open", "EMFILE", labels.DESCRIPTORS),
    Call("eventfd", "EMFILE", labels.DESCRIPTORS, 1),
    Call("epoll", "EMFILE", labels.DESCRIPTORS, 1),
    Call("connect", "ECONNREFUSED", labels.CONNECT, 1),
    Call("connect", "ETIMEDOUT", labels.CONNECT, 1),
    Call("connect", "EHOSTUNREACH", labels.CONNECT, 1),
    Call("connect", "ENETUNREACH", labels.INTERFACE, 1),
    Call("getaddrinfo", "ENOENT", labels.HOST),
    Call("process_vm_readv", "EPERM", labels.CMA),
    Call("sched_setaffinity", "EINVAL", labels.BINDING, 1),
    Call("lock", "ENOLCK", labels.LOCK, 1),
    Call("lock", "ENOSYS", labels.LOCK, 1),
    Call("mkdir", "EACCES", labels.SESSION),
]
