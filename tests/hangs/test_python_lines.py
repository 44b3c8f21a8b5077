"""The .py lines of real ranks, where they stand still and where they grow."""

import contextlib
import os
import subprocess
import sys
import time

import pytest

from mpidoctor.probe.looks.python_frames import with_python_stacks
from mpidoctor.probe.looks.take import take_looks
from mpidoctor.probe.records.looks import NO_PY_SPY, NO_TIME, UNREADABLE, ProcessLooks, StackFrame
from tests.facilities import needs
from tests.support import ROOT, explained, found, mpidoctor

PLACES, LEAKS = (ROOT / "tests" / "programs" / f"python_{x}.py" for x in ("places", "leaks"))
PYTHONS = [sys.executable, *os.environ.get("MPIDOCTOR_PYTHONS", "").split()]


def line_of(program, word):
    lines = program.read_text().splitlines()
    (number,) = (index for index, line in enumerate(lines, 1) if line.endswith(f"# {word}"))
    return number


@pytest.fixture(scope="module")
def mpi4py(openmpi):
    """The start of a command, for a number of ranks."""
    python = "/usr/bin/python3"
    if subprocess.run([python, "-c", "import mpi4py"], capture_output=True).returncode:
        needs.missing("mpi4py is not installed: scripts/install-packages python3-mpi4py")
    return lambda ranks: [*openmpi.launcher, "-np", str(ranks), python]


@contextlib.contextmanager
def standing(command, mode, ranks=1):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, PLACES, mode], **pipes) as job:
        try:
            yield job, [int(job.stdout.readline()) for _ in range(ranks)]
        finally:
            job.terminate()


def wait_for_lines(pids, *words):
    """Look until the innermost Python lines are those with these comments."""
    expected = sorted((str(PLACES), line_of(PLACES, word)) for word in words)
    deadline = time.monotonic() + 30
    while True:
        looks = take_looks(pids, set(pids), 1)
        stacks = [
            looks.stacks[x.python_stack] for x in looks.processes if x.python_stack is not None
        ]
        if sorted((stack[0].file, stack[0].line) for stack in stacks) == expected:
            return stacks
        assert time.monotonic() < deadline, looks


def test_ranks_in_the_same_call_each_get_their_own_line(mpi4py):
    with standing(mpi4py(2), "two_lines", 2) as (_, pids):
        stacks = wait_for_lines(pids, "first", "second")
    assert [(x.module, x.function) for x in stacks[0]] == [("", "two_lines"), ("", "<module>")]


def test_the_lines_are_those_of_the_thread_that_is_in_mpi(mpi4py):
    with standing(mpi4py(1), "in_thread") as (_, pids):
        wait_for_lines(pids, "thread")


@pytest.mark.parametrize("python", PYTHONS)
def test_a_healthy_process_is_read_without_being_interrupted(python):
    with standing([python], "healthy") as (job, pids):
        wait_for_lines(pids, "healthy")
        job.stdin.close()
        assert job.wait() == 0


def test_when_time_is_short_the_odd_rank_is_read_and_no_line_is_guessed():
    with contextlib.ExitStack() as jobs:
        pids = [jobs.enter_context(standing([sys.executable], "healthy"))[1][0] for _ in range(2)]
        wait_for_lines(pids, "healthy", "healthy")
        # Between the two, a hundred ranks with the first's native stack and pids that cannot exist.
        table = {(StackFrame("/lib/libpython3.so"),): 0}
        alike = [ProcessLooks(x, stacks=[0]) for x in (pids[0], *range(5_000_000, 5_000_100))]
        *rest, odd = with_python_stacks([*alike, ProcessLooks(pids[1])], table, 0)
    assert list(table)[odd.python_stack][0].line == line_of(PLACES, "healthy")
    assert {each.python_stack for each in rest[1:]} == {None}
    assert (rest[1].no_python_stack, rest[-1].no_python_stack) == (UNREADABLE, NO_TIME)


@pytest.mark.parametrize(
    ("answer", "reason"), [(None, NO_PY_SPY), ("", UNREADABLE), ("[1]", UNREADABLE)]
)
def test_without_a_working_py_spy_only_the_python_lines_are_lost(
    tmp_path, monkeypatch, answer, reason
):
    if answer is not None:
        (tmp_path / "py-spy").write_text(f"#!/bin/sh\necho '{answer}'\n")
        (tmp_path / "py-spy").chmod(0o755)
    with standing([sys.executable], "healthy") as (job, pids):
        wait_for_lines(pids, "healthy")
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
            monkeypatch.setattr(sys, "executable", "/nowhere/python")
            monkeypatch.setenv("PATH", str(tmp_path))
            python, native = take_looks([job.pid, other.pid], set(), 1).processes
    assert python.stacks
    assert (python.python_stack, python.no_python_stack) == (None, reason)
    assert (native.python_stack, native.no_python_stack) == (None, None)


def traced(command, folder):
    done = mpidoctor("run", "--trace", "--out", folder / "record", "--", *command)
    assert done.returncode == 0, done.stderr
    return explained(folder / "record")


@pytest.mark.parametrize(
    ("mode", "cause"), [("arrays", "heap-growth"), ("communicators", "handle-leak")]
)
def test_a_leak_is_traced_to_its_line(mpi4py, tmp_path, mode, cause):
    result = traced([*mpi4py(1), LEAKS, mode], tmp_path)
    assert found(result) == [(cause, "confirmed")]
    site = f"python_leaks.py:{line_of(LEAKS, mode)} in {mode}"
    assert site in result["findings"][0]["summary"]


def test_ranks_that_free_what_they_take_have_no_finding(mpi4py, tmp_path):
    assert found(traced([*mpi4py(1), LEAKS, "tidy"], tmp_path)) == []
