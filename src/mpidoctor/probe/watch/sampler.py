"""Sample the ranks within a budget of processor time and of record size."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterable

from .. import procfs
from ..system import Json, System
from . import usage
from .family import environment_of, is_contained
from .journal import Journal
from .usage import DESCRIPTORS, MAPPINGS, RESIDENT, Mappings, NodeMeter, Usage

_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.1, 5.0
# Of one core, for the cheap readings and for those whose cost grows with the rank.
_STATUS_SHARE, _COUNTS_SHARE = 0.004, 0.002
# On a slow or emulated processor the budget gives way, or growth would go unseen.
_SECONDS_A_PROCESS, _COUNTS_SECONDS_A_PROCESS = 0.03, 1.0
# A sample is kept when the job has grown older by this share, so a day keeps about a thousand.
_AGE_STEP = 0.01
_SUDDEN_CHANGE = 0.1
_MPI_LIBRARY = re.compile(r"/libmpi(?:ch|_cray|_gnu|_intel|_abi)?[\w]*\.so")
_SHELLS = re.compile(r"(?:ba|da|z|k|t?c)?sh|env|time|timeout|sleep|numactl|taskset")


class Process:
    """A rank's first process, or a descendant of it."""

    def __init__(self, pid: int, rank: int | None, is_first: bool, is_traced: bool) -> None:
        self.pid, self.rank, self.is_first, self.is_traced = pid, rank, is_first, is_traced
        self.started = time.monotonic()
        self.is_mpi = False
        self.is_described = False
        self.last: Usage | None = None
        # A fatal signal's number and address, and the node as it was before any clean-up.
        self.fault: tuple[int, int | None, Json] | None = None

    def command(self) -> str:
        return os.fsdecode(usage.read_bytes(f"/proc/{self.pid}/comm")).strip()


class Sampler:
    def __init__(self, journal: Journal, meter: NodeMeter) -> None:
        self._journal, self.meter = journal, meter
        self._started = time.monotonic()
        self.next_time = self._counts_due = self._started
        self._written_age = 0.0
        self._written_resident = 0
        self._spare_samples = 20.0
        self._unwritten: Json | None = None
        self._descriptions: dict[int, Json] = {}
        # The code that the first MPI process was last seen to have mapped.
        self.libraries: set[str] = set()
        # What it saw of its container, if it was in one.
        self.view: Json | None = None

    def age(self) -> float:
        return round(time.monotonic() - self._started, 3)

    def sample(self, processes: Iterable[Process]) -> None:
        now, cpu = time.monotonic(), time.thread_time()
        # A job script's short helpers are not worth a row.
        watched = [each for each in processes if each.is_first or now - each.started > 0.05]
        for process in watched:
            process.last = usage.usage_row(process.pid, usage.read_status(process.pid))
        row = {"type": "sample", "seconds": self.age(), "node": self.meter.read()}
        wait = min(max(_SHORTEST_SECONDS, self.age() * _AGE_STEP), _LONGEST_SECONDS)
        affordable = (time.thread_time() - cpu) / _STATUS_SHARE
        self.next_time = now + max(wait, min(affordable, 0.2 + _SECONDS_A_PROCESS * len(watched)))
        if now >= self._counts_due or not all(each.is_described for each in watched):
            cpu = time.thread_time()
            for process in watched:
                if now >= self._counts_due or not process.is_described:
                    self._count(process)
            affordable = (time.thread_time() - cpu) / _COUNTS_SHARE
            longest = _COUNTS_SECONDS_A_PROCESS * len(watched)
            self._counts_due = max(self._counts_due, now + min(affordable, longest))
        row["processes"] = rows = [each.last for each in watched if each.last]
        self._unwritten = row
        if self._is_worth_keeping(sum(each[RESIDENT] or 0 for each in rows)):
            self.flush()

    def flush(self) -> None:
        """Write the newest sample, if it was thinned away."""
        row, self._unwritten = self._unwritten, None
        if row:
            self._written_age = row["seconds"]
            self._written_resident = sum(each[RESIDENT] or 0 for each in row["processes"])
            self._journal.write(row)

    def _is_worth_keeping(self, resident: int) -> bool:
        if self.age() - self._written_age >= self._written_age * _AGE_STEP:
            self._spare_samples = min(self._spare_samples + 0.25, 20)
            return True
        is_sudden = abs(resident - self._written_resident) > _SUDDEN_CHANGE * self._written_resident
        if is_sudden and self._spare_samples >= 1:
            self._spare_samples -= 1
            return True
        return False

    def _count(self, process: Process) -> None:
        if process.last:
            mappings, open_files = Mappings(process.pid), usage.descriptors(process.pid)
            process.last[MAPPINGS] = mappings.count
            process.last[DESCRIPTORS] = len(open_files) if open_files else None
            self._notice_libraries(process, mappings)
        self.describe(process)

    def runs_mpi(self, process: Process) -> bool:
        """Looks again, since a short life can fall between two samples."""
        self._notice_libraries(process, Mappings(process.pid))
        return process.is_mpi

    def _notice_libraries(self, process: Process, mappings: Mappings) -> None:
        if any(map(_MPI_LIBRARY.search, mappings.libraries)):
            process.is_mpi = True
            if len(mappings.libraries) > len(self.libraries):
                self._keep_libraries(process, mappings.libraries)

    def _keep_libraries(self, process: Process, libraries: set[str]) -> None:
        """Never a container's paths without its root, or the host's files would be read."""
        contained = is_contained(process.pid)
        if contained:
            from ..container import look_inside

            with contextlib.suppress(OSError):
                self.view = look_inside(process.pid, environment_of("self"))
                self.libraries = libraries
        elif contained is False or process.is_traced:
            self.libraries, self.view = libraries, None

    def describe(self, process: Process) -> None:
        """Write who a process is and what limits it has, whenever that changes."""
        process.is_described = True
        limits = procfs.limits(System(), process.pid)
        command = process.command()
        row = {"type": "process", "pid": process.pid, "rank": process.rank, "command": command}
        row.update(limits=limits, is_traced=process.is_traced, is_mpi=process.is_mpi)
        row["is_wrapper"] = bool(_SHELLS.fullmatch(command))
        if limits and row != self._descriptions.get(process.pid):
            self._descriptions[process.pid] = row
            self._journal.write(row)

    def record_exit(
        self, process: Process, status: int | None, node: Json, in_detail: bool
    ) -> None:
        """With a status the process is held, and can still be read. Without, it is gone."""
        row: Json = {"type": "exit", "pid": process.pid, "seconds": self.age(), "node": node}
        if status is not None:
            row.update(self._last_state(process, status, in_detail))
        self.flush()
        self._journal.write(row)
        self._descriptions.pop(process.pid, None)

    def _last_state(self, process: Process, status: int, in_detail: bool) -> Json:
        fault_signal, address, node = process.fault or (None, None, {})
        state: Json = {"signal": status & 0x7F} if status & 0x7F else {"code": status >> 8}
        memory = usage.read_status(process.pid)
        last = usage.usage_row(process.pid, memory)
        mappings, open_files = (
            Mappings(process.pid, in_detail, address),
            usage.descriptors(process.pid),
        )
        self._notice_libraries(process, mappings)
        self.describe(process)
        if last:
            last[MAPPINGS], last[DESCRIPTORS] = (
                mappings.count,
                len(open_files) if open_files else None,
            )
        state.update(usage=last, peak_resident_kib=memory.get(b"VmHWM"))
        state["peak_virtual_kib"] = memory.get(b"VmPeak")
        if status and fault_signal:
            state.update(fault_signal=fault_signal, fault_file=mappings.file_at_address, node=node)
        if in_detail:
            state["mapping_groups"] = mappings.largest_groups()
            state["descriptor_kinds"] = usage.descriptor_kinds(process.pid, open_files or [])
        return state
