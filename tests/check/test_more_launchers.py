"""Cray PALS and mpirun_rsh, on scripts that stand in for them."""

import os
import shlex
import subprocess

import pytest

from mpidoctor.errors import InputError
from mpidoctor.experiment.scale import with_ranks
from mpidoctor.launchers.families import spell
from mpidoctor.supervise.survey import survey_nodes
from tests.check.test_command_line import read
from tests.check.test_identify import script

# Like the real one: hosts by counting words, and one command for a remote shell, with
# values bare, arguments between single quotes, and none of the local environment.
MPIRUN_RSH = r"""
case $1 in
-v) echo "Version: $RELEASE"; exit;;
--version) echo 'usage: mpirun_rsh [-v] [-sg group]' >&2; exit 1;;
esac
ranks=$2; shift 2
case $1 in
-hostfile) shift 2;;
*=*) ;;
*) [ $# -le $ranks ] || shift $ranks;;
esac
command=env
while case $1 in *=*) ;; *) false;; esac; do command="$command $1"; shift; done
for word; do command="$command '$word'"; done
exec env -i PATH="$PATH" sh -c "$command"
"""
PALS = """
[ $1 = --version ] && { echo "${0##*/} version 1.2.12 revision d3dd612f built Apr 12 2023"; exit; }
shift 2; exec env -i PATH="$PATH" "$@"
"""


@pytest.fixture(autouse=True)
def stand_ins(tmp_path, monkeypatch):
    script(tmp_path / "mpirun_rsh", MPIRUN_RSH)
    script(tmp_path / "mpiexec", PALS)
    script(tmp_path / "aprun", PALS)
    (tmp_path / "hosts").write_text("n1:2\nn2:2:mlx5_0\n")
    monkeypatch.setenv("RELEASE", "mvapich2-2.3.7")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)


def output_of(words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("text", "program", "hosts"),
    [
        ("mpirun_rsh -np 2 a b app x : y", "app x : y", ["a", "b"]),
        ("mpirun_rsh -ssh -n 2 a a A=1 B=2 app C=3", "app C=3", ["a"]),
        ("mpirun_rsh -np 2 -hostfile hosts A=1 app x y", "app x y", ["n1", "n2"]),
        ("mpirun_rsh -np 2 -ppn 1 app x y", "app x y", []),
        ("mpirun_rsh -np 2 A=1 app x y", "app x y", []),
        ("mpirun_rsh -np 2 ./app x", "./app x", []),
        ("mpirun_rsh -np 2 a b {}", "", ["a", "b"]),
        ("mpiexec -n 2 -ppn 1 --cpu-bind depth --env A=1 --hosts a,b app -d", "app -d", ["a", "b"]),
        ("aprun -n 2 -N 1 -cc depth -e A=1 -b -L 12-15 app -n 3", "app -n 3", []),
    ],
)
def test_the_program_hosts_and_ranks_are_found(text, program, hosts):
    line = read(text)
    assert (line.programs, line.hosts, line.ranks) == ([program.split()], hosts, 2)
    assert line.words == [word for word in text.split() if word != "{}"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("mpirun_rsh -np 2 a b", "a host or a program"),
        ("mpirun_rsh -np 2 ./app -m 256", "would take ./app -m for"),
        ("mpirun_rsh a b app", "number of ranks"),
        ("mpirun_rsh -config file", "named in a file"),
        ("mpirun_rsh -np 2 -new a b {} app", "whether hosts follow"),
        ("mpiexec --new 2 app", "how many values"),
    ],
)
def test_what_is_in_doubt_is_refused(text, reason):
    with pytest.raises(InputError, match=reason):
        read(text)


@pytest.mark.parametrize(
    "start",
    [
        "mpirun_rsh -np 2 a b A=old",
        "mpirun_rsh -np 2 -hostfile hosts",
        "mpirun_rsh -np 4",
        "mpiexec -n 2",
        "aprun -n 2",
    ],
)
def test_settings_and_a_prefix_reach_the_rank_whole(start):
    line = read(f"{start} printenv A")
    value = "it's a;b $HOME"
    assert output_of(line.with_settings({"A": value}).words) == f"{value}\n"
    prefix = ["sh", "-c", "echo 'a  b' \"$@\"", "name"]
    assert output_of(line.with_prefix(prefix)) == "a  b printenv A\n"


@pytest.mark.parametrize("text", ["mpirun_rsh -np 1 localhost {}", "aprun -n 1"])
def test_a_node_is_surveyed(text):
    assert len(survey_nodes(read(text), 120).reports) == 1


@pytest.mark.parametrize("option", ["-fastssh", "-sg staff", "-launcher srun"])
def test_a_prefix_that_would_be_broken_up_is_refused(option):
    with pytest.raises(InputError, match=option):
        read(f"mpirun_rsh {option} -np 1 a app").with_prefix(["sh", "-c", "a b"])


def test_fewer_ranks_get_fewer_hosts():
    line = with_ranks(read("mpirun_rsh -np 3 a b c app"), 2)
    assert shlex.join(line.words) == "mpirun_rsh -n 2 a b app"


def test_the_release_decides_the_names_of_the_variables(monkeypatch):
    assert read("mpirun_rsh -np 1 a app").launcher.rank_variable == "MV2_COMM_WORLD_RANK"
    monkeypatch.setenv("RELEASE", "mvapich-3.0rc")
    assert read("mpirun_rsh -np 1 a app").launcher.rank_variable == "MVP_COMM_WORLD_RANK"


def test_another_launcher_is_asked_only_for_its_version(tmp_path):
    script(tmp_path / "aprun", 'echo "$@" >>asked; echo "aprun (ALPS) 6.6"')
    with pytest.raises(InputError, match="which launcher"):
        read("aprun -n 2 app")
    assert (tmp_path / "asked").read_text() == "--version\n"


def test_advice_does_not_count_on_mpirun_rsh_to_export():
    assert spell({"A": "1"}, "mpirun_rsh") == "mpirun_rsh ... A=1 PROGRAM"
