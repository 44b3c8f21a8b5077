"""One node's part in the test: say that it is there, listen, and dial its few peers."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Generic, TypeVar

from .. import frames
from ..records.encoding import written_fields
from ..records.paths import CONNECT, DIAL, DONE, LISTEN, OK, OWN_ADDRESS, Dial, NodePaths, Order
from ..records.rdma_paths import IPV4, UNANSWERED, RdmaDial, RdmaPaths
from ..system import System
from . import tcp
from .interfaces import has_answered_arp, is_on_subnet, read_interfaces
from .orders import await_order, read_token
from .rdma_child import RdmaChild
from .rdma_ports import read_ports

_Result = TypeVar("_Result")
# The kernel gives up on ARP after three seconds, and repeats a lost SYN after one and three.
_CONNECT_SECONDS, _SPARE_SECONDS, _NAME_SECONDS = 3.6, 1.5, 1.5


def take_part(name: str, folders: list[str], seconds: float) -> None:
    """Answer each stage over the launcher's output."""
    system, deadline = System(), time.monotonic() + seconds
    seen = next((index for index, folder in enumerate(folders) if read_token(folder)), None)
    found = NodePaths(name, host=os.uname().nodename, machine=_machine(system), folder=seen)
    try:
        rdma = RdmaPaths(ports) if (ports := read_ports(system)) else None
        found = _sent(replace(found, interfaces=read_interfaces(system), rdma=rdma))
        if seen is not None:
            _follow_orders(found, folders[seen], deadline)
    except (OSError, RuntimeError, ValueError) as error:  # Short of descriptors or threads.
        _sent(replace(found, stage=DONE, error=str(error)))


def _follow_orders(found: NodePaths, folder: str, deadline: float) -> None:
    token = read_token(folder)
    if (order := await_order(folder, LISTEN, found.tester, deadline)) is None:
        return
    with contextlib.ExitStack() as stack:
        child = None
        if order.rdma and order.rdma.ends:
            child = stack.enter_context(contextlib.closing(RdmaChild(token)))
            found = _with_rdma(found, child.listen(order.rdma))
        listener = stack.enter_context(contextlib.closing(tcp.Listener(token, found.tester)))
        found = _with_rdma(found, RdmaPaths(peers=list(order.peers)))
        found = _sent(replace(found, stage=LISTEN, port=listener.port))
        if child and (order := await_order(folder, CONNECT, found.tester, deadline)):
            found = _with_rdma(found, child.connect(order.rdma or RdmaPaths()))
            found = _sent(replace(found, stage=CONNECT))
        if order := await_order(folder, DIAL, found.tester, deadline):
            if child:
                found = _with_rdma(found, _with_tcp_outcomes(child.dial(), token))
            _sent(_dialled(found, order, token))
            # Its peers may still be dialling.
            await_order(folder, DONE, found.tester, deadline)


def _with_rdma(found: NodePaths, news: RdmaPaths) -> NodePaths:
    added: dict[str, Any] = written_fields(news)
    return replace(found, rdma=found.rdma and replace(found.rdma, **added))


def _with_tcp_outcomes(rdma: RdmaPaths, token: bytes) -> RdmaPaths:
    """Whether TCP reaches a silent GID's address tells a closed UDP port from a dead link."""

    def tried(dial: RdmaDial) -> RdmaDial:
        if dial.outcome != UNANSWERED or dial.other.gid.family != IPV4:
            return dial
        order = Dial(dial.own.peer, dial.own.port, dial.other.gid.address, dial.tcp_port)
        return replace(dial, tcp_outcome=tcp.dial(order, token, _SPARE_SECONDS).outcome)

    results = _Together([partial(tried, each) for each in rdma.dials]).results(None)
    return replace(rdma, dials=[new or old for new, old in zip(results, rdma.dials)])


def _dialled(found: NodePaths, order: Order, token: bytes) -> NodePaths:
    names = _Together([partial(_addresses_of, host) for host in order.peers.values()])

    def dial_all(orders: list[Dial], seconds: float) -> list[Dial]:
        tasks = _Together([partial(_dial, each, found, token, seconds) for each in orders])
        return [each for each in tasks.results(None) if each]

    dials = dial_all([each for each in order.dials if not each.is_spare], _CONNECT_SECONDS)
    failed = {each.peer for each in dials if each.outcome != OK}
    failed |= order.peers.keys() - {each.peer for each in dials}
    dials += dial_all([x for x in order.dials if x.is_spare and x.peer in failed], _SPARE_SECONDS)
    answers = zip(order.peers, names.results(_NAME_SECONDS))
    addresses = {peer: each for peer, each in answers if each is not None}
    return replace(found, stage=DIAL, dials=dials, addresses=addresses)


def _dial(order: Dial, found: NodePaths, token: bytes, seconds: float) -> Dial:
    if any(each.address == order.address for each in found.interfaces):
        return replace(order, outcome=OWN_ADDRESS)
    done = tcp.dial(order, token, seconds)
    if done.outcome != OK and any(is_on_subnet(order.address, x) for x in found.interfaces):
        return replace(done, is_neighbour=has_answered_arp(order.address, System()))
    return done


def _addresses_of(host: str) -> list[str]:
    try:
        return sorted({str(entry[4][0]) for entry in socket.getaddrinfo(host, None)})
    except (socket.gaierror, UnicodeError):
        return []


def _machine(system: System) -> str | None:
    with contextlib.suppress(OSError):
        network = os.stat("/proc/self/ns/net").st_ino
        return f"{(system.text('/proc/sys/kernel/random/boot_id') or '')[:13]}-{network}"
    return None


def _sent(found: NodePaths) -> NodePaths:
    frames.send(found, (1, 2))
    return found


class _Together(Generic[_Result]):
    """Tasks that run side by side. An executor would wait at exit for a resolver that hangs."""

    def __init__(self, tasks: list[Callable[[], _Result]]) -> None:
        self._results: list[_Result | None] = [None] * len(tasks)
        self._start = time.monotonic()
        self._threads = [
            threading.Thread(target=self._run, args=(index, task), daemon=True)
            for index, task in enumerate(tasks)
        ]
        for thread in self._threads:
            thread.start()

    def _run(self, index: int, task: Callable[[], _Result]) -> None:
        with contextlib.suppress(OSError):
            self._results[index] = task()

    def results(self, seconds: float | None) -> list[_Result | None]:
        """None for a task that has not ended so long after the start."""
        for thread in self._threads:
            thread.join(seconds and max(0.0, self._start + seconds - time.monotonic()))
        return list(self._results)
