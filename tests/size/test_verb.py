import json
from itertools import count

import pytest

from mpidoctor.cli.main import main
from mpidoctor.probe.records.rdma import Device, Rdma
from mpidoctor.record import store
from mpidoctor.record.record import Ending
from tests.check.nodes import GIB, node, record_of
from tests.size.records import MIB, write_job

OPENIB = {
    "rdma": Rdma([Device("mlx5_0", "mlx5_core")]),
    "environment": {"OMPI_MCA_btl_openib_receive_queues": "P,65536,256,192,128"},
}


def solver(work, ranks, root=0):
    return [(20 + 800 * work / ranks + root * work * (rank == 0)) * MIB for rank in range(ranks)]


@pytest.fixture
def job(tmp_path):
    names = count()
    return lambda *given, **more: write_job(tmp_path / f"r{next(names)}", *given, **more)


@pytest.fixture
def call(capsys):
    def run(*words):
        status, printed = main(list(map(str, words))), capsys.readouterr()
        return status, json.loads(printed.out) if "--json" in words else printed.out or printed.err

    return run


@pytest.fixture
def three(job):
    """The arguments for records that differ in work and in ranks."""

    def write(root=0, **more):
        paths = [job(solver(w, p, root), **more) for w, p in ((1, 4), (4, 4), (4, 8))]
        return ["size", *paths, "--work", "1,4,4"]

    return write


def test_the_parts_are_told_apart_and_the_request_has_a_margin(call, three):
    words = [*three(root=100), "--for-work", 32, "--for-ranks", 16]
    status, result = call(*words, "--json")
    parts = {x["name"]: (x["bytes_first_rank"], x["bytes_typical_rank"]) for x in result["parts"]}
    assert (status, result["work_factor"], result["ranks_factor"]) == (0, 8, 2)
    assert parts["whole"] == (pytest.approx(3200 * MIB, rel=0.01), 0)
    assert parts["shared-out"] == pytest.approx((1600 * MIB,) * 2, rel=0.01)
    assert result["peak_bytes_per_node"] == pytest.approx(sum(solver(32, 16, 100)), rel=0.01)
    for name in ("peak_bytes_largest_rank", "peak_bytes_per_node", "suggested_bytes_per_node"):
        assert result[f"{name}_low"] < result[name] < result[f"{name}_high"]
    assert result["suggested_bytes_per_node"] >= 1.2 * result["peak_bytes_per_node"]
    assert result["request_bytes_per_node"] >= result["peak_bytes_per_node_high"]
    text = call(*words)[1]
    assert f"#SBATCH --mem={result['request_bytes_per_node'] // GIB}G\n" in text
    assert "8 times the work and 2 times the ranks" in text


def test_neither_the_order_nor_the_unit_changes_the_answer(call, three):
    _, *paths, _, _ = three()
    _, one = call("size", *paths, "--work", "1,4,4", "--for-work", 32, "--json")
    _, other = call("size", *paths[::-1], "--work", "4e12,4e12,1e12", "--for-work", 32e12, "--json")
    for end in ("", "_low", "_high"):
        name = f"peak_bytes_per_node{end}"
        assert one[name] == pytest.approx(other[name], rel=1e-6)


def test_records_of_one_rank_count_leave_it_open_and_name_a_run(call, job):
    words = ["size", job(solver(1, 4)), job(solver(4, 4)), "--work", "1,4", "--for-ranks", 32]
    _, result = call(*words, "--json")
    assert (result["verdict"], result["next_run"]["ranks"] != 4) == ("wide", True)
    assert result["request_bytes_per_node"] > 32 * 820 * MIB
    assert "Add a record of work 4 with" in call(*words)[1]


def test_without_work_only_the_ranks_differ(call, job):
    _, result = call("size", job(solver(1, 2)), job(solver(1, 4)), "--for-ranks", 8, "--json")
    assert result["work"] is None
    assert result["peak_bytes_largest_rank"] == pytest.approx(120 * MIB, rel=0.01)


def test_a_shared_window_counts_once_a_node(call, job):
    paths = [job(solver(w, 4), shared=w * 100 * MIB) for w in (1, 2)]
    _, result = call("size", *paths, "--work", "1,2", "--for-work", 16, "--json")
    assert result["peak_bytes_per_node"] == pytest.approx(sum(solver(16, 4)) + 1600 * MIB, rel=0.01)
    assert result["peak_bytes_largest_rank"] == pytest.approx((3220 + 1600) * MIB, rel=0.01)


@pytest.mark.parametrize("given", [("--for-ranks", 48), ("--ranks-per-node", 8)], ids=str)
def test_the_fewest_nodes_fit_and_one_less_does_not(call, three, given):
    words = [*three(), "--for-work", 100]
    status, result = call(*words, *given, "--node-memory", "48G", "--json")
    assert (status, result["fits"]) == (0, True)
    assert result["request_bytes_per_node"] <= 48 * GIB
    fewer = result["nodes"] - 1
    ranks, each = (48, -(-48 // fewer)) if given[0] == "--for-ranks" else (8 * fewer, 8)
    _, tighter = call(*words, "--for-ranks", ranks, "--ranks-per-node", each, "--json")
    assert tighter["request_bytes_per_node"] > 48 * GIB
    assert f"--nodes={result['nodes']} " in call(*words, *given, "--node-memory", "48G")[1]


def test_no_number_of_nodes_holds_rank_0s_copy(call, three):
    words = [*three(root=400), "--for-work", 100, "--for-ranks", 64, "--node-memory"]
    status, text = call(*words, "8G")
    assert (status, "Does not fit" in text, "#SBATCH" in text) == (1, True, False)
    status, text = call(*words, "42G")
    assert (status, "May not fit" in text, "#SBATCH" in text) == (0, True, False)


def test_the_transport_is_counted_once(call, job):
    def pinned(nodes):
        words = ["--transport", "openib", "--receive-queues", "P,65536,256,192,128"]
        _, plan = call("plan", *words, "--nodes", nodes, "--ranks-per-node", 4, "--json")
        return plan["pinned_bytes_per_rank"]

    paths = [job(solver(1, 4 * n), n, pinned=pinned(n), report=OPENIB) for n in (2, 4)]
    for nodes in (4, 16):
        _, result = call("size", *paths, "--for-ranks", 4 * nodes, "--json")
        wanted = sum(solver(1, 4 * nodes)[:4]) + 4 * pinned(nodes)
        assert (result["transport"], result["nodes"]) == ("openib", nodes)
        assert result["peak_bytes_per_node"] == pytest.approx(wanted, rel=0.01)
    _, plan = call("plan", "--from", paths[1], "--nodes", 4, "--ranks-per-node", 4, "--json")
    need = next(each["need"] for each in plan["limits"] if each["name"] == "node-memory")
    assert need == pytest.approx(sum(solver(1, 16)[:4]) + 4 * pinned(4), rel=0.01)


def test_a_transport_is_added_only_when_it_is_known(call, three):
    words = [*three(), "--for-ranks", 16, "--ranks-per-node", 8, "--json"]
    (_, bare), (_, given) = call(*words), call(*words, "--transport", "ucx-rc")
    assert any("--transport" in text for text in bare["warnings"])
    assert 70 * MIB < (given["peak_bytes_per_node"] - bare["peak_bytes_per_node"]) / 8 < 90 * MIB


def test_plan_adds_the_program_and_counts_rank_0s_copy_once(call, job):
    words = ["plan", "--transport", "ucx-ud", "--nodes", 2, "--ranks-per-node", 8]
    words += ["--node-memory", "2G"]
    record = job(solver(1, 4, root=400))
    assert call(*words, "--json")[1]["program_bytes_per_node"] is None
    status, result = call(*words, "--from", record, "--json")
    assert (status, result["exceeded"]) == (1, ["node-memory"])
    assert result["program_bytes_per_node"] == pytest.approx((8 * 220 + 400) * MIB, rel=0.01)
    assert "2.1 GiB of the memory" in call(*words, "--from", record)[1]
    _, result = call(*words, "--from", record, "--address-space", "1G", "--json")
    assert set(result["exceeded"]) == {"node-memory", "address-space"}


def test_plan_does_not_say_that_a_killed_job_fits(call, job):
    words = ["plan", "--transport", "ucx-ud", "--nodes", 2, "--ranks-per-node", 4, "--json"]
    words += ["--queue-pairs", 1000, "--from"]
    assert call(*words, job(solver(1, 4)))[1]["verdict"] == "fits"
    killed = job(solver(1, 4), ending=Ending(status=137, seconds=40))
    assert call(*words, killed)[1]["verdict"] == "no-known-limit-exceeded"


def test_a_job_that_was_still_growing_gets_no_size_to_ask_for(call, three):
    words = three(is_growing=True)
    _, result = call(*words, "--json")
    assert (result["verdict"], result["request_bytes_per_node"]) == ("unreliable", None)
    assert "#SBATCH" not in call(*words)[1]


def test_a_slight_rise_to_the_end_is_told_and_a_level_job_is_not(call, job):
    for is_growing, verdict in (False, "narrow"), (True, "wide"):
        paths = [job([w * 25 * MIB] * 4, is_growing=is_growing) for w in (1, 2)]
        _, result = call("size", *paths, "--work", "1,2", "--json")
        assert (result["verdict"], len(result["warnings"])) == (verdict, 2 * is_growing)


def test_records_with_other_threads_get_a_warning(call, job):
    threaded = job(solver(1, 2), report={"environment": {"OMP_NUM_THREADS": "2"}})
    assert "OMP_NUM_THREADS" in call("size", threaded, job(solver(1, 4)))[1]


def test_repeats_that_disagree_widen_the_interval(call, job):
    paths = [job(solver(1, 4)), job(solver(4, 4))]
    results = [
        call("size", *paths, job(solver(work, 4)), "--work", "1,4,4", "--json")[1]
        for work in (4, 4.4)
    ]
    assert [(x["verdict"], len(x["warnings"])) for x in results] == [("narrow", 0), ("narrow", 1)]
    assert results[1]["peak_bytes_per_node_high"] > sum(solver(4.4, 4))


def test_far_from_the_records_there_is_a_warning(call, three):
    _, result = call(*three(), "--for-work", 4000, "--json")
    assert (result["verdict"], "far from" in result["warnings"][0]) == ("wide", True)


@pytest.mark.parametrize(
    ("sizes", "more", "complaint"),
    [
        (solver(4, 4), {"ending": Ending(status=137, seconds=9)}, "failed or was killed"),
        (solver(4, 4), {"ending": Ending(status=0, seconds=9, timed_out=True)}, "stopped"),
        (solver(4, 4), {"ending": None}, "still running"),
        (solver(4, 4), {"program": "other"}, "ran solver, but"),
        ([MIB, None, MIB, MIB], {}, "not all of its ranks"),
        ([MIB], {"report": {"environment": {"PMI_SIZE": "4"}}}, "not all of its ranks"),
        (solver(0.1, 4), {}, "in the order of the records"),
    ],
)
def test_a_record_that_would_mislead_is_refused(call, job, sizes, more, complaint):
    status, error = call("size", job(solver(1, 4)), job(sizes, **more), "--work", "1,4")
    assert (status, error.count("\n"), complaint in error) == (2, 1, True)


def test_python_programs_are_told_apart_by_their_scripts(call, job):
    paths = [
        job(solver(1, ranks), program="python3", command=["mpirun", "python3", script])
        for ranks, script in ((2, "a.py"), (4, "b.py"))
    ]
    assert [call("size", *paths, *more)[0] for more in ([], ["--same-program"])] == [2, 0]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("A", "two or more"),
        ("A A", "named twice"),
        ("A B", "the same work and the same number of ranks"),
        ("A B --work 2,2", "the same work and the same number of ranks"),
        ("A B --work 1", "1 value for 2 records"),
        ("A B --work 1,000,2,000", "positive number"),
        *((f"A B --work 1,{bad}", "positive number") for bad in ("", "nan", "inf", "-1", "2k")),
        ("A B --for-work 8", "needs --work"),
        ("A B --work 1,4 --for-work 1e9", "record a larger run"),
        ("A B --work 1,4 --for-ranks 1000000", "record a larger run"),
        ("A B --for-ranks 0", "from 1 to"),
        ("A B --node-memory 64000000", "with a unit"),
        ("A B --node-memory unlimited", "with a unit"),
        ("A B --transport tcp", "unknown transport"),
        ("A missing", "no such record"),
        ("A LOG", "is not a record"),
        ("A CHECK", "no watched job"),
    ],
)
def test_bad_input_gets_one_line(call, job, tmp_path, words, complaint):
    paths = {"A": job(solver(1, 4)), "B": job(solver(4, 4)), "LOG": __file__, "CHECK": tmp_path}
    store.save_record(tmp_path, record_of([node()]), b"")
    status, error = call("size", *(paths.get(word, word) for word in words.split()))
    assert (status, error.count("\n"), complaint in error) == (2, 1, True)
