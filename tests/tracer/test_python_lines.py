"""The preload library's Python frames, against the interpreter's own."""

import json
import os
import subprocess
import sys

import pytest

from mpidoctor.detect.evidence.call_paths import APPLICATION, MPI, call_path, stack_lines
from mpidoctor.detect.evidence.call_sites import call_sites_of
from mpidoctor.record.trace import Frame, Holding, Stack, Trace, TracedProcess
from mpidoctor.tracer.tables import IN_PYTHON, read_trace
from tests.tracer.preload import MB, PROGRAMS, environment
from tests.tracer.test_preload import library

__all__ = ["library"]

PROGRAM = PROGRAMS / "tracer_lines.py"
PYTHONS = [sys.executable, *os.environ.get("MPIDOCTOR_PYTHONS", "").split()]
each_python = pytest.mark.parametrize("python", PYTHONS)


def traced(library, folder, python, mode):
    """What the program printed, and its Python frames by the bytes that they hold."""
    command = [python, "-W", "ignore", PROGRAM, mode]
    env = environment(library, folder)
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    (path,) = folder.glob("*.trace")
    stacks = [stack for stack in read_trace(path).stacks if stack.kind == "heap"]
    return done.stdout, [
        (stack.live_bytes, [(*at.split(IN_PYTHON), n) for at, n in stack.frames if IN_PYTHON in at])
        for stack in stacks
        if stack.live_bytes >= MB
    ]


def assert_lines_are_the_interpreters(library, folder, python):
    def total(blocks):
        sums = {}
        for size, frames in blocks:
            key = tuple(map(tuple, frames))
            sums[key] = sums.get(key, 0) + int(size)
        return sums

    printed, blocks = traced(library, folder, python, "lines")
    expected = total(json.loads(printed).items())
    assert len(expected) > 60
    # A line may hold a few sampled bytes of the interpreter's too.
    assert total(blocks) == pytest.approx(expected, abs=MB / 10)


@each_python
def test_each_block_has_the_lines_that_the_interpreter_gives(library, tmp_path, python):
    assert_lines_are_the_interpreters(library, tmp_path, python)


@each_python
@pytest.mark.parametrize("mode", ["deep", "crowded"])
def test_libraries_leave_room_for_the_programs_line(library, tmp_path, python, mode):
    _, [(_, frames)] = traced(library, tmp_path, python, mode)
    assert [frame[:2] for frame in frames[-2:]] == [
        (str(PROGRAM), mode),
        (str(PROGRAM), "<module>"),
    ]


@each_python
def test_it_forks_and_exits_while_threads_allocate(library, tmp_path, python):
    assert traced(library, tmp_path, python, "ending")[0] == "ended\n"


def test_greenlets_do_not_lead_the_unwinder_astray(library, tmp_path):
    _, blocks = traced(library, tmp_path, sys.executable, "greenlets")
    assert [frames[0][1] for size, frames in blocks if size >= 9 * MB] == ["<lambda>"]


PYTHON = "/usr/bin/python3.11"
EVAL = Frame(PYTHON, 1, "_PyEval_EvalFrameDefault")
PACKAGES = "/env/lib/python3.11/site-packages"
MPI4PY = Frame(f"{PACKAGES}/mpi4py/MPI.so", 2, "__pyx_Dup", "src/MPI.c", 90000)
DUP = Frame("/usr/lib/libmpi.so.40", 3, "PMPI_Comm_dup")
START = Frame("/lib/libc.so.6", 4, "__libc_start_main")


def line(file, function="step"):
    return Frame(function=function, file=file, line=7)


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        (
            [DUP, MPI4PY, EVAL, START, line(f"{PACKAGES}/mpi4py/util/pkl5.py"), line("/u/a.py")],
            (MPI, None, "MPI_Comm_dup", "at a.py:7 in step"),
        ),
        (
            [EVAL, line(f"{PACKAGES}/scipy/fft.py", "fft"), line("/u/a.py", "<module>")],
            (APPLICATION, "fft", None, "at a.py:7"),
        ),
        # A callback from MPI, such as a reduction's.
        (
            [EVAL, MPI4PY, DUP, MPI4PY, EVAL, line("/u/a.py", "mpi_add")],
            (APPLICATION, None, None, "at a.py:7 in mpi_add"),
        ),
        # A program that is an installed package.
        (
            [
                EVAL,
                line("/env/lib/python3.11/copy.py", "copy"),
                line(f"{PACKAGES}/gpaw/scf.py"),
                line("/env/bin/gpaw", "<module>"),
            ],
            (APPLICATION, "copy", None, "at scf.py:7 in step"),
        ),
        (
            [Frame("/u/ext.so", 5, "grow", "/u/ext.c", 12), EVAL, line("/u/a.py")],
            (APPLICATION, None, None, "at ext.c:12 in grow, under a.py:7 in step"),
        ),
    ],
)
def test_the_site_is_the_users_line(frames, expected):
    assert call_path(frames, PYTHON) == expected


def test_python_lines_are_shown_in_place_of_the_interpreter():
    assert stack_lines([DUP, EVAL, EVAL, START, line("/u/a.py")]) == [
        "PMPI_Comm_dup (libmpi.so.40)",
        "step (a.py:7)",
    ]


def test_the_pool_of_small_objects_is_not_blamed_on_a_line():
    def stack(kind, file):
        return Stack(kind=kind, frames=[EVAL, line(file)], holdings=[Holding(peak_bytes=MB)])

    stacks = [stack("mmap", "/u/a.py"), stack("mmap", "/u/b.py"), stack("heap", "/u/c.py")]
    pool, heap = call_sites_of(Trace(processes=[TracedProcess(executable=PYTHON)], stacks=stacks))
    assert (pool.peak_bytes, pool.path.site, pool.frames) == (2 * MB, None, [EVAL])
    assert heap.path.site == "at c.py:7 in step"
