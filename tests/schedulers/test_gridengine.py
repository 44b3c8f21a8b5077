"""Jobs under a real Grid Engine. gridengine_jobs.sh runs them all at once, since each must wait."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.facilities import needs
from tests.facilities.guest import LAB, lab_part
from tests.support import ROOT, found, notes_named

MIB = 1 << 20
# The user may not be able to reach the checkout or its Python.
AS_THE_USER = r"""
set -e
mkdir /run/bin
cp -r "$1/src/mpidoctor" /run/bin/
cp "$2" /run/jobs.sh
gcc -o /run/takes "$1/tests/programs/takes.c"
mkdir /run/path
printf '#!/bin/sh\nexec /usr/bin/python3 -m mpidoctor "$@"\n' >/run/path/mpidoctor
chmod -R a+rX /run/bin /run/jobs.sh; chmod a+rx /run/path /run/path/mpidoctor /run/takes
cd /run/home
trap 'tar -C work -c . | setpriv --reuid "$(stat -c %u "$4")" tar -C "$4" -x --no-same-owner' EXIT
setpriv --reuid user --regid user --clear-groups env -i HOME=/run/home PYTHONPATH="/run/bin:$3" \
  PYTHONPYCACHEPREFIX=/run/home/bytecode PATH=/run/path:/usr/bin:/bin \
  bash -c '. /run/settings; . /run/jobs.sh'
"""


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    lab_part("gridengine")
    needs.program("mpirun.openmpi", "openmpi-bin")
    folder = tmp_path_factory.mktemp("gridengine")
    as_root = ["sudo", "-n"] if os.getuid() else []
    if as_root and subprocess.run(["sh", "-c", "sudo -n true"], capture_output=True).returncode:
        needs.missing("Grid Engine needs root, or sudo without a password")
    cluster = [
        "env",
        "-i",
        "PATH=/usr/bin:/bin",
        f"MPIDOCTOR_LAB={LAB}",
        "timeout",
        "-s",
        "KILL",
        "400",
        ROOT / "lab/gridengine",
    ]
    jobs = Path(__file__).with_name("gridengine_jobs.sh")
    script = ["bash", "-c", AS_THE_USER, "bash", ROOT, jobs, lab_part("python"), folder]
    done = subprocess.run([*as_root, *cluster, *script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


def told(work, name):
    return json.loads((work / f"{name}.json").read_text())


def first_command(document):
    return document["findings"][0]["remedies"][0]["command"]


def state(document, note_id="job-state"):
    return notes_named(document, note_id)[0]["text"]


@pytest.mark.reproduces("address-space-limit")
def test_a_refusal_under_h_vmem(work):
    document = told(work, "refused")
    assert found(document)[0] == ("address-space-limit", "likely")
    assert "Grid Engine sets it from the job's h_vmem=200M" in document["findings"][0]["summary"]
    assert first_command(document) == "#$ -l h_vmem=400M"
    assert "#SBATCH" not in json.dumps(document)


@pytest.mark.reproduces("address-space-limit")
def test_a_kill_for_the_sum_of_the_processes(work):
    document = told(work, "together")
    assert found(document) == [("address-space-limit", "confirmed")]
    values = document["findings"][0]["values"]
    assert values["used_bytes"] > values["limit_bytes"] == 200 * MIB
    assert first_command(document).startswith("#$ -l h_vmem=")


@pytest.mark.parametrize(
    ("name", "note", "words"),
    [("slow", "time-limit", "h_rt=2"), ("deleted", "job-cancelled", "qdel")],
)
def test_an_ending_from_outside_is_not_blamed_on_h_vmem(work, name, note, words):
    document = told(work, name)
    assert (found(document), document["job_failed"], document["ended_by"]) == ([], True, "outside")
    assert words in state(document, note)


def test_a_healthy_job_is_clean(work):
    document = told(work, "healthy")
    assert (found(document), document["job_failed"]) == ([], False)
    assert not notes_named(document, "output-not-found")
    assert "h_vmem=200M" in state(document)


def test_the_programs_own_error_is_not_blamed_on_h_vmem(work):
    document = told(work, "buggy")
    assert (found(document), document["ended_by"]) == ([], "program")


def test_a_running_job_and_its_own_output_file(work):
    document = told(work, "running")
    assert document["job_failed"] is None
    assert ": running" in state(document)
    assert not notes_named(document, "output-not-found")


def test_an_array_is_explained_by_the_task_that_failed(work):
    document = told(work, "array")
    assert found(document)[0] == ("address-space-limit", "likely")
    assert ".2 alone" in state(document, "job-array")
    assert "2 completed, 1 failed" in state(document, "job-array")
    assert (found(told(work, "array-task")), told(work, "array-task")["job_failed"]) == ([], False)


def test_a_job_that_cannot_start(work):
    assert """can't open output file "/absent/out\"""" in state(told(work, "misplaced"))


def test_an_unknown_job(work):
    assert "job 999: Grid Engine does not know it" in (work / "unknown").read_text()


@pytest.mark.reproduces("address-space-limit")
def test_run_names_h_vmem_as_the_origin(work):
    document = told(work, "run")
    assert found(document)[0] in [("address-space-limit", x) for x in ("likely", "confirmed")]
    assert "h_vmem=1500M, times its 2 slots" in document["findings"][0]["summary"]
    assert first_command(document) == "#$ -l h_vmem=3000M"


def test_a_refusal_of_unknown_size_points_to_h_vmem_too(work):
    finding = told(work, "rough")["findings"][0]
    assert finding["cause"] == "address-space-limit"
    assert "h_vmem=1500M" in json.dumps(finding["evidence"])


def test_the_request_and_the_time_left_inside_a_job(work):
    document = told(work, "small")
    assert found(document) == []
    assert document["memory"]["requested_bytes_per_node"] == 3000 * MIB
    assert document["memory"]["directive"].startswith("#$ -l mem_free=")
    seconds, nodes = (work / "left").read_text().split()
    assert 3000 < float(seconds) < 3600
    assert nodes == "1"
