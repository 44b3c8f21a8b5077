import json
import subprocess
import tempfile
from pathlib import Path

import pytest
from msgspec.structs import asdict

from mpidoctor.knowledge.loader import load_launchers
from mpidoctor.launchers.command_line import read_command_line
from mpidoctor.probe.records.node import Inside, NodeReport
from mpidoctor.supervise.submission import describe_submission
from tests.check.nodes import judged
from tests.facilities import needs
from tests.facilities.container import LIBRARIES, build_image
from tests.support import explained, found, mpidoctor, notes_named

HYDRA = ["mpiexec.mpich", "-n"]


@pytest.fixture(scope="module")
def image(mpich):
    # Not below pytest's folder, which only its owner can enter.
    with tempfile.TemporaryDirectory(prefix="mpidoctor-image-") as folder:
        yield build_image(Path(folder), mpich.mpicc)


def inside(image, *options):
    return ["apptainer", "exec", *options, image.path]


def check(image, *command):
    return json.loads(image.mpidoctor("check", "--json", "--", *command).stdout)


def fix(image, *command):
    return json.loads(image.mpidoctor("fix", "--yes", "--json", "--", *command).stdout)


def note(document, note_id):
    (only,) = notes_named(document, note_id)
    return only["text"]


def line_of(*words):
    return read_command_line(list(map(str, words)), load_launchers(), needs_program=True)


def test_run_reports_the_containers_mpi_and_does_not_trace(image):
    # Not TCP, over which this MPICH can hang in MPI_Finalize.
    program = [*inside(image, "--env", "UCX_TLS=self,sysv"), "faulty", "exchange", "15", "100"]
    done = image.mpidoctor("run", "--trace", "--out", "watched", "--", *HYDRA, 2, *program)
    assert (done.returncode, "rank 1 of 2 ok" in done.stdout) == (0, True), done.stderr
    document = explained(image.home / "watched")
    ours, hosts = note(document, "container").split("The host has")
    assert f"MPICH {document['stack']['mpich']} ({LIBRARIES}/libmpich" in ours
    assert "(/usr/lib/" in hosts
    assert "does not reach into" in note(document, "nothing-traced")
    assert found(document) == []


def test_check_sets_the_images_mpi_against_the_hosts_launcher(image, openmpi):
    document = check(image, *openmpi.launcher, "-n", 2, *inside(image), "faulty", "crash")
    assert found(document) == [("library-mismatch", "confirmed")]
    text = note(document, "container")
    assert all(part in text for part in (LIBRARIES, "host has Open MPI", "/dev/shm is writable"))


def test_check_finds_what_containall_keeps_out(image):
    command = [*HYDRA, 2, *inside(image, "--containall"), "faulty"]
    document = check(image, *command)
    assert found(document) == [("pmi-mismatch", "confirmed")]
    assert notes_named(document, "container-shm")
    assert image.run(*command).stdout == "rank 0 of 1 ok\n" * 2


def test_check_does_not_run_the_program(image):
    check(image, *inside(image), "sh", "-c", f"echo >{image.home}/ran")
    assert not (image.home / "ran").exists()


def test_an_image_that_is_missing_is_named(image):
    document = check(image, "singularity", "exec", "absent.sif", "faulty")
    assert "absent.sif" in note(document, "container-unseen")


def test_a_setting_cures_the_job_under_cleanenv(image):
    result = fix(image, *HYDRA, 1, *inside(image, "--cleanenv", "--env", "UCX_TLS=rc"), "faulty")
    assert (result["outcome"], "--cleanenv" in result["command"]) == ("fixed", True)
    assert image.run("sh", "-c", result["command"]).stdout == "rank 0 of 1 ok\n"


def test_a_raised_limit_reaches_into_the_container(image):
    job = '[ "$(ulimit -n)" -gt 100 ] && exit; echo "$0" >&2; exit 1'
    program = [*inside(image, "--cleanenv"), "sh", "-c", job, "socket: Too many open files"]
    result = fix(image, "prlimit", "--nofile=100:1000", *HYDRA, 1, *program)
    assert result["changes"] == ["raise the soft limit (ulimit -n)"]
    assert image.run("sh", "-c", result["command"]).returncode == 0


@pytest.mark.parametrize("options", [["-e"], ["--compat"]])
def test_settings_arrive_unchanged_and_win(image, options):
    settings = {"A": "self,tcp", "B": "x=1,y=2", "C": "^a;b $HOME `c` \\d", "D": ""}
    given = ["--env", "A=old,KEPT=1", "--env=B=old"]
    line = line_of(*HYDRA, 1, *inside(image, *options, *given), "env", "C=old", "sh", "-c", "env")
    printed = image.run(*line.with_settings(settings).words).stdout.splitlines()
    assert {"KEPT=1", *(f"{name}={value}" for name, value in settings.items())} <= set(printed)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--container-image", "a.sqsh", "app"], "only if the image has Python"),
        (["shifter", "--image=a", "app"], "container of Shifter"),
        (["apptainer", "exec", "--novel", "a.sif", "app"], "--option=value"),
    ],
)
def test_a_container_that_is_not_seen_is_named(slurm, monkeypatch, words, said):
    monkeypatch.setenv("SLURM_CONF", slurm.env["SLURM_CONF"])
    notes = judged([], **asdict(describe_submission(line_of("srun", *words)))).notes
    assert [said in note.text for note in notes if note.id == "container-unseen"] == [True]


def test_a_device_that_the_container_hides_is_a_risk():
    node = NodeReport(name="n1", inside=Inside(hidden_devices=["/dev/infiniband/uverbs0"]))
    (finding,) = judged([node]).findings
    assert (finding.confidence, finding.cause) == ("likely", "device-unavailable")


def test_mpi4py_is_reported_with_the_mpi_that_it_loaded(openmpi, tmp_path):
    python = "/usr/bin/python3"
    if subprocess.run([python, "-c", "import mpi4py"], capture_output=True).returncode:
        needs.missing("mpi4py is not installed: scripts/install-packages python3-mpi4py")
    code = "from mpi4py import MPI; print(*MPI.get_vendor()[1], sep='.')"
    record = tmp_path / "record"
    done = mpidoctor("run", "--out", record, "--", *openmpi.launcher, "-n", 1, python, "-c", code)
    stack = explained(record)["stack"]
    assert (stack["openmpi"], "mpich" in stack) == (done.stdout.strip(), False)
