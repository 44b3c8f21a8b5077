"""Build and watch the programs that overflow a stack or ask for too much."""

import subprocess

from tests.facilities import needs
from tests.support import ROOT, explained, mpidoctor

_COMPILERS = {"c": "mpicc", "cpp": "mpicxx", "f90": "mpif90"}
USUAL_STACK = ["prlimit", f"--stack={8 << 20}:"]


def build(mpi, language):
    binary, source = mpi.folder / f"crashes-{language}", _source(language)
    if not binary.exists():
        needs.program("gfortran", "gfortran")
        flags = ["-g", "-fopenmp", "-fno-stack-clash-protection"]
        flags += ["-fstack-arrays"] if language == "f90" else []
        compiler = mpi.mpicc.replace("mpicc", _COMPILERS[language])
        sources = [source, source.with_name("until_traced.c")]
        subprocess.run([compiler, *flags, "-o", binary, *sources], check=True, timeout=300)
    return binary


def place_of(language, comment):
    """As in crashes.c:12."""
    lines = _source(language).read_text().splitlines()
    number = next(at for at, line in enumerate(lines, 1) if comment in line)
    return f"crashes.{language}:{number}"


def launch(mpi, *program):
    return [*USUAL_STACK, *mpi.launcher, "-np", "1", *program]


def watched(folder, command, *options):
    mpidoctor("run", "--timeout", "60", "--out", folder / "record", *options, "--", *command)
    return explained(folder / "record")


def _source(language):
    return ROOT / "tests" / "programs" / f"crashes.{language}"
