"""The test of the paths between nodes, one network at a time, for the page and the mail."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from mpidoctor.detect.network.paths import is_telling
from mpidoctor.detect.network.placing import FAR_SLOWER, FELLOWS
from mpidoctor.detect.network.rdma_results import RdmaResults
from mpidoctor.knowledge.values import counted, rough_size
from mpidoctor.probe.records import paths as tcp
from mpidoctor.probe.records import rdma_paths as rdma
from mpidoctor.record.nodesets import in_natural_order
from mpidoctor.record.record import Record

# Worst first.
STATES = FAILED, SLOW, UNKNOWN, WORKS = "failed", "slow", "unknown", "works"
_MOST_NETWORKS, _MOST_ROWS = 8, 10
_NOT_KNOWN = "not known: a probe did not finish the test"
_OUTCOMES = {
    tcp.TIMEOUT: "no answer",
    tcp.OWN_ADDRESS: "both nodes have this address",
    tcp.STRANGER: "another machine answered",
    tcp.LARGE_LOST: "small packets pass, large ones are lost",
    rdma.UNANSWERED: "no answer",
    rdma.UNRESOLVED: "the address was not found",
    "ECONNREFUSED": "connection refused",
    "EHOSTUNREACH": "host unreachable",
    "ENETUNREACH": "no route",
}


class Tried(NamedTuple):
    """One direction between two nodes."""

    tester: str
    peer: str
    address: str
    state: str
    words: str
    bytes_per_second: int = 0


class Network(NamedTuple):
    # Such as "TCP over eth0".
    title: str
    # Why its failures need not be the job's. Empty for a network that the job would take.
    aside: str
    paths: list[Tried]

    @property
    def nodes(self) -> list[str]:
        return sorted({x for path in self.paths for x in path[:2]}, key=in_natural_order)

    @property
    def has_failures(self) -> bool:
        return any(path.state == FAILED for path in self.paths)

    @property
    def summary(self) -> str:
        counts = Counter(path.state for path in self.paths)
        tested = f"{counted(len(self.paths), 'path')} among {counted(len(self.nodes), 'node')}"
        parts = [f"{counts[FAILED]:,} of {tested} failed" if counts[FAILED] else tested]
        if counts[SLOW]:
            parts.append(f"{counts[SLOW]:,} slow")
        if counts[UNKNOWN]:
            parts.append(f"{counts[UNKNOWN]:,} not known")
        if usual := _usual_rate(self.paths):
            working = "the rest work" if counts[WORKS] < len(self.paths) else "all work"
            parts.append(f"{working} at about {rough_size(usual)}/s")
        return ", ".join(parts)

    @property
    def troubled(self) -> list[Tried]:
        """The paths that do not simply work, worst first."""
        found = (path for path in self.paths if path.state != WORKS)
        return sorted(found, key=lambda x: (STATES.index(x.state), *map(in_natural_order, x[:2])))

    @property
    def listed(self) -> list[Tried]:
        return self.troubled[:_MOST_ROWS]


def networks_of(records: list[Record]) -> list[Network]:
    """The job's own first, and of those the ones with failures."""
    found = []
    for record in (each for each in records if each.paths):
        grouped: dict[tuple[str, str], list[Tried]] = {}
        for title, aside, path in (*_over_rdma(record), *_over_tcp(record)):
            grouped.setdefault((title, aside), []).append(path)
        found += [Network(*key, _with_slow_ones(paths)) for key, paths in grouped.items()]
    return sorted(found, key=lambda x: (bool(x.aside), not x.has_failures))[:_MOST_NETWORKS]


def path_lines(networks: list[Network], is_redacted: bool) -> Iterator[str]:
    """An address's alias would tell nothing, so a redacted report has none here."""
    for each in networks:
        yield f"{each.title}{each.aside and f' ({each.aside})'}: {each.summary}"
        if each.aside and each is not networks[0]:
            continue
        for path in each.listed:
            address = "" if is_redacted else f" ({path.address})"
            yield f"  {path.tester} -> {path.peer}{address}: {path.words}"
        if more := len(each.troubled) - len(each.listed):
            yield f"  and {more:,} more"


def _over_tcp(record: Record) -> Iterator[tuple[str, str, Tried]]:
    nodes = {each.tester: each for each in record.paths}
    for node in record.paths:
        for dial in (each for each in node.dials if each.outcome and each.peer in nodes):
            peer = nodes[dial.peer]
            is_unused = dial.is_spare or (peer.choice and not peer.choice.carries_job)
            outcome = dial.outcome if is_telling(dial, peer) else None
            path = _tried(node.tester, dial.peer, dial.address, outcome, dial.bytes_per_second)
            yield f"TCP over {dial.interface}", "not the job's route" if is_unused else "", path


def _over_rdma(record: Record) -> Iterator[tuple[str, str, Tried]]:
    results = RdmaResults(record)
    for ends, dials in results.dials.items():
        for dial in (each for each in dials if each.outcome):
            outcome = dial.outcome if results.is_telling(ends, dial) else None
            if outcome == tcp.OK and not results.works(ends, dial):
                outcome = "ENETUNREACH"
            own = dial.own
            title = f"RDMA over {own.port}" + (f", GID index {own.spare}" if own.spare else "")
            path = _tried(*ends, dial.other.gid.address, outcome, dial.bytes_per_second)
            yield title, "not the job's route" if own.spare else "", path


def _tried(tester: str, peer: str, address: str, outcome: str | None, rate: int | None) -> Tried:
    if outcome is None:
        return Tried(tester, peer, address, UNKNOWN, _NOT_KNOWN)
    if outcome != tcp.OK:
        return Tried(tester, peer, address, FAILED, _OUTCOMES.get(outcome, outcome))
    words = f"{rough_size(rate)}/s" if rate else "works"
    return Tried(tester, peer, address, WORKS, words, rate or 0)


def _usual_rate(paths: list[Tried]) -> float:
    return median([path.bytes_per_second for path in paths if path.bytes_per_second] or [0])


def _with_slow_ones(paths: list[Tried]) -> list[Tried]:
    """By the rule of the note `slow-link`."""
    has_fellows = sum(path.state == WORKS for path in paths) >= FELLOWS
    least = _usual_rate(paths) / FAR_SLOWER if has_fellows else 0
    return [
        x._replace(state=SLOW, words=f"slow: {x.words}") if 0 < x.bytes_per_second < least else x
        for x in paths
    ]
