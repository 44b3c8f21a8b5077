import json
import shutil

import pytest

from tests.support import explained, found, mpidoctor, notes_named


@pytest.fixture
def script(tmp_path):
    def write(text):
        (tmp_path / "job.sh").write_text(f"#!/bin/bash\n{text}\n")
        (tmp_path / "job.sh").chmod(0o755)
        return "./job.sh"

    return write


@pytest.fixture
def batch_script(script, mpich):
    launch = f"srun --mpi=pmi2 {mpich.build('faulty')} descriptors 200"
    return script(f"#SBATCH -N 2\nPATH=/usr/bin:$PATH\nulimit -S -n 100\n{launch}")


def test_an_sbatch_script_is_watched_and_its_fault_confirmed(slurm, batch_script, tmp_path):
    done = mpidoctor("run", "--out", "r", "--", "sbatch", batch_script, env=slurm.env, cwd=tmp_path)
    result = explained(tmp_path / "r")
    assert (done.returncode != 0, found(result)) == (True, [("open-files-limit", "confirmed")])
    assert "2 ranks on 2 nodes" in notes_named(result, "peak-use")[0]["text"]
    assert "Too many open files" in (tmp_path / "r" / "output.log").read_text()


def test_a_login_node_prints_a_batch_script_and_queues_nothing(slurm, batch_script, tmp_path):
    done = mpidoctor("run", "--out", "r", "--", batch_script, env=slurm.env, cwd=tmp_path)
    assert (done.returncode, slurm.run("squeue", "-h").stdout) == (125, "")
    assert not (tmp_path / "r").exists()
    slurm.run("sbatch", "--wait", input=done.stdout, cwd=tmp_path)
    assert found(explained(tmp_path / "r")) == [("open-files-limit", "confirmed")]


def test_a_login_node_is_not_passed_off_as_the_cluster(slurm):
    assert notes_named(
        json.loads(mpidoctor("check", "--json", env=slurm.env).stdout), "not-the-cluster"
    )


def test_a_launcher_called_by_its_path_is_said_to_be_out_of_reach(script, mpich, tmp_path):
    job = script(f"{shutil.which(mpich.launcher[0])} -np 2 {mpich.build('faulty')}")
    assert mpidoctor("run", "--out", "r", "--", job, cwd=tmp_path).stdout.count(" of 2 ok") == 2
    assert notes_named(explained(tmp_path / "r"), "left-unwatched")


def test_the_stand_ins_do_not_reach_the_ranks(script, mpich, tmp_path):
    job = script(f"{mpich.launcher[0]} -np 1 env")
    output = mpidoctor("run", "--", job, cwd=tmp_path).stdout
    assert ("PMI_RANK=0" in output, "stand-ins" in output) == (True, False)


def test_check_reads_a_script_without_running_it(script, openmpi, mpich, tmp_path):
    job = script(f"touch ran\n{mpich.launcher[0]} -np 2 {openmpi.build('faulty')} >log")
    result = json.loads(mpidoctor("check", "--json", "--", job, cwd=tmp_path).stdout)
    assert found(result) == [("library-mismatch", "confirmed")]
    assert not (tmp_path / "ran").exists()


def test_fix_varies_a_scripts_environment(script, slurm, mpich, tmp_path):
    job = script(f"srun -N2 {mpich.build('faulty')}")
    done = mpidoctor("fix", "--yes", "--json", "--", job, env=slurm.env, cwd=tmp_path)
    assert json.loads(done.stdout)["command"] == "env SLURM_MPI_TYPE=pmi2 ./job.sh"
