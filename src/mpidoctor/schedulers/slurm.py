"""Slurm, through scontrol, squeue, sacct and srun."""

from __future__ import annotations

import os
import re
import shutil
from typing import TYPE_CHECKING

from mpidoctor.errors import InputError
from mpidoctor.schedulers.scheduler import EndedJob, FoundJob, RunningJob, Scheduler
from mpidoctor.schedulers.tools import tool_output

# These need msgspec, for which a job's start would wait.
if TYPE_CHECKING:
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
_CONFIGURATION_FILES = (
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/run/slurm/conf/slurm.conf",
)


class Slurm(Scheduler):
    batch_command = "sbatch"
    submitters = ("sbatch", "salloc")
    launchers = ("srun",)
    job_variable = "SLURM_JOB_ID"
    can_watch_submitted = True

    def find_job(self, job_id: str) -> FoundJob:
        from mpidoctor.schedulers.slurm_account import telling_part
        from mpidoctor.schedulers.slurm_jobs import jobs_with_id
        from mpidoctor.schedulers.slurm_output import files_named_after, output_files

        job_id = _without_step(job_id)
        jobs = jobs_with_id(job_id)
        if job_id == os.environ.get("SLURM_JOB_ID"):
            # One task has the number of its whole array, and its script or epilog means the task.
            jobs = [job for job in jobs if job.number == job_id or not job.task]
        if not jobs:
            if found := files_named_after(job_id, ["."]):
                return FoundJob(None, found)
            reason = (
                "Slurm does not know it" if shutil.which("scontrol") else "Slurm is not on PATH"
            )
            raise InputError(f"job {job_id}: {reason}, and no slurm-{job_id}.out is in this folder")
        job, account = telling_part(jobs)
        # The script of a heterogeneous job runs in its first component.
        writers = jobs_with_id(f"{job.parent}+0")[:1] if job.is_component else [job]
        return FoundJob(account, [path for each in writers for path in output_files(each)])

    def jobs_since(self, since: float) -> list[EndedJob]:
        from mpidoctor.schedulers.slurm_listing import ended_jobs

        return list(ended_jobs(since))

    def find_running_job(self, job_id: str) -> RunningJob:
        wanted = _without_step(job_id)
        rows = _queued(wanted, "%i %A %T %D %U")
        if "+" in wanted:  # squeue lists all components, whichever is named.
            rows = [row for row in rows if row[0] == wanted]
        if not rows:
            raise InputError(f"job {wanted} is not running; for a past job use: explain --job")
        shown, number, state, _, user = rows[0]
        if len(rows) > 1 and "+" not in shown:
            task = next((row[0] for row in rows if row[2] == "RUNNING"), f"{wanted}_0")
            raise InputError(f"job {wanted} is an array; name one task, such as {task}")
        if state != "RUNNING":
            raise InputError(f"job {wanted} is {state.lower()}, not running")
        if user != str(os.getuid()):
            raise InputError(f"job {wanted} belongs to another user")
        # A step of its own, so that ending it leaves the job's steps alone.
        options = ["--overlap", "--ntasks-per-node=1", "--cpus-per-task=1", "--job-name=mpidoctor"]
        parts: list[str] = []
        for name, _, _, nodes, _ in rows:
            group = [f"--het-group={name.partition('+')[2]}"] if "+" in name else []
            parts += [":", *group, f"--nodes={nodes}", f"--ntasks={nodes}", *options]
        # srun takes only the first component's number.
        number = shown.partition("+")[0] if "+" in shown else number
        return RunningJob(number, ["srun", f"--jobid={number}", "--mpi=none", *parts[1:]])

    def is_outside_allocation(self) -> bool:
        files = [os.environ.get("SLURM_CONF", ""), *_CONFIGURATION_FILES]
        is_cluster = any(map(os.path.isfile, files)) and shutil.which("sbatch") is not None
        return is_cluster and "SLURM_JOB_ID" not in os.environ

    def seconds_left(self) -> float | None:
        job_id = os.environ.get("SLURM_JOB_ID")
        if not job_id:
            return None
        # The number of one task also selects the rest of its array.
        text = next((left for number, left in _queued(job_id, "%A %L", 5) if number == job_id), "")
        left = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", text)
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
        raise InputError(f"{text!r} is not a Slurm job id, such as 1234, 1234_5 or 1234+1")
    return text.partition(".")[0]


def _queued(job_id: str, fields: str, timeout: float = 20) -> list[list[str]]:
    command = ["squeue", "--noheader", f"--jobs={job_id}", f"--format={fields}"]
    rows = [line.split() for line in (tool_output(command, timeout) or "").splitlines()]
    return sorted(row for row in rows if len(row) == len(fields.split()))
