"""The sweep's preload and labels, on one real job."""

import os
import subprocess

import pytest

from lab.sweep import corpus, faults, runs, search, stacks

JOB = runs.Job(next(stack for stack in stacks.STACKS if stack.name == "mpich-4.0"), "ucx", "c")
SHMGET = next(call for call in faults.CALLS if call.name == "shmget")


@pytest.fixture(scope="module")
def run(mpich, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    stacks.build_preload(folder)
    subprocess.run([mpich.mpicc, "-o", folder / "solver", stacks.PROGRAMS / "solver.c"], check=True)
    journal = folder / "journal"

    def run(fault):
        journal.write_text("")
        done = subprocess.run(
            ["sh", "-c", JOB.command(fault)],
            cwd=folder,
            env={**os.environ, "FAIL_JOURNAL": str(journal), "UCX_TLS": "self,sm"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        return runs.Run(done.returncode, done.stdout, 0, journal.read_text())

    return run


def test_a_call_that_was_counted_fails_and_is_labelled(run):
    census = run(faults.preload("ranks", SHMGET.mode))
    assert census.status == 0, census.log
    fault = SHMGET.at(search.first_calls(census.journal, SHMGET)[0], "ranks")
    case = corpus.case_of(JOB, fault, run(fault), census.log)
    assert "No space left on device" in case["log"]
    assert (case["causes"], case["decidable"], case["split"]) == (["sysv-shm-limit"], True, "fit")


def test_a_job_that_fails_before_the_chosen_call_is_no_sample(run):
    fault = SHMGET.at(10_000, "ranks")
    done = run(fault._replace(settings=f"{fault.settings} MODE=abort"))
    assert done.status != 0
    assert corpus.case_of(JOB, fault, done, "") is None
