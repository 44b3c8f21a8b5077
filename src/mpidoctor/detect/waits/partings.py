"""The collective at which the ranks of a communicator parted."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mpidoctor.detect.waits.world import FINALIZE, LEAST_SECONDS, Rank, World
from mpidoctor.record.calls import COLLECTIVE, Collective, Communicator


class Side(NamedTuple):
    # With the site of its first rank.
    call: Collective
    ranks: list[int]


class Parting(NamedTuple):
    communicator: int
    # Of the collective on it, from 1.
    number: int
    # The smallest first.
    sides: list[Side]
    # The last one on which they agreed.
    before: Collective | None


def partings_of(world: World, has_crashed: bool) -> Iterator[Parting]:
    """Those that a rank is still held up by. Some wrong pairs of calls happen to work."""
    reached: dict[int, int] = {}
    for rank in world.ranks.values():
        for each in rank.last.operations if _is_held(rank, has_crashed) else ():
            if each.action == COLLECTIVE:
                reached[each.communicator] = max(each.count, reached.get(each.communicator, 0))
    for communicator, furthest in reached.items():
        parting = _first_parting(communicator, world.communicators.get(communicator, {}))
        if parting and parting.number <= furthest:
            yield parting


def _is_held(rank: Rank, has_crashed: bool) -> bool:
    is_inside = not rank.last.has_returned and rank.last.function != FINALIZE
    return rank.waited >= LEAST_SECONDS or (has_crashed and is_inside)


def _first_parting(communicator: int, members: dict[int, Communicator]) -> Parting | None:
    alike: dict[Communicator, list[int]] = {}
    for rank, own in members.items():
        alike.setdefault(own, []).append(rank)
    by_number: dict[int, dict[tuple[str, int | None], list[Side]]] = {}
    for own, ranks in alike.items():
        for number, call in enumerate(own.recent, own.collectives - len(own.recent) + 1):
            calls = by_number.setdefault(number, {})
            calls.setdefault((call.function, call.root), []).append(Side(call, ranks))
    parted = [number for number, calls in by_number.items() if len(calls) > 1]
    if not parted:
        return None
    number = min(parted)
    sides = [
        Side(parts[0].call, sorted(rank for part in parts for rank in part.ranks))
        for parts in by_number[number].values()
    ]
    before = next((parts[0].call for parts in by_number.get(number - 1, {}).values()), None)
    return Parting(communicator, number, sorted(sides, key=lambda x: len(x.ranks)), before)
