"""Watched jobs on Slingshot, EFA and Omni-Path: their transport, and what they pin."""

from dataclasses import replace

import pytest

from mpidoctor.detect.evidence.transport import transport_of
from mpidoctor.diagnose.judge import judge
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.reader import LogReader
from mpidoctor.probe.records.node import Limit
from mpidoctor.probe.records.watch import NodeState, Traffic
from tests.check import fabric_trees as trees
from tests.check.fabric_trees import add_cxi, add_efa, add_hfi, report
from tests.check.test_rdma import add_device
from tests.check.test_slingshot import graded
from tests.run.test_transport import BETWEEN_RANKS, UVERBS, case_of, judged, pair
from tests.support import causes, ruled_out

NETWORKS = [(add_cxi, "/dev/cxi0"), (add_hfi, "/dev/hfi1_0"), (add_efa, UVERBS)]


def job(root, settings="", stack=trees.MPICH, **watched):
    read = report(root, settings)
    return pair(rdma=read.rdma, environment=read.environment, stack=stack, **watched)


@pytest.mark.parametrize(("add", "file"), NETWORKS)
@pytest.mark.parametrize("packets", [None, 10**9])
@pytest.mark.parametrize("sockets", [Traffic([], 0, 0), BETWEEN_RANKS])
def test_ranks_that_hold_the_device_are_on_rdma_whatever_they_pin(
    tmp_path, add, file, packets, sockets
):
    add(tmp_path)
    diagnosis = judged(*job(tmp_path, traffic=replace(sockets, devices=[file]), packets=packets))
    assert (diagnosis.transport, causes(diagnosis)) == ("rdma", [])


def test_a_device_that_was_only_opened_does_not_hide_tcp(tmp_path):
    add_cxi(tmp_path / "cxi")
    held = replace(BETWEEN_RANKS, devices=["/dev/cxi0"])
    asked = judged(*job(tmp_path / "cxi", "FI_PROVIDER=tcp", traffic=held))
    assert (asked.transport, causes(asked)) == ("tcp", [])
    add_hfi(tmp_path / "hfi")
    held = replace(BETWEEN_RANKS, devices=["/dev/hfi1_0"])
    assert transport_of(list(job(tmp_path / "hfi", traffic=held, packets=0))) == "tcp"


@pytest.mark.parametrize(
    ("settings", "stack", "transport"),
    [("FI_PROVIDER=cxi", trees.MPICH, "rdma"), ("", trees.CRAY, "rdma"), ("", trees.OPENMPI, None)],
)
def test_a_job_that_was_not_seen_with_its_device(tmp_path, settings, stack, transport):
    add_cxi(tmp_path)
    diagnosis = judged(*job(tmp_path, settings, stack, traffic=None, packets=None))
    assert (diagnosis.transport, causes(diagnosis)) == (transport, [])


def test_a_quiet_job_is_not_on_tcp_for_want_of_adapters_that_its_record_could_not_list(tmp_path):
    watches = list(job(tmp_path, traffic=None, packets=None))
    assert transport_of(watches) == "tcp"
    for watch in watches:
        watch.exits[1] = replace(watch.exits[1], node=NodeState(ip_bytes=2000))
    assert transport_of(watches) is None
    for watch in watches:
        watch.report = replace(watch.report, interfaces=["eth0"])
    assert transport_of(watches) == "tcp"


@pytest.mark.parametrize(
    ("stack", "fault", "words", "certainty"),
    [
        (trees.stack(providers=["tcp", "verbs"]), {}, "has no cxi provider", "confirmed"),
        (trees.stack(device="ch4:ucx"), {}, "does not go through libfabric", "confirmed"),
        (trees.MPICH, {"pct_eq": 0}, "no retry handler", "confirmed"),
        (trees.MPICH, {}, "no reason was found", "likely"),
    ],
)
def test_tcp_beside_slingshot_is_slow(tmp_path, stack, fault, words, certainty):
    add_cxi(tmp_path, **fault)
    diagnosis = judged(*job(tmp_path, stack=stack, packets=None))
    assert (diagnosis.transport, graded(diagnosis)) == ("tcp", [("slow-transport", certainty)])
    assert words in repr(diagnosis.findings)


@pytest.mark.parametrize("file", ["/dev/cxi0", UVERBS])
def test_a_refusal_is_put_down_to_memlock_only_where_the_driver_obeys_it(tmp_path, file):
    add_device(tmp_path, "mlx5_0", layer="Ethernet")
    add_cxi(tmp_path)
    watches = job(tmp_path, traffic=Traffic([file], 0, 0), limits={"memlock": Limit(65536, 65536)})
    for watch in watches:
        watch.exits[1] = replace(watch.exits[1], code=1)
    knowledge, log = load_knowledge(), tmp_path / "log"
    log.write_text(
        "MPIDI_OFI_do(7): OFI memory registration failed (a.c:1:f:Cannot allocate memory)"
    )
    case, reader = case_of(*watches, status=1), LogReader(knowledge)
    with log.open("rb") as stream:
        reader.read_stream("log", stream)
    case.log, case.has_output = reader.evidence, True
    diagnosis = judge(case, knowledge)
    assert ("memlock-limit" in causes(diagnosis)) is (file == UVERBS)
    if file != UVERBS:
        assert "memlock-limit" in ruled_out(diagnosis)
        assert "regcache-growth" not in ruled_out(diagnosis)
