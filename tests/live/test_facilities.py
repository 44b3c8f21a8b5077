"""The launchers and the cluster do what the other tests rely on."""

import subprocess

import pytest

BOTH_RANKS = ["rank 0 of 2 ok", "rank 1 of 2 ok"]


def lines(done):
    assert done.returncode == 0, done.stderr
    return sorted(done.stdout.splitlines())


@pytest.mark.parametrize("name", ["openmpi", "mpich"])
def test_each_mpi_runs_two_ranks(request, name):
    mpi = request.getfixturevalue(name)
    command = [*mpi.launcher, "-np", "2", mpi.build("faulty")]
    assert lines(subprocess.run(command, capture_output=True, text=True, timeout=120)) == BOTH_RANKS


def test_mpich_spans_both_nodes(slurm, mpich):
    assert lines(slurm.run("srun", "-N2", "--mpi=pmi2", mpich.build("faulty"))) == BOTH_RANKS


def test_only_n2_has_a_low_memlock_limit(slurm):
    n1, n2 = lines(slurm.run("srun", "-N2", "bash", "-c", "echo $SLURMD_NODENAME $(ulimit -Hl)"))
    assert n2 == "n2 64"
    assert n1 != "n1 64"


def test_vsizefactor_limits_the_address_space_while_it_is_set(slurm):
    step = ["srun", "--mem=512", "bash", "-c", "ulimit -v"]
    with slurm.reconfigured(VSizeFactor=200):
        assert lines(slurm.run(*step)) == [str(1024 * 1024)]
    assert lines(slurm.run(*step)) == ["unlimited"]


def test_a_batch_job_can_be_joined_and_looked_up(slurm):
    (job,) = lines(slurm.run("sbatch", "--parsable", "-N2", "--wrap", "srun sleep 600"))
    slurm.wait_until(
        lambda: "JobState=RUNNING" in slurm.run("scontrol", "show", "job", job).stdout, "run a job"
    )
    joined = slurm.run("srun", "--overlap", "--jobid", job, "-N2", "printenv", "SLURMD_NODENAME")
    assert lines(joined) == ["n1", "n2"]
    slurm.cancel_jobs()
    assert "CANCELLED" in slurm.run("sacct", "--completion", "--jobs", job).stdout
