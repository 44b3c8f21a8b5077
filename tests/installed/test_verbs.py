"""Every verb, from an installation that is away from the checkout."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

from mpidoctor.cli.main import VERBS
from mpidoctor.record.store import MANIFEST
from tests.facilities import needs
from tests.installed.calling import call
from tests.support import ROOT, found

SOURCES = ROOT / "src"


def test_the_wheel_holds_every_source_file(wheel):
    files = (path for path in (SOURCES / "mpidoctor").rglob("*") if path.is_file())
    wanted = {str(path.relative_to(SOURCES)) for path in files if "__pycache__" not in path.parts}
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()


def test_the_installed_code_is_what_runs(prefix, installed):
    where = call(prefix / "bin/python", "-c", "import mpidoctor; print(mpidoctor.__file__)").stdout
    assert Path(where.strip()).resolve().is_relative_to(prefix.resolve())


def test_every_verb_has_completion_and_a_part_of_the_man_page(prefix, installed):
    page = (prefix / "share/man/man1/mpidoctor.1").read_text()
    script = installed("--completion", "bash").stdout
    for verb in VERBS:
        assert f".SS {verb}\n" in page
        assert verb in script


def test_explain_and_causes_have_the_knowledge(installed):
    done = installed("explain", "--json", ROOT / "examples/job.log", status=[1])
    assert found(json.loads(done.stdout))[0] == ("privileged-qkey", "likely")
    assert "match their samples" in installed("causes", "--verify").stdout


def test_plan(installed):
    job = ["plan", "--transport", "openib", "--adapter", "qib", "--ranks-per-node", 48, "--nodes"]
    assert "queue pairs" in installed(*job, 64, status=[1]).stdout.lower()


def test_size(installed):
    for name, mebibytes in ("small", 20), ("medium", 60):
        job = [
            sys.executable,
            "-c",
            f"import time; held = b'x' * ({mebibytes} << 20); time.sleep(0.3)",
        ]
        installed("run", "--out", name, "--", *job)
    done = installed("size", "small", "medium", "--work", "20,60", "--for-work", 480, "--json")
    assert 430 << 20 < json.loads(done.stdout)["peak_bytes_largest_rank"] < 540 << 20


def test_check_sends_the_probe_and_builds_the_mpi_trial(installed):
    launcher = needs.program("mpiexec.mpich", "mpich")
    # With two ranks over TCP, Debian's MPICH now and then never ends.
    installed("check", "--mpi", "--out", "record", "--", launcher, "-n", 1, status=[0, 1])
    assert json.loads(Path("record", MANIFEST).read_text())["mpi_trial"]["exit_status"] == 0


def test_run_compiles_and_preloads_the_tracer(installed):
    needs.program("gcc", "gcc")
    assert "/tracer-" in installed("run", "--trace", "--", "cat", "/proc/self/maps").stdout


def test_wrap(installed):
    installed("wrap", "--out", "record", "--", "sh", "-c", "exit 7", status=[7])
    assert json.loads(installed("explain", "--json", "record", status=[0, 1]).stdout)


def test_watch(installed):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as job:
        done = installed("watch", "--pid", job.pid, "--timeout", 1, "--json")
    assert json.loads(done.stdout)["findings"] == []


def test_fix(installed):
    job = ["sh", "-c", 'test "$CURED" = 1']
    assert "CURED=1" in installed("fix", "--yes", "--try", "CURED=1", "--", *job).stdout


def test_report_has_its_template_and_its_bundle_can_be_read(installed):
    outputs = ["--html", "page.html", "--markdown", "mail.md", "--bundle", "bundle.tar.gz"]
    installed("report", ROOT / "examples/job.log", *outputs, status=[0, 1])
    assert "privileged Q_Key" in Path("page.html").read_text(encoding="utf-8")
    assert "privileged-qkey" in Path("mail.md").read_text(encoding="utf-8")
    assert "privileged-qkey" in installed("explain", "bundle.tar.gz", status=[1]).stdout


def test_report_draws_its_charts(installed):
    record = ROOT / "tests/records/1-bundle-regcache-growth.tar.gz"
    assert "Growing call stacks" in installed("report", record, "--html", "-", status=[1]).stdout


def test_jobs_has_its_workers_and_its_template(installed):
    Path("outputs").mkdir()
    for number in range(40):
        Path(f"outputs/slurm-{number}.out").write_bytes((ROOT / "examples/job.log").read_bytes())
    done = installed("jobs", "outputs", "--json", "--html", "jobs.html", status=[1])
    (cause,) = json.loads(done.stdout)["causes"]
    assert (cause["cause"], cause["jobs"]) == ("privileged-qkey", 40)
    assert "privileged-qkey" in Path("jobs.html").read_text(encoding="utf-8")
