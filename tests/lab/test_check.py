import json

import pytest

from tests.facilities import stacks
from tests.lab import faults
from tests.support import found, notes_named


def check(guest, arguments="", prelude="", **fault):
    done = guest.run(f"{prelude}\nmpidoctor check --json {arguments}", **fault)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_the_healthy_guest_has_no_finding_and_a_note_on_the_qkey(guest):
    result = check(guest)
    assert found(result) == []
    assert notes_named(result, "privileged-qkey-refused")
    assert "rxe0 ACTIVE" in result["node_groups"][0]["traits"]["rdma"]


@pytest.mark.reproduces
@pytest.mark.parametrize(
    ("cause", "fault"),
    [
        ("memlock-limit", faults.LOW_MEMLOCK),
        ("device-unavailable", faults.NO_PERMISSION),
        ("adapter-limit", faults.cgroup("rdma.max", "rxe0 hca_object=3")),
        pytest.param("shm-space", faults.SMALL_SHM, marks=pytest.mark.long),
        ("sysv-shm-limit", faults.sysctl(kernel__shmmni=2)),
        ("overcommit-limit", faults.strict_overcommit(200)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_injected_fault_is_found_alone(guest, cause, fault):
    assert found(check(guest, **fault)) == [(cause, "confirmed")]


@pytest.mark.parametrize(
    ("name", "product"),
    [("ompi5", "openmpi"), pytest.param("mvapich", "mvapich", marks=pytest.mark.long)],
)
def test_the_mpi_trial_goes_over_rdma(request, guest, guest_dir, name, product):
    stack = request.getfixturevalue(name)
    result = check(guest, f"--mpi --timeout 200 -- {stack.launcher}", stack.environment)
    assert found(result) == []
    assert {product, "ucx"} <= result["stack"].keys()
    assert "world of 2, and its data went over RDMA." in notes_named(result, "mpi-trial")[0]["text"]
    (route,) = result["routes"]
    assert (route["component"][-3:], route["ports"], route["basis"]) == ("ucx", ["rxe0:1"], "seen")


@pytest.mark.long
def test_the_qkey_is_a_finding_only_when_psm3_would_meet_it(guest, impi):
    arguments = f"-- {impi.launcher} {impi.build('faulty')}"
    result = check(guest, arguments, impi.environment)
    assert found(result) == []
    assert [(each["provider"], each["ports"]) for each in result["routes"]] == [
        ("verbs", ["rxe0:1"])
    ]
    result = check(guest, arguments, f"{impi.environment}\n{faults.PSM3}", **stacks.PSM3_SYSFS)
    assert found(result) == [("privileged-qkey", "confirmed")]
