"""A job as `qstat -f` of PBS or Torque prints it."""

from __future__ import annotations

import contextlib
import re
import time
from collections import Counter
from typing import NamedTuple

from mpidoctor.probe.resources import ADDRESS_SPACE, DATA_SIZE
from mpidoctor.record.allocation import Allocation, MemoryOption
from mpidoctor.record.job import JobAccount
from mpidoctor.schedulers.accounts import account_of, existing, seconds_of, size_of

# JOB_EXEC_* in openpbs src/include/job.h and torque src/include/pbs_job.h.
_ENDINGS = {
    "pbs": {-14: "NODE_FAIL", -20: "NODE_FAIL", -24: "CANCELLED", -25: "CANCELLED"}
    | {-28: "TIMEOUT", -29: "TIMEOUT"},
    "torque": {-11: "TIMEOUT", -12: "TIMEOUT"},
}
_RESIDENT, _VIRTUAL = ("mem", "pmem"), ("vmem", "pvmem")
_MEMORY_KILLS = {
    ("pbs", -26): _VIRTUAL,
    ("pbs", -27): _RESIDENT,
    ("torque", -10): _VIRTUAL + _RESIDENT,
}
# 256 plus SIGKILL or SIGTERM: by qdel, and in older releases also for any limit.
_SIGNALLED = (265, 271)
_TERMINATED = "91"
_NOT_ENDED = {"R": "RUNNING", "B": "RUNNING", "E": "COMPLETING", "S": "SUSPENDED"}


def read_jobs(text: str, scheduler: str) -> list[PbsJob]:
    """Return each job of the output, in which a long value goes on after a tab."""
    jobs = []
    for block in re.split(r"^Job Id: *", text.replace("\n\t", ""), flags=re.M)[1:]:
        fields = {k.lower(): v for k, v in re.findall(r"^ +([\w.]+) = (.*)", block, re.M)}
        jobs.append(PbsJob(block.partition("\n")[0].strip(), fields, scheduler))
    return jobs


class PbsJob(NamedTuple):
    id: str
    # By names in lower case, in which the two differ.
    fields: dict[str, str]
    scheduler: str

    def account(self) -> JobAccount:
        letter, status = self.fields.get("job_state", ""), self._status
        killed_for = None
        if letter not in ("F", "C", "X"):
            state = _NOT_ENDED.get(letter, "PENDING")
            told = state.lower()
        else:
            killed_for = self._killed_for()
            state = "OUT_OF_MEMORY" if killed_for in _RESIDENT else self._ending()
            told = "finished" if status is None else f"finished with exit status {status}"
            told += self._reason(state, killed_for)
        return account_of(
            self.id.partition(".")[0],
            state,
            told,
            self.allocation(),
            self._hosts,
            killed_for=killed_for,
            resident_bytes=size_of(self._used("mem")),
            virtual_bytes=size_of(self._used("vmem")),
        )

    def outputs(self) -> list[str]:
        paths = (self.fields.get(name, "") for name in ("output_path", "error_path"))
        return existing(re.sub(r"^[\w.-]+:", "", path) for path in paths)

    def allocation(self) -> Allocation:
        options = (self._in_chunks(name) or self._job_wide(name) for name in _RESIDENT + _VIRTUAL)
        return Allocation(self.scheduler, [each for each in options if each])

    def seconds_left(self, now: float) -> float | None:
        limit = seconds_of(self._asked("walltime"))
        if left := seconds_of(self.fields.get("walltime.remaining")):
            return left
        # The time used is only as new as the node's last report, which may be minutes old.
        used = seconds_of(self._used("walltime")) or 0
        with contextlib.suppress(ValueError):
            used = max(used, now - time.mktime(time.strptime(self.fields.get("stime", ""))))
        return max(limit - used, 0) if limit else None

    def _asked(self, resource: str) -> str:
        return self.fields.get(f"resource_list.{resource}", "")

    def _used(self, resource: str) -> str:
        return self.fields.get(f"resources_used.{resource}", "")

    @property
    def _status(self) -> int | None:
        text = self.fields.get("exit_status", "")
        return int(text) if re.fullmatch(r"-?[0-9]{1,9}", text) else None

    @property
    def _hosts(self) -> list[str]:
        """One for each chunk, from n1/0*8+n2/0*8."""
        return re.findall(r"(?:^|\+)([\w.-]+)/", self.fields.get("exec_host", ""))

    def _is_over(self, resource: str) -> bool:
        limit = size_of(self._asked(resource))
        return bool(limit and (size_of(self._used(resource)) or 0) > limit)

    def _killed_for(self) -> str | None:
        """Torque has one status for all four, so the figures must tell."""
        names = _MEMORY_KILLS.get((self.scheduler, self._status or 0), ())
        asked = [name for name in names if self._asked(name)]
        over = [name for name in asked if self._is_over(name)]
        if self.scheduler == "pbs":
            return next(iter([*over, *asked, *names]), None)
        return over[0] if over else asked[0] if len(asked) == 1 else None

    def _ending(self) -> str:
        status = self._status
        if status in _ENDINGS[self.scheduler]:
            return _ENDINGS[self.scheduler][status or 0]
        if status in _SIGNALLED and self._has_used_its_time:
            return "TIMEOUT"
        is_deleted = self.fields.get("substate") == _TERMINATED
        if self.scheduler == "torque":
            is_deleted = status in (None, 271) and not any(map(self._is_over, ("mem", "vmem")))
        return "CANCELLED" if is_deleted else "FAILED" if status else "COMPLETED"

    @property
    def _has_used_its_time(self) -> bool:
        limit = seconds_of(self._asked("walltime"))
        return bool(limit and (seconds_of(self._used("walltime")) or 0) >= limit)

    def _reason(self, state: str, killed_for: str | None) -> str:
        if killed_for:
            return f", over its {killed_for}"
        if state == "TIMEOUT":
            name = "cput" if self._status in (-28, -12) else "walltime"
            return f", at its limit of {name}={self._asked(name)}"
        if state == "CANCELLED":
            return ", over its ncpus" if self._status in (-24, -25) else ", deleted"
        return ", on losing a node" if state == "NODE_FAIL" else ""

    def _in_chunks(self, name: str) -> MemoryOption | None:
        """Return it for the largest chunk of a select, such as 1:mem=4gb+8:ncpus=32:mem=64gb."""
        chunks = self._asked("select").split("+")
        pattern = re.compile(rf"(?<![^:]){name}=([^:]*)")
        sizes = [size_of("".join(pattern.findall(chunk)[:1])) or 0 for chunk in chunks]
        if not (largest := max(sizes)):
            return None
        counts = [int(next(iter(re.findall(r"^([0-9]{1,6}):", x)), 1)) for x in chunks]
        each = [size for size, count in zip(sizes, counts) for _ in range(count)]
        on_host: Counter[str] = Counter()
        for host, size in zip(self._hosts, each):
            on_host[host] += size
        chunks = [
            pattern.sub(f"{name}=SIZE", x) if size == largest else x
            for x, size in zip(chunks, sizes)
        ]
        # A record should not name nodes here, and the line should not tie a new job to them.
        form = re.sub(r":(?:host|vnode)=[^:+]*|[^\w:=+.-]", "", "+".join(chunks))
        units = max(on_host.values(), default=largest) / largest
        return self._option(name, f"-l select={form}", largest, units)

    def _job_wide(self, name: str) -> MemoryOption | None:
        if not (size := size_of(self._asked(name))):
            return None
        nodes = len(set(self._hosts))
        units = self._processes_per_node if name.startswith("p") else 1 / nodes if nodes else None
        return self._option(name, f"-l {name}=SIZE", size, units)

    @property
    def _processes_per_node(self) -> int | None:
        stated = re.findall(
            r"(?:ppn|mpiprocs)=([0-9]{1,6})", self._asked("nodes") or self._asked("select")
        )
        return max(map(int, stated), default=None)

    def _option(self, name: str, form: str, size: int, units: float | None) -> MemoryOption:
        """Both set RLIMIT_AS from vmem and pvmem, and Torque sets RLIMIT_DATA from the others."""
        limits = [DATA_SIZE.name] if self.scheduler == "torque" else []
        return MemoryOption(
            name=name,
            form=form,
            bytes=size,
            units=units,
            is_per_slot=name.startswith("p"),
            is_resident=name in _RESIDENT,
            limits=[ADDRESS_SPACE.name] if name in _VIRTUAL else limits,
        )
