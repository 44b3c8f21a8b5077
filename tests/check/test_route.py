"""The route that each stack takes on nodes with several cards."""

from dataclasses import replace

import pytest

from mpidoctor.detect.evidence.route.choose import job_on, routes_of
from mpidoctor.detect.evidence.route.seen import as_seen
from mpidoctor.probe.records.rdma import Rdma
from mpidoctor.probe.records.stack import Stack
from mpidoctor.probe.records.watch import Traffic
from mpidoctor.render.routes import route_lines
from tests.check.cards import (
    CXI,
    MANAGEMENT,
    efa,
    ib,
    libfabric,
    mpich,
    node_of,
    opa,
    openmpi,
    roce,
)
from tests.check.nodes import judged
from tests.run.test_transport import MPICH, UVERBS, pair
from tests.run.test_transport import judged as judged_run

OMPI, OFI, UCX = openmpi(), mpich(), mpich("ch4:ucx")
OPENIB = openmpi("3.1.6", built=["btl_openib"])
INTEL = mpich(product="intelmpi", version="2021.11", libfabric=libfabric("1.18.1", "mlx psm3 tcp"))
CRAY = mpich(None, "craympich", "8.1.28")
MVAPICH2 = mpich("ch3:mrail", "mvapich", "2.3.7")
NCCL = replace(OMPI, libraries={"libnccl.so.2": "/opt/lib/libnccl.so.2"})
TWO = [ib(0), ib(1)]
ANY = "OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any"
TCP = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm,tcp"

ROUTES = [
    (OMPI, [ib(0), ib(1, "DOWN"), MANAGEMENT], "", "pml ucx > mlx5_0:1 (predicted)"),
    (OMPI, [ib(0, gigabits=100), ib(1), ib(2)], "", "pml ucx > mlx5_1:1, mlx5_2:1 (predicted)"),
    (OMPI, [ib(0, "DOWN"), roce()], "", "pml ucx > mlx5_bond_0:1 (predicted)"),
    (OMPI, [ib(0, "INIT"), MANAGEMENT], "", "pml ucx > mlx5_0:1 (predicted, blocked)"),
    (OMPI, TWO, "OMPI_MCA_btl=self,tcp", "pml ucx > mlx5_0:1, mlx5_1:1 (predicted)"),
    (OMPI, TWO, "UCX_NET_DEVICES=mlx5_0:1 UCX_MPI_NET_DEVICES=mlx5_1:1", "pml ucx > mlx5_1:1"),
    (OMPI, TWO, TCP, "btl tcp > TCP (predicted)"),
    (OMPI, TWO, "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm", "btl sm > shared memory (predicted)"),
    (OMPI, [ib()], "OMPI_MCA_pml=^ucx", "mtl ofi > verbs > mlx5_0:1 (guessed)"),
    (OMPI, [efa()], "", "mtl ofi > efa > rdmap16s27:1 (predicted)"),
    (OMPI, [opa(), MANAGEMENT], "", "mtl psm2 > hfi1_0:1 (predicted)"),
    (OMPI, [opa()], "OMPI_MCA_mtl=ofi FI_PROVIDER=opx", "mtl ofi > opx > hfi1_0:1 (predicted)"),
    (OMPI, [CXI], "", "mtl ofi > cxi > cxi0 (predicted)"),
    (OMPI, [CXI, MANAGEMENT], "", "mtl ofi > cxi > cxi0 (guessed)"),
    (OMPI, [], "", "btl tcp > TCP (predicted)"),
    (OMPI, [], ANY, "pml ucx > TCP (predicted)"),
    (openmpi("4.1.0"), [], "", "pml ucx > TCP (predicted)"),
    (openmpi("4.1.1"), [], "", "btl tcp > TCP (predicted)"),
    (OPENIB, TWO, "OMPI_MCA_btl_openib_if_exclude=mlx5_0", "btl openib > mlx5_1:1"),
    (openmpi("4.1.6", built=["btl_openib"]), TWO, "", "btl tcp > TCP (predicted)"),
    (UCX, TWO, "UCX_NET_DEVICES=^mlx5_0", "ch4:ucx > mlx5_1:1 (predicted)"),
    (UCX, [*TWO, ib(2)], "UCX_NET_DEVICES=mlx5_[1-2]:1", "ch4:ucx > mlx5_1:1, mlx5_2:1"),
    (UCX, TWO, "UCX_NET_DEVICES=ib0", "ch4:ucx > TCP (predicted)"),
    (UCX, TWO, "UCX_TLS=^ib", "ch4:ucx > TCP (predicted)"),
    (UCX, TWO, "UCX_TLS=sm,self", "ch4:ucx > shared memory (predicted)"),
    (mpich("ch4:ofi ucx"), [ib()], "MPIR_CVAR_CH4_NETMOD=ucx", "ch4:ucx > mlx5_0:1"),
    (OFI, [ib()], "", "ch4:ofi > psm3 > mlx5_0:1 (predicted)"),
    (OFI, TWO, "PSM3_NIC=mlx5_1", "ch4:ofi > psm3 > mlx5_1:1 (predicted)"),
    (OFI, [ib()], "FI_PROVIDER=^psm3", "ch4:ofi > verbs > mlx5_0:1 (guessed)"),
    (OFI, TWO, "FI_PROVIDER=verbs;ofi_rxm FI_VERBS_DEVICE_NAME=mlx5_1", "ch4:ofi > verbs > mlx5_1"),
    (OFI, [opa()], "", "ch4:ofi > psm2 > hfi1_0:1 (predicted)"),
    (mpich(libfabric=libfabric("1.15.1")), [opa()], "", "ch4:ofi > opx > hfi1_0:1"),
    (OFI, [CXI, MANAGEMENT], "", "ch4:ofi > cxi > cxi0 (predicted)"),
    (OFI, [ib()], "FI_PROVIDER=tcp", "ch4:ofi > tcp > TCP (predicted)"),
    (mpich(libfabric=libfabric("2.0.0", "tcp sockets")), [], "", "ch4:ofi > sockets > TCP"),
    (mpich(libfabric=libfabric("2.0.0", "verbs sockets")), [ib()], "", "ch4:ofi > sockets > TCP"),
    (mpich("ch4:ofi:verbs"), [ib()], "", "ch4:ofi > verbs > mlx5_0:1"),
    (INTEL, [ib()], "", "ofi > mlx > mlx5_0:1 (guessed)"),
    (INTEL, [ib()], "FI_PROVIDER=tcp I_MPI_OFI_PROVIDER=psm3", "ofi > psm3 > mlx5_0:1 (predicted)"),
    (INTEL, [ib()], "I_MPI_FABRICS=shm", "shm > shared memory (predicted)"),
    (CRAY, [CXI, ib()], "", "ch4:ofi > cxi > cxi0 (predicted)"),
    (MVAPICH2, [*TWO, ib(2)], "MV2_IBA_HCA=mlx5_0:mlx5_2", "ch3:mrail > mlx5_0:1, mlx5_2:1"),
    (NCCL, TWO, f"{TCP} NCCL_IB_HCA=^mlx5_0", "btl tcp > TCP (predicted); NCCL > mlx5_1:1"),
    (Stack(), [ib(), MANAGEMENT], "", "mlx5_0:1 (guessed)"),
]


@pytest.mark.parametrize(("stack", "cards", "settings", "expected"), ROUTES)
def test_the_route_follows_the_libraries_and_settings(stack, cards, settings, expected):
    shown = "; ".join(route_lines(judged([node_of(stack, cards, settings)]).routes))
    assert shown.startswith(expected)


def test_nodes_that_take_another_route_are_named():
    nodes = [node_of(OMPI, [ib()], name=f"n{x}") for x in (1, 2)] + [node_of(OMPI, [], name="n3")]
    assert route_lines(judged(nodes).routes) == [
        "pml ucx > mlx5_0:1 (predicted, n[1-2])",
        "btl tcp > TCP (predicted, n3)",
    ]


@pytest.mark.parametrize(
    ("settings", "transport", "opened", "plugin", "expected"),
    [
        ("", "rdma", [ib(1).uverbs], None, ("pml ucx", "rdma", ["mlx5_1:1"])),
        (TCP, "rdma", [ib(0).uverbs], None, (None, "rdma", ["mlx5_0:1"])),
        ("", "rdma", [], "mtl_ofi", ("mtl ofi", "rdma", ["mlx5_0:1", "mlx5_1:1"])),
        ("", "tcp", [], "pml_ob1", ("btl tcp", "tcp", ["mlx5_0:1", "mlx5_1:1"])),
        (TCP, "shared-memory", [], None, ("pml ob1", "shared-memory", [])),
    ],
)
def test_what_was_seen_beats_the_prediction(settings, transport, opened, plugin, expected):
    job = job_on(node_of(OMPI, TWO, settings))
    mapped = [f"/opt/mpi/lib/openmpi/mca_{plugin}.so"] if plugin else []
    route = as_seen(routes_of(job)[0], job, transport, opened, mapped)
    assert (route.component, route.transport, [each.name for each in route.ports]) == expected


@pytest.mark.parametrize(
    ("both", "expected"),
    [
        ({}, "TCP (seen)"),
        ({"traffic": Traffic([UVERBS], 0, 0), "packets": 10**6}, "mlx5_0:1 (seen)"),
        ({"traffic": None, "stack": MPICH, "device": None}, "ch4:ucx > TCP (seen)"),
        (
            {"traffic": None, "stack": MPICH, "rdma": Rdma([], other_adapters=[CXI])},
            "ch4:ucx (guessed)",
        ),
    ],
)
def test_a_watched_job_is_on_tcp_only_if_its_record_says_so(both, expected):
    assert route_lines(judged_run(*pair(**both)).routes) == [expected]
