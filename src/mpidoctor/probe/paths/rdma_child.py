"""Keep the RDMA test in a child, so that a driver that crashes or hangs costs nothing else."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import time
from typing import NoReturn

from ..records.decoding import from_json
from ..records.encoding import to_json
from ..records.rdma_paths import RdmaPaths

# Each is less than the host's patience with that stage.
_LISTEN_SECONDS, _CONNECT_SECONDS, _DIAL_SECONDS = 10.0, 10.0, 15.0


class RdmaChild:
    """Make it before any thread. After a failure, each stage answers with the error."""

    def __init__(self, token: bytes) -> None:
        self._pid, self._error = 0, ""
        self._link, theirs = socket.socketpair()
        self._answers = self._link.makefile("rb")
        with theirs:
            try:
                # A Python built without libffi has no ctypes.
                from .. import verbs  # noqa: F401

                self._pid = os.fork()
                if not self._pid:
                    _serve(theirs, token)
            except (ImportError, OSError) as error:
                self._error = str(error)

    def listen(self, order: RdmaPaths) -> RdmaPaths:
        return self._ask(order, _LISTEN_SECONDS)

    def connect(self, order: RdmaPaths) -> RdmaPaths:
        return self._ask(order, _CONNECT_SECONDS)

    def dial(self) -> RdmaPaths:
        return self._ask(RdmaPaths(), _DIAL_SECONDS)

    def close(self) -> None:
        self._end()
        self._answers.close()
        self._link.close()

    def _ask(self, order: RdmaPaths, seconds: float) -> RdmaPaths:
        if not self._error:
            try:
                self._link.settimeout(seconds)
                self._link.sendall(to_json(order) + b"\n")
                if (line := self._answers.readline()).endswith(b"\n"):
                    return from_json(line, RdmaPaths)[0]
            except socket.timeout:
                self._error = "a verbs call did not return"
            except OSError:
                pass
            ending = self._end(may_have_crashed=not self._error)
            self._error = self._error or f"the process that made the verbs calls ended ({ending})"
        return RdmaPaths(error=self._error)

    def _end(self, may_have_crashed: bool = False) -> str:
        if not self._pid:
            return ""
        from ..verbs import reap

        pid, self._pid = self._pid, 0
        if not may_have_crashed:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        return reap(pid, time.monotonic() + 0.5)


def _serve(link: socket.socket, token: bytes) -> NoReturn:
    try:
        from ..verbs import isolate
        from .rdma_dialler import Dialler

        isolate(link.fileno())
        dialler, orders = Dialler(token), link.makefile("rb")
        for stage in (dialler.listen, dialler.connect, dialler.dial):
            link.sendall(to_json(stage(from_json(orders.readline(), RdmaPaths)[0])) + b"\n")
        # Its peers may still be reading.
        orders.readline()
    finally:
        # The kernel frees every verbs object.
        os._exit(0)
