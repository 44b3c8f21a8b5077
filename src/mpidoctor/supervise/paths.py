"""Lead the nodes through the test of their paths. probe/paths/ is the other side."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace

from mpidoctor.cachedir import cache_folder
from mpidoctor.detect.evidence.route.rdma_choice import rdma_choice
from mpidoctor.detect.evidence.route.tcp_choice import tcp_choice
from mpidoctor.detect.evidence.software import JOB_SIZE_VARIABLES
from mpidoctor.probe.paths.interfaces import is_on_subnet
from mpidoctor.probe.paths.orders import STAGE_FILE, order_file
from mpidoctor.probe.records.encoding import to_json
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.paths import (
    CONNECT,
    DIAL,
    DONE,
    LISTEN,
    PRESENT,
    STAGES,
    Dial,
    NodePaths,
    Order,
)
from mpidoctor.probe.records.rdma_paths import RdmaPaths
from mpidoctor.supervise.rdma_paths import dials_towards, ends_towards

_MOST_INTERFACES = 4
# How long after the last answer a stage goes on without the nodes that are missing.
_PATIENCE_SECONDS = {PRESENT: 5.0, LISTEN: 12.0, CONNECT: 12.0, DIAL: 25.0}
# For a node whose probe runs, and is still gathering its report.
_SLOW_PROBE_SECONDS = 20.0
_WITHOUT_A_COUNT_SECONDS = 1.0


def peers_of(names: list[str]) -> dict[str, list[str]]:
    """Each node's neighbours in a ring, and two across it. Every pair is tested both ways."""
    count = len(names)
    steps = (1, -1, count // 2, -(count // 2))
    return {
        name: list(dict.fromkeys(names[(place + step) % count] for step in steps if step % count))
        for place, name in enumerate(names)
    }


class PathTest:
    """Use it in a `with` block round the launcher, and give it what the nodes send."""

    def __init__(self) -> None:
        self.folders: list[str] = []
        self._nodes: dict[str, NodePaths] = {}
        self._peers: dict[str, list[str]] = {}
        self._waiting_for: set[str] = set()
        self._stage, self._last_news = PRESENT, time.monotonic()
        self._reports: Mapping[str, NodeReport] = {}
        self._ranks = 0

    def __enter__(self) -> PathTest:
        token = secrets.token_hex(16)
        # The nodes may share either.
        for parent in (cache_folder(), os.curdir):
            with contextlib.suppress(OSError):
                folder = tempfile.mkdtemp(prefix=".mpidoctor-paths-", dir=parent)
                self.folders.append(os.path.abspath(folder))
                _append(f"{folder}/{STAGE_FILE}", f"{token} {PRESENT}".encode())
        return self

    def __exit__(self, *_: object) -> None:
        for folder in self.folders:
            shutil.rmtree(folder, ignore_errors=True)

    def take(self, found: NodePaths, reports: Mapping[str, NodeReport]) -> None:
        known = self._nodes.get(found.tester)
        if known and STAGES.index(found.stage) <= STAGES.index(known.stage):
            return
        # By now its peers have stopped listening, and what it met with says nothing of the network.
        if found.stage == DIAL and self._stage == DONE:
            return
        self._nodes[found.tester], self._last_news = found, time.monotonic()
        self._reports = reports
        if not known and (report := reports.get(found.tester)):
            self._ranks += report.local_ranks or 0
        if STAGES.index(found.stage) >= STAGES.index(self._stage):
            self._waiting_for.discard(found.tester)

    def go_on(self, running_nodes: int) -> None:
        """Begin the next stage, if this one is over."""
        if self._stage == DONE or not self._nodes:
            return
        quiet = time.monotonic() - self._last_news
        is_one_coming = self._stage == PRESENT and running_nodes > len(self._nodes)
        patience = _SLOW_PROBE_SECONDS if is_one_coming else _PATIENCE_SECONDS[self._stage]
        if quiet < patience and not self._is_complete(running_nodes, quiet):
            return
        try:
            if self._stage == PRESENT:
                self._begin(LISTEN, self._orders_to_listen())
            elif self._stage == LISTEN and (orders := self._orders_to_connect()):
                self._begin(CONNECT, orders)
            else:
                self._begin(DIAL, self._orders_to_dial() if self._stage != DIAL else {})
        except OSError as error:  # A full disk. Without the folders, the nodes end at once.
            self._nodes = {name: replace(x, error=str(error)) for name, x in self._nodes.items()}
            self._stage = DONE
            self.__exit__()

    def results(self) -> list[NodePaths]:
        """Nothing for a job on one machine."""
        machines = self._machines()
        return [self._with_choice(each) for each in machines] if len(machines) > 1 else []

    def _is_complete(self, running_nodes: int, quiet_seconds: float) -> bool:
        if self._stage != PRESENT:
            return not self._waiting_for
        if len(self._nodes) < running_nodes:
            return False
        report = next(iter(self._reports.values()), NodeReport(""))
        sizes = (report.environment.get(name, "") for name in JOB_SIZE_VARIABLES)
        size = next((int(each) for each in sizes if each.isdecimal()), None)
        if size is None or not self._ranks:
            return quiet_seconds > _WITHOUT_A_COUNT_SECONDS
        return self._ranks >= size

    def _machines(self) -> list[NodePaths]:
        by_machine = {x.machine or name: x for name, x in sorted(self._nodes.items())}
        return sorted(by_machine.values(), key=lambda each: each.tester)

    def _with_choice(self, found: NodePaths) -> NodePaths:
        report = self._reports.get(found.tester) or NodeReport(found.tester)
        rdma = found.rdma and replace(found.rdma, choice=rdma_choice(report, found.rdma.ports))
        return replace(found, choice=tcp_choice(report, found.interfaces), rdma=rdma)

    def _orders_to_listen(self) -> dict[str, Order]:
        names = [x.tester for x in self._machines() if x.folder is not None and not x.error]
        self._peers = peers_of(names) if len(names) > 1 else {}
        nodes = {name: self._with_choice(self._nodes[name]) for name in self._peers}
        orders = {}
        for name, peers in self._peers.items():
            ends = [end for peer in peers for end in ends_towards(nodes[name], nodes[peer])]
            orders[name] = Order(self._hosts(peers), rdma=RdmaPaths(ends=ends) if ends else None)
        return orders

    def _orders_to_connect(self) -> dict[str, Order]:
        """A queue pair drops what comes before it is connected, so this is a stage of its own."""
        orders = {}
        for name, peers in self._peers.items():
            node = self._nodes[name]
            if dials := [x for peer in peers for x in dials_towards(node, self._nodes[peer])]:
                orders[name] = Order(rdma=RdmaPaths(dials=dials))
        return orders

    def _orders_to_dial(self) -> dict[str, Order]:
        """A node that is late with its queue pairs is left out, or its silence would be a fault."""
        names = (x for x in self._peers if self._nodes[x].port and x not in self._waiting_for)
        ready = {x: self._with_choice(self._nodes[x]) for x in names}
        orders = {}
        for name, node in ready.items():
            peers = [peer for peer in self._peers[name] if peer in ready]
            dials = [dial for peer in peers for dial in _dials(node, ready[peer])]
            orders[name] = Order(peers=self._hosts(peers), dials=dials)
        return orders

    def _hosts(self, peers: list[str]) -> dict[str, str]:
        return {peer: self._nodes[peer].host or peer for peer in peers}

    def _begin(self, stage: str, orders: dict[str, Order]) -> None:
        self._stage = stage if orders else DONE
        self._waiting_for, self._last_news = set(orders), time.monotonic()
        for name, order in orders.items():
            folder = self.folders[self._nodes[name].folder or 0]
            _append(f"{folder}/{order_file(stage, name)}", to_json(order))
        for folder in self.folders:
            _append(f"{folder}/{STAGE_FILE}", f" {self._stage}".encode())


def _dials(node: NodePaths, peer: NodePaths) -> list[Dial]:
    """An address that the job would not use is dialled only on a subnet that both nodes are on."""
    picked = peer.choice.picked if peer.choice else []
    used = [each for each in peer.interfaces if each.name in picked]
    spare = [
        each
        for each in peer.interfaces
        if each.name not in picked
        and each.has_link
        and any(is_on_subnet(each.address, own) for own in node.interfaces)
    ]
    return [
        Dial(peer.tester, each.name, each.address, peer.port or 0, is_spare=each in spare)
        for each in used[:_MOST_INTERFACES] + spare[:_MOST_INTERFACES]
    ]


def _append(path: str, content: bytes) -> None:
    with open(path, "ab") as file:
        file.write(content)
