"""A node's memory, commit limit, huge pages and shared memory."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.diagnose.measurement import Measurement
from mpidoctor.knowledge.values import format_size, rough_size
from mpidoctor.probe.records.node import NodeReport, Space

# What a rank takes in MPI_Init, roughly: UCX commits and pins about 76 MB, and Open MPI's
# shared-memory segment is 4 MiB (16 MiB from version 5).
_COMMIT_OF_A_RANK = 128 << 20
_MEMORY_OF_A_RANK = 32 << 20
_SHARED_OF_A_RANK = 4 << 20
_SEGMENTS_OF_A_RANK = 3
_AMPLE = 16
_LEAST_TEMPORARY = 1 << 20


def check_memory(node: NodeReport) -> Iterator[Measurement]:
    # Without a launcher, ask what the smallest parallel job would need.
    ranks = node.local_ranks or 2
    yield from _commit(node, ranks)
    yield from _free_memory(node, ranks)
    yield from _huge_pages(node)
    yield from _shared_memory(node.shared_memory, node.temporary, ranks)
    yield from _system_v(node, ranks)


def _commit(node: NodeReport, ranks: int) -> Iterator[Measurement]:
    mode = node.sysctl.get("vm.overcommit_memory")
    if mode in (0, 1):
        yield Measurement(
            "clear", "overcommit-limit", f"vm.overcommit_memory is {mode}, not strict."
        )
    elif mode == 2 and {"CommitLimit", "Committed_AS"} <= node.memory.keys():
        limit = node.memory["CommitLimit"]
        room = max(0, limit - node.memory["Committed_AS"])
        text = (
            f"Overcommit is strict, with {rough_size(room)} of {rough_size(limit)} left to commit"
        )
        if room < max(ranks * _COMMIT_OF_A_RANK, node.memory.get("MemAvailable", 0) // 10):
            available = rough_size(node.memory.get("MemAvailable", 0))
            yield Measurement("fault", "overcommit-limit", f"{text}, while {available} are free.")
        else:
            yield Measurement("suspect", "overcommit-limit", f"{text}.")


def _free_memory(node: NodeReport, ranks: int) -> Iterator[Measurement]:
    needed = ranks * _MEMORY_OF_A_RANK
    available, total = node.memory.get("MemAvailable"), node.memory.get("MemTotal")
    if available is not None and total and available < max(needed, total // 4):
        text = (
            f"Only {rough_size(available)} of {rough_size(total)} are free before the job starts."
        )
        yield Measurement("risk" if available < needed else "suspect", "out-of-memory", text)
    slab = node.memory.get("SUnreclaim", 0)
    if total and slab > total // 4:
        text = f"The kernel holds {rough_size(slab)} of {rough_size(total)} in unreclaimable slabs."
        yield Measurement("suspect", "kernel-memory-growth", text)
    limits = [each.limit for each in node.cgroups if each.resource == "memory"]
    if limits and min(limits) < _AMPLE * needed // 4:
        text = f"A cgroup allows {format_size(min(limits))} of memory, for {ranks} ranks."
        yield Measurement("risk" if min(limits) < needed else "suspect", "out-of-memory", text)


def _huge_pages(node: NodeReport) -> Iterator[Measurement]:
    total, free = node.memory.get("HugePages_Total"), node.memory.get("HugePages_Free")
    if total and free == 0:
        yield Measurement("suspect", "hugepage-shortage", f"All {total:,} huge pages are in use.")
    elif total == 0 and "HUGETLB_MORECORE" in node.environment:
        text = "HUGETLB_MORECORE asks for huge pages, and none are reserved."
        yield Measurement("suspect", "hugepage-shortage", text)


def _shared_memory(shm: Space | None, tmp: Space | None, ranks: int) -> Iterator[Measurement]:
    needed = ranks * _SHARED_OF_A_RANK
    for space, least in ((shm, needed), (tmp, _LEAST_TEMPORARY)):
        if space and space.error:
            yield Measurement(
                "fault", "shm-space", f"{space.path} cannot be written: {space.error}."
            )
        elif space and space.free_bytes is not None and space.free_bytes < _AMPLE * least:
            sizes = f"{rough_size(space.free_bytes)} free of {format_size(space.size_bytes or 0)}"
            text = f"{space.path} has {sizes}; {ranks} ranks need {format_size(least)} or more."
            yield Measurement("fault" if space.free_bytes < least else "suspect", "shm-space", text)


def _system_v(node: NodeReport, ranks: int) -> Iterator[Measurement]:
    names = ("shmmni", "shmmax", "shmall")
    if any(f"kernel.{name}" not in node.sysctl for name in names) or node.sysv_segments is None:
        return
    count, largest, pages = (node.sysctl[f"kernel.{name}"] for name in names)
    room = pages * node.page_bytes - (node.sysv_bytes or 0)
    needed = ranks * _SEGMENTS_OF_A_RANK
    if count - node.sysv_segments < needed:
        text = (
            f"kernel.shmmni allows {count:,} System V segments and {node.sysv_segments:,} exist; "
            f"{ranks} ranks of UCX make about {needed}."
        )
    elif largest <= _SHARED_OF_A_RANK:
        text = f"kernel.shmmax allows System V segments of only {format_size(largest)}."
    elif room < ranks * _SHARED_OF_A_RANK:
        text = f"kernel.shmall leaves only {rough_size(max(0, room))} for System V segments."
    elif node.sysv_trial not in (None, "ok"):
        text = f"A System V segment of one page was refused ({node.sysv_trial})."
    else:
        is_ample = count - node.sysv_segments > _AMPLE * needed
        if is_ample and min(largest, room) >= node.memory.get("MemTotal", 2**63):
            text = "The System V limits exceed the node's memory, and segments are free."
            yield Measurement("clear", "sysv-shm-limit", text)
        return
    yield Measurement("fault", "sysv-shm-limit", text)
