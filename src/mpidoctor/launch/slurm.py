"""Ask Slurm about its configuration and about a job."""

from __future__ import annotations

import glob
import os
import re
import shutil

from mpidoctor.errors import InputError
from mpidoctor.knowledge.values import parse_amount
from mpidoctor.launch.process import ask
from mpidoctor.record.job import JobAccount

_SETTINGS = (
    "PropagateResourceLimits",
    "PropagateResourceLimitsExcept",
    "VSizeFactor",
    "MpiDefault",
)
_JOB_ID = re.compile(r"\d+(?:[_+]\d+)?(?:\.\w+)?", re.ASCII)


def configuration(srun: str) -> dict[str, str]:
    beside = os.path.join(os.path.dirname(srun), "scontrol")
    text = ask([beside if os.path.exists(beside) else "scontrol", "show", "config"], 5) or ""
    pairs = re.findall(r"^(\w+)\s+= (.*\S)", text, re.M)
    return {name: value for name, value in pairs if name in _SETTINGS and value != "(null)"}


def pmi_types(srun: str) -> list[str]:
    return re.findall(r"^(?:srun:)?\s+(\w+)$", ask([srun, "--mpi=list"], 5) or "", re.M)


def seconds_left() -> float | None:
    """Of the allocation that we run in, if there is one and it has an end."""
    job_id = os.environ.get("SLURM_JOB_ID")
    text = ask(["squeue", "--noheader", "--job", job_id, "--format=%L"], 5) if job_id else None
    left = re.match(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)\s", text or "")
    if not left:
        return None
    return sum(int(part or 0) * unit for part, unit in zip(left.groups(), (86400, 3600, 60, 1)))


def checked_job_id(text: str) -> str:
    if not _JOB_ID.fullmatch(text):
        raise InputError(f"{text!r} is not a Slurm job id, such as 1234 or 1234_5")
    return text.partition(".")[0]


def find_job(text: str) -> tuple[JobAccount | None, list[str]]:
    """What Slurm remembers of a job, and those of its output files that exist."""
    job_id = checked_job_id(text)
    shown = ask(["scontrol", "show", "job", job_id]) or ""
    fields = dict(re.findall(r"\b(JobState|NodeList|mem)=([^\s,][^\s]*?)(?=,[a-z]+=|\s)", shown))
    paths = re.findall(r"^\s*Std(?:Out|Err)=(.+)", shown, re.M)
    folders = [*re.findall(r"^\s*WorkDir=(.+)", shown, re.M), "."]
    rows = _accounting(job_id, "State,NodeList,ReqMem,MaxRSS")
    if rows and not paths:
        folders += [row[0] for row in _accounting(job_id, "WorkDir")[:1]]
        # Only Slurm 24.05 and later keep these.
        paths = [path for row in _accounting(job_id, "StdOut,StdErr", True)[:1] for path in row]
    found = [path for path in dict.fromkeys(paths) if os.path.isfile(path)]
    found = found or _files_named_after(job_id, folders)
    account = _account(job_id, fields, rows)
    if account is None and not found:
        reason = "Slurm does not know it" if shutil.which("scontrol") else "Slurm is not on PATH"
        raise InputError(f"job {job_id}: {reason}, and no slurm-{job_id}.out is in this folder")
    return account, found


def _accounting(job_id: str, columns: str, expand: bool = False) -> list[list[str]]:
    command = ["sacct", "-nP", "-j", job_id, "-o", columns, *["--expand-patterns"] * expand]
    rows = [line.split("|") for line in (ask(command) or "").splitlines()]
    return [row for row in rows if len(row) == columns.count(",") + 1]


def _files_named_after(job_id: str, folders: list[str]) -> list[str]:
    name = re.compile(rf"(?<!\d){re.escape(job_id)}(?!\d)")
    paths = (path for folder in folders for path in glob.glob(f"{glob.escape(folder)}/*{job_id}*"))
    named = (path for path in paths if name.search(os.path.basename(path)) and os.path.isfile(path))
    return sorted({os.path.realpath(path) for path in named})


def _account(job_id: str, fields: dict[str, str], rows: list[list[str]]) -> JobAccount | None:
    if not rows and "JobState" not in fields:
        return None
    state, nodes, requested, _ = rows[0] if rows else ("", "", "", "")
    peaks = [int(peak) for row in rows if (peak := parse_amount(row[3]))]
    nodes = nodes or fields.get("NodeList", "")
    return JobAccount(
        id=job_id,
        state=state.partition(" ")[0] or fields.get("JobState", ""),
        step_states=[row[0].partition(" ")[0] for row in rows[1:]],
        nodes=None if nodes in ("", "(null)", "None assigned") else nodes,
        requested_memory=requested or fields.get("mem"),
        peak_resident_bytes=max(peaks, default=None),
    )
