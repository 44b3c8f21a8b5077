"""What mpidoctor needs from a scheduler."""

from __future__ import annotations

import os
import shutil
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

from mpidoctor.errors import InputError

if TYPE_CHECKING:
    from mpidoctor.record.job import JobAccount
    from mpidoctor.record.submission import Submission


class FoundJob(NamedTuple):
    # Its state, request and peak use; None when the scheduler has forgotten it.
    accounting: JobAccount | None
    # Those of its output files that exist.
    outputs: list[str]


class EndedJob(NamedTuple):
    account: JobAccount
    # What its own environment called it, which differs from the id for an array's task.
    number: str
    name: str
    user: str
    array: str | None
    folder: str
    outputs: list[str]
    ended_at: float
    elapsed_seconds: float


class RunningJob(NamedTuple):
    id: str
    # Put before a program, these words start it once on each of the job's nodes.
    on_each_node: list[str]


class Scheduler(ABC):
    """A batch system. Its methods are also called on machines that do not have it."""

    # The command that queues a batch script, and all that queue a command, that one included.
    batch_command: str
    submitters: tuple[str, ...]
    # The launchers that come with it, which a script that we cannot read may call.
    launchers: tuple[str, ...] = ()
    # Set inside its jobs, and nowhere else.
    job_variable: str
    # Whether a submitter can wait for a job that gets our environment, and so our stand-ins.
    can_watch_submitted = False

    def is_inside(self) -> bool:
        """Return whether the environment is that of one of its jobs."""
        return self.job_variable in os.environ

    def is_installed(self) -> bool:
        """Return whether the commands on PATH are its own."""
        return shutil.which(self.batch_command) is not None

    @abstractmethod
    def find_job(self, job_id: str) -> FoundJob:
        """Return what is known of a job, past or running. Raise InputError if nothing is."""

    def jobs_since(self, since: float) -> list[EndedJob]:
        """Return everyone's jobs that have ended since then. Raise InputError if it cannot."""
        raise InputError(
            f"only Slurm's jobs can be listed, and this cluster has {self.batch_command}; "
            "name the folders of the outputs, which --since then filters"
        )

    @abstractmethod
    def find_running_job(self, job_id: str) -> RunningJob:
        """Return how to attach to a job. Raise InputError unless it runs and is the user's."""

    @abstractmethod
    def is_outside_allocation(self) -> bool:
        """Return whether we are on one of its clusters but in no job, as on a login node."""

    @abstractmethod
    def seconds_left(self) -> float | None:
        """Return the time left to the allocation that we run in, if any and if it has an end."""

    @abstractmethod
    def allocated_nodes(self) -> int | None:
        """Return the number of nodes of the allocation that we run in, if any."""

    @abstractmethod
    def read_directives(self, script: str) -> list[str]:
        """Return the lines of a script that are addressed to the scheduler."""

    def waiting_command(self, words: list[str]) -> list[str]:
        """Return a submitter's command line in the form that waits for the job's end."""
        return words

    def submitted_job_id(self, output: bytes) -> str | None:
        """Return the job id, if this output of the batch command begins with one."""
        return None

    @abstractmethod
    def with_configuration(self, submission: Submission) -> Submission:
        """Return the submission with those of the scheduler's settings that bear on it."""

    def batch_script(self, directives: list[str], command: str) -> str:
        """Return a batch script that runs the command."""
        return "\n".join(["#!/bin/bash", *directives, command])
