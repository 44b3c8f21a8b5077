"""Ask every node of a job through the job's own launcher."""

from __future__ import annotations

import contextlib
import json
import re
import shlex
from collections.abc import Callable

from mpidoctor.errors import InputError
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.probe.frames import MARK, Receiver
from mpidoctor.probe.records.listing import Listing
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.paths import NodePaths
from mpidoctor.record.decoding import decode_listing, decode_paths, decode_report
from mpidoctor.record.nodesets import expand_nodes, short_name
from mpidoctor.supervise.paths import PathTest
from mpidoctor.supervise.process import Captured, end_tree
from mpidoctor.supervise.shipping import find_probe_code

_GREETING = re.compile(MARK.encode() + rb"-here:([\w.-]+):([^@\s]*)@")
_FAILED = re.compile(MARK.encode() + rb"-failed:([\w.-]+)@")
_OF_PATHS = b'{"tester"'
_KEPT_LINES = 200


class Survey:
    def __init__(self, expected: list[str], path_test: PathTest | None = None) -> None:
        self._path_test = path_test
        self.reports: dict[str, NodeReport] = {}
        # What the launcher and the nodes printed, without our own lines.
        self.output: list[bytes] = []
        self.timed_out = False
        self.listings: dict[tuple[str, str], Listing] = {}
        self._expected = set(expected)
        self.started: set[str] = set()
        self._failed: set[bytes] = set()
        self._node_lists: set[bytes] = set()
        self._receiver = Receiver()

    @property
    def paths(self) -> list[NodePaths]:
        return self._path_test.results() if self._path_test else []

    def take(self, line: bytes) -> None:
        self._read(line)
        if self._path_test:
            self._path_test.go_on(len(self.started) - len(self._failed))

    def _read(self, line: bytes) -> None:
        if MARK.encode() not in line:
            if line.strip() and len(self.output) < _KEPT_LINES:
                self.output.append(line)
            return
        for name, node_list in _GREETING.findall(line):
            self.started.add(name.decode())
            self._node_lists.add(node_list)
        self._failed.update(_FAILED.findall(line))
        for document in self._receiver.take(line):
            if document.startswith(_OF_PATHS):
                if self._path_test and (found := decode_paths(document)):
                    self._path_test.take(found, self.reports)
            elif report := decode_report(document):
                self.reports.setdefault(report.name, report)
            elif listing := decode_listing(document):
                self.listings.setdefault((listing.node, listing.command), listing)

    def silent_nodes(self) -> dict[str, str]:
        """Return the nodes without a report, each with what is known of the reason."""
        answered = {
            short_name(name)
            for report in self.reports.values()
            for name in (report.name, report.host or "")
        }
        listed = {name for names in self._node_lists for name in expand_nodes(names.decode())}
        # A host list can use aliases and addresses, so a name alone does not show who is missing.
        if len(self._expected) > len(self.started):
            listed |= {name for name in self._expected if not re.match(r"localhost|[\d.]+$", name)}
        ending = "hung until the timeout" if self.timed_out else "ended without a report"
        silent = dict.fromkeys(sorted(listed), "the launcher did not start the probe there")
        silent.update(dict.fromkeys(sorted(self.started), f"the probe started and {ending}"))
        return {name: why for name, why in silent.items() if short_name(name) not in answered}


def survey_nodes(
    line: LaunchLine,
    timeout: float,
    with_listings: bool = False,
    with_paths: bool = False,
    on_answer: Callable[[int], None] = lambda _: None,
    gives_up: Callable[[Survey], bool] = lambda _: False,
) -> Survey:
    """Run the probe once on each node. `on_answer` is told how many have answered."""
    if line.redirects_output:
        raise InputError("the reports come back over the launcher's output; do not redirect it")
    with contextlib.ExitStack() as stack:
        test = stack.enter_context(PathTest()) if with_paths and line.has_launcher else None
        paths = json.dumps([timeout, *test.folders]) if test else ""
        prefix = ["/bin/sh", "-c", _survey_code(line, with_listings, paths), "mpidoctor"]
        survey = Survey(line.hosts, test)
        command = line.with_program(lambda program: prefix + program) if line.words else prefix
        launcher = stack.enter_context(Captured(command))
        for output_line in launcher.lines(timeout, with_pauses=True):
            survey.take(output_line)
            on_answer(len(survey.reports))
            if gives_up(survey):
                # Told to end, PRRTE would first wait for the daemon that cannot answer.
                end_tree(launcher.process, grace_seconds=1)
                break
    survey.timed_out = launcher.timed_out
    return survey


def _survey_code(line: LaunchLine, with_listings: bool, paths: str) -> str:
    """Return shell code with which the first rank of each node starts the probe.

    All ranks exit with 0, or the launcher would end the others.
    """
    launcher = line.launcher
    local_rank = f"${{{launcher.local_rank_variable}:-0}}" if launcher else "0"
    local_size = launcher and launcher.local_size_variable and f"${launcher.local_size_variable}"
    nodes_variable = line.family.node_list_variable
    node_list = f"${nodes_variable}" if nodes_variable else ""
    # The probe gathers listings only when it is told its rank.
    rank = ""
    if with_listings:
        rank = f"${{{launcher.rank_variable}:-0}}" if launcher else "0"
    arguments = f'{shlex.quote(line.path or "")} "{local_size or ""}" "{rank}"'
    arguments += f' {shlex.quote(paths)} "$@"'
    return (
        f'[ "{local_rank}" = 0 ] || exit 0; '
        "mpidoctor_node=${SLURMD_NODENAME:-$(uname -n)}; "
        f'echo "{MARK}-here:$mpidoctor_node:{node_list}@"; {find_probe_code()}; '
        f'"$y" -I -S -B "$p" survey {arguments} || echo "{MARK}-failed:$mpidoctor_node@"; exit 0'
    )
