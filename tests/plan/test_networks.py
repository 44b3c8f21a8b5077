"""Slingshot, EFA, Omni-Path and bonds, and the defaults that changed between releases."""

import json

import pytest

from mpidoctor.capacity.models import MODELS
from mpidoctor.cli.main import main
from mpidoctor.probe.records.encoding import to_json
from mpidoctor.probe.records.node import Limit
from mpidoctor.probe.records.rdma import Bond, BondMember, Contexts, Device, Port, Rdma, VerbsTrial
from mpidoctor.probe.records.slingshot import CxiDevice, CxiService, Slingshot
from mpidoctor.probe.records.watch import Traffic
from mpidoctor.record import store
from tests.check.nodes import node, record_of
from tests.size.records import write_job

MIB = 1 << 20
UP, DOWN = [Port(1, "ACTIVE")], [Port(1, "DOWN")]


def need(result, name):
    return next(each["need"] for each in result["limits"] if each["name"] == name)


def part(result, words):
    return next(each for each in result["parts"] if words in each["name"])


def device(name, driver, ports=UP, max_qp=1000):
    return Device(name, driver, ports=ports, trial=VerbsTrial(limits={"max_qp": max_qp}))


@pytest.fixture
def record(tmp_path):
    def save(*devices, others=(), slingshot=None, **fields):
        rdma = Rdma(list(devices), other_adapters=list(others), slingshot=slingshot)
        store.save_record(tmp_path, record_of([node(rdma=rdma, **fields)]), b"")
        return "--from", str(tmp_path)

    return save


@pytest.mark.parametrize("transport", [name for name in MODELS if MODELS[name].adapter])
def test_without_connections_a_larger_job_takes_only_a_little_more_memory(plan, transport):
    (_, small), (_, large) = plan(transport, 2, 64), plan(transport, 1000, 64)
    for field in ("queue_pairs_per_node", "contexts_per_node", "pinned_bytes_per_rank"):
        assert small[field] == large[field]
    assert 0 < large["memory_bytes_per_rank"] - small["memory_bytes_per_rank"] < 64_000 * 1024
    assert not large["is_measured"]
    assert any("source alone" in text for text in large["assumptions"])


@pytest.mark.parametrize(
    ("ranks", "options", "exceeded"),
    [
        (255, [], []),
        (256, [], ["contexts"]),
        (256, ["--adapters", "2"], []),
        (511, ["--adapters", "2"], ["contexts"]),
        (512, ["--contexts", "1020"], ["event-queues"]),
    ],
)
def test_a_slingshot_adapter_takes_255_ranks(plan, ranks, options, exceeded):
    assert plan("ofi-cxi", 2, ranks, *options)[1]["exceeded"] == exceeded


@pytest.mark.parametrize(
    ("version", "mode", "buffers_mib"),
    [
        ("2.1", "hardware", 3 * 2),
        ("2.1", "hybrid", (3 + 4) * 2),
        ("2.2", "hardware", 3 * 12),
        ("2.2", "software", 6 * 12),
    ],
)
def test_slingshots_buffers_follow_the_release_and_the_matching(plan, version, mode, buffers_mib):
    _, result = plan("ofi-cxi", 2, 8, "--version", version, "--set", f"FI_CXI_RX_MATCH_MODE={mode}")
    pools = [x["pinned_bytes_per_rank"] for x in result["parts"] if "buffers" in x["name"]]
    assert sum(pools) == buffers_mib * MIB


def test_memlock_binds_efa_and_not_slingshot(plan):
    status, result = plan("ofi-cxi", 2, 8, "--memlock", "64K")
    assert (status, "--memlock has no bearing" in result["warnings"][0]) == (0, True)
    status, result = plan("ofi-efa", 2, 8, "--memlock", "64M")
    assert (status, result["alternatives"][0]["figures"]["exceeded"]) == (1, [])


@pytest.mark.parametrize(("version", "slots"), [("2.3", 16384), ("2.4", 8192), ("2.5", 16)])
def test_efas_window_for_each_peer_follows_the_release(plan, version, slots):
    _, result = plan("ofi-efa", 101, 1, "--version", version)
    assert part(result, "windows")["address_bytes_per_rank"] == 100 * (512 + 8 * slots)


@pytest.mark.parametrize(
    ("transport", "options", "contexts"),
    [
        ("psm2", [], 16),
        ("psm2", ["--set", "PSM2_RANKS_PER_CONTEXT=2"], 64),
        ("psm2", ["--set", "PSM2_SHAREDCONTEXTS=0"], 128),
        ("ofi-opx", [], 128),
        ("ofi-opx", ["--adapters", "2"], 64),
        ("ofi-opx", ["--set", "FI_OPX_CONTEXT_SHARING=1"], 16),
        ("ofi-opx", ["--set", "FI_OPX_CONTEXT_SHARING=1", "--version", "2.1"], 128),
    ],
)
def test_omni_path_needs_a_context_for_each_rank_unless_they_share(
    plan, transport, options, contexts
):
    status, result = plan(transport, 4, 128, "--contexts", "64", *options)
    assert (need(result, "contexts"), status) == (contexts, int(contexts > 64))


def test_omni_paths_contexts_are_unknown_until_the_hardware_has_too_few(plan):
    assert plan("ofi-opx", 2, 160)[1]["limits"][0]["status"] == "unknown"
    status, result = plan("ofi-opx", 2, 161)
    assert (status, result["alternatives"][0]["settings"]) == (1, {"FI_OPX_CONTEXT_SHARING": "1"})


def test_ucx_makes_a_queue_pair_for_each_port_of_a_bond(plan):
    def count(*options):
        return part(plan("ucx-rc", 11, 1, *options)[1], "a peer")["queue_pairs_per_node"]

    assert [count(), count("--bond-ports", "2"), count("--bond-ports", "4")] == [10, 20, 40]
    assert count("--bond-ports", "4", "--version", "1.15") == 20
    _, result = plan("ucx-rc", 11, 1, "--bond-ports", "2", "--queue-pairs", "15")
    assert {"UCX_IB_NUM_PATHS": "1"} in [each["settings"] for each in result["alternatives"]]


def test_a_record_of_slingshot_gives_its_adapters_and_not_the_management_card(plan, record):
    card = device("mlx5_0", "mlx5_core", max_qp=1)
    source = record(card, others=["cxi0", "cxi1"], limits={"memlock": Limit(65536, 65536)})
    status, result = plan(None, 4, 256, *source)
    assert (status, result["transport"], result["adapters_per_node"]) == (0, "ofi-cxi", 2)


def test_a_record_of_efa_gives_the_queue_pairs_of_each_adapter(plan, record):
    source = record(*(device(f"rdmap{n}s0", "efa", max_qp=32) for n in (1, 2)))
    assert [plan(None, 2, ranks, *source)[1]["exceeded"] for ranks in (64, 65)] == [
        [],
        ["queue-pairs"],
    ]


def test_a_record_gives_the_bond_and_the_pages_and_leaves_out_a_card_without_a_link(plan, record):
    devices = device("mlx5_bond_0", "mlx5_core"), device("mlx5_2", "mlx5_core", DOWN, max_qp=1)
    status, result = plan("ucx-rc", 2, 2, *record(*devices, page_bytes=65536))
    assert (status, result["bond_ports"], result["page_bytes"]) == (0, 2, 65536)


@pytest.mark.parametrize(
    ("mode", "aggregated", "ports"),
    [("802.3ad", [True] * 4, 4), ("802.3ad", [True, False], 1), ("active-backup", [None] * 2, 1)],
)
def test_only_the_ports_that_lacp_aggregates_count(plan, record, mode, aggregated, ports):
    bond = Bond("bond0", mode, [BondMember(is_aggregated=each) for each in aggregated])
    source = record(Device("mlx5_bond_0", "mlx5_core", ports=UP, bond=bond))
    assert plan("ucx-rc", 2, 2, *source)[1]["bond_ports"] == ports


def test_a_record_gives_the_contexts_of_omni_path(plan, record):
    source = record(Device("hfi1_0", "hfi1", ports=UP, contexts=Contexts(48, 48)))
    verdicts = [plan("ofi-opx", 2, ranks, *source)[1]["verdict"] for ranks in (48, 49)]
    assert verdicts == ["fits", "exceeds"]


def test_a_slingshot_service_can_let_ranks_share_a_resource_group(plan, record):
    service = CxiService(2, is_enabled=True, admits_user=True, ranks_per_group=2)
    source = record(slingshot=Slingshot([CxiDevice("cxi0", services=[service])]))
    verdicts = [plan(None, 2, ranks, *source)[1]["verdict"] for ranks in (510, 511)]
    assert verdicts == ["fits", "exceeds"]


def test_size_counts_slingshots_buffers_once_though_they_show_as_private(plan, tmp_path, capsys):
    def each_rank(nodes):
        return 100 * MIB + plan("ofi-cxi", nodes, 4)[1]["memory_bytes_per_rank"]

    report = {"rdma": Rdma(other_adapters=["cxi0"])}
    records = [
        write_job(tmp_path / str(n), [each_rank(n)] * 4 * n, n, report=report) for n in (2, 4)
    ]
    for path in tmp_path.glob("*/watch/*"):
        path.write_bytes(path.read_bytes() + to_json(Traffic(["/dev/cxi0"])).strip() + b"\n")
    main(["size", *map(str, records), "--for-ranks", "32", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["transport"] == "ofi-cxi"
    assert result["peak_bytes_largest_rank"] == pytest.approx(each_rank(8), rel=0.02)


def test_each_ring_takes_whole_pages(plan):
    def rings(size):
        options = ["--page-size", size, "--receive-queues", "S,12288,128,64,32:S,65536,128,64,32"]
        return part(plan("openib", 2, 1, *options)[1], "queue pairs")["pinned_bytes_per_rank"]

    assert (rings("4K"), rings("64K")) == (2 * 8192, 2 * 65536)


@pytest.mark.parametrize(("version", "initiators"), [("1.17", 8), ("1.18", 32)])
def test_dc_initiators_follow_the_release(plan, version, initiators):
    _, result = plan("ucx-dc", 8, 1, "--version", version)
    assert part(result, "DC queue pairs")["queue_pairs_per_node"] == initiators + 1


@pytest.mark.parametrize(
    ("version", "threshold", "sends", "most_posted"),
    [
        ("2.3.2", 1024, 2048, 4096),
        ("2.3.5", 1024, 2048, 32767),
        ("2.3.6", 512, 256, 32767),
        ("2.3.7", 512, 256, 8192),
    ],
)
def test_mvapich2s_defaults_follow_the_release(plan, version, threshold, sends, most_posted):
    below, at = (
        plan("mvapich2-hybrid", nodes, 1, "--version", version)[1]
        for nodes in (threshold - 1, threshold)
    )
    assert (below["queue_pairs_per_node"], at["queue_pairs_per_node"]) == (threshold - 2, 65)
    assert part(at, "UD queue pair")["pinned_bytes_per_rank"] == sends * 256 + 4096 * 16
    ceiling = part(at, "shared receive queue")["pinned_bytes_per_rank_ceiling"]
    assert ceiling == (most_posted - 80) * 16384


@pytest.mark.parametrize(
    ("transport", "options", "word"),
    [
        ("ucx-rc", ["--adapter", "cxi"], "carries ofi-cxi"),
        ("ofi-efa", ["--adapter", "mlx5"], "does not run on mlx5"),
        ("ucx-rc", ["--adapters", "2"], "--adapters"),
        ("ofi-cxi", ["--adapters", "0"], "--adapters"),
        ("psm2", ["--bond-ports", "2"], "RoCE"),
        ("ucx-rc", ["--page-size", "5K"], "power of two"),
    ],
)
def test_hardware_that_cannot_be_is_refused(plan, transport, options, word):
    status, error = plan(transport, 2, 2, *options)
    assert (status, word in error) == (2, True)
