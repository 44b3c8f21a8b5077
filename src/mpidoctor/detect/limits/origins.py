"""Where a low limit comes from. Each origin's sentence carries the cure that fits it."""

from __future__ import annotations

import re

from mpidoctor.detect.evidence.directives import allocation_of, directive, stated, syntax_of
from mpidoctor.detect.evidence.memory_request import size_to_retry
from mpidoctor.detect.evidence.traits import format_limit
from mpidoctor.detect.signal import Phrase, phrase
from mpidoctor.probe.records.node import UNLIMITED, Limit, NodeReport
from mpidoctor.probe.resources import (
    ADDRESS_SPACE,
    DATA_SIZE,
    MEMLOCK,
    OPEN_FILES,
    PROCESSES,
    Resource,
)
from mpidoctor.record.allocation import Allocation, MemoryOption
from mpidoctor.record.submission import Submission

_AMPLE_COUNT = "65536"
# Grid Engine's execd_params. Its other limits are a queue's or a job's.
_OF_EXECD = {
    MEMLOCK: "H_MEMORYLOCKED=infinity",
    OPEN_FILES: f"H_DESCRIPTORS={_AMPLE_COUNT}",
    PROCESSES: f"H_MAXPROC={_AMPLE_COUNT}",
}


def origin_of(
    resource: Resource, node: NodeReport, submission: Submission, of_rank: Limit | None = None
) -> Phrase | None:
    """Return where the limit comes from, if there is one. `of_rank` is a rank's own limit."""
    limit = of_rank or node.limits.get(resource.name)
    if limit is None or limit.soft == UNLIMITED:
        return None
    if limit != node.limits.get(resource.name):
        return phrase("limit-of-the-rank")
    allocation = allocation_of(submission, node.environment)
    if allocation and (option := _option_behind(resource, limit, allocation, node, submission)):
        return origin_in_request(allocation, option)
    is_soft = limit.hard == UNLIMITED or limit.hard > limit.soft
    key = (
        _soft(resource, limit, submission) if is_soft else _hard(resource, limit, node, submission)
    )
    return phrase(
        key,
        hard=format_limit(resource.name, limit.hard),
        flag=resource.ulimit_flag,
        rlimit=resource.rlimit,
        item=resource.rlimit.lower(),
        ample="unlimited" if resource.is_size else _AMPLE_COUNT,
        ample_for_systemd="infinity" if resource.is_size else _AMPLE_COUNT,
        ample_for_docker="-1" if resource.is_size else _AMPLE_COUNT,
        container=node.container,
        percent=_vsize_factor(submission),
        execd_parameter=_OF_EXECD.get(resource),
        highest="unlimited" if limit.hard == UNLIMITED else str(limit.hard),
    )


def origin_in_request(
    allocation: Allocation, option: MemoryOption, wanted_bytes: float = 0
) -> Phrase:
    """Return the sentence on an option from which the scheduler sets a limit."""
    is_multiplied = allocation.scheduler == "sge" and (option.units or 1) > 1
    return phrase(
        "limit-of-the-request",
        scheduler=syntax_of(allocation).title,
        option=stated(allocation, option),
        requested_bytes=option.bytes,
        slots=int(option.units or 1) if is_multiplied else None,
        retry=larger_request(allocation, option, wanted_bytes),
    )


def larger_request(allocation: Allocation, option: MemoryOption, reached_bytes: float) -> Phrase:
    """Return the line to try next. `reached_bytes` is for one slot, if the option is."""
    size = size_to_retry(int(reached_bytes), option.bytes, None) or 0
    line = directive(syntax_of(allocation), option.form, size)
    return phrase("larger-option", name=option.name, line=line)


def _option_behind(
    resource: Resource,
    limit: Limit,
    allocation: Allocation,
    node: NodeReport,
    submission: Submission,
) -> MemoryOption | None:
    """Return the option whose value this limit has."""
    for option in (each for each in allocation.options if resource.name in each.limits):
        # Another node may have another number of the job's slots.
        is_open = option.is_per_slot and (node.host != submission.host or not option.units)
        if limit.soft in (option.bytes, option.bytes_per_node) or (
            is_open and limit.soft % option.bytes == 0
        ):
            return option
    return None


def _scheduler_behind(resource: Resource, node: NodeReport, submission: Submission) -> str | None:
    """Return the one other than Slurm whose daemon the ranks have this hard limit from."""
    if submission.launcher == "flux":
        return "flux"
    allocation = allocation_of(submission, node.environment)
    # Only a rank that has the job's variables was started by the scheduler, and not through ssh.
    if not (allocation and allocation_of(Submission(), node.environment)):
        return None
    is_of_daemon = resource in _OF_EXECD or (
        allocation.scheduler != "sge" and resource not in (ADDRESS_SPACE, DATA_SIZE)
    )
    return allocation.scheduler if is_of_daemon else None


def _soft(resource: Resource, limit: Limit, submission: Submission) -> str:
    shell = submission.limits.get(resource.name)
    if submission.launcher == "flux" and _is_passed_on_by_flux(resource, limit, submission):
        return "soft-limit-by-flux"
    if shell is None or shell.soft != limit.soft:
        return "soft-limit"
    if submission.launcher == "srun" and _is_propagated(resource.rlimit, submission):
        return "soft-limit-propagated"
    return "soft-limit-of-the-shell"


def _hard(resource: Resource, limit: Limit, node: NodeReport, submission: Submission) -> str:
    is_srun = submission.launcher == "srun"
    if resource is ADDRESS_SPACE and is_srun and _vsize_factor(submission) != "0":
        return "hard-limit-of-vsizefactor"
    # mpirun_rsh goes through ssh even inside an allocation.
    is_by_slurmd = node.host != submission.host and "SLURM_JOB_ID" in node.environment
    if is_srun or (is_by_slurmd and submission.launcher not in ("mpirun_rsh", "flux")):
        return "hard-limit-of-slurmd"
    if node.container and node.container_limits.get(resource.name, limit).hard != limit.hard:
        return "hard-limit-of-a-script"
    if node.container in ("docker", "podman"):
        return "hard-limit-of-the-container"
    if scheduler := _scheduler_behind(resource, node, submission):
        return f"hard-limit-of-{scheduler}"
    is_remote = submission.host is not None and node.host != submission.host
    return "hard-limit-of-a-daemon" if is_remote else "hard-limit-of-the-shell"


def _vsize_factor(submission: Submission) -> str:
    return submission.slurm.get("VSizeFactor", "0").partition(" ")[0]


def _is_passed_on_by_flux(resource: Resource, limit: Limit, submission: Submission) -> bool:
    """Whether Flux passed the limit on, as it does all but memlock unless --rlimit differs."""
    words = " ".join(submission.command).lower()
    rules = ",".join(re.findall(r"--rlimit[= ](\S+)", words)).split(",")
    name, shell = resource.rlimit.lower(), submission.limits.get(resource.name)
    if any(rule.startswith(f"{name}=") for rule in rules):
        return True
    is_passed = name in rules or not (resource is MEMLOCK or {"-*", f"-{name}"} & set(rules))
    return is_passed and shell is not None and shell.soft == limit.soft


def _is_propagated(rlimit: str, submission: Submission) -> bool:
    for word in submission.command:
        if word.startswith("--propagate"):
            return bool({"", "ALL", rlimit} & set(word.partition("=")[2].upper().split(",")))
    if (kept_back := submission.slurm.get("PropagateResourceLimitsExcept")) is not None:
        return not {"ALL", rlimit} & set(kept_back.split(","))
    propagated = submission.slurm.get("PropagateResourceLimits", "ALL")
    return bool({"ALL", rlimit} & set(propagated.split(",")))
