"""The RoCE link between two guests, with real faults. To save time, the stacks take turns."""

import json

import pytest

from tests.support import explained, found, notes_named

BOTH = "node[01-02]"


@pytest.fixture
def folder(two_guests):
    return two_guests.node01.new_folder("test")


@pytest.fixture
def check(two_guests, roce, folder):
    def run(stack, fault, gid):
        job = roce[stack].job(UCX_IB_GID_INDEX=gid)
        done = two_guests.run(f"mpidoctor check --json --timeout 200 -- {job}", folder, fault)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    return run


def placed(document):
    return [(each["cause"], each["confidence"], each["nodes"]) for each in document["findings"]]


@pytest.mark.parametrize(
    ("stack", "fault", "gid", "cause", "nodes", "advice"),
    [
        ("mvapich", "none", 5, "wrong-gid", BOTH, "Use GID 1"),
        ("openmpi5", "gid-differs", 2, "wrong-gid", BOTH, "Use GID 1"),
        ("mvapich", "firewall", 1, "port-blocked", BOTH, "Allow UDP port 4791"),
        ("openmpi5", "switch-mtu", "auto", "mtu-mismatch", "node02", "1,024 bytes passes"),
        ("mvapich", "port-down", 1, "device-unavailable", "node02", "Bring up rxe0:1 on node02"),
        ("openmpi5", "dead-link", 1, "fabric-timeout", BOTH, "Check the cables"),
    ],
)
def test_check_confirms_a_fault(check, stack, fault, gid, cause, nodes, advice):
    document = check(stack, fault, gid)
    assert placed(document) == [(cause, "confirmed", nodes)]
    assert advice in document["findings"][0]["remedies"][0]["text"]


@pytest.mark.parametrize(
    ("stack", "fault", "gid"),
    [("openmpi5", "none", "auto"), ("mvapich", "none", 0), ("mvapich", "host-mtus", 1)],
)
def test_what_is_harmless_gives_no_finding(check, stack, fault, gid):
    document = check(stack, fault, gid)
    assert found(document) == []
    notes = notes_named(document, "paths")
    assert any("RDMA over rxe0:1 works on 2 paths" in each["text"] for each in notes)


@pytest.mark.parametrize(
    ("stack", "fault", "nodes"),
    [
        pytest.param("openmpi5", "port-down", "node02", marks=pytest.mark.long),
        ("mvapich", "cable-cut", BOTH),
    ],
)
def test_run_puts_a_link_that_was_lost_first(two_guests, roce, folder, stack, fault, nodes):
    job = roce[stack].job("1000000 600", UCX_IB_GID_INDEX=1)
    done = two_guests.run_and_break(
        f"mpidoctor run --timeout 60 --out record -- {job}", folder, fault
    )
    assert done.returncode, done.stderr
    document = explained(folder / "record")
    assert placed(document) == [("fabric-timeout", "confirmed", nodes)], done.stderr
    assert "was lost" in document["findings"][0]["summary"]


@pytest.mark.long
def test_fix_cures_a_wrong_gid(two_guests, roce, folder):
    job = roce["openmpi5"].job(UCX_IB_GID_INDEX=5)
    script = f"mpidoctor fix --yes --json --timeout 50 --out record -- {job}"
    done = two_guests.run(script, folder, timeout=900)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["outcome"], result["changes"]) == ("fixed", ["UCX_IB_GID_INDEX=1"])
    assert len(result["trials"]) <= 3
    assert not result["leaves_fast_network"]
    assert "connected 2 ranks" in two_guests.run(result["command"], folder).stdout
