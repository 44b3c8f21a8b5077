"""Messages from around the MPI library that look alike and mean different things."""

import pytest

from mpidoctor import explain_text
from tests.support import causes, note_ids

LOADER = "./app: error while loading shared libraries: {}: cannot open shared object file: {}\n"
SEGFAULT = "Caught signal 11 (Segmentation fault: address not mapped to object at address {})\n"
KILLED = "mpirun noticed that process rank 1 with PID 7 on node n2 exited on signal 9 (Killed).\n"


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (LOADER.format("libhdf5.so.200", "No such file or directory"), "library-not-found"),
        (LOADER.format("libmpi.so.40", "Error 24"), "open-files-limit"),
        (SEGFAULT.format("0x7ffd12345678"), "stack-limit"),
        ("MemoryError: Unable to allocate 7.28 GiB for an array\n", "out-of-memory"),
        ("MemoryError: Unable to allocate 7.28 TiB for an array\n", "oversized-request"),
        ("what():  std::bad_alloc: cudaErrorMemoryAllocation\n", "gpu-out-of-memory"),
        ("cudaHostAlloc(&p, n, 0) failed: cudaErrorMemoryAllocation\n", "out-of-memory"),
        ("ERROR on proc 0: Failed to allocate 4852684000 bytes for array x\n", "out-of-memory"),
        ("WARNING: the solver did not converge\n" + KILLED, "out-of-memory"),
    ],
)
def test_the_detail_decides_the_cause(output, cause):
    assert causes(explain_text(output))[0] == cause


@pytest.mark.parametrize(
    ("output", "note"),
    [
        (SEGFAULT.format("0x10"), "application-crash"),
        (SEGFAULT.format("0x7ffd12346000"), "application-crash"),
        ("ERROR: the solver did not converge\n" + KILLED, "application-error"),
        ("--> FOAM FATAL ERROR:\nNegative initial temperature\n" + KILLED, "application-error"),
    ],
)
def test_the_programs_own_failure_gets_a_note_and_no_finding(output, note):
    diagnosis = explain_text(output)
    assert causes(diagnosis) == []
    assert note in note_ids(diagnosis)


def test_a_mention_of_the_web_site_is_no_likely_stack_overflow():
    findings = explain_text("The error was discussed on Stack Overflow.\n").findings
    assert all(finding.confidence == "possible" for finding in findings)
