"""The paths between two nodes that are namespaces, with real faults between them."""

import json

import pytest

from tests.facilities.two_nodes import FAULTS, STACKS, firewall, on_two_nodes
from tests.support import explained, found, notes_named

BOTH = "node[01-02]"


def checked(fault, job, folder, options=""):
    done = on_two_nodes(f"{fault}mpidoctor check --json {options} -- {job}", folder)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def placed(document):
    return [(*pair, each["nodes"]) for pair, each in zip(found(document), document["findings"])]


@pytest.mark.reproduces
@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(
    ("fault", "interface", "cause", "nodes"),
    [
        ("bridge", "docker0", "wrong-interface", BOTH),
        ("no-route", "eth0", "wrong-interface", BOTH),
        ("none", "ib0", "wrong-interface", BOTH),
        ("dropped-port", "eth0", "port-blocked", BOTH),
        ("rejected-port", "eth0", "port-blocked", BOTH),
        ("switch-mtu", "eth0", "mtu-mismatch", BOTH),
        ("link-down", "eth0", "fabric-timeout", BOTH),
    ],
)
def test_check_confirms_a_fault(tcp_stacks, tmp_path, stack, fault, interface, cause, nodes):
    document = checked(FAULTS[fault], tcp_stacks[stack].job(interface), tmp_path)
    assert placed(document) == [(cause, "confirmed", nodes)]
    assert any("eth" in (x["command"] or "") for x in document["findings"][0]["remedies"][:2])


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("fault", ["none", "host-mtus", "bridge"])
def test_what_is_harmless_gives_no_finding(tcp_stacks, tmp_path, stack, fault):
    document = checked(FAULTS[fault], tcp_stacks[stack].job("eth0"), tmp_path)
    assert found(document) == []
    assert "eth0 works on 2 paths" in notes_named(document, "paths")[0]["text"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("fault", ["bridge", "no-route"])
def test_with_the_stacks_own_choice_a_finding_means_a_failure(tcp_stacks, tmp_path, stack, fault):
    job = tcp_stacks[stack].job(None)
    script = f"mpidoctor check --json -- {job} >check.json; timeout -s KILL 10 {job}"
    has_failed = "connected" not in on_two_nodes(FAULTS[fault] + script, tmp_path).stdout
    expected = [("wrong-interface", "confirmed")] if has_failed else []
    assert found(json.loads((tmp_path / "check.json").read_text())) == expected


def test_a_firewall_on_one_node_is_placed_there(tcp_stacks, tmp_path):
    fault = f'on node02 "{firewall("iif eth0 tcp flags == syn drop")}"\n'
    document = checked(fault, tcp_stacks["openmpi4"].job(), tmp_path, "--out record")
    assert placed(document) == [("port-blocked", "confirmed", "node02")]
    assert placed(explained(tmp_path / "record")) == placed(document)
    on_two_nodes("mpidoctor report record --bundle b.tar.gz --markdown mail.md", tmp_path)
    assert found(explained(tmp_path / "b.tar.gz")) == found(document)
    assert "node02" not in (tmp_path / "mail.md").read_text()


def test_the_paths_can_be_left_out(tcp_stacks, tmp_path):
    job = tcp_stacks["mpich-ucx"].job()
    document = checked(FAULTS["dropped-port"], job, tmp_path, "--no-paths")
    assert found(document) == notes_named(document, "paths") == []


@pytest.mark.parametrize(
    ("stack", "fault", "cause"),
    [
        ("openmpi4", "rejected-port", "port-blocked"),
        ("openmpi5", "switch-mtu", "mtu-mismatch"),
        ("mpich-ucx", "no-route", "wrong-interface"),
        ("mpich-ofi", "dropped-port", "port-blocked"),
    ],
)
def test_run_tests_the_paths_after_a_failure(tcp_stacks, tmp_path, stack, fault, cause):
    script = f"mpidoctor run --timeout 8 --out record -- {tcp_stacks[stack].job()}"
    on_two_nodes(FAULTS[fault] + script, tmp_path)
    assert found(explained(tmp_path / "record"))[0] == (cause, "confirmed")


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(
    "cut", ["ip link set eth0 down", firewall("iif eth0 drop")], ids=["down", "cut"]
)
def test_a_link_lost_in_mid_job_comes_first(tcp_stacks, tmp_path, stack, cut):
    job = tcp_stacks[stack].job(arguments="1000000 100")
    script = f"""
        (until grep -qs connected out && grep -qs 'other_nodes_bytes":[0-9]\\{{7\\}}' record/watch/*
            do sleep 0.1; done; on node02 "{cut}") &
        mpidoctor run --timeout 15 --out record -- {job} >out
    """
    on_two_nodes(script, tmp_path)
    assert found(explained(tmp_path / "record"))[0] == ("fabric-timeout", "confirmed")


def test_a_programs_own_failure_is_not_blamed_on_a_path(tcp_stacks, tmp_path):
    stack = tcp_stacks["openmpi4"]
    job = f"{stack.launcher} {stack.build('ring')}"  # Without its argument, it crashes.
    on_two_nodes(FAULTS["bridge"] + f"mpidoctor run --out record -- {job}", tmp_path)
    assert found(explained(tmp_path / "record")) == []


@pytest.mark.parametrize("stack", STACKS)
def test_fix_cures_the_bridge(tcp_stacks, tmp_path, stack):
    # Of equally fast interfaces UCX 1.13 takes those that sysfs lists first, which is chance.
    job = tcp_stacks[stack].job("docker0" if stack == "mpich-ucx" else None)
    script = f"mpidoctor fix --yes --json --timeout 10 --out record -- {job}"
    result = json.loads(on_two_nodes(FAULTS["bridge"] + script, tmp_path, 240).stdout)
    assert result["outcome"] == "fixed"
    assert len(result["trials"]) <= 3
    assert "The cause was measured" in result["certainty"]
