"""How long the tables of 100,000 simulated ranks take to be joined and judged."""

import sys
import time

from mpidoctor.detect.waits.traced import judge_world
from mpidoctor.detect.waits.world import worlds_of
from mpidoctor.record.calls import (
    COLLECTIVE,
    RECEIVE,
    WORLD,
    Call,
    Collective,
    Communicator,
    Operation,
    RankCalls,
)
from mpidoctor.record.trace import Trace, TracedProcess
from mpidoctor.tracer.call_tables import Channel, RawCalls
from mpidoctor.tracer.worlds import Member, join_worlds

GOAL_SECONDS = 5
EARLIER = (Collective("MPI_Allreduce"),) * 14


def receiving(peer):
    return Call("MPI_Recv", operations=[Operation(RECEIVE, WORLD, peer, 7)]), EARLIER


def joining(function):
    call = Call(function, operations=[Operation(COLLECTIVE, WORLD, count=len(EARLIER) + 1)])
    return call, (*EARLIER, Collective(function))


JOBS = {
    "one cycle through all": lambda rank, size: receiving((rank + 1) % size),
    "all wait for any rank": lambda rank, size: receiving(None),
    "a pair holds up a barrier": lambda rank, size: (
        receiving(1 - rank) if rank < 2 else joining("MPI_Barrier")
    ),
    "one rank in another collective": lambda rank, size: joining(
        "MPI_Barrier" if rank else "MPI_Bcast"
    ),
}


def member(rank, size, call, collectives):
    world = Communicator(WORLD, size, len(collectives), collectives)
    calls = RankCalls(rank=rank, size=size, recent=[call], communicators=[world])
    channels = {((rank + step) % size, 8): Channel(9, 9, WORLD, 7) for step in (-1, 1)}
    return Member(0, 60, RawCalls(calls, [], 0, channels))


def main(size=100_000):
    slowest = 0
    for name, job in JOBS.items():
        members = [member(rank, size, *job(rank, size)) for rank in range(size)]
        start = time.process_time()
        processes = [TracedProcess(seconds=60, calls=each) for each in join_worlds(members)]
        joined = time.process_time()
        [world] = worlds_of(Trace(processes=processes))
        found = next(judge_world(world))
        judged = time.process_time() - joined
        print(f"{name}: {found.cause}, joined in {joined - start:.1f} s, judged in {judged:.1f} s")
        slowest = max(slowest, judged)
    print(f"The goal is to judge in {GOAL_SECONDS} s of CPU time.")
    return 0 if slowest <= GOAL_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
