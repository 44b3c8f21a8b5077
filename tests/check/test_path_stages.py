"""How the host leads the test of paths when a node is late, on a clock of the test's own."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from mpidoctor.probe.paths.orders import STAGE_FILE, order_file
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.paths import CONNECT, DIAL, DONE, LISTEN, PRESENT
from mpidoctor.supervise import paths
from mpidoctor.supervise.survey import Survey
from tests.check import simulated_paths, test_rdma_paths


class Host:
    def __init__(self, test, clock):
        self.test, self._clock, self.folder = test, clock, Path(test.folders[0])

    def hear(self, nodes, stage):
        for node in nodes:
            self.test.take(replace(node, stage=stage), {})

    def stage_after(self, seconds):
        self._clock.seconds += seconds
        self.test.go_on(3)
        return (self.folder / STAGE_FILE).read_text().split()[-1]


@pytest.fixture
def host(monkeypatch, tmp_path):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(paths, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    monkeypatch.chdir(tmp_path)
    with paths.PathTest() as test:
        yield Host(test, clock)


def test_a_slow_probe_is_waited_for_but_not_for_ever(host):
    host.hear(simulated_paths.simulated(3)[:2], PRESENT)
    assert (host.stage_after(10), host.stage_after(20)) == (PRESENT, LISTEN)


def test_hydras_ranks_are_waited_for_though_slurm_counts_only_its_proxies(host):
    nodes = simulated_paths.simulated(3)
    sizes = {"SLURM_STEP_NUM_TASKS": "3", "PMI_SIZE": "12"}
    reports = {x.tester: NodeReport(x.tester, environment=sizes, local_ranks=4) for x in nodes}
    stages = []
    for count, node in enumerate(nodes, 1):
        host.test.take(replace(node, stage=PRESENT), reports)
        host.test.go_on(running_nodes=count)
        stages.append((host.folder / STAGE_FILE).read_text().split()[-1])
    assert stages == [PRESENT, PRESENT, LISTEN]


def test_a_probe_that_has_failed_is_not_waited_for(host):
    survey = Survey([], host.test)
    survey.take(b"@mpidoctor-here:n0000:@ @mpidoctor-here:n0001:@ @mpidoctor-here:n0002:@")
    host.hear(simulated_paths.simulated(3)[:2], PRESENT)
    assert host.stage_after(10) == PRESENT
    survey.take(b"@mpidoctor-failed:n0002@")
    assert host.stage_after(0) == LISTEN


def test_dials_made_after_the_others_stopped_listening_are_dropped(host):
    nodes = simulated_paths.simulated(3)
    for stage, following in ((PRESENT, LISTEN), (LISTEN, DIAL)):
        host.hear(nodes, stage)
        assert host.stage_after(2) == following
    host.hear(nodes[:2], DIAL)
    assert host.stage_after(60) == DONE
    host.hear(nodes[2:], DIAL)
    assert [each.stage for each in host.test.results()] == [DIAL, DIAL, LISTEN]


def test_a_node_whose_queue_pairs_are_late_does_not_finish(host):
    nodes = [replace(each, port=40000) for each in test_rdma_paths.simulated(3)]
    for stage, following in ((PRESENT, LISTEN), (LISTEN, CONNECT)):
        host.hear(nodes, stage)
        assert host.stage_after(2) == following
    host.hear(nodes[:2], CONNECT)
    assert host.stage_after(60) == DIAL
    ordered = [(host.folder / order_file(DIAL, each.tester)).exists() for each in nodes]
    assert ordered == [True, True, False]
