import json
import os
import subprocess

import pytest

from tests.support import mpidoctor


@pytest.fixture
def differences(tmp_path):
    def compare(good, bad):
        for name, (command, variables) in ("good", good), ("bad", bad):
            mpidoctor(
                "run", "--out", tmp_path / name, "--", *command, env={**os.environ, **variables}
            )
        done = mpidoctor("explain", "--json", tmp_path / "bad", "--against", tmp_path / "good")
        return json.loads(done.stdout)["differences"]

    return compare


def test_equal_runs_differ_in_nothing(differences, openmpi):
    job = ([*openmpi.launcher, "-np", "2", openmpi.build("faulty")], {})
    assert differences(job, job) == []


def test_the_limit_at_fault_comes_before_other_differences(differences, mpich):
    job = [*mpich.launcher, "-np", "2", mpich.build("faulty"), "descriptors", "200"]
    bad = (["prlimit", "--nofile=100", "--stack=4000000", *job], {"UCX_LOG_LEVEL": "warn"})
    found = differences((job, {}), bad)
    assert (found[0]["what"], found[0]["bad"]) == ("open_files", "100")
    assert {each["what"] for each in found[1:]} == {"stack_size", "UCX_LOG_LEVEL"}


def test_another_version_of_a_library_comes_first(differences, mpich, tmp_path):
    job, runs = [*mpich.launcher, "-np", "2", mpich.build("faulty")], []
    for version in ("1.0", "1.1"):
        library = tmp_path / f"libsolver.so.{version}"
        source = "int solve(void) { return 0; }"
        subprocess.run(
            ["cc", "-shared", "-xc", "-", "-o", library], input=source, text=True, check=True
        )
        runs.append(([*job[:3], "env", f"LD_PRELOAD={library}", *job[3:]], {}))
    first = differences(*runs)[0]
    assert (first["what"], first["good"][-3:], first["bad"][-3:]) == (
        "library libsolver",
        "1.0",
        "1.1",
    )
