"""Slingshot nodes, from their files to the verdict."""

import pytest

from mpidoctor import explain_text
from mpidoctor.probe.records.node import Limit
from tests.check import fabric_trees as trees
from tests.check.fabric_trees import DEFAULT_OFF, DEFAULT_ON, add_cxi, add_services, report, service
from tests.check.nodes import judged
from tests.check.test_rdma import add_device
from tests.support import causes, note_ids, ruled_out

STEP = "SLINGSHOT_VNIS=4034,4035 SLINGSHOT_DEVICES=cxi0,cxi1 SLINGSHOT_SVC_IDS=7,7"
OWN = (DEFAULT_OFF, service(7))
UNAVAILABLE = [("device-unavailable", "confirmed")]


def checked(root, settings=STEP, launcher="srun", **job):
    command = [launcher, "./app"] if launcher else []
    return judged([report(root, settings, **job)], launcher=launcher, command=command)


def graded(diagnosis):
    return [(each.cause, each.confidence) for each in diagnosis.findings]


def told(diagnosis):
    return repr((diagnosis.findings, diagnosis.notes))


@pytest.mark.parametrize("stack", [trees.MPICH, trees.CRAY, trees.OPENMPI])
@pytest.mark.parametrize(
    ("settings", "services"),
    [
        (STEP, OWN),
        (STEP, (service(7, release=12),)),
        (STEP, (service(7, vnis="4000-4095"),)),
        (STEP, ()),
        (STEP, ("a listing of another form",)),
        ("", (DEFAULT_ON,)),
        ("", OWN),
    ],
)
def test_a_healthy_node_whatever_its_memlock(tmp_path, stack, settings, services):
    add_cxi(tmp_path, 0)
    add_cxi(tmp_path, 1, operstate="unknown")
    if services:
        add_services(tmp_path, *services)
    diagnosis = checked(
        tmp_path, settings, stack=stack, limits={"memlock": Limit(8 << 20, 8 << 20)}
    )
    assert (causes(diagnosis), note_ids(diagnosis)) == ([], [])
    assert diagnosis.node_groups[0].traits["rdma"] == "cxi0 up 200 Gb/s + cxi1 up 200 Gb/s"


FAULTS = [
    ({"operstate": "down"}, "cxi0 (hsn0) has no link"),
    ({"operstate": "unknown", "carrier": 0}, "has no link"),
    ({"pct_eq": 0}, "cxi0 has no retry handler"),
    ({"addr_assign_type": 0, "address": "00:40:a6:83:1c:2e"}, "fabric address"),
    ({"interface": False}, "no network interface"),
    ({"file": None}, "/dev/cxi0 is absent"),
]


@pytest.mark.parametrize(("fault", "words"), FAULTS)
def test_a_fault_of_the_only_adapter_stops_the_job_and_of_one_of_two_does_not(
    tmp_path, fault, words
):
    add_cxi(tmp_path, 0, **fault)
    alone = checked(tmp_path)
    assert graded(alone) == UNAVAILABLE
    assert words in told(alone)
    add_cxi(tmp_path, 1)
    spared = checked(tmp_path)
    assert (causes(spared), note_ids(spared)) == ([], ["rdma-port-down"])
    assert graded(checked(tmp_path, f"{STEP} FI_CXI_DEVICE_NAME=cxi0")) == UNAVAILABLE
    assert note_ids(checked(tmp_path, f"{STEP} FI_CXI_DEVICE_NAME=cxi1")) == []


def test_the_cxi_provider_on_a_node_without_slingshot(tmp_path):
    assert graded(checked(tmp_path, "FI_PROVIDER=cxi", interfaces=["eth0"])) == UNAVAILABLE
    # A record from before the adapters were read cannot tell.
    assert causes(checked(tmp_path, "FI_PROVIDER=cxi")) == []


def test_a_packaged_libfabric_would_pass_slingshot_by(tmp_path):
    add_cxi(tmp_path)
    packaged = trees.stack(providers=["efa", "verbs", "tcp"])
    diagnosis = checked(tmp_path, stack=packaged)
    assert (causes(diagnosis), note_ids(diagnosis)) == ([], ["slow-transport"])
    assert "has no cxi provider" in told(diagnosis)
    assert note_ids(checked(tmp_path, "FI_PROVIDER=tcp", stack=packaged)) == []
    assert causes(checked(tmp_path, "FI_PROVIDER=cxi", stack=packaged)) == ["wrong-provider"]


def test_a_file_that_cannot_be_opened(tmp_path):
    add_cxi(tmp_path)
    trees.deny(tmp_path / "dev/cxi0")
    diagnosis = checked(tmp_path)
    assert graded(diagnosis) == UNAVAILABLE
    assert diagnosis.findings[0].remedies[0].command == "chmod 666 /dev/cxi[0-9]*"


@pytest.mark.parametrize(
    ("fault", "settings"),
    [
        ({"pct_eq": 0, "platform": 1}, STEP),
        ({"pct_eq": 0}, f"{STEP} CXIP_SKIP_RH_CHECK=1"),
        ({"pct_eq": None, "operstate": None, "address": None}, STEP),
        ({"operstate": "down"}, "FI_PROVIDER=tcp"),
    ],
)
def test_what_only_looks_like_a_fault(tmp_path, fault, settings):
    add_cxi(tmp_path, **fault)
    assert causes(checked(tmp_path, settings)) == []


@pytest.mark.parametrize(
    ("settings", "services", "words"),
    [
        ("", (DEFAULT_OFF,), "no enabled service admits"),
        ("", (service(2, members="uid=4000000"),), "no enabled service admits"),
        ("", (service(2, system="Yes"),), "no enabled service admits"),
        (STEP, (DEFAULT_ON,), "names service 7"),
        (STEP, (service(7, "No"),), "names service 7"),
        (STEP, (service(7, vnis="12 13", release=12),), "names VNI 4034"),
    ],
)
def test_ranks_without_a_service(tmp_path, settings, services, words):
    add_cxi(tmp_path)
    add_services(tmp_path, *services)
    diagnosis = checked(tmp_path, settings)
    assert graded(diagnosis) == UNAVAILABLE
    assert words in told(diagnosis)
    assert "single_node_vni" not in told(diagnosis)
    # On a login node there is no step yet.
    assert "device-unavailable" not in told(checked(tmp_path, settings, launcher=None))


def test_a_step_on_one_node_gets_no_vni(tmp_path):
    add_cxi(tmp_path)
    unlisted = checked(tmp_path, "", nodes=1)
    assert (causes(unlisted), note_ids(unlisted)) == ([], ["device-unavailable"])
    add_services(tmp_path, DEFAULT_OFF)
    diagnosis = checked(tmp_path, "", nodes=1)
    assert graded(diagnosis) == UNAVAILABLE
    assert diagnosis.findings[0].remedies[0].command == "srun --network=single_node_vni ./app"
    assert causes(checked(tmp_path, "", nodes=1, stack=trees.CRAY)) == []
    assert causes(checked(tmp_path, "", stack=trees.CRAY)) == ["device-unavailable"]


@pytest.mark.parametrize("variable", ["PMI_SIZE", "SLURM_STEP_NUM_TASKS", "FLUX_JOB_SIZE"])
def test_cray_mpich_on_one_node_needs_no_adapter_under_any_launcher(tmp_path, variable):
    add_cxi(tmp_path)
    add_services(tmp_path, DEFAULT_OFF)
    for size, expected in (4, []), (8, ["device-unavailable"]):
        settings = f"PMI_SIZE= {variable}={size}"
        assert causes(checked(tmp_path, settings, ranks=4, stack=trees.CRAY)) == expected


@pytest.mark.parametrize(
    ("adapters", "acs", "ranks", "is_short"),
    [(1, 64, 64, False), (1, 64, 65, True), (2, 64, 128, False), (1, 1022, 256, True)],
)
def test_a_service_with_no_room_for_the_ranks(tmp_path, adapters, acs, ranks, is_short):
    for unit in range(adapters):
        add_cxi(tmp_path, unit)
    add_services(tmp_path, service(7, acs=acs))
    assert graded(checked(tmp_path, ranks=ranks)) == [("adapter-limit", "likely")] * is_short


def test_a_node_with_a_slower_link_is_odd(tmp_path):
    for name, speed in ("n1", 200000), ("n2", 200000), ("n3", 100000):
        add_cxi(tmp_path / name, speed=speed)
    diagnosis = judged([report(tmp_path / x, STEP, x) for x in ("n1", "n2", "n3")], launcher="srun")
    assert (causes(diagnosis), note_ids(diagnosis)) == ([], ["odd-node"])


@pytest.mark.parametrize("stack", [trees.MPICH, trees.OPENMPI])
def test_a_management_card_is_neither_judged_nor_advised(tmp_path, stack):
    add_cxi(tmp_path)
    add_device(tmp_path, "mlx5_0", layer="Ethernet")
    trees.deny(tmp_path / "dev/infiniband/uverbs0")
    assert causes(checked(tmp_path, f"{STEP} FI_PROVIDER=cxi", stack=stack)) == []


@pytest.mark.parametrize(
    "line",
    [
        "OFI call opendomain failed (default nic=cxi0: Function not implemented)",
        "n1: cxip_gen_auth_key failed: -38:Function not implemented",
        "n1: CXI retry handler not running for device: cxi0\n"
        "MPIDI_OFI_init_local(7): OFI call getinfo failed (default nic=(n/a): No data available)",
    ],
)
def test_the_providers_own_words(line):
    assert causes(explain_text(line))[0] == "device-unavailable"


@pytest.mark.parametrize(
    ("line", "is_blamed"),
    [
        (
            "MPIDI_OFI_do(7): OFI call mr_reg failed (default nic=cxi0: Cannot allocate memory)",
            False,
        ),
        (
            "MPIDI_OFI_do(7): OFI call mr_reg failed (default nic=mlx5_0: Cannot allocate memory)",
            True,
        ),
        (
            "export FI_CXI_RX_MATCH_MODE=hybrid\ncxil_map: x\nmlock failed: Cannot allocate memory",
            True,
        ),
    ],
)
def test_memlock_is_blamed_only_for_what_obeys_it(line, is_blamed):
    diagnosis = explain_text(line, facts={"memlock": "64K"})
    assert ("memlock-limit" in causes(diagnosis)) is is_blamed
    assert ("memlock-limit" in ruled_out(diagnosis)) is not is_blamed
