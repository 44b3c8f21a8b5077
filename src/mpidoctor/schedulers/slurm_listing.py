"""All the jobs that Slurm has accounted for since some time, from a few calls of sacct."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from datetime import datetime
from functools import cache

from mpidoctor.errors import InputError
from mpidoctor.schedulers.scheduler import EndedJob
from mpidoctor.schedulers.slurm_account import telling_part
from mpidoctor.schedulers.slurm_jobs import SlurmJob, accounted_jobs
from mpidoctor.schedulers.slurm_output import stated_files
from mpidoctor.schedulers.tools import tool_answer, tool_output

_SECONDS_FOR_A_CALL = 600
_TIMES = "End,ElapsedRaw"
_SACCT = ["env", "SLURM_TIME_FORMAT=standard", "sacct", "-nP", "-X"]


def ended_jobs(since: float) -> Iterator[EndedJob]:
    """Yield those that have ended. A heterogeneous job is one, and so is an array's task."""
    start = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(since))
    selection = ["--allusers", "--starttime", start, "--endtime", "now"]

    @cache
    def column(name: str) -> dict[str, str]:
        """Return it by job number. Free text needs a call of its own; an old release has none."""
        listed = tool_output([*_SACCT, *selection, "-o", f"JobIDRaw,{name}"], _SECONDS_FOR_A_CALL)
        return dict(re.findall(r"^(\d+)\|(.*)", listed or "", re.M))

    def text(job: SlurmJob, name: str) -> str:
        return column(name).get(job.number, "")

    jobs = accounted_jobs(*selection, timeout=_SECONDS_FOR_A_CALL)
    if not (jobs and column(_TIMES)):
        _require_accounting(selection)
    parts_by_id: dict[str, list[SlurmJob]] = {}
    for job in jobs:
        parts_by_id.setdefault(job.parent if job.is_component else job.id, []).append(job)
    for parts in parts_by_id.values():
        job, account = telling_part(parts)
        end, _, elapsed = text(job, _TIMES).partition("|")
        if not (job.nodes and end[:1].isdecimal() and elapsed.isdecimal()):
            continue
        # The script of a heterogeneous job runs in its first component.
        writer = parts[0]
        writer.end = end
        yield EndedJob(
            account=account,
            number=writer.number,
            name=job.name,
            user=job.user,
            array=job.parent if job.task else None,
            folder=text(writer, "WorkDir"),
            outputs=stated_files(writer, text(writer, "WorkDir"), text),
            ended_at=datetime.fromisoformat(end).timestamp(),
            elapsed_seconds=int(elapsed),
        )


def _require_accounting(selection: list[str]) -> None:
    """Raise InputError unless the list is empty because no job ran."""
    question = [*_SACCT, *selection, "-o", "JobIDRaw"]
    if tool_output(question) != "":
        said = tool_answer(question, 20).strip().split("\n")[-1]
        why = said if said and not said.isdecimal() else "it gave no answer in time"
        raise InputError(f"sacct does not list the jobs ({why}); name the folders of their outputs")
