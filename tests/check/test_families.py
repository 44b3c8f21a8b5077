"""The table of launcher families against the knowledge files, and each family's advice."""

import subprocess
import sys

import pytest

from mpidoctor.errors import InputError, KnowledgeError
from mpidoctor.knowledge.loader import load_knowledge, load_launchers
from mpidoctor.launchers.families import FAMILIES, innermost_first, known_launchers, spell
from mpidoctor.logs.stated import read_stated

SETTINGS = {"OMPI_MCA_pml": "ob1", "ULIMIT_L": "unlimited", "A": "b c", "SLURM_MPI_TYPE": "pmi2"}
FOR_ALL = ["ulimit -l unlimited", "srun --mpi=pmi2 ..."]


def test_every_family_has_a_bundled_launcher():
    assert {entry.family for entry in known_launchers(load_launchers())} == set(FAMILIES)


@pytest.mark.parametrize("look_up", [known_launchers, innermost_first])
def test_an_entry_whose_family_has_no_class_is_refused(look_up):
    odd = load_launchers()["srun"]._replace(id="site", family="acme")
    with pytest.raises(KnowledgeError, match="'site': unknown family 'acme'; known are srun, "):
        look_up({**load_launchers(), "site": odd})


def test_a_stated_launcher_must_be_a_family():
    knowledge = load_knowledge()
    for family in FAMILIES:
        assert read_stated(knowledge, {"launcher": family}, [], []).facts == {"launcher": family}
    with pytest.raises(InputError, match="'acme' is none of flux, hydra, mpirun_rsh, openmpi"):
        read_stated(knowledge, {"launcher": "acme"}, [], [])


def test_a_schedulers_launcher_is_believed_last():
    assert innermost_first(load_launchers())[-1].family == "srun"


@pytest.mark.parametrize(
    ("family", "command"),
    [
        ("openmpi", "mpirun --mca pml ob1 -x A='b c' ..."),
        ("hydra", "mpiexec -genv OMPI_MCA_pml ob1 -genv A 'b c' ..."),
        ("mpirun_rsh", """mpirun_rsh ... OMPI_MCA_pml=ob1 A=''"'"'b c'"'"'' PROGRAM"""),
    ],
)
def test_settings_are_spelled_as_options(family, command):
    assert spell(SETTINGS, family).splitlines() == [*FOR_ALL, command]


@pytest.mark.parametrize("family", ["srun", "pals", "acme", None])
def test_settings_are_otherwise_exported(family):
    lines = ["export OMPI_MCA_pml=ob1", FOR_ALL[0], "export A='b c'", FOR_ALL[1]]
    assert spell(SETTINGS, family).splitlines() == lines


def test_spelling_imports_nothing_slow():
    code = "import sys, mpidoctor.launchers.families; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"subprocess", "ClusterShell"} & set(loaded)
