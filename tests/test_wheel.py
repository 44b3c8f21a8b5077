"""The built wheel, installed away from the checkout, on this Python and on the oldest one."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mpidoctor.cli.main import VERBS
from mpidoctor.record.store import MANIFEST
from tests.facilities import needs
from tests.support import ROOT, found

OLDEST = "3.9"
PIP = ["-m", "pip", "--quiet", "--disable-pip-version-check"]
SOURCES = ROOT / "src"


def call(*command, status=(0,), **options):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
    done = subprocess.run(
        list(map(str, command)),
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
        **options,
    )
    assert done.returncode in status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def pythons():
    current = "{}.{}".format(*sys.version_info)
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    candidates = [shutil.which(f"python{OLDEST}"), *pyenv.glob(f"versions/{OLDEST}.*/bin/python")]
    for python in filter(None, candidates):
        # A pyenv shim may lead nowhere, and Debian packages ensurepip apart.
        if subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode == 0:
            return {OLDEST: python, current: sys.executable}
    return {current: sys.executable}


PYTHONS = pythons()


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, *PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def environments(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venvs")

    def install(version):
        call(PYTHONS[version], "-m", "venv", folder / version)
        call(folder / version / "bin/python", *PIP, "install", "--no-compile", wheel)

    with ThreadPoolExecutor() as pool:
        list(pool.map(install, PYTHONS))
    return folder


@pytest.fixture(params=PYTHONS)
def prefix(request, environments):
    return environments / request.param


@pytest.fixture
def installed(prefix, tmp_path, monkeypatch):
    # With a cache of its own, the knowledge and the tracer have to come from this wheel.
    monkeypatch.setenv("XDG_CACHE_HOME", str(prefix / "cache"))
    monkeypatch.chdir(tmp_path)
    return lambda *words, **options: call(prefix / "bin/mpidoctor", *words, **options)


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
