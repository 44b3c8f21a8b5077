"""`size` from two small real runs, against a run with 8 times the work on twice the ranks."""

import json

import pytest

from tests.facilities import applications, needs
from tests.size.records import peaks_of
from tests.support import mpidoctor


@pytest.fixture
def check(openmpi, tmp_path):
    def record(name, job, ranks):
        (command, work), launcher = job(), [*openmpi.launcher, "-np", ranks]
        done = mpidoctor("run", "--out", name, "--", *launcher, *command, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return work

    def run(small, medium, large):
        works = f"{record('small', small, 2)},{record('medium', medium, 2)}"
        target = ["--for-work", record("large", large, 4), "--for-ranks", 4]
        done = mpidoctor(
            "size", "small", "medium", "--work", works, *target, "--json", cwd=tmp_path
        )
        result, measured = json.loads(done.stdout), peaks_of(tmp_path / "large")
        assert result["work_factor"] == 8
        for name in measured:
            assert result[name] == pytest.approx(measured[name], rel=0.1)
            assert result[f"{name}_low"] <= measured[name] <= result[f"{name}_high"]

    return run


def test_a_program_whose_rank_0_gathers_everything(check, openmpi):
    program = openmpi.build("gathers")
    check(*(lambda n=n: ([program, n, "root", 1], n) for n in (2_000_000, 6_000_000, 48_000_000)))


def test_lammps(check, tmp_path):
    needs.program("lmp", "lammps")
    check(*(lambda n=n: applications.lammps(tmp_path, n, steps=0) for n in (24, 40, 80)))
