"""Run one configuration of the real job, or replay it from the record."""

from __future__ import annotations

import shutil
import subprocess
import time
import zlib
from pathlib import Path
from typing import Callable, NamedTuple

from mpidoctor.errors import InputError
from mpidoctor.experiment.changes import Configuration, applied, key_of
from mpidoctor.experiment.paths_after import needs_path_test, with_paths
from mpidoctor.experiment.search import OutOfBudget, Run
from mpidoctor.experiment.silent_faults import needs_traced_run
from mpidoctor.experiment.start_after import with_start_look
from mpidoctor.experiment.stopper import Stopper
from mpidoctor.experiment.verdict import Judged, judge_folder, read_run
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.record import layout, store
from mpidoctor.supervise.preload import preload_code
from mpidoctor.supervise.script import Script
from mpidoctor.supervise.watched_run import WatchedRun

# Enough to show that growth has stopped, next to the time in which it showed.
_SHORT_TRIAL_FACTOR, _SHORTEST_TRIAL_SECONDS = 3, 20
_TRACED = "traced"


class Budget(NamedTuple):
    run_seconds: float
    # On the monotonic clock, and which limit that is.
    deadline: float
    deadline_words: str


class Runner:
    def __init__(
        self,
        line: LaunchLine,
        folder: Path,
        knowledge: Knowledge,
        budget: Budget,
        before_trial: str | None,
        tell: Callable[[str], None],
    ) -> None:
        self._line, self._folder, self._knowledge = line, folder, knowledge
        self._budget, self._before_trial, self._tell = budget, before_trial, tell
        self.original: Judged | None = None
        self.script: Script | None = None
        self._short_seconds: float | None = None
        self._is_traced = False

    def run(self, configuration: Configuration, repeat: int) -> Run:
        key = key_of(configuration)
        name = f"{zlib.crc32(ascii(key).encode()):08x}" if key else layout.ORIGINAL
        words = ", ".join(key) or "the job as it is"
        line = applied(self._line, configuration)
        judged = self.run_line(line, f"{name}-{repeat + 1}", f"{words} (run {repeat + 1})")
        if self.original is None:
            if needs_traced_run(judged) and not judged.used_old_pages:
                judged = self._traced_original(line) or judged
            self.original, self._is_traced = judged, judged.used_old_pages
            if judged.was_stopped and judged.growth:
                seconds = _SHORT_TRIAL_FACTOR * judged.seconds
                self._short_seconds = max(seconds, _SHORTEST_TRIAL_SECONDS)
        run = read_run(judged, self.original, configuration, self._line, self._knowledge)
        passed = f"  passed, over {run.transport}" if run.transport else "  passed"
        self._tell(f"  failed: {run.failure}" if run.failure else passed)
        return run

    def _traced_original(self, line: LaunchLine) -> Judged | None:
        """A traced run that used old pages, which takes the place of the first run."""
        self._is_traced = True
        try:
            judged = self.run_line(line, _TRACED, "the job as it is, traced for wrong data")
        except OutOfBudget:
            self._tell("  no time is left for that")
            return None
        if not judged.used_old_pages:
            return None
        trials = self._folder / layout.TRIALS
        first = trials / f"{layout.ORIGINAL}-1"
        shutil.rmtree(first)
        return judge_folder((trials / _TRACED).rename(first), self._knowledge)

    def run_line(self, line: LaunchLine, name: str, words: str) -> Judged:
        folder = self._folder / layout.TRIALS / name
        is_saved = store.has_ending(folder)
        self._tell(f"{'from the record' if is_saved else 'running'}: {words}")
        if not is_saved:
            self._start(line, folder)
        judged = judge_folder(folder, self._knowledge)
        if not (is_saved or self.script):
            judged = with_start_look(judged, folder, line)
        # Each run of the original, since a proof asks whether it failed again in the same way.
        if name.startswith(layout.ORIGINAL) and not is_saved and needs_path_test(judged, line):
            self._tell("testing the paths between the nodes")
            return with_paths(judged, folder, line)
        return judged

    def _start(self, line: LaunchLine, folder: Path) -> None:
        left = self._budget.deadline - time.monotonic()
        if left < (self.original.seconds if self.original else 1):
            raise OutOfBudget(self._budget.deadline_words)
        # Only a run of ours that was interrupted can be here.
        shutil.rmtree(folder, ignore_errors=True)
        layout.make_folder(str(folder))
        self._reset_files()
        job = WatchedRun(line, folder, "run")
        job.script = self.script
        if self._is_traced:
            job.preload = preload_code(folder, line.programs, job.environment, self._tell)
        job.is_quiet, job.timeout = True, min(self._budget.run_seconds, left)
        job.on_progress = stopper = Stopper(folder, self._knowledge, self._short_seconds)
        ending = job.run()
        if stopper.reason:
            store.note_stop(folder, stopper.reason)
        elif ending.timed_out and left < self._budget.run_seconds:
            shutil.rmtree(folder, ignore_errors=True)  # Cut short by us, it says nothing.
            raise OutOfBudget(self._budget.deadline_words)

    def _reset_files(self) -> None:
        if self._before_trial:
            done = subprocess.run(
                self._before_trial, shell=True, stdin=subprocess.DEVNULL, stdout=2
            )
            if done.returncode:
                raise InputError(f"--before-trial exited with {done.returncode}")
