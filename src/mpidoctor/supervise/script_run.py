"""What a watched run needs beyond the usual when its command is a job script."""

from __future__ import annotations

import contextlib
from pathlib import Path

from mpidoctor.errors import InputError
from mpidoctor.record.record import Manifest
from mpidoctor.supervise.interpose import collect_launches
from mpidoctor.supervise.kept_output import KeptOutput
from mpidoctor.supervise.script import Script


class ScriptRun:
    def __init__(self, script: Script, folder: Path) -> None:
        self._script, self._folder = script, folder
        scheduler = script.scheduler
        # A batch job's output goes to files, which the scheduler finds by the job's id.
        is_batch_job = scheduler is not None and script.submitter == scheduler.batch_command
        self._batch_scheduler = scheduler if is_batch_job else None
        self._job_id: str | None = None

    def note_job_id(self, text: bytes) -> None:
        """Take a batch job's id from the output of the command that queues it."""
        if self._batch_scheduler and self._job_id is None:
            self._job_id = self._batch_scheduler.submitted_job_id(text)

    def add_to_record(self, manifest: Manifest, output: KeptOutput) -> None:
        """Add the launcher calls that the script made, and a batch job's output files."""
        with contextlib.suppress(OSError, InputError):
            submission, manifest.unwatched = collect_launches(self._folder)
            manifest.submission = submission or manifest.submission
            manifest.unwatched += [
                f"{word}: it is called by its path, so ranks on other nodes cannot be reached"
                for word in self._script.launcher_words
                if "/" in word
            ]
            if self._batch_scheduler and self._job_id:
                for path in self._batch_scheduler.find_job(self._job_id).outputs:
                    output.add_file(path)
