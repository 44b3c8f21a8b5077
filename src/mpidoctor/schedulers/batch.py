"""What PBS, Torque, LSF, Grid Engine and Flux have in common."""

from __future__ import annotations

import os
import re
from abc import abstractmethod
from typing import TYPE_CHECKING

from mpidoctor.errors import InputError
from mpidoctor.record.shell import quote
from mpidoctor.schedulers.scheduler import FoundJob, RunningJob, Scheduler

# These need msgspec, for which a job's start would wait.
if TYPE_CHECKING:
    from mpidoctor.record.allocation import Allocation
    from mpidoctor.record.submission import Submission


class BatchScheduler(Scheduler):
    """One that mpidoctor asks about jobs, but through which it starts nothing."""

    # As in a record's allocation, and for people.
    name: str
    title: str
    # A pattern for a job's id, and some that fit it.
    id_pattern: str
    id_examples: str
    # A pattern for the start of a directive.
    prefix: str

    @abstractmethod
    def jobs_with_id(self, job_id: str) -> list[FoundJob]:
        """Return the job, or each task of an array. None of them if it is forgotten."""

    @abstractmethod
    def default_outputs(self, job_id: str) -> list[str]:
        """Return the files in this folder that it would have named after the job."""

    @abstractmethod
    def own_allocation(self) -> Allocation:
        """Return what the job that we run in asked for."""

    @abstractmethod
    def is_configured(self) -> bool:
        """Return whether this machine belongs to one of its clusters. This runs no command."""

    def find_job(self, job_id: str) -> FoundJob:
        from mpidoctor.schedulers.accounts import telling_task

        if not re.fullmatch(self.id_pattern, job_id):
            raise InputError(f"{job_id!r} is not a {self.title} job id, such as {self.id_examples}")
        if jobs := self.jobs_with_id(job_id) if self.is_installed() else []:
            account, outputs = telling_task(jobs)
            # Each stream has a file, whether or not anything was written to it.
            return FoundJob(account, list(filter(os.path.getsize, outputs)) or outputs)
        if outputs := self.default_outputs(job_id):
            return FoundJob(None, outputs)
        raise InputError(
            f"job {job_id}: {self.title} does not know it, and no file of it is in this folder"
        )

    def find_running_job(self, job_id: str) -> RunningJob:
        raise InputError(
            f"job {job_id}: under {self.title} nothing can be started beside a job from outside; "
            "log in to one of its nodes, and use: watch --pid"
        )

    def is_outside_allocation(self) -> bool:
        return not self.is_inside() and self.is_configured()

    def read_directives(self, script: str) -> list[str]:
        return re.findall(rf"^{self.prefix}.*", script, re.M)

    def batch_script(self, directives: list[str], command: str) -> str:
        # PBS and Grid Engine start a job in the home folder.
        return super().batch_script(directives, f"cd {quote(os.getcwd())} && {command}")

    def with_configuration(self, submission: Submission) -> Submission:
        from msgspec.structs import replace

        from mpidoctor.record.allocation import Allocation

        allocation = self.own_allocation() if self.is_inside() else Allocation(self.name)
        return replace(submission, allocation=allocation)

    @property
    def own_id(self) -> str:
        return os.environ.get(self.job_variable, "")
