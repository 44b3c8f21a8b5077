"""A checked node's limits on a process, other than locked memory, and the rights between ranks."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.limits.origins import origin_of
from mpidoctor.detect.signal import Grade, Signal, phrase, signal
from mpidoctor.probe.records.node import UNLIMITED, NodeReport
from mpidoctor.probe.resources import ADDRESS_SPACE, DATA_SIZE, PROCESSES, RESOURCES
from mpidoctor.record.submission import Submission

# The main thread and the progress threads of PMIx and UCX.
_THREADS_OF_A_RANK = 3


def check_low_limits(node: NodeReport, submission: Submission) -> Iterator[Signal]:
    """A signal for each limit that is lower than machines usually have it."""
    limits = {**node.sysctl, **{name: limit.soft for name, limit in node.limits.items()}}
    if limits.get(ADDRESS_SPACE.name) == limits.get(DATA_SIZE.name) == UNLIMITED:
        yield signal(Grade.CLEARS, "address-space-limit", "address-space-unlimited")
    for resource in RESOURCES:
        limit = limits.get(resource.name, UNLIMITED)
        is_low = limit != UNLIMITED and (not resource.usual or limit < resource.usual)
        if resource.cause and resource.least and is_low:
            yield signal(
                Grade.STRONG if limit < resource.least else Grade.SUPPORTS,
                resource.cause,
                "limited-size" if resource.is_size else "limited-count",
                what=resource.title,
                setting=f"ulimit -{resource.ulimit_flag}" if resource.rlimit else resource.name,
                usual=resource.usual or None,
                origin=origin_of(resource, node, submission),
                **{"limit_bytes" if resource.is_size else "limit": limit},
            )


def check_processes(node: NodeReport, submission: Submission) -> Iterator[Signal]:
    threads = node.environment.get("OMP_NUM_THREADS", "1")
    of_a_rank = _THREADS_OF_A_RANK - 1 + int(threads if threads.isdecimal() else 1)
    needed = (node.local_ranks or 1) * of_a_rank
    ceilings = [(x.limit, x.used, False) for x in node.cgroups if x.resource == "pids"]
    limit = node.limits.get(PROCESSES.name)
    if limit and limit.soft != UNLIMITED and not node.is_root:
        ceilings.append((limit.soft, node.user_tasks, True))
    for most, used, is_rlimit in ceilings:
        room = most - (used or 0)
        if room < 4 * needed:
            yield signal(
                Grade.STRONG if room < needed else Grade.SUPPORTS,
                "process-limit",
                "few-processes",
                setting="ulimit -u" if is_rlimit else "The cgroup",
                limit=most,
                needed=needed,
                origin=origin_of(PROCESSES, node, submission)
                if is_rlimit
                else phrase("limit-of-the-cgroup"),
            )


def check_single_copy(node: NodeReport, _submission: Submission) -> Iterator[Signal]:
    scope = node.sysctl.get("kernel.yama.ptrace_scope", 0)
    if node.cma_trial == "ok":
        yield signal(Grade.CLEARS, "cma-denied", "cma-works")
    elif node.cma_trial:
        # Libraries that test for it fall back to a second copy, so it is no fault by itself.
        key = "cma-denied-by-yama" if scope else "cma-denied-by-filter"
        yield signal(
            Grade.SUPPORTS,
            "cma-denied",
            key,
            errno=node.cma_trial,
            scope=scope,
            has_exception=scope == 1,
        )
