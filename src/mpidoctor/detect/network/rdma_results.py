"""The outcomes of the RDMA half of the path test, by path, and which of them can be trusted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from mpidoctor.detect.evidence.processes import rank_processes
from mpidoctor.detect.network.placing import Path
from mpidoctor.probe.records.paths import DIAL, LARGE_LOST, OK
from mpidoctor.probe.records.rdma_paths import UNANSWERED, UNRESOLVED, UNTESTED, Gid, RdmaDial
from mpidoctor.record.record import Record
from mpidoctor.record.watch import Watch

# More than a job sends to itself while it starts.
_WORKING_PACKETS = 100


class RdmaResults:
    def __init__(self, record: Record) -> None:
        self.nodes = {x.tester: x.rdma for x in record.paths if x.rdma and x.rdma.choice}
        self.choices = {name: x.choice for name, x in self.nodes.items() if x.choice}
        # A queue pair is silent too when the process that held it is gone.
        finished = {x.tester for x in record.paths if x.stage == DIAL}
        self._finished = {name for name, x in self.nodes.items() if not x.error} & finished
        self.dials: dict[Path, list[RdmaDial]] = defaultdict(list)
        for name, node in self.nodes.items():
            for dial in node.dials:
                self.dials[name, dial.own.peer].append(dial)
        self.has_worked = sum(map(_has_received_much, record.watches)) > 1

    def is_telling(self, path: Path, dial: RdmaDial) -> bool:
        if dial.outcome in (OK, UNRESOLVED):
            return True
        mirror = self.mirror(path, dial)
        is_peer_ready = path[1] in self._finished and mirror and mirror.outcome != UNTESTED
        return dial.outcome in (UNANSWERED, LARGE_LOST) and bool(is_peer_ready)

    def mirror(self, path: Path, dial: RdmaDial) -> RdmaDial | None:
        dials = self.dials.get(path[::-1], ())
        return next((each for each in dials if each.own.number == dial.own.number), None)

    def is_refused(self, path: Path, dial: RdmaDial) -> bool:
        """Whether the stack would refuse a peer without a route, as the kernel does not."""
        is_strict = self.choices[path[0]].needs_route and dial.own.gid.version == 2
        return is_strict and dial.has_route is False

    def works(self, path: Path, dial: RdmaDial) -> bool:
        return dial.outcome == OK and not self.is_refused(path, dial)

    def other_port(self, paths: Iterable[Path], port: str) -> str | None:
        """One that the job may use as well, and that worked on all these paths."""
        working = [
            {x.own.port for x in self.dials.get(path, ()) if not x.own.spare and x.outcome == OK}
            for path in paths
        ]
        return min(set.intersection(*working) - {port}, default=None)


def _has_received_much(watch: Watch) -> bool:
    """By its ports' counters, while its ranks had memory pinned."""
    before = watch.start.node.rdma_packets if watch.start else None
    states = [x.node for x in watch.samples] + [x.node for x in watch.exits.values()]
    later = [each.rdma_packets or 0 for each in states]
    is_pinned = any(rank.peak("pinned_kib") for rank in rank_processes(watch))
    return before is not None and max(later, default=0) - before > _WORKING_PACKETS and is_pinned


def gid_kind(gid: Gid) -> tuple[str, int | None]:
    return gid.family, gid.version
