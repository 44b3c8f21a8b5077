"""Whether a node can connect back to the port that the launcher chose."""

from __future__ import annotations

import contextlib
import hmac
import os
import socket
import threading

_CONNECT_SECONDS, _GREETING_SECONDS = 4, 8
_TOKEN_BYTES = 32
# What the node runs, with the token, the port and the addresses as its arguments.
CALLER = f"""
import errno, socket, sys, threading
token, port, *hosts = sys.argv[1:]
def attempt(host):
    try:
        found = [each[4] for each in socket.getaddrinfo(host, port) if each[0] == socket.AF_INET]
    except socket.gaierror:
        return "unresolved"
    outcome = None
    for address in dict.fromkeys(found):
        try:
            with socket.create_connection(address, {_CONNECT_SECONDS}) as link:
                # The way is open. What is slow from here on is a busy machine.
                link.settimeout({_GREETING_SECONDS})
                link.sendall(token.encode())
                return "ok" if link.recv(1) == b"+" else "ECONNRESET"
        except OSError as error:
            is_late = error.errno in (None, errno.ETIMEDOUT)
            outcome = "timeout" if is_late else errno.errorcode.get(error.errno)
            outcome = "loopback" if address[0].startswith("127.") else outcome
    return outcome
def tell(host):
    sys.stdout.write("@mpidoctor-back:%s:%s@" % (host, attempt(host) or ""))
threads = [threading.Thread(target=tell, args=(host,)) for host in hosts]
[each.start() for each in threads]
[each.join() for each in threads]
"""


class Listener:
    """Listens where the launcher did, for the length of a `with` block.

    It reads one greeting of a fixed size, and answers with one byte if that is its token.
    """

    def __init__(self, port: int, address: str = "") -> None:
        self.token = os.urandom(_TOKEN_BYTES // 2).hex()
        self._socket = socket.create_server((address, port))
        self.port: int = self._socket.getsockname()[1]
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> Listener:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._socket.close()

    def _serve(self) -> None:
        with contextlib.suppress(OSError, RuntimeError):
            while True:
                link, _ = self._socket.accept()
                # A stranger who says nothing must not keep a node waiting.
                threading.Thread(target=self._greet, args=(link,), daemon=True).start()

    def _greet(self, link: socket.socket) -> None:
        with link, contextlib.suppress(OSError):
            link.settimeout(_GREETING_SECONDS)
            greeting = b""
            while len(greeting) < _TOKEN_BYTES and (
                part := link.recv(_TOKEN_BYTES - len(greeting))
            ):
                greeting += part
            if hmac.compare_digest(greeting, self.token.encode()):
                link.sendall(b"+")


def listener_for(port: int) -> Listener:
    """On that very port if it is free, since a site may have opened just the launcher's range."""
    try:
        return Listener(port)
    except OSError:
        return Listener(0)


def own_address_towards(host: str) -> str | None:
    """Return the address that this machine's routes choose. No packet is sent."""
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
            link.connect((host, 9))
            return str(link.getsockname()[0])
    except (OSError, UnicodeError):
        return None
