"""Find processes and their children."""

from __future__ import annotations

import os

from ..system import read_bytes


def environment_of(pid: int | str) -> dict[str, str]:
    """As the process was started with it; Python adds LC_CTYPE to its own."""
    pairs = (entry.partition(b"=") for entry in read_bytes(f"/proc/{pid}/environ").split(b"\0"))
    return {
        os.fsdecode(name): os.fsdecode(value) for name, equals, value in pairs if name and equals
    }


def stat_fields(pid: int | str) -> list[bytes]:
    """Those after the command's name, beginning with the state. Empty once it is gone."""
    return read_bytes(f"/proc/{pid}/stat").rpartition(b") ")[2].split()


def is_alive(pid: int) -> bool:
    return stat_fields(pid)[:1] not in ([], [b"Z"], [b"X"])


def is_contained(pid: int) -> bool | None:
    """None for a process that is gone, or not ours to read."""
    try:
        return not os.path.samestat(os.stat(f"/proc/{pid}/root"), os.stat("/"))
    except OSError:
        return None


def children_of(pid: int) -> list[int]:
    listing = f"/proc/{pid}/task/{pid}/children"
    if os.path.exists(f"/proc/self/task/{os.getpid()}/children"):
        return [int(child) for child in read_bytes(listing).split()]
    parent = str(pid).encode()
    return [
        int(name)
        for name in filter(str.isdecimal, os.listdir("/proc"))
        if stat_fields(name)[1:2] == [parent]
    ]
