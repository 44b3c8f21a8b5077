"""Which transport carried a watched job, by the kernel's counters."""

from __future__ import annotations

from mpidoctor.detect.evidence.processes import rank_processes
from mpidoctor.record.watch import Watch

# More than launchers exchange on one node while starting a job.
_TCP_BYTES = 1 << 20
_FEW_SAMPLES = 5


def transport_of(watches: list[Watch]) -> str | None:
    """rdma, tcp or shared-memory; None when the record cannot tell."""
    measured = [watch for watch in watches if watch.start and watch.exits]
    if not measured:
        return None
    if any(map(_used_rdma, measured)):
        return "rdma"
    if len({watch.name for watch in measured}) > 1:
        return "tcp"
    return "tcp" if (_rise(measured[0], "ip_bytes") or 0) > _TCP_BYTES else "shared-memory"


def _used_rdma(watch: Watch) -> bool:
    """The ports count for the whole node, so the ranks must have pinned memory too."""
    is_pinned = any(rank.peak("pinned_kib") for rank in rank_processes(watch))
    packets = _rise(watch, "rdma_packets")
    if packets is None:
        return is_pinned
    stack = watch.report and watch.report.stack
    has_verbs = bool(stack and any("libibverbs" in name for name in stack.libraries))
    return packets > 0 and (is_pinned or (has_verbs and len(watch.samples) < _FEW_SAMPLES))


def _rise(watch: Watch, counter: str) -> int | None:
    before = watch.start and getattr(watch.start.node, counter)
    after = [getattr(each.node, counter) for each in watch.exits.values()]
    return None if before is None or None in after else int(max(after) - before)
