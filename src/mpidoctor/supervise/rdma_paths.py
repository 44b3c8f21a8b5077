"""The orders for the RDMA half of the path test. probe/paths/rdma_dialler.py carries them out."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator

from mpidoctor.detect.evidence.route.rdma_choice import gid_in_use, gids_by_preference, port_pairs
from mpidoctor.probe.records.paths import NodePaths
from mpidoctor.probe.records.rdma_paths import AUTO, End, Gid, RdmaChoice, RdmaDial, RdmaPort

_MOST_SPARES = 4
_FULL_MEMBER = 0x8000


def ends_towards(node: NodePaths, peer: NodePaths) -> list[End]:
    """The peer's own list has the same connections, under the same numbers."""
    if not (node.rdma and node.rdma.choice and peer.rdma and peer.rdma.choice):
        return []
    choice, ends = node.rdma.choice, list[End]()
    indexes = choice.gid_index, peer.rdma.choice.gid_index
    for own, other in port_pairs(node.rdma, peer.rdma):
        for spare, gid in _gids(own, other, indexes, is_first=node.tester < peer.tester):
            ends.append(
                End(
                    peer.tester,
                    len(ends),
                    own.name,
                    gid,
                    spare,
                    pkey_index=_pkey_index(own, choice),
                    service_level=choice.service_level,
                    traffic_class=choice.traffic_class,
                    mtu_bytes=choice.mtu_bytes,
                )
            )
    return ends


def dials_towards(node: NodePaths, peer: NodePaths) -> list[RdmaDial]:
    """The connections of which both ends are open."""
    if not (node.rdma and peer.rdma):
        return []
    others = {x.number: x for x in peer.rdma.ends if x.peer == node.tester and not x.error}
    return [
        RdmaDial(own, others[own.number], peer.port or 0)
        for own in node.rdma.ends
        if own.peer == peer.tester and not own.error and own.number in others
    ]


def _gids(
    own: RdmaPort, other: RdmaPort, indexes: tuple[int | None, int | None], is_first: bool
) -> Iterator[tuple[str | None, Gid]]:
    """The GID that the job would use, and then those that a setting could make it use."""
    if not all(each.is_active and each.is_testable for each in (own, other)):
        return
    used = (None, gid_in_use(own, indexes[0]), gid_in_use(other, indexes[1]))
    spares = [x.index for x in gids_by_preference(own if is_first else other)]
    pairs_of_spares = [(str(x), gid_in_use(own, x), gid_in_use(other, x)) for x in spares]
    # Where the nodes' tables differ, no one index may serve.
    automatic = (AUTO, gid_in_use(own, None), gid_in_use(other, None))
    seen: list[tuple[Gid, Gid]] = []
    for spare, ours, theirs in [used, *pairs_of_spares[:_MOST_SPARES], automatic]:
        if ours and theirs and (ours, theirs) not in seen and _can_meet(own, ours, theirs):
            seen.append((ours, theirs))
            yield spare, ours


def _can_meet(port: RdmaPort, ours: Gid, theirs: Gid) -> bool:
    if port.is_roce:
        return (ours.family, ours.version) == (theirs.family, theirs.version)
    # A LID means something only within its InfiniBand subnet.
    return len({ipaddress.ip_address(x.address).packed[:8] for x in (ours, theirs)}) == 1


def _pkey_index(port: RdmaPort, choice: RdmaChoice) -> int:
    """The partition that was asked for, or else the first of which the port is a full member."""
    for index, pkey in enumerate(port.pkeys):
        is_asked = choice.pkey is not None and pkey | _FULL_MEMBER == choice.pkey | _FULL_MEMBER
        if is_asked or (choice.pkey is None and pkey > _FULL_MEMBER):
            return index
    return 0
