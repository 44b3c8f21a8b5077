"""A watcher's rows, sorted by process."""

from __future__ import annotations

import signal
from typing import NamedTuple

from mpidoctor.probe.records.watch import Exit, Process, Usage
from mpidoctor.record.nodesets import process_name
from mpidoctor.record.watch import Watch

# Seconds, and a value at that time.
Series = list[tuple[float, float]]


class RankProcess(NamedTuple):
    """A process that does a rank's work, from its first sample to its exit."""

    process: Process
    watch: Watch
    samples: list[tuple[float, Usage]]
    exit: Exit | None

    @property
    def node(self) -> str:
        return self.watch.name

    @property
    def ranks(self) -> frozenset[int]:
        return frozenset(() if self.process.rank is None else (self.process.rank,))

    @property
    def who(self) -> str:
        return process_name(self.node, self.process.pid, self.process.rank)

    @property
    def is_exact(self) -> bool:
        """Whether its state was read as it ended or left MPI, and not by a sample."""
        return self.exit is not None and self.exit.usage is not None

    @property
    def is_read_at_death(self) -> bool:
        """Whether it can have taken nothing more after its state was read."""
        return self.is_exact and self.exit is not None and self.exit.state_seconds is None

    @property
    def has_failed(self) -> bool:
        return self.exit is not None and bool(self.exit.code or self.exit.signal)

    @property
    def fatal_signal(self) -> int | None:
        """The first one, which a handler may have turned into another ending."""
        return (self.exit.fault_signal or self.exit.signal) if self.exit else None

    @property
    def end_time(self) -> float:
        """The Unix time of its first fatal signal or its exit; infinite while it runs."""
        if self.exit is None:
            return float("inf")
        started = self.watch.start.time if self.watch.start else 0
        return started + (self.exit.fault_seconds or self.exit.seconds)

    def series(self, field: str) -> Series:
        pairs = ((seconds, getattr(usage, field)) for seconds, usage in self.samples)
        return [(seconds, value) for seconds, value in pairs if value is not None]

    def last(self, field: str) -> int | None:
        final = [self.exit.usage] if self.exit and self.exit.usage else []
        usages = (*final, *(usage for _, usage in reversed(self.samples)))
        return next((value for each in usages if (value := getattr(each, field)) is not None), None)

    def peak(self, field: str) -> int | None:
        values = [getattr(usage, field) for _, usage in self.samples]
        if field == "resident_kib" and self.samples:
            values += [self.samples[-1][1].peak_resident_kib]
        if self.exit:
            values += [getattr(self.exit, f"peak_{field}", None)]
            values += [getattr(self.exit.usage, field, None)]
        known = [value for value in values if value is not None]
        return max(known) if known else None


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def rank_processes(watch: Watch) -> list[RankProcess]:
    """The processes that do the work, without the scripts around them; first to end first."""
    samples: dict[int, list[tuple[float, Usage]]] = {}
    for sample in sorted(watch.samples, key=lambda sample: sample.seconds):
        for usage in sample.processes:
            samples.setdefault(usage.pid, []).append((sample.seconds, usage))
    by_rank: dict[object, list[RankProcess]] = {}
    for pid, process in watch.processes.items():
        member = RankProcess(process, watch, samples.get(pid, []), watch.exits.get(pid))
        by_rank.setdefault(process.rank, []).append(member)
    found = []
    for family in by_rank.values():
        programs = [each for each in family if not each.process.is_wrapper] or family
        found += [each for each in family if each.process.is_mpi] or programs
    return sorted(found, key=lambda each: each.end_time)
