"""The ranks of one traced world: the call that each is in, and what could end it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from mpidoctor.record.calls import (
    PROBE,
    RECEIVE,
    SEND,
    SYNCHRONOUS_SEND,
    Call,
    Communicator,
    Operation,
    RankCalls,
    Unreceived,
)
from mpidoctor.record.trace import Trace, TracedProcess

FINALIZE = "MPI_Finalize"
WAITS_FOR_ANY = ("MPI_Waitany", "MPI_Waitsome")
# A call that is this old is not about to return by itself, as a buffered send is.
LEAST_SECONDS = 1.0


class Rank:
    def __init__(self, process: TracedProcess, calls: RankCalls) -> None:
        self.process, self.calls, self.number = process, calls, calls.rank
        self.last = calls.recent[-1] if calls.recent else Call(has_returned=True)
        self.waited = 0.0 if self.last.has_returned else process.seconds - self.last.seconds
        is_plain = not (self.last.is_opaque or calls.calls_from_threads)
        # It will never send or receive again.
        self.has_finished = is_plain and self.last.function == FINALIZE
        self.is_waiting = is_plain and not self.has_finished and self.waited >= LEAST_SECONDS

    @property
    def is_in_a_wait(self) -> bool:
        return self.last.function.startswith("MPI_Wait")

    def messages_for(self, receive: Operation) -> list[Unreceived]:
        """All that a receive or a probe may match. A lane also holds other tags."""
        return self._unreceived.get((receive.peer, receive.lane), [])

    def may_get(self, receive: Operation) -> bool:
        """Whether enough has been sent for it, and for the equal receives that go before it."""
        sent = sum(each.count for each in self.messages_for(receive))
        if not sent or self.last.function in WAITS_FOR_ANY:
            return bool(sent)
        if self.is_in_a_wait:
            return sent >= self._awaited[receive]
        return sent > self._open[receive.communicator, receive.peer, receive.tag]

    def may_take(self, send: Operation, source: int) -> bool:
        """Whether it has received that message, or has a receive for it."""
        if (source, send.lane) not in self._unreceived:
            return True
        patterns = (
            (send.communicator, peer, tag) for peer in (source, None) for tag in (send.tag, None)
        )
        return any(each in self._open or each in self._receiving for each in patterns)

    def awaited_messages(self) -> list[Unreceived]:
        """For each receive of its call, a message that was surely sent for it; or none at all."""
        own = [each for each in self.last.operations if each.action in (RECEIVE, PROBE)]
        others = Counter(self.calls.receives) - Counter(own if self.is_in_a_wait else ())
        rivals = {(each.communicator, each.peer) for each in others}
        found = []
        for receive in own:
            communicator = receive.communicator
            fitting = (
                each
                for each in self.messages_for(receive)
                if each.is_certain and each.communicator == communicator
                if receive.tag in (None, each.tag)
                if rivals.isdisjoint({(communicator, each.source), (communicator, None)})
            )
            if not (self.may_get(receive) and (message := next(fitting, None))):
                return []
            found.append(message)
        return found

    @cached_property
    def _unreceived(self) -> dict[tuple[int | None, int | None], list[Unreceived]]:
        found: dict[tuple[int | None, int | None], list[Unreceived]] = {}
        for each in self.calls.unreceived:
            for source in (each.source, None):
                for lane in (each.lane, None):
                    found.setdefault((source, lane), []).append(each)
        return found

    @cached_property
    def _open(self) -> Counter[tuple[int, int | None, int | None]]:
        return Counter((each.communicator, each.peer, each.tag) for each in self.calls.receives)

    @cached_property
    def _receiving(self) -> set[tuple[int, int | None, int | None]]:
        own = (each for each in self.last.operations if each.action in (RECEIVE, PROBE))
        return {(each.communicator, each.peer, each.tag) for each in own}

    @cached_property
    def _awaited(self) -> Counter[Operation]:
        return Counter(self.last.operations)


class World:
    def __init__(self, trace: Trace, ranks: list[Rank]) -> None:
        self.trace = trace
        self.ranks = {each.number: each for each in sorted(ranks, key=lambda each: each.number)}
        self.spans_nodes = len({each.process.node for each in ranks}) > 1
        # By id and rank. A rank that left no table, or has freed it, is missing.
        self.communicators: dict[int, dict[int, Communicator]] = {}
        for number, rank in self.ranks.items():
            for each in rank.calls.communicators:
                self.communicators.setdefault(each.id, {})[number] = each

    def size_of(self, communicator: int) -> int:
        return next((each.size for each in self.communicators.get(communicator, {}).values()), 0)

    def has_all_of(self, communicator: int) -> bool:
        return 0 < self.size_of(communicator) == len(self.communicators[communicator])

    def has_matched_sends(self, rank: Rank) -> bool:
        """Whether all that its call does beside receiving is to send to ranks that wait for it."""
        for each in (x for x in rank.last.operations if x.action not in (RECEIVE, PROBE)):
            is_send = each.action in (SEND, SYNCHRONOUS_SEND) and each.peer is not None
            peer = self.ranks.get(each.peer or 0) if is_send else None
            if not (peer and peer.is_waiting and peer.may_take(each, rank.number)):
                return False
        return True

    def function_of(self, rank: Rank, collective: Operation) -> str | None:
        own = self.communicators.get(collective.communicator, {}).get(rank.number)
        back = own.collectives - collective.count if own else -1
        return own.recent[-1 - back].function if own and 0 <= back < len(own.recent) else None


def worlds_of(trace: Trace) -> Iterator[World]:
    ranks: dict[int, list[Rank]] = {}
    for process in trace.processes:
        if process.calls and process.calls.world is not None:
            ranks.setdefault(process.calls.world, []).append(Rank(process, process.calls))
    return (World(trace, members) for members in ranks.values())
