"""A Slurm job's output files, among those of other jobs."""

import os
from datetime import datetime

import pytest

from mpidoctor.schedulers import slurm_output
from mpidoctor.schedulers.slurm_jobs import SlurmJob

END = "2026-03-01T10:00:00"
PLAIN, TASK = ("12", "12"), ("12_3", "15")


@pytest.fixture
def outputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def find(ids, files, state="FAILED", seconds_late=0, **columns):
        for name in files:
            (tmp_path / name).touch()
            os.utime(name, (datetime.fromisoformat(END).timestamp() + seconds_late,) * 2)
        columns["WorkDir"] = str(tmp_path)
        monkeypatch.setattr(slurm_output, "accounted_text", lambda _, name: columns.get(name, ""))
        job = SlurmJob(*ids, state, name="a[1]", user="ann", end=END)
        return [os.path.basename(path) for path in slurm_output.output_files(job)]

    return find


@pytest.mark.parametrize(
    ("ids", "pattern", "own", "other"),
    [
        (PLAIN, "%x-%u-%4j", "a[1]-ann-0012", "a1-ann-0012"),
        (PLAIN, "%j.%N", "12.host", "120.host"),
        (PLAIN, "100%%-%A", "100%-12", "100%-13"),
        (TASK, "%A-%3a", "12-003", "12-004"),
        (TASK, "%j.out", "15.out", "12.out"),
    ],
)
def test_a_pattern_gives_the_jobs_file_alone(outputs, ids, pattern, own, other):
    assert outputs(ids, [own, other], StdOut=pattern) == [own]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sbatch job.sh", "from script"),
        ("sbatch -ofrom-line job.sh -o result", "from-line"),
        ("sbatch --output from-line --wrap app -o result", "from-line"),
    ],
)
def test_the_command_line_goes_before_the_script(outputs, tmp_path, line, expected):
    (tmp_path / "job.sh").write_text('#!/bin/sh\n##SBATCH -e result\n#SBATCH -o "from script"\n')
    assert outputs(PLAIN, ["from script", "from-line", "result"], SubmitLine=line) == [expected]


def test_a_file_that_a_later_job_wrote_is_left(outputs):
    assert outputs(PLAIN, ["job.out"], StdOut="job.out", seconds_late=5) == ["job.out"]
    assert outputs(PLAIN, ["job.out"], StdOut="job.out", seconds_late=5000) == []


def test_a_search_by_id_leaves_other_tasks_alone(outputs):
    files = ["x-12_3.log", "x-12_30.log", "x-12_4.log", "x-3.log"]
    assert outputs(("3", "3"), files) == ["x-3.log"]
    assert outputs(TASK, files) == ["x-12_3.log"]
    # The last task's number is that of the whole array.
    assert outputs(("12_4", "12"), files) == ["x-12_4.log"]
