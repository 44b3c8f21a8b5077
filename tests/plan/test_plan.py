import pytest

import mpidoctor
from mpidoctor.capacity.models import MODELS
from mpidoctor.cli.main import main
from mpidoctor.probe.records.node import Limit
from mpidoctor.probe.records.rdma import Device, Rdma, VerbsTrial
from mpidoctor.record import store
from tests.check.nodes import node, record_of
from tests.plan.measuring import measured_cases, predict

TWO_QUEUES = "S,12288,128,64,32:S,65536,128,64,32"


@pytest.mark.parametrize("case", measured_cases(), ids=lambda case: case["job"]["transport"])
def test_the_models_match_real_stacks(case):
    queue_pairs, pinned_bytes = predict(**case["job"])
    assert queue_pairs == case["queue_pairs"]
    assert pinned_bytes == pytest.approx(case["pinned_bytes"], rel=0.05)


def test_two_nodes_of_48_stay_within_qib_and_four_do_not(plan):
    options = ["--adapter", "qib", "--no-shared-memory", "--receive-queues", TWO_QUEUES]
    status, small = plan("openib", 2, 48, *options)
    assert (status, small["queue_pairs_per_node"], small["most_nodes"]) == (0, 9120, 3)
    status, large = plan("openib", 4, 48, *options)
    assert (status, large["queue_pairs_per_node"]) == (1, 18336)
    assert large["binds_first"] == "queue-pairs"
    cure = next(each for each in large["alternatives"] if each["settings"])
    (queues,) = cure["settings"].values()
    status, cured = plan("openib", 4, 48, *options[:-1], queues)
    assert (status, cured["queue_pairs_per_node"]) == (0, cure["figures"]["queue_pairs_per_node"])


@pytest.mark.parametrize(("version", "ring_kib"), [("1.4.3", 168), ("4.1", 64 + 8 + 8 + 32)])
def test_default_queues_follow_the_version(plan, version, ring_kib):
    _, result = plan("openib", 2, 1, "--adapter", "mlx4", "--version", version)
    assert result["parts"][0]["pinned_bytes_per_rank"] == ring_kib << 10


def test_it_fits_only_when_every_limit_is_known(plan):
    limits = ["--memlock", "unlimited", "--node-memory", "192G", "--mappings", "65530"]
    limits += ["--address-space", "unlimited"]
    assert plan("ucx-rc", 2, 4, *limits)[1]["verdict"] == "no-known-limit-exceeded"
    assert plan("ucx-rc", 2, 4, *limits, "--queue-pairs", "131072")[1]["verdict"] == "fits"


def test_the_largest_job_is_the_last_that_fits(plan):
    _, result = plan("ofi-rxm", 64, 48, "--node-memory", "96G")
    assert (result["binds_first"], result["alternatives"][0]["figures"]["exceeded"]) == (
        "node-memory",
        [],
    )
    statuses = [
        plan("ofi-rxm", result["most_nodes"] + more, 48, "--node-memory", "96G")[0]
        for more in (0, 1)
    ]
    assert statuses == [0, 1]


@pytest.mark.parametrize("transport", [name for name in MODELS if not MODELS[name].adapter])
def test_need_grows_with_the_job_and_shrinks_with_few_peers(plan, transport):
    _, huge = plan(transport, 10_000, 100)
    _, sparse = plan(transport, 10_000, 100, "--peers", "6")
    for field in ("queue_pairs_per_node", "pinned_bytes_per_rank"):
        needs = [row[field] for row in huge["growth"] if row["nodes"] > 10]
        assert needs == sorted(needs)
        assert 0 < sparse[field] <= huge[field]


def test_a_saved_check_gives_the_adapter_and_the_tightest_limits(plan, tmp_path):
    rdma = Rdma([Device("qib0", "ib_qib", trial=VerbsTrial(limits={"max_qp": 4096}))])
    nodes = [node(rdma=rdma), node("n2", rdma=rdma, limits={"memlock": Limit(1 << 20, 1 << 20)})]
    store.save_record(tmp_path, record_of(nodes), b"")
    status, result = plan("ucx-rc", 8, 48, "--from", str(tmp_path))
    assert (status, result["adapter"], result["exceeded"]) == (1, "qib", ["queue-pairs", "memlock"])
    assert result["limits"][1]["source"] == "measured on n2"


@pytest.mark.parametrize(
    ("queues", "complaint", "marked"),
    [
        ("Q,128,256", "must begin with", "Q"),
        ("P,128", "needs 2 to 5 values", "P,128"),
        ("P,128,256:S,65536,64,64", "field 3 (low)", "64"),
        ("P,65536,256,192,0", "field 4 (window)", "0"),
        ("S,65536,64,32,8,100", "field 5 (initial)", "100"),
        ("S,128,256:X,65536,256", "cannot be mixed", "X"),
    ],
)
def test_an_error_points_at_the_field(plan, queues, complaint, marked):
    status, error = plan("openib", 2, 2, "--receive-queues", queues)
    message, shown, pointer = error.splitlines()
    assert (status, complaint in message) == (2, True)
    assert shown[pointer.index("^") : len(pointer)] == marked


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        (["--receive-queues", "S,64k,256"], "reads size '64k' as 64"),
        (["--set", "btl_openib_cpc_include=rdmacm"], "needs a P queue first"),
        (["--receive-queues", "X,65536,256", "--version", "4.1"], "X queues are gone"),
        (["--version", "5.0"], "no openib"),
    ],
)
def test_what_open_mpi_misreads_or_cannot_use_is_warned_of(plan, options, warning):
    assert any(warning in text for text in plan("openib", 2, 2, *options)[1]["warnings"])


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (("openib", 0, 4), "--nodes"),
        (("pigeon", 1, 4), "ucx-rc"),
        (("openib", 1, 4, "--adapter", "abacus"), "mlx5"),
        (("ucx-rc", 1, 4, "--memlock", "64"), "unit"),
        (("ucx-rc", 1, 4, "--set", "UCX_IB_SEG_SIZE=big"), "number"),
    ],
)
def test_impossible_input_gets_one_clear_line(plan, arguments, word):
    status, error = plan(*arguments)
    assert (status, word in error, error.count("\n")) == (2, True, 1)


def test_the_text_form_has_the_verdict_and_the_tables(capsys):
    main(
        [
            "plan",
            "--transport",
            "openib",
            "--nodes",
            "8",
            "--ranks-per-node",
            "48",
            "--adapter",
            "qib",
        ]
    )
    text = capsys.readouterr().out
    assert text.startswith("Does not fit")
    assert all(words in text for words in ("64,512", "Alternatives", "side by side", "Assumed"))


def test_a_queue_pair_failure_comes_with_its_arithmetic():
    log = (
        f"$ mpirun -np 192 -npernode 48 -mca btl_openib_receive_queues {TWO_QUEUES} app\n"
        "[n7][[1,1],86][btl_openib_connect_oob.c:464:qp_create_one] error creating qp errno says "
        "Cannot allocate memory\n"
    )
    evidence = mpidoctor.explain_text(log).findings[0].evidence
    assert any("13,824" in each.text and "18,336" in each.text for each in evidence)


def test_an_outlandish_need_is_not_let_pass_for_want_of_a_limit(plan):
    status, large = plan("ucx-rc", 100, 128)
    assert (status, any("few machines" in text for text in large["warnings"])) == (0, True)
    assert plan("ucx-rc", 10_000, 128)[1]["exceeded"] == ["queue-pairs"]
