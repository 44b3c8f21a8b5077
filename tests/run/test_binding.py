"""cpu-binding on made-up rows of nodes that are larger, and quieter, than the test machine."""

from dataclasses import replace

import pytest

from mpidoctor.diagnose.judge import judge
from mpidoctor.diagnose.next_step import next_step
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.probe.cpu_lists import parse_cpus
from mpidoctor.probe.records.watch import BusyThread, Cores, Exit, NodeState, Process, Start
from mpidoctor.probe.system import System
from mpidoctor.probe.watch.allotment import Allotment
from mpidoctor.record.watch import Watch
from tests.check.nodes import node
from tests.run.test_transport import case_of, judged
from tests.support import note_ids, verdict

SPAN = 10.0
EIGHT = [str(cpu) for cpu in range(8)]
PAIRS = [f"{cpu},{cpu + 4}" for cpu in range(4)]


def threads(rank, cpus, count=1, ran=None, waited=None):
    """By default they take turns on one CPU, and are always ready to run."""
    ran = 1 / count if ran is None else ran
    waited = 1 - ran if waited is None else waited
    return [BusyThread(100 + rank, cpus, ran * SPAN, waited * SPAN)] * count


def row(busy, cores=EIGHT, idle=99, **more):
    used = {cpu for each in busy for cpu in parse_cpus(each.cpus)}
    percent = {core: 0 if used & parse_cpus(core) else idle for core in cores}
    return Cores(0, SPAN, busy, percent, **{"launcher_cpus": "0-7", **more})


def watch(*rows, name="n1", time=1000.0, job=None, **report):
    pids = {each.pid for row in rows for each in row.threads}
    return Watch(
        start=Start(name, time, NodeState(), job),
        report=node(name, **report),
        processes={pid: Process(pid, pid - 100, "app", is_mpi=True) for pid in pids},
        exits={pid: Exit(pid, 99.0, NodeState(), code=0) for pid in pids},
        cores=[replace(each, seconds=SPAN * n) for n, each in enumerate(rows, start=1)],
        has_ended=True,
    )


def steady(busy, **more):
    return watch(*[row(busy, **more)] * 3)


HYBRID = threads(0, "0", 4) + threads(1, "1", 4)
HALF = threads(0, "0", ran=0.5)


def test_threads_on_their_ranks_one_core():
    case = case_of(steady(HYBRID), options=["-n", "2"])
    diagnosis = judge(case, load_knowledge())
    (finding,) = diagnosis.findings
    assert (finding.confidence, finding.ranks, finding.nodes) == ("confirmed", "0-1", "n1")
    assert "8 busy threads of ranks 0-1 on n1 shared CPUs 0-1, while CPUs 2-7" in finding.summary
    assert (finding.values["lost_seconds"], finding.values["measured_seconds"]) == (22.5, 30)
    assert finding.remedies[0].command == "mpirun --map-by slot:PE=4 --bind-to core -n 2 ./app"
    assert not any("THREADS" in (each.command or "") for each in finding.remedies)
    assert "fix" not in next_step(diagnosis, case, ["record"], load_knowledge()).commands[0]


def test_no_more_cores_are_advised_or_counted_as_lost_than_there_are():
    (finding,) = judged(steady(HYBRID, cores=EIGHT[:4])).findings
    assert ("PE=2 " in finding.remedies[0].command, finding.values["lost_seconds"]) == (True, 7.5)


@pytest.mark.parametrize("layout", [["-npernode", "2"], ["-N", "2"], ["--map-by", "ppr:2:node"]])
def test_open_mpi_is_given_no_mapping_that_clashes_with_its_ranks_a_node(layout):
    (finding,) = judged(steady(HYBRID), options=layout).findings
    assert "--map-by ppr:2:node:PE=4 " in finding.remedies[0].text
    assert not any("slot:PE" in (each.command or "") for each in finding.remedies)


def test_two_ranks_on_one_core_among_many_that_have_their_own():
    busy = [*HALF, *threads(1, "0", ran=0.5), *(x for n in range(2, 8) for x in threads(n, str(n)))]
    (finding,) = judged(steady(busy)).findings
    assert (finding.ranks, "while CPU 1 stood idle" in finding.summary) == ("0-1", True)
    assert "--map-by core --bind-to core" in finding.remedies[0].command


def test_it_is_not_why_a_job_failed():
    diagnosis = judged(steady(HYBRID), status=1)
    assert (diagnosis.main_findings, diagnosis.findings[0].is_aside) == ([], True)


@pytest.mark.parametrize(
    ("more", "options", "confidence", "words"),
    [
        ({"launcher_cpus": "0-1"}, [], "likely", "launcher itself was confined to CPUs 0-1"),
        ({}, ["--cpu-set", "0,1"], "likely", "with --cpu-set"),
        ({"is_in_allocation": True, "is_confined": True}, [], "confirmed", "room for 4"),
        ({"is_in_allocation": True, "granted_cpus": 8}, [], "confirmed", "room for 4"),
        ({"is_in_allocation": True, "granted_cpus": 4}, [], "possible", "room for 2"),
    ],
)
def test_it_is_as_sure_as_the_idle_cores_are_the_jobs(more, options, confidence, words):
    (finding,) = judged(steady(HYBRID, **more), options=options).findings
    assert (finding.confidence, words in finding.summary) == (confidence, True), finding.summary


def test_only_launches_that_meet_on_a_node_crowd_each_other():
    rows = [row(HALF)] * 3
    assert "2 launches" in judged(watch(*rows), watch(*rows)).findings[0].summary
    for other in (watch(*rows, time=1030.0), watch(*rows, name="n2"), watch(*rows, job="7")):
        assert judged(watch(*rows), other).findings == []


CALM = row(threads(0, "0"))
INNOCENT = {
    "one rank a core": steady(threads(0, "0") + threads(1, "1")),
    "oversubscribed and unbound": steady(threads(0, "0-7", 16, ran=0.5)),
    "oversubscribed beside one spare core": steady(threads(0, "0-6", 14, ran=0.5)),
    "a helper thread": steady(threads(0, "0", ran=0.85) + threads(0, "0", ran=0.15, waited=0.2)),
    "threads that hand over": steady(threads(0, "0", 2, waited=0.02)),
    "a cpuset of one core": steady(threads(0, "0", 4), cores=["0"], is_confined=True),
    "a grant of two CPUs": steady(HYBRID, granted_cpus=2),
    "a scheduler's mask": steady(HYBRID, is_in_allocation=True, launcher_cpus="0-1"),
    "the other cores are loaded": steady(HYBRID, idle=50),
    "a stranger on the core": steady(HALF),
    "only a hardware thread idles": steady(threads(0, "0", 2), cores=["0,1"]),
    "a burst at the start": watch(row(HYBRID), row(HYBRID), CALM, CALM, CALM),
    "one span": watch(row(HYBRID)),
    "rows without sense": watch(*[Cores(0, 0, HYBRID, {"": 100, "x": 100, "7": 100})] * 3),
}


@pytest.mark.parametrize("name", INNOCENT)
def test_a_healthy_job_gets_no_word_of_it(name):
    diagnosis = judged(INNOCENT[name])
    assert (verdict(diagnosis)[0], "cpu-binding" in note_ids(diagnosis)) == ([], False)


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (steady(threads(0, "0,4", 2, ran=1), cores=PAIRS), "hardware threads"),
        (steady(HALF, is_in_allocation=True, granted_cpus=8), "not watched"),
    ],
)
def test_what_may_be_meant_or_is_not_the_jobs_is_a_note(job, words):
    diagnosis = judged(job)
    (note,) = [each for each in diagnosis.notes if each.id == "cpu-binding"]
    assert (diagnosis.findings, words in note.text) == ([], True)


def allotment(root, cgroup, mount, files, **environment):
    cpus = "sys/devices/system/cpu"
    siblings = {f"{cpus}/cpu{n}/topology/thread_siblings_list": PAIRS[n % 4] for n in range(8)}
    own = {"proc/9/cgroup": cgroup, "proc/self/mountinfo": f"1 1 0:1 / /cg rw - {mount}"}
    for path, text in {f"{cpus}/online": "0-7", **siblings, **own, **files}.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{text}\n")
    return Allotment(System(str(root)), 9, environment, set(range(8)))


def test_a_slurm_step_may_use_the_cores_of_its_job(tmp_path):
    files = {
        "cg/job_5/cpuset.cpus.effective": "0-1,4-5",
        "cg/job_5/step_0/cpuset.cpus.effective": "0",
    }
    slurm = {"SLURM_JOB_ID": "5", "SLURM_JOB_CPUS_PER_NODE": "6(x2),4", "SLURM_CPUS_ON_NODE": "1"}
    found = allotment(tmp_path, "0::/job_5/step_0/user", "cgroup2 cgroup2 rw", files, **slurm)
    assert (found.cores, found.granted) == ([{0, 4}, {1, 5}], 4)
    assert (found.is_confined, found.is_in_allocation) == (True, True)


@pytest.mark.parametrize(
    ("cgroup", "mount", "files", "granted"),
    [
        ("0::/box", "cgroup2 x rw", {"cg/box/cpu.max": "150000 100000"}, 1),
        ("0::/box", "cgroup2 x rw", {"cg/box/cpu.max": "max 100000"}, None),
        (
            "1:cpu:/box",
            "cgroup x rw,cpu",
            {"cg/box/cpu.cfs_quota_us": "200000", "cg/box/cpu.cfs_period_us": "100000"},
            2,
        ),
    ],
)
def test_a_quota_and_isolated_cpus_limit_what_a_job_may_use(
    tmp_path, cgroup, mount, files, granted
):
    found = allotment(tmp_path, cgroup, mount, {**files, "sys/devices/system/cpu/isolated": "3,7"})
    assert (found.granted, found.cpus, found.is_confined) == (granted, {0, 1, 2, 4, 5, 6}, False)
