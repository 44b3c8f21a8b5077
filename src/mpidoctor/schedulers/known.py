"""The list of schedulers, and the questions that go to whichever of them can answer."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from mpidoctor.errors import InputError
from mpidoctor.schedulers.flux import Flux
from mpidoctor.schedulers.gridengine import GridEngine
from mpidoctor.schedulers.lsf import Lsf
from mpidoctor.schedulers.pbs import Pbs, Torque
from mpidoctor.schedulers.scheduler import EndedJob, FoundJob, RunningJob, Scheduler
from mpidoctor.schedulers.slurm import Slurm

if TYPE_CHECKING:
    from mpidoctor.record.submission import Submission

_SLURM, _FLUX = Slurm(), Flux()
# Slurm stands before PBS, whose commands and variables it can imitate.
SCHEDULERS: list[Scheduler] = [_SLURM, Pbs(), Torque(), Lsf(), GridEngine(), _FLUX]


def enclosing_schedulers() -> list[Scheduler]:
    """Return those whose job we run in, the innermost first: Flux can run in another's job."""
    inside = [each for each in SCHEDULERS if each.is_inside()]
    return [_FLUX, inside[0]] if _FLUX in inside[1:] else inside[:1]


def submitter_in(words: list[str]) -> str | None:
    """Return the name of the submitter, such as sbatch or flux batch, that starts these words."""
    name = os.path.basename(words[0]) if words else ""
    known = {submitter for each in SCHEDULERS for submitter in each.submitters}
    return next((each for each in (name, " ".join([name, *words[1:2]])) if each in known), None)


def scheduler_for(submitter: str | None, script: str) -> Scheduler | None:
    """Return the one with this submitter, or else the one that the script addresses."""
    owners = [each for each in SCHEDULERS if submitter is None or submitter in each.submitters]
    addressed = [each for each in owners if each.read_directives(script)]
    # A portable script addresses several.
    here = [each for each in addressed if each.is_inside() or each.is_outside_allocation()]
    return next(iter(here + addressed + (owners if submitter else [])), None)


def find_job(job_id: str) -> FoundJob:
    """Return the first answer with an account, or else the first with files."""
    files, reasons = None, []
    installed = _installed()
    # Away from the cluster, any of them may know its files.
    for scheduler in installed or SCHEDULERS:
        try:
            found = scheduler.find_job(job_id)
        except InputError as error:
            reasons.append(str(error))
            continue
        if found.accounting:
            return found
        files = files or found
    if files:
        return files
    raise InputError("; ".join(reasons) if installed else reasons[0])


def jobs_since(since: float) -> list[EndedJob]:
    installed = _installed()
    if not installed:
        raise InputError(
            "no scheduler is on PATH to list the jobs; name the folders of their outputs"
        )
    # Flux may run inside a job of the Slurm that keeps the accounts.
    return (_SLURM if _SLURM in installed else installed[0]).jobs_since(since)


def find_running_job(job_id: str) -> RunningJob:
    return (_installed() or SCHEDULERS)[0].find_running_job(job_id)


def is_outside_allocation() -> bool:
    return not enclosing_schedulers() and any(x.is_outside_allocation() for x in SCHEDULERS)


def seconds_left() -> float | None:
    answers = (scheduler.seconds_left() for scheduler in enclosing_schedulers())
    return min((left for left in answers if left is not None), default=None)


def allocated_nodes() -> int | None:
    return next(filter(None, (each.allocated_nodes() for each in enclosing_schedulers())), None)


def with_configuration(submission: Submission) -> Submission:
    """Return the submission with what the scheduler that gave the nodes says of it."""
    here = enclosing_schedulers()[-1:] or [x for x in SCHEDULERS if x.is_outside_allocation()][:1]
    # srun has Slurm's settings wherever it is typed.
    for scheduler in dict.fromkeys([_SLURM, *here]):
        submission = scheduler.with_configuration(submission)
    return submission


def _installed() -> list[Scheduler]:
    """Return those whose commands are here, beginning with any whose job we run in."""
    in_turn = dict.fromkeys([*enclosing_schedulers(), *SCHEDULERS])
    return [each for each in in_turn if each.is_installed()]
