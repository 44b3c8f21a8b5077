"""A real job still starts and passes under each remedy, typed as it is shown."""

import os
import re
import subprocess

import pytest

from mpidoctor.knowledge.loader import load_knowledge
from tests.facilities.remedies import assert_jobs_pass, for_host, scripts_for
from tests.facilities.user import as_ordinary_user

ANY_UCX = "--mca opal_common_ucx_tls any --mca opal_common_ucx_devices any"
VERSION_COMMANDS = {
    "openmpi": ["mpirun.openmpi", "--version"],
    "mpich": ["mpiexec.mpich", "--version"],
    "ucx": ["ucx_info", "-v"],
    "libfabric": ["fi_info", "--version"],
}


def versions(*names):
    answers = {x: subprocess.check_output(VERSION_COMMANDS[x], text=True) for x in names}
    return {name: re.search(r"\d+\.\d+\.\d+", text)[0] for name, text in answers.items()}


def openmpi_scripts(openmpi, options, *networks):
    command = f"mpirun.openmpi --oversubscribe -n 2 {options} {openmpi.build('faulty')}"
    return scripts_for(command, launcher="openmpi", **versions("openmpi", *networks))


@pytest.mark.parametrize(
    ("options", "networks"),
    [
        ("", []),
        (f"--mca pml ucx --mca btl self {ANY_UCX}", ["ucx"]),
        ("--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include tcp", ["libfabric"]),
    ],
    ids=["ob1", "ucx", "ofi"],
)
def test_open_mpi_passes_under_each_remedy(openmpi, tmp_path, options, networks):
    done = openmpi_scripts(openmpi, "") if options else {}
    scripts = for_host(openmpi_scripts(openmpi, options, *networks), done)
    assert len(scripts) > 5
    assert_jobs_pass(scripts, tmp_path)


def test_mpich_passes_under_each_remedy(mpich, openmpi, tmp_path):
    command = f"mpiexec.mpich -n 2 {mpich.build('faulty')}"
    scripts = scripts_for(command, launcher="hydra", **versions("mpich", "ucx"))
    scripts = for_host(scripts, done=openmpi_scripts(openmpi, ""))
    assert len(scripts) > 5
    assert_jobs_pass(scripts, tmp_path)


@pytest.mark.parametrize(
    ("options", "network"),
    [("--mca pml ucx --mca btl self", "ucx"), ("--mca pml cm --mca mtl ofi", "libfabric")],
)
def test_each_fallback_starts_a_job_that_insists_on_a_fast_network(
    openmpi, tmp_path, options, network
):
    scripts = openmpi_scripts(openmpi, options, network)
    fallbacks = [script for script, remedy in scripts.items() if remedy.leaves_fast_network]
    assert any("UCX_TLS" in each or "FI_PROVIDER" in each for each in fallbacks)
    assert_jobs_pass(fallbacks, tmp_path)


def test_the_settings_behind_oversubscribe_start_more_ranks_than_slots(openmpi, tmp_path):
    (remedy,) = [
        each
        for each in load_knowledge().causes["not-enough-slots"].remedy
        if "--oversubscribe" in (each.typed_as or "")
    ]
    job = ["mpirun.openmpi", "--host", "localhost:1", "-n", "2", openmpi.build("faulty")]
    base = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    bare, cured = (
        subprocess.run([*as_ordinary_user(), *job], env=env, capture_output=True, timeout=120)
        for env in (base, base | remedy.set)
    )
    assert b"not enough slots" in bare.stderr
    assert (cured.returncode, cured.stdout.count(b" of 2 ok")) == (0, 2)


def test_srun_passes_under_each_of_its_own_remedies(slurm, mpich):
    command = f"srun -n 2 --mpi=pmi2 {mpich.build('faulty')}"
    scripts = scripts_for(command, launcher="srun", **versions("mpich", "ucx"))
    # This cluster has no GPUs, and Debian's MPICH no PMIx.
    own = [x for x in scripts if command not in x and not re.search("--gpus|--mpi=pmix", x)]
    assert len(own) > 3
    for script in own:
        done = slurm.run("bash", "-c", script)
        assert (done.returncode, done.stdout.count(" of 2 ok")) == (0, 2), script + done.stderr
