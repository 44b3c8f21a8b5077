"""What fails `check --strict` and `check --against`, and what may vary from night to night."""

import json
from dataclasses import replace

import pytest

from mpidoctor.cli import check
from mpidoctor.cli.main import main
from mpidoctor.diagnose.failures import failures_of
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.probe.records.node import CgroupLimit, Limit, Space
from mpidoctor.probe.records.rdma import Device, Port, Rdma
from mpidoctor.probe.records.stack import Mpi, Program, Setting, Stack, Ucx
from mpidoctor.record import layout, store
from mpidoctor.supervise.survey import Survey
from tests.check.nodes import GIB, judged, node, record_of
from tests.check.simulated_paths import simulated
from tests.report.writing import RECORDS

STACK = Stack(
    Program("app", "/app", "dynamic"),
    "program",
    Mpi("/opt/libmpi.so.40", "openmpi", "4.1.4"),
    libraries={"libmpi.so.40": "/opt/libmpi.so.40", "libucp.so.0": "/tmp/job7/libucp.so.0"},
    ucx=Ucx("/tmp/job7/libucp.so.0", "1.16.0"),
)
PORT = Port(1, "ACTIVE", "LinkUp", "InfiniBand", "100 Gb/sec")


def cards(firmware="20.1", **port):
    ports = [replace(PORT, **port)]
    return Rdma([Device("mlx5_0", "mlx5_core", firmware, ports, "uverbs0", "ok")])


def usual(name, **changes):
    limits = {"processes": Limit(754_900, 754_900), "open_files": Limit(131_072, 131_072)}
    cgroups = [CgroupLimit("memory", "/job_7", 100 * GIB, GIB)]
    limits.update(changes.pop("limits", {}))
    return node(
        name, **{"stack": STACK, "rdma": cards(), "limits": limits, "cgroups": cgroups, **changes}
    )


def failures(nodes, good=None, strict=False):
    good = good and record_of(good)
    return failures_of(judged(nodes), record_of(nodes), strict, good, load_knowledge())


@pytest.mark.parametrize(
    ("what", "change"),
    [
        ("open_files", {"limits": {"open_files": Limit(130_000, 131_072)}}),
        ("open_files (hard)", {"limits": {"open_files": Limit(131_072, 200_000)}}),
        ("processes", {"limits": {"processes": Limit(4096, 754_900)}}),
        ("cgroup memory", {"cgroups": []}),
        ("vm.max_map_count", {"sysctl": {"vm.max_map_count": 65000}}),
        ("memory", {"memory": {"MemTotal": 188 * GIB}}),
        ("kernel", {"kernel": "5.14.1"}),
        ("ucx", {"stack": replace(STACK, ucx=Ucx("", "1.17.0"))}),
        ("rdma", {"rdma": cards(rate="25 Gb/sec")}),
        ("rdma", {"rdma": cards(state="INIT")}),
        ("mlx5_0 driver", {"rdma": cards(firmware="20.2")}),
        ("route", {"environment": {"OMPI_MCA_pml": "ob1"}}),
        ("module ucx", {"environment": {"LOADEDMODULES": "ucx/1.17"}}),
        ("setting UCX_X", {"stack": replace(STACK, settings=[Setting("UCX_X", "1", "ucx.conf")])}),
    ],
)
def test_a_change_is_told_for_its_node_alone(what, change):
    found = failures([usual("n1"), usual("n2", **change)], [usual("n1"), usual("n2")])
    assert what in [each.what for each in found]
    assert {each.nodes for each in found} == {"n2"}


def test_what_varies_from_night_to_night_passes():
    libraries = {**STACK.libraries, "libucp.so.0": "/scratch/job8/libucp.so.0"}
    variables = {
        "SLURM_JOB_ID": "8",
        "TMPDIR": "/scratch/job8",
        "SLINGSHOT_VNIS": "4711",
        "FI_PSM2_UUID": "8",
        "OMPI_MCA_btl_vader_backing_directory": "/scratch/job8",
    }
    tonight = usual(
        "n1.cluster",
        memory={"MemAvailable": 90 * GIB, "MemTotal": 192 * GIB - (200 << 20)},
        limits={"processes": Limit(755_100, 755_100)},
        cgroups=[CgroupLimit("memory", "/job_8", 100 * GIB, 2 * GIB)],
        shared_memory=Space("/dev/shm", 96 * GIB - (100 << 20), 80 * GIB),
        temporary=Space("/scratch/job8", GIB, GIB),
        stack=replace(STACK, libraries=libraries),
        environment=variables,
        user_tasks=99,
    )
    assert failures([tonight], [usual("n1")]) == []


def test_nodes_that_swap_their_kernels_have_both_changed():
    good = [usual("n1", kernel="5"), usual("n2", kernel="6")]
    found = failures([usual("n1", kernel="6"), usual("n2", kernel="5")], good)
    assert [(x.nodes, x.good, x.bad) for x in found] == [("n1", "5", "6"), ("n2", "6", "5")]


def test_a_lost_node_fails_and_a_new_one_is_held_to_its_like():
    good = [usual("n1"), usual("n2"), usual("big1", cpus=256)]
    found = failures([usual("n1"), usual("big2", cpus=256), usual("n3", kernel="4")], good)
    assert [(x.kind, x.nodes) for x in found] == [("missing-node", "big1,n2"), ("changed", "n3")]


def test_a_node_that_was_always_odd_fails_only_a_strict_check():
    nodes = [usual("n1"), usual("n2"), usual("n3", kernel="4")]
    assert failures(nodes, nodes) == []
    assert [(x.kind, x.nodes) for x in failures(nodes, strict=True)] == [("odd-node", "n3")]


def test_an_interface_counts_only_when_both_checks_tested_the_paths():
    nodes, paths = [usual("n0000"), usual("n0001")], simulated(2)
    good, now = record_of(nodes), record_of(nodes)
    good.paths = paths
    assert failures_of(judged(nodes), now, False, good, load_knowledge()) == []
    now.paths = [paths[0], replace(paths[1], interfaces=[replace(paths[1].interfaces[0], mtu=900)])]
    (found,) = failures_of(judged(nodes), now, False, good, load_knowledge())
    assert (found.nodes, found.text) == ("n0001", "eth0 MTU was 1500, and is 900.")


@pytest.mark.parametrize(("lacking", "words"), [(1, "missing, not present"), (0, "present, not")])
def test_a_node_without_the_program_is_not_said_to_lack_mpi(lacking, words):
    nodes = [usual("n1"), usual("n2")]
    nodes[lacking] = replace(nodes[lacking], stack=Stack(Program("app", None, "missing")))
    (note,) = (each for each in judged(nodes).notes if each.id == "odd-node")
    assert (f"program is {words}" in note.text, "absent" in note.text) == (True, False)


def test_the_options_change_the_status_and_say_why(monkeypatch, capsys, tmp_path):
    survey = Survey([], None)
    survey.reports.update({x.name: x for x in (node("n1"), node("n2"), node("n3", kernel="4"))})
    monkeypatch.setattr(check, "survey_nodes", lambda *_, **__: survey)
    monkeypatch.setattr(check, "look_for_check", lambda *_: None)

    def run(*options):
        return main(["check", *map(str, options)]), capsys.readouterr().out

    status, text = run("--json", "--out", tmp_path)
    assert (status, "failures" in json.loads(text)) == (0, False)
    status, text = run("--against", tmp_path)
    assert (status, text.startswith("The check passed: 3 nodes answered")) == (0, True)
    status, text = run("--strict")
    assert (status, text.startswith("The check failed:\n  - n3: Unlike on")) == (1, True)
    assert "No problem found" not in text
    survey.reports["n3"] = node("n3")
    status, text = run("--against", tmp_path, "--json")
    change = {"what": "kernel", "good": "4", "bad": "5.14.0"}
    assert (status, json.loads(text)["differences"]) == (1, [change])
    assert json.loads(text)["failures"][0].items() >= {**change, "nodes": "n3"}.items()


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("absent", "no such folder"),
        ("", "no such folder"),
        (".", "not the folder of a record"),
        ("cut/nodes.jsonl", "not the folder of a record"),
        ("cut", "damaged"),
        ("empty", "no node answered"),
        (RECORDS / "1-run-open-files-limit", "a record of run"),
    ],
)
def test_a_bad_record_is_refused_first(monkeypatch, capsys, tmp_path, path, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(check, "survey_nodes", lambda *_, **__: pytest.fail("nodes were asked"))
    for name, nodes in ("cut", [node("n1"), node("n2")]), ("empty", []):
        store.save_record(layout.make_folder(name), record_of(nodes), b"")
    rows = tmp_path / "cut" / layout.NODES
    rows.write_bytes(rows.read_bytes()[:-50])
    assert main(["check", "--against", str(path), "--out", "new"]) == 2
    assert (words in capsys.readouterr().err, (tmp_path / "new").exists()) == (True, False)
