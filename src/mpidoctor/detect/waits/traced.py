"""Deadlocks and mismatched collectives, proved by the calls that the tracer kept."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from mpidoctor.detect.evidence.call_paths import call_path
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.signal import WAITS, Grade, Phrase, Signal, note, phrase, signal
from mpidoctor.detect.waits.graph import Graph, Step
from mpidoctor.detect.waits.partings import Parting, partings_of
from mpidoctor.detect.waits.world import LEAST_SECONDS, Rank, World, worlds_of
from mpidoctor.record.calls import COLLECTIVE, PROBE, RECEIVE, WORLD, Call, Collective, Operation
from mpidoctor.record.nodesets import fold_ranks

DEADLOCK, MISMATCH = ("deadlock", "collective-mismatch")
_MOST_STEPS, _MOST_GROUPS, _MOST_CALLS, _LONGEST_LIST = 6, 3, 4, 40


def detect_traced_waits(parsed: ParsedCase) -> Iterator[Signal]:
    for job in parsed.jobs:
        has_crashed = job.failure is not None and not job.failure.manner.is_from_outside
        has_ended = job.has_failed is not None
        for world in worlds_of(job.record.trace) if job.record.trace else ():
            for each in judge_world(world, has_crashed, has_ended):
                yield each._replace(group=WAITS)


def judge_world(
    world: World, has_crashed: bool = False, has_ended: bool = True
) -> Iterator[Signal]:
    if parting := next(partings_of(world, has_crashed), None):
        yield _mismatch(world, parting)
        yield signal(Grade.EXCLUDES, DEADLOCK, "waits-follow-from-parting")
        return
    graph = Graph(world)
    if cycles := list(graph.cycles()):
        yield _deadlock(world, graph, cycles)
        yield signal(Grade.EXCLUDES, MISMATCH, "collectives-agree")
    # A running job's tables reach a shared file system late, and each at its own time.
    elif has_ended and (lost := next(_undelivered(world), None)):
        yield signal(Grade.EXCLUDES, DEADLOCK, lost.key, **lost.values)
        yield note("message-undelivered", lost.key, **lost.values)
    elif graph.doubts and (cycles := list(Graph(world, ignores_doubts=True).cycles())):
        yield note(
            "unproved-cycle",
            "cycle-in-doubt",
            cycle=_cycle(world, cycles),
            doubts=tuple(phrase(f"cycle-doubt-{each}") for each in sorted(graph.doubts)),
        )


def _deadlock(world: World, graph: Graph, cycles: list[list[Step]]) -> Signal:
    inside = {step.rank.number: step.rank for cycle in cycles for step in cycle}
    behind = [each for each in graph.stuck if each.is_waiting and each.number not in inside]
    first = cycles[0][0]
    details = [*_other_messages(cycles[0]), _last_calls(world, first.rank)]
    if behind:
        details.insert(0, phrase("wait-behind", places=_places(world, behind)))
    found = signal(
        Grade.PROOF,
        DEADLOCK,
        "cycle-proved",
        cycle=_cycle(world, cycles),
        cycle_ranks=len(cycles[0]),
        waiting_ranks=len(graph.stuck),
        still_seconds=round(min(each.waited for each in inside.values() if each.is_waiting), 1),
    )
    return _about(found, inside.values(), details)


def _cycle(world: World, cycles: list[list[Step]]) -> Phrase:
    steps = cycles[0]
    is_long = len(steps) > _MOST_STEPS
    told = [_step(world, each) for each in (steps[: _MOST_STEPS - 2] if is_long else steps)]
    if is_long:
        told += [phrase("step-more", more=len(steps) - len(told) - 1), _step(world, steps[-1])]
    places = _places(world, [each.rank for each in steps])
    return phrase("cycle", steps=tuple(told), places=places, more=len(cycles) - 1 or None)


def _step(world: World, step: Step) -> Phrase:
    operation, rank = step.operation, str(step.rank.number)
    if operation is None:
        return phrase("step-finished", rank=rank)
    if operation.action == COLLECTIVE:
        key = "step-collective"
    elif operation.action in (RECEIVE, PROBE):
        key = "step-any" if operation.peer is None else "step-receive"
    else:
        key = "step-send"
    return phrase(
        key,
        rank=rank,
        peer=str(step.waits_for),
        tag=_tag(operation),
        call=world.function_of(step.rank, operation) if key == "step-collective" else None,
        on=None if operation.communicator == WORLD else _named(world, operation.communicator),
    )


def _tag(operation: Operation) -> str:
    return "any tag" if operation.tag is None else f"tag {operation.tag}"


def _named(world: World, communicator: int) -> Phrase:
    if communicator == WORLD:
        return phrase("as-written", text="MPI_COMM_WORLD")
    return phrase("communicator-of", size=world.size_of(communicator))


def _other_messages(cycle: list[Step]) -> list[Phrase]:
    """A wrong tag or communicator shows as a message from the same peer that nobody takes."""
    return [
        phrase(
            "other-message",
            source=str(each.source),
            rank=str(rank.number),
            tag=str(each.tag),
            is_elsewhere=each.communicator != wanted.communicator,
        )
        for rank, wanted, _ in cycle[:_MOST_STEPS]
        if wanted and wanted.action in (RECEIVE, PROBE)
        for each in rank.calls.unreceived
        if each.is_certain and each.source == wanted.peer
        if (each.communicator, each.tag) != (wanted.communicator, wanted.tag)
    ][:1]


def _undelivered(world: World) -> Iterator[Phrase]:
    """Calls that stand still with their message sent, and its sender long inside MPI."""
    for rank in (each for each in world.ranks.values() if each.is_waiting):
        messages = rank.awaited_messages()
        senders = [world.ranks.get(each.source) for each in messages]
        # A sender outside MPI may hold its own message back.
        are_inside = all(each and each.waited >= LEAST_SECONDS for each in senders)
        if messages and are_inside and world.has_matched_sends(rank):
            sender = world.ranks[messages[0].source]
            yield phrase(
                "message-undelivered" if len(rank.last.operations) == 1 else "all-was-sent",
                sender=sender.process.who,
                who=rank.process.who,
                tag=str(messages[0].tag),
                call=rank.last.function,
                site=_site(world, rank, rank.last),
                still_seconds=round(min(rank.waited, sender.waited), 1),
            )


def _mismatch(world: World, parting: Parting) -> Signal:
    sides = tuple(
        phrase(
            "side",
            ranks=_ranks(side.ranks),
            call=_collective(world, world.ranks[side.ranks[0]], side.call),
        )
        for side in parting.sides[:_MOST_GROUPS]
    )
    odd = [world.ranks[rank] for side in parting.sides[:-1] for rank in side.ranks]
    details = [_last_calls(world, odd[0])]
    if parting.before:
        agreed = _collective(world, odd[0], parting.before)
        details.insert(0, phrase("last-agreed", call=agreed))
    found = signal(
        Grade.PROOF,
        MISMATCH,
        "ranks-parted",
        collective=parting.number,
        on=_named(world, parting.communicator),
        sides=sides,
    )
    return _about(found, odd, details)


def _collective(world: World, rank: Rank, call: Collective) -> Phrase:
    root = None if call.root is None else str(call.root)
    return phrase("collective", call=call.function, root=root, site=_site(world, rank, call))


def _site(world: World, rank: Rank, call: Call | Collective) -> str | None:
    return call_path(world.trace.site(call.site), rank.process.executable).site


def _ranks(numbers: list[int]) -> Phrase:
    folded = fold_ranks(numbers) or ""
    if len(folded) > _LONGEST_LIST:
        return phrase("ranks-counted", count=len(numbers))
    return phrase("one-rank" if len(numbers) == 1 else "ranks-listed", ranks=folded)


def _places(world: World, ranks: list[Rank]) -> Phrase:
    by_site: dict[tuple[str, int | None], list[Rank]] = {}
    for each in ranks:
        by_site.setdefault((each.last.function, each.last.site), []).append(each)
    by_line: dict[tuple[str, str | None], list[int]] = {}
    for (call, _), alike in by_site.items():
        line = _site(world, alike[0], alike[0].last)
        by_line.setdefault((call, line), []).extend(each.number for each in alike)
    told = tuple(
        phrase("ranks-in-call", ranks=_ranks(numbers), call=call, site=line)
        for (call, line), numbers in list(by_line.items())[:_MOST_GROUPS]
    )
    more = sum(map(len, list(by_line.values())[_MOST_GROUPS:]))
    return phrase("places", places=told, elsewhere=more or None)


def _last_calls(world: World, rank: Rank) -> Phrase:
    calls = tuple(
        phrase(
            "recent-call",
            call=call.function,
            operations=tuple(map(_operation, call.operations[:2])),
            site=_site(world, rank, call),
        )
        for call in rank.calls.recent[-_MOST_CALLS:]
    )
    return phrase("last-calls", rank=str(rank.number), calls=calls)


def _operation(operation: Operation) -> Phrase:
    if operation.action == COLLECTIVE:
        return phrase("numbered-collective", number=operation.count)
    if not operation.communicator:
        return phrase("not-followed")
    key = "from-peer" if operation.action in (RECEIVE, PROBE) else "to-peer"
    peer = "any rank" if operation.peer is None else str(operation.peer)
    return phrase(key, peer=peer, tag=_tag(operation))


def _about(found: Signal, ranks: Iterable[Rank], details: list[Phrase]) -> Signal:
    nodes = {each.number: each.process.node for each in ranks}
    return found._replace(
        is_about_failure=True,
        nodes=frozenset(nodes.values()),
        ranks=frozenset(nodes),
        details=tuple(details),
    )
