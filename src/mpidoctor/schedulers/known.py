"""The list of schedulers, and the questions that go to whichever of them can answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from mpidoctor.errors import InputError
from mpidoctor.schedulers.scheduler import FoundJob, RunningJob, Scheduler
from mpidoctor.schedulers.slurm import Slurm

SCHEDULERS: list[Scheduler] = [Slurm()]

_T = TypeVar("_T")


def scheduler_with_submitter(command: str) -> Scheduler | None:
    """Return the scheduler to which a command such as sbatch belongs."""
    return next((each for each in SCHEDULERS if command in each.submitters), None)


def find_job(job_id: str) -> FoundJob:
    return _first_success(lambda scheduler: scheduler.find_job(job_id))


def find_running_job(job_id: str) -> RunningJob:
    return _first_success(lambda scheduler: scheduler.find_running_job(job_id))


def is_outside_allocation() -> bool:
    return any(scheduler.is_outside_allocation() for scheduler in SCHEDULERS)


def seconds_left() -> float | None:
    return _first_known(scheduler.seconds_left() for scheduler in SCHEDULERS)


def allocated_nodes() -> int | None:
    return _first_known(scheduler.allocated_nodes() for scheduler in SCHEDULERS)


def _first_known(answers: Iterable[_T | None]) -> _T | None:
    return next((answer for answer in answers if answer is not None), None)


def _first_success(find: Callable[[Scheduler], _T]) -> _T:
    """Return the first scheduler's answer, or raise InputError with the reasons of all."""
    reasons = []
    for scheduler in SCHEDULERS:
        try:
            return find(scheduler)
        except InputError as error:
            reasons.append(str(error))
    raise InputError("; ".join(reasons))
