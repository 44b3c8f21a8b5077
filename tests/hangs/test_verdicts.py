"""The verdict on real jobs that `run --timeout` ends, from their stacks alone."""

import subprocess

import pytest

from tests.facilities import needs
from tests.hangs.jobs import PROGRAMS, built_fortran, four_ranks, line_of, timed_out
from tests.support import found, mpidoctor, notes_named

MELT = """
units lj
lattice fcc 0.8442
region box block 0 10 0 10 0 10
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
fix 1 all nve
run 100000000
"""


def c_line(word):
    return line_of("hangs.c", word)


@pytest.fixture(params=["openmpi", pytest.param("mpich", marks=pytest.mark.long)])
def mpi(request):
    return request.getfixturevalue(request.param)


def ended(mpi, mode, folder, *options):
    return timed_out(four_ranks(mpi, mpi.build("hangs"), mode), folder, *options)


@pytest.mark.reproduces("deadlock")
@pytest.mark.parametrize("mode, call", [("recv-cycle", "MPI_Recv"), ("send-cycle", "MPI_Send")])
def test_a_cycle_is_a_deadlock(mpi, tmp_path, mode, call):
    job = ended(mpi, mode, tmp_path)
    assert found(job.diagnosis) == [("deadlock", "likely")]
    assert job.groups == [("0-3", call, c_line(mode))]
    assert c_line(mode) in job.diagnosis["findings"][0]["summary"]
    assert "mpidoctor run --trace --timeout" in job.told


@pytest.mark.reproduces("collective-mismatch")
def test_the_rank_in_another_collective_comes_first(mpi, tmp_path):
    job = ended(mpi, "mismatch", tmp_path)
    assert found(job.diagnosis) == [("collective-mismatch", "likely")]
    odd = ("1", "MPI_Bcast", c_line("mismatch-odd"))
    assert job.groups == [odd, ("0,2-3", "MPI_Allreduce", c_line("mismatch-rest"))]
    assert job.diagnosis["findings"][0]["ranks"] == "1"
    page = tmp_path / "page.html"
    mpidoctor("report", "--html", page, tmp_path / "record")
    assert c_line("mismatch-odd") in page.read_text()


@pytest.mark.reproduces("stuck-rank")
def test_a_rank_on_a_fifo_is_named_with_its_file(mpi, tmp_path):
    job = ended(mpi, "fifo", tmp_path)
    assert found(job.diagnosis) == [("stuck-rank", "likely")]
    waiting = ("0,2-3", "MPI_Barrier", c_line("last-barrier"))
    assert job.groups == [("1", "open", c_line("fifo-open")), waiting]
    finding = job.diagnosis["findings"][0]
    assert finding["ranks"] == "1"
    assert 'input.fifo") for' in finding["summary"]
    assert "The other 3 wait for it in MPI_Barrier." in finding["summary"]


def test_a_rank_that_never_reached_mpi_init(mpi, tmp_path):
    job = ended(mpi, "init", tmp_path)
    assert found(job.diagnosis) == [("stuck-rank", "likely")]
    waiting = ("0,2-3", "MPI_Init", c_line("in-init"))
    assert job.groups == [("1", "pause", c_line("before-init")), waiting]
    assert "has not reached MPI_Init" in job.diagnosis["findings"][0]["summary"]


def test_a_stripped_program_still_gets_the_call(mpi, tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "app", mpi.build("hangs")], check=True)
    job = timed_out(four_ranks(mpi, tmp_path / "app", "wait-cycle"), tmp_path)
    assert found(job.diagnosis) == [("deadlock", "likely")]
    assert [group[:2] for group in job.groups] == [("0-3", "MPI_Wait")]


@pytest.mark.parametrize(
    "stack, mode",
    [
        ("openmpi", "barriers"),
        ("mpich", "collectives"),
        ("mpich", "ring"),
        ("openmpi", "serial-child"),
    ],
)
def test_a_job_that_works_is_not_hung(request, tmp_path, stack, mode):
    job = ended(request.getfixturevalue(stack), mode, tmp_path)
    assert (job.diagnosis["findings"], job.diagnosis["first_error"]) == ([], None)
    assert sum(group["count"] for group in job.diagnosis["rank_groups"]) == 4
    assert notes_named(job.diagnosis, "still-working")


def test_a_long_serial_part_is_told_with_its_place(mpi, tmp_path):
    job = ended(mpi, "serial", tmp_path)
    (note,) = notes_named(job.diagnosis, "still-working")
    assert job.diagnosis["findings"] == []
    assert "rank 0" in note["text"] and "The other 3 wait for it in MPI_Barrier" in note["text"]


def test_a_rank_that_sleeps_may_wake(openmpi, tmp_path):
    assert found(ended(openmpi, "serial-sleep", tmp_path).diagnosis) == [("stuck-rank", "possible")]


def test_lammps_at_its_timeout_has_no_finding(openmpi, tmp_path):
    needs.program("lmp", "lammps")
    (tmp_path / "melt.in").write_text(MELT)
    job = timed_out(four_ranks(openmpi, "lmp", "-in", "melt.in", "-log", "none"), tmp_path)
    assert job.diagnosis["findings"] == []
    assert notes_named(job.diagnosis, "still-working")


@pytest.mark.parametrize(
    "stack, mode, cause, call, word",
    [
        ("openmpi", "mismatch", "collective-mismatch", "MPI_Bcast", "mismatch-odd"),
        ("mpich", "fifo", "stuck-rank", "open", "fifo-open"),
    ],
)
def test_fortran_gets_its_lines(request, tmp_path, stack, mode, cause, call, word):
    mpi = request.getfixturevalue(stack)
    job = timed_out(four_ranks(mpi, built_fortran(mpi), mode), tmp_path)
    assert job.sure == [cause]
    assert job.groups[0] == ("1", call, line_of("hangs.f90", word))


def test_python_gets_its_lines(openmpi, tmp_path):
    ranks = four_ranks(openmpi, "/usr/bin/python3", PROGRAMS / "hangs.py", "recv-cycle")
    job = timed_out(ranks, tmp_path, seconds=6)
    assert job.sure == ["deadlock"]
    assert job.groups == [("0-3", "MPI_Recv", line_of("hangs.py", "recv-cycle"))]


def test_a_stopped_rank_is_told_apart(openmpi, tmp_path):
    job = ended(openmpi, "stop", tmp_path)
    assert job.sure == ["stuck-rank"]
    assert "has been stopped" in job.diagnosis["findings"][0]["summary"]


def test_without_ptrace_only_the_sleeping_rank_has_a_stack(mpich, tmp_path):
    job = ended(mpich, "fifo", tmp_path, "--no-ptrace")
    assert found(job.diagnosis) == [("stuck-rank", "possible")]
    assert job.groups[0] == ("1", "open", c_line("fifo-open"))
    assert notes_named(job.diagnosis, "no-stacks")
