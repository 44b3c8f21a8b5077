"""What a job held on one node over time, with shared pages counted once."""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections.abc import Collection
from typing import NamedTuple

from mpidoctor.detect.evidence.memory_levels import Interval, Level, Levels, intervals_of
from mpidoctor.probe.records.watch import CgroupMemory, NodeState, Sample
from mpidoctor.record.watch import Watch

_UNCHANGED_SHARE = 0.03
_MOST_OF_THEM = 0.8


class Moment(NamedTuple):
    """The job on a node, in KiB. All but `others` and `others_resident` is the ranks'."""

    seconds: float
    private: int
    # Each page once.
    shared: int
    pinned: int
    # Every process's resident memory added up, so with code and shared pages many times.
    resident: int
    # The rest of the job: its shell, its launcher and mpidoctor. None if not measured.
    others: int | None
    others_resident: int | None
    # It lies between two samples, and was put together from high-water marks.
    is_spike: bool = False

    @property
    def own(self) -> int:
        return self.private + self.shared


class NodeHistory(NamedTuple):
    moments: list[Moment]
    # Each rank at its largest, with all its processes. By pid, for those without a rank.
    ranks: dict[tuple[int | None, int | None], Level]


def history_of(watch: Watch) -> NodeHistory:
    shared, others = _SharedPages(watch), _Others(watch)
    keys = {pid: (x.rank, pid if x.rank is None else None) for pid, x in watch.processes.items()}
    history = NodeHistory([], {})
    highest: dict[int, int] = {}
    before = Moment(0, 0, 0, 0, 0, *others.at(0))
    cgroup = watch.start.node.cgroup_memory if watch.start else None
    for interval in intervals_of(watch):
        sample, after = interval.sample, before._replace(private=0, shared=0, pinned=0, resident=0)
        for levels in (interval.after, interval.spikes):
            for pid, level in levels.items():
                highest[pid] = max(highest.get(pid, 0), level.own)
        if sample:
            levels = interval.after
            once = shared.once(sample.seconds, sample.node, levels.values())
            after = _moment(sample.seconds, levels.values(), once, *others.at(sample.seconds))
            after = _with_cgroup(after, sample.node.cgroup_memory)
            _note_ranks(history, keys, levels)
        spike = before if before.own > after.own else after
        if interval.spikes:
            spike, levels = _spike(interval, before, after, shared)
            _note_ranks(history, keys, levels)
        ends = [x.node for x in ([sample] if sample else interval.exits)]
        ceiling = sum(highest.get(pid, 0) for pid in {*interval.before, *interval.after})
        if not all(each.peak_resident_kib for each in interval.exits):
            ceiling = sys.maxsize  # A process took its mark with it.
        latest = ends[-1].cgroup_memory if ends else None
        if cgroup and latest:
            spike = _by_cgroups_peak(spike, (before, after), (cgroup, latest), ceiling)
        if spike.own > max(before.own, after.own):
            history.moments.append(spike._replace(seconds=after.seconds, is_spike=True))
        if sample:
            history.moments.append(after)
            before, cgroup = after, latest or cgroup
    return history


def _moment(
    seconds: float, levels: Collection[Level], shared: int, others: int | None, theirs: int | None
) -> Moment:
    private, _, _, pinned, resident = map(sum, zip(Level(), *levels))
    return Moment(seconds, private, shared, pinned, resident, others, theirs)


def _note_ranks(
    history: NodeHistory, keys: dict[int, tuple[int | None, int | None]], levels: Levels
) -> None:
    totals: dict[tuple[int | None, int | None], Level] = {}
    for pid, level in levels.items():
        key = keys.get(pid, (None, pid))
        totals[key] = Level(*map(sum, zip(totals[key], level))) if key in totals else level
    for key, level in totals.items():
        if key not in history.ranks or level.own > history.ranks[key].own:
            history.ranks[key] = level


def _spike(
    interval: Interval, before: Moment, after: Moment, shared: _SharedPages
) -> tuple[Moment, Levels]:
    """The spikes of one interval taken to coincide, beside the rest at its fuller end."""
    found = []
    for end, seen in ((before, interval.before), (after, interval.after)):
        levels = {**seen, **interval.spikes}
        parts = [level.shared for level in levels.values()]
        mapped = sum(level.shared for level in seen.values())
        at_exits = (shared.once(x.seconds, x.node, levels.values()) for x in interval.exits)
        # New shared pages are taken to be mapped as often as those that were seen.
        alike = end.shared * sum(parts) // mapped if mapped else 0
        once = max(alike, end.shared, *parts, *at_exits)
        moment = _moment(end.seconds, levels.values(), once, end.others, end.others_resident)
        found.append((moment, levels))
    return max(found, key=lambda pair: pair[0].own)


def _with_cgroup(moment: Moment, cgroup: CgroupMemory | None) -> Moment:
    """Return the moment with what only a job's cgroup knows: /dev/shm, and kernel memory."""
    if cgroup is None or not cgroup.is_jobs:
        return moment
    shared = max(moment.shared, cgroup.shared_kib)
    others = max(cgroup.used_kib - moment.private - shared, 0)
    return moment._replace(shared=shared, others=others)


def _by_cgroups_peak(
    spike: Moment,
    ends: tuple[Moment, Moment],
    cgroups: tuple[CgroupMemory, CgroupMemory],
    ceiling: int,
) -> Moment:
    """Correct a spike by the cgroup's own mark, which knows whether the ranks' coincided."""
    first, last = cgroups
    # It may hold only some of the ranks, as when each has a container.
    if not last.peak_kib or last.used_kib < _MOST_OF_THEM * ends[1].private:
        return spike
    rest = [max(0, each.used_kib - end.own) + each.cached_kib for each, end in zip(cgroups, ends)]
    own = min(spike.own, last.peak_kib - min(rest))
    if last.is_jobs and last.peak_kib > (first.peak_kib or last.peak_kib):
        # A rank's mark hides a spike that is lower than an earlier one.
        own = max(own, min(last.peak_kib - max(rest), ceiling))
    shared = min(spike.shared, max(own - spike.private, *(end.shared for end in ends)))
    resident = spike.resident + max(0, own - spike.own)
    return spike._replace(private=max(0, own - shared), shared=shared, resident=resident)


class _SharedPages:
    """Counts shared pages once, from the few exact readings and the node's total in between."""

    def __init__(self, watch: Watch) -> None:
        start = watch.start.node if watch.start else NodeState()
        exact = [each for each in watch.samples if each.shared_once_kib is not None]
        self._readings = [Sample(0, start, [], 0), *sorted(exact, key=lambda each: each.seconds)]
        self._times = [each.seconds for each in self._readings]
        self._mapped = [sum(x.shared_kib or 0 for x in each.processes) for each in self._readings]

    def once(self, seconds: float, node: NodeState, levels: Collection[Level]) -> int:
        """Return the shared KiB: at least the largest process's, and at most the sum of all."""
        parts = [level.shared for level in levels]
        least, most = max(parts, default=0), sum(parts)
        latest = max(0, bisect_right(self._times, seconds) - 1)
        for index in range(latest, min(latest + 2, len(self._readings))):
            if abs(most - self._mapped[index]) <= _UNCHANGED_SHARE * most:
                return min(max(self._readings[index].shared_once_kib or 0, least), most)
        reading = self._readings[latest]
        if node.shared_kib is None or reading.node.shared_kib is None:
            return most
        estimate = (reading.shared_once_kib or 0) + node.shared_kib - reading.node.shared_kib
        return min(max(estimate, least), most)


class _Others:
    def __init__(self, watch: Watch) -> None:
        read = (each for each in watch.samples if each.others_resident_kib is not None)
        self._readings = sorted(read, key=lambda each: each.seconds)
        self._times = [each.seconds for each in self._readings]

    def at(self, seconds: float) -> tuple[int | None, int | None]:
        """Their anonymous and their resident memory, as last read, or else as first read."""
        if not self._readings:
            return None, None
        reading = self._readings[max(0, bisect_right(self._times, seconds) - 1)]
        return reading.others_anonymous_kib, reading.others_resident_kib
