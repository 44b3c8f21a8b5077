"""A watcher's rows, sorted by process."""

from __future__ import annotations

import signal
from typing import NamedTuple

from mpidoctor.probe.records.watch import Exit, Process, Usage
from mpidoctor.record.nodesets import process_name
from mpidoctor.record.watch import Watch

Series = list[tuple[float, float]]


class Life(NamedTuple):
    process: Process
    node: str
    samples: list[tuple[float, Usage]]
    exit: Exit | None

    @property
    def who(self) -> str:
        return process_name(self.node, self.process.pid, self.process.rank)

    @property
    def is_exact(self) -> bool:
        """Whether its state was read as it ended, and not some time before."""
        return self.exit is not None and self.exit.usage is not None

    @property
    def has_failed(self) -> bool:
        return self.exit is not None and bool(self.exit.code or self.exit.signal)

    @property
    def ending(self) -> str:
        if self.exit and self.exit.signal:
            return f"was ended by {signal_name(self.exit.signal)}"
        return f"exited with {self.exit.code}" if self.exit else "was still running"

    def series(self, field: str) -> Series:
        pairs = ((seconds, getattr(usage, field)) for seconds, usage in self.samples)
        return [(seconds, value) for seconds, value in pairs if value is not None]

    def last(self, field: str) -> int | None:
        final = [self.exit.usage] if self.exit and self.exit.usage else []
        usages = (*final, *(usage for _, usage in reversed(self.samples)))
        return next((value for each in usages if (value := getattr(each, field)) is not None), None)

    def peak(self, field: str) -> int | None:
        kept = getattr(self.exit, f"peak_{field}", None)
        values = [kept, self.last(field), *(getattr(usage, field) for _, usage in self.samples)]
        return max((value for value in values if value is not None), default=None)


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def lives_of(watch: Watch) -> list[Life]:
    """The processes that do the work, without the scripts around them; first to end first."""
    samples: dict[int, list[tuple[float, Usage]]] = {}
    for sample in sorted(watch.samples, key=lambda sample: sample.seconds):
        for usage in sample.processes:
            samples.setdefault(usage.pid, []).append((sample.seconds, usage))
    by_rank: dict[object, list[Life]] = {}
    for pid, process in watch.processes.items():
        life = Life(process, watch.name, samples.get(pid, []), watch.exits.get(pid))
        by_rank.setdefault(process.rank, []).append(life)
    lives = []
    for family in by_rank.values():
        programs = [life for life in family if not life.process.is_wrapper] or family
        lives += [life for life in family if life.process.is_mpi] or programs
    return sorted(lives, key=lambda life: life.exit.seconds if life.exit else float("inf"))
