"""The RDMA half of the path test, on what the lab lacks: many nodes, InfiniBand, several ports."""

import os
import signal
from dataclasses import replace

import pytest

from mpidoctor.detect.evidence.route.rdma_choice import gid_in_use, rdma_choice
from mpidoctor.probe.paths import rdma_child, rdma_dialler
from mpidoctor.probe.paths.rdma_ports import read_ports
from mpidoctor.probe.records.paths import DIAL, LISTEN, NodePaths
from mpidoctor.probe.records.rdma_paths import End, Gid, RdmaChoice, RdmaPaths, RdmaPort
from mpidoctor.probe.records.stack import Libfabric, Mpi, Stack, Ucx
from mpidoctor.probe.system import System
from mpidoctor.supervise.paths import peers_of
from mpidoctor.supervise.rdma_paths import dials_towards, ends_towards
from tests.check.nodes import node
from tests.check.simulated_paths import judged
from tests.support import note_ids

PORT, SECOND = "mlx5_0:1", "mlx5_1:1"
UCX = RdmaChoice("ucx", [PORT], is_required=True)
WORKS = {"outcome": "ok", "latency_nanoseconds": 2000, "bytes_per_second": 10**10}
SILENT = {"outcome": "unanswered"}


def roce_port(number, name=PORT, first=0):
    """As a ConnectX card has it: each address under both versions of RoCE."""
    addresses = [
        (f"fe80::{number + 1:x}", "link-local"),
        (f"10.0.{number >> 8}.{number & 255}", "ipv4"),
    ]
    entries = [(*address, version) for address in addresses for version in (1, 2)]
    return RdmaPort(name, gids=[Gid(i, *x, "eth2") for i, x in enumerate(entries, first)])


def infiniband_port(number):
    return RdmaPort(PORT, is_roce=False, gids=[Gid(0, f"fe80::{number + 1:x}", "link-local", 1)])


def with_index(index):
    return replace(UCX, gid_setting="UCX_IB_GID_INDEX", gid_index=index)


def simulated(
    count, outcome=lambda tester, dial: WORKS, choice=UCX, ports=lambda n: [roce_port(n)]
):
    """The host's real orders, with made-up outcomes."""
    peers = peers_of([f"n{number:04}" for number in range(count)])
    nodes = {
        name: NodePaths(name, DIAL, folder=0, rdma=RdmaPaths(ports(i), peers[name], choice=choice))
        for i, name in enumerate(peers)
    }

    def add(field, made):
        for name, each in nodes.items():
            items = [item for peer in peers[name] for item in made(each, nodes[peer])]
            nodes[name] = replace(each, rdma=replace(each.rdma, **{field: items}))

    add("ends", ends_towards)
    add("dials", lambda a, b: [replace(x, **outcome(a.tester, x)) for x in dials_towards(a, b)])
    return list(nodes.values())


def placed(diagnosis):
    return [(each.cause, each.confidence, each.nodes) for each in diagnosis.findings]


def test_a_bad_node_and_a_bad_link_are_found_among_a_thousand():
    def outcome(tester, dial):
        ends = {tester, dial.own.peer}
        return SILENT if "n0700" in ends or ends == {"n0010", "n0011"} else WORKS

    diagnosis = judged(simulated(1000, outcome, ports=lambda n: [infiniband_port(n)]))
    assert placed(diagnosis) == [("fabric-timeout", "confirmed", "n[0010-0011,0700]")]


def test_a_gid_that_stops_at_a_router_is_replaced_by_one_that_worked():
    def outcome(_, dial):
        return WORKS if dial.own.gid.index == 3 else {"outcome": "unresolved"}

    (finding,) = judged(simulated(4, outcome, with_index(0))).findings
    assert (finding.cause, finding.confidence) == ("wrong-gid", "confirmed")
    assert finding.remedies[0].settings == {"UCX_IB_GID_INDEX": "3"}


def test_where_the_tables_differ_no_index_is_advised():
    paths = simulated(4, choice=with_index(3), ports=lambda n: [roce_port(n, first=2 * (n == 2))])
    diagnosis = judged(paths)
    assert placed(diagnosis) == [("wrong-gid", "confirmed", "n0002")]
    assert diagnosis.findings[0].remedies[0].settings == {"UCX_IB_GID_INDEX": "auto"}


def test_tables_that_differ_are_harmless_while_each_node_chooses():
    assert placed(judged(simulated(4, ports=lambda n: [roce_port(n, first=2 * n)]))) == []


@pytest.mark.parametrize(("tcp", "cause"), [("ok", "port-blocked"), ("timeout", "fabric-timeout")])
def test_tcp_to_the_same_address_tells_a_filter_from_a_dead_link(tcp, cause):
    diagnosis = judged(simulated(2, lambda *_: {**SILENT, "tcp_outcome": tcp}))
    assert placed(diagnosis) == [(cause, "confirmed", "n[0000-0001]")]


@pytest.mark.parametrize("is_crashed", [True, False])
def test_the_silence_of_a_peer_that_did_not_finish_proves_nothing(is_crashed):
    first, second = simulated(2, lambda *_: SILENT)
    rdma = replace(second.rdma, dials=[], error="SIGSEGV" if is_crashed else None)
    diagnosis = judged([first, replace(second, rdma=rdma, stage=DIAL if is_crashed else LISTEN)])
    assert placed(diagnosis) == []
    assert ("rdma-untested" if is_crashed else "paths-untested") in note_ids(diagnosis)


def test_a_second_port_that_leads_nowhere_is_a_note():
    paths = simulated(
        2,
        lambda _, dial: WORKS if dial.own.port == PORT else {"outcome": "unresolved"},
        replace(UCX, ports=[PORT, SECOND]),
        lambda n: [roce_port(n), roce_port(n + 9, SECOND)],
    )
    assert (placed(judged(paths)), "path-unused" in note_ids(judged(paths))) == ([], True)


def test_a_port_that_is_down_is_no_fault_where_tcp_is_allowed():
    def ports(number):
        return [replace(roce_port(number), is_active=False)]

    assert placed(judged(simulated(2, choice=replace(UCX, is_required=False), ports=ports))) == []
    assert placed(judged(simulated(2, ports=ports)))[0][:2] == ("device-unavailable", "confirmed")


def test_a_path_that_the_job_may_not_take_is_only_possible():
    diagnosis = judged(simulated(2, lambda *_: SILENT, replace(UCX, is_certain=False)))
    assert [each.confidence for each in diagnosis.findings] == ["possible"]


def test_efa_is_untested_and_not_failed():
    paths = simulated(2, ports=lambda n: [replace(infiniband_port(n), is_testable=False)])
    assert paths[0].rdma.ends == []
    assert (placed(judged(paths)), "rdma-untested" in note_ids(judged(paths))) == ([], True)


def test_a_slow_node_stands_out():
    def outcome(tester, dial):
        return {**WORKS, "bytes_per_second": 10**8} if "n0005" in (tester, dial.own.peer) else WORKS

    diagnosis = judged(simulated(16, outcome, ports=lambda n: [infiniband_port(n)]))
    assert [each.nodes for each in diagnosis.notes if each.id == "slow-link"] == ["n0005"]


OPENMPI = Stack(mpi=Mpi(product="openmpi", version="4.1.6"), ucx=Ucx(version="1.15.0"))
MPICH_UCX = Stack(mpi=Mpi(product="mpich", device="ch4:ucx"), ucx=Ucx(version="1.21.0"))
MPICH_OFI = Stack(mpi=Mpi(product="mpich", device="ch4:ofi"), libfabric=Libfabric())
MVAPICH2 = Stack(mpi=Mpi(product="mvapich", version="2.3.7", device="ch3:mrail"))
OPENIB = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=openib,self OMPI_MCA_btl_openib_"


@pytest.mark.parametrize(
    ("stack", "settings", "expected"),
    [
        (MPICH_UCX, "", ("ucx", PORT, 3)),
        (MPICH_UCX, "UCX_NET_DEVICES=mlx5_1:1 UCX_IB_GID_INDEX=1", ("ucx", SECOND, 1)),
        (MPICH_UCX, "UCX_NET_DEVICES=^mlx5_0:1", ("ucx", SECOND, 3)),
        (MPICH_UCX, "UCX_NET_DEVICES=eth0", None),
        (MPICH_UCX, "UCX_TLS=tcp,sm", None),
        (MPICH_UCX, "UCX_TLS=^ib", None),
        (MPICH_UCX, "NCCL_IB_GID_INDEX=7", ("ucx", PORT, 3)),
        (OPENMPI, "", ("ucx", PORT, 3)),
        (OPENMPI, "OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self", None),
        (OPENMPI, f"{OPENIB}gid_index=2", ("openib", PORT, 2)),
        (OPENMPI, f"{OPENIB}if_include=mlx5_1", ("openib", SECOND, 3)),
        (MPICH_OFI, "FI_PROVIDER=verbs FI_VERBS_GID_IDX=1", ("libfabric", PORT, 1)),
        (MPICH_OFI, "FI_PROVIDER=tcp", None),
        (MVAPICH2, "MV2_DEFAULT_GID_INDEX=2", ("mvapich2", PORT, 2)),
        (Stack(), "NCCL_IB_HCA=^mlx5_0 NCCL_IB_GID_INDEX=1", ("nccl", SECOND, 1)),
        (Stack(), "NCCL_IB_GID_INDEX=1 NCCL_IB_DISABLE=1", None),
        (Stack(), "", None),
    ],
)
def test_the_port_and_gid_follow_the_settings(stack, settings, expected):
    ports = [replace(roce_port(0), gigabits=100), replace(roce_port(0, SECOND), gigabits=25)]
    environment = dict(each.split("=") for each in settings.split())
    choice = rdma_choice(node(stack=stack, environment=environment), ports)
    chosen = choice and (
        choice.component,
        *choice.ports,
        gid_in_use(ports[0], choice.gid_index).index,
    )
    assert chosen == expected


def test_the_gid_table_is_read_past_its_gaps(tmp_path):
    files = {
        "node_type": "1: CA",
        "ports/1/state": "4: ACTIVE",
        "ports/1/link_layer": "Ethernet",
        "ports/1/rate": "100 Gb/sec (4X EDR)",
        "ports/1/pkeys/0": "0xffff",
        "ports/1/gids/0": "0000:0000:0000:0000:0000:0000:0000:0000",
        "ports/1/gids/1": "fe80:0000:0000:0000:0000:0000:0000:0000",
        "ports/1/gids/7": "0000:0000:0000:0000:0000:ffff:c000:0201",
        "ports/1/gid_attrs/types/7": "RoCE v2",
        "ports/1/gid_attrs/ndevs/7": "eth2",
    }
    for name, text in files.items():
        path = tmp_path / "sys/class/infiniband/mlx5_0" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    gids = [Gid(7, "192.0.2.1", "ipv4", 2, "eth2")]
    assert read_ports(System(str(tmp_path))) == [
        RdmaPort(PORT, gigabits=100, gids=gids, pkeys=[0xFFFF])
    ]


@pytest.mark.parametrize(
    ("number", "seconds", "told"),
    [(signal.SIGKILL, 60, "SIGKILL"), (signal.SIGSTOP, 0.1, "did not return")],
)
def test_a_driver_that_crashes_or_hangs_costs_only_the_child(monkeypatch, number, seconds, told):
    monkeypatch.setattr(rdma_dialler.Dialler, "listen", lambda *_: os.kill(os.getpid(), number))
    monkeypatch.setattr(rdma_child, "_LISTEN_SECONDS", seconds)
    child = rdma_child.RdmaChild(b"token")
    assert told in child.listen(RdmaPaths()).error
    assert told in child.dial().error
    child.close()


def test_a_device_that_cannot_be_opened_is_told_by_its_end():
    child = rdma_child.RdmaChild(b"token")
    (end,) = child.listen(RdmaPaths(ends=[End("n2", 0, "absent0:1", Gid(0, "192.0.2.1"))])).ends
    child.close()
    assert "ibv" in end.error
