"""Judging the paths between many nodes, the choice of interfaces, and the listener."""

import socket
from dataclasses import replace

import pytest

from mpidoctor.detect.evidence.route.tcp_choice import tcp_choice
from mpidoctor.probe.paths import tcp
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.paths import Dial, Interface
from mpidoctor.probe.records.rdma import Device, Port, Rdma
from mpidoctor.probe.records.stack import Libfabric, Mpi, Stack, Ucx
from mpidoctor.supervise.paths import peers_of
from tests.check.simulated_paths import CHOICE, DROPPED, judged, simulated
from tests.support import note_ids


def placed(diagnosis):
    return [(each.cause, each.confidence, each.nodes) for each in diagnosis.findings]


@pytest.mark.parametrize("count", [2, 3, 4, 5, 1000])
def test_each_node_has_a_few_peers_that_test_it_too(count):
    peers = peers_of(list(map(str, range(count))))
    assert all(
        min(count - 1, 3) <= len(own) <= 4 and name not in own for name, own in peers.items()
    )
    assert all(name in peers[peer] for name, own in peers.items() for peer in own)


@pytest.mark.parametrize(
    ("is_bad", "nodes", "words"),
    [
        (lambda a, b: "n0417" in (a, b), "n0417", "to and from n0417"),
        (lambda a, b: b == "n0417", "n0417", "to n0417"),
        (lambda a, b: {a, b} == {"n0100", "n0600"}, "n[0100,0600]", "between n0100 and n0600"),
        (lambda a, b: True, "n[0000-0999]", "between all nodes"),
    ],
)
def test_the_place_that_failures_share_is_named(is_bad, nodes, words):
    diagnosis = judged(simulated(1000, lambda a, b: DROPPED if is_bad(a, b) else {}))
    assert placed(diagnosis) == [("port-blocked", "confirmed", nodes)]
    assert words in diagnosis.findings[0].summary


def test_a_bad_node_and_a_bad_link_are_both_found():
    def change(tester, peer):
        if {tester, peer} == {"n0007", "n0008"}:
            return {"outcome": "large-lost"}
        return {**DROPPED, "is_neighbour": False} if "n0417" in (tester, peer) else {}

    assert sorted(placed(judged(simulated(1000, change)))) == [
        ("fabric-timeout", "confirmed", "n0417"),
        ("mtu-mismatch", "confirmed", "n[0007-0008]"),
    ]


def test_a_far_slower_link_stands_out_and_a_little_slower_one_does_not():
    def at(rate):
        return judged(
            simulated(50, lambda *ends: {"bytes_per_second": rate} if "n0009" in ends else {})
        )

    (slow,) = [note for note in at(10**7).notes if note.id == "slow-link"]
    assert slow.nodes == "n0009"
    assert "slow-link" not in note_ids(at(4 * 10**8))


def test_a_fault_beside_a_faster_network_is_only_a_note():
    diagnosis = judged(simulated(4, lambda *_: DROPPED, replace(CHOICE, carries_job=False)))
    assert (placed(diagnosis), note_ids(diagnosis)) == ([], ["path-unused"])


def test_silence_beyond_a_router_is_not_confirmed():
    diagnosis = judged(simulated(2, lambda *_: {**DROPPED, "is_neighbour": None}))
    assert [each.confidence for each in diagnosis.findings] == ["possible"]


def test_nodes_that_took_no_part_are_told_and_blame_nobody():
    first, second, third = simulated(3)
    diagnosis = judged([first, replace(second, stage="present", folder=None, dials=[])])
    assert placed(diagnosis) == []
    assert [note.nodes for note in diagnosis.notes if note.id == "paths-untested"] == ["n0001"]
    assert third.tester not in str(diagnosis.notes)


@pytest.mark.parametrize(("stage", "causes"), [("listen", []), ("dial", ["port-blocked"])])
def test_a_refusal_counts_only_from_a_probe_that_lived_to_the_end(stage, causes):
    first, second = simulated(2, lambda *_: {"outcome": "ECONNREFUSED", "is_neighbour": True})
    diagnosis = judged([first, replace(second, stage=stage, dials=[])])
    assert [each.cause for each in diagnosis.findings] == causes


INTERFACES = [
    Interface("eno1", "10.0.0.1", 24, megabits=1000),
    Interface("ens2", "10.1.0.1", 24, megabits=25000),
    Interface("docker0", "172.17.0.1", 16, is_bridge=True, megabits=10000),
]
OPENMPI = Stack(mpi=Mpi(product="openmpi", version="4.1.4"))
UCX = Stack(mpi=Mpi(product="mpich", device="ch4:ucx"), ucx=Ucx(version="1.18"))
OFI = Stack(mpi=Mpi(product="mpich", device="ch4:ofi"), libfabric=Libfabric())
ACTIVE = Rdma([Device("mlx5_0", ports=[Port(1, "ACTIVE")])])


@pytest.mark.parametrize(
    ("stack", "settings", "rdma", "picked", "carries_job"),
    [
        (OPENMPI, {}, None, "eno1 ens2 docker0", True),
        (OPENMPI, {}, ACTIVE, "eno1 ens2 docker0", False),
        (OPENMPI, {"OMPI_MCA_btl_tcp_if_include": "10.1.0.0/16"}, None, "ens2", True),
        (OPENMPI, {"OMPI_MCA_btl_tcp_if_exclude": "lo,docker0"}, None, "eno1 ens2", True),
        (OPENMPI, {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "tcp,self"}, ACTIVE, None, True),
        (UCX, {}, None, "ens2 eno1", True),
        (UCX, {"UCX_NET_DEVICES": "mlx5_0:1"}, ACTIVE, "", False),
        (UCX, {"UCX_NET_DEVICES": "eno1"}, ACTIVE, "eno1", True),
        (UCX, {"UCX_TLS": "^ib"}, ACTIVE, None, True),
        (OFI, {}, None, "ens2", True),
        (OFI, {"FI_PROVIDER": "verbs"}, ACTIVE, None, False),
        (OFI, {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "eno1"}, ACTIVE, "eno1", True),
    ],
)
def test_the_interfaces_are_those_of_the_stack(stack, settings, rdma, picked, carries_job):
    choice = tcp_choice(NodeReport("n", environment=settings, stack=stack, rdma=rdma), INTERFACES)
    assert choice.carries_job is carries_job
    assert picked is None or choice.picked == picked.split()


def test_the_listener_answers_only_its_token(monkeypatch):
    create = socket.create_server
    monkeypatch.setattr(socket, "create_server", lambda _: create(("127.0.0.1", 0)))
    listener = tcp.Listener(b"a" * 32, "n1")
    order = Dial("n1", "lo", "127.0.0.1", listener.port)
    assert tcp.dial(order, b"a" * 32, 30).outcome == "ok"
    assert tcp.dial(replace(order, peer="n2"), b"a" * 32, 30).outcome == "stranger"
    with socket.create_connection(("127.0.0.1", listener.port)) as link:
        link.sendall(b"b" * 32)
        assert link.recv(1) == b""
    listener.close()
    assert tcp.dial(order, b"a" * 32, 30).outcome == "ECONNREFUSED"
