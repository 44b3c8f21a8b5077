"""Real jobs on the stand-in for NVIDIA's library, which is all that CI has of a GPU."""

import json
import os
import shlex
import subprocess
import time
from pathlib import Path

import pytest

from mpidoctor import explain_text
from mpidoctor.probe.watch.family import is_alive
from tests.facilities.gpus import GIB, MIB, StandIn
from tests.support import MPIDOCTOR, explained, found, notes_named

CONFIRMED = [("gpu-out-of-memory", "confirmed")]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return StandIn(tmp_path_factory.mktemp("gpus"))


@pytest.fixture
def gpus(built):
    built.reset()
    return built


def job_on(gpus, mpi, *arguments, launcher=None):
    launcher = launcher or mpi.launcher
    return [*launcher, "-n", "2", *map(str, (mpi.build("on_gpus"), gpus.folder, *arguments))]


def rows_in(record, kind="gpus"):
    lines = (x for path in record.glob("watch/*.jsonl") for x in path.read_text().split("\n")[:-1])
    return [row for row in map(json.loads, lines) if row["type"] == kind]


def sees(record, contexts):
    listed = ([x for gpu in row.get("gpus", ()) for x in gpu[4]] for row in rows_in(record))
    return any(len(each) == contexts for each in listed)


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def run(gpus, record, job, is_ready, environment=None):
    """Let the job go on once `is_ready`. Return its status and diagnosis."""
    command = [*MPIDOCTOR, "run", "--timeout", "100", "--out", record, "--", *job]
    env = {**os.environ, **gpus.environment, **(environment or {})}
    with subprocess.Popen(command, env=env, cwd=record.parent, stdin=subprocess.DEVNULL) as process:
        try:
            wait_until(is_ready)
        finally:
            (gpus.folder / "go").touch()
    return process.returncode, explained(record)


def reader_of(record):
    """The pids of the watcher and of its child, once that has loaded the library."""
    for journal in record.glob("watch/*.jsonl"):
        watcher = int(journal.stem.rpartition("-")[2])
        for path in Path(f"/proc/{watcher}/task").glob("*/children"):
            for child in map(int, read(path).split()):
                if "libnvidia-ml" in read(Path(f"/proc/{child}/maps")):
                    return watcher, child
    return None


def read(path):
    try:
        return path.read_text()
    except OSError:
        return ""


@pytest.mark.parametrize("family", ["openmpi", "mpich", "slurm"])
def test_ranks_crowd_one_gpu_and_the_remedy_spreads_them(request, family, gpus, tmp_path):
    mpi = request.getfixturevalue("mpich" if family == "slurm" else family)
    launcher, env = None, {}
    if family == "slurm":
        launcher, env = (
            ["srun", "--mpi=pmi2", "-K", "-N", "1"],
            request.getfixturevalue("slurm").env,
        )
    # The scheduler has given the job the last two of three GPUs, and no cgroup hides the first.
    gpus.reset((0, 0, 0))
    env = {**env, "LD_LIBRARY_PATH": str(gpus.folder), "CUDA_VISIBLE_DEVICES": "1,2"}
    job, record = job_on(gpus, mpi, "first", 7000, 4096, launcher=launcher), tmp_path / "record"
    status, result = run(gpus, record, job, lambda: sees(record, 2), env)
    assert status and found(result) == CONFIRMED
    (finding,) = result["findings"]
    assert "2 ranks worked on this one GPU, while GPU 2 stood idle" in finding["summary"]
    sizes = [finding["values"][f"{x}_bytes"] for x in ("total", "free", "job", "refused")]
    assert sizes == [16 * GIB, 1984 * MIB, 14000 * MIB, 4 * GIB]
    assert "c0ffee" not in "".join(path.read_text() for path in record.glob("watch/*"))

    cured = finding["remedies"][0]["command"]
    assert cured.endswith(shlex.join(job[-5:]))
    for path in gpus.folder.glob("held/*"):
        path.unlink()
    options = {"capture_output": True, "text": True, "timeout": 60, "stdin": subprocess.DEVNULL}
    done = subprocess.run(["sh", "-c", cured], env={**os.environ, **env}, **options)
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == ["rank 0 on GPU 1", "rank 1 on GPU 2"]


@pytest.mark.parametrize(("family", "launcher"), [("openmpi", "openmpi"), ("mpich", "hydra")])
def test_the_remedy_for_a_log_alone_keeps_to_the_allocation(request, family, launcher):
    words = request.getfixturevalue(family).launcher
    log = f"$ {shlex.join(words)} -n 2 printenv CUDA_VISIBLE_DEVICES\nCUDA error: out of memory\n"
    (finding,) = explain_text(log, facts={family: "4.1", "launcher": launcher}).findings
    (cured,) = [x.command for x in finding.remedies if "cut -d" in (x.command or "")]
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": "5,6"}
    done = subprocess.run(["sh", "-c", cured], env=env, input=b"", capture_output=True, timeout=60)
    assert sorted(done.stdout.split()) == [b"5", b"6"], cured


def test_a_job_that_fails_at_once_beside_a_leftover(openmpi, gpus, tmp_path):
    gpus.reset((0,))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=preloading(gpus)) as leftover:
        gpus.hold(0, leftover.pid, 15500)
        job = job_on(gpus, openmpi, "first", 0, 2048)
        _, result = run(gpus, tmp_path / "record", job, lambda: True)
    assert found(result) == CONFIRMED
    assert f"(15.1 GiB), such as cat {leftover.pid}" in result["findings"][0]["summary"]


def preloading(gpus):
    return {**os.environ, "LD_PRELOAD": str(gpus.folder / "libcuda.so.1")}


def test_a_healthy_job_that_fills_its_gpus_and_the_watcher_without_nvml(openmpi, gpus, tmp_path):
    record, maps = tmp_path / "record", []

    def is_ready():
        if sees(record, 2):
            maps.append(Path(f"/proc/{reader_of(record)[0]}/maps").read_text())
        return maps

    status, result = run(gpus, record, job_on(gpus, openmpi, "own", 15900), is_ready)
    assert (status, found(result)) == (0, [])
    assert "15.9 GiB of 16 GiB (99%)" in notes_named(result, "gpu-peak")[0]["text"]
    assert "nvidia" not in maps[0]


def test_a_driver_that_hangs_holds_nothing_up_and_its_reader_ends(openmpi, gpus, tmp_path):
    gpus.fail("nvmlInit_v2", "hang")
    record, pids = tmp_path / "record", []

    def is_ready():
        pids.extend(reader_of(record) or ())
        return pids

    status, result = run(gpus, record, job_on(gpus, openmpi, "own", 1000), is_ready)
    assert (status, found(result), len(rows_in(record, "end"))) == (0, [], 1)
    wait_until(lambda: not any(map(is_alive, pids)))


def test_a_driver_that_crashes_costs_only_the_proof(openmpi, gpus, tmp_path):
    gpus.fail("nvmlDeviceGetCount_v2", "crash")
    record, job = tmp_path / "record", job_on(gpus, openmpi, "first", 7000, 4096)
    _, result = run(gpus, record, job, lambda: rows_in(record))
    assert found(result) == [("gpu-out-of-memory", "likely")]
    assert "crashed" in notes_named(result, "gpus-unread")[0]["text"]


def test_a_job_without_cuda_starts_no_reader(openmpi, gpus, tmp_path):
    record, job = tmp_path / "record", [*openmpi.launcher, "-n", "2", openmpi.build("plain")]
    status, _ = run(gpus, record, job, lambda: True)
    assert (status, rows_in(record)) == (0, [])


def test_watch_reads_the_gpus_of_a_running_process(gpus, tmp_path):
    record = tmp_path / "record"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=preloading(gpus)) as rank:
        gpus.hold(1, rank.pid, 8192)
        command = [*MPIDOCTOR, "watch", "--pid", str(rank.pid), "--timeout", "100", "--out", record]
        with subprocess.Popen(command, env=gpus.environment, stdin=subprocess.DEVNULL):
            try:
                wait_until(lambda: sees(record, 1))
            finally:
                rank.stdin.close()
    assert "GPU 1 (Stand-in)" in notes_named(explained(record), "gpu-peak")[0]["text"]
