"""Have the node's report and its ranks' software read, without keeping anything waiting."""

from __future__ import annotations

import _thread
import contextlib
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from ..invocation import probe_command
from ..records.encoding import to_json
from ..records.node import Limit, NodeReport
from ..records.watch import Node
from ..system import System
from .journal import Journal

if TYPE_CHECKING:
    from ..container import ContainerView

_THREAD_START_SECONDS = 2.0


class Surveyor:
    def __init__(
        self,
        journal: Journal,
        environment: dict[str, str],
        limits: dict[str, Limit],
        local_ranks: int | None,
    ) -> None:
        self._journal, self._environment = journal, environment
        self._limits, self._local_ranks = limits, local_ranks
        self._has_report = False
        self._surveyed_libraries = 0
        self._done: threading.Event | None = None

    def write_node(self) -> None:
        """Write the report without the software, unless there is one already."""
        if not self._has_report:
            from ..node import gather_node

            self._write(gather_node(System(), self._environment, None, try_operations=False))

    def write_stack(
        self, libraries: set[str], view: ContainerView | None, try_operations: bool = False
    ) -> None:
        """In a child, so that the libraries that it loads never count against us."""
        if try_operations or len(libraries) > self._surveyed_libraries:
            self._surveyed_libraries = len(libraries)
            flag = str(int(try_operations))
            task = ["inside", flag, os.fsdecode(to_json(view))] if view else ["beside", flag]
            arguments = [*task, *sorted(libraries)]
            self.afterwards(lambda: self._survey(arguments))

    def afterwards(self, work: Callable[[], None]) -> None:
        """Do it after the earlier such work, while samples and exits go on being recorded."""
        earlier, self._done = self._done, threading.Event()
        done, began, claim = self._done, threading.Event(), threading.Lock()

        def run_once() -> None:
            if claim.acquire(blocking=False):
                began.set()
                with contextlib.suppress(Exception):
                    if earlier:
                        earlier.wait()
                    work()
                done.set()

        # Thread.start would wait for ever for a thread that lacks the memory to begin.
        with contextlib.suppress(RuntimeError):  # At the limit on processes.
            _thread.start_new_thread(run_once, ())
            began.wait(_THREAD_START_SECONDS)
        run_once()

    def wait(self) -> None:
        if self._done:
            self._done.wait()

    def _survey(self, arguments: list[str]) -> None:
        # Late, since the ranks wait for the watcher to start.
        from ..frames import Receiver
        from ..records.decoding import from_json

        output = output_of(probe_command(sys.argv[0], *arguments), self._environment)
        for document in Receiver().take(output):
            report, lost = from_json(document, NodeReport)
            self._write(replace(report, unreadable={**report.unreadable, **lost}))
        self._journal.flush_summary()

    def _write(self, report: NodeReport) -> None:
        self._has_report = True
        # Our own limits have been raised since the rank handed them down.
        self._journal.write(
            Node(replace(report, limits=self._limits, local_ranks=self._local_ranks))
        )


def output_of(command: list[str], environment: dict[str, str]) -> bytes:
    """Without subprocess, which is a thirtieth of our memory. The child limits its own time."""
    ours, theirs = os.pipe()
    with open(ours, "rb") as output:
        with open(theirs, "wb"):
            actions = [
                (os.POSIX_SPAWN_DUP2, theirs, 1),
                (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
            ]
            pid = os.posix_spawnp(command[0], command, environment, file_actions=actions)
        text = output.read()
    with contextlib.suppress(ChildProcessError):  # The tracing loop waits for any child.
        os.waitpid(pid, 0)
    return text
