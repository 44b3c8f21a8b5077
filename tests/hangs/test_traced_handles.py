"""`run --trace` names the line that leaks handles, however little memory they take."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from mpidoctor.tracer.build import tracer_library
from tests.hangs.jobs import line_of
from tests.support import explained, found, mpidoctor, notes_named

REQUESTS = """\
import array, time
from mpi4py import MPI
number = array.array("i", [0])
for step in range(250):
    for _ in range(8):
        MPI.COMM_SELF.Irecv(number, 0)
        MPI.COMM_SELF.Send(array.array("i", [1]), 0)
    time.sleep(0.01)
"""
LEAKS = {
    "openmpi datatypes": "2,000 live datatypes from MPI_Type_vector",
    "openmpi requests": "2,000 live requests from MPI_Irecv",
    "mpich requests": "2,000 live requests from MPI_Irecv",
    # It has run out of communicators within a second.
    "mpich windows": "live windows from MPI_Win_create",
}
TIDY = ["openmpi tidy", "mpich tidy"]


@pytest.fixture(scope="module")
def diagnoses(openmpi, mpich, tmp_path_factory):
    folder, stacks = tmp_path_factory.mktemp("handles"), {"openmpi": openmpi, "mpich": mpich}
    (folder / "leaky.py").write_text(REQUESTS)
    jobs = {"python": [*openmpi.launcher, "-np", 1, "/usr/bin/python3", folder / "leaky.py"]}
    for name in [*LEAKS, *TIDY]:
        stack, mode = name.split()
        jobs[name] = [*stacks[stack].launcher, "-np", 1, stacks[stack].build("calls"), mode]

    def traced(name):
        record = folder / name.replace(" ", "-")
        mpidoctor("run", "--trace", "--out", record, "--", *jobs[name])
        return explained(record)

    tracer_library()
    with ThreadPoolExecutor(4) as pool:
        return dict(zip(jobs, pool.map(traced, jobs)))


@pytest.mark.parametrize("job", LEAKS)
def test_the_kind_and_the_line_are_named(diagnoses, job):
    assert found(diagnoses[job]) == [("handle-leak", "confirmed")]
    line = line_of("calls.c", job.split()[1])
    assert f"{LEAKS[job]}, called at {line} " in diagnoses[job]["findings"][0]["summary"]


def test_python_gets_its_own_line(diagnoses):
    assert found(diagnoses["python"]) == [("handle-leak", "confirmed")]
    summary = diagnoses["python"]["findings"][0]["summary"]
    assert "2,000 live requests from MPI_Irecv, called at leaky.py:6," in summary


@pytest.mark.parametrize("job", TIDY)
def test_handles_that_are_freed_or_held_steadily_are_no_leak(diagnoses, job):
    assert found(diagnoses[job]) == []
    assert notes_named(diagnoses[job], "handle-leak") == []
    assert notes_named(diagnoses[job], "trace-summary")
