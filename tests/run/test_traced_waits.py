"""Proofs from the tables of calls, on made-up ranks. tests/hangs has real ones."""

import pytest

from mpidoctor.detect.signal import Grade
from mpidoctor.detect.waits.traced import judge_world
from mpidoctor.detect.waits.world import worlds_of
from mpidoctor.diagnose.sentences import write
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.record.calls import (
    COLLECTIVE,
    RECEIVE,
    SEND,
    SYNCHRONOUS_SEND,
    WORLD,
    Call,
    Collective,
    Communicator,
    Operation,
    RankCalls,
)
from mpidoctor.record.trace import Trace, TracedProcess
from mpidoctor.tracer.call_tables import ANY, Channel, RawCalls
from mpidoctor.tracer.worlds import Member, join_worlds

LANE = Operation(RECEIVE, WORLD, 0, 7).lane


def receive(peer, tag=7):
    return Operation(RECEIVE, WORLD, peer, tag)


def send(peer, count=1, action=SEND):
    return Operation(action, WORLD, peer, 7, count)


def rank(function="MPI_Recv", *operations, waited=5, called=(), sent=None, got=None, **fields):
    """`called` are its collectives; `sent` and `got` count its messages with tag 7, by peer."""
    if called and function == called[-1]:
        operations = [Operation(COLLECTIVE, WORLD, None, None, len(called))]
    sent = sent or {x.peer: 1 for x in operations if x.action in (SEND, SYNCHRONOUS_SEND)}
    channels = {
        (peer, LANE): Channel(sent.get(peer, 0), (got or {}).get(peer, 0), WORLD, 7)
        for peer in {*sent, *(got or ())}
    }
    if function.startswith("MPI_Wait"):
        fields.setdefault("receives", [x for x in operations if x.action == RECEIVE])
    call = Call(function, None, 10 - waited, list(operations), not operations)
    return call, tuple(map(Collective, called)), channels, fields


def computing(**keywords):
    return rank("MPI_Send", **keywords)


def raw(number, size, described):
    call, called, channels, fields = described
    world = Communicator(WORLD, size, len(called), called)
    calls = RankCalls(rank=number, size=size, recent=[call], communicators=[world], **fields)
    return RawCalls(calls, [], 0, channels)


def judged(*ranks, nodes=1):
    """The signals, but for those that only rule the other cause out. None stands for no table."""
    members = [Member(0, 10, raw(i, len(ranks), x)) for i, x in enumerate(ranks) if x]
    processes = [
        TracedProcess(node=f"n{x.rank % nodes}", rank=x.rank, seconds=10, calls=x)
        for x in join_worlds(members)
    ]
    [world] = worlds_of(Trace(processes=processes))
    signals = list(judge_world(world))
    return [each for each in signals if each.grade is Grade.PROOF] or signals[-1:]


def keys(*ranks, **keywords):
    return [each.phrase.key for each in judged(*ranks, **keywords)]


def waiting(peer, **keywords):
    return rank("MPI_Recv", receive(peer), **keywords)


def test_a_cycle_names_its_own_ranks_and_not_those_behind_it():
    [found] = judged(waiting(1), waiting(0), waiting(0), computing())
    assert (found.cause, found.ranks) == ("deadlock", {0, 1})
    assert "0 waits for 1, tag 7; 1 waits for 0, tag 7" in write(found.phrase, load_knowledge())


def test_a_long_cycle_needs_no_recursion_and_is_told_in_short():
    size = 3000
    [found] = judged(*(waiting((each + 1) % size) for each in range(size)))
    assert len(found.ranks) == size
    assert "and so on through 2,995 ranks; 2999 waits for 0" in write(
        found.phrase, load_knowledge()
    )


@pytest.mark.parametrize(
    "other",
    [
        computing(),
        None,
        waiting(0, waited=0.1),
        waiting(0, calls_from_threads=True),
        waiting(0, is_counted=False),
        rank("MPI_Waitany", receive(0), Operation()),
    ],
)
def test_a_rank_that_may_go_on_frees_the_one_that_waits_for_it(other):
    assert keys(waiting(1), other) == []


def test_a_message_that_was_sent_is_no_deadlock():
    assert keys(waiting(1, got={1: 4}), waiting(0, sent={0: 5})) == ["message-undelivered"]
    assert keys(waiting(1, got={1: 5}), waiting(0, sent={0: 5})) == ["cycle-proved"]
    assert keys(waiting(1, got={1: 4}), computing(sent={0: 5})) == []


def test_more_received_than_sent_shows_sends_that_were_not_seen():
    assert keys(waiting(1, got={1: 6}), waiting(0, sent={0: 5})) == []


def test_an_earlier_receive_takes_the_message():
    first = waiting(1, receives=[receive(1)])
    assert keys(first, waiting(0, sent={0: 1})) == ["cycle-proved"]


def test_receives_from_any_rank_count_against_all_senders():
    senders = waiting(0, sent={0: 2}), waiting(0, sent={0: 2})
    assert keys(waiting(1, got={ANY: 4}), *senders) == ["cycle-proved"]
    assert keys(waiting(1, got={ANY: 3}), *senders) == []


def test_a_wildcard_needs_any_rank_and_a_wait_for_all_needs_each():
    assert keys(waiting(None), waiting(0), waiting(0)) == ["cycle-proved"]
    assert keys(waiting(None), waiting(0), computing()) == []
    assert keys(waiting(None), waiting(0), None) == []
    both = receive(1), receive(2)
    assert keys(rank("MPI_Waitall", *both), waiting(0), computing()) == ["cycle-proved"]
    assert keys(rank("MPI_Waitany", *both), waiting(0), computing()) == []


def test_an_exchange_that_stands_with_all_its_messages_matched_is_no_deadlock():
    pair = (rank("MPI_Waitall", send(peer, 10**6), receive(peer)) for peer in (1, 0))
    assert keys(*pair, nodes=2) == ["all-was-sent"]


@pytest.mark.parametrize(
    ("count", "action", "nodes", "key"),
    [
        (1, SEND, 1, "cycle-proved"),
        (1, SEND, 2, "cycle-in-doubt"),
        (1, SYNCHRONOUS_SEND, 2, "cycle-proved"),
        (10**6, SEND, 2, "cycle-proved"),
    ],
)
def test_small_sends_between_nodes_prove_nothing(count, action, nodes, key):
    pair = (rank("MPI_Send", send(peer, count, action)) for peer in (1, 0))
    assert keys(*pair, nodes=nodes) == [key]


@pytest.mark.parametrize(("module", "key"), [("libucs.so.0", "proved"), ("app", "in-doubt")])
def test_only_a_thread_of_the_program_could_still_send(module, key):
    assert keys(waiting(1, thread_modules=[module]), waiting(0)) == [f"cycle-{key}"]


def test_a_barrier_needs_every_absent_rank_and_a_broadcast_only_some():
    for function, expected in (("MPI_Barrier", ["cycle-proved"]), ("MPI_Bcast", [])):
        assert keys(rank(function, called=[function]), waiting(0), computing()) == expected


def test_ranks_in_the_same_collective_or_ahead_in_the_same_order_are_well():
    order = ["MPI_Bcast", "MPI_Reduce", "MPI_Barrier"]
    assert keys(*[rank("MPI_Barrier", called=order)] * 2) == []
    assert keys(rank("MPI_Barrier", called=order), rank("MPI_Bcast", called=order[:1])) == []


def test_a_mismatch_is_told_where_it_began_and_only_if_it_holds_a_rank_up():
    skipping, other = ["MPI_Barrier", "MPI_Reduce"], ["MPI_Barrier", "MPI_Bcast", "MPI_Reduce"]
    [found] = judged(rank("MPI_Reduce", called=skipping), *[computing(called=other)] * 2)
    assert (found.cause, found.ranks) == ("collective-mismatch", {0})
    assert found.phrase.values["collective"] == 2
    assert keys(computing(called=skipping), computing(called=other)) == []


def test_jobs_are_told_apart_by_their_times_or_not_judged():
    def worlds(*lives):
        members = (Member(*life, raw(i % 2, 2, computing())) for i, life in enumerate(lives))
        return [each.world for each in join_worlds(list(members))]

    assert worlds((0, 5), (1, 5), (6, 9), (6, 9)) == [0, 0, 1, 1]
    assert worlds((0, 9), (1, 9), (2, 9), (3, 9)) == [None] * 4
