"""What the stack's own tools print, word for word, since maintainers ask for that."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .libraries import Installation, Tool, named
from .system import Json, System
from .tools import run_tool, side_by_side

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


def build_questions(report: Json) -> Iterator[Question]:
    """Those whose answer is the same on every node."""
    stack = _host_stack(report)
    if (mpi := stack.get("mpi")) and mpi.get("product") in _BUILD_TOOLS:
        yield Question(_BUILD_TOOLS[mpi["product"]], mpi["path"])
    if stack.get("ucx") and (libucs := named(stack.get("libraries", {}), "libucs")):
        yield Question("ucx_info -v", libucs)
    if libfabric := named(stack.get("libraries", {}), "libfabric"):
        yield Question("fi_info --version", libfabric)


def device_questions(report: Json, in_full: bool) -> Iterator[Question]:
    """Those that open the node's devices."""
    if (report.get("rdma") or {}).get("devices"):
        yield Question("ibv_devinfo -v" if in_full else "ibv_devinfo")
    libraries = _host_stack(report).get("libraries", {}) if in_full else {}
    for command, stem in ("ucx_info -d", "libucp"), ("fi_info", "libfabric"):
        if library := named(libraries, stem):
            yield Question(command, library)


def _host_stack(report: Json) -> Json:
    """A container's libraries have no tools out here."""
    return {} if report.get("inside") else report.get("stack") or {}


def gather_listings(
    node: str, questions: list[Question], environment: Mapping[str, str]
) -> list[Json]:
    """A tool that is not installed gives no listing."""
    installation = Installation(System(), environment, ask_tools=True)

    def ask(question: Question) -> Json | None:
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
        return {"node": node, "command": question.command, "text": text, "problem": problem}

    return list(filter(None, side_by_side(ask, questions)))
