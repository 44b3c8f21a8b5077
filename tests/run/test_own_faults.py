"""A null pointer is the program's own error, and a kill with memory to spare is no leak."""

import signal

import pytest

import mpidoctor
from mpidoctor.probe.records.watch import FaultPlace
from mpidoctor.record.record import Submission
from tests.run.test_crashes import TOP, crashed, in_main, judged
from tests.support import causes, ruled_out

OPEN_MPI = """[n1:7547] *** Process received signal ***
[n1:7547] Signal: Segmentation fault (11)
[n1:7547] Signal code: Address not mapped (1)
[n1:7547] Failing at address: {address}
[n1:7547] [ 0] /lib/x86_64-linux-gnu/libc.so.6(+0x3c050)[0x7f4ce646b050]
[n1:7547] [ 1] {frame}[0x562fc3287185]
[n1:7547] [ 2] ./app(+0x11e2)[0x562fc32871e2]
[n1:7547] [ 3] /lib/x86_64-linux-gnu/libc.so.6(__libc_start_main+0x85)[0x7f4ce6456305]
"""
UCX = """[n1:7604 :0:7604] Caught signal 11 (Segmentation fault: address not mapped to object \
at address {address})
==== backtrace (tid:   7604) ====
 0  /lib/x86_64-linux-gnu/libucs.so.0(ucs_handle_error+0x2dc) [0x7f4a0a040e9c]
 1  /lib/x86_64-linux-gnu/libc.so.6(+0x3c050) [0x7f4a0765a050]
 2  {frame} [0x55f6d4e15185]
 3  /lib/x86_64-linux-gnu/libc.so.6(__libc_start_main+0x85) [0x7f4a07645305]
"""
OWN, OF_MPI = "./app(+0x1185)", "/usr/lib/libmpi.so.40(PMPI_Comm_rank+0x3f)"
KILLED = "mpirun noticed that process rank 0 with PID 0 on node n1 exited on signal 9 (Killed).\n"


@pytest.mark.parametrize("form", [OPEN_MPI, UCX], ids=["openmpi", "ucx"])
@pytest.mark.parametrize(
    ("address", "frame", "ended_by"),
    [
        ("(nil)", OWN, "program"),
        ("0x18", OWN, "program"),
        ("(nil)", OF_MPI, None),
        ("0x7f4ce0000000", OWN, None),
    ],
)
def test_a_backtrace_shows_whose_null_pointer_it_was(form, address, frame, ended_by):
    diagnosis = mpidoctor.explain_text(form.format(address=address, frame=frame))
    assert (diagnosis.job_failed, diagnosis.ended_by) == (True, ended_by)


def test_a_null_pointer_after_a_refusal_is_left_to_the_cause():
    refusal = "mmap failed: Cannot allocate memory\n"
    diagnosis = mpidoctor.explain_text(refusal + OPEN_MPI.format(address="(nil)", frame=OWN))
    assert (bool(diagnosis.findings), diagnosis.ended_by) == (True, None)


@pytest.mark.parametrize(
    ("address", "output", "ended_by"),
    [(8, "", "program"), (1 << 40, "", None), (8, UCX.format(address="0x8", frame=OF_MPI), None)],
)
def test_the_watcher_sees_a_null_pointer(address, output, ended_by):
    record = crashed(in_main(FaultPlace(TOP - 4096, address)))
    assert judged(record, output).ended_by == ended_by


def test_nothing_lies_behind_a_kill_that_was_not_for_memory():
    record = crashed(None, signal=signal.SIGKILL, heap=500 << 20)
    assert "heap-growth" in causes(mpidoctor.explain_text(KILLED))
    diagnosis = judged(record, KILLED)
    assert (causes(diagnosis), "out-of-memory" in ruled_out(diagnosis)) == ([], True)


@pytest.mark.parametrize(
    ("launcher", "output", "may_be_lost"),
    [
        ("hydra", "", True),
        ("hydra", "application called MPI_Abort(MPI_COMM_WORLD, 1) - process 0\n", False),
        ("openmpi", "", False),
    ],
)
def test_hydra_may_have_dropped_the_words_of_an_abort(launcher, output, may_be_lost):
    record = crashed(None, ranks=2, signal=signal.SIGKILL)
    record.manifest.submission = Submission(launcher=launcher)
    (text,) = (x.text for x in judged(record, output).notes if x.id == "first-failure")
    assert ("Hydra sometimes drops" in text) == may_be_lost


@pytest.mark.parametrize(
    ("output", "has_failed"),
    [
        ("     image        energy (eV)        error (eV/A)        frozen", None),
        ("     (error :       0.88470019 eV)", None),
        ("The volume is 102.8 bohr^3 with an error of  0.956%.", None),
        ("likely internal error: no G-vectors found\n   JOB DONE.", None),
        ("   JOB DONE.\nlikely internal error: no G-vectors found", True),
        ("error : 10.0.0.1 went away", True),
        ("Max error in velocity: 1.2e-5\nL2 error after 10 iterations = 0.003", None),
        ("Standard error of the mean 0.02\nNo error detected", None),
        ("abort_on_error = F\namrex.throw_exception = 0\nError file: job.err", None),
        ("Fatal errors:   0\nError code: 0\nAll checks done; no fatal errors", None),
        ("Fatal errors:   2", True),
        ("relative error too large, aborting", True),
        ("ABORT_ON_FAILURE F", None),
        ("fatal_warnings: .false.", None),
        ("trapFpe: Floating point exception trapping enabled (FOAM_SIGFPE).", None),
        ("sigFpe : Enabling floating point exception trapping (FOAM_SIGFPE).", None),
        ("Floating point exception (core dumped)", True),
    ],
)
def test_a_measured_error_or_one_that_the_program_outlived_is_no_failure(output, has_failed):
    assert mpidoctor.explain_text(output + "\n").job_failed is has_failed
