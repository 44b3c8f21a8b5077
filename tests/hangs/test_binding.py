"""Real jobs whose threads share a core, and healthy ones that look like them.

Other work may keep this machine's cores busy. So each verdict is on the real record with one
change: the cores on which none of the job's busy threads could run are marked idle.
"""

import json
import os
import shlex
import subprocess
import time

import pytest

from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.probe.cpu_lists import parse_cpus
from mpidoctor.probe.system import System
from tests.facilities import needs, programs
from tests.support import MPIDOCTOR, explained, found


@pytest.fixture(autouse=True)
def two_cores():
    siblings = System().text("/sys/devices/system/cpu/cpu0/topology/thread_siblings_list")
    if not {0, 1} <= os.sched_getaffinity(0) or parse_cpus(siblings) != {0}:
        needs.missing("CPUs 0 and 1 must be whole cores that this process may use")


def crowded(mpi):
    return programs.build("crowded", mpi.folder, [mpi.mpicc, "-fopenmp"])


def rows_in(journal):
    return [json.loads(line) for line in journal.read_text().split("\n")[:-1]]


def is_measured(record, launches):
    """Whether each launch has been busy for long enough, and for most of its time."""
    enough = 0
    for journal in record.glob("watch/*.jsonl"):
        rows = [row for row in rows_in(journal) if row["type"] == "cores"]
        busy = [row["span_seconds"] for row in rows if "threads" in row]
        most = 0.7 * sum(row["span_seconds"] for row in rows)
        # The first span of one launch may lie before the start of the other.
        enough += len(busy) >= 2 and sum(busy) >= max(4.05 * launches, most)
    return enough == launches


def mark_unused_cores_idle(record):
    for journal in record.glob("watch/*.jsonl"):
        rows = rows_in(journal)
        for row in (row for row in rows if "idle_percent" in row):
            used = {cpu for _, mask, *_ in row["threads"] for cpu in parse_cpus(mask)}
            unused = (core for core in row["idle_percent"] if used.isdisjoint(parse_cpus(core)))
            row["idle_percent"].update(dict.fromkeys(unused, 100))
        journal.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def judged(folder, job, env, launches=1):
    """Run the job, whose program ends when the file `stop` appears, until it is measured."""
    record, deadline = folder / "record", time.monotonic() + 90
    command = [*MPIDOCTOR, "run", "--out", record, "--", *job]
    with subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL) as process:
        try:
            while not is_measured(record, launches):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
        finally:
            (folder / "stop").touch()
    assert process.returncode == 0
    mark_unused_cores_idle(record)
    return explained(record)


def with_threads(count, env=os.environ, **more):
    return {**env, "OMP_NUM_THREADS": str(count), **more}


def assert_two_threads_get_two_cores(script, folder, env):
    done = subprocess.run(
        ["bash", "-c", script], cwd=folder, env=env, input="", capture_output=True, text=True
    )
    masks = [set(line.split()) for line in done.stdout.splitlines()]
    assert (done.returncode, len(masks)) == (0, 2), script + done.stderr
    assert len(masks[0] | masks[1]) >= 2, script


def assert_cured_by(words, document, folder, env, ranks):
    assert found(document) == [("cpu-binding", "confirmed")]
    (finding,) = document["findings"]
    assert (finding["ranks"], finding["values"]["threads"]) == (ranks, 2)
    assert "shared CPU 0, while CPU" in finding["summary"]
    assert words in finding["remedies"][0]["command"]
    assert_two_threads_get_two_cores(finding["remedies"][0]["command"], folder, env)


def test_threads_under_open_mpis_default_binding(openmpi, tmp_path):
    env = with_threads(2)
    document = judged(tmp_path, ["mpirun.openmpi", "-n", "1", crowded(openmpi), "stop"], env)
    assert_cured_by("--map-by slot:PE=2", document, tmp_path, env, "0")


def test_threads_that_openmp_puts_beside_the_first(mpich, tmp_path):
    env = with_threads(2, OMP_PROC_BIND="master", OMP_PLACES="cores")
    document = judged(tmp_path, [*mpich.launcher, "-n", "1", crowded(mpich), "stop"], env)
    assert_cured_by("-genv OMP_PROC_BIND false", document, tmp_path, env, "0")
    # Hydra's words for more cores, which follow, work once OpenMP leaves the threads alone.
    wider = document["findings"][0]["remedies"][1]["command"]
    assert "-bind-to core:2" in wider
    assert_two_threads_get_two_cores(wider, tmp_path, with_threads(2))


@pytest.mark.reproduces("cpu-binding")
def test_every_rank_pinned_to_one_core(mpich, tmp_path):
    job = [*mpich.launcher, "-bind-to", "user:0,0", "-n", "2", crowded(mpich), "stop"]
    env = with_threads(1)
    assert_cured_by("-bind-to core", judged(tmp_path, job, env), tmp_path, env, "0-1")


def test_a_launcher_under_taskset(mpich, tmp_path):
    job = ["taskset", "-c", "0", *mpich.launcher, "-n", "2", crowded(mpich), "stop"]
    document = judged(tmp_path, job, with_threads(1))
    assert found(document) == [("cpu-binding", "likely")]
    assert document["findings"][0]["remedies"][0]["text"].startswith("Take taskset out")


def test_two_launches_in_one_script(openmpi, tmp_path):
    launch = shlex.join(["mpirun.openmpi", "-n", "1", str(crowded(openmpi)), "stop"])
    # Open MPI's jobs remove each other's session folder when they share TMPDIR.
    lines = [f"mkdir {name}; TMPDIR=$PWD/{name} {launch} &" for name in "ab"]
    (script := tmp_path / "job.sh").write_text("\n".join(["#!/bin/sh", *lines, "wait\n"]))
    script.chmod(0o755)
    document = judged(tmp_path, [script], with_threads(1), launches=2)
    assert found(document) == [("cpu-binding", "confirmed")]
    (finding,) = document["findings"]
    assert "2 launches" in finding["summary"]
    assert "--bind-to none" in finding["remedies"][0]["command"]


def test_srun_gives_a_rank_less_than_its_job_has(slurm, mpich, tmp_path):
    with slurm.reconfigured(TaskPlugin="task/affinity"):
        step = ["srun", "-n1", "--cpu-bind=map_cpu:0", "--mpi=pmi2", crowded(mpich), "stop"]
        granted = slurm.run("salloc", "--no-shell", "-N1", "--exclusive").stderr
        job = granted.partition("Granted job allocation ")[2].split()[0]
        env = with_threads(2, slurm.env, SLURM_JOB_ID=job, SLURM_JOB_CPUS_PER_NODE="4")
        assert_cured_by("--cpus-per-task=2", judged(tmp_path, step, env), tmp_path, env, "0")


def core_a_rank(launcher):
    """The options of the remedy for ranks that are bound alike."""
    command = load_knowledge().sentences[f"core-a-rank-{launcher}"].remedy.command
    return " ".join(command.split()[1:-1])


def test_open_mpis_and_sruns_words_for_a_core_a_rank(openmpi, mpich, slurm, tmp_path):
    (tmp_path / "stop").touch()
    job = f"mpirun.openmpi {core_a_rank('openmpi')} -n 2 {crowded(openmpi)} stop"
    assert_two_threads_get_two_cores(job, tmp_path, with_threads(1))
    with slurm.reconfigured(TaskPlugin="task/affinity"):
        job = f"srun {core_a_rank('srun')} -N1 -n2 --mpi=pmi2 {crowded(mpich)} stop"
        assert_two_threads_get_two_cores(job, tmp_path, with_threads(1, slurm.env))


def test_a_job_that_was_given_one_core(slurm, mpich, tmp_path):
    job = ["srun", "-n1", "-c1", "--mpi=pmi2", "taskset", "-c", "0", crowded(mpich), "stop"]
    assert found(judged(tmp_path, job, with_threads(2, slurm.env))) == []


def test_a_bound_rank_with_a_helper_thread(openmpi, tmp_path):
    job = ["mpirun.openmpi", "-n", "1", crowded(openmpi), "stop", "helper"]
    assert found(judged(tmp_path, job, with_threads(1))) == []


def test_more_unbound_threads_than_cores(mpich, tmp_path):
    job = [*mpich.launcher, "-n", "2", crowded(mpich), "stop"]
    assert found(judged(tmp_path, job, with_threads(len(os.sched_getaffinity(0))))) == []
