"""Verdicts on made-up crashes: the cases that a real node does not give on demand."""

import io
import signal

import pytest

from mpidoctor.diagnose.judge import judge
from mpidoctor.experiment.candidates import from_remedies
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.reader import LogReader
from mpidoctor.probe.records.node import UNLIMITED, Limit, NodeReport
from mpidoctor.probe.records.watch import (
    End,
    Exit,
    FaultPlace,
    Mapped,
    Node,
    NodeState,
    Process,
    StackExtent,
    Stacks,
    Start,
    Usage,
)
from mpidoctor.record.case import Case
from mpidoctor.record.record import Ending, Manifest, Record
from mpidoctor.record.watch import Watch
from tests.support import note_ids, ruled_out, verdict

MIB, GIB = 1 << 20, 1 << 30
TOP, THREAD = 0x7FFD_0000_0000, 0x7F00_0000_0000
MAIN = StackExtent(TOP - MIB // 8, TOP)
THREADS = [StackExtent(THREAD, THREAD + 2 * MIB)]
BUS, SEGV = 1 << signal.SIGBUS - 1, 1 << signal.SIGSEGV - 1
RECURSION = Stacks(StackExtent(TOP - 8 * MIB, TOP, 16, 200), is_in_main_thread=True)


def in_main(*faults, **more):
    return Stacks(MAIN, THREADS, list(faults), is_in_main_thread=True, is_thread_known=True, **more)


def jump(size):
    return in_main(FaultPlace(TOP - size, TOP - size - 8, False))


def crashed(stacks, *, ranks=1, hard=UNLIMITED, space=UNLIMITED, heap=10 * MIB, **more):
    """The record of ranks that all end alike, on a node with 12 of 16 GiB free."""
    watch, state = Watch(), NodeState(available_kib=12 << 20, oom_kills=0)
    watch.add(Start("n1", 1.8e9, state))
    watch.add(Node(NodeReport(name="n1", memory={"MemTotal": 16 * GIB})))
    watch.add(Mapped(dict.fromkeys(more.pop("libraries", ()), 1)))
    limits = {"stack_size": Limit(8 * MIB, hard), "address_space": Limit(space, space)}
    for rank in range(ranks):
        usage = Usage(rank + 100, heap >> 10, heap >> 10, 0, (heap + 200 * MIB) >> 10, threads=2)
        ending = {"signal": signal.SIGSEGV, **more}
        watch.add(Process(rank + 100, rank, "app", limits, is_traced=True, is_mpi=True))
        watch.add(Exit(rank + 100, 5.0, state, usage=usage, stacks=stacks, **ending))
    watch.add(End(6.0))
    manifest = Manifest(verb="run", mpidoctor="0", started="", ending=Ending(status=1, seconds=6))
    return Record(manifest=manifest, watches=[watch])


def judged(record, output=""):
    reader = LogReader(load_knowledge())
    if output:
        reader.read_stream("job.out", io.BytesIO(output.encode()))
    return judge(Case(records=[record], log=reader.evidence), load_knowledge())


def trials(diagnosis, record):
    changes = from_remedies("stack-limit", diagnosis.findings[0].remedies, record)
    return [dict(change.settings) for change in changes]


@pytest.mark.parametrize(
    ("stacks", "expected"),
    [
        (jump(32 * MIB), [("stack-limit", "confirmed")]),
        (jump(100 * GIB), [("oversized-request", "likely")]),
        (in_main(is_searched=True, caught_signals=BUS), [("stack-limit", "likely")]),
        (in_main(caught_signals=BUS), [("stack-limit", "possible")]),
        # A thread's frame has jumped its guard, and the array is written up to it.
        (
            Stacks(MAIN, THREADS, [FaultPlace(THREAD - MIB, THREAD - 4096)], is_thread_known=True),
            [("stack-limit", "confirmed")],
        ),
        # A bad index into that guard; a smashed stack pointer; a coroutine's stack on the heap.
        (Stacks(MAIN, THREADS, [FaultPlace(THREAD + MIB, THREAD - 8)], is_thread_known=True), []),
        (in_main(FaultPlace(0x41414149, 0x41414141, False)), []),
        (in_main(FaultPlace(THREAD - GIB, THREAD - MIB)), []),
        # The stack stopped short of its limit, so something else kept it from growing.
        (jump(4 * MIB), []),
        # It was full once, and the fault is a null pointer.
        (Stacks(RECURSION.main, [], [FaultPlace(TOP - 4096, 0)], is_in_main_thread=True), []),
    ],
)
def test_what_the_stacks_show(stacks, expected):
    assert verdict(judged(crashed(stacks)))[0] == expected


def test_a_handler_that_was_taken_away_or_has_spoken_shows_nothing():
    stacks = in_main(is_searched=True, caught_signals=BUS)
    spoken = "[n1:100] Signal: Segmentation fault (11)\n"
    for diagnosis in (
        judged(crashed(stacks, caught_signals=BUS)),
        judged(crashed(stacks, caught_signals=BUS | SEGV), spoken),
    ):
        assert (diagnosis.findings, "stack-not-read" in note_ids(diagnosis)) == ([], True)


def test_an_overflow_that_a_runtime_got_over_is_not_why_it_exited():
    assert judged(crashed(jump(32 * MIB), signal=None, code=2)).findings == []


@pytest.mark.parametrize("ranks", [1, 64, 512])
@pytest.mark.parametrize("stacks", [RECURSION, in_main(is_searched=True, caught_signals=BUS)])
def test_no_trial_lets_the_stacks_fill_the_node(stacks, ranks):
    record = crashed(stacks, ranks=ranks)
    sizes = [int(each["ULIMIT_S"]) << 10 for each in trials(judged(record), record)]
    assert bool(sizes) is (ranks < 512)
    assert all(8 * MIB < size <= 3 * GIB / ranks for size in sizes)


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({}, [{"ULIMIT_S": "262144"}]),
        ({"libraries": ["/lib/libgomp.so.1"]}, [{"ULIMIT_S": "262144", "OMP_STACKSIZE": "256M"}]),
        ({"hard": 64 * MIB}, [{"ULIMIT_S": "65536"}]),
        ({"hard": 16 * MIB}, []),
        ({"hard": 8 * MIB}, []),
        ({"space": 610 * MIB}, [{"ULIMIT_S": "102400"}]),
    ],
)
def test_the_size_keeps_within_the_other_limits(limits, expected):
    record = crashed(jump(32 * MIB), **limits)
    assert trials(judged(record), record) == expected


@pytest.mark.parametrize(
    ("size", "heap", "is_oversized"),
    [(20 * GIB, 10 * MIB, True), (20 * GIB, 10 * GIB, False), (14 * GIB, 10 * MIB, False)],
)
def test_a_request_is_oversized_beyond_the_node_and_beyond_growth(size, heap, is_oversized):
    record = crashed(None, heap=heap, signal=None, code=1)
    diagnosis = judged(record, f"Error allocating {size} bytes: Cannot allocate memory\n")
    assert (("oversized-request", "confirmed") in verdict(diagnosis)[0]) is is_oversized
    assert ("out-of-memory" in ruled_out(diagnosis)) is is_oversized


def test_a_printed_size_that_wrapped_keeps_its_digits():
    output = f"Error allocating {2**64 - 1234567} bytes: Cannot allocate memory\n"
    (finding,) = judged(crashed(None, signal=None, code=1), output).findings
    assert (finding.confidence, finding.values["signed_size"]) == ("confirmed", -1234567)


@pytest.mark.parametrize("change", [{"heap": 10 * GIB}, {"space": 2 * GIB}])
def test_bad_alloc_is_left_open_in_a_large_rank_or_under_a_limit(change):
    output = "terminate called after throwing an instance of 'std::bad_alloc'\n"
    findings = judged(crashed(None, signal=signal.SIGABRT, **change), output).findings
    assert findings[0].cause != "oversized-request"
    assert {each.confidence for each in findings} == {"possible"}
