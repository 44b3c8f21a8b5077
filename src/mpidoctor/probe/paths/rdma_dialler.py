"""Open, connect and try a node's RDMA connections. It runs in the child of rdma_child.py."""

from __future__ import annotations

import contextlib
import threading
import time
from dataclasses import replace

from .. import verbs, verbs_layout, verbs_trial
from ..records.paths import LARGE_LOST, OK
from ..records.rdma_paths import UNANSWERED, UNRESOLVED, UNTESTED, End, RdmaDial, RdmaPaths
from .adapter import BUFFER_BYTES, Adapter, VerbsError
from .queue_pairs import DEPTH, Connection
from .rdma_ports import has_route

_NO_ADDRESS = ("ETIMEDOUT", "ENETUNREACH", "EHOSTUNREACH")
# Each is one packet, so the first that is lost tells what the path carries.
_PACKET_BYTES = (256, 512, 1024, 2048, 4096)
_PACKETS_OF_A_LARGE_MESSAGE = 4
# Longer than any adapter's retries, since only they prove a loss.
_ANSWER_SECONDS = 6.0
_GREETING_POLL_SECONDS = 0.02
_PINGS, _MOST_ROUNDS, _RATE_SECONDS = 8, 16, 0.05

_Key = tuple[str, int]


class Dialler:
    """Each public method is one stage, from its order to its answer."""

    def __init__(self, token: bytes) -> None:
        self._token = token
        self._adapters: dict[str, Adapter] = {}
        self._connections: dict[_Key, Connection] = {}
        self._dials: dict[_Key, RdmaDial] = {}
        self._connecting: dict[_Key, threading.Thread] = {}
        self._ungreeted: list[Connection] = []

    def listen(self, order: RdmaPaths) -> RdmaPaths:
        return RdmaPaths(ends=[self._open(each) for each in order.ends])

    def connect(self, order: RdmaPaths) -> RdmaPaths:
        """The spares get ready too, since only the peer may come to need them."""
        for dial in order.dials:
            key = dial.own.peer, dial.own.number
            self._dials[key] = replace(dial, has_route=has_route(dial.own.gid, dial.other.gid))
            self._connecting[key] = threading.Thread(target=self._connect, args=(key,), daemon=True)
            self._connecting[key].start()
        threading.Thread(target=self._answer_greetings, daemon=True).start()
        used = self._used()
        self._join(used)
        if self._peers_in_trouble(used):
            self._join(list(self._dials))
        return RdmaPaths()

    def dial(self, _order: RdmaPaths) -> RdmaPaths:
        used = self._used()
        self._try(used)
        failed = self._peers_in_trouble(used)
        spares = [key for key in self._dials if key not in used and key[0] in failed]
        self._join(spares)
        self._try(spares)
        for key in used:
            if self._dials[key].outcome == OK:
                with contextlib.suppress(VerbsError):
                    self._measure(key)
        return RdmaPaths(dials=[self._dials[key] for key in used + spares])

    def _open(self, order: End) -> End:
        device = order.port.rpartition(":")[0]
        try:
            if device not in self._adapters:
                self._adapters[device] = Adapter(
                    verbs_trial.load(verbs.LIBRARY), device, self._token
                )
            connection = Connection(self._adapters[device], order)
        except (VerbsError, OSError, AttributeError) as error:
            return replace(order, error=str(error))
        self._connections[order.peer, order.number] = connection
        return connection.end

    def _used(self) -> list[_Key]:
        return [key for key, dial in self._dials.items() if not dial.own.spare]

    def _peers_in_trouble(self, used: list[_Key]) -> set[str]:
        """Those with a connection that failed, and those with none that the job could use."""
        dials = (self._dials[key] for key in used)
        failed = {x.own.peer for x in dials if x.outcome not in (None, OK) or x.has_route is False}
        return failed | ({peer for peer, _ in self._dials} - {peer for peer, _ in used})

    def _connect(self, key: _Key) -> None:
        try:
            self._connections[key].connect(self._dials[key].other)
            self._ungreeted.append(self._connections[key])
        except VerbsError as error:
            self._fail(key, UNRESOLVED if error.errno in _NO_ADDRESS else UNTESTED, str(error))

    def _answer_greetings(self) -> None:
        """For as long as the process lives, since a peer may come to its spares late."""
        while True:
            for connection in list(self._ungreeted):
                with contextlib.suppress(VerbsError):
                    if connection.answer_greeting():
                        self._ungreeted.remove(connection)
            time.sleep(_GREETING_POLL_SECONDS)

    def _join(self, keys: list[_Key]) -> None:
        for key in keys:
            self._connecting[key].join()

    def _try(self, keys: list[_Key]) -> None:
        """All go step by step together, so that they wait out their retries side by side."""
        self._step(keys, None)
        deadline = time.monotonic() + _ANSWER_SECONDS
        for key in self._alive(keys):
            if not self._connections[key].is_welcomed(deadline):
                self._fail(key, UNTESTED, "the peer did not answer the greeting")
        for size in (*_PACKET_BYTES, _PACKETS_OF_A_LARGE_MESSAGE * max(_PACKET_BYTES)):
            self._step(keys, size)
        for key in self._alive(keys):
            self._dials[key] = replace(self._dials[key], outcome=OK)

    def _alive(self, keys: list[_Key]) -> list[_Key]:
        return [key for key in keys if not self._dials[key].outcome]

    def _step(self, keys: list[_Key], size: int | None) -> None:
        """Send the greeting, or read so many bytes."""
        for key in self._alive(keys):
            try:
                if size:
                    self._connections[key].read(size)
                else:
                    self._connections[key].greet()
            except VerbsError as error:
                self._fail(key, UNTESTED, str(error))
        deadline = time.monotonic() + _ANSWER_SECONDS
        for key in self._alive(keys):
            dial, connection = self._dials[key], self._connections[key]
            status, packet = connection.wait(deadline), size and min(size, connection.mtu_bytes)
            if status == verbs_layout.IBV_WC_SUCCESS:
                self._dials[key] = replace(dial, passed_bytes=packet)
            elif status != verbs_layout.IBV_WC_RETRY_EXC_ERR:
                self._fail(key, UNTESTED, f"completion status {status or 'missing'}")
            elif packet and dial.passed_bytes and packet > dial.passed_bytes:
                self._dials[key] = replace(dial, outcome=LARGE_LOST, lost_bytes=packet)
            elif packet:
                self._fail(key, UNTESTED, "the peer answered at first, and then no more")
            else:
                self._fail(key, UNANSWERED, None)

    def _fail(self, key: _Key, outcome: str, error: str | None) -> None:
        self._dials[key] = replace(self._dials[key], outcome=outcome, error=error)

    def _measure(self, key: _Key) -> None:
        """The best of several tries, since other work on the node can only slow one down."""
        connection = self._connections[key]
        if seconds := _shortest(connection, 8, 1, _PINGS):
            self._dials[key] = replace(self._dials[key], latency_nanoseconds=int(seconds * 5e8))
        if seconds and (seconds := _shortest(connection, BUFFER_BYTES, DEPTH, _MOST_ROUNDS)):
            rate = int(BUFFER_BYTES * DEPTH / seconds)
            self._dials[key] = replace(self._dials[key], bytes_per_second=rate)


def _shortest(connection: Connection, size: int, reads: int, rounds: int) -> float | None:
    times: list[float] = []
    while len(times) < rounds and sum(times) < _RATE_SECONDS:
        start = connection.read(size, reads)
        for _ in range(reads):
            if connection.wait(start + _ANSWER_SECONDS) != verbs_layout.IBV_WC_SUCCESS:
                return None
        times.append(time.monotonic() - start)
    return min(times)
