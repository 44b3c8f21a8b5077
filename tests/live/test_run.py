import os
import subprocess
import sys

import pytest

from mpidoctor.detect.evidence.transport import transport_of
from mpidoctor.experiment.candidates import from_remedies
from mpidoctor.record import store
from mpidoctor.record.diagnosis import Remedy
from mpidoctor.supervise.late_stack import add_missing_stack
from tests.support import excluded, explained, found, mpidoctor, notes_named

LOOPBACK_TRAFFIC = """
import socket, time
server = socket.create_server(("127.0.0.1", 0))
near, (far, _) = socket.create_connection(server.getsockname()), server.accept()
while near.send(bytes(50_000)) and far.recv(100_000):
    time.sleep(0.005)
"""


@pytest.fixture
def watched(tmp_path):
    def run(*command, options=(), **keywords):
        done = mpidoctor("run", "--out", tmp_path / "record", *options, "--", *command, **keywords)
        return done, explained(tmp_path / "record")

    return run


@pytest.mark.parametrize("stack", ["openmpi", "mpich"])
def test_a_healthy_job_gets_its_peak_use_and_no_finding(request, watched, stack):
    mpi = request.getfixturevalue(stack)
    done, result = watched(*mpi.launcher, "-np", "2", mpi.build("faulty"))
    assert (done.returncode, found(result)) == (0, [])
    assert sorted(done.stdout.splitlines()) == ["rank 0 of 2 ok", "rank 1 of 2 ok"]
    assert "Watched 2 ranks" in notes_named(result, "peak-use")[0]["text"]
    assert stack in result["stack"]


@pytest.mark.parametrize("mode", ["early 200 4000", "sawtooth 400 8"])
def test_allocating_early_or_in_a_sawtooth_is_no_growth(watched, mpich, mode):
    _, result = watched(*mpich.launcher, "-np", "2", mpich.build("faulty"), *mode.split())
    assert found(result) == []


def test_a_null_pointer_is_no_finding(watched, openmpi):
    done, result = watched(*openmpi.launcher, "-np", "2", openmpi.build("faulty"), "crash")
    assert (done.returncode, found(result)) == (139, [])
    assert "rank 1" in notes_named(result, "first-failure")[0]["text"]


def test_a_leak_is_found_and_told_while_the_job_runs(watched, mpich):
    done, result = watched(*mpich.launcher, "-np", "2", mpich.build("faulty"), "leak", "400", "25")
    assert (done.returncode, found(result)) == (0, [("heap-growth", "likely")])
    assert "At that rate" in result["findings"][0]["summary"]
    assert "warning: The heap of rank" in done.stderr


def test_a_rank_behind_a_script_is_caught_at_its_limit(watched, mpich, tmp_path):
    (tmp_path / "rank.sh").write_text('ulimit -n 100; env "$@"; echo finished $?; exit 1\n')
    program = ["sh", tmp_path / "rank.sh", mpich.build("faulty"), "descriptors", "200"]
    _, result = watched(*mpich.launcher, "-np", "2", *program)
    assert found(result) == [("open-files-limit", "confirmed")]
    assert "100 of 100 descriptors" in result["findings"][0]["summary"]
    assert "/dev/null" in result["findings"][0]["evidence"][1]["text"]
    assert {"map-count-limit", "address-space-limit"} <= excluded(result)


def test_a_launcher_with_too_few_descriptors_is_confirmed(watched, openmpi):
    command = ["prlimit", "--nofile=32", *openmpi.launcher, "-np", "8", openmpi.build("faulty")]
    _, result = watched(*command, options=["--timeout", "4"])
    assert found(result)[0] == ("open-files-limit", "confirmed")


def test_without_ptrace_less_is_claimed(watched, mpich):
    program = ["prlimit", "--data=200000000", mpich.build("faulty"), "leak", "500", "5"]
    _, result = watched(*mpich.launcher, "-np", "2", *program, options=["--no-ptrace"])
    assert "address-space-limit" in dict(found(result))
    assert "confirmed" not in dict(found(result)).values()
    assert notes_named(result, "not-traced")


@pytest.mark.reproduces("library-mismatch")
def test_ranks_that_exit_0_alone_are_caught(watched, openmpi, mpich):
    done, result = watched(*mpich.launcher, "-np", "2", openmpi.build("faulty"))
    assert (done.returncode, found(result)) == (0, [("library-mismatch", "confirmed")])


@pytest.mark.reproduces("pmi-mismatch")
def test_so_are_those_without_a_pmi(watched, slurm, mpich):
    done, result = watched("srun", "-N2", "--mpi=none", mpich.build("faulty"), env=slurm.env)
    assert (done.returncode, found(result)) == (0, [("pmi-mismatch", "confirmed")])


def test_vsizefactor_is_confirmed_across_two_nodes(watched, slurm, mpich):
    command = ["srun", "-N2", "--mpi=pmi2", "--mem=500", mpich.build("faulty"), "leak", "1000"]
    with slurm.reconfigured(VSizeFactor=100):
        _, result = watched(*command, env=slurm.env)
    assert found(result)[0] == ("address-space-limit", "confirmed")
    assert "VSizeFactor" in result["findings"][0]["summary"]
    assert "Watched 2 ranks on 2 nodes" in notes_named(result, "peak-use")[0]["text"]


def test_wrap_records_from_inside_a_launcher_and_forgets_an_earlier_job(
    slurm, mpich, tmp_path, tmp_path_factory
):
    from tests.support import MPIDOCTOR

    start = ["srun", "-N2", "--mpi=pmi2", *MPIDOCTOR, "wrap", "--out", tmp_path, "--"]
    program = mpich.build("faulty")
    failed = slurm.run(*start, "prlimit", "--nofile=100", program, "descriptors", "200")
    assert found(explained(tmp_path)) == [("open-files-limit", "likely")]
    # wrap keeps no output, and only that shows the refusal.
    log = tmp_path_factory.mktemp("log") / "job.out"
    log.write_text(failed.stderr)
    assert found(explained(tmp_path, log)) == [("open-files-limit", "confirmed")]
    assert slurm.run(*start, program).returncode == 0
    assert found(explained(tmp_path)) == []


def test_a_program_without_mpi_needs_full_tracing_to_be_confirmed(mpich, tmp_path):
    source = 'int main() { usleep(400000); while (open("/dev/null", 0) >= 0); perror("open"); return 1; }'  # noqa: E501
    compiler = ["cc", "-w", "-std=gnu89", "-xc", "-", "-o", tmp_path / "app"]
    subprocess.run(compiler, input=source, text=True, check=True)
    job = [*mpich.launcher, "-np", "1", "prlimit", "--nofile=100", tmp_path / "app"]
    done = mpidoctor("run", "--out", tmp_path / "default", "--", *job)
    assert found(explained(tmp_path / "default")) == [("open-files-limit", "likely")]
    assert "mpidoctor run --full-ptrace -- " in done.stderr
    mpidoctor("run", "--full-ptrace", "--out", tmp_path / "full", "--", *job)
    assert found(explained(tmp_path / "full")) == [("open-files-limit", "confirmed")]


@pytest.mark.parametrize(("btl", "expected"), [("vader", "shared-memory"), ("tcp", "tcp")])
def test_the_transport_is_the_jobs_own_beside_other_traffic(
    watched, openmpi, tmp_path, btl, expected
):
    options = [
        "--mca",
        "pml",
        "ob1",
        "--mca",
        "btl",
        f"{btl},self",
        "--mca",
        "btl_tcp_if_include",
        "lo",
    ]
    with subprocess.Popen([sys.executable, "-c", LOOPBACK_TRAFFIC]) as noise:
        try:
            watched(
                *openmpi.launcher,
                *options,
                "-np",
                "2",
                openmpi.build("faulty"),
                "exchange",
                "30",
                "50",
            )
        finally:
            noise.kill()
    assert transport_of(store.load_record(tmp_path / "record").watches) == expected


def test_the_versions_are_read_here_when_no_watcher_got_to_them(watched, mpich, tmp_path):
    job = [*mpich.launcher, "-np", "2", mpich.build("faulty"), "exchange"]
    _, whole = watched(*job)
    (journal,) = (tmp_path / "record").glob("watch/*")
    rows = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(row for row in rows if '"type":"node"' not in row))
    assert explained(tmp_path / "record")["stack"] == {}
    remedy = Remedy("", "user", "", settings={"UCX_TLS": "tcp"}, needs_unseen_component=True)
    assert from_remedies("", [remedy], store.load_record(tmp_path / "record"))
    add_missing_stack(tmp_path / "record", os.environ)
    assert explained(tmp_path / "record")["stack"] == whole["stack"] != {}
    assert not from_remedies("", [remedy], store.load_record(tmp_path / "record"))
