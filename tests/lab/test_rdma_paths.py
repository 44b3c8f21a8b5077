"""The RoCE link between two guests, with real faults. To save time, the stacks take turns."""

import json
import shlex

import pytest

from tests.facilities.two_guests import ROCE_STACKS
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
    return [(*pair, each["nodes"]) for pair, each in zip(found(document), document["findings"])]


def in_turns(*cases):
    """Each case on every stack. CI takes the one that it names, if any; the rest are `long`."""
    return [
        pytest.param(stack, *case, marks=() if stack == usual else pytest.mark.long)
        for usual, *case in cases
        for stack in ROCE_STACKS
        # libfabric's connections take their GID from the IP address.
        if stack != "mpich-ofi" or case[1] == "auto"
    ]


@pytest.mark.reproduces
@pytest.mark.parametrize(
    ("stack", "fault", "gid", "cause", "nodes", "advice"),
    in_turns(
        ("mpich-ucx", "none", 5, "wrong-gid", BOTH, "Use GID 1"),
        (None, "gid-differs", 2, "wrong-gid", BOTH, "Use GID 1"),
        ("mpich-ofi", "firewall", "auto", "port-blocked", BOTH, "Allow UDP port 4791"),
        (None, "switch-mtu", "auto", "mtu-mismatch", "node02", "1,024 bytes passes"),
        ("mvapich", "port-down", "auto", "device-unavailable", "node02", "up rxe0:1 on node02"),
        ("mpich-ucx", "dead-link", "auto", "fabric-timeout", BOTH, "Check the cables"),
    ),
)
def test_check_confirms_a_fault(check, stack, fault, gid, cause, nodes, advice):
    document = check(stack, fault, gid)
    assert placed(document) == [(cause, "confirmed", nodes)]
    assert advice in document["findings"][0]["remedies"][0]["text"]


@pytest.mark.parametrize(
    ("stack", "fault", "gid"),
    in_turns(("mpich-ofi", "none", "auto"), (None, "none", 0), (None, "host-mtus", "auto")),
)
def test_what_is_harmless_gives_no_finding(check, stack, fault, gid):
    document = check(stack, fault, gid)
    assert found(document) == []
    notes = notes_named(document, "paths")
    assert any("RDMA over rxe0:1 works on 2 paths" in each["text"] for each in notes)


@pytest.mark.parametrize(
    ("stack", "fault", "nodes"),
    [
        ("openmpi5", "port-down", "node02"),
        ("openmpi4", "cable-cut", BOTH),
        ("mpich-ucx", "cable-cut", BOTH),
        ("mpich-ofi", "port-down", "node02"),
        ("mvapich", "cable-cut", BOTH),
    ],
)
@pytest.mark.long
def test_run_puts_a_link_that_was_lost_first(two_guests, roce, folder, stack, fault, nodes):
    job = roce[stack].job("1000000 600", UCX_IB_GID_INDEX=1)
    done = two_guests.run_and_break(
        f"mpidoctor run --timeout 60 --out record -- {job}", folder, fault
    )
    assert done.returncode, done.stderr
    document = explained(folder / "record")
    assert placed(document) == [("fabric-timeout", "confirmed", nodes)], done.stderr
    assert "was lost" in document["findings"][0]["summary"]


# Connects the device to itself. One end's greeting has a byte changed.
_WRONG_GREETING = """
import ctypes
from mpidoctor.probe.paths import rdma_dialler
from mpidoctor.probe.records.rdma_paths import End, Gid, RdmaDial, RdmaPaths
rdma_dialler._ANSWER_SECONDS = 3
good, bad = sides = [rdma_dialler.Dialler(b"a" * 32) for _ in range(2)]
order = RdmaPaths(ends=[End("peer", 0, "rxe0:1", Gid(1, "192.0.2.1"))])
ends = [each.listen(order).ends[0] for each in sides]
ctypes.memset(bad._adapters["rxe0"].greeting.addr + 31, ord("b"), 1)
good.connect(RdmaPaths(dials=[RdmaDial(*ends)]))
bad.connect(RdmaPaths(dials=[RdmaDial(*ends[::-1])]))
for each in sides:
    (dial,) = each.dial(RdmaPaths()).dials
    print(dial.outcome, dial.passed_bytes, dial.error)
"""


def test_only_the_token_is_answered(two_guests, folder):
    done = two_guests.run(f"python3 -c {shlex.quote(_WRONG_GREETING)}", folder)
    expected = ["ok 4096 None", "untested None the peer did not answer the greeting"]
    assert done.stdout.splitlines() == expected, done.stderr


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
