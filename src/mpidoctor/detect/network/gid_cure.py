"""The GID setting to advise, from the spare GIDs that the nodes tried."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.route.rdma_choice import chosen_ports, gid_in_use
from mpidoctor.detect.network.placing import Path
from mpidoctor.detect.network.rdma_results import RdmaResults, gid_kind
from mpidoctor.detect.signal import Phrase, phrase
from mpidoctor.probe.records.rdma_paths import AUTO, Gid, RdmaPort

_COMPONENTS = ("ucx", "openib", "libfabric", "mvapich2", "mvapich", "nccl")


def gid_cure(test: RdmaResults, paths: list[Path], port: str) -> Phrase | None:
    """A GID index that worked on all these paths, and means the same on every node."""
    working = [
        [x.own for x in test.dials.get(path, ()) if x.own.spare and test.works(path, x)]
        for path in paths
    ]
    for end in (each for ends in working[:1] for each in ends if each.port == port):
        choice = test.choices[paths[0][0]]
        if not all(any(x.spare == end.spare for x in ends) for ends in working):
            continue
        is_settable = choice.component in _COMPONENTS
        if is_settable and end.spare != AUTO and _is_everywhere(test, end.gid):
            return phrase(f"use-gid-{choice.component}", index=end.spare)
        can_choose = choice.gid_setting and choice.component in ("ucx", "nccl")
        if can_choose and _is_best(test, end.gid):
            return phrase(f"use-best-gid-{choice.component}")
    return None


def _live_ports(test: RdmaResults) -> Iterator[RdmaPort]:
    return (x for node in test.nodes.values() for x in chosen_ports(node) if x.is_active)


def _is_everywhere(test: RdmaResults, gid: Gid) -> bool:
    found = (gid_in_use(port, gid.index) for port in _live_ports(test) if port.is_roce)
    return all(each and gid_kind(each) == gid_kind(gid) for each in found)


def _is_best(test: RdmaResults, gid: Gid) -> bool:
    return any(gid_in_use(port, None) == gid for port in _live_ports(test))
