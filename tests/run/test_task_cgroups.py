"""Kills for lack of memory where each task has a cgroup: counting them, and whom they blame."""

from dataclasses import replace

import pytest

from mpidoctor.probe.records.node import CgroupLimit
from mpidoctor.probe.records.watch import Exit, Sample
from mpidoctor.probe.system import System
from mpidoctor.probe.watch.kills import KillCounter
from tests.run.sized import MIB, node, record, sample
from tests.run.test_request import LETS_BE, judged, verdicts
from tests.support import ruled_out

V1 = ("memory.oom_control", "slurm/uid_1000/job_7/step_0")
V2 = ("memory.events", "system.slice/slurmstepd.scope/job_7/step_0/user")
JOB, TASK = "/sys/fs/cgroup/job_7", "/sys/fs/cgroup/job_7/step_0/task_0"


class Tree:
    """The watcher is in task_0."""

    def __init__(self, root, name, tasks):
        self.root, self.name, self.tasks = root, name, root / tasks
        self.folders = [x for x in (self.tasks / "task_0/x").parents if root in x.parents]
        for folder in [*self.folders, self.tasks / "task_1"]:
            self.write(folder, 0)
        self.counter = KillCounter(System(), list(map(str, self.folders)))
        assert self.counter.read(on_node=5) == 0

    def write(self, folder, kills):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / self.name).write_text(f"oom_kill_disable 0\noom 9\noom_kill {kills}\n")

    def kill_in(self, folder, is_passed_up):
        for each in [folder, *(x for x in self.folders if is_passed_up and x in folder.parents)]:
            self.write(each, 1)


@pytest.mark.parametrize("task", ["task_0", "task_1"])
@pytest.mark.parametrize(("layout", "is_passed_up"), [(V1, False), (V2, True), (V2, False)])
def test_a_kill_in_any_task_is_counted_once_and_kept(tmp_path, layout, is_passed_up, task):
    tree = Tree(tmp_path, *layout)
    tree.kill_in(tree.tasks / task, is_passed_up)
    assert tree.counter.read(on_node=6) == 1
    (tree.tasks / task / tree.name).unlink()
    assert tree.counter.read(on_node=6) == 1


@pytest.mark.parametrize("other", [("job_7", "job_8"), ("step_0", "step_1")])
@pytest.mark.parametrize("layout", [V1, V2])
def test_a_kill_in_another_job_or_step_is_not_counted(tmp_path, layout, other):
    tree = Tree(tmp_path, *layout)
    tree.kill_in(tmp_path / layout[1].replace(*other) / "task_0", layout is V2)
    assert (tree.counter.read(on_node=6), tree.counter.has_all_ranks) == (0, True)


def test_slurmds_own_cgroup_is_no_jobs(tmp_path):
    (service := tmp_path / "slurmd.service").mkdir()
    (service / "memory.events").write_text("oom_kill 3\n")
    assert KillCounter(System(), [str(service)]).read(on_node=3) is None


def job(on_node=(4, 5), in_cgroup=(0, 0), limit=None, used=60, signal=9, is_whole=None):
    """Two ranks of 50 MiB. The counts are those at the start and at the end."""

    def state(moment):
        levels = [CgroupLimit("memory", limit, 1000 * MIB, used * MIB)] if limit else []
        counts = {"oom_kills": on_node[moment], "cgroup_oom_kills": in_cgroup[moment]}
        return replace(sample()[1], cgroups=levels, cgroup_has_all_ranks=is_whole, **counts)

    samples = [(sample(20, 20)[0], state(moment), {}) for moment in (0, 0, 0, 1)]
    return record(node(*samples, signal=signal, start=state(0)), status=137, settings=LETS_BE)


def blame(watched):
    return dict(verdicts(judged(watched))).get("out-of-memory")


@pytest.mark.parametrize(
    ("watched", "expected"),
    [
        (job(in_cgroup=(2, 3), is_whole=True), "confirmed"),
        (job(limit=JOB, used=990), "confirmed"),
        (job(limit=JOB, used=600), "likely"),
        (job(limit=TASK), "likely"),
        (job(), "likely"),
        (job(in_cgroup=(None, None)), "likely"),
    ],
    ids=["by-step", "job-full", "job-filling", "limit-on-tasks", "no-limit-seen", "no-cgroup"],
)
def test_the_kill_of_another_task_is_found(watched, expected):
    assert blame(watched) == expected


@pytest.mark.parametrize(
    "watched",
    [
        job(is_whole=True),
        job(limit=JOB),
        job(signal=15),
        job(signal=11),
        job(signal=6, in_cgroup=(None, None)),
        job(on_node=(5, 5), in_cgroup=(2, 2)),
    ],
    ids=["not-in-step", "job-had-room", "terminated", "crashed", "aborted", "before-the-job"],
)
def test_the_kill_of_somebody_else_is_not_blamed(watched):
    assert blame(watched) is None


@pytest.mark.parametrize("counts", [{}, {"in_cgroup": (0, 1), "is_whole": True}])
def test_a_kill_that_the_ranks_long_outlived_is_not_blamed(counts):
    watched = job(**counts)
    (watch,) = watched.watches
    last = watch.exits[1000]
    watch.add(Sample(100, last.node, watch.samples[-1].processes))
    for pid in list(watch.exits):
        watch.add(Exit(pid, 500, last.node, signal=9, usage=last.usage))
    assert blame(watched) is None


def test_slurms_count_serves_where_the_watcher_went_with_the_step():
    watched = job(on_node=(5, 5))
    watched.watches[0].exits.clear()
    line = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0."
    assert verdicts(judged(watched, output=line)) == [("out-of-memory", "confirmed")]
    assert verdicts(judged(output=line))[0] == ("out-of-memory", "likely")


def test_a_count_at_the_first_exit_clears_though_the_watcher_was_killed():
    watched = job(on_node=(5, 5), limit=JOB, is_whole=True)
    (watch,) = watched.watches
    del watch.exits[1001]
    watch.has_ended = False
    assert "out-of-memory" in ruled_out(judged(watched))
