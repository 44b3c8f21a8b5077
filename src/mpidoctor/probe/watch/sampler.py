"""Sample the ranks within a budget of processor time and of record size."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from .. import procfs
from ..environment import added_settings
from ..records.watch import Exit, Mapped, Process, Sample, Traffic, Usage
from ..system import System
from . import usage
from .clock import PARTING_SECONDS, Clock
from .family import environment_of, is_contained
from .footprint import SeldomReader
from .journal import Journal
from .process import WatchedProcess
from .sockets import TrafficMeter
from .usage import Mappings, NodeMeter

if TYPE_CHECKING:
    from ..container import ContainerView

_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.1, 5.0
# Of one core, for the cheap readings, for those whose cost grows with the rank, and for sockets.
_STATUS_SHARE, _COUNTS_SHARE, _TRAFFIC_SHARE = 0.001, 0.0003, 0.0002
# More for each while the job starts, since it may be short.
_STARTING_SHARE, _STARTING_SECONDS = 0.01, 3.0
_TRAFFIC_AGE_STEP = 0.3
# On a slow or emulated processor the budget gives way, or growth would go unseen.
_SECONDS_A_PROCESS, _COUNTS_SECONDS_A_PROCESS = 0.07, 1.5
# A sample is kept when the job has grown older by this share, so a day keeps about a thousand.
_AGE_STEP = 0.01
_SUDDEN_CHANGE = 0.1
_MPI_LIBRARY = re.compile(r"/libmpi(?:ch|_cray|_gnu|_intel|_abi)?[\w]*\.so")
_SHELLS = re.compile(r"(?:ba|da|z|k|t?c)?sh|env|time|timeout|sleep|numactl|taskset")


class Sampler:
    def __init__(self, journal: Journal, meter: NodeMeter, clock: Clock) -> None:
        self._journal, self._meter, self._clock = journal, meter, clock
        self.next_time = self._counts_due = self._traffic_due = time.monotonic()
        self._written_age = 0.0
        self._written_resident = 0
        self._spare_samples = 20.0
        self._unwritten: Sample | None = None
        self._descriptions: dict[int, int] = {}
        # The code that the first MPI process was last seen to have mapped.
        self.libraries: set[str] = set()
        self.libraries_changed = time.monotonic()
        self._seldom = SeldomReader()
        self._traffic_meter = TrafficMeter()
        self._traffic: Traffic | None = None
        # What it saw of its container, if it was in one.
        self.view: ContainerView | None = None
        # A process or thread that was seen with CUDA's driver library, or a GPU's device.
        self.gpu_user: int | None = None

    def sample(self, processes: Iterable[WatchedProcess]) -> None:
        now, cpu = time.monotonic(), time.thread_time()
        # A job script's short helpers are not worth a row.
        watched = [each for each in processes if each.is_first or now - each.started > 0.05]
        seconds = self._clock.seconds()
        for process in watched:
            self._read_usage(process)
        node = self._meter.read()
        wait = min(max(_SHORTEST_SECONDS, seconds * _AGE_STEP), _LONGEST_SECONDS)
        affordable = self._affordable(cpu, _STATUS_SHARE)
        self.next_time = now + max(wait, min(affordable, 0.1 + _SECONDS_A_PROCESS * len(watched)))
        if now >= self._counts_due:
            cpu = time.thread_time()
            for process in watched:
                self.count(process)
            longest = _COUNTS_SECONDS_A_PROCESS * len(watched)
            self._counts_due = now + min(self._affordable(cpu, _COUNTS_SHARE), longest)
        for process in (each for each in watched if not each.is_described):
            self.count(process)
        self._read_traffic(watched)
        self._unwritten = Sample(seconds, node, [each.usage for each in watched if each.usage])
        if added := self._seldom.read(self._unwritten):
            self._unwritten = replace(self._unwritten, **added)  # type: ignore[arg-type]
        if added or self._is_worth_keeping(self._unwritten):
            self.flush()

    def _affordable(self, cpu_before: float, share: float) -> float:
        """The pause after which work that has just been done may be done again."""
        cost = time.thread_time() - cpu_before
        is_starting = self._clock.seconds() + cost / _STARTING_SHARE < _STARTING_SECONDS
        return cost / (_STARTING_SHARE if is_starting else share)

    def _read_usage(self, process: WatchedProcess) -> None:
        before = process.usage
        status = usage.read_status(process.pid)
        process.usage = now = usage.usage_of(process.pid, status)
        if now and not status.get(b"CoreDumping"):  # By then, its handler has been taken away.
            process.caught_signals = status.get(b"SigCgt", 0) & usage.STANDARD_SIGNALS
        # Nothing reports an exec, but a shell that has become a program is soon much larger.
        if (
            before
            and now
            and not process.is_mpi
            and (now.virtual_kib or 0) > 2 * (before.virtual_kib or 0)
        ):
            process.is_described = False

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

    def count(self, process: WatchedProcess) -> None:
        """Read what costs more: a process's mappings, descriptors and limits."""
        self._meter.cgroup.check_member(process.pid)
        self._meter.kills.check_member(process.pid)
        mappings = Mappings(process.pid)
        if process.usage:
            process.usage = _with_counts(process.usage, mappings, usage.descriptors(process.pid))
        self._notice_libraries(process, mappings, process.pid)
        self.describe(process, process.pid)

    def _read_traffic(self, processes: list[WatchedProcess]) -> None:
        now, cpu = time.monotonic(), time.thread_time()
        if now < self._traffic_due or not processes:
            return
        ranks = [each for each in processes if each.is_mpi] or processes
        traffic = self._traffic_meter.read(each.pid for each in ranks)
        self.gpu_user = self.gpu_user or self._traffic_meter.gpu_user
        if traffic != self._traffic:
            self._traffic = traffic
            self._journal.write(traffic)
        # Ever more seldom: a job keeps to the transport that it began with.
        age = now - max(each.started for each in ranks)
        affordable = min(
            self._affordable(cpu, _TRAFFIC_SHARE), _COUNTS_SECONDS_A_PROCESS * len(ranks)
        )
        self._traffic_due = now + max(age * _TRAFFIC_AGE_STEP, affordable)

    def runs_mpi(self, process: WatchedProcess) -> bool:
        """Whether it has an MPI library mapped now: a short life can fall between two samples."""
        self._notice_libraries(process, Mappings(process.pid), process.pid)
        return process.is_mpi

    def _notice_libraries(self, process: WatchedProcess, mappings: Mappings, thread: int) -> None:
        if not self.gpu_user and any("/libcuda.so" in path for path in mappings.libraries):
            self.gpu_user = thread
        if any(map(_MPI_LIBRARY.search, mappings.libraries)):
            process.is_mpi = True
            if len(mappings.libraries) > len(self.libraries):
                self._keep_libraries(mappings.libraries, thread, process.is_traced)

    def _keep_libraries(self, libraries: set[str], thread: int, is_traced: bool) -> None:
        """Never a container's paths without its root, or the host's files would be read."""
        contained = is_contained(thread)
        self.libraries_changed = time.monotonic()
        if contained:
            from ..container import look_inside

            with contextlib.suppress(OSError):
                self.view = look_inside(thread, environment_of("self"))
                self.libraries = libraries
        elif contained is False or is_traced:
            settings = {} if self.libraries else added_settings(environment_of(thread))
            self.libraries, self.view = libraries, None
            # At once, so that the software can still be read if we are killed.
            self._journal.write(Mapped(_sizes(libraries), settings))

    def describe(self, process: WatchedProcess, thread: int) -> None:
        """Write who a process is and what limits it has, whenever that changes."""
        process.is_described = True
        limits = procfs.limits(System(), thread)
        command = process.command()
        row = Process(
            pid=process.pid,
            rank=process.rank,
            command=command,
            limits=limits,
            is_traced=process.is_traced or bool(process.helper or process.parting_state),
            is_mpi=process.is_mpi,
            is_wrapper=bool(_SHELLS.fullmatch(command)),
        )
        # Only a digest is kept: a row for each of many ranks would take memory.
        digest = hash(repr(row))
        if limits and digest != self._descriptions.get(process.pid):
            self._descriptions[process.pid] = digest
            self._journal.write(row)

    def record_exit(
        self,
        process: WatchedProcess,
        row: Exit,
        status: int | None,
        held: int | None,
    ) -> None:
        """Write an exit. Unless a thread is held, it gets the state of a moment ago, if any."""
        parting = process.parting_state
        # A process that went on to exit with 0 had handled its signal.
        fault = process.fault if status else None
        if not held and parting and row.seconds - parting.seconds <= PARTING_SECONDS:
            row = replace(parting, seconds=row.seconds, node=row.node)
        row = replace(row, peak_resident_kib=row.peak_resident_kib or process.peak_resident_kib)
        if status is not None:
            signal = status & 0x7F
            row = replace(row, code=None if signal else status >> 8, signal=signal or None)
        if status:
            row = replace(row, caught_signals=process.caught_signals)
        if fault:
            row = replace(
                row,
                node=fault.node or row.node,
                fault_signal=fault.signal,
                fault_seconds=fault.seconds,
                fault_address=fault.address,
            )
        if process.pid not in self._descriptions:
            self._journal.write(Process(process.pid, process.rank))
        self.flush()
        self._journal.write(row)
        self._descriptions.pop(process.pid, None)

    def with_state(
        self,
        process: WatchedProcess,
        row: Exit,
        held: int,
        in_detail: bool,
        fault_address: int | None = None,
    ) -> Exit:
        """The row with the process's state, read through a thread of it that is held."""
        memory = usage.read_status(held)
        last = usage.usage_of(process.pid, memory)
        mappings = Mappings(held, in_detail, fault_address)
        open_files = usage.descriptors(held)
        self._notice_libraries(process, mappings, held)
        if self._traffic is None:
            self._read_traffic([process])
        self.describe(process, held)
        row = replace(
            row,
            usage=_with_counts(last, mappings, open_files) if last else None,
            peak_resident_kib=memory.get(b"VmHWM"),
            peak_virtual_kib=memory.get(b"VmPeak"),
            fault_file=mappings.file_at_address,
        )
        if in_detail:
            row = replace(
                row,
                mapping_groups=mappings.largest_groups(),
                descriptor_kinds=usage.descriptor_kinds(held, open_files or []),
                user_tasks=process.user_tasks,
                thread_stacks=mappings.thread_stacks,
            )
        return row


def _sizes(paths: set[str]) -> dict[str, int]:
    sizes = {}
    for path in sorted(paths):
        with contextlib.suppress(OSError):
            sizes[path] = os.stat(path).st_size
    return sizes


def _resident_kib(sample: Sample) -> int:
    return sum(each.resident_kib or 0 for each in sample.processes)


def _with_counts(reading: Usage, mappings: Mappings, open_files: list[str] | None) -> Usage:
    descriptors = len(open_files) if open_files else None
    return reading._replace(mappings=mappings.count, descriptors=descriptors)
