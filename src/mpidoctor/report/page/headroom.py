"""Each node's tightest limit, for the page's table and its map of all nodes."""

from __future__ import annotations

import re
from typing import NamedTuple

from mpidoctor.diagnose.watched.headroom import Headroom, headrooms, node_headrooms
from mpidoctor.diagnose.watched.lives import lives_of
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.watch import NodeState
from mpidoctor.record.nodesets import short_name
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


def headroom_by_node(records: list[Record], blamed: dict[str, int]) -> Overview | None:
    found: list[Headroom] = []
    for record in records:
        found += [x for watch in record.watches for x in headrooms(watch, lives_of(watch))]
        found += [x for n in record.nodes for x in node_headrooms(n.name, n, [_state_of(n)])]
    silent = (item for record in records for item in record.manifest.silent_nodes.items())
    rooms = {name: NodeRoom(name, 0, f"no figures: {why}", "silent", False) for name, why in silent}
    for each in sorted(found, key=lambda each: each.share):
        level = next((level for least, level in _LEVELS if each.share >= least), "ample")
        words = f"{each.words} in {each.life.who}" if each.life else each.words
        percent = round(100 * min(max(each.share, 0), 1), 1)
        rooms[each.node] = NodeRoom(
            each.node, percent, words, level, short_name(each.node) in blamed
        )
    if not rooms:
        return None
    every = sorted(rooms.values(), key=lambda room: _in_natural_order(room.node))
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


def _in_natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits.group().zfill(12), name)
