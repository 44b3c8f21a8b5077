"""The CPUs that a job may use on this node."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from ..cgroups import cgroup_folders
from ..cpu_lists import parse_cpus
from ..system import System, parse_count

_CPUS = "/sys/devices/system/cpu"
# Slurm, PBS, LSF, Grid Engine, Flux, OAR and HTCondor.
_IN_ALLOCATION = """SLURM_JOB_ID PBS_JOBID LSB_JOBID SGE_JOB_SPOOL_DIR FLUX_JOB_ID OAR_JOB_ID
_CONDOR_SLOT"""


class Allotment:
    def __init__(
        self, system: System, pid: int, environment: Mapping[str, str], own_mask: set[int]
    ) -> None:
        """`pid` and `environment` are a rank's. `own_mask` serves where no cpuset can be read."""
        folders = cgroup_folders(system, pid, ("cpu", "cpuset"))
        cpuset = _cpuset(system, folders) or frozenset(own_mask)
        self.is_in_allocation = any(name in environment for name in _IN_ALLOCATION.split())
        self.is_confined = cpuset < parse_cpus(system.text(f"{_CPUS}/online"))
        self.cpus = cpuset - parse_cpus(system.text(f"{_CPUS}/isolated"))
        self.granted = min([*_quotas(system, folders), *_slurms_counts(environment)], default=None)
        # The hardware threads of each core, those outside the cpuset too.
        self.cores: list[frozenset[int]] = []
        left = set(self.cpus)
        while left:
            cpu = min(left)
            siblings = system.text(f"{_CPUS}/cpu{cpu}/topology/thread_siblings_list")
            self.cores.append(parse_cpus(siblings) | {cpu})
            left -= self.cores[-1]


def _cpuset(system: System, folders: list[str]) -> frozenset[int]:
    """A Slurm step may have been given less than its job, whose cgroup is the one above it."""
    jobs = [os.path.dirname(each) for each in folders if re.search(r"/step_\w+$", each)]
    names = ("cpuset.cpus.effective", "cpuset.effective_cpus", "effective_cpus")
    sets = (parse_cpus(system.text(f"{each}/{name}")) for each in jobs + folders for name in names)
    return next(filter(None, sets), frozenset())


def _quotas(system: System, folders: list[str]) -> Iterator[int]:
    """The whole CPUs that each limit on processor time is worth, as from `docker --cpus`."""
    for folder in folders:
        in_v1 = (system.text(f"{folder}/cpu.cfs_{name}_us") or "" for name in ("quota", "period"))
        words = (system.text(f"{folder}/cpu.max") or " ".join(in_v1)).partition(" ")
        quota, period = parse_count(words[0]), parse_count(words[2])
        if quota and period:
            yield quota // period


def _slurms_counts(environment: Mapping[str, str]) -> list[int]:
    """Of each node, from "72(x2),36". The step's own count serves where the job's is not told."""
    stated = environment.get("SLURM_JOB_CPUS_PER_NODE") or environment.get("SLURM_CPUS_ON_NODE")
    return [int(count) for count in re.findall(r"(?:^|,)([0-9]{1,6})", stated or "")]
