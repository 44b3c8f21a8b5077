"""Which transport carried a watched job, by its own sockets and devices."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from mpidoctor.detect.evidence.choices import is_shared_memory_off, settings_of_ranks
from mpidoctor.detect.evidence.devices import has_no_link
from mpidoctor.detect.evidence.fabrics import (
    has_chosen_tcp,
    has_slingshot,
    held_files,
    holds_context,
    holds_slingshot,
    names_slingshot,
    passed_with_only_cxi,
)
from mpidoctor.detect.evidence.processes import rank_processes
from mpidoctor.record.diagnosis import Transport
from mpidoctor.record.watch import Watch

# More than libraries exchange to set up another transport, and more than a job's whole start.
_SET_UP_BYTES, _START_BYTES = 64 << 10, 1 << 20
# A shorter job can open, use and close its connections between two readings.
_WELL_SEEN_SECONDS = 1.0
_FEW_SAMPLES = 5
# TCP over InfiniBand moves the port's counters too, but by no more than a packet for so many bytes.
_BYTES_A_PACKET = 16


class Carriage(NamedTuple):
    """A job's transport, and how that is known."""

    transport: Transport | None
    # Whether TCP connections between its ranks were seen. If not, nothing else was left.
    is_seen: bool = False
    tcp_bytes: int | None = None
    # Whether every node's ranks seem to have used an adapter as well.
    has_rdma_too: bool = False


class _Connections(NamedTuple):
    """The TCP connections from one rank to another."""

    # In a job on several nodes, only those between nodes count.
    exist: bool
    # None where the kernel does not tell.
    sent_bytes: int | None


def transport_of(watches: list[Watch]) -> Transport | None:
    """Return what carried the job; None for a single rank, or if the record cannot tell."""
    return carriage_of(watches).transport


def carriage_of(watches: list[Watch]) -> Carriage:
    measured = [watch for watch in watches if watch.start and (watch.exits or watch.traffic)]
    ranks = {(x.name, each.rank) for x in measured for each in x.processes.values()}
    if len(ranks) < 2:
        return Carriage(None)
    spans_nodes = len({watch.name for watch in measured}) > 1
    connections = _between_ranks(measured, spans_nodes)
    if spans_nodes:
        return _over_the_network(measured, connections)
    is_off = is_shared_memory_off(measured[0].report, settings_of_ranks(measured[0]))
    if is_off or (is_off is None and any(map(_used_rdma, measured))):
        return _over_the_network(measured, connections)
    sent = connections.sent_bytes
    if connections.exist and (_is_busy(measured) if sent is None else sent > _SET_UP_BYTES):
        return Carriage("tcp", True, sent)
    is_well_seen, is_quiet = all(map(_is_well_seen, measured)), not _is_busy(measured)
    if is_off is None:
        is_without_tcp = is_well_seen and is_quiet and not connections.exist
    else:
        is_without_tcp = is_well_seen or is_quiet
    return Carriage("shared-memory" if is_without_tcp and runs_mpi(measured) else None)


def runs_mpi(watches: list[Watch]) -> bool:
    return any(each.is_mpi for watch in watches for each in watch.processes.values())


def _over_the_network(watches: list[Watch], connections: _Connections) -> Carriage:
    with_rdma = [watch for watch in watches if _used_rdma(watch)]
    is_everywhere, sent = len(with_rdma) == len(watches), connections.sent_bytes
    if all(map(_is_on_uncounted_fabric, watches)):
        # There are no packets to weigh against the program's own sockets.
        return Carriage("rdma")
    if with_rdma:
        packets = sum(_rise(watch, "rdma_packets") or 0 for watch in watches)
        enough = _START_BYTES * len(watches)
        if is_everywhere:
            enough = max(enough, packets * _BYTES_A_PACKET)
        if sent is not None and sent >= enough:
            return Carriage("tcp", True, sent, is_everywhere)
        is_left_out = connections.exist and any(map(_is_without_adapter, watches))
        return Carriage("tcp", True, sent) if is_left_out else Carriage("rdma")
    if connections.exist:
        return Carriage("tcp", True, sent)
    if runs_mpi(watches) and all(map(passed_with_only_cxi, watches)):
        return Carriage("rdma")
    # Two of a scheduler's nodes can be one machine.
    hosts = {watch.report.host for watch in watches if watch.report}
    is_apart = len(hosts) > 1 or len({watch.name for watch in watches}) == 1
    if is_apart and runs_mpi(watches) and all(map(_had_only_ip, watches)):
        return Carriage("tcp")
    return Carriage(None)


def _between_ranks(watches: list[Watch], spans_nodes: bool) -> _Connections:
    """Return the connections with a rank at both ends, so none to a launcher or server."""
    traffics = [watch.traffic for watch in watches if watch.traffic]
    holders = Counter(digest for each in traffics for digest in each.sampled_connections)
    exist, sent = False, 0
    for traffic in traffics:
        sample = traffic.sampled_connections
        shared = [size for digest, size in sample.items() if holders[digest] > 1]
        exist = exist or bool(shared if spans_nodes else traffic.connections_within_node)
        sent += 0 if spans_nodes else traffic.tcp_within_node_bytes or 0
        sent += sum(shared) * traffic.connections_to_other_nodes // max(len(sample), 1)
    is_counted = bool(traffics) and all(x.tcp_within_node_bytes is not None for x in traffics)
    return _Connections(exist, sent if is_counted else None)


def _is_well_seen(watch: Watch) -> bool:
    return watch.traffic is not None and _is_long(watch)


def _is_long(watch: Watch) -> bool:
    times = [row.seconds for row in watch.exits.values()] or [x.seconds for x in watch.samples]
    return max(times, default=0) >= _WELL_SEEN_SECONDS


def _is_busy(watches: list[Watch]) -> bool:
    """Whether a whole node received more over IP than the start of a job explains."""
    return any((_rise(watch, "ip_bytes") or 0) >= _START_BYTES for watch in watches)


def _had_only_ip(watch: Watch) -> bool:
    ip_bytes = _rise(watch, "ip_bytes")
    if _is_without_adapter(watch):
        # Older records list neither interfaces nor Slingshot, which a long, quiet job suggests.
        is_older = watch.report is not None and watch.report.interfaces is None
        is_quiet = ip_bytes is not None and ip_bytes < _SET_UP_BYTES
        return not (is_older and is_quiet and _is_long(watch))
    # A watcher that started after the traffic sees no counter move, so one must have.
    least = _START_BYTES if _holds_adapter(watch) else _SET_UP_BYTES
    has_moved = (ip_bytes or 0) >= least
    return has_moved and _rise(watch, "rdma_packets") == 0 and not _has_other_network(watch)


def _is_without_adapter(watch: Watch) -> bool:
    report = watch.report
    if not (report and report.rdma) or "/sys/class/infiniband" in report.unreadable:
        return False
    has_opened_one = bool(watch.traffic and watch.traffic.devices and not report.rdma.devices)
    return all(map(has_no_link, report.rdma.devices)) and not (
        has_opened_one or _has_other_network(watch)
    )


def _has_other_network(watch: Watch) -> bool:
    node = watch.report
    is_present = node and (has_slingshot(node) or (node.rdma and node.rdma.other_adapters))
    return bool(is_present) or holds_slingshot(watch) or names_slingshot(watch)


def _is_on_uncounted_fabric(watch: Watch) -> bool:
    """Whether the ranks held Slingshot, or Omni-Path or EFA with ports that count nothing."""
    if has_chosen_tcp(watch):
        return False
    devices = watch.report.rdma.devices if watch.report and watch.report.rdma else []
    holds_efa = any(x.driver == "efa" and x.uverbs in held_files(watch) for x in devices)
    is_counted = _rise(watch, "rdma_packets") is not None
    return holds_slingshot(watch) or (not is_counted and (holds_context(watch) or holds_efa))


def _holds_adapter(watch: Watch) -> bool:
    return bool(watch.traffic and watch.traffic.devices) or _is_pinned(watch)


def _is_pinned(watch: Watch) -> bool:
    return any(rank.peak("pinned_kib") for rank in rank_processes(watch))


def _used_rdma(watch: Watch) -> bool:
    """Whether the ranks held an adapter that counted packets. Libraries open idle ones too."""
    if holds_context(watch) and not has_chosen_tcp(watch):
        return True
    packets = _rise(watch, "rdma_packets")
    if packets is None:
        return _is_pinned(watch) and not _is_without_adapter(watch)
    stack = watch.report and watch.report.stack
    has_verbs = bool(stack and any("libibverbs" in name for name in stack.libraries))
    return packets > 0 and (
        _holds_adapter(watch) or (has_verbs and len(watch.samples) < _FEW_SAMPLES)
    )


def _rise(watch: Watch, counter: str) -> int | None:
    before = watch.start and getattr(watch.start.node, counter)
    after = [getattr(each.node, counter) for each in watch.exits.values()]
    return None if before is None or None in after or not after else int(max(after) - before)
