"""Have the node's report and its ranks' software read, without keeping anything waiting."""

from __future__ import annotations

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
        self._background: threading.Thread | None = None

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
        earlier = self._background

        def run() -> None:
            if earlier:
                earlier.join()
            with contextlib.suppress(Exception):
                work()

        thread = threading.Thread(target=run, daemon=True)
        try:
            thread.start()
            self._background = thread
        except RuntimeError:  # At the limit on processes.
            run()

    def wait(self) -> None:
        if self._background:
            self._background.join()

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
