"""Sort tables of calls into worlds, and set each rank's receives against the others' sends."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from mpidoctor.record.calls import RankCalls, Unreceived
from mpidoctor.tracer.call_tables import ANY, RawCalls

# The counters wrap.
_COUNTS = 1 << 32
# By source and lane.
_Counts = dict[tuple[int, int], int]


class Member(NamedTuple):
    # Unix times.
    started: float
    ended: float
    raw: RawCalls


def join_worlds(members: list[Member]) -> list[RankCalls]:
    """Each member's calls, with its `world` and its `unreceived`."""
    joined = [each.raw.calls for each in members]
    for number, world in enumerate(_worlds(members)):
        ranks = {rank: members[index].raw for rank, index in world.items()}
        for rank, calls in _balanced(ranks):
            joined[world[rank]] = replace(calls, world=number)
    return joined


def _worlds(members: list[Member]) -> Iterator[dict[int, int]]:
    """Indexes by rank. Jobs that ran at the same time under the same name are left out."""
    runs: dict[tuple[int, int], list[dict[int, int]]] = {}
    ended: dict[tuple[int, int], float] = {}
    for index in sorted(range(len(members)), key=lambda index: members[index].started):
        started, end, raw = members[index]
        name = (raw.job, raw.calls.size)
        alike = runs.setdefault(name, [{}])
        if raw.calls.rank in alike[-1] or started > ended.get(name, started):
            alike.append({})
        alike[-1][raw.calls.rank] = index
        ended[name] = max(end, ended.get(name, end))
    for alike in runs.values():
        starts = [min(members[index].started for index in run.values()) for run in alike]
        ends = [max(members[index].ended for index in run.values()) for run in alike]
        for place, run in enumerate(alike):
            is_after = all(end <= starts[place] for end in ends[:place])
            if is_after and all(ends[place] <= x for x in starts[place + 1 : place + 2]):
                yield run


def _balanced(ranks: dict[int, RawCalls]) -> Iterator[tuple[int, RankCalls]]:
    sent: dict[int, _Counts] = {rank: {} for rank in ranks}
    for source, raw in ranks.items():
        for (peer, lane), channel in raw.channels.items():
            if channel.sent and peer in sent:
                sent[peer][source, lane] = channel.sent
    uncounted = {rank for rank, raw in ranks.items() if not raw.calls.is_counted}
    wildcards: dict[int, _Counts] = {rank: {} for rank in ranks}
    for rank, raw in ranks.items():
        for key, channel in raw.channels.items():
            if ANY in key:
                wildcards[rank][key] = channel.received
                continue
            sent[rank][key] = (sent[rank].get(key, 0) - channel.received) % _COUNTS
            # More came than was sent, so some of that rank's sends went past the tracer.
            if sent[rank][key] >= _COUNTS // 2:
                uncounted.add(key[0])
                del sent[rank][key]
    for rank, raw in ranks.items():
        left = {key: count for key, count in sent[rank].items() if count}
        if not uncounted and len(ranks) == raw.calls.size:
            _take_wildcards(left, wildcards[rank])
        unreceived = [
            Unreceived(
                source,
                lane,
                count,
                wildcards[rank].keys().isdisjoint(_patterns(source, lane)),
                *ranks[source].channels[rank, lane][2:],
            )
            for (source, lane), count in left.items()
        ]
        yield rank, replace(raw.calls, unreceived=unreceived, is_counted=rank not in uncounted)


def _patterns(source: int, lane: int) -> tuple[tuple[int, int], ...]:
    return (source, ANY), (ANY, lane), (ANY, ANY)


def _take_wildcards(left: _Counts, wildcards: _Counts) -> None:
    """Take receives with a wildcard off both, where their number shows which messages they got."""
    if sum(left.values()) == sum(wildcards.values()):
        left.clear()
    matching: dict[tuple[int, int], list[tuple[int, int]]] = {}
    for key in left if wildcards else ():
        for pattern in _patterns(*key):
            matching.setdefault(pattern, []).append(key)
    for pattern in sorted(wildcards, reverse=True):
        keys = [key for key in matching.get(pattern, ()) if key in left]
        spare = sum(left[key] for key in keys) - wildcards[pattern]
        if spare == 0:
            for key in keys:
                del left[key]
        elif spare > 0 and len(keys) == 1:
            left[keys[0]] = spare
        else:
            continue
        del wildcards[pattern]
