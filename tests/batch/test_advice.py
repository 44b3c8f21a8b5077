"""Origins, remedies, sizes and batch scripts, in the words of the job's own scheduler."""

import json
import sys

import msgspec
import pytest

from mpidoctor.detect.limits.origins import origin_of
from mpidoctor.diagnose.sentences import cures_in, write
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.probe.records.node import UNLIMITED, Limit
from mpidoctor.probe.resources import ADDRESS_SPACE, MEMLOCK
from mpidoctor.record import layout
from mpidoctor.record.allocation import Allocation
from mpidoctor.record.submission import Submission
from mpidoctor.schedulers.gridengine_limits import allocation_of
from tests.batch.reading import GIB
from tests.check.nodes import node
from tests.size.records import MIB, write_job

H_VMEM = allocation_of({"h_vmem": "2G", "s_vmem": "2G"}, 4, [], "mpi")
IN_SGE, IN_PBS = {"SGE_TASK_STEPSIZE": "undefined"}, {"PBS_ENVIRONMENT": "PBS_BATCH"}
LOW, SOFT = Limit(65536, 65536), Limit(GIB, UNLIMITED)


@pytest.mark.parametrize(
    ("resource", "limit", "marks", "submission", "words", "command"),
    [
        (
            ADDRESS_SPACE,
            Limit(8 * GIB, 8 * GIB),
            IN_SGE,
            {"allocation": H_VMEM},
            "h_vmem=2G",
            "#$ -l h_vmem=",
        ),
        # The script's own ulimit -v.
        (
            ADDRESS_SPACE,
            Limit(4 * GIB, 4 * GIB),
            IN_SGE,
            {"allocation": H_VMEM},
            "starting shell",
            "echo",
        ),
        (
            ADDRESS_SPACE,
            Limit(4 * GIB, 4 * GIB),
            IN_SGE,
            {"allocation": H_VMEM, "host": "n2"},
            "h_vmem",
            "#$",
        ),
        (MEMLOCK, LOW, IN_SGE, {}, "sge_execd", "qconf -mconf"),
        (MEMLOCK, LOW, IN_PBS, {}, "pbs_mom", "echo 'ulimit -l unlimited'"),
        (MEMLOCK, LOW, IN_PBS | {"PBS_NUM_PPN": "8"}, {}, "pbs_mom", "systemctl edit pbs_mom"),
        (MEMLOCK, LOW, {"LSB_JOBID": "41"}, {}, "sbatchd", "systemctl edit lsfd"),
        # A login node, and a rank that ssh started.
        (MEMLOCK, LOW, {}, {"allocation": Allocation("pbs")}, "starting shell", "echo '* -"),
        (
            MEMLOCK,
            LOW,
            {},
            {"allocation": Allocation("pbs"), "host": "n2"},
            "the daemon that",
            "echo '* -",
        ),
        (MEMLOCK, LOW, {}, {"launcher": "flux"}, "broker", "systemctl edit flux"),
        (
            ADDRESS_SPACE,
            SOFT,
            {},
            {"launcher": "flux"},
            "Flux passed",
            "flux run --rlimit=as=unlimited",
        ),
        (MEMLOCK, SOFT, {}, {"launcher": "flux"}, "soft limit", "ulimit -l"),
    ],
)
def test_where_a_limit_comes_from(resource, limit, marks, submission, words, command):
    limits, knowledge = {resource.name: limit}, load_knowledge()
    submission = Submission(**{"host": "n1", "limits": limits} | submission)
    origin = origin_of(resource, node(limits=limits, environment=marks), submission)
    assert words in write(origin, knowledge)
    assert next(cures_in(origin, knowledge)).command.startswith(command)


@pytest.mark.parametrize(
    ("clue", "refusal", "command"),
    [
        ("#$ -cwd", "#$ -l h_vmem=SIZE", "qsub -l mem_free=SIZE ..."),
        (
            "/var/spool/pbs/mom_priv/jobs/41.server.SC: line 9",
            "#PBS -l pvmem=SIZE",
            "qsub -l mem=SIZE ...",
        ),
        (
            "Sender: LSF System <lsfadmin@n1>",
            "#BSUB -v SIZE",
            "bsub -M SIZE -R 'rusage[mem=SIZE]' ...",
        ),
    ],
)
def test_a_log_alone_shows_the_scheduler(call, tmp_path, clue, refusal, command):
    (tmp_path / "log").write_text(f"{clue}\nmalloc: Cannot allocate memory\n")
    findings = json.loads(call("explain", "--json", "log")[1])["findings"]
    commands = [remedy["command"] or "" for each in findings for remedy in each["remedies"]]
    assert {refusal, command} <= set(commands)
    assert not any("sbatch" in each.lower() or "srun" in each for each in commands)


@pytest.mark.parametrize("bad", [{"bytes": 0}, {"bytes": "x"}, {"units": 1e308}, {"units": -1}])
def test_a_bad_request_in_a_record_leaves_it_readable(call, tmp_path, bad):
    report = {"limits": {"address_space": Limit(GIB, GIB)}}
    write_job(tmp_path / "r", [100 * MIB], report=report)
    path = tmp_path / "r" / layout.MANIFEST
    manifest = json.loads(path.read_text())
    option = msgspec.to_builtins(H_VMEM.options[0]) | bad
    manifest["submission"]["allocation"] = {"scheduler": "sge", "options": [option]}
    path.write_text(json.dumps(manifest))
    assert json.loads(call("explain", "--json", "r")[1])["memory"]["peak_bytes_per_node"]


def test_a_users_folder_of_job_scripts_shows_no_scheduler(call, tmp_path):
    (tmp_path / "log").write_text("/home/u/job_scripts/2nodes.sh\nmalloc: Cannot allocate memory\n")
    assert "sbatch --mem=SIZE" in call("explain", "--json", "log")[1]


@pytest.mark.parametrize(
    ("marks", "options", "lines"),
    [
        (IN_PBS, [], ["#PBS -l select=2:ncpus=4:mpiprocs=4:mem=1100mb"]),
        (IN_SGE, [], ["#$ -pe ENVIRONMENT 8", "#$ -l mem_free=275M"]),
        ({}, ["--scheduler", "torque"], ["#PBS -l nodes=2:ppn=4", "#PBS -l mem=2200mb"]),
        (IN_SGE, ["--scheduler", "flux"], ["#flux: --nodes=2 --exclusive"]),
        (
            {"LSB_JOBID": "4"},
            [],
            ['#BSUB -n 8 -R "span[ptile=4]"', '#BSUB -M 1100MB -R "rusage[mem=1100MB]"'],
        ),
    ],
)
def test_size(call, tmp_path, marks, options, lines):
    report = {"environment": marks}
    records = [write_job(tmp_path / str(n), [1600 * MIB // n] * n, report=report) for n in (2, 4)]
    out = call("size", *records, "--for-ranks", 8, "--ranks-per-node", 4, *options)[1]
    assert [line.strip() for line in out.splitlines() if line.strip().startswith("#")] == lines


@pytest.mark.parametrize(
    ("submitter", "directive"),
    [
        ("qsub -q short", "#PBS -l select=2"),
        ("qsub", "#$ -pe mpi 8"),
        ("bsub", "#BSUB -n 8"),
        ("flux batch -N2", "# flux: -t 1h"),
    ],
)
def test_a_submitter_is_refused_with_a_script_to_submit(
    call, stand_in, tmp_path, monkeypatch, submitter, directive
):
    stand_in(submitter.split()[0], {}, otherwise=">queued")
    (tmp_path / "job.sh").write_text(f"{directive}\n#SBATCH -N2\nmpirun ./app\n")
    words = ["run", "--out", "r", "--", *submitter.split(), "job.sh"]
    monkeypatch.setattr(sys, "argv", ["mpidoctor", *words])
    _, out, err = call(*words)
    assert out.splitlines()[:2] == ["#!/bin/bash", directive]
    assert out.endswith("-m mpidoctor run --out r -- bash job.sh\n")
    assert "Nothing was run or queued" in err
    assert not (tmp_path / "queued").exists()


def test_a_submitter_without_a_script(call, stand_in):
    stand_in("bsub", {})
    assert "inside the job's script" in call("run", "--", "bsub", "-n", "8", "mpirun", "./app")[2]


def test_a_batch_script_is_kept_off_the_login_node(call, stand_in, tmp_path, monkeypatch):
    stand_in("qsub", {})
    (tmp_path / "pbs.conf").touch()
    monkeypatch.setenv("PBS_CONF_FILE", str(tmp_path / "pbs.conf"))
    (tmp_path / "job.sh").write_text("#!/bin/sh\n#$ -cwd\n#PBS -l select=2\n>ran\n")
    _, out, err = call("run", "--", "sh", "job.sh")
    assert "#PBS -l select=2" in out
    assert "give it to qsub" in err
    assert not (tmp_path / "ran").exists()
