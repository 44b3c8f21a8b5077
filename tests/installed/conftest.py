"""mpidoctor installed as docs/install.md says, on the oldest Python and on the newest."""

import sys

import pytest

from tests.facilities import needs
from tests.facilities.guest import LAB
from tests.installed.calling import call
from tests.support import ROOT

VERSIONS = ["3.9", "3.15"]
PIP = ["-m", "pip", "--quiet", "--disable-pip-version-check"]


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, *PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="session", params=VERSIONS)
def python(request):
    folder = LAB / f"python{request.param}"
    if not (folder / "bin/python").exists():
        micromamba = needs.program("micromamba", "(it is at https://mamba.readthedocs.io)")
        channel = ["--override-channels", "-c", "conda-forge"]
        call(micromamba, "create", "-qy", "-p", folder, *channel, f"python={request.param}", "pip")
    return folder / "bin/python"


@pytest.fixture(scope="session", params=["wheel-offline", "git"])
def prefix(request, python, wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    call(python, "-m", "venv", folder)
    if request.param == "git":
        source = [f"git+{ROOT.resolve().as_uri()}"]
    else:
        call(python, *PIP, "download", "--prefer-binary", "--dest", folder / "wheels", wheel)
        source = ["--no-index", "--find-links", folder / "wheels", "mpidoctor"]
    call(folder / "bin/python", *PIP, "install", *source)
    return folder


@pytest.fixture
def installed(prefix, tmp_path, monkeypatch):
    # With a cache of its own, the knowledge and the tracer have to come from this installation.
    monkeypatch.setenv("XDG_CACHE_HOME", str(prefix / "cache"))
    monkeypatch.chdir(tmp_path)
    return lambda *words, **options: call(prefix / "bin/mpidoctor", *words, **options)
