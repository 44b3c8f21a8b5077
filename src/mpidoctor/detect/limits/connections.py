"""A connection that a limit refused: `plan`'s arithmetic, and whether connections filled it."""

from __future__ import annotations

from mpidoctor.capacity.choice import setup_in
from mpidoctor.capacity.measured import measured_hardware
from mpidoctor.capacity.models import MODELS, Demand, Peer, demand_of
from mpidoctor.detect.evidence.at_death import last_states
from mpidoctor.detect.evidence.choices import is_shared_memory_off, settings_of_ranks
from mpidoctor.detect.evidence.gauges import Gauge
from mpidoctor.detect.evidence.modelled import modelled_transport, recorded_nodes
from mpidoctor.detect.evidence.parsed_case import JobEnd, ParsedCase
from mpidoctor.detect.evidence.processes import RankProcess, rank_processes
from mpidoctor.detect.evidence.refusals import Refusal
from mpidoctor.detect.signal import Grade, Signal, phrase, signal
from mpidoctor.errors import InputError
from mpidoctor.probe.resources import ADDRESS_SPACE, DATA_SIZE, MEMLOCK

CAUSE = "queue-pair-memory"
ARITHMETIC = "connections-against-limit"
# Connections filled a limit if they held this share of what counts against it.
_MOST_OF_IT = 0.5
# A model that gives them more than this does not describe the rank.
_MODEL_ERROR = 1.25


def with_connections(
    found: Signal,
    gauge: Gauge,
    refusal: Refusal,
    rank: RankProcess,
    end: JobEnd,
    parsed: ParsedCase,
) -> list[Signal]:
    """The signal of a refusal, with the arithmetic where it matters, and what that says."""
    is_memory = gauge.resource in (MEMLOCK, ADDRESS_SPACE, DATA_SIZE)
    is_of_connection = CAUSE in refusal.causes
    is_in_question = is_memory or (is_of_connection and gauge.cause == "adapter-limit")
    demand = _demand_of(rank, end, parsed) if is_in_question else None
    peer = demand.each_peer if demand else None
    # A rank that was refused its first buffer has made no connection.
    if demand is None or peer is None or (is_memory and not gauge.used):
        return [found]
    peers = demand.setup.network_peers
    each_bytes = peer.pinned_bytes if gauge.resource is MEMLOCK else peer.memory_bytes
    arithmetic = phrase(
        ARITHMETIC,
        who=rank.who,
        transport=demand.setup.transport,
        peers=peers,
        queue_pairs=peer.queue_pairs,
        all_queue_pairs=peers * peer.queue_pairs,
        each_bytes=each_bytes or None,
        all_bytes=peers * each_bytes,
        node_queue_pairs=None if is_memory else demand.total("node_queue_pairs"),
        limit_bytes=int(gauge.limit) if is_memory else None,
        limit=int(gauge.limit),
        unit=gauge.unit,
    )
    counted = found._replace(details=(arithmetic, *found.details))
    if not is_memory:
        return [counted]
    connected = _connected_peers(rank, demand, peer)
    held = phrase("held-by-rank", who=rank.who, amounts=gauge.amounts)
    if _MOST_OF_IT * gauge.used <= connected * each_bytes <= _MODEL_ERROR * gauge.used:
        # The peers were counted, but the bytes of each are the model's.
        is_proven = found.grade is Grade.PROOF and MODELS[demand.setup.transport].is_measured
        filled = signal(
            Grade.PROOF if is_proven else Grade.FITS,
            CAUSE,
            "connections-filled",
            held=held,
            connected=connected,
            peers=peers,
            connections_bytes=min(connected * each_bytes, int(gauge.used)),
        )
        return [
            counted,
            filled._replace(ranks=found.ranks, nodes=found.nodes, details=(arithmetic,)),
        ]
    if not is_of_connection:
        return [found]
    if peers * each_bytes >= _MOST_OF_IT * gauge.used:
        return [counted]
    little = signal(
        Grade.CLEARS, CAUSE, "connections-are-little", held=held, all_bytes=peers * each_bytes
    )
    return [counted, little]


def may_have_pinned(size_bytes: float, rank: RankProcess, end: JobEnd, parsed: ParsedCase) -> bool:
    """Whether the rank pinned that much, and its connections to all peers would account for it."""
    is_pinned = size_bytes <= _MODEL_ERROR * 1024 * (rank.peak("pinned_kib") or 0)
    demand = _demand_of(rank, end, parsed) if is_pinned else None
    peer = demand.each_peer if demand else None
    return bool(demand and peer and size_bytes <= demand.setup.network_peers * peer.pinned_bytes)


def _demand_of(rank: RankProcess, end: JobEnd, parsed: ParsedCase) -> Demand | None:
    """For a job whose nodes are all like this rank's."""
    report, size = rank.watch.report, end.job.size
    if not (report and size):
        return None
    hardware = measured_hardware(
        [x for x in recorded_nodes(parsed) if x.report is report], parsed.knowledge
    )
    transport = modelled_transport(parsed, size, hardware.adapter)
    if transport is None:
        return None
    local = len({each.process.rank for each in rank_processes(rank.watch)}) or 1
    has_shared_memory = not is_shared_memory_off(report, settings_of_ranks(rank.watch))
    setup = setup_in(parsed.situation, hardware, transport, -(-size // local), local)
    peers = size - (local if has_shared_memory else 1)
    try:
        return demand_of(setup._replace(shared_memory=has_shared_memory, peers=peers))
    except InputError:
        return None


def _connected_peers(rank: RankProcess, demand: Demand, peer: Peer) -> int:
    """By the queue pairs that the node gained, if its ranks are alike. 0 when not counted."""
    start, setup = rank.watch.start, demand.setup
    counts = [state.rdma_objects.get("qp", 0) for state in last_states(rank) if state.rdma_objects]
    if not (counts and start and start.node.rdma_objects):
        return 0
    gained = (max(counts) - start.node.rdma_objects.get("qp", 0)) // setup.ranks_per_node
    others = demand.total("node_queue_pairs") // setup.ranks_per_node
    others -= setup.network_peers * peer.queue_pairs
    return min(max(0, gained - others) // peer.queue_pairs, setup.network_peers)
