"""The stack probe and its judge, on Debian's Open MPI, MPICH, UCX and libfabric."""

import os
import shutil
import subprocess
from pathlib import Path

import msgspec
import pytest

from mpidoctor.detect.evidence.software import (
    settings_in_effect,
    stack_components,
    stack_facts,
)
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.stack import gather_stack
from mpidoctor.probe.system import System
from mpidoctor.record.submission import Submission
from tests.check.nodes import graded, signals_of

SOURCE = """
#include <mpi.h>
#include <stdio.h>
__attribute__((constructor)) static void mark(void) { fopen(MARK, "w"); }
int main(void) { return MPI_Init(0, 0); }
"""
HYDRA = Submission(launcher="hydra")


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    (folder / "app.c").write_text(SOURCE)
    common = [folder / "app.c", f'-DMARK="{folder}/ran"', "-o"]
    output("mpicc.openmpi", *common, folder / "openmpi")
    output("mpicc.mpich", *common, folder / "mpich")
    output("mpicc.openmpi", *common, folder / "both", "-Wl,--no-as-needed", "-lmpich")
    (folder / "lost").write_bytes((folder / "openmpi").read_bytes().replace(b"i.so.40", b"i.so.99"))
    (folder / "cut").write_bytes((folder / "openmpi").read_bytes()[:70])
    (folder / "script").write_text(f"#!/bin/sh\ntouch {folder}/ran\n")
    (folder / "empty.c").write_text("int main(void) { return 0; }")
    output("cc", "-static", folder / "empty.c", "-o", folder / "static")
    yield folder
    assert not (folder / "ran").exists()


def probe(*program, launcher=None, environment=(), **options):
    environment = {"PATH": os.environ["PATH"], **dict(environment)}
    gathered = gather_stack(System(), environment, list(map(str, program)), launcher, **options)
    return NodeReport(name="n1", environment=environment, stack=gathered)


def results(node, submission=HYDRA):
    return [graded(each) for each in signals_of("software", node, submission)]


def test_versions_are_those_that_the_tools_print(programs):
    node = probe(programs / "openmpi")
    facts = stack_facts(node)
    assert f"v{facts['openmpi']}" in output("ompi_info", "--version").split()
    assert facts["ucx"] in output("ucx_info", "-v").split()
    assert f"libfabric: {facts['libfabric']}" in output("fi_info", "--version")
    assert "tcp" in node.stack.libfabric.providers
    assert {"tcp", "rc_verbs"} <= set(node.stack.ucx.transports)
    assert node.stack.mpi.pmi == ["pmix"]
    assert node.stack.unaccepted == []
    assert stack_facts(probe(programs / "openmpi", ask_tools=False)) == facts


def test_mpich_is_read_from_its_file(programs):
    node = probe(programs / "mpich", ask_tools=False)
    mpi, printed = node.stack.mpi, output("mpichversion")
    assert printed.split("\n")[0].split()[-1] == mpi.version
    assert mpi.configure.strip() in printed
    assert stack_components(node) == ["mpich", "ucx"]
    assert node.stack.ucx.transports is None


@pytest.mark.parametrize("launcher", ["mpirun.openmpi", "mpiexec.mpich"])
def test_without_a_program_the_launcher_decides(launcher):
    stack = probe(launcher=shutil.which(launcher), ask_tools=False).stack
    assert (stack.origin, stack.mpi.product) == ("launcher", launcher.split(".")[1])


@pytest.mark.parametrize(
    ("program", "launcher", "is_fault"),
    [
        ("openmpi", "hydra", True),
        ("mpich", "openmpi", True),
        ("openmpi", "openmpi", False),
        ("mpich", "hydra", False),
        ("both", "openmpi", True),
        ("lost", "openmpi", False),
    ],
)
def test_library_against_launcher(programs, program, launcher, is_fault):
    found = results(probe(programs / program, ask_tools=False), Submission(launcher=launcher))
    assert found == [("proof", "library-mismatch")] * is_fault


@pytest.mark.parametrize(
    ("name", "kind"),
    [("script", "script"), ("static", "static"), ("absent", "missing"), ("cut", "unknown")],
)
def test_a_stand_in_is_never_blamed(programs, name, kind):
    node = probe(programs / name, ask_tools=False)
    assert node.stack.program.kind == kind
    assert results(node) == [("note", "program-not-inspected")]


@pytest.mark.parametrize(
    "wrapper", ["", "env A=1", "numactl -N 0 --membind=0 -l", "taskset -c 0,1 env -- B=2"]
)
def test_wrappers_are_seen_through(programs, wrapper):
    node = probe(*wrapper.split(), "mpich", environment={"PATH": str(programs)}, ask_tools=False)
    assert node.stack.program.path == str(programs / "mpich")


def test_an_unknown_wrapper_option_is_not_guessed_at(programs):
    assert probe("env", "-i", programs / "mpich", ask_tools=False).stack.program.kind == "unknown"


def test_env_can_choose_another_library(programs, tmp_path):
    copy = tmp_path / "mofed4.5" / "libmpi.so.99"
    copy.parent.mkdir()
    shutil.copy(probe(programs / "openmpi", ask_tools=False).stack.mpi.path, copy)
    node = probe("env", f"LD_LIBRARY_PATH={copy.parent}", programs / "lost", ask_tools=False)
    assert (node.stack.mpi.path, node.stack.built_for_ofed) == (str(copy), "4.5")


def test_mapped_files_replace_resolving(programs):
    files = list(probe(programs / "mpich", ask_tools=False).stack.libraries.values())
    stack = probe("sh", mapped=["/usr/bin/sh", *files], ask_tools=False).stack
    assert (stack.origin, stack.mpi.product) == ("rank", "mpich")
    assert stack.ucx.version


def test_settings_come_from_files_then_the_environment(programs, tmp_path):
    (tmp_path / ".openmpi").mkdir()
    mca = tmp_path / ".openmpi" / "mca-params.conf"
    mca.write_text("# pml = cm\npml = ob1\nbtl = self\nbtl_tcp_colour = red\nmy_token = hush\n")
    (tmp_path / "ucx.conf").write_text("UCX_TLS=tcp\n[Arm]\nCPU model=Grace\nUCX_TLS=rc\n")
    unknown = ["OMPI_MCA_pml_ob1_typo", "UCX_TSL", "FI_LOG_LEVLE"]
    known = ["UCX_IB_ALLOC", "UCX_HOME", "UCX_MAX_RNDV_LANES", "FI_UNIVERSE_SIZE", "FI_EFA_X"]
    environment = dict.fromkeys([*unknown, *known, "OMPI_MCA_orte_launch"], "1")
    environment.update(HOME=str(tmp_path), OMPI_MCA_btl="tcp")
    node = probe(programs / "openmpi", environment=environment)
    settings = settings_in_effect(node)
    assert [settings[n] for n in ("OMPI_MCA_pml", "OMPI_MCA_btl", "UCX_TLS")] == [
        "ob1",
        "tcp",
        "tcp",
    ]
    assert b"hush" not in msgspec.json.encode(node)
    assert {setting.name: Path(setting.source) for setting in node.stack.unaccepted} == {
        **dict.fromkeys(unknown, Path("the environment")),
        "OMPI_MCA_btl_tcp_colour": mca,
    }


@pytest.mark.parametrize(
    ("transports", "expected"),
    [
        ("rc,sm,self", []),
        ("^ugni", []),
        ("tcp,ugni", [("note", "setting-ignored")]),
        ("ugni", [("proof", "wrong-provider")]),
    ],
)
def test_transports_that_the_build_lacks(programs, transports, expected):
    assert results(probe("env", f"UCX_TLS={transports}", programs / "mpich")) == expected
