"""The cgroup limits over a process, in both versions of the interface."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from . import procfs
from .records.node import CgroupLimit
from .system import System

# Version 1 spells "no limit" as the largest multiple of the page size.
_NO_LIMIT = 2**62
_MEMBERSHIP = re.compile(r"\d+:([^:]*):(/.*)")
_MOUNTINFO_FIELDS = 10
_COUNTERS = [
    ("memory", "memory.max", "memory.current"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes"),
    ("pids", "pids.max", "pids.current"),
]


def cgroup_folders(
    system: System, pid: int | str = "self", of_v1: tuple[str, ...] = ("memory", "pids", "rdma")
) -> list[str]:
    """The process's cgroups and their ancestors, innermost first. `of_v1` are controllers."""
    memberships = {}
    for line in (system.text(f"/proc/{pid}/cgroup") or "").splitlines():
        if membership := _MEMBERSHIP.fullmatch(line):
            controllers, path = membership.groups()
            memberships.update(dict.fromkeys(controllers.split(","), path))
        else:
            system.note_unparsable(f"a line of /proc/{pid}/cgroup")
    folders = []
    for line in (system.text("/proc/self/mountinfo") or "").splitlines():
        # A mount's source can be empty, so runs of spaces count.
        fields = line.split(" ")
        if len(fields) < _MOUNTINFO_FIELDS:
            system.note_unparsable("a line of /proc/self/mountinfo")
            continue
        if fields[-3] == "cgroup2":
            member_of = memberships.get("")
        elif fields[-3] == "cgroup":
            wanted = set(of_v1) & set(fields[-1].split(","))
            member_of = memberships.get(min(wanted)) if wanted else None
        else:
            continue
        if member_of is None:
            continue
        # In a container the mount's root is itself a cgroup some way down.
        below = posixpath.relpath(member_of, fields[3])
        parts = [] if below == "." or below.startswith("..") else below.split("/")
        folders += ["/".join([fields[4], *parts[:depth]]) for depth in range(len(parts), -1, -1)]
    return list(dict.fromkeys(folders))


def cgroup_limits(system: System, folders: list[str]) -> list[CgroupLimit]:
    return [limit for folder in folders for limit in _limits_at(system, folder)]


def _limits_at(system: System, folder: str) -> Iterator[CgroupLimit]:
    for resource, limit_file, used_file in _COUNTERS:
        limit = system.number(f"{folder}/{limit_file}")
        if limit is not None and limit < _NO_LIMIT:
            used = system.number(f"{folder}/{used_file}")
            if used and resource == "memory":
                used = max(0, used - _reclaimable_bytes(system, folder))
            yield CgroupLimit(resource, folder, limit, used)
    in_use = _rdma_counts(system.text(f"{folder}/rdma.current"))
    for name, most in _rdma_counts(system.text(f"{folder}/rdma.max")).items():
        yield CgroupLimit(name, folder, most, in_use.get(name))


def _reclaimable_bytes(system: System, folder: str) -> int:
    """Cached files fill any cgroup that does I/O, and give way when asked."""
    stat = procfs.table(system.text(f"{folder}/memory.stat"))
    names = ("active_file", "inactive_file")
    return sum(stat.get(f"total_{name}", stat.get(name, 0)) for name in names)


def _rdma_counts(text: str | None) -> dict[str, int]:
    """The numbers of lines such as "mlx5_0 hca_handle=2 hca_object=max", by resource."""
    counts = {}
    for line in (text or "").splitlines():
        device, _, pairs = line.partition(" ")
        for name, value in re.findall(r"(\w+)=(\d{1,20})(?!\S)", pairs):
            counts[f"rdma {device} {name}"] = int(value)
    return counts
