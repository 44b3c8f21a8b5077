"""Several calls of a launcher that `wrap` writes to one folder."""

import shlex
import subprocess

import pytest

from mpidoctor.record import store
from mpidoctor.record.steps import steps_of
from tests.support import MPIDOCTOR, explained, found, mpidoctor, notes_named

ORDERS = {
    "failing-first": "{failing}\n{healthy}\n",
    "failing-last": "{healthy}\n({failing})\n",
    # The healthy step begins first and ends last.
    "together": "{waiting} &\nuntil [ -e began ]; do sleep 0.1; done\n{failing}\n:>over\nwait\n",
}
WAITING = ":>began; until [ -e over ]; do sleep 0.1; done"


def write_script(folder, launcher, program, order, options=()):
    wrap = [*launcher, *MPIDOCTOR, "wrap", *options, "--out", "record", "--"]
    programs = {
        "healthy": [program],
        "failing": ["prlimit", "--nofile=100", program, "descriptors", "200"],
        "crashing": [program, "crash"],
        "waiting": ["sh", "-c", WAITING],
    }
    lines = {name: shlex.join(map(str, wrap + words)) for name, words in programs.items()}
    (folder / "job.sh").write_text(f"#!/bin/bash\n{order.format(**lines)}true\n")


def run_script(folder):
    with (folder / "job.out").open("w") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        subprocess.run(["bash", "job.sh"], cwd=folder, timeout=120, check=True, **streams)


def submit(slurm, folder):
    options = ["--wait", "-N2", "-n4", "-o", "job.out"]
    assert slurm.run("sbatch", *options, "job.sh", cwd=folder).returncode == 0


def assert_only_the_failing_step_is_judged(folder):
    assert len(steps_of(store.load_record(folder / "record"))) == 2
    result = explained(folder / "record", folder / "job.out")
    assert found(result) == [("open-files-limit", "confirmed")]
    assert [x["text"][:15] for x in notes_named(result, "peak-use")] == ["Watched 2 ranks"]
    assert "2 steps" in notes_named(result, "several-steps")[0]["text"]
    assert not notes_named(result, "earlier-job")


@pytest.mark.parametrize("order", ORDERS)
def test_two_steps_of_a_slurm_job(slurm, mpich, tmp_path, order):
    srun = ["srun", "-N2", "-n2", "--overlap", "--mpi=pmi2"]
    write_script(tmp_path, srun, mpich.build("faulty"), ORDERS[order])
    submit(slurm, tmp_path)
    assert_only_the_failing_step_is_judged(tmp_path)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("stack", ["openmpi", "mpich"])
def test_two_calls_in_a_script_without_a_scheduler(request, tmp_path, stack, order):
    mpi = request.getfixturevalue(stack)
    write_script(tmp_path, [*mpi.launcher, "-np", "2"], mpi.build("faulty"), ORDERS[order])
    run_script(tmp_path)
    assert_only_the_failing_step_is_judged(tmp_path)


def test_two_calls_of_mpiexec_in_a_slurm_job_and_then_another_job(slurm, mpich, tmp_path):
    launcher, program = [*mpich.launcher, "-np", "2", "-ppn", "1"], mpich.build("faulty")
    write_script(tmp_path, launcher, program, ORDERS["failing-first"])
    submit(slurm, tmp_path)
    assert_only_the_failing_step_is_judged(tmp_path)
    mpidoctor("report", "record", "job.out", "--bundle", "b.tgz", cwd=tmp_path)
    there = explained(tmp_path / "b.tgz")
    assert found(there) == [("open-files-limit", "confirmed")]
    assert notes_named(there, "several-steps")
    write_script(tmp_path, launcher, program, "{healthy}\n{healthy}\n")
    submit(slurm, tmp_path)
    result = explained(tmp_path / "record")
    assert (found(result), result["job_failed"]) == ([], False)
    assert notes_named(result, "earlier-job")
    assert len(notes_named(result, "peak-use")) == 2


def test_another_run_of_the_script_is_another_job(mpich, tmp_path):
    for order in ("{failing}\n", "{healthy}\n"):
        write_script(tmp_path, [*mpich.launcher, "-np", "2"], mpich.build("faulty"), order)
        run_script(tmp_path)
    result = explained(tmp_path / "record")
    assert found(result) == []
    assert notes_named(result, "earlier-job")


def test_a_later_crash_does_not_hide_the_first_failure(mpich, tmp_path):
    launcher = [*mpich.launcher, "-np", "2"]
    write_script(tmp_path, launcher, mpich.build("faulty"), "{failing}\n{crashing}\n")
    run_script(tmp_path)
    result = explained(tmp_path / "record", tmp_path / "job.out")
    assert found(result)[0] == ("open-files-limit", "confirmed")
    assert len(notes_named(result, "first-failure")) == 2


@pytest.mark.parametrize("option", ["--trace", "--no-ptrace"])
def test_the_failing_step_is_found_with(mpich, tmp_path, option):
    launcher, order = [*mpich.launcher, "-np", "2"], ORDERS["failing-first"]
    write_script(tmp_path, launcher, mpich.build("faulty"), order, [option])
    run_script(tmp_path)
    result = explained(tmp_path / "record", tmp_path / "job.out")
    assert found(result)[0][0] == "open-files-limit"
    assert all("2 ranks" in note["text"] for note in notes_named(result, "trace-summary"))
