"""The jobs that the scheduler lists, with their outputs and records."""

from __future__ import annotations

import contextlib
import os

from mpidoctor.jobs.listing import state_of
from mpidoctor.jobs.names import job_name
from mpidoctor.jobs.summary import JobInput
from mpidoctor.record import store
from mpidoctor.schedulers.known import jobs_since
from mpidoctor.schedulers.scheduler import EndedJob


def accounted_inputs(since: float) -> list[JobInput]:
    return list(map(_input_of, jobs_since(since)))


def _input_of(job: EndedJob) -> JobInput:
    record = os.path.join(job.folder, f"mpidoctor-{job.number}")
    has_record = job.folder and os.path.isdir(record) and store.is_record(record)
    stamps = {}
    for path in map(os.path.realpath, [*job.outputs, record] if has_record else job.outputs):
        with contextlib.suppress(OSError):
            stamps[path] = state_of(path)[0]
    return JobInput(
        key=f"{job.user}:{job.account.id}",
        id=job.account.id,
        name=job_name(job.name),
        array=job.array,
        user=job.user or None,
        paths=sorted(stamps),
        stamp=" ".join(stamps.values()),
        ended_at=job.ended_at,
        elapsed_seconds=job.elapsed_seconds,
        account=job.account,
        has_job_id=True,
    )
