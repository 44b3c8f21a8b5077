"""What the ranks' own status does not tell of a job's memory on its node."""

from __future__ import annotations

import contextlib
import os
import re
import time

from ..records.watch import CgroupMemory, Sample
from ..system import read_bytes

# Reading smaps_rollup walks a process's page tables, which takes milliseconds for a gigabyte.
_SHARE_OF_A_CORE, _FIRST_SECONDS = 0.0002, 0.05
# Shared pages are counted when that can change the total by so much, and the last count is so old.
_WORTH_SHARE, _CHANGED_SHARE = 0.02, 0.03
# The job's other processes are read at this age, and whenever it is so many times as old.
_OTHERS_SECONDS, _OTHERS_STEP = 0.5, 4
# Slurm's steps lie in their job's cgroup. PBS and LSF name theirs after the job.
_OF_A_JOB = re.compile(r".*(?=/step_\w+)|.*/pbs_jobs\.service/jobid/[^/]+|.*/lsf/[^/]+/job\.[^/]+")


def _number(text: bytes, name: bytes) -> int:
    found = re.search(rb"(?:^|\n)%s:?\s+(\d+)" % name, text)
    return int(found[1]) if found else 0


class CgroupMeter:
    def __init__(self, folders: list[str], pid: int | str = "self") -> None:
        """`folders` are the cgroups of this process, innermost first."""
        jobs = [found[0] for found in map(_OF_A_JOB.match, folders) if found]
        kinds = (("current", "peak", b""), ("usage_in_bytes", "max_usage_in_bytes", b"total_"))
        self._folder = ""
        for folder in jobs + folders:
            for used, peak, prefix in kinds:
                if not self._folder and os.path.exists(f"{folder}/memory.{used}"):
                    self._folder, self._names, self._prefix = folder, (used, peak), prefix
        self._is_jobs = self._folder in jobs
        self._first_peak: int | None = None
        self._membership = read_bytes(f"/proc/{pid}/cgroup")

    def check_member(self, pid: int) -> None:
        """A rank that was moved, as by a container's runtime, makes the readings worthless."""
        if self._folder and not self._is_jobs:
            membership = read_bytes(f"/proc/{pid}/cgroup")
            self._folder = "" if membership not in (b"", self._membership) else self._folder

    def read(self) -> CgroupMemory | None:
        """None also while the peak of a cgroup that others share dates from before the job."""
        if not self._folder:
            return None
        peak = self._kib(self._names[1])
        if self._first_peak is None:
            self._first_peak = peak
        elif peak == self._first_peak and not self._is_jobs:
            return None
        used, stat = self._kib(self._names[0]), read_bytes(f"{self._folder}/memory.stat")
        active, inactive, shared = (
            _number(stat, self._prefix + name) >> 10
            for name in (b"active_file", b"inactive_file", b"shmem")
        )
        cached = active + inactive
        reading = CgroupMemory(max(0, used - cached), cached, shared, peak or None, self._is_jobs)
        return reading if used and stat else None

    def _kib(self, name: str) -> int:
        return int(read_bytes(f"{self._folder}/memory.{name}") or 0) >> 10


class SeldomReader:
    """Makes the readings that cost too much for every sample."""

    def __init__(self) -> None:
        self._spent_seconds = 0.0
        self._mapped_before = self._mapped_when_counted = 0
        self._others_due = _OTHERS_SECONDS

    def read(self, sample: Sample) -> dict[str, int]:
        """The fields to add to this sample; mostly none."""
        cpu = time.thread_time()
        if self._spent_seconds > _FIRST_SECONDS + _SHARE_OF_A_CORE * sample.seconds:
            return {}
        found = self._shared_once(sample)
        if sample.processes and sample.seconds >= self._others_due:
            self._others_due = sample.seconds * _OTHERS_STEP
            found.update(_others([each.pid for each in sample.processes]))
        self._spent_seconds += time.thread_time() - cpu if found else 0
        return found

    def _shared_once(self, sample: Sample) -> dict[str, int]:
        parts = {each.pid: each.shared_kib for each in sample.processes if each.shared_kib}
        mapped, before = sum(parts.values()), self._mapped_before
        self._mapped_before = mapped
        private = sum(each.anonymous_kib or 0 for each in sample.processes)
        is_worth = mapped - max(parts.values(), default=0) > _WORTH_SHARE * (private + mapped)
        is_new = abs(mapped - self._mapped_when_counted) > _CHANGED_SHARE * mapped
        # While pages are being mapped, the processes' shares of them do not add up.
        if not (is_worth and is_new and abs(mapped - before) <= _CHANGED_SHARE * mapped):
            return {}
        self._mapped_when_counted, once = mapped, 0
        for pid in parts:
            # From Linux 5.3. A process that has none has ended, or unmapped them.
            if not (share := _number(read_bytes(f"/proc/{pid}/smaps_rollup"), b"Pss_Shmem")):
                return {}
            once += share
        after = sum(_number(read_bytes(f"/proc/{pid}/status"), b"RssShmem") for pid in parts)
        return {"shared_once_kib": once} if abs(after - mapped) <= _CHANGED_SHARE * mapped else {}


def _others(watched: list[int]) -> dict[str, int]:
    """The memory of the user's unwatched processes that are of the same Slurm job and node."""
    marks = re.compile(rb"(?:^|\0)((?:SLURM_JOB_ID|SLURMD_NODENAME)=[^\0]*)")
    ours = set(marks.findall(read_bytes(f"/proc/{watched[0]}/environ")))
    if len(ours) < 2:
        return {}
    anonymous = resident = 0
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if int(name) in watched or os.stat(f"/proc/{name}").st_uid != os.getuid():
                continue
            if ours == set(marks.findall(read_bytes(f"/proc/{name}/environ"))):
                status = read_bytes(f"/proc/{name}/status")
                anonymous += _number(status, b"RssAnon")
                resident += _number(status, b"VmRSS")
    return {"others_anonymous_kib": anonymous, "others_resident_kib": resident}
