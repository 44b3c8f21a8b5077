"""Records of jobs that stand still, made up rank by rank."""

from dataclasses import replace
from typing import NamedTuple, Optional

from mpidoctor.probe.records.looks import Looks, ProcessLooks, StackFrame, SystemCall
from mpidoctor.probe.records.watch import Inspection, NodeState, Process, Sample, Start, Usage
from mpidoctor.record.record import Ending, Manifest, Record
from mpidoctor.record.watch import Watch

STARTED = 1_800_000_000.0


class Rank(NamedTuple):
    # The MPI call, if any, and the program's line at each look.
    call: Optional[str]
    lines: tuple = (10, 10, 10)
    asleep: Optional[SystemCall] = None
    changes: tuple = ()


def in_mpi(call, line=10):
    return Rank(call, (line,) * 3)


def asleep_in(name, **details):
    return Rank(None, (88,) * 3, SystemCall(name, **details))


COMPUTING = Rank(None, (50, 51, 53))


def stack_of(call, line, depth):
    """A waiting rank is somewhere else inside the library at each look."""
    inside = [StackFrame("/lib/libmpi.so.40", 4096 + 16 * i) for i in range(depth + 8)]
    library = [*inside, StackFrame("/lib/libmpi.so.40", 64, f"P{call}")] if call else []
    return (
        *library,
        StackFrame("/bin/app", line, "solve", "/src/app.c", line),
        StackFrame("/bin/app", 4, "main", "/src/app.c", 200),
    )


def node(name, first_rank, ranks, world_size, **inspection):
    watch, stacks, seen = Watch(), {}, []
    watch.add(Start(name, STARTED, NodeState()))
    for number, rank in enumerate(ranks, first_rank):
        watch.add(Process(1000 + number, number, "app", is_mpi=True))
        taken = [stack_of(rank.call, x, (number + i) % 7) for i, x in enumerate(rank.lines)]
        indexes = [stacks.setdefault(each, len(stacks)) for each in taken]
        looks = ProcessLooks(1000 + number, "SSS" if rank.asleep else "RRR", indexes)
        seen.append(replace(looks, system_call=rank.asleep, **dict(rank.changes)))
    sizes = [Usage(each.pid, 900_000, 800_000, 9_000, 2_000_000, 10**6, 0, 0, 3) for each in seen]
    watch.add(Sample(299.0, NodeState(), sizes))
    looks = Looks(seen, [list(each) for each in stacks], 1.0)
    facts = {"seconds": 300.0, "still_seconds": 240.0, "world_size": world_size, **inspection}
    watch.add(Inspection(looks=looks, **facts))
    return watch


def standing(*nodes, world_size=None, **inspection):
    """The record of a job that its timeout ended. Each argument has one node's ranks."""
    size, watches, first = world_size or sum(map(len, nodes)), [], 0
    for number, ranks in enumerate(nodes, 1):
        watches.append(node(f"node{number:02}", first, ranks, size, **inspection))
        first += len(ranks)
    ending = Ending(status=124, seconds=302, timed_out=True, stopped_at=STARTED + 301)
    manifest = Manifest(verb="run", mpidoctor="0", started="", ending=ending)
    return Record(manifest=manifest, watches=watches)
