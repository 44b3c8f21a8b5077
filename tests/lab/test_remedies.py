"""The lab's newer stacks still start and pass under each remedy, typed as it is shown."""

import re

import pytest

from tests.facilities import stacks
from tests.facilities.remedies import (
    SOFT_ROCE_HAS,
    assert_jobs_pass,
    for_host,
    matches,
    scripts_for,
    stack_specific,
)

ANY_UCX = "--mca opal_common_ucx_tls any --mca opal_common_ucx_devices any"


def versions_in(prefix):
    """From conda's list of packages, or else from Intel MPI's header."""
    packages = " ".join(path.name for path in prefix.glob("conda-meta/*.json"))
    found = dict(re.findall(r"(?<!\S)(openmpi|mvapich|ucx)-(\d+(?:\.\d+)+)", packages))
    header = (prefix / "include" / "mpi.h").read_text(errors="replace")
    return found or {"intelmpi": re.search(r'define I_MPI_VERSION "([\d.]+)', header)[1]}


def scripts_of(stack, launcher):
    facts = versions_in(stack.prefix)
    family = "openmpi" if "openmpi" in facts else "hydra"
    return scripts_for(f"{launcher} {stack.build('faulty')}", launcher=family, **facts)


@pytest.mark.parametrize(
    ("name", "launcher"),
    [
        ("ompi5", f"mpirun -n 2 --oversubscribe --mca pml ucx --mca btl self {ANY_UCX}"),
        ("mvapich", "mpiexec -n 2"),
        ("impi", "mpiexec -n 2 -genv I_MPI_OFI_PROVIDER tcp"),
    ],
    ids=["ompi5", "mvapich", "impi"],
)
def test_a_job_passes_under_each_remedy_that_needs_no_adapter(tmp_path, name, launcher):
    stack = getattr(stacks, name)(tmp_path)
    scripts = stack_specific(for_host(scripts_of(stack, launcher)))
    setup = stack.environment + "unset UCX_IB_GID_INDEX FI_PROVIDER\n"
    assert len(scripts) > 2
    assert_jobs_pass(scripts, tmp_path, setup)


@pytest.mark.parametrize(
    ("name", "launcher"),
    [
        ("ompi5", "mpirun -n 2 --oversubscribe --mca pml ucx --mca btl self"),
        ("impi", "mpiexec -n 2 -genv I_MPI_OFI_PROVIDER verbs"),
    ],
    ids=["ompi5", "impi"],
)
def test_each_fallback_starts_a_job_that_insists_on_a_fast_network(tmp_path, name, launcher):
    stack = getattr(stacks, name)(tmp_path)
    scripts = scripts_of(stack, launcher)
    fallbacks = [script for script, remedy in scripts.items() if remedy.leaves_fast_network]
    assert any("UCX_TLS" in each or "FI_PROVIDER" in each for each in fallbacks)
    assert_jobs_pass(fallbacks, tmp_path, stack.environment)


@pytest.mark.parametrize("name", ["ompi5", "impi"])
def test_a_job_passes_under_each_remedy_that_needs_an_adapter(request, guest, guest_dir, name):
    stack = request.getfixturevalue(name)
    launcher = stack.launcher + " -genv FI_PROVIDER psm3" * (name == "impi")
    scripts = scripts_of(stack, launcher)
    needing = [script for script, remedy in scripts.items() if matches(remedy, SOFT_ROCE_HAS)]
    assert needing
    for script in needing:
        done = guest.run(stack.environment + script)
        assert (done.returncode, done.stdout.count(" of 2 ok")) == (0, 2), script + done.stderr
