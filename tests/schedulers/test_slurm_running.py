"""`run`, `check` and `watch` under each release of Slurm, with heterogeneous jobs and arrays."""

import json
import shlex

import pytest

from mpidoctor.detect.evidence.memory_request import request_of
from mpidoctor.record.store import load_record
from mpidoctor.schedulers.slurm import Slurm
from tests.facilities import needs, programs
from tests.facilities.slurm_accounting import running_accounted_slurm
from tests.support import MPIDOCTOR, explained, found, mpidoctor, notes_named

MIB = 1 << 20
COMPONENTS = ["-w", "n1", "--mem=400", "-n", "1", ":", "-w", "n2", "--mem=900", "-n", "2"]


@pytest.fixture(scope="module", params=[pytest.param("22.05", marks=pytest.mark.long), "24.11"])
def cluster(request):
    with running_accounted_slurm(request.param, ["--memlock=65536", "--nofile=200"]) as slurm:
        assert request.param in slurm.run("srun", "--version").stdout
        yield slurm


@pytest.fixture
def slurm(cluster):
    yield cluster
    cluster.cancel_jobs()


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    compiler = needs.program("mpicc.mpich", "mpich libmpich-dev")
    return programs.build("faulty", tmp_path_factory.mktemp("mpich"), [compiler])


def run(slurm, record, *command):
    done = mpidoctor("run", "--out", record, "--", *command, env=slurm.env, cwd=record.parent)
    return done.returncode, explained(record)


def ranks_by_node(record):
    watches = load_record(record).watches
    return {x.name: sorted({each.rank for each in x.processes.values()}) for x in watches}


def requests_by_node(record):
    requests = {watch.name: request_of(watch, None) for watch in load_record(record).watches}
    return {node: x.bytes // MIB for node, x in requests.items() if x and x.option}


def test_check_finds_the_node_with_a_low_limit(slurm):
    result = json.loads(mpidoctor("check", "--json", "--", "srun", "-N2", env=slurm.env).stdout)
    assert [note["nodes"] for note in notes_named(result, "memlock-limit")] == ["n2"]
    assert sorted(group["nodes"] for group in result["node_groups"]) == ["n1", "n2"]


def test_run_finds_nothing_in_a_healthy_job(slurm, faulty, tmp_path):
    status, result = run(slurm, tmp_path / "r", "srun", "--mpi=pmi2", "-N2", faulty, "exchange")
    assert (status, found(result), result["job_failed"]) == (0, [], False)
    assert ranks_by_node(tmp_path / "r") == {"n1": [0], "n2": [1]}


@pytest.mark.reproduces("open-files-limit")
def test_run_confirms_the_limit_of_one_node(slurm, faulty, tmp_path):
    job = ["srun", "-K", "--mpi=pmi2", "-N2", faulty, "descriptors", "300"]
    _, result = run(slurm, tmp_path / "r", *job)
    assert found(result)[0] == ("open-files-limit", "confirmed")
    assert result["findings"][0]["nodes"] == "n2"


def test_run_watches_every_component(slurm, faulty, tmp_path):
    program = [str(faulty), "exchange"]
    job = ["srun", "--mpi=pmi2", *COMPONENTS[:5], *program, *COMPONENTS[5:], *program]
    status, result = run(slurm, tmp_path / "r", *job)
    assert (status, found(result)) == (0, [])
    assert ranks_by_node(tmp_path / "r") == {"n1": [0], "n2": [1, 2]}
    # Without a batch job, Slurm tells the tasks no request.
    assert requests_by_node(tmp_path / "r") == {}


def test_in_a_batch_job_each_component_has_its_own_request(slurm, faulty, tmp_path):
    step = ["srun", "--mpi=pmi2", str(faulty), "exchange", ":", str(faulty), "exchange"]
    script = tmp_path / "job.sh"
    script.write_text(f"#!/bin/sh\n{shlex.join([*MPIDOCTOR, 'run', '--out', 'r', '--', *step])}\n")
    assert slurm.run("sbatch", "--wait", *COMPONENTS, script, cwd=tmp_path).returncode == 0
    assert ranks_by_node(tmp_path / "r") == {"n1": [0], "n2": [1, 2]}
    assert requests_by_node(tmp_path / "r") == {"n1": 400, "n2": 900}


def started(slurm, folder, count, *options):
    """Returns the id of a batch job, once so many of its tasks run."""
    (folder / "job.sh").write_text("#!/bin/sh\nsrun $STEP sh -c 'touch up.$$; exec sleep 600'\n")
    step = "--het-group=0,1" if ":" in options else ""
    job = slurm.submit(*options, "job.sh", cwd=folder, env={**slurm.env, "STEP": step})
    slurm.wait_until(lambda: len(list(folder.glob("up.*"))) == count, "start the tasks")
    return job


def watch(slurm, job, record):
    return mpidoctor("watch", "--job", job, "--out", record, "--timeout", "2", env=slurm.env)


def test_watch_takes_a_heterogeneous_job_or_one_component(slurm, tmp_path):
    job = started(slurm, tmp_path, 3, *COMPONENTS)
    for part, expected in (("", {"n1": [0], "n2": [1, 2]}), ("+1", {"n2": [1, 2]})):
        done = watch(slurm, job + part, tmp_path / f"r{part}")
        assert done.returncode == 0, done.stderr
        assert ranks_by_node(tmp_path / f"r{part}") == expected
    assert slurm.run("squeue", "-ho", "%T").stdout.split() == ["RUNNING"] * 2


def test_the_task_with_the_arrays_number_is_told_from_the_others(slurm, tmp_path, monkeypatch):
    job = started(slurm, tmp_path, 2, "--array=4-5", "-w", "n1", "-t", "10")
    assert (
        f"is an array; name one task, such as {job}_4" in watch(slurm, job, tmp_path / "a").stderr
    )
    assert watch(slurm, f"{job}_5", tmp_path / "r").returncode == 0
    (watched,) = load_record(tmp_path / "r").watches
    assert len(watched.processes) == 1

    slurm.run("scontrol", "update", "job", f"{job}_4", "TimeLimit=2", check=True)
    for name, value in {**slurm.env, "SLURM_JOB_ID": job}.items():
        monkeypatch.setenv(name, value)
    assert 120 < Slurm().seconds_left() <= 600
