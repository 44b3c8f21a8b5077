"""Launchers are told apart by their answers, and nothing else is ever asked."""

import os
import shutil

import pytest

from mpidoctor.errors import InputError, KnowledgeError
from mpidoctor.knowledge.loader import load_launchers
from mpidoctor.launchers.command_line import read_command_line
from mpidoctor.launchers.families import known_launchers
from mpidoctor.launchers.identify import identify
from tests.facilities import needs

PACKAGES = {"mpirun.openmpi": "openmpi-bin", "mpiexec.mpich": "mpich", "srun": "slurm-client"}
REAL = [("mpirun.openmpi", "Open MPI"), ("mpiexec.mpich", "Hydra"), ("srun", "Slurm")]
SITE = """
[[launcher]]
id = "site-srun"
like = "srun"
family = "srun"
names = ["srun"]
answers = { Slurm = 'slurm (?P<version>[0-9.]+)' }
rank_variable = "SLURM_PROCID"
source = "a plugin"
options = { one_value = ["image"] }
"""


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def read(*words):
    return read_command_line(list(words), load_launchers(), needs_program=False)


def installed(name):
    return needs.program(name, PACKAGES[name])


@pytest.mark.parametrize("disguise", ["symlink", "copy", "script"])
@pytest.mark.parametrize(("name", "product"), REAL)
def test_a_real_launcher_is_known_under_any_name(name, product, disguise, tmp_path, monkeypatch):
    # Without a configuration srun searches the network for one.
    (tmp_path / "slurm.conf").write_text("ClusterName=test\nSlurmctldHost=localhost\n")
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    path = tmp_path / "go"
    if disguise == "script":
        script(path, f'exec {installed(name)} "$@"')
    else:
        (os.symlink if disguise == "symlink" else shutil.copy)(installed(name), path)
    line = read(str(path), "-n", "2", "./app")
    assert (line.product, line.path, line.programs) == (product, str(path), [["./app"]])
    assert line.version[0].isdigit()


def test_the_answer_beats_the_name_and_the_path_on_the_line_counts(tmp_path):
    script(tmp_path / "srun", "echo 'mpirun (Open MPI) 5.0.3'")
    line = read("timeout", "9", "env", "-i", f"PATH={tmp_path}", "srun")
    assert (line.launcher.id, line.version) == ("openmpi-prrte", "5.0.3")


@pytest.mark.parametrize("body", ["", 'mpirun -np 4 ./app "$@"', '# mpirun "$@"'])
@pytest.mark.parametrize("arguments", [[], ["-n", "4"], ["-v", "input", "-np"], ["{}", "true"]])
def test_a_program_or_job_script_is_not_run(body, arguments, tmp_path):
    program = script(tmp_path / "job", f"touch {tmp_path}/ran; exit\n{body}")
    line = read(program, *arguments)
    assert line.launcher is None
    assert line.has_launcher == ("{}" in arguments)
    assert not (tmp_path / "ran").exists()


def test_an_opaque_wrapper_is_asked_when_its_options_are_a_launchers(tmp_path):
    wrapper = script(tmp_path / "go", "echo 'x (OpenRTE) 4.1.4'")
    assert read(wrapper, "-np", "2", "./app").product == "Open MPI"


def test_an_unknown_answer_is_quoted_and_a_mark_gets_past_it(tmp_path):
    launcher = script(tmp_path / "mpiexec", "echo 'mpiexec version 1.2 of Acme'")
    with pytest.raises(InputError, match=r"of Acme.*put \{\}"):
        read(launcher, "-n", "2", "./app")
    line = read(launcher, "-n", "2", "{}", "./app")
    assert (line.launcher, line.has_launcher, line.programs) == (None, True, [["./app"]])


def test_a_launcher_that_hangs_is_given_up(tmp_path):
    launcher = script(tmp_path / "mpirun", "sleep 600")
    with pytest.raises(InputError, match="no answer"):
        identify(launcher, dict(os.environ), known_launchers(load_launchers()), 0.2)


def test_a_site_adds_options(tmp_path, monkeypatch):
    (tmp_path / "site.toml").write_text(SITE)
    monkeypatch.setenv("MPIDOCTOR_KNOWLEDGE", str(tmp_path))
    line = read(script(tmp_path / "srun", "echo slurm 24.05.1"), "--image", "a", "-n", "2", "b")
    assert (line.programs, line.ranks) == ([["b"]], 2)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('like = "srun"', 'like = "run"', "unknown launcher"),
        ('like = "srun"', 'like = "site-srun"', "like itself"),
        ("?P<version>", "", "needs the group"),
        ('"image"', '"--image"', "without its dashes"),
        ('["image"]', '["image"], no_value = ["image"]', "listed twice"),
        ("one_value", "hosts", "unknown option"),
    ],
)
def test_a_bad_entry_is_refused(old, new, problem, tmp_path, monkeypatch):
    (tmp_path / "site.toml").write_text(SITE.replace(old, new))
    monkeypatch.setenv("MPIDOCTOR_KNOWLEDGE", str(tmp_path))
    with pytest.raises(KnowledgeError, match=problem):
        load_launchers()
