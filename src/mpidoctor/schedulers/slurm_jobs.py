"""Slurm's jobs as sacct and scontrol list them. An array's task is one, and so is a component."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from mpidoctor.schedulers.tools import tool_output

# The name goes last, since it may hold the separator.
_COLUMNS = "JobID,JobIDRaw,State,NodeList,ReqMem,AllocTRES,User,End,NCPUS"
_COLUMNS += ",NNodes,NTasks,MaxRSS,TRESUsageInTot,JobName"
_NO_NODES = ("(null)", "None assigned")
_UNFINISHED = ("PENDING", "RUNNING", "REQUEUED", "SUSPENDED")


class Step(NamedTuple):
    """As sacct prints it."""

    # A number, "batch", "extern" or "interactive".
    id: str
    name: str
    state: str
    nodes: str
    tasks: str
    largest_task: str
    all_tasks: str


@dataclass
class SlurmJob:
    # Such as 1234, 1234_5, 1234_[6-9] for tasks that never began, or 1234+1.
    id: str
    # What SLURM_JOB_ID and %j stand for.
    number: str
    state: str
    name: str = ""
    user: str = ""
    nodes: str = ""
    cpus: str = ""
    requested_memory: str = ""
    # More than the request where a job was given more CPUs than it asked for.
    allocated_memory: str = ""
    end: str = ""
    steps: list[Step] = field(default_factory=list)
    # Empty once the controller has forgotten the job. The files' names may hold patterns.
    folder: str = ""
    outputs: list[str] = field(default_factory=list)

    @property
    def parent(self) -> str:
        """The id of the whole array or heterogeneous job."""
        return re.split(r"[_+]", self.id)[0]

    @property
    def task(self) -> str:
        return self.id.partition("_")[2]

    @property
    def is_component(self) -> bool:
        return "+" in self.id


def jobs_with_id(job_id: str) -> list[SlurmJob]:
    """Return the job, or each task or component of it, from the database and the controller."""
    jobs = {job.number: job for job in accounted_jobs("-j", job_id)}
    for shown in _shown_jobs(job_id):
        job = jobs.get(shown.number)
        if job is None or job.id != shown.id:
            jobs[shown.number] = shown
            continue
        job.folder, job.outputs = shown.folder, shown.outputs
        # The database hears of a change some seconds later.
        if job.state in _UNFINISHED:
            job.state, job.nodes, job.end = shown.state, shown.nodes, shown.end
    return sorted(jobs.values(), key=lambda job: [int(x) for x in re.findall(r"\d+", job.id)])


def accounted_jobs(*selection: str, timeout: float = 20) -> list[SlurmJob]:
    """Return the jobs that these options of sacct select, with their steps."""
    jobs: dict[str, SlurmJob] = {}
    names = _COLUMNS.split(",")
    listed = tool_output(["sacct", "-nP", *selection, "-o", _COLUMNS], timeout)
    for line in (listed or "").splitlines():
        row = dict(zip(names, line.split("|", len(names) - 1)))
        if len(row) < len(names) or not row["JobID"][:1].isdecimal():
            continue
        job_id, _, step_id = row["JobID"].partition(".")
        # Such as "CANCELLED by 1000".
        state = row["State"].partition(" ")[0]
        if not step_id:
            jobs[job_id] = SlurmJob(
                id=job_id,
                number=row["JobIDRaw"],
                state=state,
                name=row["JobName"],
                user=row["User"],
                nodes="" if row["NodeList"] in _NO_NODES else row["NodeList"],
                cpus=row["NCPUS"],
                requested_memory=row["ReqMem"],
                allocated_memory=_memory_in(row["AllocTRES"]),
                end=row["End"],
            )
        elif job_id in jobs:
            sizes = (row["NNodes"], row["NTasks"], row["MaxRSS"], _memory_in(row["TRESUsageInTot"]))
            jobs[job_id].steps.append(Step(step_id, row["JobName"], state, *sizes))
    return list(jobs.values())


def accounted_text(job: SlurmJob, column: str) -> str:
    """Return the first line of a column of free text; nothing if this release lacks the column."""
    job_id = job.parent if "[" in job.id else job.id
    return (tool_output(["sacct", "-nP", "-X", "-j", job_id, "-o", column]) or "").split("\n")[0]


def _shown_jobs(job_id: str) -> list[SlurmJob]:
    shown = tool_output(["scontrol", "show", "job", job_id]) or ""
    return [_shown_job(text) for text in re.findall(r"^JobId=\d.*(?:\n .*)*", shown, re.M)]


def _shown_job(text: str) -> SlurmJob:
    ids, _, rest = text.partition(" JobName=")
    name, _, rest = rest.partition("\n")
    # The first of each, since a comment or a path further down may hold any words.
    fields = dict(reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", f"{ids} {rest}")))
    job_id = fields["JobId"]
    if "ArrayTaskId" in fields:
        tasks = fields["ArrayTaskId"]
        job_id = f"{fields.get('ArrayJobId')}_{tasks if tasks.isdecimal() else f'[{tasks}]'}"
    elif "HetJobOffset" in fields:
        job_id = f"{fields.get('HetJobId')}+{fields['HetJobOffset']}"
    nodes = fields.get("NodeList", "")
    return SlurmJob(
        id=job_id,
        number=fields["JobId"],
        state=fields.get("JobState", ""),
        name=name,
        user=fields.get("UserId", "").partition("(")[0],
        nodes="" if nodes in _NO_NODES else nodes,
        requested_memory=_memory_in(fields.get("ReqTRES") or fields.get("TRES", "")),
        allocated_memory=_memory_in(fields.get("AllocTRES", "")),
        end=fields.get("EndTime", ""),
        folder="".join(re.findall(r"^ +WorkDir=(.+)", rest, re.M)[:1]),
        outputs=re.findall(r"^ +Std(?:Out|Err)=(.+)", rest, re.M),
    )


def _memory_in(resources: str) -> str:
    """Return the size in a list such as "cpu=2,mem=250M,node=1"."""
    found = re.search(r"(?:^|,)mem=([^,]+)", resources)
    return found[1] if found else ""
