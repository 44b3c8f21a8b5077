import json
import os
import subprocess

import pytest

from mpidoctor.record import store
from tests.support import MPIDOCTOR, found, mpidoctor, notes_named


def check(*arguments, **options):
    done = mpidoctor("check", "--json", *arguments, **options)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize(("stack", "label"), [("openmpi", "--tag-output"), ("mpich", "-l")])
def test_a_program_is_inspected_and_not_run(request, stack, label):
    mpi = request.getfixturevalue(stack)
    status, result = check("--", *mpi.launcher, label, "-np", "3", mpi.build("faulty"), "crash")
    assert (status, found(result)) == (0, [])
    assert stack in result["stack"]
    assert [group["count"] for group in result["node_groups"]] == [1]


def test_an_open_mpi_program_under_hydra_is_a_library_mismatch(openmpi, mpich):
    status, result = check("--", *mpich.launcher, "-np", "2", openmpi.build("faulty"))
    assert (status, found(result)) == (1, [("library-mismatch", "confirmed")])


def test_the_mpi_trial_reports_the_world_and_the_transport(openmpi, tmp_path):
    command = [*openmpi.launcher, "--mca", "pml", "ob1", "--mca", "btl", "self,vader,tcp"]
    command += ["--mca", "btl_tcp_if_include", "lo", "-np", "2"]
    status, result = check("--mpi", "--", *command, cwd=tmp_path)
    (note,) = notes_named(result, "mpi-trial")
    assert (status, "world of 2" in note["text"], "over TCP" in note["text"]) == (0, True, True)
    assert "also arrived intact" in note["text"]
    assert list(tmp_path.iterdir()) == []


def test_the_mpi_trial_catches_a_split_world(slurm, mpich, tmp_path):
    environment = {**slurm.env, "MPICC": mpich.mpicc}
    _, result = check("--mpi", "--", "srun", "-N2", "--mpi=none", env=environment, cwd=tmp_path)
    assert found(result) == [("pmi-mismatch", "confirmed")]


def test_a_low_memlock_on_one_node_is_reported_for_it_with_its_origin(slurm):
    status, result = check("--", "srun", "-l", "-N2", "-n4", env=slurm.env)
    (note,) = notes_named(result, "memlock-limit")
    assert (status, note["nodes"], "slurmd" in note["text"]) == (0, "n2", True)
    assert sorted(group["nodes"] for group in result["node_groups"]) == ["n1", "n2"]


def test_a_propagated_limit_is_traced_to_the_submitting_shell(slurm):
    command = [
        "prlimit",
        "--memlock=32768:",
        *MPIDOCTOR,
        "check",
        "--json",
        "--",
        "srun",
        "-w",
        "n1",
    ]
    result = json.loads(subprocess.run(command, env=slurm.env, capture_output=True).stdout)
    assert "submitting shell" in notes_named(result, "memlock-limit")[0]["text"]


@pytest.mark.parametrize("trouble", ["sleep 100", "exit 0"], ids=["hangs", "dies"])
def test_a_silent_node_is_named_and_the_other_is_reported(slurm, trouble):
    script = f'[ "$SLURMD_NODENAME" = n2 ] && {trouble}; exec "$@"'
    command = ["srun", "-N2", "sh", "-c", script, "sh", "{}"]
    status, result = check("--timeout", "5", "--", *command, env=slurm.env)
    assert [note["nodes"] for note in notes_named(result, "node-silent")] == ["n2"]
    assert (status, [group["nodes"] for group in result["node_groups"]]) == (2, ["n1"])
    slurm.wait_until(lambda: not slurm.run("squeue", "-h").stdout, "end the job")


def test_a_launcher_that_refuses_is_quoted(slurm):
    done = mpidoctor("check", "--", "srun", "-p", "nowhere", env=slurm.env)
    assert (done.returncode, "partition" in done.stderr) == (2, True)


def test_explain_finds_a_jobs_output_and_state(slurm, tmp_path):
    script = "echo 'socket: Too many open files'; exit 3"
    options = ["--parsable", "--wait", "-o", tmp_path / "odd name.txt", "--wrap", script]
    job = slurm.run("sbatch", *options).stdout.strip()
    result = json.loads(mpidoctor("explain", "--json", "--job", job, env=slurm.env).stdout)
    assert found(result)[0] == ("open-files-limit", "likely")
    assert "FAILED" in notes_named(result, "job-state")[0]["text"]
    assert mpidoctor("explain", "--job", "987654", env=slurm.env).returncode == 2


def test_a_compiler_that_is_no_command_is_named(mpich):
    environment = {**os.environ, "MPICC": "mpicc 'unclosed"}
    done = mpidoctor("check", "--mpi", "--", *mpich.launcher, "-n", 1, env=environment)
    assert (done.returncode, "MPICC is not a command" in done.stderr) == (2, True)


@pytest.mark.parametrize(("stack", "tool"), [("openmpi", "ompi_info"), ("mpich", "mpichversion")])
def test_a_kept_check_has_the_listings_of_the_programs_own_mpi(request, tmp_path, stack, tool):
    mpi = request.getfixturevalue(stack)
    _, result = check("--out", tmp_path, "--", *mpi.launcher, "-np", "2", mpi.build("faulty"))
    listings = {each.command: each.text for each in store.load_listings(tmp_path)}
    assert listings.keys() & {"ompi_info", "mpichversion"} == {tool}
    assert result["stack"][stack] in listings[tool]
    assert "Transport: self" in listings["ucx_info -d"]
