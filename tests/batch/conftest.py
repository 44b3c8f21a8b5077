import json
import os
import shlex
import shutil

import pytest

from mpidoctor.cli.main import main


@pytest.fixture(autouse=True)
def stand_in(tmp_path, monkeypatch):
    """Makes commands that print an answer for each pattern of arguments, and otherwise fail."""
    folder = tmp_path / "bin"
    folder.mkdir()
    # Without the rest of PATH, where a real scheduler may be.
    for name in ("cat", "env", "sh", "bash", "sleep", "mkdir", "rm", "uname", "python3"):
        (folder / name).symlink_to(shutil.which(name, path=os.defpath))
    monkeypatch.setenv("PATH", str(folder))
    for name in list(os.environ):
        if name.startswith(("SLURM_", "PBS_", "LSB_", "LSF_", "SGE_", "FLUX_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)

    def write(name, answers, otherwise="exit 1"):
        cases = "".join(f"{k}) printf %s {shlex.quote(v)};;\n" for k, v in answers.items())
        (folder / name).write_text(f'#!/bin/sh\ncase "$*" in\n{cases}*) {otherwise};;\nesac\n')
        (folder / name).chmod(0o755)

    return write


@pytest.fixture
def call(capsys):
    def run(*words):
        status, printed = main(list(map(str, words))), capsys.readouterr()
        return status, printed.out, printed.err

    return run


@pytest.fixture
def explain(call):
    def run(job):
        _, out, err = call("explain", "--json", "--job", job)
        assert out, err
        assert "SBATCH" not in out
        assert "Slurm has" not in out
        return json.loads(out)

    return run
