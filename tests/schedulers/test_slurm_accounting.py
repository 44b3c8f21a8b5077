"""`explain --job` on a real slurmdbd: while slurmctld remembers the jobs, and after it."""

import io
import json
import sys
from contextlib import redirect_stdout
from types import SimpleNamespace

import pytest

from mpidoctor.cli.main import main
from tests.facilities.slurm_accounting import RELEASES, running_accounted_slurm
from tests.support import found, notes_named

MIB = 1 << 20
# What Python and the batch script hold besides.
SLACK = 45 * MIB
# sstat makes Slurm read its memory at once. With a second argument it stays until it is killed.
HOLD = f"""#!{sys.executable} -IS
import os, subprocess, sys, time
held = b"x" * (int(sys.argv[1].split(",")[int(os.environ["SLURM_LOCALID"])]) << 20)
if sys.argv[2:]:
    time.sleep(600)
subprocess.run(["sstat", "-j", os.environ["SLURM_JOB_ID"] + ".0"], capture_output=True)
"""
ARRAY = """#!/bin/sh
#SBATCH --array=0-3 --mem=90 -J sweep
#SBATCH --output=logs/%x.%A_%2a.txt  # one for each task
case $SLURM_ARRAY_TASK_ID in
1) echo 'socket: Too many open files'; exit 1;;
2) srun ./hold 120 on;;
esac
"""
HETEROGENEOUS = """#!/bin/sh
#SBATCH --mem=200 -n 1 -w n1 -o logs/parts-%j.txt
#SBATCH hetjob
#SBATCH --mem=100 -n 1 -w n2
srun -K ./hold 20 on : ./hold 130 on
"""
COMPLAINT = "echo 'socket: Too many open files' >&2"


def submit_all(slurm, folder):
    def submit(*options):
        return slurm.submit(*options, cwd=folder)

    late = submit("-t", "5", "--wrap", "sleep 600")
    cancelled = submit("--wrap", "sleep 600")
    slurm.wait_until(lambda: len(list(folder.glob("slurm-*.out"))) == 2, "start two jobs")
    # A time limit is a minute at least.
    slurm.run("scontrol", "update", "job", late, "EndTime=now+1", check=True)
    slurm.run("scancel", cancelled, check=True)
    in_logs = ["-J", "a|b", "-o", "logs/%x-%5j.%N"]
    apart = ["-o", "/dev/null", "--error=logs/errors.txt"]
    together = ["-a", "0-1", "-o", "logs/all-%A.txt"]
    return SimpleNamespace(
        late=late,
        cancelled=cancelled,
        parts=submit("parts.sh"),
        killed=submit("--mem=60", *in_logs, "--wrap", "srun ./hold 100 on"),
        failed=submit(*apart, "--wrap", f"{COMPLAINT}; exit 3"),
        good=submit("--mem=300", "-N", "2", "--wrap", "srun ./hold 80"),
        skewed=submit("--mem-per-cpu=150", "-N", "1", "-n", "3", "--wrap", "srun ./hold 150,1,1"),
        array=submit("array.sh"),
        shared=submit(*together, "--wrap", f"[ $SLURM_ARRAY_TASK_ID = 0 ] || ! {COMPLAINT}"),
    )


@pytest.fixture(scope="module")
def clusters(tmp_path_factory):
    """One of each release. Both wait at once for the check of time limits, every 30 s."""
    with running_accounted_slurm(RELEASES[0]) as old, running_accounted_slurm(RELEASES[1]) as new:
        for slurm in (old, new):
            folder = tmp_path_factory.mktemp("jobs")
            (folder / "logs").mkdir()
            for name, text in (("hold", HOLD), ("array.sh", ARRAY), ("parts.sh", HETEROGENEOUS)):
                (folder / name).write_text(text)
                (folder / name).chmod(0o755)
            slurm.jobs = submit_all(slurm, folder)
        for slurm in (old, new):
            slurm.await_accounts(*vars(slurm.jobs).values())
        yield {slurm.release: slurm for slurm in (old, new)}


@pytest.fixture(
    scope="module", params=[f"{x}-{y}" for y in ("remembered", "forgotten") for x in RELEASES]
)
def slurm(clusters, request):
    release, memory = request.param.split("-")
    if memory == "forgotten":
        clusters[release].forget_jobs()
    return clusters[release]


def explain(slurm, job, **variables):
    """From a folder that holds none of the jobs' files."""
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()) as output:
        patch.chdir(slurm.folder / "n1")
        for name, value in {**slurm.env, **variables}.items():
            patch.setenv(name, value)
        main(["explain", "--json", "--job", job])
    return json.loads(output.getvalue())


def told(result):
    return " ".join(note["text"] for note in result["notes"])


def assert_memory(result, peak, requested):
    assert peak * MIB < result["memory"]["peak_bytes_per_node"] < peak * MIB + SLACK
    assert result["memory"]["requested_bytes_per_node"] == requested * MIB


@pytest.mark.reproduces("out-of-memory")
def test_a_kill_for_memory(slurm):
    result = explain(slurm, slurm.jobs.killed)
    assert found(result) == [("out-of-memory", "confirmed")]
    assert result["memory"]["requested_bytes_per_node"] == 60 * MIB
    assert result["memory"]["peak_bytes_per_node"] > 60 * MIB


@pytest.mark.parametrize(("job", "note"), [("late", "time-limit"), ("cancelled", "job-cancelled")])
def test_an_end_from_outside(slurm, job, note):
    result = explain(slurm, getattr(slurm.jobs, job))
    assert (found(result), result["job_failed"]) == ([], True)
    assert notes_named(result, note)
    assert not notes_named(result, "output-not-found")


def test_a_failed_job_with_its_errors_in_a_file_of_fixed_name(slurm):
    result = explain(slurm, slurm.jobs.failed)
    assert (found(result)[0], result["job_failed"]) == (("open-files-limit", "likely"), True)


def test_a_completed_job_on_two_nodes(slurm):
    result = explain(slurm, slurm.jobs.good)
    assert (found(result), result["job_failed"]) == ([], False)
    assert_memory(result, 80, 300)


def test_one_large_task_is_not_counted_for_each(slurm):
    memory = explain(slurm, slurm.jobs.skewed)["memory"]
    assert 150 * MIB < memory["peak_bytes_largest_rank"] < memory["peak_bytes_per_node"] < 240 * MIB
    assert memory["requested_bytes_per_node"] == 450 * MIB


def test_each_task_of_an_array_is_a_job(slurm):
    array = slurm.jobs.array
    good, refused, killed = (explain(slurm, f"{array}_{task}") for task in range(3))
    assert (found(good), good["job_failed"]) == ([], False)
    assert not notes_named(good, "output-not-found")
    assert found(refused)[0] == ("open-files-limit", "likely")
    assert "out-of-memory" not in dict(found(refused))
    assert found(killed) == [("out-of-memory", "confirmed")]
    # The last task has the array's own number, which is all that its epilog passes.
    assert explain(slurm, array, SLURM_JOB_ID=array)["job_failed"] is False


def test_a_whole_array_is_told_by_its_first_failure(slurm):
    result = explain(slurm, slurm.jobs.array)
    assert "out-of-memory" not in dict(found(result))
    assert found(result)[0] == ("open-files-limit", "likely")
    assert f"about {slurm.jobs.array}_1 alone" in told(result)
    assert "The tasks: 0,3 COMPLETED; 1" in told(result)


def test_a_file_that_all_tasks_share_is_not_held_against_one_that_completed(slurm):
    result = explain(slurm, f"{slurm.jobs.shared}_0")
    assert (found(result), result["job_failed"]) == ([], False)


def test_a_heterogeneous_job_and_its_components(slurm):
    whole, first, second = (explain(slurm, slurm.jobs.parts + part) for part in ("", "+0", "+1"))
    for result in (whole, second):
        assert found(result) == [("out-of-memory", "confirmed")]
        assert result["findings"][0]["nodes"] == "n2"
        assert result["memory"]["requested_bytes_per_node"] == 100 * MIB
    assert f"those of {slurm.jobs.parts}+1" in told(whole)
    assert "array" not in told(whole)
    assert first["memory"]["requested_bytes_per_node"] == 200 * MIB
    assert "n1" not in (first["findings"][0]["nodes"] or "")
