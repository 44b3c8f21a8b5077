"""A checked node's memory, commit limit, huge pages and shared memory."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.gauges import commit_reserve
from mpidoctor.detect.signal import Grade, Signal, phrase, signal
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.submission import Submission

# What a rank takes in MPI_Init, roughly: UCX commits and pins about 76 MB, and Open MPI's
# shared-memory segment is 4 MiB (16 MiB from version 5).
_COMMIT_OF_A_RANK = 128 << 20
_MEMORY_OF_A_RANK = 32 << 20
_SHARED_OF_A_RANK = 4 << 20
_SEGMENTS_OF_A_RANK = 3
_AMPLE = 16
_LEAST_TEMPORARY = 1 << 20


def check_commit(node: NodeReport, _submission: Submission) -> Iterator[Signal]:
    mode, memory = node.sysctl.get("vm.overcommit_memory"), node.memory
    if mode in (0, 1):
        yield signal(Grade.CLEARS, "overcommit-limit", "overcommit-not-strict", mode=mode)
    elif mode == 2 and {"CommitLimit", "Committed_AS"} <= memory.keys():
        limit, free = memory["CommitLimit"], memory.get("MemAvailable", 0)
        room = max(0, limit - memory["Committed_AS"] - commit_reserve(node))
        is_full = room < max(_ranks(node) * _COMMIT_OF_A_RANK, free // 10)
        yield signal(
            Grade.PROOF if is_full else Grade.SUPPORTS,
            "overcommit-limit",
            "overcommit-strict",
            room_bytes=room,
            limit_bytes=limit,
            free_bytes=free if is_full else None,
        )


def check_free_memory(node: NodeReport, _submission: Submission) -> Iterator[Signal]:
    needed = _ranks(node) * _MEMORY_OF_A_RANK
    free, total = node.memory.get("MemAvailable"), node.memory.get("MemTotal")
    if free is not None and total and free < max(needed, total // 4):
        grade = Grade.STRONG if free < needed else Grade.SUPPORTS
        yield signal(grade, "out-of-memory", "little-free", free_bytes=free, total_bytes=total)
    slab = node.memory.get("SUnreclaim", 0)
    if total and slab > total // 4:
        sizes = {"slab_bytes": slab, "total_bytes": total}
        yield signal(Grade.SUPPORTS, "kernel-memory-growth", "large-slabs", **sizes)
    limit = min((x.limit for x in node.cgroups if x.resource == "memory"), default=None)
    if limit is not None and limit < _AMPLE * needed // 4:
        grade = Grade.STRONG if limit < needed else Grade.SUPPORTS
        yield signal(grade, "out-of-memory", "small-cgroup", limit_bytes=limit, ranks=_ranks(node))


def check_huge_pages(node: NodeReport, _submission: Submission) -> Iterator[Signal]:
    total, free = node.memory.get("HugePages_Total"), node.memory.get("HugePages_Free")
    if total and free == 0:
        yield signal(Grade.SUPPORTS, "hugepage-shortage", "huge-pages-in-use", pages=total)
    elif total == 0 and "HUGETLB_MORECORE" in node.environment:
        yield signal(Grade.SUPPORTS, "hugepage-shortage", "huge-pages-absent")


def check_shared_files(node: NodeReport, _submission: Submission) -> Iterator[Signal]:
    ranks = _ranks(node)
    needs = ((node.shared_memory, ranks * _SHARED_OF_A_RANK), (node.temporary, _LEAST_TEMPORARY))
    for space, needed in needs:
        cure = phrase("other-temporary-folder") if space is node.temporary else None
        if space and space.error:
            values = {"path": space.path, "why": space.error}
            yield signal(Grade.PROOF, "shm-space", "not-writable", cure=cure, **values)
        elif space and space.free_bytes is not None and space.free_bytes < _AMPLE * needed:
            yield signal(
                Grade.PROOF if space.free_bytes < needed else Grade.SUPPORTS,
                "shm-space",
                "little-space",
                path=space.path,
                free_bytes=space.free_bytes,
                size_bytes=space.size_bytes or 0,
                needed_bytes=needed,
                ranks=ranks,
                cure=cure,
            )


def check_system_v(node: NodeReport, _submission: Submission) -> Iterator[Signal]:
    names = ("kernel.shmmni", "kernel.shmmax", "kernel.shmall")
    if any(name not in node.sysctl for name in names) or node.sysv_segments is None:
        return
    cause, ranks, used = "sysv-shm-limit", _ranks(node), node.sysv_segments
    count, largest, pages = (node.sysctl[name] for name in names)
    room = max(0, pages * node.page_bytes - (node.sysv_bytes or 0))
    needed, total = ranks * _SEGMENTS_OF_A_RANK, node.memory.get("MemTotal", 2**63)
    if count - used < needed:
        counts = {"limit": count, "used": used, "ranks": ranks, "needed": needed}
        yield signal(Grade.PROOF, cause, "few-segments", **counts)
    elif largest <= _SHARED_OF_A_RANK:
        yield signal(Grade.PROOF, cause, "small-segments", limit_bytes=largest)
    elif room < ranks * _SHARED_OF_A_RANK:
        yield signal(Grade.PROOF, cause, "little-room-for-segments", room_bytes=room)
    elif node.sysv_trial not in (None, "ok"):
        yield signal(Grade.PROOF, cause, "segment-refused", errno=node.sysv_trial)
    elif count - used > _AMPLE * needed and min(largest, room) >= total:
        yield signal(Grade.CLEARS, cause, "segments-ample")


def _ranks(node: NodeReport) -> int:
    """Those on the node; without a launcher, those of the smallest parallel job."""
    return node.local_ranks or 2
