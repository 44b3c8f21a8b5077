"""Kills for lack of memory under Slurm's task/cgroup, which gives each task a cgroup."""

import pytest

from mpidoctor.record.store import load_record
from tests.facilities import needs, programs
from tests.facilities.guest import running_guest
from tests.facilities.slurm_guest import under_slurm
from tests.support import explained, found

MODES = ("oom-watcher", "oom-sibling", "sigkill", "healthy")
SCRIPT = """
export UCX_TLS=self,sm
for mode in {modes}; do
  mpidoctor run --out $mode -- srun -K --mpi=pmi2 -n 2 --mem 120 {program} $mode >$mode.log 2>&1
done
true
"""
CLUSTERS = [
    pytest.param(("24.11", 2), id="24.11-v2"),
    pytest.param((None, 2), id="22.05-v2", marks=pytest.mark.long),
    pytest.param((None, 1), id="22.05-v1", marks=pytest.mark.long),
]


def run_jobs(guest, release, version):
    folder = guest.new_folder("slurm")
    compiler = needs.program("mpicc.mpich", "mpich libmpich-dev")
    program = programs.build("task_memory", folder, [compiler])
    script = f"cd {folder}" + SCRIPT.format(modes=" ".join(MODES), program=program)
    under_slurm(guest, script, release, version)
    return folder


@pytest.fixture(scope="module", params=CLUSTERS)
def records(request):
    release, version = request.param
    if version == 2:
        yield run_jobs(request.getfixturevalue("guest"), release, version)
    else:
        with running_guest() as guest:
            yield run_jobs(guest, release, version)


@pytest.mark.reproduces("out-of-memory")
@pytest.mark.parametrize("mode", MODES[:2])
def test_the_kill_of_any_task_is_confirmed(records, mode):
    output = (records / f"{mode}.log").read_text()
    assert "/task_0/" in output and "/task_1/" in output
    # The watcher's own count must do, without Slurm's message.
    (records / mode / "output.log").write_text("")
    result = explained(records / mode)
    assert found(result)[0] == ("out-of-memory", "confirmed"), output
    assert "--mem=" in result["findings"][0]["remedies"][0]["command"]


@pytest.mark.parametrize(("mode", "has_failed"), [("sigkill", True), ("healthy", False)])
def test_other_endings_on_the_same_node_are_not_blamed(records, mode, has_failed):
    result = explained(records / mode)
    assert (found(result), result["job_failed"]) == ([], has_failed)
    (watch,) = load_record(records / mode).watches
    assert watch.start.node.oom_kills >= 2
