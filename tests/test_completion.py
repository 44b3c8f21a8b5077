import subprocess

import pytest

from tests.facilities import needs
from tests.support import mpidoctor


def offered_by_bash(line, folder):
    script = mpidoctor("--completion", "bash").stdout
    ask = """
        COMP_WORDS=(mpidoctor "$@") COMP_CWORD=$#
        [[ $(complete -p mpidoctor) =~ -F\\ ([^ ]+) ]] && "${BASH_REMATCH[1]}"
        echo "${COMPREPLY[@]}"
    """
    command = [needs.program("bash", "bash"), "-c", script + ask, "bash", *line.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout.split()


@pytest.mark.parametrize(
    ("line", "offer"),
    [
        ("ex", "explain"),
        ("fix --dr", "--dry-run"),
        ("explain job.l", "job.log"),
        ("run --out job", "jobs"),
        ("run -- cat job.l", "job.log"),
    ],
)
def test_bash_completes(line, offer, tmp_path):
    (tmp_path / "job.log").touch()
    (tmp_path / "jobs").mkdir()
    assert offered_by_bash(line, tmp_path) == [offer]


@pytest.mark.parametrize("shell", ["zsh", "tcsh"])
def test_other_shells_get_the_options_of_the_verbs(shell):
    assert "ranks-per-node" in mpidoctor("--completion", shell).stdout


def test_an_unknown_shell_is_refused():
    done = mpidoctor("--completion", "cmd")
    assert (done.returncode, done.stdout) == (2, "")
