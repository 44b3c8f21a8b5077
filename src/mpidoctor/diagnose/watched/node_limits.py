"""Which of the limits that a node's ranks share was reached when the job failed."""

from __future__ import annotations

import signal
from collections.abc import Iterator

from mpidoctor.diagnose.measurement import Measurement, Result
from mpidoctor.diagnose.watched.headroom import share_of
from mpidoctor.diagnose.watched.lives import Life
from mpidoctor.knowledge.values import format_size
from mpidoctor.probe.records.watch import NodeState
from mpidoctor.record.watch import Watch

_MIB = 1 << 20
# Under strict overcommit the kernel keeps 8 MiB for root, and 1/32 of a process's size, up to
# 128 MiB, for the user's other processes.
_ADMIN_RESERVE, _USER_RESERVE = 8 * _MIB, 128 * _MIB
_SLACK = 16 * _MIB
_AMPLE_SHM = 64 * _MIB
_NEARLY_FULL = 0.9


def check_node_limits(
    watch: Watch, lives: list[Life], refused_bytes: int | None
) -> Iterator[Measurement]:
    failed = [life for life in lives if life.has_failed]
    first = (failed or lives)[0]
    moments = [life.exit.node for life in failed[:1] or lives if life.exit]
    state = moments[0] if moments else watch.samples[-1].node if watch.samples else None
    if state:
        yield from _commit(watch, first, state, refused_bytes)
        yield from _shared_memory(watch, lives, state)
        yield from _full_memory(watch, lives, state, refused_bytes)
        yield from _counted_cgroups(watch, state)


def _cause(result: Result, cause: str, text: str) -> Measurement:
    return Measurement(result, cause, text[0].upper() + text[1:], explains_failure=True)


def _commit(
    watch: Watch, life: Life, state: NodeState, refused_bytes: int | None
) -> Iterator[Measurement]:
    is_strict = watch.report and watch.report.sysctl.get("vm.overcommit_memory") == 2
    if not is_strict or state.committed_kib is None or state.commit_limit_kib is None:
        return
    used, limit = state.committed_kib * 1024, state.commit_limit_kib * 1024
    reserve = _ADMIN_RESERVE + min((life.last("virtual_kib") or 0) * 1024 / 32, _USER_RESERVE)
    room = limit - used - reserve
    text = (
        f"overcommit is strict, and {format_size(used)} of {format_size(limit)} were committed "
        f"when {life.who} ended; the kernel keeps {format_size(reserve)} back."
    )
    if room <= _SLACK and life.has_failed:
        yield _cause("fault", "overcommit-limit", text)
    elif room <= max(refused_bytes or 0, 8 * _SLACK) and life.is_exact:
        yield _cause("tight", "overcommit-limit", text)
    else:
        yield _cause(
            "clear" if refused_bytes and life.is_exact else "suspect", "overcommit-limit", text
        )


def _shared_memory(watch: Watch, lives: list[Life], state: NodeState) -> Iterator[Measurement]:
    space = watch.report and watch.report.shared_memory
    size = f" of {format_size(space.size_bytes)}" if space and space.size_bytes else ""
    for life in lives:
        ending = life.exit
        if ending and ending.fault_signal == signal.SIGBUS and ending.node.shm_free_kib is not None:
            free, file = ending.node.shm_free_kib * 1024, ending.fault_file or ""
            if free < _MIB and file.startswith("/dev/shm/"):
                text = f"{life.who} got a bus error in {file}, with {format_size(free)}{size} free"
                yield _cause("fault", "shm-space", f"{text} in /dev/shm.")
                return
    states = [state, *(sample.node for sample in watch.samples)]
    readings = [each.shm_free_kib * 1024 for each in states if each.shm_free_kib is not None]
    if readings and min(readings) < _AMPLE_SHM:
        text = f"/dev/shm on {watch.name} had {format_size(min(readings))}{size} free."
        yield _cause("tight" if min(readings) < _AMPLE_SHM / 4 else "suspect", "shm-space", text)


def _oom_kills(watch: Watch, state: NodeState, counter: str) -> int | None:
    before, now = watch.start and getattr(watch.start.node, counter), getattr(state, counter)
    return None if before is None or now is None else int(now - before)


def _fullest_cgroup(watch: Watch, state: NodeState, resource: str) -> tuple[int, int] | None:
    states = [state, *(sample.node for sample in watch.samples[-3:])]
    pairs = [
        (each.used, each.limit)
        for state in states
        for each in state.cgroups
        if each.resource.startswith(resource) and each.used is not None
    ]
    return max(pairs, key=share_of, default=None)


def _full_memory(
    watch: Watch, lives: list[Life], state: NodeState, refused_bytes: int | None
) -> Iterator[Measurement]:
    cgroup = _fullest_cgroup(watch, state, "memory")
    limit = f"its cgroup allows {format_size(cgroup[1])}" if cgroup else "the node was full"
    for life in lives:
        if not life.exit or (life.exit.signal != signal.SIGKILL and life.is_exact):
            continue
        in_cgroup = _oom_kills(watch, life.exit.node, "cgroup_oom_kills")
        # The node's counter also moves for other jobs, so it serves only where ours is absent.
        if _oom_kills(watch, life.exit.node, "oom_kills") if in_cgroup is None else in_cgroup:
            held = format_size((life.peak("resident_kib") or 0) * 1024)
            if life.exit.signal == signal.SIGKILL:
                text = (
                    f"the kernel killed {life.who} for lack of memory: it held {held}, and {limit}."
                )
                yield _cause("fault", "out-of-memory", text)
            else:
                text = f"the kernel killed a process on {life.node} for lack of memory; {limit}."
                yield _cause("fault" if in_cgroup else "risk", "out-of-memory", text)
            return
    recent = [state, *(sample.node for sample in watch.samples[-3:])]
    free = min(
        (each.available_kib for each in recent if each.available_kib is not None), default=None
    )
    total = watch.report and watch.report.memory.get("MemTotal")
    if cgroup and cgroup[0] >= _NEARLY_FULL * cgroup[1]:
        text = (
            f"the cgroup on {watch.name} held {format_size(cgroup[0])} of {format_size(cgroup[1])}"
        )
        # With memory.oom.group the kill takes the watcher too, before it can count it.
        yield _cause("tight" if watch.has_ended else "risk", "out-of-memory", f"{text}.")
    elif free is not None and total:
        text = f"node {watch.name} had {format_size(free * 1024)} free"
        is_counted = _oom_kills(watch, state, "oom_kills") == 0 and watch.has_ended
        if free * 1024 < max((1 - _NEARLY_FULL) / 2 * total, refused_bytes or 0):
            yield _cause("tight", "out-of-memory", f"{text} of {format_size(total)}.")
        elif is_counted:
            yield _cause("clear", "out-of-memory", f"{text}, and the kernel killed nothing.")


def _counted_cgroups(watch: Watch, state: NodeState) -> Iterator[Measurement]:
    for resource, cause, words in (
        ("pids", "process-limit", "processes and threads"),
        ("rdma", "adapter-limit", "RDMA handles or objects"),
    ):
        fullest = _fullest_cgroup(watch, state, resource)
        if fullest and fullest[1] - fullest[0] <= max(16, fullest[1] // 20):
            text = f"the cgroup on {watch.name} held {fullest[0]:,} of {fullest[1]:,} {words}."
            yield _cause("tight", cause, text)
