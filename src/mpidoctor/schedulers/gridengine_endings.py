"""Why Grid Engine ended a job. Most releases record only that they did, so figures must tell."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from mpidoctor.record.allocation import Allocation, MemoryOption
from mpidoctor.schedulers.accounts import seconds_of, size_of
from mpidoctor.schedulers.gridengine_limits import time_limit

Fields = dict[str, str]
# The codes in `failed` for one of h_rt, h_cpu and h_vmem, and for a death by any signal.
_SOME_LIMIT, _SIGNALLED = 37, 100
# 128 plus SIGKILL, and plus SIGUSR1 and SIGXCPU, which soft limits send.
_KILLED, _WARNED = 137, (138, 152)
# The kernel's OOM killer would not pick a process with fewer KiB.
_SMALL_KIB = 256 << 10


class Ending(NamedTuple):
    state: str
    told: str
    killed_for: str | None = None


def ending_of(rows: list[Fields], limits: Mapping[str, str], allocation: Allocation) -> Ending:
    """`rows` are a job's records in qacct: those of its tasks on other nodes, and its own last."""
    main = rows[-1]
    failed, status = _code(main, "failed"), _code(main, "exit_status")
    why = main.get("failed", "").partition(":")[2].strip()
    told = f"ended with exit status {status}" + (f" and failure {failed} ({why})" if failed else "")
    if not (failed or status):
        return Ending("COMPLETED", told)
    if main.get("deleted_by", "NONE") != "NONE":
        return Ending("CANCELLED", f"{told}, deleted")
    # Univa's and Altair's releases name the limit.
    named = next(iter(re.findall(r"enforced (\w+) limit", why)), "")
    if named in ("h_rt", "h_cpu"):
        return Ending("TIMEOUT", told)
    if named:
        return Ending("FAILED" if "vmem" in named else "OUT_OF_MEMORY", told, named)
    if _was_killed(main) and (limit := _time_used_up(main, limits)):
        return Ending("TIMEOUT", f"{told}, at its limit of {limit}")
    option = allocation.virtual_option
    if option and any(_was_killed(row) and _is_over(row, option, limits) for row in rows):
        return Ending("FAILED", told, option.name)
    is_small = (size_of(main.get("ru_maxrss")) or 0) < _SMALL_KIB
    if (failed, status) == (_SIGNALLED, _KILLED) and is_small and not _may_be_over(main, option):
        return Ending("CANCELLED", f"{told}, as after qdel")
    return Ending("FAILED", told)


def _code(row: Fields, name: str) -> int:
    found = re.match(r"[0-9]{1,9}", row.get(name, ""))
    return int(found[0]) if found else 0


def _was_killed(row: Fields) -> bool:
    return _code(row, "failed") == _SOME_LIMIT or _code(row, "exit_status") in (_KILLED, *_WARNED)


def _time_used_up(row: Fields, limits: Mapping[str, str]) -> str | None:
    """Return the limit as it was given, such as h_rt=3600."""
    wall = time_limit(limits)
    if wall and (seconds_of(row.get("ru_wallclock")) or 0) >= wall[1]:
        return f"{wall[0]}={limits[wall[0]]}"
    for name in ("s_cpu", "h_cpu"):
        limit = (seconds_of(limits.get(name)) or 0) * _code(row, "slots")
        if limit and (seconds_of(row.get("cpu")) or 0) >= limit:
            return f"{name}={limits[name]}"
    return None


def _may_be_over(row: Fields, option: MemoryOption | None) -> bool:
    least = option and (option.bytes_per_node or option.bytes)
    return bool(least and (size_of(row.get("maxvmem")) or 0) >= least)


def _is_over(row: Fields, option: MemoryOption, limits: Mapping[str, str]) -> bool:
    """Where the node's slots are not known, the other limits must be known not to have ended it."""
    most = option.bytes_per_node or option.bytes * max(_code(row, "slots"), 1)
    if (size_of(row.get("maxvmem")) or 0) >= most:
        return True
    is_last_left = "h_rt" in limits and not seconds_of(limits.get("h_cpu"))
    return _code(row, "failed") == _SOME_LIMIT and is_last_left and _may_be_over(row, option)
