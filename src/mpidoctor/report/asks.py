"""What maintainers ask for: where the evidence has it, and how to get the rest."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.knowledge.conditions import Situation
from mpidoctor.probe.records.listing import Listing
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.report.excerpts import Lines

CHECK = "mpidoctor check --out nodes -- LAUNCHER ARGS PROGRAM"


class Ask(NamedTuple):
    what: str
    command: str
    # How its output begins and goes on, to know it in a file that the user gives.
    first_line: str
    further_line: str = "(?!)"
    # Whom it concerns, as a condition of the knowledge files.
    when: str | None = None


class Missing(NamedTuple):
    what: str
    command: str


_TOOLS = [
    Ask(
        "Open MPI's version and build options",
        "ompi_info",
        r" +(?:Package: .*Open ?MPI|Open MPI: \d)",
        r" *[\w .+/()-]{1,40}: | {20}",
        "uses openmpi",
    ),
    Ask(
        "MPICH's or MVAPICH's version and build options",
        "mpichversion",
        r"(?:MPICH|MVAPICH)[\w-]* Version:",
        r"MPICH|MVAPICH",
        "uses mpich or uses mvapich",
    ),
    Ask(
        "UCX's version and build options",
        "ucx_info -v",
        r"# (?:Library version:|UCT version=|Version \d)",
        r"# \S",
        "uses ucx",
    ),
    Ask("UCX's view of the devices", "ucx_info -d", r"# Memory domain:", r"#", "uses ucx"),
    Ask(
        "libfabric's providers",
        "fi_info",
        r"provider: \S+$",
        r"provider: | +\w+: ",
        "uses libfabric",
    ),
    Ask("The adapters and their limits", "ibv_devinfo -v", r"hca_id:", r"hca_id:|\s"),
]
# A node's report has these too.
_SYSTEM = [
    Ask("The kernel", "uname -a", r"Linux \S+ \d+\.\d+"),
    Ask("The distribution", "cat /etc/os-release", r'(?:PRETTY_)?NAME="', r"[A-Z_]+="),
    Ask("The OFED release", "ofed_info -s", r"(?:MLNX_OFED_LINUX|OFED(?:-internal)?)-\d"),
    Ask(
        "The limits inside the job",
        "LAUNCHER ARGS sh -c 'ulimit -a'",
        r"(?:real-time non-blocking time|core file size) +\(",
        r"[\w -]+\(.*-\w\) ",
    ),
]
_ANY_FIRST_LINE = re.compile("|".join(ask.first_line for ask in _TOOLS + _SYSTEM))
_MOST_LINES = 3000


class Pasted(NamedTuple):
    listing: Listing
    source: str
    numbers: range


def pasted_listings(logs: dict[str, Lines]) -> list[Pasted]:
    """The first output of each tool that stands in the given files."""
    found: dict[str, Pasted] = {}
    for source, lines in logs.items():
        for first in (number for number, line in lines.items() if _ANY_FIRST_LINE.match(line)):
            for ask in _TOOLS + _SYSTEM:
                if ask.command not in found and re.match(ask.first_line, lines[first]):
                    numbers = _extent(lines, first, ask)
                    text = "\n".join(lines[number] for number in numbers)
                    command = ask.command if ask in _TOOLS else ask.command.rpartition("-c ")[2]
                    listing = Listing(command=command.strip("'"), text=text)
                    found[ask.command] = Pasted(listing, source, numbers)
    return list(found.values())


def _extent(lines: Lines, first: int, ask: Ask) -> range:
    end = first + 1
    while end in lines and end - first < _MOST_LINES:
        if lines[end].strip() and not re.match(ask.further_line, lines[end]):
            break
        end += 1
    return range(first, end)


def missing_listings(
    listings: list[Listing], nodes: list[NodeReport], situation: Situation
) -> Iterator[Missing]:
    present = [each.command for each in listings if each.text.strip()]
    for ask in _TOOLS + ([] if nodes else _SYSTEM):
        is_present = any(re.search(rf"{re.escape(x)}(?: -v|')?$", ask.command) for x in present)
        if not is_present and _concerns(ask, nodes, situation):
            yield Missing(ask.what, ask.command)


def _concerns(ask: Ask, nodes: list[NodeReport], situation: Situation) -> bool:
    if ask.command.startswith("ibv_") and nodes:
        return any(node.rdma is None or node.rdma.devices for node in nodes)
    if ask.when is None:
        return True
    holds = situation.judge(ask.when)
    # Where the libraries were read, one that was not found is not in use.
    is_read = any(node.stack and node.stack.mpi for node in nodes)
    return bool(holds) or (holds is None and not is_read)
