"""The record of a job that has started: its manifest, its output and its watchers' last rows."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from mpidoctor.errors import InputError, StartError
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.logs.reader import LogReader
from mpidoctor.probe.frames import Receiver
from mpidoctor.probe.watch.notices import ALLOCATION, Notices
from mpidoctor.record import layout, store
from mpidoctor.record.log import LogEvidence
from mpidoctor.record.record import Ending
from mpidoctor.record.secrets import hide_in_output
from mpidoctor.record.summaries import save_summary
from mpidoctor.schedulers.known import seconds_left
from mpidoctor.supervise.kept_output import KeptOutput
from mpidoctor.supervise.late_stack import add_missing_stack
from mpidoctor.supervise.output_reading import OutputReading
from mpidoctor.supervise.relay import Relay
from mpidoctor.supervise.script import Script
from mpidoctor.supervise.script_run import ScriptRun
from mpidoctor.supervise.submission import describe_submission

_NOT_FOUND = 127
# How dash and bash, under the shim's name, say that the program is missing.
_SHIM_FOUND_NOTHING = re.compile(rb"mpidoctor: (?:line )?1: .*: (?:not found|No such file)")
_WATCHER_PATIENCE_SECONDS = 3.0


class JobRecord:
    def __init__(self, line: LaunchLine, script: Script | None, folder: Path, verb: str) -> None:
        self._line, self._folder = line, folder
        self.manifest = store.new_manifest(verb, describe_submission(line))
        self._save_manifest()
        self._reader, self._receiver = LogReader(load_knowledge()), Receiver()
        self._output = KeptOutput(folder / layout.OUTPUT, self._reader)
        self._script = ScriptRun(script, folder) if script else None
        # Under Slurm the watchers learn of the time limit by themselves.
        if self.manifest.submission.allocation and (left := seconds_left()):
            Notices(folder).post_time_limit(ALLOCATION, time.time() + left)

    def reading_of(self, relay: Relay, on_progress: Callable[[LogEvidence], None]) -> OutputReading:
        """Return what keeps the relay's copy, and shows `on_progress` what is in it so far."""

        def on_frame(line: bytes) -> None:
            for document in self._receiver.take(line):
                save_summary(self._folder, document)

        def on_tick() -> None:
            with contextlib.suppress(InputError):
                on_progress(self._reader.evidence)

        on_text = self._script.note_job_id if self._script else lambda _: None
        return OutputReading(relay, self._output, on_text, on_frame, on_tick)

    def close_output(self) -> None:
        if self._script:
            self._script.add_to_record(self.manifest, self._output)
        self._output.close()
        hide_in_output(self._folder, self._line.words)

    def save_ending(
        self,
        status: int,
        seconds: float,
        timed_out: bool,
        stopped_at: float | None,
        descriptors: tuple[int, int] | None,
    ) -> Ending:
        if status == _NOT_FOUND and not self._line.has_launcher and self._is_program_missing():
            status = StartError.exit_status
        self.manifest.ending = Ending(
            status=status,
            seconds=round(seconds, 3),
            timed_out=timed_out,
            stopped_at=stopped_at,
            launcher_descriptors=descriptors,
            line_times=self._output.line_times.pairs(),
        )
        self._save_manifest()
        return self.manifest.ending

    def wait_for_watchers(self, environment: Mapping[str, str]) -> None:
        """Wait for the watchers' last rows, which come a moment after the last rank, or never."""
        deadline, size = time.monotonic() + _WATCHER_PATIENCE_SECONDS, -1
        while (unfinished := store.unfinished_watch_bytes(self._folder)) is not None:
            if unfinished != size:
                size, quiet_until = unfinished, time.monotonic() + _WATCHER_PATIENCE_SECONDS / 2
            if time.monotonic() > min(deadline, quiet_until):
                break
            time.sleep(0.02)
        add_missing_stack(self._folder, environment)

    def _save_manifest(self) -> None:
        # A full disk must not disturb the job.
        with contextlib.suppress(InputError):
            store.save_manifest(self._folder, self.manifest)

    def _is_program_missing(self) -> bool:
        """Return whether our shell said so."""
        try:
            with (self._folder / layout.OUTPUT).open("rb") as output:
                return bool(_SHIM_FOUND_NOTHING.search(output.read(1 << 16)))
        except OSError:
            return False
