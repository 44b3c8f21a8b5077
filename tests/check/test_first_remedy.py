"""The first remedy, the only one on the first screen, fits what was seen."""

import pytest

import mpidoctor
from mpidoctor.probe.records.node import CgroupLimit, Space
from tests.check.cards import MANAGEMENT, denied, failing, ib, node_of, opa, openmpi
from tests.check.nodes import judged, node


def first_remedy(diagnosis):
    return diagnosis.findings[0].remedies[0].text


@pytest.mark.parametrize(
    ("cards", "settings", "words"),
    [
        ([ib(0, "INIT"), MANAGEMENT], "", "subnet manager of the fabric that mlx5_0:1"),
        ([opa("INIT")], "", "subnet manager"),
        ([ib(0, "DOWN")], "", "Bring up mlx5_0:1"),
        ([ib(0), ib(1, "DOWN")], "UCX_NET_DEVICES=mlx5_1:1", "Let UCX choose"),
        ([denied(ib())], "", "Let users open it"),
        ([failing(ib(), find="ENODEV")], "", "provider for mlx5_0"),
    ],
)
def test_for_an_adapter(cards, settings, words):
    assert words in first_remedy(judged([node_of(openmpi(), cards, settings)]))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"temporary": Space("/tmp", error="Read-only file system")}, "Set TMPDIR"),
        ({"shared_memory": Space("/dev/shm", 1 << 20, 1 << 20)}, "room in /dev/shm"),
        ({"cgroups": [CgroupLimit("pids", "/job", 100, 0)]}, "pids.max"),
        ({"container": "docker", "memory": {"MemAvailable": 1 << 20}}, "fewer ranks"),
    ],
)
def test_for_a_node(changes, words):
    assert words in first_remedy(judged([node(**changes)]))


def test_a_program_that_is_absent_needs_no_chmod():
    output = """\
mpirun was unable to launch the specified application as it could not access
or execute an executable:

Executable: ./app
Node: n1
"""
    assert "full path" in first_remedy(mpidoctor.explain_text(output))
