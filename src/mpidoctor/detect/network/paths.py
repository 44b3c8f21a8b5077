"""What the nodes found when they dialled each other over TCP."""

from __future__ import annotations

import ipaddress
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.network.placing import Path, places, slow_links
from mpidoctor.detect.network.relevance import for_the_job
from mpidoctor.detect.signal import Grade, Phrase, Signal, note, phrase, signal
from mpidoctor.probe.records.paths import (
    DIAL,
    LARGE_LOST,
    OK,
    OWN_ADDRESS,
    STRANGER,
    TIMEOUT,
    Dial,
    NodePaths,
    TcpChoice,
)
from mpidoctor.record.record import Record

CAUSES = ("wrong-interface", "port-blocked", "mtu-mismatch", "fabric-timeout", "host-unresolved")
_CAUSE_OF = {
    "address-on-both": "wrong-interface",
    "address-of-another": "wrong-interface",
    "no-route": "wrong-interface",
    "no-answer-beyond-subnet": "wrong-interface",
    "port-dropped": "port-blocked",
    "port-refused": "port-blocked",
    "large-frames-lost": "mtu-mismatch",
    "link-dead": "fabric-timeout",
    "link-lost": "fabric-timeout",
}
_OF_A_LOST_PROBE = ("ECONNREFUSED", "ECONNRESET", TIMEOUT, STRANGER, LARGE_LOST)
# More than a job sends to set up its connections.
_WORKING_BYTES = 256 << 10


def detect_tcp_paths(parsed: ParsedCase) -> Iterator[Signal]:
    for record in parsed.case.records:
        if record.paths:
            test = _Test(record)
            for found in (*test.unusable_choices(), *test.failures()):
                yield for_the_job(found, record, parsed)
            yield from test.names()
            yield from test.speeds()
            yield from test.gaps()


class _Test:
    def __init__(self, record: Record) -> None:
        self._nodes = {each.tester: each for each in record.paths}
        sent = (x.traffic.tcp_to_other_nodes_bytes or 0 for x in record.watches if x.traffic)
        self._has_worked = sum(sent) > _WORKING_BYTES
        self._dials = [
            ((x.tester, dial.peer), dial)
            for x in record.paths
            for dial in x.dials
            if dial.peer in self._nodes and is_telling(dial, self._nodes[dial.peer])
        ]
        self._working = {(path, x.interface) for path, x in self._dials if x.outcome == OK}
        self._connected = {path for path, x in self._dials if x.outcome == OK and not x.is_spare}

    def unusable_choices(self) -> Iterator[Signal]:
        """Nodes on which the setting leaves the stack no interface that has a link."""
        for node in self._nodes.values():
            choice = node.choice or TcpChoice()
            named = [each for each in node.interfaces if each.name in choice.named]
            if not choice.asked or not choice.carries_job or any(x.has_link for x in named):
                continue
            values = {"setting": choice.setting, "asked": choice.asked}
            cure = self._cure([path for path, _ in self._dials], choice)
            if named:
                found = signal(Grade.PROOF, "fabric-timeout", "interface-down", **values, cure=cure)
            else:
                present = tuple(each.name for each in node.interfaces if each.has_link)
                key = "interface-absent"
                found = signal(
                    Grade.PROOF, "wrong-interface", key, **values, present=present, cure=cure
                )
            yield found.on(node.tester)

    def failures(self) -> Iterator[Signal]:
        tried: dict[str, list[Path]] = defaultdict(list)
        failed: dict[tuple[str, str, Grade], dict[Path, Dial]] = defaultdict(dict)
        for path, dial in self._dials:
            if not dial.is_spare and dial.outcome:
                tried[dial.interface].append(path)
                if dial.outcome != OK:
                    key = self._kind(path, dial)
                    failed[key, dial.interface, self._grade(path, dial, key)][path] = dial
        for (key, interface, grade), dials in failed.items():
            for place in places(dials, tried[interface]) if grade is not Grade.CLEARS else ():
                dial, peer = dials[place.example], self._nodes[place.example[1]]
                fault = phrase(
                    key,
                    where=place.where,
                    interface=interface,
                    address=dial.address,
                    tester=place.example[0],
                    peer=dial.peer,
                    port=str(dial.port),
                    outcome=dial.outcome,
                    mtu=next((str(x.mtu) for x in peer.interfaces if x.name == interface), None),
                )
                if grade is Grade.NOTE:
                    yield note("path-unused", "path-unused", fault=fault).on(*place.nodes)
                    continue
                cure = self._cure(list(dials), peer.choice or TcpChoice())
                repair = None
                if key in ("link-dead", "link-lost"):
                    repair = phrase("repair-link", interface=interface, where=place.where)
                values = {"fault": fault, "cure": cure, "repair": repair}
                found = signal(grade, _CAUSE_OF[key], "path-fault", **values)
                yield found.on(*place.nodes)

    def _kind(self, path: Path, dial: Dial) -> str:
        plain = {OWN_ADDRESS: "address-on-both", STRANGER: "address-of-another"}
        if dial.outcome in plain:
            return plain[dial.outcome]
        if dial.outcome == LARGE_LOST:
            return "large-frames-lost"
        ends = (
            x for node in path for x in self._nodes[node].interfaces if x.name == dial.interface
        )
        if dial.is_neighbour is False or any(not each.has_link for each in ends):
            return "link-lost" if self._has_worked else "link-dead"
        if dial.outcome in ("ENETUNREACH", "EADDRNOTAVAIL"):
            return "no-route"
        if self._has_worked and dial.outcome in (TIMEOUT, "EHOSTUNREACH"):
            return "link-lost"
        if dial.is_neighbour is None and dial.outcome != "ECONNREFUSED":
            return "no-answer-beyond-subnet"
        return "port-dropped" if dial.outcome == TIMEOUT else "port-refused"

    def _grade(self, path: Path, dial: Dial, kind: str) -> Grade:
        """Return PROOF only if the job would take this path, and CLEARS for nothing to tell."""
        peer = self._nodes[dial.peer]
        choice = peer.choice or TcpChoice()
        has_another = path in self._connected
        is_idle = any(x.name == dial.interface and not x.has_link for x in peer.interfaces)
        if not choice.carries_job:
            return Grade.CLEARS if has_another else Grade.NOTE
        if has_another and kind == "no-route" and choice.skips_unrouted:
            return Grade.NOTE
        if has_another and dial.interface in choice.doubtful:
            return Grade.FITS if choice.component and not is_idle else Grade.NOTE
        # Beyond our own subnet, a router's firewall looks like a route that leads nowhere.
        is_sure = choice.component and kind != "no-answer-beyond-subnet"
        return Grade.PROOF if is_sure or (has_another and choice.component) else Grade.FITS

    def _cure(self, paths: list[Path], choice: TcpChoice) -> Phrase | None:
        """An interface that was seen to work on all these paths."""
        names = sorted({name for _, name in self._working})
        working = (x for x in names if all((path, x) in self._working for path in paths))
        if not (paths and choice.component and (interface := next(working, None))):
            return None
        if choice.component == "openmpi":
            return phrase("use-interface-openmpi", interface=interface)
        if choice.component == "ucx":
            return phrase("use-interface-ucx", interface=interface)
        return phrase("use-interface-libfabric", interface=interface)

    def names(self) -> Iterator[Signal]:
        """Yield the names that resolve badly, as mere support: most stacks pass addresses."""
        for node in self._nodes.values():
            for peer, addresses in node.addresses.items():
                if all(map(_is_loopback, addresses)):
                    host = self._nodes[peer].host if peer in self._nodes else peer
                    values = {"host": host, "loopback": tuple(addresses)}
                    found = signal(Grade.SUPPORTS, "host-unresolved", "peer-name", **values)
                    yield found.on(node.tester)

    def speeds(self) -> Iterator[Signal]:
        by_interface: dict[str, dict[Path, Dial]] = defaultdict(dict)
        for path, dial in self._dials:
            if dial.outcome == OK and not dial.is_spare:
                by_interface[dial.interface][path] = dial
        for interface, dials in sorted(by_interface.items()):
            rates = {path: dial.bytes_per_second or 0 for path, dial in dials.items()}
            usual = int(median(rates.values()))
            latency = int(median(dial.latency_microseconds or 0 for dial in dials.values()))
            yield note(
                "paths",
                "tcp-paths",
                interface=interface,
                paths=len(dials),
                rate_bytes=usual,
                microseconds=latency,
            )
            yield from slow_links(interface, rates)

    def gaps(self) -> Iterator[Signal]:
        by_reason: dict[str | None, list[NodePaths]] = defaultdict(list)
        for node in self._nodes.values():
            if node.stage != DIAL:
                by_reason[node.error or (None if node.folder is None else "")].append(node)
        for reason, nodes in by_reason.items():
            names = [each.tester for each in nodes]
            if reason is None:
                yield note("paths-untested", "paths-no-folder").on(*names)
            else:
                yield note("paths-untested", "paths-untested", reason=reason).on(*names)


def is_telling(dial: Dial, peer: NodePaths) -> bool:
    """Whether the outcome counts. A dead probe refuses, or is silent, as a firewall would."""
    return peer.stage == DIAL or dial.outcome not in _OF_A_LOST_PROBE


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False
