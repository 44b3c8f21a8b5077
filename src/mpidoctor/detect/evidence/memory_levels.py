"""What each process of a node held at each sample, and between samples by its high-water mark."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.probe.records.watch import Exit, Sample, Usage
from mpidoctor.record.watch import Watch

# The kernel's counters of pages lag by this much, so a smaller rise is no spike.
_LEAST_SPIKE_KIB, _LEAST_SPIKE_SHARE = 1024, 0.01
# A high-water mark so near to a process's largest sample was reached beside that sample.
_NEAR_SHARE = 0.1


class Level(NamedTuple):
    """One process at one moment, in KiB."""

    # Anonymous memory, also if swapped out, and page tables.
    private: int = 0
    shared: int = 0
    # Mapped files, mostly code: the kernel can drop them, and all ranks share them.
    code: int = 0
    pinned: int = 0
    resident: int = 0

    @property
    def own(self) -> int:
        return self.private + self.shared


Levels = dict[int, Level]
_ABSENT = Level()


class Interval(NamedTuple):
    """The time up to a sample. Levels are by pid."""

    # None for the time after the last one.
    sample: Sample | None
    before: Levels
    after: Levels
    # Of the processes that held more in between than at both ends.
    spikes: Levels
    exits: list[Exit]


def intervals_of(watch: Watch) -> Iterator[Interval]:
    samples = sorted(watch.samples, key=lambda sample: sample.seconds)
    times = [sample.seconds for sample in samples]
    exits: dict[int, list[Exit]] = {}
    gone = {x.pid: index + 1 for index, each in enumerate(samples) for x in each.processes}
    for row in watch.exits.values():
        # An exit can be noticed after a sample that already lacks the process.
        index = bisect_left(times, row.state_seconds or row.seconds)
        exits.setdefault(min(index, gone.get(row.pid, index)), []).append(row)
    undated = _undated_marks(watch, samples)
    marks: dict[int, int] = {}
    before: Levels = {}
    for index, sample in enumerate([*samples, None]):
        usages = sample.processes if sample else []
        after = {usage.pid: _level(usage) for usage in usages}
        ended = exits.get(index, [])
        last = {row.pid: _level(row.usage) for row in ended if row.usage}
        read = {usage.pid: usage.peak_resident_kib for usage in usages}
        read.update((x.pid, x.peak_resident_kib) for x in ended if x.pid not in undated)
        read.update((pid, mark) for pid, (at, mark) in undated.items() if at == index)
        spikes = {}
        for pid in read.keys() | last.keys():
            mark = read.get(pid) or 0
            has_risen = mark > marks.get(pid, 0) + _LEAST_SPIKE_KIB
            if has_risen or pid in last:
                ends = [each[pid] for each in (before, after) if pid in each]
                seen = [*ends, last[pid]] if pid in last else ends
                top = _top(seen, mark if has_risen else 0)
                if _is_above(top.own, max((each.own for each in ends), default=0)):
                    spikes[pid] = top
            # An exec starts the mark again.
            if has_risen or 0 < mark < marks.get(pid, 0):
                marks[pid] = mark
        yield Interval(sample, before, after, spikes, ended)
        before = after


def _level(usage: Usage) -> Level:
    resident, shared = usage.resident_kib or 0, usage.shared_kib or 0
    # Before Linux 4.5 the kinds of resident memory are not told apart.
    anonymous = max(0, resident - shared) if usage.anonymous_kib is None else usage.anonymous_kib
    private = anonymous + (usage.swapped_kib or 0) + (usage.page_tables_kib or 0)
    pinned = max(usage.pinned_kib or 0, usage.locked_kib or 0)
    return Level(private, shared, max(0, resident - anonymous - shared), pinned, resident)


def _is_above(kib: int, other: int) -> bool:
    return kib - other > max(_LEAST_SPIKE_KIB, _LEAST_SPIKE_SHARE * other)


def _top(seen: list[Level], mark: int) -> Level:
    """The level at a high-water mark, from the readings around it. The mark has no kinds."""
    top = max(seen, key=lambda level: level.own, default=_ABSENT)
    code = max((level.code for level in seen), default=0)
    unseen = max(0, mark - top.resident - (code - top.code))
    top = top._replace(code=code, resident=max(mark, top.resident))
    # What a process was seen to give back afterwards is what it had been taking.
    first, final = (seen[0], seen[-1]) if seen else (_ABSENT, _ABSENT)
    if first.shared - final.shared > max(first.private - final.private, unseen // 10):
        return top._replace(shared=top.shared + unseen)
    return top._replace(private=top.private + unseen)


def _undated_marks(watch: Watch, samples: list[Sample]) -> dict[int, tuple[int, int]]:
    """The interval to assume for each mark, and the mark, where only the exits have one."""
    if not samples or any(x.peak_resident_kib for each in samples for x in each.processes):
        return {}
    largest: dict[int, tuple[int, int]] = {}
    for index, sample in enumerate(samples):
        for usage in sample.processes:
            reading = (usage.resident_kib or 0, index)
            largest[usage.pid] = max(largest.get(usage.pid, reading), reading)
    totals = (sum(usage.resident_kib or 0 for usage in each.processes) for each in samples)
    _, fullest = max((total, index) for index, total in enumerate(totals))
    marks = {}
    for pid, row in watch.exits.items():
        mark, last = row.peak_resident_kib, row.usage and row.usage.resident_kib
        if mark and pid in largest and _is_above(mark, last or 0):
            resident, index = largest[pid]
            # Nothing says when a far higher one was reached, so the worst is assumed.
            marks[pid] = (1 + (index if mark - resident < _NEAR_SHARE * mark else fullest), mark)
    return marks
