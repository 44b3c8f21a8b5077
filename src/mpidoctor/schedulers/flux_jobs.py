"""A job as `flux jobs --json` and its jobspec describe it."""

from __future__ import annotations

import os
import re
from typing import Optional

import msgspec

from mpidoctor.record.allocation import Allocation
from mpidoctor.record.nodesets import expand_nodes
from mpidoctor.schedulers.accounts import account_of, existing
from mpidoctor.schedulers.scheduler import FoundJob

_RESULTS = {"COMPLETED": "COMPLETED", "CANCELED": "CANCELLED", "TIMEOUT": "TIMEOUT"}
_STATES = {"RUN": "RUNNING", "CLEANUP": "COMPLETING"}


class _Exception(msgspec.Struct):
    type: str = ""
    note: str = ""


class _Job(msgspec.Struct):
    id: int
    state: str
    jobid: str = ""
    name: str = ""
    cwd: str = ""
    nodelist: str = ""
    result: str = ""
    returncode: Optional[int] = None
    exception: _Exception = msgspec.field(default_factory=_Exception)


def read_job(listed: str, jobspec: str) -> list[FoundJob]:
    """Return the job, or none if the text is not one."""
    try:
        job = msgspec.json.decode(listed[listed.find("{") :], type=_Job)
    except msgspec.DecodeError:
        return []
    state = _RESULTS.get(job.result, "FAILED") if job.result else _STATES.get(job.state, "PENDING")
    if state == "FAILED" and job.exception.type == "node-failure":
        state = "NODE_FAIL"
    told = (job.result or state).lower()
    if job.exception.type:
        told += f" ({job.exception.note or job.exception.type})"
    elif job.returncode:
        told += f" with exit status {job.returncode}"
    name = job.jobid or str(job.id)
    account = account_of(name, state, told, Allocation("flux"), expand_nodes(job.nodelist))
    return [FoundJob(account, _outputs(job, jobspec))]


def _outputs(job: _Job, jobspec: str) -> list[str]:
    """Output that was sent to no file stays in Flux, for `flux job attach`."""
    try:
        system = msgspec.json.decode(jobspec)["attributes"]["system"]
        output = system["shell"]["options"]["output"]
        templates = [str(output.get(each, {}).get("path", "")) for each in ("stdout", "stderr")]
    except (msgspec.DecodeError, LookupError, TypeError, AttributeError):
        return []
    tags = {"id.dec": str(job.id), "id.hex": hex(job.id), "name": job.name}
    paths = []
    # The job's own locale decides how its id begins.
    for first in "\u0192f":
        tags.update(dict.fromkeys(("id", "jobid", "id.f58", "id.f58plain"), first + job.jobid[1:]))
        for template in templates:
            name = re.sub(r"\{\{([\w.]+)\}\}", lambda tag: tags.get(tag[1], tag[0]), template)
            paths.append(os.path.join(job.cwd, name))
    return existing(paths)
