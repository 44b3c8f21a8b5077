"""Failed launches, as fragments written from the launchers' formats."""

import pytest

import mpidoctor

UNSTARTED = "ORTE was unable to reliably start one or more daemons.\n"
NO_SERVER = (
    "[proxy:0:1@n2] main (pm/pmiserv/pmip.c:183): "
    "unable to connect to server n1 at port 40112 (check for firewalls!)\n"
)
SOCK = "[proxy:0:1@n2] HYDU_sock_connect (utils/sock/sock.c:145): "
TCP = "[n1][[411,1],0][btl_tcp_endpoint.c:638:mca_btl_tcp_endpoint_complete_connect] "
EXEC = "[proxy:0:0@n1] HYDU_create_process (utils/launch/launch.c:74): execvp error on file "
MUNGE = "A requested component was not found\n\nHost: n2\nFramework: psec\nComponent: munge\n"

SURE = [
    ("Host key verification failed.\n" + UNSTARTED, "remote-start"),
    ("bash: orted: command not found\n" + UNSTARTED, "remote-start"),
    (
        "ssh: Could not resolve hostname n9: Name or service not known\n" + UNSTARTED,
        "host-unresolved",
    ),
    (SOCK + "unable to get host address for n1 (1)\n" + NO_SERVER, "host-unresolved"),
    (TCP + "connect() to 192.168.122.1 failed: Connection refused (111)", "wrong-interface"),
    (EXEC + "./a.out (No such file or directory)", "program-not-found"),
    (EXEC + "/usr/bin/ssh (No such file or directory)", "remote-start"),
    ("Either request fewer slots for your application, or make more slots", "not-enough-slots"),
    (
        "Sorry!  You were supposed to get help about:\n    prte-rmaps-base:alloc-error\n"
        "But I couldn't open the help file:\n    /opt/share/help.txt: No such file or directory.",
        "not-enough-slots",
    ),
    (
        "srun: error: Unable to create step for job 41: More processors requested than permitted",
        "not-enough-slots",
    ),
    (
        "srun: error: CPU binding outside of job step allocation, allocated CPUs are: 0x0F.\n"
        "srun: error: Task launch for StepId=41.0 failed on node n1: "
        "Unable to satisfy cpu bind request\nsrun: Job step aborted",
        "cpu-binding",
    ),
    (
        "slurmstepd: error: couldn't chdir to `/data': No such file or directory: "
        "going to /tmp instead\nslurmstepd: error: execve(): a.out: No such file or directory\n"
        "srun: error: n1: task 0: Exited with exit code 2",
        "program-not-found",
    ),
    (
        "Open MPI tried to bind a new process, but something went wrong.\n"
        '  Error message:     hwloc_set_cpubind returned "Error" for bitmap "0"',
        "cpu-binding",
    ),
    ("srun: fatal: No command given to execute.", "launcher-usage"),
    (
        "  Error: UCP worker does not support MPI_THREAD_MULTIPLE\nPML ucx cannot be selected",
        "thread-support",
    ),
]
FIRST = [
    (UNSTARTED, "remote-start"),
    ("* the inability to write startup files into /tmp (--tmpdir).", "remote-start"),
    (SOCK + 'unable to connect from "n2" to "n1" (No route to host)\n' + NO_SERVER, "port-blocked"),
    (TCP + "connect() to 10.0.0.2 failed: No route to host (113)", "port-blocked"),
    (
        "WARNING: Open MPI failed to TCP connect to a peer MPI process.\n\n"
        "  Message:    connect() to 10.0.0.2:1024 failed\n"
        "  Error:      Operation now in progress (115)",
        "wrong-interface",
    ),
    (
        "A process or daemon was unable to complete a TCP connection\nto another process:\n"
        + UNSTARTED,
        "port-blocked",
    ),
    (EXEC + "4 (No such file or directory)", "launcher-usage"),
    (MUNGE + "It looks like orte_init failed for some reason; your parallel", "pmi-mismatch"),
]
NO_FINDING = [
    MUNGE,
    "sbatch: error: Batch job submission failed: Invalid account or account/partition "
    "combination specified",
    "sbatch: error: Memory specification can not be satisfied\nsbatch: error: Batch job "
    "submission failed: Requested node configuration is not available",
    "slurmstepd: error: Unable to create TMPDIR [/scratch/41]: Permission denied\n"
    "slurmstepd: error: Setting TMPDIR to /tmp",
    "WARNING: Open MPI tried to bind a process but failed.  This is a\n"
    "warning only; your job will continue, though performance may\nbe degraded.\n\n"
    "  Error message:     failed to bind memory",
    "Invalid MIT-MAGIC-COOKIE-1 key\nMPI_ABORT was invoked on rank 0",
]


@pytest.mark.parametrize(("text", "cause"), SURE)
def test_a_specific_line_is_sure(text, cause):
    first = mpidoctor.explain_text(text).findings[0]
    assert (first.cause, first.confidence) == (cause, "likely")


@pytest.mark.parametrize(("text", "cause"), FIRST)
def test_an_open_message_ranks_its_causes(text, cause):
    first = mpidoctor.explain_text(text).findings[0]
    assert (first.cause, first.confidence) == (cause, "possible")


@pytest.mark.parametrize("text", NO_FINDING)
def test_noise_and_site_policy_are_no_finding(text):
    assert not mpidoctor.explain_text(text).findings
