"""A stack that overflows is told from a bad pointer, and `fix` gives it a size."""

import json
import subprocess

import pytest

from tests.sizes.crashing import build, launch, watched
from tests.support import excluded, found, mpidoctor, notes_named

NO_HANDLER = ["env", "OMPI_MCA_opal_signal=", "UCX_HANDLE_ERRORS=none"]
MIB = 1 << 20


def fixed(folder, command):
    done = mpidoctor("fix", "--yes", "--json", "--out", folder / "record", "--", *command)
    return json.loads(done.stdout)


def test_an_automatic_array_in_fortran_is_found_and_cured(openmpi, tmp_path):
    result = fixed(tmp_path, launch(openmpi, build(openmpi, "f90"), "automatic", "2000"))
    assert result["outcome"] == "fixed"
    assert result["original"]["failure"].endswith("(stack-limit)")
    assert "ulimit -s" in result["changes"][0]
    assert subprocess.run(f"UNWATCHED=1 {result['command']}", shell=True).returncode == 0


def test_an_openmp_thread_is_cured_though_the_main_stack_has_no_limit(mpich, tmp_path):
    rank = ["prlimit", "--stack=unlimited", build(mpich, "c"), "deep", "16", "thread"]
    result = fixed(tmp_path, launch(mpich, *rank))
    assert result["outcome"] == "fixed"
    assert [each.partition("=")[0] for each in result["changes"]] == ["OMP_STACKSIZE"]


def test_endless_recursion_gets_one_bounded_trial(openmpi, tmp_path):
    result = fixed(tmp_path, launch(openmpi, *NO_HANDLER, build(openmpi, "c"), "endless"))
    assert result["outcome"] == "not-fixed"
    (trial,) = result["trials"]
    assert trial["failure"].endswith("(stack-limit)")
    assert int(trial["changes"][0].split()[2]) << 10 <= 256 * MIB


def test_an_array_in_an_openmp_thread_is_not_put_down_to_the_main_stack(openmpi, tmp_path):
    result = watched(tmp_path, launch(openmpi, build(openmpi, "f90"), "threads", "6000"))
    assert [cause for cause, _ in found(result)] == ["stack-limit"]
    assert "a thread's stack" in result["findings"][0]["summary"]
    assert "OMP_STACKSIZE" in result["findings"][0]["remedies"][0]["settings"]


@pytest.mark.reproduces("stack-limit")
@pytest.mark.parametrize(
    ("before", "what", "options"),
    [([], "array", ()), (NO_HANDLER, "handled", ()), (NO_HANDLER, "array", ("--full-ptrace",))],
    ids=["ucx-handler", "handler-that-exits", "full-ptrace"],
)
def test_the_registers_give_the_size_that_was_wanted(mpich, tmp_path, before, what, options):
    result = watched(tmp_path, launch(mpich, *before, build(mpich, "c"), what, "32"), *options)
    assert found(result) == [("stack-limit", "confirmed")]
    values = result["findings"][0]["values"]
    assert values["limit_bytes"] == 8 * MIB
    assert values["wanted_bytes"] == pytest.approx(32 * MIB, rel=0.01)


@pytest.mark.parametrize("words", ["null 0 thread", "index 32", "null 7 2>/dev/null; exit $?"])
def test_a_bad_pointer_is_the_programs_own(openmpi, tmp_path, words):
    rank = ["sh", "-c", f'"$0" {words}', build(openmpi, "c")]
    result = watched(tmp_path, launch(openmpi, *rank))
    assert found(result) == []
    assert "stack-limit" in excluded(result)


def test_without_a_handler_nothing_is_claimed_of_a_null_pointer(mpich, tmp_path):
    result = watched(tmp_path, launch(mpich, *NO_HANDLER, build(mpich, "c"), "null"))
    assert found(result) == []
    # Before Linux 5.16 the thread that faulted waits for ours, and its registers can be read.
    assert notes_named(result, "stack-not-read") or "stack-limit" in excluded(result)
