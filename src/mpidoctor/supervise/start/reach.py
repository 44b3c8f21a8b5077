"""Find out from the submitting machine why a launcher does not reach some of its nodes."""

from __future__ import annotations

import contextlib
import os
import re
import threading
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from mpidoctor.errors import MpidoctorError
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.record.nodesets import short_name
from mpidoctor.record.start import Reach
from mpidoctor.supervise.start.daemon_calls import daemon_calls
from mpidoctor.supervise.start.login import reach
from mpidoctor.supervise.start.port_back import listener_for
from mpidoctor.supervise.start.remote_shell import remote_shell_of

_MOST_NODES = 4
# A launcher that is still silent after so long is looked into while it goes on trying.
_PATIENCE_SECONDS = 2


def unreached(line: LaunchLine, started: Collection[str]) -> list[str]:
    """Return the line's hosts on which nothing is known to have started."""
    # A host list can use aliases and addresses, so a name alone does not show who is missing.
    names, hosts = set(map(short_name, started)), line.hosts
    return [x for x in hosts if short_name(x) not in names] if len(names) < len(hosts) else []


def reach_nodes(line: LaunchLine, nodes: list[str], output: str) -> list[Reach]:
    """Try a few of the nodes, first those that the launcher's output names."""
    with (
        contextlib.suppress(OSError, RuntimeError, MpidoctorError),
        contextlib.ExitStack() as stack,
    ):
        if not nodes or not (shell := remote_shell_of(line)):
            return []
        wanted, words = set(nodes), set(re.findall(r"\w[\w.-]*\w", output))
        calls = [call for call in daemon_calls(line, shell) if call.node in wanted]
        calls.sort(key=lambda call: not words & {call.node, short_name(call.node)})
        listeners = {}
        for port in {call.port for call in calls[:_MOST_NODES] if call.port}:
            with contextlib.suppress(OSError):
                listeners[port] = stack.enter_context(listener_for(port))
        with ThreadPoolExecutor(_MOST_NODES) as pool:
            return list(
                pool.map(
                    lambda call: reach(line, shell, call, listeners.get(call.port or 0)),
                    calls[:_MOST_NODES],
                )
            )
    return []


class Lookout:
    """Looks beside a launcher that hangs, so that a check need not wait for its timeout."""

    def __init__(self, line: LaunchLine) -> None:
        self._line, self._due = line, time.monotonic() + _PATIENCE_SECONDS
        self._thread: threading.Thread | None = None
        self._found: list[Reach] = []
        self._is_done = self._is_dismissed = False

    def is_hopeless(self, started: Collection[str], output: list[bytes]) -> bool:
        """Called again and again while the launcher runs."""
        if not self._is_done and time.monotonic() > self._due:
            self._is_done = True
            nodes, text = unreached(self._line, started), _text(output)

            def look() -> None:
                self._found = reach_nodes(self._line, nodes, text)

            if nodes:
                self._thread = threading.Thread(target=look, daemon=True)
                self._thread.start()
        # On a terminal, the launcher's own ssh may be waiting for a password that will come.
        return any(
            each.login != "failed" or not each.resolves or output or not _has_terminal()
            for each in self._failures(started)
        )

    def dismiss(self) -> None:
        """For a launcher that has failed of something else."""
        self._is_dismissed = True

    def finish(self, started: Collection[str], output: list[bytes]) -> list[Reach]:
        """Return what there is to see of the nodes that were never reached."""
        if self._thread:
            self._thread.join()
        if self._is_dismissed:
            return []
        nodes = unreached(self._line, started)
        if self._failures(started):
            return [each for each in self._found if each.node in nodes]
        return reach_nodes(self._line, nodes, _text(output))

    def _failures(self, started: Collection[str]) -> list[Reach]:
        failed = [each for each in self._found if each.has_failed]
        nodes = unreached(self._line, started) if failed else []
        return [each for each in failed if each.node in nodes]


def _text(output: list[bytes]) -> str:
    return b"\n".join(output).decode(errors="replace")


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
