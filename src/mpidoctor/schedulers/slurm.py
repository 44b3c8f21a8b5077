"""Slurm, through scontrol, squeue, sacct and srun."""

from __future__ import annotations

import glob
import math
import os
import re
import shutil
from typing import TYPE_CHECKING

from mpidoctor.errors import InputError
from mpidoctor.knowledge.values import parse_amount
from mpidoctor.schedulers.scheduler import FoundJob, RunningJob, Scheduler
from mpidoctor.schedulers.tools import tool_output

# These need msgspec, for which a job's start would wait.
if TYPE_CHECKING:
    from mpidoctor.record.job import JobAccount
    from mpidoctor.record.submission import Submission

# Whether Slurm itself ends a job that holds more than it asked for, and how it counts.
_ACCOUNTING = ("JobAcctGatherType", "JobAcctGatherParams", "JobAcctGatherFrequency")
_SETTINGS = (
    "PropagateResourceLimits",
    "PropagateResourceLimitsExcept",
    "VSizeFactor",
    "MpiDefault",
    *_ACCOUNTING,
)
_JOB_ID = re.compile(r"\d+(?:[_+]\d+)?(?:\.\w+)?", re.ASCII)
_JOB_FIELD = re.compile(r"\b(JobState|NodeList|mem)=([^\s,][^\s]*?)(?=,[a-z]+=|\s)")
_CONFIGURATION_FILES = (
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/run/slurm/conf/slurm.conf",
)


class Slurm(Scheduler):
    batch_command = "sbatch"
    submitters = ("sbatch", "salloc")
    launchers = ("srun",)

    def find_job(self, job_id: str) -> FoundJob:
        job_id = _without_step(job_id)
        shown = tool_output(["scontrol", "show", "job", job_id]) or ""
        fields = dict(_JOB_FIELD.findall(shown))
        paths = re.findall(r"^\s*Std(?:Out|Err)=(.+)", shown, re.M)
        folders = [*re.findall(r"^\s*WorkDir=(.+)", shown, re.M), "."]
        rows = _sacct(job_id, "State,NodeList,ReqMem,MaxRSS")
        if rows and not paths:
            folders += [row[0] for row in _sacct(job_id, "WorkDir")[:1]]
            # Only Slurm 24.05 and later keep these.
            files = _sacct(job_id, "StdOut,StdErr", "--expand-patterns")
            paths = files[0] if files else []
        found = [path for path in dict.fromkeys(paths) if os.path.isfile(path)]
        found = found or _files_named_after(job_id, folders)
        accounting = _accounting(job_id, fields, rows)
        if accounting is None and not found:
            reason = (
                "Slurm does not know it" if shutil.which("scontrol") else "Slurm is not on PATH"
            )
            raise InputError(f"job {job_id}: {reason}, and no slurm-{job_id}.out is in this folder")
        return FoundJob(accounting, found)

    def find_running_job(self, job_id: str) -> RunningJob:
        wanted = _without_step(job_id)
        answer = tool_output(["squeue", "--noheader", f"--jobs={wanted}", "--format=%A %T %D %U"])
        rows = [line.split() for line in (answer or "").splitlines()]
        if not rows or len(rows[0]) != 4:
            raise InputError(f"job {wanted} is not running; for a past job use: explain --job")
        if len(rows) > 1:
            raise InputError(f"job {wanted} is an array; name one task, such as {wanted}_0")
        number, state, nodes, user = rows[0]
        if state != "RUNNING":
            raise InputError(f"job {wanted} is {state.lower()}, not running")
        if user != str(os.getuid()):
            raise InputError(f"job {wanted} belongs to another user")
        # A step of its own, so that ending it leaves the job's steps alone.
        step = ["srun", f"--jobid={number}", "--overlap", f"--nodes={nodes}", f"--ntasks={nodes}"]
        step += ["--ntasks-per-node=1", "--cpus-per-task=1", "--mpi=none", "--job-name=mpidoctor"]
        return RunningJob(number, step)

    def is_outside_allocation(self) -> bool:
        files = [os.environ.get("SLURM_CONF", ""), *_CONFIGURATION_FILES]
        is_cluster = any(map(os.path.isfile, files)) and shutil.which("sbatch") is not None
        return is_cluster and "SLURM_JOB_ID" not in os.environ

    def seconds_left(self) -> float | None:
        job_id = os.environ.get("SLURM_JOB_ID")
        if not job_id:
            return None
        text = tool_output(["squeue", "--noheader", "--job", job_id, "--format=%L"], 5)
        left = re.match(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)\s", text or "")
        if not left:
            return None
        days, hours, minutes, seconds = (int(part or 0) for part in left.groups())
        return 86400 * days + 3600 * hours + 60 * minutes + seconds

    def allocated_nodes(self) -> int | None:
        count = os.environ.get("SLURM_JOB_NUM_NODES", "")
        return int(count) if count.isdecimal() else None

    def read_directives(self, script: str) -> list[str]:
        return re.findall(r"^#SBATCH\b.*", script, re.M)

    def waiting_command(self, words: list[str]) -> list[str]:
        if os.path.basename(words[0]) == "sbatch" and not {"-W", "--wait"} & set(words):
            return [words[0], "--wait", *words[1:]]
        return words

    def submitted_job_id(self, output: bytes) -> str | None:
        found = re.match(rb"(?:Submitted batch job )?(\d+)", output)
        return found[1].decode() if found else None

    def with_configuration(self, submission: Submission) -> Submission:
        from msgspec.structs import replace

        srun = submission.launcher_path
        if submission.launcher == "srun" and srun:
            sibling = os.path.join(os.path.dirname(srun), "scontrol")
            settings = _configuration(sibling if os.path.exists(sibling) else "scontrol", _SETTINGS)
            return replace(submission, slurm=settings, pmi_types=_pmi_types(srun))
        if "SLURM_JOB_ID" in os.environ:
            return replace(submission, slurm=_configuration("scontrol", _ACCOUNTING))
        return submission


def _configuration(scontrol: str, names: tuple[str, ...]) -> dict[str, str]:
    text = tool_output([scontrol, "show", "config"], 5) or ""
    pairs = re.findall(r"^(\w+)\s+= (.*\S)", text, re.M)
    return {name: value for name, value in pairs if name in names and value != "(null)"}


def _pmi_types(srun: str) -> list[str]:
    text = tool_output([srun, "--mpi=list"], 5) or ""
    return re.findall(r"^(?:srun:)?\s+(\w+)$", text, re.M)


def _without_step(text: str) -> str:
    """Return the job's part of an id such as 1234_5.0. Raise InputError if it is no id."""
    if not _JOB_ID.fullmatch(text):
        raise InputError(f"{text!r} is not a Slurm job id, such as 1234 or 1234_5")
    return text.partition(".")[0]


def _sacct(job_id: str, columns: str, *options: str) -> list[list[str]]:
    command = ["sacct", "-nP", "-j", job_id, "-o", columns, *options]
    rows = [line.split("|") for line in (tool_output(command) or "").splitlines()]
    return [row for row in rows if len(row) == columns.count(",") + 1]


def _files_named_after(job_id: str, folders: list[str]) -> list[str]:
    name = re.compile(rf"(?<!\d){re.escape(job_id)}(?!\d)")
    paths = (path for folder in folders for path in glob.glob(f"{glob.escape(folder)}/*{job_id}*"))
    named = (path for path in paths if name.search(os.path.basename(path)) and os.path.isfile(path))
    return sorted({os.path.realpath(path) for path in named})


def _accounting(job_id: str, fields: dict[str, str], rows: list[list[str]]) -> JobAccount | None:
    from mpidoctor.record.job import JobAccount
    from mpidoctor.record.nodesets import expand_nodes
    from mpidoctor.schedulers import slurm_memory

    if not rows and "JobState" not in fields:
        return None
    state, nodes, requested, _ = rows[0] if rows else ("", "", "", "")
    peaks = [int(peak) for row in rows if 0 < (peak := parse_amount(row[3]) or 0) < math.inf]
    nodes = nodes or fields.get("NodeList", "")
    nodes = "" if nodes in ("(null)", "None assigned") else nodes
    steps = _sacct(job_id, slurm_memory.COLUMNS) if rows else []
    count = len(expand_nodes(nodes))
    requested = requested or fields.get("mem", "")
    return JobAccount(
        id=job_id,
        state=state.partition(" ")[0] or fields.get("JobState", ""),
        step_states=[row[0].partition(" ")[0] for row in rows[1:]],
        nodes=nodes or None,
        requested_memory=requested or None,
        peak_resident_bytes=max(peaks, default=None),
        requested_bytes_per_node=slurm_memory.request_per_node(requested, count, steps),
        peak_bytes_per_node=slurm_memory.peak_per_node(steps),
        peak_bytes_largest_rank=slurm_memory.largest_rank(steps),
    )
