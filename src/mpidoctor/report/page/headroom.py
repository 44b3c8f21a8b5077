"""Each node's tightest limit, for the page's table and its map of all nodes."""

from __future__ import annotations

from typing import NamedTuple

from mpidoctor.detect.evidence.gauges import Gauge, node_gauges, peak_gauges
from mpidoctor.detect.evidence.job_memory import node_memory_of
from mpidoctor.detect.evidence.processes import rank_processes
from mpidoctor.diagnose.sentences import write
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.watch import NodeState
from mpidoctor.record.nodesets import in_natural_order, short_name
from mpidoctor.record.record import Record

_ROWS = 10
_LEVELS = ((0.9, "tight"), (0.7, "near"), (0, "ample"))


class NodeRoom(NamedTuple):
    node: str
    percent: float
    words: str
    # tight, near, ample, or silent for one that gave no figures.
    level: str
    is_blamed: bool


class Overview(NamedTuple):
    # The nodes of the findings, then the tightest.
    worst: list[NodeRoom]
    # In the order of their names, since neighbours share switches and images.
    every: list[NodeRoom]


def headroom_by_node(
    records: list[Record], blamed: dict[str, int], knowledge: Knowledge
) -> Overview | None:
    found: list[Gauge] = []
    for record in records:
        for watch in record.watches:
            memory = node_memory_of(watch, record.manifest.submission)
            found += peak_gauges(watch, rank_processes(watch), memory)
        found += [x for n in record.nodes for x in node_gauges(n.name, n, [_state_of(n)])]
    silent = (item for record in records for item in record.manifest.silent_nodes.items())
    rooms = {name: NodeRoom(name, 0, f"no figures: {why}", "silent", False) for name, why in silent}
    tightest = {each.node: each for each in sorted(found, key=lambda each: each.share)}
    for each in tightest.values():
        level = next((level for least, level in _LEVELS if each.share >= least), "ample")
        words = write(each.amounts, knowledge) + (f" in {each.rank.who}" if each.rank else "")
        percent = round(100 * min(max(each.share, 0), 1), 1)
        rooms[each.node] = NodeRoom(
            each.node, percent, words, level, short_name(each.node) in blamed
        )
    if not rooms:
        return None
    every = sorted(rooms.values(), key=lambda room: in_natural_order(room.node))
    worst = sorted(every, key=lambda x: (not x.is_blamed, x.level != "silent", -x.percent))
    return Overview(worst[:_ROWS], every)


def _state_of(node: NodeReport) -> NodeState:
    """A check is one sample of an idle node."""
    kib = {name: size >> 10 for name, size in node.memory.items()}
    shm_free = node.shared_memory.free_bytes if node.shared_memory else None
    return NodeState(
        available_kib=kib.get("MemAvailable"),
        committed_kib=kib.get("Committed_AS"),
        commit_limit_kib=kib.get("CommitLimit"),
        shm_free_kib=None if shm_free is None else shm_free >> 10,
        cgroups=node.cgroups,
    )
