"""A fault on the job's route is a finding, and one beside it is not."""

from dataclasses import replace

import pytest

from mpidoctor.probe.records.stack import Setting, Stack
from tests.check.cards import (
    CXI,
    MANAGEMENT,
    MIB,
    denied,
    efa,
    failing,
    ib,
    libfabric,
    mpich,
    node_of,
    opa,
    openmpi,
    roce,
)
from tests.check.nodes import judged

OMPI, OFI, UCX = openmpi(), mpich(), mpich("ch4:ucx")
OLD_PSM3 = mpich(libfabric=libfabric("1.18.0"))
OLD_RECORD = replace(OMPI, fast_paths=None)
NCCL = replace(OMPI, libraries={"libnccl.so.2": "/opt/lib/libnccl.so.2"})
# A distribution's Open MPI, which merely lies on PATH.
ON_PATH = replace(OMPI, origin="path", settings=[Setting("OMPI_MCA_pml", "ob1", "/etc/mca.conf")])
TCP = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm,tcp"
NO_PROVIDER = failing(MANAGEMENT, find="ENODEV")
DOWN, WRONG, INTERFACE = "device-unavailable", "wrong-provider", "wrong-interface"


def findings(diagnosis):
    return [(each.cause, each.confidence) for each in diagnosis.findings]


HEALTHY = [
    (OMPI, [ib(0), ib(1, "DOWN"), NO_PROVIDER], ""),
    (OLD_RECORD, [ib(0), ib(1, "DOWN"), denied(MANAGEMENT)], ""),
    (OMPI, [ib(0), denied(ib(1, gigabits=100))], ""),
    (OMPI, [ib(0, gigabits=100), denied(roce(gigabits=200))], ""),
    (OMPI, [ib(0), failing(ib(1), open="EIO")], "UCX_NET_DEVICES=mlx5_0:1"),
    (OMPI, [ib(0, "DOWN"), roce()], ""),
    (OMPI, [ib(0, "DOWN"), roce("mlx5_1", gigabits=25)], "UCX_IB_GID_INDEX=3"),
    (OMPI, [ib(0, "DOWN")], TCP),
    (OMPI, [denied(ib())], TCP),
    (OMPI, [roce("mlx5_0", "DOWN")], ""),
    (OMPI, [NO_PROVIDER], ""),
    (OMPI, [ib()], "FI_PROVIDER=efa FI_VERBS_DEVICE_NAME=mlx4"),
    (OMPI, [ib()], "OMPI_MCA_btl_tcp_if_include=eth9"),
    (OMPI, [], f"{TCP} OMPI_MCA_btl_tcp_if_include=eth9,10.0.0.0/8 UCX_NET_DEVICES=mlx5_0:1"),
    (OMPI, [efa()], "UCX_NET_DEVICES=mlx5_0:1"),
    (OMPI, [CXI, NO_PROVIDER, ib(0, "DOWN")], ""),
    (UCX, [ib(0), denied(ib(1))], "UCX_NET_DEVICES=^mlx5_1:1,mlx5_9:1"),
    (UCX, [ib(0), ib(1, "DOWN")], "UCX_NET_DEVICES=mlx5_0"),
    (OFI, [ib(0), ib(1, "DOWN")], "FI_PROVIDER=verbs FI_VERBS_DEVICE_NAME=mlx5"),
    (OFI, [ib()], "UCX_NET_DEVICES=mlx4_0:1"),
    (OFI, [CXI, NO_PROVIDER], "FI_PROVIDER=cxi"),
    (OFI, [failing(opa(), find="ENODEV")], ""),
    (OLD_PSM3, [opa()], ""),
    (OLD_PSM3, [efa()], ""),
    (OLD_PSM3, [CXI, MANAGEMENT], ""),
    (OLD_PSM3, [ib()], "FI_PROVIDER=verbs"),
    (OLD_PSM3, [ib()], "PSM3_HAL=sockets"),
    (NCCL, [ib(0), ib(1, "DOWN")], "NCCL_IB_HCA=mlx5"),
]


@pytest.mark.parametrize(("stack", "cards", "settings"), HEALTHY)
def test_a_fault_beside_the_route_is_not_even_a_note(stack, cards, settings):
    diagnosis = judged([node_of(stack, cards, settings)])
    assert (findings(diagnosis), [each.text for each in diagnosis.notes]) == ([], [])


SICK = [
    (OMPI, [ib(0, "INIT"), MANAGEMENT], "", DOWN, "confirmed"),
    (OLD_RECORD, [ib(0, "INIT"), roce()], "", DOWN, "likely"),
    (OMPI, [ib(0, "DOWN"), roce("mlx5_1", gigabits=25)], "", DOWN, "likely"),
    (OMPI, [roce(state="DOWN"), MANAGEMENT], "", DOWN, "likely"),
    (OMPI, [opa("INIT"), MANAGEMENT], "", DOWN, "confirmed"),
    (OMPI, [efa("DOWN")], "", DOWN, "confirmed"),
    (OMPI, [denied(ib()), MANAGEMENT], "", DOWN, "confirmed"),
    (OMPI, [denied(efa()), MANAGEMENT], "", DOWN, "confirmed"),
    (OMPI, [ib(0), ib(1, "DOWN")], "UCX_NET_DEVICES=mlx5_1:1", DOWN, "confirmed"),
    (OMPI, [ib(0), denied(ib(1))], "UCX_NET_DEVICES=mlx5_1:1", DOWN, "confirmed"),
    (OMPI, [ib(0), ib(1, "DOWN")], "UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1", DOWN, "possible"),
    (OMPI, [ib()], "UCX_NET_DEVICES=mlx5_0:2 OMPI_MCA_pml=ucx", DOWN, "confirmed"),
    (OMPI, [ib()], "UCX_NET_DEVICES=mlx5_0", DOWN, "likely"),
    (OMPI, [], "UCX_NET_DEVICES=mlx5_0:1", DOWN, "likely"),
    (OMPI, [failing(ib(), find="ENODEV"), MANAGEMENT], "", "driver-mismatch", "confirmed"),
    (OMPI, [ib()], "OMPI_MCA_pml=ucx UCX_TLS=tcp,sm", WRONG, "confirmed"),
    (OMPI, [ib()], "OMPI_MCA_pml=cm OMPI_MCA_mtl=psm2", WRONG, "confirmed"),
    (OMPI, [], "OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi FI_PROVIDER=tcp", WRONG, "confirmed"),
    (OMPI, [ib()], "OMPI_MCA_pml=ob1 OMPI_MCA_btl=openib,self", WRONG, "confirmed"),
    (OMPI, [ib()], "OMPI_MCA_btl=openib,self,vader", WRONG, "confirmed"),
    (openmpi(built=["mtl_ofi"]), [ib()], "OMPI_MCA_pml=ucx", WRONG, "confirmed"),
    (OMPI, [], "OMPI_MCA_btl_tcp_if_include=eth9", INTERFACE, "likely"),
    (UCX, [ib()], "UCX_NET_DEVICES=eth9", INTERFACE, "likely"),
    (UCX, [], "UCX_TLS=rc,self", DOWN, "confirmed"),
    (UCX, [ib(0), ib(1, "DOWN")], "UCX_NET_DEVICES=^mlx5_0:1 UCX_TLS=rc,self", DOWN, "likely"),
    (OFI, [ib()], "FI_PROVIDER=efa", WRONG, "confirmed"),
    (OFI, [ib()], "FI_PROVIDER=verbs FI_VERBS_DEVICE_NAME=mlx4", DOWN, "confirmed"),
    (OFI, [ib()], "FI_PROVIDER=verbs FI_VERBS_IFACE=ib1", INTERFACE, "confirmed"),
    (OFI, [ib()], "FI_PROVIDER=psm3 PSM3_NIC=mlx5_3", DOWN, "confirmed"),
    (OFI, [opa()], "FI_PROVIDER=psm2 HFI_UNIT=1", DOWN, "confirmed"),
    (OFI, [CXI], "FI_PROVIDER=cxi FI_CXI_DEVICE_NAME=cxi3", DOWN, "confirmed"),
    (OLD_PSM3, [ib()], "", "privileged-qkey", "confirmed"),
    (OLD_PSM3, [opa()], "FI_PROVIDER=psm3", "privileged-qkey", "confirmed"),
    (mpich("ch3:mrail", "mvapich", "2.3.7"), [ib()], "MV2_IBA_HCA=mlx4_0", DOWN, "confirmed"),
    (NCCL, [ib()], f"{TCP} NCCL_IB_HCA==mlx5_4", DOWN, "likely"),
    (Stack(), [ib(0, "INIT"), MANAGEMENT], "", DOWN, "confirmed"),
    (ON_PATH, [denied(ib())], "", DOWN, "confirmed"),
]


@pytest.mark.parametrize(("stack", "cards", "settings", "cause", "confidence"), SICK)
def test_a_fault_on_the_route_is_found(stack, cards, settings, cause, confidence):
    assert findings(judged([node_of(stack, cards, settings)])) == [(cause, confidence)]


@pytest.mark.parametrize(
    ("stack", "cards", "settings", "expected"),
    [
        (OMPI, [ib()], "", "confirmed"),
        (OMPI, [roce()], "", "confirmed"),
        (OMPI, [ib()], TCP, None),
        (OMPI, [ib()], "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm", None),
        (OMPI, [MANAGEMENT], "", None),
        (OMPI, [CXI, MANAGEMENT], "", None),
        (UCX, [ib()], "UCX_TLS=sm,self", None),
        (OFI, [roce()], "FI_PROVIDER=tcp", None),
        (OFI, [MANAGEMENT], "FI_PROVIDER=verbs", "confirmed"),
        (NCCL, [ib()], TCP, "confirmed"),
        (Stack(), [ib()], "", "confirmed"),
        (Stack(), [roce()], "", "likely"),
        (Stack(), [MANAGEMENT], "", None),
        (ON_PATH, [ib()], "", "confirmed"),
        (ON_PATH, [ib()], TCP, None),
    ],
)
def test_low_memlock_harms_only_a_job_that_pins(stack, cards, settings, expected):
    diagnosis = judged([node_of(stack, cards, settings, memlock=8 * MIB)])
    assert findings(diagnosis) == ([("memlock-limit", expected)] if expected else [])


@pytest.mark.parametrize(
    ("stack", "cards", "settings", "note"),
    [
        (OMPI, [ib()], "UCX_NET_DEVICES=mlx5_0:1,mlx5_2:1", "setting-ignored"),
        (OMPI, [ib(0), ib(1, "INIT")], "", "rdma-port-down"),
        (OMPI, [ib(0), denied(ib(1))], "", DOWN),
        (Stack(), [], "UCX_NET_DEVICES=mlx5_0:1", DOWN),
    ],
)
def test_what_the_job_gets_past_is_a_note(stack, cards, settings, note):
    diagnosis = judged([node_of(stack, cards, settings)])
    assert (findings(diagnosis), [each.id for each in diagnosis.notes]) == ([], [note])


def test_a_record_too_old_to_list_slingshot_does_not_lack_it():
    report = node_of(OFI, [NO_PROVIDER], "FI_PROVIDER=cxi")
    assert findings(judged([report])) == [(WRONG, "confirmed")]
    assert findings(judged([replace(report, interfaces=None)])) == []


def test_a_port_is_not_down_by_design_if_the_other_nodes_take_it():
    states = {"n1": "ACTIVE", "n2": "ACTIVE", "n3": "DOWN"}
    nodes = [node_of(OMPI, [ib(0, state), roce()], name=name) for name, state in states.items()]
    (finding,) = judged(nodes).findings
    assert (finding.cause, finding.confidence, finding.nodes) == (DOWN, "likely", "n3")


@pytest.mark.parametrize("unread", [{"rdma": None}, {"unreadable": {"/sys/class/infiniband": "x"}}])
def test_devices_that_could_not_be_read_are_not_absent(unread):
    report = replace(node_of(UCX, [], "UCX_NET_DEVICES=mlx5_0:1"), **unread)
    assert findings(judged([report])) == []


@pytest.mark.parametrize(
    ("product", "version", "prefix", "expected"),
    [
        ("PRRTE", "3.0.8", "/opt/mpi", "ruled out"),
        ("PRRTE", "4.0.0", "/opt/prrte", None),
        ("Open MPI", "4.1.6", "/usr", "found"),
    ],
)
def test_a_launcher_of_the_same_installation_fits(product, version, prefix, expected):
    launcher = {"launcher_product": product, "launcher_version": version}
    diagnosis = judged(
        [node_of(OMPI, [])], launcher="openmpi", launcher_path=f"{prefix}/bin/run", **launcher
    )
    verdicts = {each.cause: "ruled out" for each in diagnosis.ruled_out}
    verdicts |= {each.cause: "found" for each in diagnosis.findings}
    assert verdicts.get("library-mismatch") == expected


@pytest.mark.parametrize("others", ["tcp verbs", "tcp"])
def test_only_a_provider_that_is_built_is_advised(others):
    built = libfabric("1.18.0", f"psm3 {others}")
    (finding,) = judged([node_of(mpich(libfabric=built), [ib()], "")]).findings
    advised = {each.settings.get("FI_PROVIDER") for each in finding.remedies}
    assert advised & {"tcp", "verbs"} == set(others.split())
