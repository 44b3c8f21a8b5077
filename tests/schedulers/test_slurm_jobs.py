"""`jobs --since` on a real slurmdbd, where n2 may open only 200 files."""

import json
import shutil
import sys

import pytest

from tests.facilities.slurm_accounting import running_accounted_slurm
from tests.jobs.made import counts
from tests.support import mpidoctor

OPEN_FILES = f"""#!{sys.executable} -IS
#SBATCH --mem=50
import os
print("opened", len([os.open("/dev/null", os.O_RDONLY) for _ in range(300)]))
"""
COUNTING_SACCT = '#!/bin/sh\necho >> "$0.calls"\nexec {} "$@"\n'


@pytest.mark.parametrize("release", [pytest.param("22.05", marks=pytest.mark.long), "24.11"])
def test_a_days_jobs_name_the_node_with_the_low_limit(release, tmp_path):
    (tmp_path / "job.py").write_text(OPEN_FILES)
    with running_accounted_slurm(release, ["--nofile=200"]) as slurm:
        ids = [
            slurm.submit("-w", node, *files, "job.py", cwd=tmp_path)
            for files in [[], ["-o", "%x-%j.txt", "-e", "%x-%j.errors"]] * 4
            for node in ("n1", "n2")
        ]
        bug = ["--mem=50", "--wrap", "echo FATAL: the widget $SLURM_JOB_ID is stale; exit 1"]
        array = slurm.submit("-w", "n1", "-a", "1-8", *bug, cwd=tmp_path)
        silent = slurm.submit("-N", "2", "-o", "/dev/null", "--mem=50", "--wrap", "true")
        slurm.await_accounts(*ids, array, silent)
        sacct = tmp_path / "sacct"
        sacct.write_text(COUNTING_SACCT.format(shutil.which("sacct", path=slurm.env["PATH"])))
        sacct.chmod(0o755)
        env = {**slurm.env, "PATH": f"{tmp_path}:{slurm.env['PATH']}"}
        done = mpidoctor("jobs", "--since", "1d", "--json", env=env)
    result = json.loads(done.stdout)
    tasks = [f"{array}_{task}" for task in range(1, 9)]
    assert sorted(job["id"] for job in result["jobs"]) == sorted([*ids, *tasks, silent])
    assert counts(result) == {"open-files-limit": 8, "unrecognised": 8}
    told = [(x["node"], x["cause"], x["failed_jobs"], x["jobs"]) for x in result["suspect_nodes"]]
    assert told == [("n2", "open-files-limit", 8, 9)]
    assert result["causes"][0]["jobs_with_node_hours"] == 8
    assert (result["totals"]["succeeded"], result["totals"]["without_output"]) == (9, 1)
    assert len((tmp_path / "sacct.calls").read_text()) <= 6
    # The same jobs, found by their files, are not counted again.
    (tmp_path / "day.json").write_text(done.stdout)
    merged = json.loads(mpidoctor("jobs", "--json", tmp_path / "day.json", tmp_path).stdout)
    assert merged["jobs"] == result["jobs"]
