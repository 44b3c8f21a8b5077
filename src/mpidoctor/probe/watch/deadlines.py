"""When the last look is due, because the job is about to be ended or the watching to end."""

from __future__ import annotations

import contextlib

from .clock import Clock
from .family import environment_of
from .job_context import JobContext
from .notices import ALLOCATION, Notices
from .survey import output_of

# Slurm ends a job no sooner than its limit.
_BEFORE_THE_LIMIT_SECONDS = 20.0
# A shorter job does not trouble the scheduler.
_ASK_SCHEDULER_SECONDS = 6.0


class Deadlines:
    def __init__(self, notices: Notices, job: JobContext, clock: Clock) -> None:
        self._notices, self._job, self._clock = notices, job, clock
        self._read_due = self._passed = 0.0
        self._has_asked = False
        # On the watcher's clock, and whether the job is sure to be ended then.
        self.next = float("inf")
        self.is_ending = False

    def refresh(self, has_first_rank: bool) -> None:
        """Ever more seldom, since the folder is on a shared file system."""
        now = self._clock.seconds()
        if now < self._read_due:
            return
        self._read_due = 1.5 * now + 1
        ahead = [(self._job.watch_seconds or float("inf"), False)]
        if when := self._notices.look_before_timeout():
            ahead.append((when - self._clock.start_time, True))
        if end := self._time_limit(has_first_rank and now >= _ASK_SCHEDULER_SECONDS):
            ahead.append((end - _BEFORE_THE_LIMIT_SECONDS - self._clock.start_time, False))
        self.next, self.is_ending = min(
            (each for each in ahead if each[0] > self._passed), default=(float("inf"), False)
        )

    def pass_next(self) -> None:
        self._passed, self.next, self._read_due = self.next, float("inf"), 0.0

    def _time_limit(self, may_ask: bool) -> float | None:
        """Slurm tells the ranks from 23.02 on. Before that, one watcher asks for all nodes."""
        environment = environment_of(self._job.like)
        job, told = environment.get("SLURM_JOB_ID", ""), environment.get("SLURM_JOB_END_TIME", "")
        if told.isdecimal() or not job.isdecimal():
            return int(told) if told.isdecimal() else self._notices.time_limit(ALLOCATION)
        if may_ask and not self._has_asked:
            self._has_asked = True
            command = ["squeue", "--noheader", f"--jobs={job}", "--format=%e"]
            with contextlib.suppress(OSError, ValueError):
                end = int(output_of(command, {**environment, "SLURM_TIME_FORMAT": "%s"}))
                self._notices.post_time_limit(job, end)
        return self._notices.time_limit(job)
