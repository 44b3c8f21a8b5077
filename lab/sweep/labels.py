"""What a kind of fault is called, and whether a log shows it."""

import re
from typing import NamedTuple


class Label(NamedTuple):
    kind: str
    # Every cause that gives this fault in real life.
    causes: tuple[str, ...]
    # The errno's text or an explicit refusal.
    sign: str
    # Whether causes that are not accepted give the same sign.
    is_ambiguous: bool = False

    def is_shown_in(self, log):
        return bool(re.search(self.sign, log, re.IGNORECASE))

    def is_decidable_from(self, log):
        return self.is_shown_in(log) and not self.is_ambiguous


NO_MEMORY = (
    r"cannot allocate|out of memory|(unable|failed|could not|not enough memory)( to)? (re)?allocate"
    r"|bad_alloc|MemoryError|failed to map segment|cannot map zero-fill|ERR_NO_MEM|ENOMEM"
    r"|error allocating"
)
NO_TASK = r"temporarily unavailable|can't start new thread|limit on (the )?number of (child|proc)"
NO_DESCRIPTOR = r"too many open files|error 24|errno[ =:]*24|(limit on (the )?|maximal )number of"
NO_SPACE = r"no space left|not enough space|space available|not enough memory to write"
NO_NAME = r"not known|resolve host|get host address|get(hostbyname|addrinfo)|name resolution"
NO_MAPPING = ("address-space-limit", "map-count-limit", "overcommit-limit")

ADDRESS_SPACE = Label("address space", ("address-space-limit",), NO_MEMORY, is_ambiguous=True)
DATA = ADDRESS_SPACE._replace(kind="data")
DESCRIPTORS = Label("descriptors", ("open-files-limit",), NO_DESCRIPTOR)
PROCESSES = Label("processes", ("process-limit",), NO_TASK)
STACK = Label("stack", ("stack-limit",), r"stack overflow|stack size")
SHM_SPACE = Label("shm space", ("shm-space",), NO_SPACE)
SYSV = Label("sysv", ("sysv-shm-limit",), r"shmget")
OVERSIZED = Label("oversized", ("oversized-request",), r"\b\d{14,}\b|count.*-\d{6,}")
SLOTS = Label("slots", ("not-enough-slots",), r"not enough slots|already filled")
PROGRAM = Label(
    "program", ("program-not-found",), r"no such file|permission denied|an executable|to find"
)
LIBRARY = Label("library", ("library-not-found",), r"cannot open shared object")
USAGE = Label(
    "usage",
    ("launcher-usage",),
    r"unrecognized|unknown option|as root|no executable|invalid|not recognized|multiple times",
)
SESSION = Label(
    "session folder", ("session-folder",), r"too long|mkdir|create.*director|read-only file"
)
BINDING = Label("binding", ("cpu-binding",), r"\bbind|affinity|cpu.?(set|list)|cpus.per")
INTERFACE = Label("interface", ("wrong-interface",), r"ib0|192\.168\.7|network is unreachable")
PROVIDER = Label(
    "provider",
    ("wrong-provider", "device-unavailable"),
    r"not available|no data available|was not found|getinfo|addrinfo",
)
HOST = Label("host name", ("host-unresolved",), NO_NAME)
REMOTE = Label("remote start", ("remote-start",), r"ssh")
LAUNCHER = Label("wrong launcher", ("pmi-mismatch", "library-mismatch"), r"PMI|rank 0 of 1")
LOCK = Label("file lock", ("file-locking",), r"(\b|_)lock")

MAPPING = Label("mapping", NO_MAPPING, NO_MEMORY)
# Before Linux 5.2 a large request was also refused for want of free memory.
HEAP = Label("heap", (*NO_MAPPING, "out-of-memory"), NO_MEMORY)
# glibc reports a stack that it cannot map as EAGAIN too.
THREAD = Label("thread", ("process-limit", *NO_MAPPING), NO_TASK)
FORK_MEMORY = Label("heap", ("overcommit-limit", "out-of-memory"), NO_MEMORY, is_ambiguous=True)
CONNECT = Label(
    "connect", ("port-blocked", "wrong-interface"), r"connection (refused|timed out)|no route to"
)
CMA = Label("cma", ("cma-denied",), r"process_vm_readv|errno = 1\b|not permitted")

MEMLOCK = Label("memlock", ("memlock-limit",), r"locked memory|ulimit -l|memlock")
ADAPTER = Label("adapter", ("adapter-limit",), r"temporarily unavailable", is_ambiguous=True)
GID = Label("gid", ("wrong-gid",), r"\bgid")
QUEUE = Label("verbs", ("memlock-limit", "adapter-limit", "queue-pair-memory"), NO_MEMORY)
BUFFER = Label("verbs", ("bad-buffer", "gpu-registration"), r"bad address")


def innocent(sign):
    """The program's own failure. The sign is the line that says so."""
    return Label("innocent", ("none",), sign)
