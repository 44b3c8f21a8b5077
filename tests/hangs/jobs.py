"""Real jobs that are left to stand still."""

import re
import subprocess
from typing import NamedTuple

from tests.facilities import needs
from tests.facilities.user import as_ordinary_user
from tests.support import MPIDOCTOR, ROOT, explained

PROGRAMS = ROOT / "tests" / "programs"


class Ended(NamedTuple):
    told: str
    diagnosis: dict

    @property
    def groups(self):
        return [(x["ranks"], x["call"], place_of(x)) for x in self.diagnosis["rank_groups"]]

    @property
    def sure(self):
        return [x["cause"] for x in self.diagnosis["findings"] if x["confidence"] != "possible"]


def place_of(group):
    return (group["site"] or "").partition(" ")[0]


def line_of(name, word):
    """As in hangs.c:18, for the line whose comment is this word."""
    lines = (PROGRAMS / name).read_text().splitlines()
    (number,) = (i for i, x in enumerate(lines, 1) if re.search(rf"(/\*|!|#) {word}( \*/)?$", x))
    return f"{name}:{number}"


def built_fortran(mpi):
    needs.program("gfortran", "gfortran")
    program = mpi.folder / "hangs-fortran"
    command = [mpi.mpicc.replace("mpicc", "mpif90"), "-g", "-o", program, PROGRAMS / "hangs.f90"]
    subprocess.run(command, check=True, cwd=mpi.folder)
    return program


def four_ranks(mpi, *program):
    return [*mpi.launcher, "-np", "4", *program]


def timed_out(job, folder, *options, seconds=5):
    """Run it under `run --timeout`, as an ordinary user."""
    command = [*MPIDOCTOR, "run", "--timeout", str(seconds), "--out", "record", *options]
    done = subprocess.run(
        [*as_ordinary_user(), *command, "--", *job],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 124 and "Traceback" not in done.stderr, done.stderr
    return Ended(done.stderr, explained(folder / "record"))
