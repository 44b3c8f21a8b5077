"""The arithmetic in the verdict on a watched job, on made-up records of real hardware."""

import json

import pytest

import mpidoctor
from mpidoctor.probe.records.encoding import to_json
from mpidoctor.probe.records.node import Limit
from mpidoctor.probe.records.rdma import Device, Port, Rdma
from mpidoctor.probe.records.watch import End, Exit, Node, NodeState, Process, Start, Usage
from mpidoctor.record import store
from mpidoctor.record.record import Ending
from mpidoctor.record.submission import Submission
from tests.check.nodes import node
from tests.size.records import write_job
from tests.support import causes, ruled_out

MIB = 1 << 20
NO_QUEUE_PAIR = (
    "[n0][[1,1],0][btl_openib_connect_oob.c:464:qp_create_one] error creating qp errno says "
    "Cannot allocate memory\n"
)
NO_REGION = "[n0:100] ibv_reg_mr failed: Cannot allocate memory\n"
NODES, EACH, LIMIT = 6, 2, 100 * MIB


@pytest.fixture
def verdict(tmp_path):
    """Rank 0 gives up at its memlock limit, when each rank of its node has so many queue pairs."""

    def judge(queues, queue_pairs, output=NO_QUEUE_PAIR, limit=LIMIT, pinned=LIMIT):
        (tmp_path / "watch").mkdir()
        manifest = store.new_manifest("run", Submission())
        manifest.ending = Ending(status=1, seconds=2)
        store.save_manifest(tmp_path, manifest)
        (tmp_path / "output.log").write_text(output)
        for place in range(NODES):
            made = rows_of(place, queues, queue_pairs, limit, pinned)
            rows = b"".join(to_json(x).strip() + b"\n" for x in made)
            (tmp_path / "watch" / f"n{place}-1.jsonl").write_bytes(rows)
        return mpidoctor.explain(tmp_path)

    return judge


def rows_of(place, queues, queue_pairs, limit, pinned):
    rdma = Rdma([Device("mlx5_0", "mlx5_core", ports=[Port(1, "ACTIVE")], access="ok")])
    limits, settings = (
        {"memlock": Limit(limit, limit)},
        {"OMPI_MCA_btl_openib_receive_queues": queues},
    )
    # Another job's queue pairs are there from the start.
    yield Start(f"n{place}", 1e9, NodeState(rdma_objects={"qp": 500}), local_ranks=EACH)
    yield Node(node(f"n{place}", rdma=rdma, limits=limits, environment=settings))
    state = NodeState(rdma_objects=queue_pairs and {"qp": 500 + EACH * queue_pairs})
    for rank in range(place * EACH, (place + 1) * EACH):
        yield Process(100 + rank, rank, "solver", limits, is_traced=True, is_mpi=True)
        if rank:
            yield Exit(100 + rank, 2, NodeState(), signal=15)
        else:
            yield Exit(100, 1, state, code=1, usage=Usage(100, pinned_kib=pinned >> 10))
    yield End(2)


def sure(diagnosis):
    return [each.cause for each in diagnosis.findings if each.confidence == "confirmed"]


def evidence(finding):
    return " ".join(each.text for each in finding.evidence)


def test_connections_that_filled_the_limit_are_found_beside_it(verdict):
    diagnosis = verdict("P,65536,256,192,128", queue_pairs=6)
    assert sure(diagnosis) == ["queue-pair-memory", "memlock-limit"]
    connections, limit = diagnosis.findings[:2]
    assert "10 peers x 1 queue pair = 10, and 10 x 16.4 MiB" in evidence(limit)
    assert "the limit of 100 MiB" in evidence(limit)
    assert "6 of 10 peers" in connections.summary


def test_connections_that_take_little_are_ruled_out(verdict):
    diagnosis = verdict("S,12288,128,64,32:S,65536,128,64,32", queue_pairs=18)
    assert (sure(diagnosis), "queue-pair-memory" in ruled_out(diagnosis)) == (
        ["memlock-limit"],
        True,
    )
    assert "10 peers x 2 queue pairs = 20" in evidence(diagnosis.findings[0])


@pytest.mark.parametrize("queue_pairs", [1, None], ids=["few were made", "not counted"])
def test_connections_that_were_not_seen_are_neither_blamed_nor_cleared(verdict, queue_pairs):
    diagnosis = verdict("P,65536,256,192,128", queue_pairs)
    assert sure(diagnosis) == ["memlock-limit"]
    assert "queue-pair-memory" not in ruled_out(diagnosis)


def test_connections_are_found_when_it_is_their_buffers_that_are_refused(verdict):
    diagnosis = verdict("P,65536,256,192,128", queue_pairs=6, output=NO_REGION)
    assert sure(diagnosis) == ["memlock-limit", "queue-pair-memory"]


def test_a_rank_that_could_pin_nothing_filled_nothing_with_connections(verdict):
    diagnosis = verdict("P,65536,256", queue_pairs=None, output=NO_REGION, limit=64 << 10, pinned=0)
    assert sure(diagnosis) == ["memlock-limit"]
    assert "queue-pair-memory" not in causes(diagnosis)


def test_a_refused_registration_beside_small_connections_gets_no_arithmetic(verdict):
    diagnosis = verdict("S,65536,128,64,32", queue_pairs=10, output=NO_REGION)
    assert (sure(diagnosis), "peers" in evidence(diagnosis.findings[0])) == (
        ["memlock-limit"],
        False,
    )


@pytest.mark.parametrize(
    ("queues", "findings"),
    [("P,65536,8192", []), ("S,65536,128,64,32", ["regcache-growth"])],
)
def test_buffers_that_come_with_each_new_peer_are_no_leak(tmp_path, queues, findings):
    report = {"environment": {"OMPI_MCA_btl_openib_receive_queues": queues}}
    write_job(tmp_path, [MIB] * 4, nodes=4, report=report)
    path = tmp_path / "watch" / "n0-1.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    for row in (each for each in rows if each["type"] == "sample"):
        kib = int(row["seconds"]) * 32 << 10
        row["processes"] = [Usage(100, kib, anonymous_kib=kib, pinned_kib=kib)]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert causes(mpidoctor.explain(tmp_path)) == findings
