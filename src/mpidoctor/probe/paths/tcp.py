"""Listen for this check's peers, and dial them.

The dialler sends only the token. The listener answers with its name and then a large payload, so
it never takes in more than a greeting.
"""

from __future__ import annotations

import contextlib
import hmac
import os
import socket
import struct
import threading
import time
from dataclasses import replace

from ..records.paths import LARGE_LOST, OK, STRANGER, TIMEOUT, Dial
from ..system import errno_name

_NAME_BYTES = 64
_PAYLOAD_BYTES = 4 << 20
# More than the largest frame, which IP over InfiniBand has.
_LARGE_BYTES = 64 << 10
_GREETING_SECONDS, _STALL_SECONDS, _PAYLOAD_SECONDS = 8.0, 2.5, 0.5
_MOST_CALLERS = 64
# Of struct tcp_info.
_RTT_OFFSET = 68


class Listener:
    def __init__(self, token: bytes, name: str) -> None:
        self._token, self._name = token, _padded(name)
        self._socket = socket.create_server(("", 0))
        self._room = threading.Semaphore(_MOST_CALLERS)
        self.port: int = self._socket.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError, RuntimeError):
            while self._room.acquire():
                caller, _ = self._socket.accept()
                threading.Thread(target=self._answer, args=(caller,), daemon=True).start()

    def _answer(self, caller: socket.socket) -> None:
        with contextlib.suppress(OSError), caller:
            caller.settimeout(_GREETING_SECONDS)
            if hmac.compare_digest(_receive(caller, len(self._token)), self._token):
                # The name must leave in a small packet of its own.
                caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                caller.sendall(self._name)
                caller.sendall(bytes(_PAYLOAD_BYTES))
        self._room.release()


def dial(order: Dial, token: bytes, patience_seconds: float) -> Dial:
    """The order, with its outcome."""
    with socket.socket() as link:
        link.settimeout(patience_seconds)
        try:
            link.connect((order.address, order.port))
            latency = _half_round_trip(link)
            # The way is open. What is slow from here on is a busy machine.
            link.settimeout(_GREETING_SECONDS)
            link.sendall(token)
            if _receive(link, _NAME_BYTES) != _padded(order.peer):
                return replace(order, outcome=STRANGER)
        except socket.timeout:
            return replace(order, outcome=TIMEOUT)
        except OSError as error:
            is_silent = errno_name(error.errno) == "ETIMEDOUT"
            return replace(order, outcome=TIMEOUT if is_silent else errno_name(error.errno))
        rate = _payload_rate(link)
    outcome = OK if rate else LARGE_LOST
    return replace(order, outcome=outcome, latency_microseconds=latency, bytes_per_second=rate)


def _payload_rate(link: socket.socket) -> int | None:
    """None if the payload stalls. A slow link need not deliver all of it."""
    link.settimeout(_STALL_SECONDS)
    room, received, start = bytearray(1 << 18), 0, time.monotonic()
    with contextlib.suppress(OSError):
        while count := link.recv_into(room):
            received += count
            if received >= _LARGE_BYTES and time.monotonic() - start > _PAYLOAD_SECONDS:
                break
    return int(received / (time.monotonic() - start)) if received >= _LARGE_BYTES else None


def _half_round_trip(link: socket.socket) -> int:
    """The kernel's time for the handshake, in which our own threads have no part."""
    info = link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _RTT_OFFSET + 4)
    return int(struct.unpack_from("I", info, _RTT_OFFSET)[0]) // 2


def _receive(link: socket.socket, size: int) -> bytes:
    received = b""
    while len(received) < size and (piece := link.recv(size - len(received))):
        received += piece
    return received


def _padded(name: str) -> bytes:
    return os.fsencode(name)[:_NAME_BYTES].ljust(_NAME_BYTES)
