import json
import signal
import subprocess

import pytest

from tests.support import MPIDOCTOR, explained, found, mpidoctor


def test_a_leaking_slurm_job_gets_a_forecast_and_is_unharmed(slurm, mpich, tmp_path):
    """The forecast is held against the rate that the job's own record shows over its whole life."""
    record, whole = tmp_path / "watched", tmp_path / "whole"
    log = tmp_path / "job.out"
    program = f"prlimit --data={600 << 20} {mpich.build('faulty')} leak 1000 30"
    wrapped = f"srun --mpi=pmi2 {' '.join(MPIDOCTOR)} wrap --out {whole} -- {program}"
    job = slurm.run("sbatch", "--parsable", "-o", log, "-N2", "--wrap", wrapped).stdout.strip()
    slurm.wait_until(lambda: len(list(whole.glob("watch/*"))) == 2, "start both ranks")
    done = mpidoctor(
        "watch", "--json", "--job", job, "--out", record, "--timeout", "8", env=slurm.env
    )
    result = json.loads(done.stdout)
    assert (found(result), result["findings"][0]["nodes"]) == (
        [("heap-growth", "likely")],
        "n[1-2]",
    )
    assert "faulty" in done.stderr
    slurm.wait_until(lambda: not slurm.run("squeue", "-h").stdout, "end the job")
    assert found(explained(whole, log))[0] == ("address-space-limit", "confirmed")

    def moments(folder, kind):
        for path in folder.glob("watch/*"):
            rows = [json.loads(line) for line in path.read_text().splitlines()]
            yield from (rows[0]["time"] + row["seconds"] for row in rows if row["type"] == kind)

    real = min(moments(whole, "exit")) - max(moments(record, "sample"))
    assert result["findings"][0]["seconds_left"] == pytest.approx(real, rel=0.25)


def test_stopping_the_watch_of_a_process_leaves_it_running(mpich, tmp_path):
    with subprocess.Popen([*mpich.launcher, "-np", "2", "cat"], stdin=subprocess.PIPE) as job:
        command = [*MPIDOCTOR, "watch", "--pid", str(job.pid), "--out", tmp_path / "r"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:
            assert b"resident" in watch.stderr.readline()
            watch.send_signal(signal.SIGINT)
            assert b"mpidoctor explain --all " in watch.communicate()[0]
        assert (watch.returncode, job.poll()) == (0, None)
        job.terminate()


@pytest.mark.parametrize("target", [["--pid", "99999999"], ["--job", "987654"]])
def test_what_is_not_running_gets_one_line(slurm, tmp_path, target):
    done = mpidoctor("watch", *target, env=slurm.env, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
