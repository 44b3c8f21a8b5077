"""Processes that stand still for their stacks to be taken."""

import contextlib
import re
import subprocess
import time

from mpidoctor.probe.looks.take import take_looks
from tests.support import ROOT

PROGRAMS = ROOT / "tests" / "programs"
STEPS = ["Init", "Recv", "Send", "Barrier", "Allreduce", "Bcast", "Wait", "Finalize"]
_MPI_NAME = re.compile(r"p?mpi_([a-z]+)(_c|_f08|_f08ts)?_?", re.IGNORECASE)


def build(compiler, source, folder, *options):
    binary = folder / "program"
    command = [*compiler, *options, "-o", binary, PROGRAMS / source]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=folder)
    assert done.returncode == 0, done.stderr
    return binary


def line_of(source, comment):
    """The file and number of the line that ends with this comment."""
    lines = (PROGRAMS / source).read_text().splitlines()
    ends = (f"/* {comment} */", f"! {comment}")
    (number,) = (index for index, line in enumerate(lines, 1) if line.endswith(ends))
    return str(PROGRAMS / source), number


@contextlib.contextmanager
def started(command, folder):
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=folder) as process:
        try:
            yield process
        finally:
            process.terminate()


def look_until(pid, is_there, count=1):
    """The first looks that satisfy `is_there(process, stack)`, as those two."""
    deadline = time.monotonic() + 30
    while True:
        looks = take_looks([pid], {pid}, count)
        (process,) = looks.processes
        stack = looks.stacks[process.stacks[-1]] if process.stacks else []
        if is_there(process, stack):
            return process, stack
        assert time.monotonic() < deadline, looks


def mpi_call(stack):
    """The outermost MPI call, spelt as a step is, and the frame that made it."""
    for frame, caller in reversed(list(zip(stack, stack[1:]))):
        if found := _MPI_NAME.fullmatch(frame.function or ""):
            return found[1].capitalize(), caller
    return None


def stacks_at_each_step(command, folder):
    """Take a job of tests/programs/standing.* through its steps, and yield rank 0's looks."""
    with started(command, folder) as job:
        for line in job.stdout:
            step, pid = line.split()
            yield step, *look_until(int(pid), lambda _, stack: mpi_call(stack))
            (folder / step).touch()
        assert job.wait() == 0
