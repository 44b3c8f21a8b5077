"""Jobs that stand still and are left running: `watch`, the warning of `run`, and `fix`."""

import json
import os
import shlex
import signal
import subprocess
import time

import pytest

from mpidoctor.probe.watch.family import stat_fields
from mpidoctor.probe.watch.notices import Notices
from tests.facilities.user import as_ordinary_user
from tests.hangs.jobs import Ended, four_ranks, line_of
from tests.support import MPIDOCTOR, explained, found, mpidoctor, notes_named

DOCTOR = shlex.join(MPIDOCTOR)


def submitted(slurm, folder, command, *options):
    words = ["sbatch", "--parsable", "-D", folder, "-o", "job.out", "-N2", "-n4", *options]
    return slurm.run(*words, "--wrap", command).stdout.strip()


def printed(folder):
    path = folder / "job.out"
    return path.read_text() if path.exists() else ""


def test_watch_judges_a_slurm_job_and_leaves_it_as_it_was(slurm, mpich, tmp_path):
    job = submitted(slurm, tmp_path, f"srun --mpi=pmi2 {mpich.build('hangs')} fifo")
    try:
        slurm.wait_until(lambda: (tmp_path / "input.fifo").exists(), "reach the FIFO")
        done = mpidoctor("watch", "--json", "--job", job, env=slurm.env, cwd=tmp_path)
        result = Ended(done.stderr, json.loads(done.stdout))
        assert (done.returncode, found(result.diagnosis)) == (1, [("stuck-rank", "likely")])
        assert result.groups[0] == ("1", "open", line_of("hangs.c", "fifo-open"))
        assert result.diagnosis["rank_groups"][1]["nodes"] == "n[1-2]"
        # The rank is still in its open, which now returns.
        os.close(os.open(tmp_path / "input.fifo", os.O_WRONLY | os.O_NONBLOCK))
        state = ["squeue", "-h", "--states=all", "-j", job, "-o", "%T"]
        slurm.wait_until(lambda: slurm.run(*state).stdout.strip() == "COMPLETED", "end well")
        assert printed(tmp_path) == "started\n"
    finally:
        slurm.cancel_jobs()


def test_watch_of_a_launcher_finds_the_deadlock_below_it(openmpi, tmp_path):
    command = [*as_ordinary_user(), *four_ranks(openmpi, openmpi.build("hangs"), "recv-cycle")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tmp_path) as job:
        try:
            assert job.stdout.readline() == b"started\n"
            watch = [*as_ordinary_user(), *MPIDOCTOR, "watch", "--json", "--pid", str(job.pid)]
            done = subprocess.run(watch, capture_output=True, cwd=tmp_path, timeout=120)
            result = Ended(done.stderr, json.loads(done.stdout))
            assert result.sure == ["deadlock"]
            assert result.groups == [("0-3", "MPI_Recv", line_of("hangs.c", "recv-cycle"))]
            assert job.poll() is None
        finally:
            job.terminate()


def test_watch_stops_no_rank_of_a_job_that_works(mpich, tmp_path):
    command = [*mpich.launcher, "-np", "2", mpich.build("hangs"), "barriers"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
        try:
            assert job.stdout.readline() == b"started\n"
            done = mpidoctor("watch", "--json", "--pid", job.pid, "--timeout", "4", cwd=tmp_path)
        finally:
            job.terminate()
    result = json.loads(done.stdout)
    assert (done.returncode, result["findings"]) == (0, [])
    assert "shared memory" in notes_named(result, "still-working")[0]["text"]
    assert [(x["count"], x["frames"]) for x in result["rank_groups"]] == [(2, [])]


@pytest.mark.reproduces("dead-rank")
def test_a_dead_rank_is_told_at_once_and_the_limit_is_known(slurm, mpich, tmp_path):
    srun = f"srun --mpi=pmi2 {mpich.build('hangs')} vanish"
    job = submitted(slurm, tmp_path, f"{DOCTOR} run --out record -- {srun}", "--time=30")
    try:
        slurm.wait_until(lambda: "stands still" in printed(tmp_path), "be warned of")
        assert "(likely: dead-rank). Rank 1 on n" in printed(tmp_path)
        assert found(explained(tmp_path / "record"))[0] == ("dead-rank", "likely")
        assert slurm.run("squeue", "-h", "-o", "%T").stdout.strip() == "RUNNING"
        limit = Notices(tmp_path / "record").time_limit(job)
        assert 25 * 60 < limit - time.time() <= 30 * 60
    finally:
        slurm.cancel_jobs()


def test_the_ranks_are_looked_at_before_the_schedulers_limit(openmpi, tmp_path):
    """Slurm's shortest limit is a minute, so the job is only told that it has one."""
    told = {**os.environ, "SLURM_JOB_END_TIME": str(int(time.time()) + 25)}
    ranks = four_ranks(openmpi, openmpi.build("hangs"), "mismatch")
    command = [*MPIDOCTOR, "run", "--out", tmp_path / "record", "--", *ranks]
    with subprocess.Popen(command, env=told, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None and Notices(tmp_path / "record").latest_look() is None:
            time.sleep(0.1)
        assert stat_fields(job.pid)[0] != b"Z"
        job.send_signal(signal.SIGTERM)
    (rows,) = (tmp_path / "record").glob("watch/*")
    assert '"is_last":true' in rows.read_text()
    log = tmp_path / "job.out"
    log.write_text(
        "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 "
        "DUE TO TIME LIMIT ***\n"
    )
    result = explained(tmp_path / "record", log)
    assert found(result) == [("collective-mismatch", "likely")]
    assert notes_named(result, "time-limit")


def test_fix_ends_a_hung_trial_and_names_its_cause(openmpi, tmp_path):
    ranks = four_ranks(openmpi, openmpi.build("hangs"), "recv-cycle")
    done = mpidoctor("fix", "--yes", "--out", tmp_path / "record", "--", *ranks)
    assert "it hung (deadlock)" in done.stderr
    assert found(explained(tmp_path / "record")) == [("deadlock", "likely")]


def test_a_trial_that_hangs_as_it_ends_keeps_its_result(openmpi, tmp_path):
    environment = {**os.environ, "MPICC": f"{openmpi.mpicc} -DMPI_Finalize=pause"}
    check = ["check", "--json", "--mpi", "--timeout", "100000", "--", *openmpi.launcher, "-np", "2"]
    done = mpidoctor(*check, env=environment, cwd=tmp_path)
    result = json.loads(done.stdout)
    assert (done.returncode, found(result)) == (2, [])
    assert "hung as it ended" in notes_named(result, "mpi-trial-failed")[0]["text"]
    assert "world of 2" in notes_named(result, "mpi-trial")[0]["text"]
