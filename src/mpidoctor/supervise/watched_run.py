"""Run a job with a watcher on each node, and leave its record."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Callable

from msgspec.structs import replace

from mpidoctor.errors import InputError, StartError
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.logs.reader import LogReader
from mpidoctor.probe import procfs
from mpidoctor.probe.frames import Receiver
from mpidoctor.probe.resources import OPEN_FILES
from mpidoctor.probe.system import System
from mpidoctor.probe.watch import usage
from mpidoctor.probe.watch.family import children_of, environment_of
from mpidoctor.probe.watch.modes import HELPER
from mpidoctor.record import store
from mpidoctor.record.log import LogEvidence
from mpidoctor.record.record import Ending
from mpidoctor.record.secrets import hide_in_output
from mpidoctor.record.summaries import save_summary
from mpidoctor.supervise.interpose import interpose
from mpidoctor.supervise.kept_output import KeptOutput
from mpidoctor.supervise.late_stack import add_missing_stack
from mpidoctor.supervise.output_reading import OutputReading
from mpidoctor.supervise.process import end_tree, has_stopped_descendant, is_stopped
from mpidoctor.supervise.relay import Relay, output_descriptors
from mpidoctor.supervise.running_time import RunningTime
from mpidoctor.supervise.script import Script
from mpidoctor.supervise.script_run import ScriptRun
from mpidoctor.supervise.signals import Forwarding
from mpidoctor.supervise.submission import describe_submission
from mpidoctor.supervise.watched_line import watched_line

TIMED_OUT = 124
_NOT_FOUND = 127
# How dash and bash, under the shim's name, say that the program is missing.
_SHIM_FOUND_NOTHING = re.compile(rb"mpidoctor: (?:line )?1: .*: (?:not found|No such file)")
_TICK_SECONDS = 0.25
_WATCHER_PATIENCE_SECONDS = 3.0


class WatchedRun:
    def __init__(self, line: LaunchLine, folder: Path, knowledge: Knowledge, verb: str) -> None:
        self.folder = folder
        # What may be set before `run`.
        self.environment: Mapping[str, str] = environment_of("self") or os.environ
        self.preload = ""
        self.script: Script | None = None
        self.mode = HELPER
        self.is_quiet = False
        self.timeout: float | None = None
        # Called a few times a second with the output so far. True ends the job.
        self.on_progress: Callable[[LogEvidence], bool] = lambda _: False
        self._line, self._verb = line, verb
        self._reader = LogReader(knowledge)
        self._receiver = Receiver()
        self._should_end = self._is_told_to_end = False
        self._unwatched: list[str] = []
        self._stopped_at: float | None = None
        self._early_signals: list[int] = []
        self._descriptors: tuple[int, int] | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def run(self) -> Ending:
        """Run the job to its end, write its record, and return how it ended."""
        manifest = store.new_manifest(self._verb, describe_submission(self._line))
        # A full disk must not keep the job from running.
        with contextlib.suppress(OSError, InputError):
            (self.folder / store.WATCHES).mkdir(mode=0o700, exist_ok=True)
            store.save_manifest(self.folder, manifest)
        output = KeptOutput(self.folder / store.OUTPUT, self._reader)
        script = ScriptRun(self.script, self.folder) if self.script else None
        try:
            ending = self._supervise(output, script)
            if script:
                script.add_to_record(manifest, output)
        finally:
            output.close()
            hide_in_output(self.folder, self._line.words)
        manifest.unwatched += self._unwatched
        manifest.ending = replace(ending, line_times=output.line_times.pairs())
        with contextlib.suppress(InputError):
            store.save_manifest(self.folder, manifest)
        self._wait_for_watchers()
        add_missing_stack(self.folder, self.environment)
        return manifest.ending

    def _command(self, script: ScriptRun | None) -> list[str]:
        line = self._line
        if script and (names := script.launchers_on_path()):
            with contextlib.suppress(OSError, InputError):
                self.environment = interpose(
                    self.folder, names, self.mode, self.preload, self.environment
                )
            return line.words
        words, why = watched_line(line, self.folder, self.mode, self.preload, self.environment)
        self._unwatched = [why] if why else []
        return words

    def _supervise(self, output: KeptOutput, script: ScriptRun | None) -> Ending:
        command = self._command(script)
        relay = Relay([None] if self.is_quiet else output_descriptors())
        on_text = script.note_job_id if script else lambda _: None
        reading = OutputReading(relay, output, on_text, self._on_frame, self._tell_progress)
        started, running = time.monotonic(), RunningTime()
        signals = Forwarding(self._send_signal, self._note_stop)
        with relay, contextlib.nullcontext() if self.is_quiet else signals:
            try:
                self._process = process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL if self.is_quiet else None,
                    stdout=relay.job_ends[0],
                    stderr=relay.job_ends[-1],
                    env=self.environment,
                    close_fds=False,
                    cwd=".",  # Rules out posix_spawn, whose child ignores glibc's own two signals.
                )
            except OSError as error:
                raise StartError(f"cannot start {command[0]}: {error.strerror}") from None
            for number in self._early_signals:
                process.send_signal(number)
            relay.close_job_ends()
            # Asked only now, so that the launcher does not wait for the answer.
            if not relay.has_started():
                end_tree(process)
                raise StartError("cannot start a process to pass the output on; see ulimit -u")
            reading.start()
            try:
                timed_out = self._wait(process, running, signals)
            finally:
                end_tree(process)
                seconds = time.monotonic() - started
                reading.finish(lambda: self._is_told_to_end or self._is_overdue(running))
        status = process.returncode if process.returncode >= 0 else 128 - process.returncode
        if status == _NOT_FOUND and not self._line.has_launcher and self._is_program_missing():
            status = StartError.exit_status
        return Ending(
            status=TIMED_OUT if timed_out else status,
            seconds=round(seconds, 3),
            timed_out=timed_out,
            stopped_at=self._stopped_at,
            launcher_descriptors=self._descriptors,
        )

    def _is_program_missing(self) -> bool:
        """Return whether a node's shell said so: nodes may have a program that this host lacks."""
        try:
            with (self.folder / store.OUTPUT).open("rb") as output:
                return bool(_SHIM_FOUND_NOTHING.search(output.read(1 << 16)))
        except OSError:
            return False

    def _wait(
        self, process: subprocess.Popen[bytes], running: RunningTime, signals: Forwarding
    ) -> bool:
        """Wait for the job. Return false when it has ended, and true when we have to end it."""
        pause = 0.01
        while True:
            self._count_launcher_descriptors(process.pid)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(pause)
                return False
            pause = min(2 * pause, _TICK_SECONDS)
            if signals.is_suspended and is_stopped(process):
                with running.paused():
                    signals.stop_until_continued()
            elif signals.is_suspended and self.timeout and has_stopped_descendant(process):
                running.skip()  # Some launchers stop their ranks, and stay awake themselves.
            if self._should_end or self._is_overdue(running):
                self._note_stop()
                return True

    def _is_overdue(self, running: RunningTime) -> bool:
        return bool(self.timeout and running.seconds() > self.timeout)

    def _note_stop(self) -> None:
        """Keep the time of the first attempt to end the job, unless it has already ended."""
        self._is_told_to_end = True
        has_ended = self._process is not None and self._process.returncode is not None
        if self._stopped_at is None and not has_ended:
            self._stopped_at = round(time.time(), 3)

    def _count_launcher_descriptors(self, pid: int) -> None:
        """Note how near the launcher is to its limit: it needs a few for each rank."""
        if os.path.basename(self._line.words[0]) in ("timeout", "time"):
            pid = next(iter(children_of(pid)), pid)
        limit = procfs.limits(System(), pid).get(OPEN_FILES.name)
        if limit and limit.soft > 0 and (names := usage.descriptors(pid)):
            now = (len(names), limit.soft)
            self._descriptors = min(
                self._descriptors or now, now, key=lambda pair: pair[1] - pair[0]
            )

    def _send_signal(self, number: int) -> None:
        if self._process:
            self._process.send_signal(number)
        else:
            self._early_signals.append(number)

    def _tell_progress(self) -> None:
        with contextlib.suppress(InputError):
            self._should_end |= self.on_progress(self._reader.evidence)

    def _on_frame(self, line: bytes) -> None:
        for document in self._receiver.take(line):
            save_summary(self.folder, document)

    def _wait_for_watchers(self) -> None:
        """Wait for the watchers' last rows, which come a moment after the last rank, or never."""
        deadline, size = time.monotonic() + _WATCHER_PATIENCE_SECONDS, -1
        while (unfinished := store.unfinished_watch_bytes(self.folder)) is not None:
            if unfinished != size:
                size, quiet_until = unfinished, time.monotonic() + _WATCHER_PATIENCE_SECONDS / 2
            if time.monotonic() > min(deadline, quiet_until):
                return
            time.sleep(0.02)
