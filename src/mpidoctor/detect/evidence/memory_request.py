"""The memory that a job asked for on a node, and the size that it should ask for."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from mpidoctor.detect.evidence.directives import directive, syntax_of
from mpidoctor.probe.system import parse_count
from mpidoctor.record.allocation import Allocation
from mpidoctor.record.nodesets import expand_nodes
from mpidoctor.record.watch import Watch

_MIB, _GIB = 1 << 20, 1 << 30
# Runs of one job differ by a few percent, and its code and cached files need some room too.
MARGIN = 0.2
# mpidoctor's own judging, once the ranks have ended, must fit too.
_LEAST_BYTES = 200 * _MIB
# The share of a node's memory that a site is likely to give to jobs.
_FOR_JOBS = 0.95
# A cgroup that holds no more as the ranks start has only the job in it.
_EMPTY_BYTES = 256 * _MIB


class Request(NamedTuple):
    bytes: int
    # The option that set it, such as --mem or --mem-per-cpu; None for a cgroup's limit.
    option: str | None
    # The CPUs, GPUs or slots by which the option's value was multiplied.
    units: float = 1
    # Under another scheduler than Slurm.
    allocation: Allocation | None = None


def request_of(watch: Watch, allocation: Allocation | None) -> Request | None:
    """Return what the job asked for, or else the limit of a cgroup that holds only the job."""
    stated = _slurms_request(_of_component(watch), watch) or allocated_request(allocation)
    # Many sites take a limit on address space for the request. No resident size can replace it.
    virtual = allocation.virtual_option if allocation else None
    limits = [cgroup_limit(watch), virtual.bytes_per_node if virtual else None]
    limit = min(filter(None, limits), default=None)
    return stated or (Request(limit, None) if limit else None)


def allocated_request(allocation: Allocation | None) -> Request | None:
    option = allocation.resident_option if allocation else None
    if not (option and option.units and option.bytes_per_node):
        return None
    return Request(option.bytes_per_node, option.name, option.units, allocation)


def cgroup_limit(watch: Watch) -> int | None:
    state = watch.start.node if watch.start else None
    levels = [each for each in state.cgroups if each.resource == "memory"] if state else []
    own = (
        each.limit
        for each in levels
        if re.search(r"/(?:job|step)_\w+", each.path) or (each.used or 0) <= _EMPTY_BYTES
    )
    total = watch.report and watch.report.memory.get("MemTotal")
    return min((limit for limit in own if 0 < limit < (total or math.inf)), default=None)


def is_under_slurm(watch: Watch) -> bool:
    return bool(watch.report and "SLURM_JOB_ID" in watch.report.environment)


def size_to_request(counted_bytes: float) -> int:
    """Return a peak plus the margin, rounded up to a size that one would type."""
    wanted = max(counted_bytes * (1 + MARGIN), _LEAST_BYTES)
    step = _GIB if wanted > 10_000 * _MIB else 100 * _MIB if wanted > 1000 * _MIB else 50 * _MIB
    return math.ceil(round(wanted / step, 6)) * step


def size_to_retry(reached_bytes: int, limit_bytes: int, node_bytes: int | None) -> int | None:
    """Return what to try after a kill: twice what it had. None if the node has not much more."""
    had = max(reached_bytes, limit_bytes)
    sizes = (size_to_request(2 * had / (1 + MARGIN)), size_to_request(had))
    return next((size for size in sizes if size < _FOR_JOBS * (node_bytes or math.inf)), None)


def request_line(size_bytes: int, request: Request | None) -> str:
    """Return the directive for this size a node, in the form in which the job made its request."""
    _, name, units, allocation = request or Request(0, None)
    option = allocation.option(name) if allocation else None
    form = option.form if option else f"{name or '--mem'}=SIZE"
    return directive(syntax_of(allocation), form, size_bytes / units)


def kills_by_accounting(settings: Mapping[str, str]) -> bool | None:
    """Whether Slurm polls a job's memory and ends it for too much. None if that is not known."""
    if "JobAcctGatherFrequency" not in settings and "JobAcctGatherType" not in settings:
        return None
    is_gathered = not settings.get("JobAcctGatherType", "none").endswith("none")
    return is_gathered and "overmemorykill" in settings.get("JobAcctGatherParams", "").lower()


def polling_seconds(settings: Mapping[str, str]) -> int:
    """From "30" or "energy=60,task=30"."""
    stated = re.search(r"(?:^|task=)([0-9]{1,6})", settings.get("JobAcctGatherFrequency", ""))
    return int(stated[1]) if stated else 30


def _of_component(watch: Watch) -> Mapping[str, str]:
    """Return this node's variables. In a heterogeneous job the plain ones are the first part's."""
    variables = watch.report.environment if watch.report else {}
    lists = [name for name in variables if name.startswith("SLURM_JOB_NODELIST_HET_GROUP_")]
    if not lists:
        return variables
    own = [name for name in lists if watch.name in expand_nodes(variables[name])]
    # Components that share a node have a limit each, and the watcher does not tell them apart.
    if len(own) != 1:
        return {}
    suffix = own[0].removeprefix("SLURM_JOB_NODELIST")
    shared = {name: value for name, value in variables.items() if name.endswith("_ON_NODE")}
    return shared | {k.removesuffix(suffix): v for k, v in variables.items() if k.endswith(suffix)}


def _slurms_request(variables: Mapping[str, str], watch: Watch) -> Request | None:
    """None also for --mem=0, which asks for whatever the node has."""

    def number(name: str) -> int:
        return parse_count(variables.get(f"SLURM_{name}", "")) or 0

    if number("MEM_PER_NODE"):
        return Request(number("MEM_PER_NODE") * _MIB, "--mem")
    # Such as "72(x2),36". It does not say which node this is, but a step may have fewer CPUs.
    counts = set(re.findall(r"(?:^|,)([0-9]{1,6})", variables.get("SLURM_JOB_CPUS_PER_NODE", "")))
    cpus = int(min(counts)) if len(counts) == 1 else number("CPUS_ON_NODE")
    cpus = cpus or next((each.granted_cpus for each in watch.cores if each.granted_cpus), 0)
    for unit, units in (("CPU", cpus), ("GPU", number("GPUS_ON_NODE"))):
        if size := number(f"MEM_PER_{unit}") * units * _MIB:
            return Request(size, f"--mem-per-{unit.lower()}", units)
    return None
