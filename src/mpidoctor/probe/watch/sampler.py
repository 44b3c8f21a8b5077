"""Sample the ranks within a budget of processor time and of record size."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from .. import procfs
from ..records.watch import Exit, Process, Sample, Usage
from ..system import System
from . import usage
from .clock import Clock
from .family import environment_of, is_contained
from .journal import Journal
from .process import WatchedProcess
from .usage import Mappings, NodeMeter

if TYPE_CHECKING:
    from ..container import ContainerView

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


class Sampler:
    def __init__(self, journal: Journal, meter: NodeMeter, clock: Clock) -> None:
        self._journal, self._meter, self._clock = journal, meter, clock
        self.next_time = self._counts_due = time.monotonic()
        self._written_age = 0.0
        self._written_resident = 0
        self._spare_samples = 20.0
        self._unwritten: Sample | None = None
        self._descriptions: dict[int, Process] = {}
        # The code that the first MPI process was last seen to have mapped.
        self.libraries: set[str] = set()
        # What it saw of its container, if it was in one.
        self.view: ContainerView | None = None

    def sample(self, processes: Iterable[WatchedProcess]) -> None:
        now, cpu = time.monotonic(), time.thread_time()
        # A job script's short helpers are not worth a row.
        watched = [each for each in processes if each.is_first or now - each.started > 0.05]
        seconds = self._clock.seconds()
        for process in watched:
            process.usage = usage.usage_of(process.pid, usage.read_status(process.pid))
        node = self._meter.read()
        wait = min(max(_SHORTEST_SECONDS, seconds * _AGE_STEP), _LONGEST_SECONDS)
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
        self._unwritten = Sample(seconds, node, [each.usage for each in watched if each.usage])
        if self._is_worth_keeping(self._unwritten):
            self.flush()

    def flush(self) -> None:
        """Write the newest sample, if it was thinned away."""
        sample, self._unwritten = self._unwritten, None
        if sample:
            self._written_age, self._written_resident = sample.seconds, _resident_kib(sample)
            self._journal.write(sample)

    def _is_worth_keeping(self, sample: Sample) -> bool:
        if sample.seconds - self._written_age >= self._written_age * _AGE_STEP:
            self._spare_samples = min(self._spare_samples + 0.25, 20)
            return True
        change = abs(_resident_kib(sample) - self._written_resident)
        is_sudden = change > _SUDDEN_CHANGE * self._written_resident
        if is_sudden and self._spare_samples >= 1:
            self._spare_samples -= 1
            return True
        return False

    def _count(self, process: WatchedProcess) -> None:
        if process.usage:
            mappings = Mappings(process.pid)
            process.usage = _with_counts(process.usage, mappings, usage.descriptors(process.pid))
            self._notice_libraries(process, mappings)
        self.describe(process)

    def runs_mpi(self, process: WatchedProcess) -> bool:
        """Whether it has an MPI library mapped now: a short life can fall between two samples."""
        self._notice_libraries(process, Mappings(process.pid))
        return process.is_mpi

    def _notice_libraries(self, process: WatchedProcess, mappings: Mappings) -> None:
        if any(map(_MPI_LIBRARY.search, mappings.libraries)):
            process.is_mpi = True
            if len(mappings.libraries) > len(self.libraries):
                self._keep_libraries(process, mappings.libraries)

    def _keep_libraries(self, process: WatchedProcess, libraries: set[str]) -> None:
        """Never a container's paths without its root, or the host's files would be read."""
        contained = is_contained(process.pid)
        if contained:
            from ..container import look_inside

            with contextlib.suppress(OSError):
                self.view = look_inside(process.pid, environment_of("self"))
                self.libraries = libraries
        elif contained is False or process.is_traced:
            self.libraries, self.view = libraries, None

    def describe(self, process: WatchedProcess) -> None:
        """Write who a process is and what limits it has, whenever that changes."""
        process.is_described = True
        limits = procfs.limits(System(), process.pid)
        command = process.command()
        row = Process(
            pid=process.pid,
            rank=process.rank,
            command=command,
            limits=limits,
            is_traced=process.is_traced,
            is_mpi=process.is_mpi,
            is_wrapper=bool(_SHELLS.fullmatch(command)),
        )
        if limits and row != self._descriptions.get(process.pid):
            self._descriptions[process.pid] = row
            self._journal.write(row)

    def record_exit(
        self, process: WatchedProcess, row: Exit, status: int | None, in_detail: bool
    ) -> None:
        """Write an exit. With a status the process is held, so its last state is added."""
        if status is not None:
            row = self._with_last_state(process, row, status, in_detail)
        self.flush()
        self._journal.write(row)
        self._descriptions.pop(process.pid, None)

    def _with_last_state(
        self, process: WatchedProcess, row: Exit, status: int, in_detail: bool
    ) -> Exit:
        # A process that went on to exit with 0 had handled its signal.
        fault = process.fault if status else None
        memory = usage.read_status(process.pid)
        last = usage.usage_of(process.pid, memory)
        mappings = Mappings(process.pid, in_detail, fault.address if fault else None)
        open_files = usage.descriptors(process.pid)
        self._notice_libraries(process, mappings)
        self.describe(process)
        signal = status & 0x7F
        row = replace(
            row,
            code=None if signal else status >> 8,
            signal=signal or None,
            usage=_with_counts(last, mappings, open_files) if last else None,
            peak_resident_kib=memory.get(b"VmHWM"),
            peak_virtual_kib=memory.get(b"VmPeak"),
        )
        if fault:
            row = replace(
                row,
                node=fault.node,
                fault_signal=fault.signal,
                fault_seconds=fault.seconds,
                fault_address=fault.address,
                fault_file=mappings.file_at_address,
            )
        if in_detail:
            row = replace(
                row,
                mapping_groups=mappings.largest_groups(),
                descriptor_kinds=usage.descriptor_kinds(process.pid, open_files or []),
                user_tasks=process.user_tasks,
                thread_stacks=mappings.thread_stacks,
            )
        return row


def _resident_kib(sample: Sample) -> int:
    return sum(each.resident_kib or 0 for each in sample.processes)


def _with_counts(reading: Usage, mappings: Mappings, open_files: list[str] | None) -> Usage:
    descriptors = len(open_files) if open_files else None
    return reading._replace(mappings=mappings.count, descriptors=descriptors)
