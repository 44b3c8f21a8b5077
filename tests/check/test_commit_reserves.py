"""What strict overcommit keeps back follows the node's sysctls."""

import pytest

from mpidoctor.detect.evidence.gauges import commit_reserve
from mpidoctor.probe.node import read_state
from mpidoctor.probe.system import System
from tests.check.nodes import GIB, judged, node
from tests.check.test_rdma import write
from tests.support import causes

MIB = 1 << 20


@pytest.mark.parametrize(
    ("files", "process_gib", "reserved_mib"),
    [
        ({}, 1, 8 + 32),
        ({}, 64, 8 + 128),
        ({"admin_reserve_kbytes": 0, "user_reserve_kbytes": 0}, 64, 0),
        ({"admin_reserve_kbytes": 1 << 20, "user_reserve_kbytes": 1 << 20}, 64, 2048),
    ],
)
def test_the_reserves_are_read(tmp_path, files, process_gib, reserved_mib):
    write(tmp_path / "proc/sys/vm", files)
    report = read_state(System(str(tmp_path)), "n1")
    assert commit_reserve(report, process_gib << 20) == reserved_mib * MIB


@pytest.mark.parametrize(("admin_gib", "found"), [(0, []), (90, ["overcommit-limit"])])
def test_roots_reserve_is_no_room_for_a_job(admin_gib, found):
    sysctl = {"vm.overcommit_memory": 2, "vm.admin_reserve_kbytes": admin_gib * GIB >> 10}
    assert causes(judged([node(sysctl=sysctl)])) == found
