"""Debian's LAMMPS, whose set-up fills the heap as evenly as a leak does."""

import pytest

from tests.facilities import applications, needs
from tests.support import explained, found, mpidoctor, notes_named


@pytest.fixture
def lammps(openmpi, tmp_path):
    def run(cells, steps, options=(), limit=()):
        needs.program("lmp", "lammps")
        program, _ = applications.lammps(tmp_path, cells, steps)
        command = [*openmpi.launcher, "-np", "2", *limit, *program]
        done = mpidoctor("run", "--out", "record", *options, "--", *command, cwd=tmp_path)
        return done, explained(tmp_path / "record")

    return run


@pytest.mark.parametrize("options", [(), ("--trace",)], ids=str)
@pytest.mark.parametrize(("cells", "steps"), [(80, 0), (16, 400)])
def test_a_healthy_run_has_no_finding_and_no_warning(lammps, cells, steps, options):
    done, result = lammps(cells, steps, options)
    assert (done.returncode, found(result), result["job_failed"]) == (0, [], False)
    assert "warning" not in done.stderr
    assert notes_named(result, "heap-growth") == []


@pytest.mark.parametrize(("options", "confidence"), [((), "likely"), (("--trace",), "confirmed")])
def test_a_set_up_that_meets_a_limit_is_no_leak(lammps, options, confidence):
    """LAMMPS does not check this allocation, so only a trace sees the refusal."""
    _, result = lammps(80, 0, options, ["prlimit", "--as=512000000"])
    assert found(result) == [("address-space-limit", confidence)]
