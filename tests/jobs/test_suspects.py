"""Which nodes and versions are suspect, on summaries."""

import random
from itertools import combinations

import pytest

from mpidoctor.jobs.exact import Margins, chance_of_at_least
from mpidoctor.jobs.suspects import suspect_nodes, suspect_versions, uncompared_nodes
from tests.jobs.made import NODES, summary

CAUSES = ["out-of-memory", "shm-space", "memlock-limit"]
BAD = "node07"


def background(rng, count=300, nodes=NODES):
    """Some nodes run ten times as many jobs as others, and users and widths fail differently."""
    busy = [node for place, node in enumerate(nodes) for _ in range(1 if place % 5 else 10)]
    for _ in range(count):
        user, width = rng.randrange(6), rng.choice([1, 1, 1, 2, 4])
        fails = rng.random() < 0.05 * (1 + user) + 0.08 * width
        cause = rng.choice(CAUSES) if fails else None
        yield summary(set(rng.choices(busy, k=width)), cause, user=f"u{user}")


def named(jobs):
    return [(each.node, each.cause) for each in suspect_nodes(list(jobs))]


def test_the_chance_is_that_of_counting_every_draw():
    draws = [(a, b) for a in combinations(range(8), 4) for b in combinations(range(5), 2)]
    hits = [sum(x < 3 for x in a) + sum(x < 4 for x in b) for a, b in draws]
    for least in range(7):
        chance = chance_of_at_least(least, [Margins(8, 3, 4), Margins(5, 4, 2)])
        assert chance == pytest.approx(sum(each >= least for each in hits) / len(hits))


def test_faults_at_random_name_no_suspect():
    assert sum(not named(background(random.Random(seed))) for seed in range(100)) >= 95


@pytest.mark.parametrize("seed", range(10))
def test_a_bad_node_is_named_and_not_those_that_shared_its_jobs(seed):
    rng = random.Random(seed)
    jobs = [job for job in background(rng) if BAD not in job.nodes]
    for number in range(20):
        partners = rng.sample(["node08", "node08", "node08", "node09"], number % 2)
        jobs.append(summary([BAD, *partners], "fabric-timeout", user=f"u{number % 6}"))
    (suspect,) = suspect_nodes(jobs)
    assert (suspect.node, suspect.failed_jobs, suspect.jobs) == (BAD, 20, 20)
    assert (suspect.failed_jobs_elsewhere, suspect.inseparable_from) == (0, None)


def test_two_bad_nodes_are_both_named():
    jobs = list(background(random.Random(1)))
    for node, cause in (BAD, "cma-denied"), ("node13", "shm-space"):
        jobs += [summary(node, cause, user=f"u{number % 6}") for number in range(25)]
    assert sorted(named(jobs)) == [(BAD, "cma-denied"), ("node13", "shm-space")]


@pytest.mark.parametrize(
    "series",
    [{"array": "12", "user": "u1"}, {"user": "newcomer"}, {"name": "sweep", "user": "u1"}],
)
@pytest.mark.parametrize("nodes", [[BAD], [BAD] * 9 + ["node08"]])
def test_one_users_bug_is_not_the_fault_of_its_node(series, nodes):
    repeats = [summary(nodes[number % len(nodes)], "cma-denied", **series) for number in range(60)]
    assert named([*background(random.Random(2)), *repeats]) == []


def test_an_array_that_fails_on_one_node_only_names_it():
    tasks = [summary(x, "cma-denied" if x == BAD else None, array="12") for x in NODES[:8] * 6]
    assert named(tasks) == [(BAD, "cma-denied")]


def test_the_nodes_of_wide_jobs_are_not_suspect_because_wide_jobs_fail():
    wide = [summary(NODES[:8], "adapter-limit", user=f"u{number}") for number in range(30)]
    assert named([*background(random.Random(3)), *wide]) == []


@pytest.mark.parametrize(
    ("blamed", "node", "twin"), [(None, BAD, "node08"), ("node08", "node08", None)]
)
def test_nodes_that_always_run_together_are_told_apart_only_by_messages(blamed, node, twin):
    jobs = [summary(NODES[2 * place : 2 * place + 2]) for place in (0, 1, 2, 4, 5) * 10]
    jobs += [summary([BAD, "node08"], "cma-denied", blamed_nodes=blamed) for _ in range(10)]
    (suspect,) = suspect_nodes(jobs)
    assert (suspect.node, suspect.inseparable_from) == (node, twin)


def test_without_healthy_jobs_a_node_is_compared_with_other_failures():
    failed = [job for job in background(random.Random(4)) if job.cause]
    assert named(failed) == []
    (suspect,) = suspect_nodes(failed + [summary(BAD, "cma-denied", user="u1")] * 15)
    assert (suspect.node, suspect.compared_with) == (BAD, "failed jobs")


def test_with_nothing_to_compare_a_node_is_only_mentioned():
    jobs = [summary(BAD, "cma-denied")] * 15 + [summary(None)] * 100
    assert (named(jobs), uncompared_nodes(jobs)) == ([], [("cma-denied", BAD, 15)])


def test_a_version_is_compared_with_others_of_its_kind():
    rng = random.Random(5)
    jobs = list(background(rng))
    for job in jobs:
        job.stack = {"openmpi": rng.choice(["4.1.5"] * 8 + ["5.0.1"])}
        job.modules = [rng.choice(["hdf5/1.12", "hdf5/1.14"])]
        # Only this failure's message tells the version.
        job.stack |= {"ucx": "1.16"} if job.cause == "memlock-limit" else {}
    assert suspect_versions(jobs, []) == []
    for job in jobs[::2]:
        if job.stack["openmpi"] == "5.0.1":
            job.cause = "pmi-mismatch"
        elif job.modules == ["hdf5/1.14"]:
            job.cause = "file-locking"
    assert {(x.software, x.version, x.cause) for x in suspect_versions(jobs, [])} == {
        ("openmpi", "5.0.1", "pmi-mismatch"),
        ("module hdf5", "1.14", "file-locking"),
    }
