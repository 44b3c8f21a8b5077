"""Jobs that stand still across two nodes."""

from tests.facilities.two_nodes import firewall, on_two_nodes
from tests.hangs.jobs import Ended, line_of
from tests.support import excluded, explained, found, notes_named

# Ends `run` as a user would who has read its warning.
UNTIL_WARNED = """
    set -m
    mpidoctor run --out record -- {job} >out 2>told &
    until grep -qs 'stands still' told; do sleep 0.2; done
    kill -TERM %%; wait; while ! grep -qs 'its record is in' told; do sleep 0.2; done
"""
PATIENT = "sysctl -qw net.ipv4.tcp_retries2=15"
CUT = f"""{PATIENT}; on node02 {PATIENT}
    (until grep -qs started out; do sleep 0.1; done; on node02 "{firewall("iif eth0 drop")}") &
"""


def four_ranks(stack, mode):
    launcher = stack.launcher.replace("node01,node02", "node01:2,node02:2")
    return f"{launcher} {stack.choosing.format('eth0')} -np 4 {stack.build('hangs')} {mode}"


def test_a_deadlock_across_nodes(tcp_stacks, tmp_path):
    job = four_ranks(tcp_stacks["openmpi5"], "recv-cycle")
    on_two_nodes(UNTIL_WARNED.format(job=job), tmp_path)
    result = Ended((tmp_path / "told").read_text(), explained(tmp_path / "record"))
    assert found(result.diagnosis) == [("deadlock", "likely")]
    assert result.groups == [("0-3", "MPI_Recv", line_of("hangs.c", "recv-cycle"))]
    assert result.diagnosis["rank_groups"][0]["nodes"] == "node[01-02]"


def test_a_link_that_is_cut_is_no_deadlock(tcp_stacks, tmp_path):
    """The job is interrupted, so no test of the paths follows: the stacks' verdict stands alone."""
    job = four_ranks(tcp_stacks["openmpi4"], "ring")
    on_two_nodes(CUT + UNTIL_WARNED.format(job=job), tmp_path)
    assert [cause for cause, _ in found(explained(tmp_path / "record"))] == ["fabric-timeout"]
    assert "deadlock" not in (tmp_path / "told").read_text().partition("Ruled out")[0]


def test_the_tracer_shows_the_message_that_a_cut_link_lost(tcp_stacks, tmp_path):
    job = four_ranks(tcp_stacks["openmpi4"], "ring")
    on_two_nodes(CUT + UNTIL_WARNED.replace("run --", "run --trace --").format(job=job), tmp_path)
    diagnosis = explained(tmp_path / "record")
    assert "deadlock" in excluded(diagnosis)
    [lost] = notes_named(diagnosis, "message-undelivered")
    assert "on node01" in lost["text"] and "on node02" in lost["text"]
