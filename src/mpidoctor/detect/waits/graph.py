"""Which ranks can never go on, whatever the others do.

A rank that may go on frees those that wait for it, and they free others. Whoever is left is in a
deadlock or behind one. What the tables do not show counts as able to go on.
"""

from __future__ import annotations

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from mpidoctor.detect.evidence.call_paths import is_communication
from mpidoctor.detect.waits.world import WAITS_FOR_ANY, Rank, World
from mpidoctor.record.calls import COLLECTIVE, PROBE, RECEIVE, SEND, SYNCHRONOUS_SEND, Operation

# No rank leaves one of these before all have entered it.
_NEEDS_ALL = re.compile(
    r"MPI_(?:I?(?:barrier|allreduce|allgather|alltoall|reduce_scatter_block)|Comm_split(?:_type)?)",
    re.IGNORECASE,
)
# A send of this many elements is above every usual eager limit, so it waits for its receive.
_NEVER_BUFFERED = 65536
# Their threads do not call MPI.
_HELPERS = re.compile(r"lib(?:event|hwloc|cuda|nvidia|hsa|amdhip|slurm|(?:scipy_)?openblas|psm)")
# The node that is free from the start.
_FREE = -1
THREADS, NETWORK = "threads", "network"


class Step(NamedTuple):
    rank: Rank
    # None for a rank that has finished.
    operation: Operation | None
    waits_for: int | None


class Graph:
    """Nodes are ranks, and below _FREE gates, which stand for all or any of many ranks."""

    def __init__(self, world: World, ignores_doubts: bool = False) -> None:
        self._world, self._ignores_doubts = world, ignores_doubts
        # Why some waits were left out.
        self.doubts: set[str] = set()
        self._inputs: dict[int, list[int]] = {}
        # How many of its inputs must still be freed.
        self._needed: dict[int, int] = {}
        self._operations: dict[int, list[Operation]] = {}
        self._any_sender: dict[int, int] = {}
        self._absent: dict[tuple[int, bool], tuple[list[int], list[int]]] = {}
        self._lowest = _FREE
        for rank in world.ranks.values():
            self._add_rank(rank)
        self._reduce()
        self.stuck = [rank for number, rank in world.ranks.items() if self._is_stuck(number)]

    def cycles(self) -> Iterator[list[Step]]:
        """Each is a cycle, or a rank and the finished one that it waits for."""
        seen: set[int] = set()
        for first in (each for each in self.stuck if each.is_waiting):
            path: dict[int, Step] = {}
            number: int | None = first.number
            while number is not None and number not in seen:
                step = path[number] = self._step(self._world.ranks[number])
                if step.operation:
                    seen.add(number)
                number = step.waits_for
            if number is None:
                yield list(path.values())[-2:]
            elif number in path:
                yield list(path.values())[list(path).index(number) :]

    def _step(self, rank: Rank) -> Step:
        if rank.has_finished:
            return Step(rank, None, None)
        waits = zip(self._operations[rank.number], self._inputs[rank.number])
        operation, node = next(each for each in waits if self._is_stuck(each[1]))
        while node < _FREE:
            # A gate's stuck inputs were moved to its front.
            inputs = self._inputs[node]
            node = next(
                (x for x in inputs[:2] if x != rank.number and self._is_stuck(x)), inputs[0]
            )
        return Step(rank, operation, node)

    def _is_stuck(self, node: int) -> bool:
        return self._needed.get(node, 0) > 0

    def _reduce(self) -> None:
        waiters: dict[int, list[int]] = {}
        for node, inputs in self._inputs.items():
            for each in inputs:
                waiters.setdefault(each, []).append(node)
        freed = [node for node in waiters if not self._is_stuck(node)]
        while freed:
            for node in waiters.get(freed.pop(), ()):
                self._needed[node] -= 1
                if self._needed[node] == 0:
                    freed.append(node)
        for gate in range(self._lowest, _FREE):
            self._inputs[gate].sort(key=lambda each: not self._is_stuck(each))

    def _add_rank(self, rank: Rank) -> None:
        if rank.has_finished:
            self._needed[rank.number] = 1
        if not (rank.is_waiting and rank.last.operations):
            return
        if not all(map(_is_harmless, rank.calls.thread_modules)) and self._doubt(THREADS):
            return
        operations = rank.last.operations
        firm = [] if rank.last.function in WAITS_FOR_ANY else self._firm(rank)
        # Any of the others may have ended long ago: it is only known that not all have.
        self._operations[rank.number] = firm or operations
        self._inputs[rank.number] = [self._target(rank, each) for each in firm or operations]
        self._needed[rank.number] = len(firm) or 1

    def _firm(self, rank: Rank) -> list[Operation]:
        """The operations that cannot end without their peer."""
        return [each for each in rank.last.operations if self._is_firm(rank, each)]

    def _is_firm(self, rank: Rank, operation: Operation) -> bool:
        if operation.action == COLLECTIVE:
            return _needs_all(self._world.function_of(rank, operation))
        if operation.action == SEND:
            return operation.count >= _NEVER_BUFFERED
        return operation.action in (RECEIVE, PROBE, SYNCHRONOUS_SEND)

    def _target(self, rank: Rank, operation: Operation) -> int:
        """The node that must go on before the operation can end."""
        world, is_firm = self._world, self._is_firm(rank, operation)
        members = world.communicators.get(operation.communicator, {})
        if rank.number not in members:
            return _FREE
        if operation.action == COLLECTIVE:
            gate = self._gate_of_absent(operation, is_firm)
            is_doubtful = gate != _FREE and not is_firm and world.spans_nodes
            return _FREE if is_doubtful and self._doubt(NETWORK) else gate
        is_receive = operation.action in (RECEIVE, PROBE)
        if not rank.calls.is_counted or (is_receive and rank.may_get(operation)):
            return _FREE
        if is_receive and operation.peer is None:
            return self._gate_of_senders(operation.communicator)
        peer = world.ranks[operation.peer] if operation.peer in members else None
        if peer is None or not peer.calls.is_counted:
            return _FREE
        if not is_receive and peer.may_take(operation, rank.number):
            return _FREE
        # A small send also stands still when its link does.
        if not is_firm and peer.process.node != rank.process.node and self._doubt(NETWORK):
            return _FREE
        return peer.number

    def _doubt(self, reason: str) -> bool:
        self.doubts.add(reason)
        return not self._ignores_doubts

    def _gate(self, inputs: list[int], needs_all: bool) -> int:
        self._lowest -= 1
        self._inputs[self._lowest] = inputs
        self._needed[self._lowest] = len(inputs) if needs_all else 1
        return self._lowest

    def _gate_of_senders(self, communicator: int) -> int:
        if communicator not in self._any_sender:
            world, members = self._world, list(self._world.communicators[communicator])
            is_known = world.has_all_of(communicator) and all(
                world.ranks[each].calls.is_counted for each in members
            )
            self._any_sender[communicator] = self._gate(members, False) if is_known else _FREE
        return self._any_sender[communicator]

    def _gate_of_absent(self, collective: Operation, needs_all: bool) -> int:
        """Of the ranks that have not begun it. A gate takes in that of the ranks further back."""
        communicator = collective.communicator
        if not (needs_all or self._world.has_all_of(communicator)):
            return _FREE
        if (communicator, needs_all) not in self._absent:
            by_count: dict[int, list[int]] = {}
            for number, own in self._world.communicators[communicator].items():
                by_count.setdefault(own.collectives, []).append(number)
            counts, chain = sorted(by_count), list[int]()
            for count in counts:
                chain.append(self._gate(by_count[count] + chain[-1:], needs_all))
            self._absent[communicator, needs_all] = counts, chain
        counts, chain = self._absent[communicator, needs_all]
        behind = bisect_left(counts, collective.count)
        return chain[behind - 1] if behind else _FREE


@lru_cache(maxsize=1024)
def _needs_all(function: str | None) -> bool:
    return bool(_NEEDS_ALL.fullmatch(function or ""))


@lru_cache(maxsize=1024)
def _is_harmless(module: str) -> bool:
    """Whether the threads that begin in this file cannot send for the program."""
    return is_communication(module) or bool(_HELPERS.match(posixpath.basename(module)))
