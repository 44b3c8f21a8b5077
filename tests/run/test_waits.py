"""The verdict on a standstill, and each reason to claim less."""

from dataclasses import replace

import pytest

from mpidoctor.diagnose.judge import judge
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.probe.records.looks import StackFrame
from mpidoctor.probe.records.node import Limit
from mpidoctor.probe.records.watch import Exit, Motion, NodeState, Stillness, Traffic
from mpidoctor.record.case import Case
from mpidoctor.record.job import JobAccount
from mpidoctor.record.record import Ending
from tests.run.standing import COMPUTING, Rank, asleep_in, in_mpi, standing
from tests.support import note_ids

RECV, BARRIER = in_mpi("MPI_Recv"), in_mpi("MPI_Barrier", 20)
ON_FIFO = asleep_in("openat", file="/in", kind="fifo")
ON_FILE = asleep_in("openat", file="/scratch/in.nc", kind="file")
OVER_TCP = Traffic([], 0, 10**7, 0, 1, {"7": 10**7})
OVER_RDMA = Traffic(["/dev/infiniband/uverbs0"])


def judged(record):
    return judge(Case(records=[record]), load_knowledge())


def verdict(record):
    return [(each.cause, each.confidence) for each in judged(record).findings]


def carried(record, traffic):
    for watch in record.watches:
        watch.add(traffic)
    return record


def test_the_odd_rank_comes_first_with_its_file_and_line():
    nodes = [[BARRIER] * 8 for _ in range(32)]
    nodes[2][1] = ON_FILE
    diagnosis = judged(standing(*nodes))
    assert diagnosis.findings[0].summary == (
        'Rank 17 on node03 has been in open("/scratch/in.nc") for 4 min, at app.c:88 in solve. '
        "The other 255 wait for it in MPI_Barrier."
    )
    odd, rest = diagnosis.rank_groups
    assert (odd.ranks, odd.nodes, odd.call, odd.file) == ("17", "node03", "open", "/scratch/in.nc")
    assert (rest.ranks, rest.count, rest.nodes) == ("0-16,18-255", 255, "node[01-32]")
    assert rest.frames == ["MPI_Barrier", "solve (app.c:20)", "main (app.c:200)"]


@pytest.mark.parametrize(
    "ranks, expected",
    [
        ([RECV, RECV], ("deadlock", "likely")),
        ([RECV, in_mpi("MPI_Finalize")], ("deadlock", "likely")),
        ([in_mpi("MPI_Waitall"), BARRIER], ("deadlock", "likely")),
        ([in_mpi("MPI_Iprobe"), RECV], ("deadlock", "possible")),
        ([RECV._replace(changes=(("busy_threads", 3),)), RECV], ("deadlock", "possible")),
        ([RECV._replace(changes=(("thread", 77),)), RECV], ("deadlock", "possible")),
        ([RECV, in_mpi("MPI_Comm_accept")], ("deadlock", "possible")),
        ([BARRIER, in_mpi("MPI_Finalize")], ("collective-mismatch", "likely")),
        ([in_mpi("MPI_Bcast"), in_mpi("MPI_Bcast", 30)], ("collective-mismatch", "likely")),
        ([BARRIER, BARRIER], ("collective-mismatch", "possible")),
        ([ON_FIFO, BARRIER], ("stuck-rank", "likely")),
        ([asleep_in("flock", file="/lock", kind="file"), RECV], ("stuck-rank", "likely")),
        ([ON_FILE._replace(changes=(("sleeps", 40),)), BARRIER], ("stuck-rank", "possible")),
        ([asleep_in("clock_nanosleep", is_timed=True), BARRIER], ("stuck-rank", "possible")),
        ([asleep_in("futex"), BARRIER], ("stuck-rank", "possible")),
        ([asleep_in("recvfrom", kind="socket"), BARRIER], ("stuck-rank", "possible")),
        ([asleep_in(None, wchan="wait_for_partner"), BARRIER], ("stuck-rank", "likely")),
    ],
)
def test_what_the_places_say(ranks, expected):
    assert verdict(standing(ranks)) == [expected]


@pytest.mark.parametrize(
    "ranks, note",
    [
        ([COMPUTING, BARRIER, BARRIER], "still-working"),
        ([COMPUTING, ON_FIFO, BARRIER], "still-working"),
        ([asleep_in("futex")._replace(changes=(("busy_threads", 7),)), RECV], "still-working"),
        ([Rank("MPI_Recv", (10, 12, 10)), RECV], "still-working"),
        ([in_mpi("MPI_Init")] * 2, "stands-still"),
        ([in_mpi("MPI_Finalize")] * 2, "stands-still"),
        ([in_mpi("MPI_File_write_all")] * 2, "stands-still"),
        ([asleep_in("clock_nanosleep", is_timed=True)] * 2, "stands-still"),
        ([RECV], "stands-still"),
    ],
)
def test_what_is_only_a_note(ranks, note):
    diagnosis = judged(standing(ranks))
    assert diagnosis.findings == [] and note in note_ids(diagnosis)


@pytest.mark.parametrize(
    "doubt",
    [
        {"world_size": 3},
        {"still_seconds": 3.0},
        {"sees_traffic": False},
        {"unwatched_ranks": 2},
    ],
)
def test_a_doubt_leaves_a_deadlock_possible(doubt):
    (finding,) = judged(standing([RECV, RECV], **doubt)).findings
    assert (finding.cause, finding.confidence) == ("deadlock", "possible")
    assert len(finding.evidence) == 2


def test_a_rank_inside_the_gpus_driver_may_wait_for_a_kernel():
    record = standing([RECV, RECV])
    record.watches[0].inspection.looks.stacks[0].insert(0, StackFrame("/lib/libcuda.so.1", 64))
    assert verdict(record) == [("deadlock", "possible")]


def test_python_ranks_without_their_lines_are_not_the_odd_ones():
    unread = in_mpi("MPI_Barrier", 999)._replace(changes=(("no_python_stack", "no-time"),))
    diagnosis = judged(standing([unread, BARRIER, BARRIER]))
    assert [group.ranks for group in diagnosis.rank_groups] == ["1-2", "0"]
    assert diagnosis.findings[0].confidence == "possible" and "no-stacks" in note_ids(diagnosis)


def test_a_file_system_gets_longer_than_a_fifo():
    assert verdict(standing([ON_FILE, RECV], still_seconds=12.0)) == [("stuck-rank", "possible")]
    assert verdict(standing([ON_FIFO, RECV], still_seconds=12.0)) == [("stuck-rank", "likely")]


def test_the_same_stacks_with_traffic_are_a_busy_loop():
    diagnosis = judged(standing([BARRIER, RECV], still_seconds=0.0, signs=["shared-memory"]))
    assert diagnosis.findings == [] and len(diagnosis.rank_groups) == 2


@pytest.mark.parametrize(
    "traffic, seen, expected",
    [
        (OVER_TCP, {}, [("deadlock", "likely")]),
        (Traffic(), {}, [("deadlock", "possible")]),
        (OVER_TCP, {"unanswered_connections": 1}, [("fabric-timeout", "possible")]),
        (OVER_RDMA, {"rdma_retries": 0}, [("deadlock", "likely")]),
        (OVER_RDMA, {}, [("deadlock", "possible")]),
        (
            OVER_RDMA,
            {"rdma_retries": 9},
            [("fabric-timeout", "possible"), ("deadlock", "possible")],
        ),
    ],
)
def test_across_nodes_the_network_must_be_cleared(traffic, seen, expected):
    assert verdict(carried(standing([RECV], [RECV], **seen), traffic)) == expected


def test_ranks_at_their_memlock_may_wait_for_that():
    record = carried(standing([RECV, RECV]), OVER_RDMA)
    (watch,) = record.watches
    watch.add(replace(watch.processes[1000], limits={"memlock": Limit(8 << 20, 8 << 20)}))
    assert sorted(verdict(record)) == [("deadlock", "possible"), ("memlock-limit", "possible")]


def test_nodes_must_have_stood_still_at_the_same_time():
    record = carried(standing([RECV], [RECV]), OVER_TCP)
    early = record.watches[0]
    early.add(replace(early.inspection, seconds=30.0, still_seconds=10.0))
    assert verdict(record) == []
    early.add(Stillness(290.0))
    assert verdict(record) == [("deadlock", "likely")]


def test_a_node_that_moved_again_takes_the_verdict_away():
    record = standing([ON_FIFO, RECV])
    record.watches[0].add(Motion(300.5))
    diagnosis = judged(record)
    assert (diagnosis.findings, diagnosis.rank_groups) == ([], [])


@pytest.mark.parametrize("status", [0, 1])
def test_a_job_that_came_to_its_own_end_did_not_hang(status):
    record = standing([ON_FIFO, RECV])
    record.manifest.ending = Ending(status=status, seconds=302)
    for pid in (1000, 1001):
        record.watches[0].add(Exit(pid, 301.0, NodeState(), code=status))
    assert judged(record).rank_groups == []


@pytest.mark.parametrize("has_own_node", [False, True])
def test_the_others_wait_for_a_rank_that_has_ended(has_own_node):
    record = standing([RECV, RECV], [RECV]) if has_own_node else standing([RECV] * 3)
    watch = record.watches[-1]
    watch.add(Exit(1002, 40.0, NodeState(), code=0))
    if has_own_node:
        watch.inspection = None
    else:
        watch.inspection.looks.processes.pop()
    diagnosis = judged(record)
    assert [(x.cause, x.confidence, x.ranks) for x in diagnosis.findings] == [
        ("dead-rank", "likely", "2")
    ]
    assert diagnosis.rank_groups[0].state == "ended"


def test_what_ended_a_rank_is_told_in_place_of_its_absence():
    record = standing([RECV] * 3)
    record.watches[0].add(Exit(1002, 40.0, NodeState(), signal=9))
    record.watches[0].inspection.looks.processes.pop()
    case = Case(records=[record], account=JobAccount(id="7", state="OUT_OF_MEMORY"))
    diagnosis = judge(case, load_knowledge())
    assert [each.cause for each in diagnosis.findings] == ["out-of-memory"]
    assert diagnosis.rank_groups[0].state == "ended"


@pytest.mark.parametrize("look", range(3))
@pytest.mark.parametrize("garbage", [[], [StackFrame("/lib/libc.so.6", 77, "memcpy")]])
def test_a_stack_that_was_torn_as_it_was_copied_is_no_sign_of_work(look, garbage):
    record = standing([in_mpi("MPI_Init"), asleep_in("pause"), in_mpi("MPI_Init")])
    looks = record.watches[0].inspection.looks
    indexes = looks.processes[0].stacks
    looks.stacks.append(looks.stacks[indexes[look]][:1] + garbage)
    indexes[look] = len(looks.stacks) - 1
    assert verdict(record) == [("stuck-rank", "likely")]


def test_a_short_stack_in_other_code_is_a_sign_of_work():
    record = standing([BARRIER, RECV, RECV])
    looks = record.watches[0].inspection.looks
    looks.stacks.append([StackFrame("/lib/libblas.so.3", 77, "dgemm_kernel")])
    looks.processes[0].stacks[0] = len(looks.stacks) - 1
    assert (verdict(record), "still-working" in note_ids(judged(record))) == ([], True)
