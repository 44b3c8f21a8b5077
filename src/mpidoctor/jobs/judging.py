"""Read and judge one job, as `explain` would. This runs in the worker processes."""

from __future__ import annotations

import os

from mpidoctor.diagnose.judge import judge_for_admin
from mpidoctor.errors import InputError
from mpidoctor.gather import Gatherer
from mpidoctor.jobs.banners import Banners
from mpidoctor.jobs.names import unpacked
from mpidoctor.jobs.summarising import summarise
from mpidoctor.jobs.summary import JobInput, Judged, Unreadable
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.logs.quick import quick_reader
from mpidoctor.record.case import Case


def judge_job(job: JobInput, knowledge: Knowledge) -> Judged:
    """Return the job's summary. A file that cannot be read costs only itself."""
    banners, unreadable = Banners(), []
    try:
        case = _read(job.paths, knowledge, banners)
    except InputError:
        refused = {path: why for path in job.paths if (why := _refusal(path, knowledge))}
        lost = [path for path in refused if job.has_job_id or not _is_data(path)]
        unreadable = [Unreadable(path, refused[path]) for path in lost]
        rest = [path for path in job.paths if path not in refused]
        if not rest and job.account is None:
            return Judged(None, unreadable)
        case = _read(rest, knowledge, banners)
    case.account = job.account or case.account
    return Judged(summarise(job, case, judge_for_admin(case, knowledge), banners), unreadable)


def _read(paths: list[str], knowledge: Knowledge, banners: Banners) -> Case:
    gatherer = Gatherer(knowledge, banners, quick_reader(knowledge))
    gatherer.add(paths, None)
    return gatherer.case


def _is_data(path: str) -> bool:
    """Return whether a refused file is merely no text, like the program a.out, and so no loss."""
    return os.path.isfile(path) and os.access(path, os.R_OK) and unpacked(path) == path


def _refusal(path: str, knowledge: Knowledge) -> str | None:
    try:
        _read([path], knowledge, Banners())
    except InputError as error:
        return str(error).removeprefix(f"{path}: ")
    return None
