"""Which transport carried a watched job, by its own sockets and devices."""

from __future__ import annotations

from mpidoctor.detect.evidence.processes import rank_processes
from mpidoctor.record.watch import Watch

# More than libraries exchange to set up another transport, and more than a job's whole start.
_SET_UP_BYTES, _START_BYTES = 64 << 10, 1 << 20
# A shorter job can open, use and close its connections between two readings.
_WELL_SEEN_SECONDS = 1.0
_FEW_SAMPLES = 5


def transport_of(watches: list[Watch]) -> str | None:
    """rdma, tcp or shared-memory; None when the record cannot tell."""
    measured = [watch for watch in watches if watch.start and watch.exits]
    if not measured:
        return None
    spans_nodes = len({watch.name for watch in measured}) > 1
    sent = sum(_sent_over_tcp(watch, spans_nodes) for watch in measured)
    if sent < _START_BYTES * len(measured) and any(map(_used_rdma, measured)):
        return "rdma"
    if sent > (0 if spans_nodes else _SET_UP_BYTES):
        return "tcp"
    if not spans_nodes:
        return "shared-memory" if all(map(_is_without_tcp, measured)) else None
    return "rdma" if all(each.traffic and each.traffic.devices for each in measured) else None


def _sent_over_tcp(watch: Watch, spans_nodes: bool) -> int:
    """On a single node, what goes to other machines is not MPI's."""
    traffic = watch.traffic
    if traffic and traffic.tcp_within_node_bytes is not None:
        outward = traffic.tcp_to_other_nodes_bytes if spans_nodes else 0
        return traffic.tcp_within_node_bytes + (outward or 0)
    if traffic and not traffic.connections_within_node:
        return int(spans_nodes and traffic.connections_to_other_nodes > 0)
    # An older record, or a kernel that tells of connections but not of their bytes.
    rise = _rise(watch, "ip_bytes") or 0
    return rise if rise > _START_BYTES and not _used_rdma(watch) else 0


def _is_without_tcp(watch: Watch) -> bool:
    """Whether its sockets were seen for long enough, or the whole node had no such traffic."""
    seconds = max(each.seconds for each in watch.exits.values())
    is_read = watch.traffic is not None
    return (is_read and seconds >= _WELL_SEEN_SECONDS) or (
        _rise(watch, "ip_bytes") or 0
    ) < _START_BYTES


def _used_rdma(watch: Watch) -> bool:
    """Libraries open a device that they may not use, so its ports must have counted packets too."""
    is_pinned = any(rank.peak("pinned_kib") for rank in rank_processes(watch))
    packets = _rise(watch, "rdma_packets")
    if packets is None:
        return is_pinned
    has_device = bool(watch.traffic and watch.traffic.devices)
    stack = watch.report and watch.report.stack
    has_verbs = bool(stack and any("libibverbs" in name for name in stack.libraries))
    return packets > 0 and (
        is_pinned or has_device or (has_verbs and len(watch.samples) < _FEW_SAMPLES)
    )


def _rise(watch: Watch, counter: str) -> int | None:
    before = watch.start and getattr(watch.start.node, counter)
    after = [getattr(each.node, counter) for each in watch.exits.values()]
    return None if before is None or None in after else int(max(after) - before)
