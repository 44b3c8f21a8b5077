"""The badges, the request, the paths and the commands, on the page and in the mail."""

import re
from dataclasses import replace

import pytest

from mpidoctor import explain
from mpidoctor.probe.records.paths import LISTEN, TcpChoice
from mpidoctor.probe.records.stack import Mpi, Program, Stack
from mpidoctor.record import store
from mpidoctor.report.page.path_map import path_map
from mpidoctor.report.paths import networks_of, path_lines
from tests.check import test_rdma_paths as rdma
from tests.check.nodes import node, record_of
from tests.check.simulated_paths import CHOICE, DROPPED, simulated
from tests.report.writing import mail, run_report, section
from tests.run import sized
from tests.run.test_request import killed


def page(*arguments):
    return run_report("--html", "-", *arguments)


def with_paths(paths):
    record = record_of([node(each.tester) for each in paths])
    record.paths = paths
    return record


def firewalled(count, choice=CHOICE):
    return simulated(count, lambda _, peer: DROPPED if peer == "n0002" else {}, choice)


@pytest.mark.parametrize(
    ("log", "badge"),
    [
        (None, ("●●●", "confirmed")),
        ("socket: Too many open files", ("●●○", "likely")),
        (
            "[n1:12] mm_posix.c:9 UCX ERROR mmap() failed: Cannot allocate memory",
            ("●○○", "possible"),
        ),
    ],
)
def test_each_confidence_has_a_sign_of_its_own(tmp_path, log, badge):
    (tmp_path / "log").write_text(f"{log}\n")
    sized.save(killed([20, 200, 200]), tmp_path / "record")
    shown = page("--no-redact", tmp_path / ("log" if log else "record"))
    assert re.search(r'class="badge"><span[^>]*>(...)</span> (\w+)', shown).groups() == badge


def test_the_request_is_held_against_what_slurm_counts(tmp_path):
    sized.save(killed([20, 120, 120]), tmp_path)
    shown = page("--no-redact", tmp_path)
    assert "<b>400 MiB of 300 MiB requested (133%)</b> on n1" in shown
    bar = shown.partition('<div class="request">')[2].partition("\n")[0]
    assert re.findall(r"width: ([\d.]+)%", bar) == ["100.0", "60.0", "75.0"]
    assert "- Memory: 400 MiB of 300 MiB requested (133%) on n1\n" in mail(tmp_path)


def test_a_firewalled_node_is_a_column_of_the_matrix(tmp_path):
    store.save_record(tmp_path, with_paths(firewalled(4)), b"")
    failed = re.findall(r'class="failed" title="(\w+) to n0002', page("--no-redact", tmp_path))
    assert failed == ["n0000", "n0001", "n0003"]
    told = section(mail(tmp_path), "Paths between nodes")
    assert "TCP over eth0: 3 of 12 paths among 4 nodes failed" in told
    assert "n0003 -> n0002 (10.0.0.3): no answer" in told


def test_among_many_only_the_bad_node_is_crossed():
    def outcome(tester, dial):
        return rdma.SILENT if "n0070" in (tester, dial.own.peer) else rdma.WORKS

    own, *spares = networks_of([with_paths(rdma.simulated(100, outcome))])
    cells = [(x.node, x.state) for x in path_map(own).cells if x.state != "works"]
    touched = [(name, "touched") for name in ("n0020", "n0069", "n0071")]
    assert cells == sorted([*touched, ("n0070", "failed")])
    assert (own.title, {x.aside for x in spares}) == ("RDMA over mlx5_0:1", {"not the job's route"})


def test_a_lost_probe_or_an_unused_network_is_not_shown_as_the_jobs_failure():
    paths = firewalled(4)
    paths[2] = replace(paths[2], stage=LISTEN, dials=[])
    (network,) = networks_of([with_paths(paths)])
    assert (network.has_failures, "3 not known" in network.summary) == (False, True)
    unused = networks_of([with_paths(firewalled(4, TcpChoice("ucx", carries_job=False)))])
    assert next(path_lines(unused, False)).startswith("TCP over eth0 (not the job's route): 3 of")


@pytest.mark.parametrize("count", [4, 20])
def test_the_paths_hold_no_name_address_or_markup(tmp_path, count):
    store.save_record(tmp_path, with_paths(firewalled(count)), b"")
    for path in tmp_path.glob("*.jsonl"):
        text = path.read_text().replace('"n00', '"zebra00').replace("eth0", "<img>")
        path.write_text(text.replace("10.0.0.", "7.31.4."))
    shown = page(tmp_path)
    assert ("Paths between nodes" in shown, "<img>" in shown) == (True, False)
    assert re.findall(r"zebra|7\.31\.4", shown + run_report(tmp_path)) == []


def test_the_remedy_of_a_check_has_the_checked_command(tmp_path):
    mpi = Mpi("/lib/libmpi.so.40", "openmpi", "4.1.4", pmi=["pmix"])
    nodes = [node(stack=Stack(Program("app", "/app", "dynamic"), "program", mpi))]
    job = {"launcher": "srun", "slurm": {"MpiDefault": "none"}, "pmi_types": ["none", "pmix"]}
    command = ["srun", "-N2", "./app", "<a b>"]
    store.save_record(tmp_path, record_of(nodes, command=command, **job), b"")
    shown = page("--no-redact", tmp_path)
    assert "<pre>srun --mpi=pmix -N2 ./app &#39;&lt;a b&gt;&#39;</pre>" in shown
    assert explain(tmp_path).findings[0].remedies[0].command == "srun --mpi=pmix -N2 ./app '<a b>'"
    text = mail(tmp_path)
    assert "(srun --mpi=pmix -N2 ./app '<a b>')" in text.partition("\n\n")[0]
    assert "mpidoctor run -- srun -N2 ./app '<a b>'" in section(text, "Still missing")
