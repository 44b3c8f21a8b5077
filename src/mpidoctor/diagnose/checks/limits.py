"""Limits on a process other than locked memory, and the rights between ranks."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.diagnose.measurement import Measurement, Result
from mpidoctor.knowledge.values import format_size
from mpidoctor.probe.records.node import UNLIMITED, NodeReport

# Below these, MPI_Init itself is in doubt.
_LEAST_ADDRESS_SPACE = 256 << 20
_LEAST_DATA = 64 << 20
_LEAST_OPEN_FILES = 64
_LEAST_MAPPINGS = 1000
_USUAL_MAPPINGS = 65530
_USUAL_OPEN_FILES = 1024
# The main thread and the progress threads of PMIx and UCX.
_THREADS_OF_A_RANK = 3


def check_limits(node: NodeReport) -> Iterator[Measurement]:
    for check in (_address_space, _mappings, _open_files, _processes, _single_copy):
        yield from check(node)


def _address_space(node: NodeReport) -> Iterator[Measurement]:
    kinds = [
        ("address_space", "address space (ulimit -v)", _LEAST_ADDRESS_SPACE),
        ("data_size", "private memory (ulimit -d)", _LEAST_DATA),
    ]
    limits = [node.limits[name].soft for name, _, _ in kinds if name in node.limits]
    if limits == [UNLIMITED, UNLIMITED]:
        yield Measurement("clear", "address-space-limit", "Address space and data are unlimited.")
    for name, words, least in kinds:
        if name in node.limits and (limit := node.limits[name].soft) != UNLIMITED:
            text = f"Each rank is limited to {format_size(limit)} of {words}."
            result: Result = "risk" if limit < least else "suspect"
            yield Measurement(result, "address-space-limit", text, limit=name)


def _mappings(node: NodeReport) -> Iterator[Measurement]:
    most = node.sysctl.get("vm.max_map_count", _USUAL_MAPPINGS)
    if most < _USUAL_MAPPINGS:
        text = f"vm.max_map_count is {most:,}, below the usual {_USUAL_MAPPINGS:,}."
        yield Measurement("risk" if most < _LEAST_MAPPINGS else "suspect", "map-count-limit", text)


def _open_files(node: NodeReport) -> Iterator[Measurement]:
    limit = node.limits.get("open_files")
    if limit and 0 <= limit.soft < _USUAL_OPEN_FILES:
        text = f"Each rank may open only {limit.soft} files and sockets."
        result: Result = "risk" if limit.soft < _LEAST_OPEN_FILES else "suspect"
        yield Measurement(result, "open-files-limit", text, limit="open_files")


def _processes(node: NodeReport) -> Iterator[Measurement]:
    threads = node.environment.get("OMP_NUM_THREADS", "1")
    needed = (node.local_ranks or 1) * (
        _THREADS_OF_A_RANK - 1 + int(threads if threads.isdecimal() else 1)
    )
    ceilings: list[tuple[str, int, int | None, str | None]] = [
        ("The cgroup", each.limit, each.used, None)
        for each in node.cgroups
        if each.resource == "pids"
    ]
    limit = node.limits.get("processes")
    if limit and limit.soft != UNLIMITED and not node.is_root:
        ceilings.append(("ulimit -u", limit.soft, node.user_tasks, "processes"))
    for who, most, used, name in ceilings:
        if most - (used or 0) < 4 * needed:
            text = f"{who} allows {most:,} processes and threads; the ranks need about {needed:,}"
            result: Result = "risk" if most - (used or 0) < needed else "suspect"
            yield Measurement(result, "process-limit", f"{text} beside those running.", limit=name)


def _single_copy(node: NodeReport) -> Iterator[Measurement]:
    scope = node.sysctl.get("kernel.yama.ptrace_scope", 0)
    if node.cma_trial == "ok":
        yield Measurement("clear", "cma-denied", "One process could read its sibling's memory.")
    elif node.cma_trial:
        why = (
            f"kernel.yama.ptrace_scope is {scope}" if scope else "a container or filter forbids it"
        )
        text = f"One process may not read its sibling's memory ({node.cma_trial}): {why}."
        if scope == 1:
            text += " Most MPI libraries ask for an exception, and then work."
        # Libraries that test for it fall back to a second copy, so it is no fault by itself.
        yield Measurement("suspect", "cma-denied", text)
