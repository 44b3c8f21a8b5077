"""Kills for lack of memory under Slurm's task/cgroup, which gives each task a cgroup."""

import re

import pytest

from mpidoctor.record.store import load_record
from tests.facilities import programs
from tests.facilities.guest import running_guest
from tests.facilities.slurm_guest import under_slurm
from tests.support import explained, found

MODES = ("oom-watcher", "oom-sibling", "sigkill", "healthy")
SCRIPT = """
cd {folder}
for mode in {modes}; do
  for _ in {{1..240}}; do grep -qs '"sample"' $mode/watch/* && break; sleep 0.5; done |
    mpidoctor run --out $mode -- srun -K --mpi=pmi2 -n 2 --mem 80 {program} $mode >$mode.log 2>&1
done
"""
# The release (None for Debian's own) and the version of cgroups.
CLUSTERS = [
    pytest.param(("24.11", 2), id="24.11-v2"),
    pytest.param((None, 1), id="22.05-v1", marks=pytest.mark.long),
]


def run_jobs(guest, release, version):
    folder = guest.new_folder("slurm")
    program = programs.build("task_memory", folder, ["gcc"])
    script = SCRIPT.format(folder=folder, modes=" ".join(MODES), program=program)
    under_slurm(guest, script, release, version)
    return folder


@pytest.fixture(scope="module", params=CLUSTERS)
def records(request):
    if request.param[1] == 2:
        yield run_jobs(request.getfixturevalue("guest"), *request.param)
    else:
        with running_guest() as guest:
            yield run_jobs(guest, *request.param)


@pytest.mark.reproduces("out-of-memory")
@pytest.mark.parametrize("mode", MODES[:2])
def test_the_kill_of_any_task_is_confirmed(records, mode):
    output = (records / f"{mode}.log").read_text()
    assert re.search(rf"/task_[01]/cgroup.procs holds {2 if mode == MODES[0] else 1}", output), (
        output
    )
    result = explained(records / mode)
    assert found(result)[0] == ("out-of-memory", "confirmed"), output
    assert "--mem=" in result["findings"][0]["remedies"][0]["command"]
    # The watcher's own count must do, without Slurm's message. The kernel may kill a second
    # process, though, and a watcher that dies with the rank cannot count.
    (records / mode / "output.log").write_text("")
    is_only_kill = "Detected 1 oom_kill event" in output
    cause, confidence = found(explained(records / mode))[0]
    assert cause == "out-of-memory", output
    assert confidence == "confirmed" or (confidence == "likely" and not is_only_kill), output


@pytest.mark.parametrize(("mode", "has_failed"), [("sigkill", True), ("healthy", False)])
def test_other_endings_on_the_same_node_are_not_blamed(records, mode, has_failed):
    result = explained(records / mode)
    # Slurm may kill the watcher before it has seen an exit, and the log alone leaves it possible.
    assert dict(found(result)).get("out-of-memory") in (None, has_failed and "possible")
    assert result["job_failed"] is has_failed
    (watch,) = load_record(records / mode).watches
    assert watch.start.node.oom_kills >= 2
