"""What the stack's own tools print, word for word, since maintainers ask for that."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .libraries import Installation, Tool, named
from .records.listing import Listing
from .records.node import NodeReport
from .records.stack import Stack
from .system import System
from .tools import in_parallel, run_tool

_TIMEOUT_SECONDS = 10
# Under a low memlock limit, ucx_info -d repeats an error for ever.
_MOST_BYTES = 64 << 10
_BUILD_TOOLS = {
    "openmpi": "ompi_info",
    **dict.fromkeys(["mpich", "mvapich", "craympich"], "mpichversion"),
}


class Question(NamedTuple):
    command: str
    # The library that the tool must load. With none, the tool on PATH will do.
    library: str | None = None


def build_questions(report: NodeReport) -> Iterator[Question]:
    """The questions whose answer is the same on every node."""
    stack = _host_stack(report)
    if stack.mpi and (tool := _BUILD_TOOLS.get(stack.mpi.product or "")):
        yield Question(tool, stack.mpi.path)
    if stack.ucx and (libucs := named(stack.libraries, "libucs")):
        yield Question("ucx_info -v", libucs)
    if libfabric := named(stack.libraries, "libfabric"):
        yield Question("fi_info --version", libfabric)


def device_questions(report: NodeReport, in_full: bool) -> Iterator[Question]:
    """The questions that open the node's devices."""
    if report.rdma and report.rdma.devices:
        yield Question("ibv_devinfo -v" if in_full else "ibv_devinfo")
    libraries = _host_stack(report).libraries if in_full else {}
    for command, stem in ("ucx_info -d", "libucp"), ("fi_info", "libfabric"):
        if library := named(libraries, stem):
            yield Question(command, library)


def _host_stack(report: NodeReport) -> Stack:
    """The stack, or an empty one for a container: its libraries have no tools out here."""
    return report.stack if report.stack and not report.inside else Stack()


def gather_listings(
    node: str, questions: list[Question], environment: Mapping[str, str]
) -> list[Listing]:
    """A listing for each question whose tool is installed."""
    installation = Installation(System(), environment, ask_tools=True)

    def ask(question: Question) -> Listing | None:
        name, *arguments = question.command.split()
        if question.library:
            tool = installation.find_tool(name, question.library)
        else:
            path = shutil.which(name, path=environment.get("PATH"))
            tool = Tool(path, dict(environment)) if path else None
        if tool is None:
            return None
        command = [tool.path, *arguments]
        text, problem = run_tool(command, tool.environment, True, _TIMEOUT_SECONDS, _MOST_BYTES)
        return Listing(question.command, text, node, problem)

    return list(filter(None, in_parallel(ask, questions)))
