"""What the nodes found when they connected queue pairs to each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.route.rdma_choice import chosen_ports, gid_in_use, port_pairs
from mpidoctor.detect.network.gid_cure import gid_cure
from mpidoctor.detect.network.placing import Path, places, slow_links
from mpidoctor.detect.network.rdma_results import RdmaResults, gid_kind
from mpidoctor.detect.network.relevance import for_the_job
from mpidoctor.detect.signal import Grade, Phrase, Signal, Value, note, phrase, signal
from mpidoctor.probe.records.paths import LARGE_LOST, OK
from mpidoctor.probe.records.rdma_paths import (
    IPV4,
    LINK_LOCAL,
    UNANSWERED,
    UNRESOLVED,
    UNTESTED,
    Gid,
    RdmaDial,
    RdmaPaths,
    RdmaPort,
)

_CAUSE_OF = {
    "gid-empty": "wrong-gid",
    "gids-unlike": "wrong-gid",
    "gid-unrouted": "wrong-gid",
    "gid-unreachable": "wrong-gid",
    "roce-port-blocked": "port-blocked",
    "rdma-large-lost": "mtu-mismatch",
    "rdma-port-is-down": "device-unavailable",
    "rdma-port-went-down": "fabric-timeout",
    "rdma-link-dead": "fabric-timeout",
    "rdma-link-lost": "fabric-timeout",
}
CAUSES = tuple(sorted(set(_CAUSE_OF.values())))
# IPv6, UDP, the transport's headers and its checksum, at their largest.
_HEADER_BYTES = 96
_ANSWERS_OF_A_HOST = (OK, LARGE_LOST, "ECONNREFUSED")


class _Fault(NamedTuple):
    """What is wrong on one path. `values` fill the sentence named by `kind`."""

    kind: str
    grade: Grade
    values: dict[str, Value]


def detect_rdma_paths(parsed: ParsedCase) -> Iterator[Signal]:
    for record in parsed.case.records:
        if any(each.rdma and each.rdma.choice for each in record.paths):
            test = _Test(record)
            for found in (*test.unusable_ports(), *test.failures()):
                yield for_the_job(found, record, parsed)
            yield from test.speeds()
            yield from test.gaps()


class _Test(RdmaResults):
    def unusable_ports(self) -> Iterator[Signal]:
        """What a node shows by itself: its ports are down, or the GID asked for is empty."""
        for name, node in self.nodes.items():
            choice, ports = self.choices[name], chosen_ports(node)
            if ports and not any(each.is_active for each in ports):
                key = "rdma-port-went-down" if self.has_worked else "rdma-port-is-down"
                # Many Ethernet cards offer RDMA and are never plugged in.
                if self.has_worked or (choice.is_required and choice.is_certain):
                    names = tuple(each.name for each in ports)
                    yield signal(Grade.PROOF, _CAUSE_OF[key], key, ports=names, node=name).on(name)
                continue
            empty = [x for x in ports if x.is_testable and not gid_in_use(x, choice.gid_index)]
            if empty and choice.gid_setting:
                is_sure = choice.is_certain and len(empty) == len(ports)
                yield signal(
                    Grade.PROOF if is_sure else Grade.SUPPORTS,
                    "wrong-gid",
                    "gid-empty",
                    setting=choice.gid_setting,
                    index=choice.gid_index,
                    ports=tuple(each.name for each in empty),
                    present=tuple(str(gid.index) for gid in empty[0].gids),
                    cure=gid_cure(self, [x for x in self.dials if name in x], empty[0].name),
                ).on(name)

    def failures(self) -> Iterator[Signal]:
        tried: dict[str, list[Path]] = defaultdict(list)
        failed: dict[tuple[str, Grade, str], dict[Path, _Fault]] = defaultdict(dict)
        for path, port, fault in self._results():
            tried[port].append(path)
            if fault:
                # Reads bring the large packets from the peer.
                way = path[::-1] if fault.kind == "rdma-large-lost" else path
                failed[fault.kind, fault.grade, port][way] = fault
        for (kind, grade, port), faults in failed.items():
            for place in places(faults, tried[port]):
                values = faults[place.example].values
                fault_phrase = phrase(kind, where=place.where, port=port, **values)
                if grade is Grade.NOTE:
                    yield note("path-unused", "path-unused", fault=fault_phrase).on(*place.nodes)
                    continue
                cure = self._cure(faults, port)
                found = signal(grade, _CAUSE_OF[kind], "path-fault", fault=fault_phrase, cure=cure)
                yield found.on(*place.nodes)

    def _results(self) -> Iterator[tuple[Path, str, _Fault | None]]:
        """Each path and port that the job would use, and about which the test can tell."""
        for name, node in self.nodes.items():
            for peer in (each for each in node.peers if each in self.nodes):
                path = name, peer
                for own, other in port_pairs(node, self.nodes[peer]):
                    if fault := self._unlike_gids(path, own, other):
                        yield path, own.name, fault
                for dial in self.dials.get(path, ()):
                    if not dial.own.spare and self.is_telling(path, dial):
                        yield path, dial.own.port, self._fault(path, dial)

    def _unlike_gids(self, path: Path, own: RdmaPort, other: RdmaPort) -> _Fault | None:
        ours, theirs = (
            gid_in_use(port, self.choices[name].gid_index) for name, port in zip(path, (own, other))
        )
        if not (own.is_roce and ours and theirs) or gid_kind(ours) == gid_kind(theirs):
            return None
        values = _named(path, ours, theirs)
        values.update(own_kind=_described(ours), other_kind=_described(theirs))
        return _Fault("gids-unlike", self._grade(path, own.name, "gids-unlike"), values)

    def _fault(self, path: Path, dial: RdmaDial) -> _Fault | None:
        if not (kind := self._kind(path, dial)):
            return None
        values = _named(path, dial.own.gid, dial.other.gid)
        values["lid"] = None if _is_roce(dial) else dial.other.lid
        if kind == "rdma-large-lost":
            mtu = min(each.mtu_bytes or 0 for each in (dial.own, dial.other))
            sizes = {"passed": dial.passed_bytes or 0, "lost": dial.lost_bytes or 0, "mtu": mtu}
            values.update(sizes, frame=mtu + _HEADER_BYTES)
        return _Fault(kind, self._grade(path, dial.own.port, kind), values)

    def _kind(self, path: Path, dial: RdmaDial) -> str | None:
        if self.is_refused(path, dial):
            return "gid-unrouted"
        if dial.outcome == OK:
            return None
        if dial.outcome == LARGE_LOST:
            return "rdma-large-lost"
        attempts = [x for x in self.dials[path] if x.own.port == dial.own.port]
        working = [x.own.gid for x in attempts if x.outcome in (OK, LARGE_LOST)]
        mirror = self.mirror(path, dial)
        is_sent = dial.outcome == UNANSWERED and not (mirror and mirror.outcome == UNRESOLVED)
        is_udp = _is_roce(dial) and dial.own.gid.version == 2
        # A filter for IPv4 lets a GID of another family pass, and is still the cause.
        has_equal = any(gid_kind(each) == gid_kind(dial.own.gid) for each in working)
        if is_sent and is_udp and dial.tcp_outcome in _ANSWERS_OF_A_HOST and not has_equal:
            return "roce-port-blocked"
        # The ports count other jobs' packets too, so a routable GID that works outweighs them.
        if self.has_worked and not any(each.family == IPV4 for each in working):
            return "rdma-link-lost"
        if working:
            return "gid-unreachable"
        if any(x.outcome == UNANSWERED and x.tcp_outcome == OK for x in attempts) and is_udp:
            return "roce-port-blocked"
        return "gid-unrouted" if dial.has_route is False else "rdma-link-dead"

    def _grade(self, path: Path, port: str, kind: str) -> Grade:
        """Proof needs that the job would take this path."""
        choice = self.choices[path[0]]
        if kind == "gid-unrouted" and choice.needs_route and not choice.is_required:
            return Grade.SUPPORTS  # The job goes on over TCP.
        if self.other_port([path], port):
            return Grade.FITS if choice.asked_ports or self.has_worked else Grade.NOTE
        # With several ports, the stack may pair them in another way than the test did.
        is_only_way = len(choice.ports) == 1 or kind in ("rdma-large-lost", "rdma-link-lost")
        return Grade.PROOF if choice.is_certain and is_only_way else Grade.FITS

    def _cure(self, faults: dict[Path, _Fault], port: str) -> Phrase | None:
        path, fault = next(iter(faults.items()))
        component = self.choices[path[0]].component
        if fault.kind == "rdma-large-lost":
            passed = min(int(str(each.values["passed"])) for each in faults.values())
            if component == "ucx" and passed >= 512:
                return phrase("use-packets-ucx", size=str(passed))
            return None
        if _CAUSE_OF[fault.kind] == "wrong-gid" and (cure := gid_cure(self, list(faults), port)):
            return cure
        other = self.other_port(faults, port)
        return phrase("use-port-ucx", port=other) if other and component == "ucx" else None

    def speeds(self) -> Iterator[Signal]:
        by_port: dict[str, dict[Path, RdmaDial]] = defaultdict(dict)
        for path, dials in self.dials.items():
            for dial in dials:
                if dial.bytes_per_second and self.works(path, dial):
                    by_port[dial.own.port][path[::-1]] = dial
        for port, timed in sorted(by_port.items()):
            rates = {path: dial.bytes_per_second or 0 for path, dial in timed.items()}
            usual = int(median(rates.values()))
            latency = median(dial.latency_nanoseconds or 0 for dial in timed.values())
            values: dict[str, Value] = {"port": port, "paths": len(timed), "rate_bytes": usual}
            yield note("paths", "rdma-paths", **values, microseconds=max(1, round(latency / 1000)))
            yield from slow_links(port, rates)

    def gaps(self) -> Iterator[Signal]:
        for name, node in self.nodes.items():
            if ports := tuple(x.name for x in chosen_ports(node) if not x.is_testable):
                yield note("rdma-untested", "rdma-without-rc", ports=ports).on(name)
            if reason := _trouble(node):
                yield note("rdma-untested", "rdma-untested", reason=reason).on(name)


def _trouble(node: RdmaPaths) -> str | None:
    errors = [node.error, *(end.error for end in node.ends if not end.spare)]
    errors += [x.error for x in node.dials if x.outcome == UNTESTED and not x.own.spare]
    return next(filter(None, errors), None)


def _is_roce(dial: RdmaDial) -> bool:
    return not dial.other.lid


def _described(gid: Gid) -> Phrase:
    key = {IPV4: "gid-of-ipv4", LINK_LOCAL: "gid-link-local"}.get(gid.family, "gid-of-ipv6")
    return phrase(key, version=gid.version)


def _named(path: Path, ours: Gid, theirs: Gid) -> dict[str, Value]:
    return {
        "tester": path[0],
        "peer": path[1],
        "own_index": str(ours.index),
        "own_address": ours.address,
        "other_index": str(theirs.index),
        "other_address": theirs.address,
        "interface": ours.interface,
    }
