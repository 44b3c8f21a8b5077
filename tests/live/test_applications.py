"""Debian's LAMMPS, whose set-up fills the heap as evenly as a leak does."""

import pytest

from tests.facilities import needs
from tests.support import explained, found, mpidoctor, notes_named

MELT = """
units lj
lattice fcc 0.84
region all block 0 {cells} 0 {cells} 0 {cells}
create_box 1 all
create_atoms 1 box
mass 1 1
velocity all create 2.0 4711
pair_style lj/cut 2.5
pair_coeff * * 1 1
fix move all nve
run {steps}
"""


@pytest.fixture
def lammps(openmpi, tmp_path):
    def run(cells, steps, options=(), limit=()):
        (tmp_path / "in.melt").write_text(MELT.format(cells=cells, steps=steps))
        program = [*limit, needs.program("lmp", "lammps"), "-in", "in.melt", "-log", "none"]
        command = [*openmpi.launcher, "-np", "2", *program]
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
